//! Kernels to native code. Each entry point takes any kernel that verifies for the CPU, and legalizes it itself.

mod arithmetic;
mod locals;
mod memory;
#[allow(unsafe_code)]
mod native;
mod prefetch;
mod translate;

use std::fmt::Display;
use std::sync::LazyLock;

use cranelift_codegen::Context;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use yokedb_ir::kernel::Kernel;
use yokedb_ir::{Device, Error, Result, Target};

pub use native::{HostCallback, Launch, NativeKernel};

use crate::legalize::legalize;
use memory::ScratchLayout;

// The register allocators. The better one takes quadratic time, which tells on a table of thousands of columns.
const BACKTRACKING: &str = "backtracking";
const SINGLE_PASS: &str = "single_pass";
const MAX_BACKTRACKED_INSTRUCTIONS: usize = 20_000;

/// Compiles for this machine.
pub fn compile(kernel: &Kernel) -> Result<NativeKernel> {
    let context = prepare(kernel, &*host_isa()?)?;
    let is_huge = context.func.dfg.num_insts() > MAX_BACKTRACKED_INSTRUCTIONS;
    let isa = if is_huge { native_isa(SINGLE_PASS)? } else { host_isa()? };
    NativeKernel::load(context, isa, ScratchLayout::of(kernel)?)
}

/// The kernel in Cranelift's IR, before Cranelift optimizes it.
pub fn clif(kernel: &Kernel) -> Result<String> {
    Ok(prepare(kernel, &*host_isa()?)?.func.display().to_string())
}

/// This machine's instructions for the kernel.
pub fn asm(kernel: &Kernel) -> Result<String> {
    disassemble(kernel, &*host_isa()?)
}

/// The instructions for a baseline processor of a target such as `aarch64-apple-darwin`.
pub fn asm_for(kernel: &Kernel, triple: &str) -> Result<String> {
    disassemble(kernel, &*foreign_isa(triple, BACKTRACKING)?)
}

/// Compiles for an Apple CPU and throws the code away, which shows on any machine that the kernel would run there.
pub fn check_for_apple(kernel: &Kernel) -> Result<()> {
    static APPLE: LazyLock<Result<OwnedTargetIsa>> = LazyLock::new(|| foreign_isa("aarch64-apple-darwin", SINGLE_PASS));
    let isa = APPLE.clone()?;
    let mut context = prepare(kernel, &*isa)?;
    context.compile(&*isa, &mut Default::default()).map(drop).map_err(|error| failure(error.inner))
}

fn disassemble(kernel: &Kernel, isa: &dyn TargetIsa) -> Result<String> {
    let mut context = prepare(kernel, isa)?;
    context.set_disasm(true);
    let code = context.compile(isa, &mut Default::default()).map_err(|error| failure(error.inner))?;
    Ok(code.vcode.clone().unwrap_or_default())
}

fn prepare(kernel: &Kernel, isa: &dyn TargetIsa) -> Result<Context> {
    kernel.verify(Device::Cpu)?;
    let kernel = legalize(kernel, Target::Cpu { threads: 1 });
    Ok(Context::for_function(translate::translate(&kernel, isa)?))
}

fn host_isa() -> Result<OwnedTargetIsa> {
    static HOST: LazyLock<Result<OwnedTargetIsa>> = LazyLock::new(|| native_isa(BACKTRACKING));
    HOST.clone()
}

fn native_isa(allocator: &str) -> Result<OwnedTargetIsa> {
    configure(cranelift_native::builder().map_err(Error::unsupported)?, allocator)
}

fn foreign_isa(triple: &str, allocator: &str) -> Result<OwnedTargetIsa> {
    let triple = triple.parse().map_err(|_| Error::invalid(format!("unknown target {triple:?}")))?;
    configure(isa::lookup(triple).map_err(Error::unsupported)?, allocator)
}

fn configure(isa: isa::Builder, allocator: &str) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", "speed"),
        ("regalloc_algorithm", allocator),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("unwind_info", "false"),
        // A large kernel's spills can span pages, and must not step over the stack's guard.
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(failure)?;
    }
    isa.finish(settings::Flags::new(flags)).map_err(failure)
}

fn failure(cause: impl Display) -> Error {
    Error::internal(format!("could not compile a kernel for the CPU: {cause}"))
}
