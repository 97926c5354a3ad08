//! GPU memory: a few large slabs, divided among scratch buffers and the resident copies of host buffers.
//!
//! wgpu tracks use for a whole buffer, so scratch slabs are always bound for writing, and resident slabs never. No
//! slab is longer than a page, so one binding can reach everything in it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use yokedb_ir::memory::Account;
use yokedb_ir::{Error, GpuFault, HostBuffer, PAGE_BYTES, Result, WeakHostBuffer};

use super::borrowed::Borrowed;
use super::slab::{Purpose, Slab};
use super::{Device, Pages, Piece, SlabId};
use crate::pages::{HostPages, Written};
use crate::system;

/// No device asks more of a binding's offset.
pub const ALIGNMENT: u64 = 256;
/// Slabs double from the first size to the last, unless one buffer needs more.
const FIRST_SLAB_BYTES: u64 = 4 << 20;
const LAST_SLAB_BYTES: u64 = 256 << 20;
/// For how many runs a slab of copies stays after its last use, if it is empty.
const EMPTY_SLAB_RUNS: u64 = 8;

/// The ids of the host buffers that are resident whole. It can be read while the GPU is busy.
pub type Residency = Arc<Mutex<HashSet<u64>>>;

pub struct Memory {
    account: Arc<Account>,
    host: Arc<Account>,
    slabs: Vec<Slab>,
    /// By a host buffer's id, and the bytes of it if they are only a window.
    residents: HashMap<(u64, Option<Range<u64>>), Resident>,
    residency: Residency,
    borrowed: Borrowed,
    /// The number of the present run.
    run: u64,
    /// Copies that were used at this time may be bound to work that is still to run, and so cannot be evicted.
    now: u64,
    /// What was held when the driver last refused more during this run.
    refused_at: u64,
}

struct Resident {
    host: WeakHostBuffer,
    pages: Pages,
    last_use: u64,
}

impl Memory {
    pub fn new(device: &Device, host: Arc<Account>, residency: Residency) -> Self {
        let (account, slabs, residents, borrowed) =
            (device.info.memory.clone(), Vec::new(), HashMap::new(), Borrowed::default());
        Self { account, host, slabs, residents, residency, borrowed, run: 0, now: 0, refused_at: u64::MAX }
    }

    pub fn buffer(&self, id: SlabId) -> Result<&wgpu::Buffer> {
        let buffer = self.slab(id).map(|slab| &slab.named.buffer).or_else(|| self.borrowed.buffer(id));
        buffer.ok_or_else(|| Error::internal("a GPU slab was freed while in use"))
    }

    fn slab(&self, id: SlabId) -> Option<&Slab> {
        self.slabs.iter().find(|slab| slab.named.id == id)
    }

    /// A piece as the CPU sees it, if it can.
    pub fn on_host(&self, piece: Piece) -> Option<Written> {
        let mapping = self.slab(piece.slab)?.mapping.clone()?;
        Some(Written { mapping, bytes: piece.offset as usize..piece.end() as usize })
    }

    /// The slabs of this run that the CPU may read.
    pub fn shared_slabs(&self) -> impl Iterator<Item = &wgpu::Buffer> {
        let shared = self.slabs.iter().filter(|slab| slab.mapping.is_some() && slab.last_run == self.run);
        shared.map(|slab| &slab.named.buffer)
    }

    /// Bytes of the host's pages, with no copy, if the driver can do that.
    pub fn borrow(&mut self, device: &Device, pages: HostPages, bytes: Range<u64>) -> Option<Pages> {
        self.borrowed.pages(device, pages, bytes, self.run)
    }

    /// The copy of a host buffer or of a window of it, which now stays until [`Self::unpin`] or the end of the run.
    pub fn resident(&mut self, host: &HostBuffer, window: Option<Range<u64>>) -> Option<Pages> {
        let resident = self.residents.get_mut(&(host.id(), window))?;
        resident.last_use = self.now;
        Some(resident.pages.clone())
    }

    pub fn add_resident(&mut self, host: &HostBuffer, window: Option<Range<u64>>, pages: Pages) {
        self.residency.lock().extend(window.is_none().then_some(host.id()));
        self.residents.insert((host.id(), window), Resident { host: host.downgrade(), pages, last_use: self.now });
    }

    /// Notes that no work is waiting, so that any copy may be evicted.
    pub fn unpin(&mut self) {
        self.now += 1;
    }

    /// Whether slabs of this many bytes are clearly no trouble. It is quick.
    pub fn is_roomy(&self, device: &Device, bytes: u64) -> bool {
        bytes <= self.capacity(device, Account::unused) / 4 * 3
    }

    /// About how much more can be allocated, by evicting what is not pinned.
    pub fn room(&self, device: &Device) -> u64 {
        let taken: u64 = self.slabs.iter().map(Slab::taken_bytes).sum();
        let unpinned = self.residents.values().filter(|resident| resident.last_use < self.now);
        let evictable: u64 = unpinned.flat_map(|resident| &resident.pages[..]).map(|page| page.bytes).sum();
        (self.capacity(device, Account::available) / 16 * 15).saturating_sub(taken - evictable)
    }

    fn capacity(&self, device: &Device, left: fn(&Account) -> u64) -> u64 {
        let own = self.account.limit().min(self.refused_at);
        if device.info.discrete { own } else { own.min(self.account.used().saturating_add(left(&self.host))) }
    }

    /// The same requests in the same order give the same pieces, run after run.
    pub fn allocate(&mut self, device: &Device, bytes: u64, purpose: Purpose) -> Result<Pages> {
        let (bytes, page_bytes) = (bytes.next_multiple_of(ALIGNMENT), device.info.limits.page_bytes);
        if bytes > self.account.limit() {
            return Err(self.account.shortage(bytes, self.room(device)));
        }
        let mut pages = Vec::new();
        for start in (0..bytes).step_by(page_bytes as usize) {
            let piece = self.allocate_piece(device, page_bytes.min(bytes - start), purpose);
            pages.push(piece.inspect_err(|_| self.free(&pages))?);
        }
        Ok(pages.into())
    }

    fn allocate_piece(&mut self, device: &Device, bytes: u64, purpose: Purpose) -> Result<Piece> {
        let writable = matches!(purpose, Purpose::Scratch(_));
        let limit = self.account.limit().min(if device.info.discrete { u64::MAX } else { self.host.limit() });
        let (exact, most_waste) = (bytes.next_multiple_of(PAGE_BYTES as u64), limit / 32);
        // A small piece in a large slab would keep all of it from a piece that needs the room.
        let suits = |slab: &Slab| slab.writable == writable && (slab.bytes() <= exact + most_waste || !slab.is_empty());
        loop {
            let mut slabs = self.slabs.iter_mut().filter(|slab| suits(slab));
            if let Some(piece) = slabs.find_map(|slab| slab.take(bytes, purpose, self.run)) {
                return Ok(piece);
            }
            let held: u64 = self.slabs.iter().filter(|slab| slab.writable == writable).map(Slab::bytes).sum();
            let roomy = held.clamp(FIRST_SLAB_BYTES, LAST_SLAB_BYTES).min(most_waste);
            let roomy = roomy.next_multiple_of(PAGE_BYTES as u64).min(device.info.limits.page_bytes).max(exact);
            if let Err(error) =
                self.add_slab(device, roomy, writable).or_else(|_| self.add_slab(device, exact, writable))
            {
                if error.gpu_fault() == Some(GpuFault::Allocation) {
                    self.refused_at = self.account.used();
                }
                if purpose == Purpose::Ahead || !self.make_room() {
                    return Err(error);
                }
            }
        }
    }

    fn add_slab(&mut self, device: &Device, bytes: u64, writable: bool) -> Result<()> {
        if !device.info.discrete {
            // The slabs that this run made may not have been touched yet, and so not be counted by the system.
            let untouched =
                self.slabs.iter().filter(|slab| slab.writable && slab.last_run == self.run).map(Slab::bytes);
            system::check_room(bytes + untouched.sum::<u64>())?;
        }
        self.slabs.push(Slab::new(device, &self.host, bytes, writable, self.run)?);
        Ok(())
    }

    /// Drops the empty slabs, or else the copy that was used longest ago. False if the run needs all there is.
    pub fn make_room(&mut self) -> bool {
        let slabs = self.slabs.len();
        self.slabs.retain(|slab| !slab.is_empty());
        if self.slabs.len() < slabs {
            return true;
        }
        let unpinned = self.residents.iter().filter(|(_, resident)| resident.last_use < self.now);
        // Of a column's windows, the first ones stay longest.
        let order = |((id, window), resident): &(&(u64, Option<Range<u64>>), &Resident)| {
            (resident.last_use, window.as_ref().map_or(u64::MAX, |window| !window.start), *id)
        };
        let oldest = unpinned.min_by_key(order).map(|(key, _)| key.clone());
        oldest.is_some() && self.evict(|key, _| Some(key) == oldest.as_ref())
    }

    /// The host memory that would come free if everything were dropped between runs.
    pub fn idle_host_bytes(&self, device: &Device) -> u64 {
        self.borrowed.orphan_bytes() + if device.info.discrete { 0 } else { self.account.used() }
    }

    pub fn free_orphans(&mut self) {
        self.evict_orphans();
        self.slabs.retain(|slab| slab.writable || !slab.is_empty());
    }

    /// Keeps their slabs for a few runs, since one piece's columns are much like the last one's.
    pub fn evict_orphans(&mut self) {
        self.borrowed.free_orphans();
        self.evict(|_, resident| !resident.host.is_alive());
    }

    fn evict(&mut self, unwanted: impl Fn(&(u64, Option<Range<u64>>), &Resident) -> bool) -> bool {
        let evicted: Vec<_> = self.residents.extract_if(|key, resident| unwanted(key, resident)).collect();
        for ((id, window), resident) in &evicted {
            if window.is_none() {
                self.residency.lock().remove(id);
            }
            self.free(&resident.pages);
        }
        !evicted.is_empty()
    }

    /// Borrowed pieces are left as they are.
    pub fn free(&mut self, pages: &[Piece]) {
        for piece in pages {
            if let Some(slab) = self.slabs.iter_mut().find(|slab| slab.named.id == piece.slab) {
                slab.give_back(piece.offset..piece.end());
            }
        }
    }

    /// Frees every scratch buffer, and of the slabs that the run did not need keeps only so many bytes.
    pub fn end_run(&mut self, mut spare_bytes: u64) {
        self.slabs.retain_mut(|slab| {
            if !slab.writable {
                return !slab.is_empty() || self.run - slab.last_run < EMPTY_SLAB_RUNS;
            }
            slab.clear();
            let needed = slab.last_run == self.run;
            needed || spare_bytes.checked_sub(slab.bytes()).inspect(|&left| spare_bytes = left).is_some()
        });
        self.run += 1;
        self.refused_at = u64::MAX;
        self.unpin();
    }
}
