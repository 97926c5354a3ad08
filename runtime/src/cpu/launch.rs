//! Calls a native kernel for each workgroup of a dispatch, and serves its host calls.
//!
//! Soundness rests on the contract of the IR: kernels and host functions stay within their regions, and threads
//! share a word only through atomics.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use yokedb_codegen::cranelift::{Launch, NativeKernel};
use yokedb_ir::kernel::{Kernel, RegionId, Space};
use yokedb_ir::program::{Contents, HostMemory, View};
use yokedb_ir::{Error, Result};

use super::HostScratch;
use crate::prepared::{Job, view_start};
use crate::progress::Progress;
use crate::{Pools, workers};

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine {
    _bytes: [u8; 64],
}

/// On a line of its own, since every thread takes tickets.
#[repr(align(128))]
struct Tickets(AtomicU32);

thread_local! {
    static WORKGROUP_MEMORY: Cell<Vec<CacheLine>> = const { Cell::new(Vec::new()) };
}

/// Runs every workgroup, and gives the first error from a host function.
pub fn dispatch(
    pool: &Pools,
    job: &Job,
    workgroups: u32,
    iteration: u64,
    progress: &Progress<'_>,
    host: &mut HostScratch<'_>,
) -> Result<Option<Error>> {
    let native = job.native.get().ok_or_else(|| Error::internal("a kernel was launched before it was compiled"))?;
    let regions = Regions::resolve(job, iteration, progress, host)?;
    let params = job.params(&progress.sizes, iteration)?;
    let (unseen, first_error, cancel) = (Tickets(AtomicU32::new(0)), OnceLock::new(), progress.cancel);
    let scanned = progress.scanned(job, iteration);
    let step = scanned.and_then(|(rows, morsel)| progress.meter.step(rows, morsel));
    let tickets = step.as_ref().map_or(&unseen.0, |step| &step.tickets);
    let run_workgroup = |workgroup| {
        if cancel.load(Ordering::Relaxed) {
            return;
        }
        let mut lines = WORKGROUP_MEMORY.take();
        lines.resize(lines.len().max(native.scratch_bytes().div_ceil(64)), CacheLine { _bytes: [0; 64] });
        let memory = Memory { kernel: &job.key.kernel, native, regions: &regions, scratch: lines.as_mut_ptr().cast() };
        let mut call_host = |function: u32, arguments: &[u64], results: &mut [u64]| {
            if let Err(error) = job.arguments.host_functions[function as usize].0(&memory, arguments, results) {
                results.fill(0);
                first_error.get_or_init(|| error);
            }
        };
        let (regions, scratch) = (&memory.regions.starts, memory.scratch);
        let launch = Launch { regions, params: &params, scratch, workgroup, workgroups, tickets, cancel };
        // SAFETY: there is an entry for each region and parameter, the buffers outlive the dispatch, the scratch
        // memory is this thread's, and kernels keep to their regions.
        unsafe { native.run(&launch, &mut call_host) };
        WORKGROUP_MEMORY.set(lines);
    };
    workers::for_each(pool, 0..workgroups, run_workgroup);
    if let Some((rows, _)) = scanned {
        progress.meter.advance(rows);
    }
    Ok(first_error.into_inner())
}

/// The memory behind each of a kernel's global regions.
struct Regions {
    starts: Vec<*mut u8>,
    /// The length in bytes, and whether it may be written.
    extents: Vec<(usize, bool)>,
}

// SAFETY: the pointers themselves never change, and the module's contract covers what they point to.
unsafe impl Sync for Regions {}

impl Regions {
    fn resolve(job: &Job, iteration: u64, progress: &Progress<'_>, host: &mut HostScratch<'_>) -> Result<Self> {
        let kernel = &job.key.kernel;
        if job.arguments.regions.len() != kernel.regions.len() || job.arguments.params.len() != kernel.params as usize {
            return Err(Error::internal(format!("kernel {} has the wrong number of arguments", kernel.name)));
        }
        let resolve = |view: &Option<_>| {
            let &Some(view @ View { buffer: id, .. }) = view else {
                return Ok((std::ptr::null_mut(), (0, false)));
            };
            let buffer = &progress.prepared.program().buffers[id.0];
            let ((start, len), writable) = match &buffer.contents {
                Contents::Host(it) => ((it.padded_bytes().as_ptr().cast_mut(), it.padded_bytes().len()), false),
                &Contents::Input(position) => {
                    let bytes = progress.inputs[position];
                    ((bytes.as_ptr().cast_mut(), bytes.len()), false)
                }
                Contents::Scratch { .. } => {
                    let unallocated = || Error::internal(format!("{} is used before it is allocated", buffer.name));
                    (host.raw(id).ok_or_else(unallocated)?, true)
                }
            };
            let skipped = view_start(view, iteration, len as u64) as usize;
            Ok((start.wrapping_add(skipped), (len - skipped, writable)))
        };
        let (starts, extents) = job.arguments.regions.iter().map(resolve).collect::<Result<_>>()?;
        Ok(Self { starts, extents })
    }
}

/// What one workgroup's host calls see.
struct Memory<'a> {
    kernel: &'a Kernel,
    native: &'a NativeKernel,
    regions: &'a Regions,
    scratch: *mut u8,
}

#[derive(PartialEq)]
enum Use {
    Read,
    Write,
}

impl Memory<'_> {
    fn address(&self, region: RegionId, offset: u64, len: usize, usage: Use) -> Result<*mut u8> {
        let index = region.0 as usize;
        let found = self.kernel.regions.get(index).and_then(|found| match found.space {
            Space::Global => Some((self.regions.starts[index], self.regions.extents[index])),
            Space::Workgroup { words } => {
                Some((self.scratch.wrapping_add(self.native.scratch_offset(region)?), (4 * words as usize, true)))
            }
        });
        match found {
            Some((start, (bytes, writable)))
                if offset.saturating_add(len as u64) <= bytes as u64 && (writable || usage == Use::Read) =>
            {
                Ok(start.wrapping_add(offset as usize))
            }
            _ => Err(Error::internal(format!("a host function of kernel {} left its memory", self.kernel.name))),
        }
    }
}

impl HostMemory for Memory<'_> {
    fn read(&self, region: RegionId, offset_bytes: u64, len_bytes: usize) -> Result<&[u8]> {
        if len_bytes == 0 {
            return Ok(&[]);
        }
        let start = self.address(region, offset_bytes, len_bytes, Use::Read)?;
        // SAFETY: the bytes are within the region, and the caller promises that no thread is writing them.
        Ok(unsafe { std::slice::from_raw_parts(start, len_bytes) })
    }

    fn write(&self, region: RegionId, offset_bytes: u64, bytes: &[u8]) -> Result<()> {
        let start = self.address(region, offset_bytes, bytes.len(), Use::Write)?;
        // SAFETY: the bytes are within a writable region, and the caller promises that no other thread uses them.
        unsafe { std::ptr::copy(bytes.as_ptr(), start, bytes.len()) };
        Ok(())
    }

    fn fetch_add(&self, region: RegionId, word: u32, amount: u32) -> Result<u32> {
        let start = self.address(region, 4 * u64::from(word), 4, Use::Write)?;
        // SAFETY: the word is within a writable region, which is aligned, and other threads use it atomically.
        Ok(unsafe { AtomicU32::from_ptr(start.cast()) }.fetch_add(amount, Ordering::Relaxed))
    }
}
