//! Immutable host memory that kernels on either processor can read.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::memory::{Account, Reservation};
use crate::{Error, Result};

/// Zeroed bytes after every buffer's end, so that a wide load may start at any row and read a whole group.
const PADDING_BYTES: usize = 1024;
/// A cache line, so that a record of that size takes just one.
const ALIGNMENT: usize = 64;
/// A page of Apple's processors, and a multiple of most others'.
pub const PAGE_BYTES: usize = 16 << 10;
/// A buffer of at least this length has whole pages to itself, so that a GPU can read it where it lies.
const PAGED_BYTES: usize = 128 << 10;
/// A buffer of at least this length asks for huge pages, which are several times quicker to touch for the first time.
/// An allocator can reuse the memory of shorter ones.
const MAPPED_BYTES: usize = 32 << 20;

enum Memory {
    Heap(Vec<u128>),
    Mapped(MmapMut),
}

impl Memory {
    fn zeroed(len: usize) -> Option<Self> {
        let bytes = len.checked_mul(16)?;
        if bytes < MAPPED_BYTES {
            return bytemuck::try_zeroed_vec(len).ok().map(Self::Heap);
        }
        let mapping = MmapMut::map_anon(bytes).ok()?;
        #[cfg(target_os = "linux")]
        let _only_a_hint = mapping.advise(memmap2::Advice::HugePage);
        Some(Self::Mapped(mapping))
    }
}

impl Deref for Memory {
    type Target = [u128];

    #[inline]
    fn deref(&self) -> &[u128] {
        match self {
            Self::Heap(memory) => memory,
            Self::Mapped(mapping) => bytemuck::cast_slice(mapping),
        }
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u128] {
        match self {
            Self::Heap(memory) => memory,
            Self::Mapped(mapping) => bytemuck::cast_slice_mut(mapping),
        }
    }
}

/// A buffer that is still being filled. It is charged to the account that its thread has entered.
pub struct HostBufferMut {
    memory: Memory,
    /// The aligned part of `memory` that has the contents and the padding.
    used: std::ops::Range<usize>,
    len_bytes: usize,
    _charge: Option<Reservation>,
}

impl HostBufferMut {
    pub fn zeroed(len_bytes: usize) -> Result<Self> {
        let len = len_bytes.saturating_add(PADDING_BYTES).div_ceil(16);
        let alignment = if len_bytes < PAGED_BYTES { ALIGNMENT } else { PAGE_BYTES };
        let charge = Account::charge((len as u64).saturating_mul(16))?;
        let memory = Memory::zeroed(len.next_multiple_of(alignment / 16) + alignment / 16)
            .ok_or_else(|| Error::refused_memory(len_bytes as u64))?;
        let start = memory.as_ptr().addr().wrapping_neg() % alignment / 16;
        Ok(Self { memory, used: start..start + len, len_bytes, _charge: charge })
    }

    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(&mut self.memory[self.used.clone()])[..self.len_bytes / size_of::<T>()]
    }

    pub fn freeze(self) -> HostBuffer {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        HostBuffer(Arc::new(Frozen { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), contents: Arc::new(self) }))
    }
}

struct Frozen {
    id: u64,
    contents: Arc<HostBufferMut>,
}

/// Shared bytes that never change, aligned to 16 and padded with zeros.
#[derive(Clone)]
pub struct HostBuffer(Arc<Frozen>);

impl HostBuffer {
    pub fn from_slice<T: Pod>(values: &[T]) -> Result<Self> {
        let mut buffer = HostBufferMut::zeroed(size_of_val(values))?;
        buffer.as_mut_slice().copy_from_slice(values);
        Ok(buffer.freeze())
    }

    /// Unique in the process, and never reused: it names a device's copy.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn as_slice<T: Pod>(&self) -> &[T] {
        &bytemuck::cast_slice(self.padded_bytes())[..self.0.contents.len_bytes / size_of::<T>()]
    }

    /// Everything that a kernel may read: the contents, then the padding. A multiple of 16 bytes.
    pub fn padded_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0.contents.memory[self.0.contents.used.clone()])
    }

    /// `None` for a short buffer, which shares its pages.
    pub fn pages(&self) -> Option<BufferPages> {
        let pages = || BufferPages { id: self.id(), buffer: self.downgrade(), contents: self.0.contents.clone() };
        self.has_pages().then(pages)
    }

    pub fn has_pages(&self) -> bool {
        self.0.contents.len_bytes >= PAGED_BYTES
    }

    pub fn downgrade(&self) -> WeakHostBuffer {
        WeakHostBuffer(Arc::downgrade(&self.0))
    }
}

impl fmt::Debug for HostBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} host bytes", self.0.contents.len_bytes)
    }
}

/// Keeps the memory of a buffer, which may be gone.
#[derive(Clone)]
pub struct BufferPages {
    id: u64,
    buffer: WeakHostBuffer,
    contents: Arc<HostBufferMut>,
}

impl BufferPages {
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The padded bytes, and the rest of their last page.
    pub fn bytes(&self) -> &[u8] {
        let HostBufferMut { memory, used, .. } = &*self.contents;
        bytemuck::cast_slice(&memory[used.start..][..used.len().next_multiple_of(PAGE_BYTES / 16)])
    }

    pub fn is_orphan(&self) -> bool {
        !self.buffer.is_alive()
    }
}

/// Tells whether a buffer still exists, without keeping it.
#[derive(Clone)]
pub struct WeakHostBuffer(Weak<Frozen>);

impl WeakHostBuffer {
    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}
