//! Compiled code: its memory, and the calls into and out of it.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU32};

use cranelift_codegen::Context;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, ModuleReloc, default_libcall_names};
use yokedb_ir::Result;
use yokedb_ir::kernel::RegionId;

use super::failure;
use super::memory::ScratchLayout;

/// Machine code for one kernel, freed on drop.
pub struct NativeKernel {
    entry: Entry,
    scratch: ScratchLayout,
    _code: Code,
}

/// What one workgroup runs with.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// The start of each region. The entries of workgroup regions are ignored.
    pub regions: &'a [*mut u8],
    pub params: &'a [u32],
    /// The workgroup's memory: [`NativeKernel::scratch_bytes`] with any contents, aligned to 16 or better. The
    /// caller provides it, one for each thread, and may reuse it for any later kernel.
    pub scratch: *mut u8,
    pub workgroup: u32,
    pub workgroups: u32,
    /// Shared by the dispatch, and 0 at its start.
    pub tickets: &'a AtomicU32,
    /// Once it is set, the kernel soon returns with its work half done.
    pub cancel: &'a AtomicBool,
}

/// Serves a host call: the function's index, its arguments, and its results, which start as zeros.
pub type HostCallback<'a> = dyn FnMut(u32, &[u64], &mut [u64]) + 'a;

type Entry = unsafe extern "C" fn(*const Frame<'_, '_>);

/// The compiled function's one argument.
#[repr(C)]
pub(super) struct Frame<'a, 'b> {
    pub regions: *const *mut u8,
    pub params: *const u32,
    pub scratch: *mut u8,
    pub tickets: &'a AtomicU32,
    pub cancel: &'a AtomicBool,
    pub call_host: unsafe extern "C" fn(*mut Host<'a, 'b>, u32, *mut u64, u32, u32),
    pub host: *mut Host<'a, 'b>,
    pub workgroup: u32,
    pub workgroups: u32,
}

pub(super) struct Host<'a, 'b> {
    callback: &'a mut HostCallback<'b>,
    panic: Option<Box<dyn Any + Send>>,
}

impl NativeKernel {
    pub(super) fn load(mut context: Context, isa: OwnedTargetIsa, scratch: ScratchLayout) -> Result<Self> {
        let compiled = context.compile(&*isa, &mut Default::default()).map_err(|error| failure(error.inner))?;
        let buffer = compiled.buffer.clone();
        let mut bytes = buffer.data().to_vec();
        if cfg!(target_arch = "x86_64") {
            super::prefetch::rewrite_x86(&mut bytes, buffer.traps());
        }
        let mut code = Code(ManuallyDrop::new(JITModule::new(JITBuilder::with_isa(isa, default_libcall_names()))));
        let function = code.0.declare_anonymous_function(&context.func.signature).map_err(failure)?;
        let relocation = |relocation| ModuleReloc::from_mach_reloc(relocation, &context.func, function);
        let relocations: Vec<_> = buffer.relocs().iter().map(relocation).collect();
        code.0.define_function_bytes(function, buffer.alignment.into(), &bytes, &relocations).map_err(failure)?;
        code.0.finalize_definitions().map_err(failure)?;
        // SAFETY: the function was built with this signature, in the host's calling convention.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(code.0.get_finalized_function(function)) };
        Ok(Self { entry, scratch, _code: code })
    }

    /// The size of all workgroup regions together.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch.bytes as usize
    }

    /// Where a workgroup region starts in the scratch memory; `None` for a global one.
    pub fn scratch_offset(&self, region: RegionId) -> Option<usize> {
        self.scratch.offset(region).map(|offset| offset as usize)
    }

    /// Runs one workgroup. If `callback` panics, the kernel runs on with zeros for results, and the panic resumes here.
    ///
    /// # Safety
    ///
    /// `launch` has an entry for each of the kernel's regions and parameters. Every access that the kernel makes is
    /// within memory that is valid for it, atomic ones are aligned, and nothing else uses the scratch memory meanwhile.
    pub unsafe fn run(&self, launch: &Launch<'_>, callback: &mut HostCallback<'_>) {
        let mut host = Host { callback, panic: None };
        let frame = Frame {
            regions: launch.regions.as_ptr(),
            params: launch.params.as_ptr(),
            scratch: launch.scratch,
            tickets: launch.tickets,
            cancel: launch.cancel,
            call_host,
            host: &raw mut host,
            workgroup: launch.workgroup,
            workgroups: launch.workgroups,
        };
        // SAFETY: the code lives as long as `self`, and the caller vouches for the memory that it reaches.
        unsafe { (self.entry)(&raw const frame) };
        if let Some(payload) = host.panic {
            panic::resume_unwind(payload);
        }
    }
}

/// # Safety
///
/// `host` is the running frame's, and `slots` has room for the arguments and then the results, all initialized.
unsafe extern "C" fn call_host(host: *mut Host<'_, '_>, function: u32, slots: *mut u64, arguments: u32, results: u32) {
    // SAFETY: by this function's contract; the kernel uses neither until the call returns.
    let (host, slots) = unsafe { (&mut *host, std::slice::from_raw_parts_mut(slots, (arguments + results) as usize)) };
    let (arguments, results) = slots.split_at_mut(arguments as usize);
    if host.panic.is_none() {
        host.panic = panic::catch_unwind(AssertUnwindSafe(|| (host.callback)(function, arguments, results))).err();
    }
    if host.panic.is_some() {
        results.fill(0);
    }
}

struct Code(ManuallyDrop<JITModule>);

// SAFETY: nothing reaches the module through a shared reference; it is kept only to be freed.
unsafe impl Sync for Code {}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: the module is not used again, and no call is running, since `run` borrows the kernel that owns it.
        unsafe { ManuallyDrop::take(&mut self.0).free_memory() }
    }
}
