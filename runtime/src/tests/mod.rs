//! Hand-built programs, run on both processors.

mod bindings;
mod execution;
mod faults;
mod gpu;
mod host;
mod memory;
mod overflow;
mod transfers;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

use yokedb_ir::kernel::{Builder, Builtin, Val};
use yokedb_ir::program::{
    Buffer, BufferId, Contents, Count, Counter, Dispatch, Extent, Fill, Program, Size, SizeId, Stage, Step, Yield,
};
use yokedb_ir::{Device, HostBuffer};

use crate::{Failure, GpuProfile, Options, Outcome, Runtime, Timing};

const PAGE_WORDS: u32 = 1 << 18;

fn options() -> Options {
    Options::new(crate::Pools::new(3, || ()).unwrap())
}

/// With Apple's limits, and pages of 1 MiB.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let max_binding_bytes = Some(4 * u64::from(PAGE_WORDS));
    Runtime::new(Options { gpu_profile: GpuProfile::Apple, max_binding_bytes, ..options() })
});

fn has_gpu() -> bool {
    let gpu = RUNTIME.gpu();
    assert!(gpu.is_ok() || std::env::var_os("YOKEDB_REQUIRE_GPU").is_none(), "{gpu:?}");
    gpu.is_ok()
}

fn devices() -> Vec<Device> {
    if has_gpu() { vec![Device::Cpu, Device::Gpu] } else { vec![Device::Cpu] }
}

fn run_on(runtime: &Runtime, draft: Draft) -> Result<Outcome, Failure> {
    runtime.run(&runtime.prepare(draft.program)?, &AtomicBool::new(false), Timing::Stages)
}

fn run(draft: Draft) -> Result<Outcome, Failure> {
    run_on(&RUNTIME, draft)
}

fn error(outcome: Result<Outcome, Failure>) -> yokedb_ir::Error {
    match outcome.map(drop) {
        Err(Failure::Error(error)) => error,
        other => panic!("expected an error, and got {other:?}"),
    }
}

/// A program that is being written.
struct Draft {
    program: Program,
    counters: u32,
}

impl Draft {
    fn new() -> Self {
        let mut draft = Self { program: Program::default(), counters: Counter::FIRST_FREE.0 };
        draft.buffer(Contents::Scratch { words: 32.into() });
        draft
    }

    fn on(device: Device) -> Self {
        let mut draft = Self::new();
        draft.stage(device);
        draft
    }

    /// Gives the stage's failure counter.
    fn stage(&mut self, device: Device) -> Counter {
        let (name, reason, failure) = ("test".to_owned(), "requested".to_owned(), self.counter());
        self.program.stages.push(Stage { name, device, reason, rows_in: Count::Known(0), failure, steps: Vec::new() });
        failure
    }

    fn current(&mut self) -> &mut Stage {
        self.program.stages.last_mut().unwrap()
    }

    fn counter(&mut self) -> Counter {
        self.counters += 1;
        Counter(self.counters - 1)
    }

    fn size(&mut self, initial: u64) -> (Extent, Size) {
        let size = Size { name: "rows".into(), initial, used: self.counter(), wanted: self.counter() };
        self.program.sizes.push(size.clone());
        (Extent::Size(SizeId(self.program.sizes.len() - 1)), size)
    }

    fn buffer(&mut self, contents: Contents) -> BufferId {
        self.program.buffers.push(Buffer { name: "words".into(), contents });
        BufferId(self.program.buffers.len() - 1)
    }

    fn input(&mut self, words: impl IntoIterator<Item = u32>) -> BufferId {
        self.buffer(Contents::Host(HostBuffer::from_slice(&Vec::from_iter(words)).unwrap()))
    }

    fn scratch(&mut self, words: impl Into<Extent>, fill: Fill) -> BufferId {
        let buffer = self.buffer(Contents::Scratch { words: words.into() });
        self.current().steps.push(Step::Allocate { buffer, fill });
        buffer
    }

    /// A zeroed buffer that is yielded whole.
    fn output(&mut self, words: u32) -> BufferId {
        let buffer = self.scratch(u64::from(words), Fill::Zeros);
        self.program.yields.push(Yield { buffer, rows: Count::Known(words.into()), row_words: 1 });
        buffer
    }

    fn kernel(&mut self, workgroups: u64, body: impl FnOnce(&Builder)) -> Step {
        let k = Builder::new("test", if self.current().device == Device::Gpu { 64 } else { 1 });
        body(&k);
        let (kernel, arguments) = k.finish();
        Step::Dispatch(Dispatch { kernel: Arc::new(kernel), arguments, workgroups: workgroups.into() })
    }

    fn dispatch(&mut self, workgroups: u64, body: impl FnOnce(&Builder)) {
        let step = self.kernel(workgroups, body);
        self.current().steps.push(step);
    }

    fn for_each_row(&mut self, rows: u32, body: impl FnOnce(&Builder, Val)) {
        self.dispatch(4, |k| each_row(k, k.param(u64::from(rows)), |row| body(k, row)));
    }
}

/// Shares the rows among all invocations.
fn each_row(k: &Builder, rows: Val, body: impl FnOnce(Val)) {
    let first = k.add(k.mul(k.builtin(Builtin::Workgroup), k.workgroup_size()), k.builtin(Builtin::Lane));
    k.for_(first, rows, k.mul(k.builtin(Builtin::Workgroups), k.workgroup_size()), body);
}
