//! Host memory for scratch buffers. Blocks outlive a run, so that the next one takes no page faults, until the
//! account needs their room.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use yokedb_ir::memory::{Account, Reclaim};
use yokedb_ir::program::{BufferId, Fill};
use yokedb_ir::{Cancel, Error, Result};

use crate::pages::{HUGE_PAGE_BYTES, Mapping, Written};
use crate::{Pools, system, workers};

/// As much as a GPU asks of a binding's offset.
const ALIGNMENT: usize = 256;
/// What may stay idle, however little the last run used.
const RETAINED_BYTES: usize = 512 << 20;
/// Under a limit below this, huge pages would waste too much of it.
const ROOMY_LIMIT_BYTES: u64 = 256 << 20;
const TIGHT_GRAIN_BYTES: usize = 128 << 10;

pub struct Arena {
    account: Arc<Account>,
    /// The one that has been idle longest comes first.
    idle: Mutex<Vec<Block>>,
}

struct Block {
    mapping: Arc<Mapping>,
    /// Where the next buffer goes.
    next: usize,
    /// From here on the mapping is as the system made it: zero, and not yet backed by memory.
    pristine: usize,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.mapping.retired.store(true, Ordering::Relaxed);
    }
}

fn total_bytes(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.mapping.len()).sum()
}

impl Arena {
    pub fn new(account: &Arc<Account>) -> Arc<Self> {
        let arena = Arc::new(Self { account: account.clone(), idle: Mutex::default() });
        account.add_cache(Arc::<Self>::downgrade(&arena));
        arena
    }

    /// The smallest idle block that fits, unless it would be mostly wasted.
    fn reuse(&self, bytes: usize) -> Option<Block> {
        let most = bytes + bytes.min((self.account.limit() / 32) as usize);
        let mut idle = self.idle.lock();
        let free = idle.iter().enumerate().rev().filter(|(_, block)| !block.mapping.lent.load(Ordering::Acquire));
        let fitting = free.filter(|(_, block)| (bytes..=most).contains(&block.mapping.len()));
        let (index, _) = fitting.min_by_key(|(_, block)| block.mapping.len())?;
        Some(idle.remove(index))
    }

    fn retain(&self, mut blocks: Vec<Block>) {
        static CEILING: OnceLock<usize> = OnceLock::new();
        let mut allowed = RETAINED_BYTES.max(2 * total_bytes(&blocks));
        if allowed > RETAINED_BYTES {
            let half_of_memory = || system::available_bytes().map_or(usize::MAX, |bytes| (bytes / 2) as usize);
            allowed = allowed.min(*CEILING.get_or_init(half_of_memory));
        }
        blocks.iter_mut().for_each(|block| block.next = 0);
        let mut idle = self.idle.lock();
        idle.append(&mut blocks);
        let excess = total_bytes(&idle).saturating_sub(allowed);
        drop_oldest(&mut idle, excess);
    }
}

impl Reclaim for Arena {
    fn idle_bytes(&self) -> u64 {
        total_bytes(&self.idle.lock()) as u64
    }

    fn reclaim(&self, bytes: u64) {
        drop_oldest(&mut self.idle.lock(), bytes as usize);
    }
}

fn drop_oldest(idle: &mut Vec<Block>, mut bytes: usize) {
    while bytes > 0 && !idle.is_empty() {
        bytes = bytes.saturating_sub(idle.remove(0).mapping.len());
    }
}

/// One run's scratch buffers on the host.
pub struct HostScratch<'a> {
    arena: &'a Arena,
    pool: &'a Pools,
    /// Blocks are multiples of this. Buffers of up to a quarter of it share blocks; a larger one has its own.
    grain: usize,
    /// `None` where a block has been given back.
    blocks: Vec<Option<Block>>,
    /// The block that small buffers are filling.
    shared: Option<usize>,
    places: Vec<Option<Place>>,
    /// Bytes that are promised to the present stage, and that the system does not count until they are touched.
    unbacked_bytes: u64,
}

#[derive(Clone)]
struct Place {
    memory: Written,
    /// The block that holds nothing else.
    own_block: Option<usize>,
    stage: usize,
}

impl<'a> HostScratch<'a> {
    pub(super) fn new(arena: &'a Arena, pool: &'a Pools, buffers: usize) -> Self {
        let grain = if arena.account.limit() < ROOMY_LIMIT_BYTES { TIGHT_GRAIN_BYTES } else { HUGE_PAGE_BYTES };
        Self { arena, pool, grain, blocks: Vec::new(), shared: None, places: vec![None; buffers], unbacked_bytes: 0 }
    }

    pub fn account(&self) -> &'a Arc<Account> {
        &self.arena.account
    }

    pub fn bytes(&self, buffer: BufferId) -> Option<&[u8]> {
        self.written(buffer).map(Written::as_slice)
    }

    pub fn written(&self, buffer: BufferId) -> Option<&Written> {
        self.places[buffer.0].as_ref().map(|place| &place.memory)
    }

    /// The first byte and the length. The pointer stays valid while other buffers' are taken.
    pub(super) fn raw(&mut self, buffer: BufferId) -> Option<(*mut u8, usize)> {
        let Written { mapping, bytes } = self.written(buffer)?;
        Some((mapping.span(bytes.clone()).cast(), bytes.len()))
    }

    /// The memory that this run holds.
    pub fn held_bytes(&self) -> u64 {
        self.blocks.iter().flatten().map(|block| block.mapping.len() as u64).sum()
    }

    /// About what buffers of these lengths would add to that.
    pub fn cost(&self, lengths: &[u64]) -> u64 {
        let grain = self.grain as u64;
        lengths.iter().map(|&len| if len > grain / 4 { len.next_multiple_of(grain) } else { len }).sum()
    }

    /// Gives the buffer memory that lasts until the run goes back to `stage`, or ends.
    pub fn allocate(&mut self, buffer: BufferId, bytes: u64, fill: Fill, stage: usize) -> Result<&mut [u8]> {
        let len = usize::try_from(bytes).map_err(|_| Error::refused_memory(bytes))?;
        let is_large = len > self.grain / 4;
        let index = self.block_with_room(len, is_large)?;
        let block = self.blocks[index].as_mut().ok_or_else(|| Error::internal("a scratch block is missing"))?;
        let bytes = block.next..block.next + len;
        // SAFETY: the block is this run's, no other buffer has these bytes, and the result borrows `self`.
        let memory = unsafe { &mut *block.mapping.span(bytes.clone()) };
        if fill == Fill::Zeros {
            let stale = &mut memory[..block.pristine.saturating_sub(bytes.start).min(len)];
            let clear = |piece: &mut [u8]| _ = Cancel::check_current().map(|()| piece.fill(0));
            workers::for_each(self.pool, stale.chunks_mut(workers::PIECE_BYTES / 2), clear);
            Cancel::check_current()?;
        }
        block.next = bytes.end.next_multiple_of(ALIGNMENT);
        block.pristine = block.pristine.max(block.next);
        let place = Written { mapping: block.mapping.clone(), bytes };
        self.places[buffer.0] = Some(Place { memory: place, own_block: is_large.then_some(index), stage });
        Ok(memory)
    }

    /// Reads a buffer where the GPU's `stage` wrote it.
    pub fn adopt(&mut self, buffer: BufferId, memory: Written, stage: usize) {
        self.places[buffer.0] = Some(Place { memory, own_block: None, stage });
    }

    fn block_with_room(&mut self, len: usize, is_large: bool) -> Result<usize> {
        let has_room = |&index: &usize| self.blocks[index].as_ref().is_some_and(|it| it.next + len <= it.mapping.len());
        if let Some(index) = self.shared.filter(|index| !is_large && has_room(index)) {
            return Ok(index);
        }
        let bytes = len.max(1).next_multiple_of(self.grain);
        let block = self.arena.reuse(bytes).map_or_else(|| self.map(bytes, is_large), Ok)?;
        self.blocks.push(Some(block));
        if !is_large {
            self.shared = Some(self.blocks.len() - 1);
        }
        Ok(self.blocks.len() - 1)
    }

    fn map(&mut self, bytes: usize, is_large: bool) -> Result<Block> {
        // Clearing a huge page would be most of a tiny query's time.
        let mapping = Mapping::new(&self.arena.account, bytes, is_large && self.grain == HUGE_PAGE_BYTES)?;
        self.unbacked_bytes += bytes as u64;
        system::check_room(self.unbacked_bytes).or_else(|_| {
            self.arena.idle.lock().clear();
            system::check_room(self.unbacked_bytes)
        })?;
        Ok(Block { mapping, next: 0, pristine: 0 })
    }

    /// Notes that a stage has ended, so that what it left untouched stays so.
    pub(super) fn settle(&mut self) {
        self.unbacked_bytes = 0;
    }

    /// Forgets the buffers of this stage and later ones. Their blocks are unmapped: they have proved too small.
    pub fn release_from(&mut self, stage: usize) {
        self.release(|_, placed_by| placed_by >= stage);
    }

    /// Forgets the buffers that `unwanted` picks by their ids and stages.
    pub fn release(&mut self, unwanted: impl Fn(BufferId, usize) -> bool) {
        for (index, place) in self.places.iter_mut().enumerate() {
            let place = place.take_if(|place| unwanted(BufferId(index), place.stage));
            if let Some(block) = place.and_then(|place| place.own_block) {
                self.blocks[block] = None;
            }
        }
    }
}

impl Drop for HostScratch<'_> {
    fn drop(&mut self) {
        self.places.clear();
        if !self.blocks.is_empty() {
            self.arena.retain(self.blocks.drain(..).flatten().collect());
        }
    }
}
