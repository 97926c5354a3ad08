//! The registry of SQL functions: each one's signature, and its kernel builder or host body.
//!
//! A function of numbers or dates is written once, as a kernel builder with no loop or variable. The host evaluates
//! it by building it on constants, which fold. Functions of text have a host body, and some a kernel form as well.

mod calendar;
mod cast;
mod closure;
mod coercion;
mod compare;
mod datum;
mod emitter;
mod float;
mod format;
mod host;
mod int;
mod json;
mod parse;
mod registry;
mod scalar;
#[cfg(test)]
mod tests;
mod text;
pub mod zone;

pub use cast::{can_cast, cast, emit_cast, try_cast};
pub use closure::apply;
pub use coercion::{Argument, common_type, comparison_type, list_type};
pub use compare::{compare, emit_compare, order_key};
pub use datum::{Datum, Scalar};
pub use emitter::Emitter;
pub use format::format;
pub use host::{call, can_fail, evaluate};
pub use parse::numeric_literal;
pub use registry::{Entry, Signature, emit_call, entries, is_known, names, resolve};
pub use text::{Heap, Text};
