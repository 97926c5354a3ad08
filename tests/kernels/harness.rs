//! Runs one piece of kernel code for many items on every back end, and compares with the interpreter.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

use yokedb_codegen::legalize::legalize;
use yokedb_ir::kernel::{Builder, Builtin, Element, Kernel, RegionId, Type, Val};
use yokedb_ir::program::{
    Arguments, Buffer, BufferId, Contents, Count, Counter, Dispatch, Fill, Program, STATUS, Stage, Step, Yield,
};
use yokedb_ir::{GpuLimits, HostBuffer, Target};
use yokedb_runtime::{GpuProfile, Options, Runtime, Timing};

use super::interpreter::interpret;
use crate::support::has_gpu;

pub const INPUT: BufferId = BufferId(1);
pub const OUTPUT: BufferId = BufferId(2);
const GPU_WORKGROUP_SIZE: u32 = 64;

#[derive(Clone, Copy, Debug)]
pub enum Backend {
    Cpu,
    /// A kernel legalized for a GPU and run by Cranelift, which tells our faults from a driver's.
    GpuCodeOnCpu,
    Gpu(GpuProfile),
}

impl Backend {
    pub const ALL: [Self; 4] =
        [Self::Cpu, Self::GpuCodeOnCpu, Self::Gpu(GpuProfile::Native), Self::Gpu(GpuProfile::Apple)];
}

/// Each item has its own stretch of the input and of the output, which starts as zeros.
pub struct Case {
    /// A multiple of 64.
    pub items: u32,
    pub input: Vec<u32>,
    pub output_words_per_item: u32,
}

impl Case {
    /// `build` gets the item's number, and `describe` the number of a word within an item's output.
    pub fn check(&self, backends: &[Backend], build: impl Fn(&Builder, Val), describe: impl Fn(usize) -> String) {
        let kernel = |workgroup_size| {
            let k = Builder::new("test", workgroup_size);
            k.buffer(STATUS);
            build(&k, k.add(k.mul(k.builtin(Builtin::Workgroup), workgroup_size), k.builtin(Builtin::Lane)));
            k.finish()
        };
        let output_words = self.items * self.output_words_per_item;
        let (reference, arguments) = kernel(1);
        let expected = interpret(&reference, &arguments, self.items, &self.input, output_words);
        for &backend in backends.iter().filter(|backend| !matches!(backend, Backend::Gpu(_)) || has_gpu()) {
            let size = if let Backend::Gpu(_) = backend { GPU_WORKGROUP_SIZE } else { 1 };
            let actual = run(backend, kernel(size), self.items / size, &self.input, output_words);
            assert_eq!(actual.len(), expected.len());
            let Some(at) = actual.iter().zip(&expected).position(|(a, b)| a != b) else { continue };
            let (item, word) = (at / self.output_words_per_item as usize, at % self.output_words_per_item as usize);
            let input = self.input.chunks(self.input.len() / self.items as usize).nth(item).unwrap();
            panic!(
                "{backend:?} gives {:#x} for {:#x} in word {word} of item {item}: {}, from {input:x?}",
                actual[at],
                expected[at],
                describe(word)
            );
        }
    }
}

/// The words of the output buffer after one dispatch.
pub fn run(
    backend: Backend,
    (mut kernel, arguments): (Kernel, Arguments),
    workgroups: u32,
    input: &[u32],
    output_words: u32,
) -> Vec<u32> {
    let (runtime, device) = (runtime_of(backend), target(backend).device());
    if let Backend::GpuCodeOnCpu = backend {
        kernel = legalize(&kernel, Target::Gpu(GpuLimits::APPLE));
        assert!(kernel.values.iter().all(|value| !value.ty.is_float() && value.ty != Type::I128));
    }
    kernel.verify(device).unwrap();
    let scratch = |words: u32| Contents::Scratch { words: u64::from(words).into() };
    let contents = [scratch(16), Contents::Host(HostBuffer::from_slice(input).unwrap()), scratch(output_words)];
    let dispatch = Dispatch { kernel: Arc::new(kernel), arguments, workgroups: u64::from(workgroups).into() };
    let program = Program {
        buffers: contents.map(|contents| Buffer { name: "test".into(), contents }).into(),
        stages: vec![Stage {
            name: "test".into(),
            device,
            reason: "test".into(),
            rows_in: Count::Known(0),
            failure: Counter::FIRST_FREE,
            steps: vec![Step::Allocate { buffer: OUTPUT, fill: Fill::Zeros }, Step::Dispatch(dispatch)],
        }],
        yields: vec![Yield { buffer: OUTPUT, rows: Count::Known(output_words.into()), row_words: 1 }],
        ..Program::default()
    };
    let prepared = runtime.prepare(program).unwrap();
    runtime.run(&prepared, &AtomicBool::new(false), Timing::Stages).unwrap().yields.remove(0)
}

pub fn target(backend: Backend) -> Target {
    match backend {
        Backend::Cpu | Backend::GpuCodeOnCpu => runtime_of(backend).cpu_target(),
        Backend::Gpu(_) => Target::Gpu(runtime_of(backend).gpu().unwrap().limits),
    }
}

fn runtime_of(backend: Backend) -> &'static Runtime {
    static NATIVE: LazyLock<Runtime> = LazyLock::new(|| runtime(GpuProfile::Native));
    static APPLE: LazyLock<Runtime> = LazyLock::new(|| runtime(GpuProfile::Apple));
    if let Backend::Gpu(GpuProfile::Apple) = backend { &APPLE } else { &NATIVE }
}

fn runtime(gpu_profile: GpuProfile) -> Runtime {
    Runtime::new(Options { gpu_profile, ..Options::new(yokedb_runtime::Pools::new(4, || ()).unwrap()) })
}

/// Reads a value of any scalar type from the 16 bytes numbered `slot`.
pub fn load_slot(k: &Builder, region: RegionId, slot: Val, ty: Type) -> Val {
    let vector = k.load(region, Element::V128, slot);
    let bits = k.join_words(&(0..ty.bits().div_ceil(32)).map(|index| k.word(vector, index)).collect::<Vec<_>>());
    match ty {
        Type::Bool => k.ne(k.and(bits, 1), 0),
        Type::F32 | Type::F64 => k.bitcast(bits),
        _ => bits,
    }
}

/// The words of a value. All NaNs give the same, since their bits are left open.
pub fn words(k: &Builder, value: Val) -> Vec<Val> {
    let bits = match value.ty {
        Type::Bool => k.resize(value, Type::I32),
        Type::F32 | Type::F64 => k.select(k.ne(value, value), -1, k.bitcast(value)),
        _ => value,
    };
    (0..bits.ty.bits() / 32).map(|index| k.word(bits, index)).collect()
}
