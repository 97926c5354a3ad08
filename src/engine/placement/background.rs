//! What `auto` does while no statement waits for it: uploading columns, and warming queries up for the GPU.
//!
//! Each has a thread of low priority, which ends when it has nothing to do. Jobs hold their tables and queries
//! weakly, so they keep nothing alive that the user has dropped.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use yokedb_ir::column::Column;
use yokedb_ir::{Cancel, ErrorKind, Result};
use yokedb_runtime::Runtime;

use super::claims::{Claim, Claims};
use super::load::buffers;
use crate::engine::{Engine, Processors, guarded};

/// Columns that no query has asked for wait until the GPU has been unused for this long.
const QUIET: Duration = Duration::from_millis(20);
const POLL: Duration = Duration::from_millis(2);
const MAX_WARM_UPS: usize = 16;

#[derive(Default)]
pub struct Background {
    state: Mutex<State>,
    changed: Condvar,
    claims: Claims,
    /// Set for good when the database is done with its processors.
    pub stopped: Cancel,
    /// Ends the present upload, if no query has asked for it.
    interrupted: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The latest goes first.
    warm_ups: Vec<WarmUp>,
    /// Those that a query wants, and then the others.
    uploads: [VecDeque<Weak<Column>>; 2],
    is_warming: bool,
    is_uploading: bool,
    threads: Vec<JoinHandle<()>>,
    /// The column that is being uploaded.
    uploading: Weak<Column>,
    /// When a statement last wanted the GPU.
    wanted_at: Option<Instant>,
}

type WarmUp = Box<dyn FnOnce() + Send>;

impl Background {
    /// False if it is not going to be done.
    pub fn warm_up(processors: &Arc<Processors>, job: WarmUp) -> bool {
        let mut state = processors.background.state.lock();
        if state.warm_ups.len() >= MAX_WARM_UPS {
            return false;
        }
        state.is_warming = state.is_warming || state.spawn(processors, Self::do_warm_ups);
        state.is_warming && {
            state.warm_ups.push(job);
            true
        }
    }

    /// Columns that no query wants take the place of all earlier such.
    pub fn upload<'a>(processors: &Arc<Processors>, columns: impl Iterator<Item = &'a Arc<Column>>, is_wanted: bool) {
        let mut state = processors.background.state.lock();
        let queue = &mut state.uploads[usize::from(!is_wanted)];
        if !is_wanted {
            queue.clear();
        }
        queue.extend(columns.map(Arc::downgrade));
        if is_wanted && !state.uploads[0].iter().any(|column| column.ptr_eq(&state.uploading)) {
            processors.background.interrupted.store(true, Ordering::Relaxed);
        }
        processors.background.changed.notify_all();
        state.is_uploading = state.is_uploading || state.spawn(processors, Self::do_uploads);
    }

    /// Gives a statement the GPU, unless the background or other statements keep that busy for longer than this.
    pub fn claim_gpu<'a>(
        Processors { background, runtime, .. }: &'a Processors,
        patience: Duration,
        cancel: &AtomicBool,
    ) -> Result<Option<Claim<'a>>> {
        background.state.lock().wanted_at = Some(Instant::now());
        background.interrupted.store(true, Ordering::Relaxed);
        background.claims.for_statement(patience, || runtime.is_gpu_draining(), cancel)
    }

    /// Runs background work that keeps the GPU busy.
    pub fn holding_gpu<T>(&self, cancel: &AtomicBool, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _claim = self.claims.for_background(cancel)?;
        guarded(work)
    }

    /// Whether no statement has wanted the GPU for a while.
    pub fn is_gpu_unwanted(&self) -> bool {
        self.state.lock().is_quiet()
    }

    /// Leaves out what is there already, or has no room.
    pub fn upload_now(&self, runtime: &Runtime, column: &Column, cancel: &AtomicBool) -> Result<()> {
        let mut missing = buffers(column).filter(|buffer| !runtime.is_resident(buffer));
        missing.try_for_each(|buffer| self.holding_gpu(cancel, || runtime.upload(buffer, cancel)).map(drop))
    }

    /// A process that ends while a thread is inside a driver can crash, so this waits for the present calls.
    pub fn stop(&self) {
        self.stopped.set();
        self.interrupted.store(true, Ordering::Relaxed);
        self.wait_until_idle();
    }

    pub fn wait_until_idle(&self) {
        let threads = std::mem::take(&mut self.state.lock().threads);
        threads.into_iter().for_each(|thread| _ = thread.join());
    }

    fn is_stopped(&self) -> bool {
        self.stopped.0.load(Ordering::Relaxed)
    }

    fn do_warm_ups(&self, _: &Processors) {
        let mut state = self.state.lock();
        while let Some(job) = state.warm_ups.pop() {
            drop(state);
            if !self.is_stopped() {
                job();
            }
            state = self.state.lock();
        }
        state.is_warming = false;
    }

    fn do_uploads(&self, processors: &Processors) {
        let runtime = &processors.runtime;
        // Opening has a thread of its own, whose priority the driver's threads inherit.
        while runtime.is_opening_gpu() && !self.is_stopped() {
            std::thread::sleep(POLL);
        }
        let gpu = runtime.gpu_if_ready().and_then(Result::ok);
        let mut is_usable = gpu.is_some_and(|gpu| processors.experience.lock().accepts(gpu.software));
        let mut state = self.state.lock();
        while is_usable && !self.is_stopped() && state.uploads.iter().any(|queue| !queue.is_empty()) {
            let is_quiet = state.is_quiet();
            let cancel = if state.uploads[0].is_empty() { &self.interrupted } else { &*self.stopped.0 };
            let Some(column) = state.uploads[0].pop_front().or_else(|| state.uploads[1].pop_front_if(|_| is_quiet))
            else {
                self.changed.wait_for(&mut state, POLL);
                continue;
            };
            self.interrupted.store(false, Ordering::Relaxed);
            state.uploading = column.clone();
            drop(state);
            let uploaded = column.upgrade().map_or(Ok(()), |column| self.upload_now(runtime, &column, cancel));
            state = self.state.lock();
            match uploaded {
                Err(error) if error.kind == ErrorKind::Cancelled => state.uploads[1].push_front(column),
                // A fault that matters meets a query too, which has someone to tell.
                uploaded => is_usable = uploaded.is_ok(),
            }
        }
        state.uploads.iter_mut().for_each(VecDeque::clear);
        state.is_uploading = false;
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.snapshot().processors.background.stop();
    }
}

impl State {
    fn is_quiet(&self) -> bool {
        !self.is_warming && self.wanted_at.is_none_or(|wanted| wanted.elapsed() > QUIET)
    }

    fn spawn(&mut self, processors: &Arc<Processors>, work: fn(&Background, &Processors)) -> bool {
        if processors.background.is_stopped() {
            return false;
        }
        let processors = processors.clone();
        let run = move || {
            let _account = processors.memory.enter();
            processors.runtime.in_background(|| work(&processors.background, &processors));
        };
        self.threads.retain(|thread| !thread.is_finished());
        std::thread::Builder::new().name("yokedb-auto".to_owned()).spawn(run).map(|it| self.threads.push(it)).is_ok()
    }
}
