//! Whole pages of host memory, which a GPU may use where they lie.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use memmap2::{MmapMut, MmapRaw};
use yokedb_ir::memory::{Account, Reservation};
use yokedb_ir::{BufferPages, Error, Result};

use crate::{Pools, workers};

pub const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Anonymous memory, charged to an account. It is zero at first, and not backed until it is touched.
pub struct Mapping {
    id: u64,
    memory: MmapRaw,
    /// The part that starts on a huge page.
    usable: Range<usize>,
    /// Whether a GPU may still be reading it, so that its owner must not use it for anything else.
    pub lent: AtomicBool,
    /// Whether its owner has let go of it.
    pub retired: AtomicBool,
    _charge: Reservation,
}

impl Mapping {
    pub fn new(account: &Arc<Account>, bytes: usize, wants_huge_pages: bool) -> Result<Arc<Self>> {
        // Apart from the ids of host buffers.
        static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 63);
        let charge = account.reserve(bytes as u64)?;
        let memory = MmapMut::map_anon(bytes + HUGE_PAGE_BYTES).map_err(|_| Error::refused_memory(bytes as u64))?;
        if wants_huge_pages {
            crate::huge_pages::allow();
            #[cfg(target_os = "linux")]
            let _only_a_hint = memory.advise(memmap2::Advice::HugePage);
        }
        let start = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
        Ok(Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            memory: memory.into(),
            usable: start..start + bytes,
            lent: false.into(),
            retired: false.into(),
            _charge: charge,
        }))
    }

    pub fn len(&self) -> usize {
        self.usable.len()
    }

    /// Valid for as long as the mapping lives.
    pub fn span(&self, bytes: Range<usize>) -> *mut [u8] {
        assert!(bytes.start <= bytes.end && bytes.end <= self.len());
        let start = self.memory.as_mut_ptr().wrapping_add(self.usable.start + bytes.start);
        std::ptr::slice_from_raw_parts_mut(start, bytes.len())
    }
}

/// Bytes of a mapping that a finished stage wrote. Nothing writes them until the run frees their buffer.
#[derive(Clone)]
pub struct Written {
    pub mapping: Arc<Mapping>,
    pub bytes: Range<usize>,
}

impl Written {
    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: the mapping lives as long as `self`, and by this type's meaning no processor is writing the bytes.
        unsafe { &*self.mapping.span(self.bytes.clone()) }
    }
}

/// Adds the words in these bytes. Their memory is first touched by the pool's threads, and not zeroed by one before.
pub fn append(pool: &Pools, words: &mut Vec<u32>, bytes: &[u8]) {
    let (more, piece_words) = (bytemuck::cast_slice::<u8, u32>(bytes), workers::PIECE_BYTES / 4);
    words.reserve(more.len());
    let pieces = words.spare_capacity_mut()[..more.len()].chunks_mut(piece_words).zip(more.chunks(piece_words));
    workers::for_each(pool, pieces, |(to, from)| _ = to.write_copy_of_slice(from));
    // SAFETY: `for_each` has handled every piece, and together they are the next `more.len()` words.
    unsafe { words.set_len(words.len() + more.len()) };
}

/// Keeps pages in place, though not the buffer or the block that they hold.
#[derive(Clone)]
pub enum HostPages {
    Buffer(BufferPages),
    Mapping(Arc<Mapping>),
}

impl HostPages {
    pub fn id(&self) -> u64 {
        match self {
            Self::Buffer(pages) => pages.id(),
            Self::Mapping(mapping) => mapping.id,
        }
    }

    /// Both ends are multiples of [`yokedb_ir::PAGE_BYTES`].
    pub fn span(&self) -> *mut [u8] {
        match self {
            Self::Buffer(pages) => std::ptr::from_ref(pages.bytes()).cast_mut(),
            Self::Mapping(mapping) => mapping.span(0..mapping.len()),
        }
    }

    /// Whether no later run can ask for them.
    pub fn is_orphan(&self) -> bool {
        match self {
            Self::Buffer(pages) => pages.is_orphan(),
            Self::Mapping(mapping) => mapping.retired.load(Ordering::Relaxed),
        }
    }
}
