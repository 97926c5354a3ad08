//! What a caller chooses when it makes a runtime, and for a run.

use std::sync::Arc;

use yokedb_ir::Device;
use yokedb_ir::memory::Account;

use crate::Pools;

#[derive(Clone, Debug)]
pub struct Options {
    /// Runs CPU workgroups, and fills uploads.
    pub pool: Arc<Pools>,
    pub gpu_profile: GpuProfile,
    /// Lowers the most bytes in one GPU binding, so that small data reaches the paged paths. It is rounded down to
    /// a power of two, and is at least 64 KiB.
    pub max_binding_bytes: Option<u64>,
    /// Is charged for all that the runtime keeps in host memory.
    pub memory: Arc<Account>,
    /// The most GPU memory for scratch buffers and resident copies together. By default, most of what it has.
    pub gpu_memory_limit: Option<u64>,
    /// Whether a GPU that has no memory of its own works in the host's, or on copies as a discrete one does.
    pub unified_memory: bool,
}

impl Options {
    pub fn new(pool: Arc<Pools>) -> Self {
        Self {
            pool,
            gpu_profile: GpuProfile::Native,
            max_binding_bytes: None,
            memory: Account::new(Device::Cpu, Account::UNLIMITED),
            gpu_memory_limit: None,
            unified_memory: true,
        }
    }
}

/// What a caller gives to one run of a program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<'a> {
    /// Whole words for each of its input buffers: all that its kernels will read.
    pub buffers: &'a [&'a [u8]],
    /// The values of its first sizes.
    pub sizes: &'a [u64],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum GpuProfile {
    /// Everything that the adapter has.
    #[default]
    Native,
    /// No more than an Apple GPU has.
    Apple,
}
