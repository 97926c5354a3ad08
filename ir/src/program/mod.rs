//! What the runtime executes: buffers, and stages of kernel dispatches over them. It names no operator.
//!
//! Sizes that only a device knows stay there, in counters. A buffer whose need is unknown is measured by a
//! [`Size`]: a kernel that runs out of room says so, and the runtime raises the size and runs the stage again.

mod extent;
mod print;
mod share;
mod verify;

use std::fmt;
use std::sync::Arc;

pub use extent::{Extent, Operator};
pub use share::{Lane, Share};

use crate::kernel::{Kernel, RegionId};
use crate::{Device, Error, HostBuffer, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SizeId(pub usize);

/// A word of the [`STATUS`] buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counter(pub u32);

/// The first buffer of every program: its counters, all zero at the start.
pub const STATUS: BufferId = BufferId(0);

/// The most words in a scratch buffer, so that a word's index never wraps. The runtime refuses more.
pub const MAX_BUFFER_WORDS: u64 = u32::MAX as u64;

impl Counter {
    /// Not zero once any kernel has run out of room. Later kernels then do nothing that matters.
    pub const OVERFLOW: Self = Self(0);
    /// GPU workgroups that ran to their end with no loop cut short. The runtime compares it with those it launched.
    pub const COMPLETED: Self = Self(1);
    /// Not zero if a driver cut a loop short.
    pub const CUT_SHORT: Self = Self(2);
    /// The counters below this one have the meanings above.
    pub const FIRST_FREE: Self = Self(4);
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub buffers: Vec<Buffer>,
    pub sizes: Vec<Size>,
    /// Each stage's first counter and the ones after it, up to the next stage's first, belong to that stage.
    pub stages: Vec<Stage>,
    /// What kernels can report through [`Stage::failure`].
    pub failures: Vec<Error>,
    /// What the caller gets once every stage has run.
    pub yields: Vec<Yield>,
    /// In the order of their stages.
    pub shares: Vec<Share>,
}

impl Program {
    /// The stage that a counter belongs to.
    pub fn owner(&self, counter: Counter) -> Option<usize> {
        self.stages.partition_point(|stage| stage.failure.0 <= counter.0).checked_sub(1)
    }
}

#[derive(Clone, Debug)]
pub struct Buffer {
    /// For people.
    pub name: String,
    pub contents: Contents,
}

#[derive(Clone, Debug)]
pub enum Contents {
    /// Read-only, and worth keeping on a device between runs.
    Host(HostBuffer),
    /// Read-only words, which the caller gives to each run at this position of its inputs. Nothing follows them.
    Input(usize),
    /// Words from the arena, followed by at least 16 more that may be read. Only the stage that allocates it
    /// writes it, [`STATUS`] aside.
    Scratch { words: Extent },
}

/// A number of rows, groups or words that the runtime may raise, and remembers from one run to the next.
#[derive(Clone, Debug)]
pub struct Size {
    pub name: String,
    /// The value for a first run.
    pub initial: u64,
    /// How much a run needed. After an overflow it may fall short of the need.
    pub used: Counter,
    /// Zero, or a value above the present one: the stage must run again with at least this, and at least `used`.
    pub wanted: Counter,
}

/// The steps of one pipeline, all on one processor. A fence stands between stages.
#[derive(Clone, Debug)]
pub struct Stage {
    /// For people: the pipeline's source and sink.
    pub name: String,
    pub device: Device,
    /// Why it runs there.
    pub reason: String,
    pub rows_in: Count,
    /// The stage's first counter: zero, or one more than an index into [`Program::failures`]. It counts only if
    /// no earlier stage overflowed or failed, and this one did not overflow.
    pub failure: Counter,
    pub steps: Vec<Step>,
}

/// A number that is known beforehand, or that a kernel leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Known(u64),
    Counted(Counter),
}

/// A dispatch sees everything that earlier ones wrote.
#[derive(Clone, Debug)]
pub enum Step {
    /// Takes a scratch buffer from the arena for the rest of the run. Never inside a `Repeat`; a runtime may do it
    /// earlier than listed.
    Allocate {
        buffer: BufferId,
        fill: Fill,
    },
    Dispatch(Dispatch),
    /// Runs the body with [`Extent::Iteration`] counting up from 0, and stops early once the counter of `until`
    /// reaches its value. Repeats do not nest. With `times` at most 1, it is a condition.
    Repeat {
        times: Extent,
        until: Option<(Counter, u32)>,
        body: Vec<Step>,
    },
}

impl Step {
    /// The step's own dispatch, or those of its body.
    pub fn dispatches(&self) -> Vec<&Dispatch> {
        match self {
            Self::Allocate { .. } => Vec::new(),
            Self::Dispatch(dispatch) => vec![dispatch],
            Self::Repeat { body, .. } => body.iter().flat_map(Self::dispatches).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    Zeros,
    /// Whatever was there.
    Any,
}

#[derive(Clone, Debug)]
pub struct Dispatch {
    pub kernel: Arc<Kernel>,
    pub arguments: Arguments,
    /// At most 65,535. With 0, nothing runs.
    pub workgroups: Extent,
}

/// Everything that varies between dispatches of one kernel.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// One for each region of the kernel; `None` for workgroup memory.
    pub regions: Vec<Option<View>>,
    /// One for each parameter. Each fits 32 bits.
    pub params: Vec<Extent>,
    pub host_functions: Vec<HostFunction>,
    /// If the kernel scans a pipeline's source: at most how many rows, and how many for each ticket. It only shows progress.
    pub scanned: Option<(Extent, u64)>,
    /// About how many entries of join tables one launch visits, which the size of its buffers does not show.
    pub matches: u64,
}

/// The part of a buffer that a region stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub buffer: BufferId,
    /// If set, only the piece of this many bytes, a power of two from 256 to a page, whose number is the current
    /// iteration; the last piece may be shorter. Otherwise the whole.
    pub window_bytes: Option<u64>,
}

/// The first `rows` times `row_words` words of a scratch buffer, read back to the host.
#[derive(Clone, Copy, Debug)]
pub struct Yield {
    pub buffer: BufferId,
    pub rows: Count,
    pub row_words: u32,
}

/// The body of a [host call](crate::kernel::Stmt::HostCall): memory, arguments, then results, each value
/// zero-extended to 64 bits. An error fails the stage, just as its failure counter would; the results stay zero.
#[derive(Clone)]
pub struct HostFunction(pub Arc<HostBody>);

pub type HostBody = dyn Fn(&dyn HostMemory, &[u64], &mut [u64]) -> Result<()> + Send + Sync;

impl fmt::Debug for HostFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("host function")
    }
}

/// The calling kernel's regions, as a host function sees them. An access out of bounds is an internal error.
pub trait HostMemory {
    /// Bytes that no thread is writing.
    fn read(&self, region: RegionId, offset_bytes: u64, len_bytes: usize) -> Result<&[u8]>;

    /// Fills bytes that no other thread is using.
    fn write(&self, region: RegionId, offset_bytes: u64, bytes: &[u8]) -> Result<()>;

    /// Adds atomically, and gives the word's earlier value.
    fn fetch_add(&self, region: RegionId, word: u32, amount: u32) -> Result<u32>;
}
