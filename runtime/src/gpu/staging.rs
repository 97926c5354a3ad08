//! The buffers that both the host and the GPU can reach, which are reused.
//!
//! They do not belong to the run that has the GPU. So the next run can fill some, and the last can empty others, while
//! the GPU works.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use wgpu::{BufferUsages, MapMode};
use yokedb_ir::memory::{Account, Reservation};
use yokedb_ir::{HostBuffer, Result};

use super::Device;
use super::device::{Mapped, unmapped};
use crate::{Pools, pages, workers};

const STAGING_BYTES: std::ops::RangeInclusive<u64> = 128 << 10..=16 << 20;
/// How many a transfer uses: the host works on one while the GPU works on the others.
pub const RING_LEN: usize = 3;
/// The most that wait, filled, for their runs' turns, and the most idle ones that are kept for downloads.
const MAX_APART: usize = 2 * RING_LEN;
const MIN_LANDING_BYTES: u64 = 1 << 20;

pub struct Stagings {
    pub pool: Arc<Pools>,
    host: Arc<Account>,
    /// For uploads, in the order in which they will be mapped again.
    ring: Mutex<VecDeque<(Staging, Mapped)>>,
    /// For downloads. None is mapped.
    landings: Mutex<Vec<Staging>>,
    filled_ahead: AtomicUsize,
}

pub struct Staging {
    pub buffer: wgpu::Buffer,
    _charge: Reservation,
}

/// The first bytes of a run's host buffers, which lie end to end in staging buffers.
pub struct Ahead {
    stagings: Arc<Stagings>,
    filled: Vec<Staging>,
    /// For each stretch: its host buffer's id, which of `filled` has it, where, and its length.
    stretches: Vec<(u64, usize, u64, u64)>,
}

/// The last bytes of a download, which have left the GPU's memory.
pub struct Landed {
    stagings: Arc<Stagings>,
    /// Each is mapped, and has so many bytes.
    buffers: Vec<(Staging, u64)>,
}

impl Stagings {
    pub fn new(pool: Arc<Pools>, host: Arc<Account>) -> Arc<Self> {
        Arc::new(Self { pool, host, ring: Mutex::default(), landings: Mutex::default(), filled_ahead: 0.into() })
    }

    pub fn idle_bytes(&self) -> u64 {
        let for_uploads: u64 = self.ring.lock().iter().map(|(staging, _)| staging.buffer.size()).sum();
        for_uploads + self.landings.lock().iter().map(|landing| landing.buffer.size()).sum::<u64>()
    }

    pub fn release(&self) {
        self.ring.lock().clear();
        self.landings.lock().clear();
    }

    /// The most in one buffer: a power of two.
    pub fn unit_bytes(&self) -> u64 {
        1 << (self.host.limit() / 64).clamp(*STAGING_BYTES.start(), *STAGING_BYTES.end()).ilog2()
    }

    /// A mapped buffer, for the run that has the GPU. It waits rather than get more than a ring ahead.
    pub fn for_upload(&self, device: &Device, cancel: &AtomicBool) -> Result<Staging> {
        let mut ring = self.ring.lock();
        let is_full = ring.len() >= RING_LEN;
        let oldest = ring.pop_front_if(|(_, mapped)| is_full || mapped.get().is_some());
        drop(ring);
        match oldest {
            Some((staging, mapped)) => device.wait(&mapped, cancel).map(|()| staging),
            None => self.create_for_upload(device),
        }
    }

    /// Takes back one that is being mapped again.
    pub fn after_upload(&self, staging: Staging, mapped: Mapped) {
        self.ring.lock().push_back((staging, mapped));
    }

    /// Copies parts end to end into a mapped buffer, and hands that to the GPU.
    pub fn fill(&self, staging: &Staging, parts: &[&[u8]]) -> Result<()> {
        let bytes: u64 = parts.iter().map(|part| part.len() as u64).sum();
        let mut view = staging.buffer.get_mapped_range_mut(..bytes).map_err(unmapped)?;
        let mut rest = view.slice(..);
        let mut pieces = Vec::new();
        for from in parts.iter().flat_map(|part| part.chunks(workers::PIECE_BYTES / 2)) {
            let (to, after) = rest.split_at(from.len());
            pieces.push((to, from));
            rest = after;
        }
        workers::for_each(&self.pool, pieces.into_iter(), |(mut to, from)| to.copy_from_slice(from));
        drop(view);
        staging.buffer.unmap();
        Ok(())
    }

    /// Stages as much of these as a ring holds. It does not wait for the GPU, and leaves any fault for the run to meet.
    pub fn fill_ahead(self: &Arc<Self>, device: &Device, sources: &[&HostBuffer]) -> Ahead {
        let mut ahead = Ahead { stagings: self.clone(), filled: Vec::new(), stretches: Vec::new() };
        let mut waiting: VecDeque<_> = sources.iter().map(|source| (source.id(), source.padded_bytes())).collect();
        while !waiting.is_empty() && ahead.filled.len() < RING_LEN {
            let one_more = |count| (count < MAX_APART).then_some(count + 1);
            if self.filled_ahead.try_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_err() {
                break;
            }
            let mut fill_one = || {
                let idle = self.ring.lock().pop_front_if(|(_, mapped)| mapped.get() == Some(&true));
                let staging = idle.map_or_else(|| self.create_for_upload(device), |(staging, _)| Ok(staging))?;
                let (size, mut parts, mut stretches, mut used) = (staging.buffer.size(), Vec::new(), Vec::new(), 0);
                while let Some((id, bytes)) = waiting.pop_front_if(|_| used < size) {
                    let (part, rest) = bytes.split_at(bytes.len().min((size - used) as usize));
                    if !rest.is_empty() {
                        waiting.push_front((id, rest));
                    }
                    stretches.push((id, ahead.filled.len(), used, part.len() as u64));
                    parts.push(part);
                    used += part.len() as u64;
                }
                self.fill(&staging, &parts).map(|()| (staging, stretches))
            };
            let Ok((staging, stretches)) = fill_one() else {
                self.filled_ahead.fetch_sub(1, Ordering::Relaxed);
                break;
            };
            ahead.filled.push(staging);
            ahead.stretches.extend(stretches);
        }
        ahead
    }

    /// A buffer for up to a unit of a download.
    pub fn for_download(&self, device: &Device, bytes: u64) -> Result<Staging> {
        let size = bytes.next_power_of_two().max(MIN_LANDING_BYTES.min(self.unit_bytes()));
        let mut idle = self.landings.lock();
        if let Some(at) = idle.iter().rposition(|landing| landing.buffer.size() >= size) {
            return Ok(idle.remove(at));
        }
        // A larger one takes its place.
        idle.pop();
        drop(idle);
        self.create(device, size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
    }

    /// Shows `read` the first bytes of a mapped buffer, and takes that back.
    pub fn empty(&self, landing: Staging, bytes: u64, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        read(&landing.buffer.get_mapped_range(..bytes).map_err(unmapped)?);
        landing.buffer.unmap();
        let mut idle = self.landings.lock();
        if idle.len() < MAX_APART {
            idle.push(landing);
        }
        Ok(())
    }

    fn create_for_upload(&self, device: &Device) -> Result<Staging> {
        self.create(device, self.unit_bytes(), BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC)
    }

    fn create(&self, device: &Device, bytes: u64, usage: BufferUsages) -> Result<Staging> {
        Ok(Staging { buffer: device.create_buffer(bytes, usage)?, _charge: self.host.overdraw(bytes) })
    }
}

impl Ahead {
    /// Where a host buffer's first bytes lie, in order, each stretch with its offset and its length.
    pub fn stretches(&self, source: &HostBuffer) -> impl Iterator<Item = (&wgpu::Buffer, u64, u64)> {
        let own = self.stretches.iter().filter(|stretch| stretch.0 == source.id());
        own.map(|&(_, at, offset, bytes)| (&self.filled[at].buffer, offset, bytes))
    }
}

impl Drop for Ahead {
    fn drop(&mut self) {
        self.stagings.filled_ahead.fetch_sub(self.filled.len(), Ordering::Relaxed);
        for staging in self.filled.drain(..) {
            let mapped = super::device::map(&staging.buffer, MapMode::Write, staging.buffer.size());
            self.stagings.after_upload(staging, mapped);
        }
    }
}

impl Landed {
    pub fn new(stagings: Arc<Stagings>, buffers: Vec<(Staging, u64)>) -> Self {
        Self { stagings, buffers }
    }

    pub fn read(self, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.buffers.into_iter().try_for_each(|(landing, bytes)| self.stagings.empty(landing, bytes, read))
    }

    pub fn append_to(self, words: &mut Vec<u32>) -> Result<()> {
        let pool = self.stagings.pool.clone();
        self.read(&mut |bytes| pages::append(&pool, words, bytes))
    }
}
