//! A few jobs under way at once, whose results are taken in the order in which they started.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{Scope, ScopedJoinHandle};

use yokedb_ir::memory::Account;
use yokedb_ir::{Cancel, Error, Result, Warnings};

use crate::engine::{guarded, with_deep_stack};

pub(super) struct Lanes<'scope, 'env, T> {
    scope: &'scope Scope<'scope, 'env>,
    memory: Arc<Account>,
    count: usize,
    running: VecDeque<ScopedJoinHandle<'scope, Result<T>>>,
}

impl<'scope, 'env, T: Send + 'scope> Lanes<'scope, 'env, T> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, memory: &Arc<Account>, count: usize) -> Self {
        Self { scope, memory: memory.clone(), count, running: VecDeque::new() }
    }

    /// If no lane is free, it waits for the oldest job, and gives that one's result.
    pub fn start(&mut self, job: impl FnOnce() -> Result<T> + Send + 'scope) -> Result<Option<T>> {
        let oldest = if self.running.len() == self.count { self.finish_one()? } else { None };
        let (memory, warnings, cancel) = (self.memory.clone(), Warnings::current(), Cancel::current());
        let work = move || {
            let _charged = memory.enter();
            warnings.during(|| cancel.during(|| guarded(|| with_deep_stack(job))))
        };
        let thread = std::thread::Builder::new().name("yokedb-sort".to_owned()).spawn_scoped(self.scope, work);
        self.running.push_back(thread.map_err(|cause| Error::resource(format!("cannot start a thread: {cause}")))?);
        Ok(oldest)
    }

    /// The result of the oldest job, if any is left.
    pub fn finish_one(&mut self) -> Result<Option<T>> {
        let failed = |_| Err(Error::internal("a thread of a sort has failed"));
        self.running.pop_front().map(|thread| thread.join().unwrap_or_else(failed)).transpose()
    }
}
