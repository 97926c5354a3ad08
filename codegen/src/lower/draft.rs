//! The program being written: its buffers, counters and sizes, and the steps of the current stage.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use yokedb_ir::column::MAX_ROWS;
use yokedb_ir::kernel::Team;
use yokedb_ir::program::{
    Buffer, BufferId, Contents, Count, Counter, Dispatch, Extent, Fill, Program, STATUS, Share, Size, SizeId, Stage,
    Step, Yield,
};
use yokedb_ir::{Cancel, Device, Error, HostBuffer, Result, Target};

use super::context::Context;
use super::expr::Tabulations;
use super::value::Dictionaries;

/// Invocations in a GPU workgroup.
const WORKGROUP_SIZE: u32 = 256;
/// Enough to fill the largest GPU several times over; each takes its items in strides.
const MAX_WORKGROUPS: u64 = 4096;
/// The first room for computed text is for at most so many rows, with so much for each.
const MAX_EXPECTED_TEXTS: u64 = 1 << 25;
const EXPECTED_TEXT_WORDS: u64 = 12;
/// Items that a CPU thread takes at once.
pub const MORSEL: u64 = 16 << 10;
/// A CPU thread touches a row's place in a large table this many rows before its turn.
pub const AHEAD_ROWS: u32 = 32;

/// A capacity that the runtime raises when a kernel asks for more.
#[derive(Clone, Debug)]
pub struct Room {
    pub capacity: Extent,
    pub used: Counter,
    pub wanted: Counter,
}

/// A buffer that kernels append records to.
#[derive(Clone, Debug)]
pub struct Growing {
    pub buffer: BufferId,
    pub record_words: u32,
    pub room: Room,
}

/// The buffers that hold text computed by a stage.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum TextStore {
    /// Records of heap, start and length.
    Slices,
    /// The bytes that host calls return.
    Heap,
}

#[derive(Default)]
struct StageDraft {
    failure: u32,
    allocations: Vec<Step>,
    steps: Vec<Step>,
    text_stores: HashMap<TextStore, Growing>,
    host_call: Option<String>,
    /// The estimated rows that reach its sink.
    rows: u64,
}

/// How far the program had grown when a stage began.
pub struct Mark {
    buffers: usize,
    sizes: usize,
    counters: u32,
}

pub struct Draft {
    program: RefCell<Program>,
    stage: RefCell<StageDraft>,
    target: Cell<Target>,
    in_teams: Cell<bool>,
    counters: Cell<u32>,
    dispatches: Cell<u32>,
    host_buffers: RefCell<HashMap<u64, BufferId>>,
    failures: RefCell<HashMap<String, u32>>,
    growing: RefCell<HashMap<BufferId, Growing>>,
    /// Present while there is someone to catch it.
    cancel: Option<Cancel>,
    pub dictionaries: Dictionaries,
    pub tabulations: Tabulations,
}

impl Draft {
    pub fn new(target: Target) -> Self {
        let draft = Self {
            program: RefCell::default(),
            stage: RefCell::default(),
            target: Cell::new(target),
            in_teams: Cell::new(false),
            counters: Cell::new(Counter::FIRST_FREE.0),
            dispatches: Cell::new(0),
            host_buffers: RefCell::default(),
            failures: RefCell::default(),
            growing: RefCell::default(),
            cancel: None,
            dictionaries: Dictionaries::default(),
            tabulations: Tabulations::default(),
        };
        draft.add_buffer("status", Contents::Scratch { words: 0.into() });
        draft
    }

    /// Gives `write` a new draft, and abandons both if the thread's statement is cancelled.
    pub fn cancellable<T>(target: Target, write: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let draft = Self { cancel: cfg!(panic = "unwind").then(Cancel::current), ..Self::new(target) };
        catch_unwind(AssertUnwindSafe(|| write(draft))).unwrap_or_else(|payload| match payload.downcast::<Error>() {
            Ok(cancelled) => Err(*cancelled),
            Err(panic) => resume_unwind(panic),
        })
    }

    /// Code that builds kernels cannot fail, so a cancellation unwinds through it. That calls no panic hook.
    pub fn stop_if_cancelled(&self) {
        if let Some(Err(cancelled)) = self.cancel.as_ref().map(Cancel::check) {
            resume_unwind(Box::new(cancelled));
        }
    }

    pub fn finish(self) -> Program {
        let mut program = self.program.into_inner();
        program.buffers[STATUS.0].contents = Contents::Scratch { words: u64::from(self.counters.get()).into() };
        program
    }

    pub fn begin_stage(&self, target: Target) -> Mark {
        let program = self.program.borrow();
        let mark = Mark { buffers: program.buffers.len(), sizes: program.sizes.len(), counters: self.counters.get() };
        self.target.set(target);
        self.stage.replace(StageDraft { failure: self.counter().0, ..StageDraft::default() });
        mark
    }

    /// Forgets a stage that was begun.
    pub fn roll_back(&self, mark: &Mark) {
        let mut program = self.program.borrow_mut();
        program.buffers.truncate(mark.buffers);
        program.sizes.truncate(mark.sizes);
        self.counters.set(mark.counters);
        self.host_buffers.borrow_mut().retain(|_, id| id.0 < mark.buffers);
        self.growing.borrow_mut().retain(|id, _| id.0 < mark.buffers);
    }

    pub fn end_stage(&self, name: String, reason: String, rows_in: Count) {
        let stage = self.stage.take();
        let steps = stage.allocations.into_iter().chain(stage.steps).collect();
        let (device, failure) = (self.target().device(), Counter(stage.failure));
        self.program.borrow_mut().stages.push(Stage { name, device, reason, rows_in, failure, steps });
    }

    pub fn add_share(&self, share: Share) {
        self.program.borrow_mut().shares.push(share);
    }

    /// A size that the runtime sets for each launch.
    pub fn given_size(&self, name: &str) -> SizeId {
        self.room(name, 1);
        SizeId(self.program.borrow().sizes.len() - 1)
    }

    /// A number for the next dispatch alone. Others that report an overflow add or set only the lowest bits.
    pub fn next_mark(&self) -> u32 {
        (self.dispatches.get() + 1) << 8
    }

    pub fn stage_index(&self) -> usize {
        self.program.borrow().stages.len()
    }

    pub fn target(&self) -> Target {
        self.target.get()
    }

    pub fn on_gpu(&self) -> bool {
        self.target().device() == Device::Gpu
    }

    /// The first thing in this stage that needed the host.
    pub fn host_call(&self) -> Option<String> {
        self.stage.borrow().host_call.clone()
    }

    pub fn note_host_call(&self, what: impl FnOnce() -> String) {
        self.stage.borrow_mut().host_call.get_or_insert_with(what);
    }

    pub fn failure_counter(&self) -> Counter {
        Counter(self.stage.borrow().failure)
    }

    /// The code by which a kernel reports this error; never 0.
    pub fn failure_code(&self, error: Error) -> u32 {
        *self.failures.borrow_mut().entry(format!("{error:?}")).or_insert_with(|| {
            let failures = &mut self.program.borrow_mut().failures;
            failures.push(error);
            failures.len() as u32
        })
    }

    pub fn counter(&self) -> Counter {
        Counter(self.counters.replace(self.counters.get() + 1))
    }

    pub fn room(&self, name: &str, initial: u64) -> Room {
        let (used, wanted) = (self.counter(), self.counter());
        let sizes = &mut self.program.borrow_mut().sizes;
        sizes.push(Size { name: name.to_owned(), initial: initial.clamp(1, MAX_ROWS), used, wanted });
        Room { capacity: Extent::Size(SizeId(sizes.len() - 1)), used, wanted }
    }

    pub fn host(&self, name: &str, buffer: &HostBuffer) -> BufferId {
        let mut known = self.host_buffers.borrow_mut();
        *known.entry(buffer.id()).or_insert_with(|| self.add_buffer(name, Contents::Host(buffer.clone())))
    }

    pub fn host_contents(&self, buffer: BufferId) -> Option<HostBuffer> {
        match &self.program.borrow().buffers[buffer.0].contents {
            Contents::Host(contents) => Some(contents.clone()),
            Contents::Input(_) | Contents::Scratch { .. } => None,
        }
    }

    /// The next of the buffers that the caller gives to each run.
    pub fn input(&self, name: &str) -> BufferId {
        let position =
            self.program.borrow().buffers.iter().filter(|it| matches!(it.contents, Contents::Input(_))).count();
        self.add_buffer(name, Contents::Input(position))
    }

    pub fn scratch(&self, name: &str, words: impl Into<Extent>, fill: Fill) -> BufferId {
        let buffer = self.add_buffer(name, Contents::Scratch { words: words.into() });
        self.stage.borrow_mut().allocations.push(Step::Allocate { buffer, fill });
        buffer
    }

    pub fn growing(&self, name: &str, record_words: u32, initial: u64) -> Growing {
        let room = self.room(name, initial);
        let buffer = self.scratch(name, room.capacity.clone() * u64::from(record_words), Fill::Any);
        let growing = Growing { buffer, record_words, room };
        self.growing.borrow_mut().insert(buffer, growing.clone());
        growing
    }

    pub fn expect_rows(&self, rows: f64) {
        self.stage.borrow_mut().rows = rows as u64;
    }

    pub fn text_store(&self, store: TextStore) -> Growing {
        if let Some(known) = self.stage.borrow().text_stores.get(&store) {
            return known.clone();
        }
        // Running out repeats every host call, and room that is never written costs the host little.
        let rows = if self.on_gpu() { 0 } else { self.stage.borrow().rows.min(MAX_EXPECTED_TEXTS) };
        let growing = match store {
            TextStore::Slices => self.growing("slices", super::value::SLICE_WORDS, (1 << 18) + rows),
            TextStore::Heap => self.growing("heap", 1, (1 << 22) + rows * EXPECTED_TEXT_WORDS),
        };
        self.stage.borrow_mut().text_stores.insert(store, growing.clone());
        growing
    }

    /// Asks for a buffer's rows at the end of a run, and gives their position among the yields.
    pub fn yield_rows(&self, buffer: BufferId, rows: Count, row_words: u32) -> usize {
        let yields = &mut self.program.borrow_mut().yields;
        yields.iter().position(|known| known.buffer == buffer).unwrap_or_else(|| {
            yields.push(Yield { buffer, rows, row_words });
            yields.len() - 1
        })
    }

    /// As `yield_rows`, for all that was appended to a [`Growing`] buffer.
    pub fn yield_growing(&self, buffer: BufferId) -> usize {
        let growing = self.growing.borrow()[&buffer].clone();
        self.yield_rows(buffer, Count::Counted(growing.room.used), growing.record_words)
    }

    /// Makes each workgroup of the kernels that `body` launches one [`Team`], so that they can take locks.
    pub fn in_teams<T>(&self, body: impl FnOnce() -> T) -> T {
        let outer = self.in_teams.replace(true);
        let result = body();
        self.in_teams.set(outer);
        result
    }

    pub fn workgroup_size(&self) -> u32 {
        match self.target() {
            target if self.in_teams.get() => Team::lanes(target),
            Target::Cpu { .. } => 1,
            Target::Gpu(limits) => WORKGROUP_SIZE.min(limits.max_workgroup_size),
        }
    }

    /// The workgroups that share out `items` by [`Context::for_each`].
    pub fn workgroups(&self, items: Extent) -> Extent {
        self.workgroups_by(items, MORSEL)
    }

    /// As `workgroups`, where a CPU thread takes `morsel` items at once.
    pub fn workgroups_by(&self, items: Extent, morsel: u64) -> Extent {
        match self.target() {
            Target::Cpu { threads } => items.div_ceil(morsel).min(u64::from(threads)),
            Target::Gpu(_) => items.div_ceil(u64::from(self.workgroup_size())).min(MAX_WORKGROUPS),
        }
        .max(1)
    }

    /// Adds a dispatch of the kernel that `body` builds.
    pub fn launch(&self, name: &str, workgroups: Extent, body: impl FnOnce(&Context)) {
        self.launch_sized(name, self.workgroup_size(), workgroups, body);
    }

    /// As `launch`, with this many invocations in a workgroup.
    pub fn launch_sized(&self, name: &str, workgroup_size: u32, workgroups: Extent, body: impl FnOnce(&Context)) {
        let cx = Context::sized(self, name, workgroup_size);
        cx.build(body);
        self.dispatches.set(self.dispatches.get() + 1);
        let (kernel, arguments) = cx.k.finish();
        self.stage.borrow_mut().steps.push(Step::Dispatch(Dispatch {
            kernel: Arc::new(kernel),
            arguments,
            workgroups,
        }));
    }

    /// Says that the latest dispatch scans these rows, in morsels of this size on the CPU, and meets so many matches.
    pub fn mark_scan(&self, rows: Extent, morsel: u64, matches: u64) {
        if let Some(Step::Dispatch(dispatch)) = self.stage.borrow_mut().steps.last_mut() {
            (dispatch.arguments.scanned, dispatch.arguments.matches) = (Some((rows, morsel)), matches);
        }
    }

    /// Repeats the dispatches that `body` adds.
    pub fn repeat(&self, times: Extent, until: Option<(Counter, u32)>, body: impl FnOnce()) {
        match times {
            Extent::Const(0) => {}
            Extent::Const(1) => body(),
            _ => {
                let outer = std::mem::take(&mut self.stage.borrow_mut().steps);
                body();
                let steps = &mut self.stage.borrow_mut().steps;
                let body = std::mem::replace(steps, outer);
                steps.push(Step::Repeat { times, until, body });
            }
        }
    }

    fn add_buffer(&self, name: &str, contents: Contents) -> BufferId {
        let buffers = &mut self.program.borrow_mut().buffers;
        buffers.push(Buffer { name: name.to_owned(), contents });
        BufferId(buffers.len() - 1)
    }
}
