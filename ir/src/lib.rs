//! The vocabulary that the other crates share: types, columns, expressions, pipelines, programs and kernels.

pub mod column;
mod file;
pub mod index;
pub mod kernel;
pub mod list;
pub mod memory;
pub mod pipeline;
pub mod program;

mod buffer;
mod cancel;
mod error;
mod expr;
mod meter;
mod range;
mod target;
mod types;
mod value;
mod warning;
mod zone;

pub use buffer::{BufferPages, HostBuffer, HostBufferMut, PAGE_BYTES, WeakHostBuffer};
pub use cancel::{Cancel, CancelRelay, check_cancelled};
pub use error::{Cause, Error, ErrorKind, GpuFault, Result, Span};
pub use expr::{CastFailure, Closure, ClosureUse, ColumnId, Comparison, Expr, ExprKind, FunctionId};
pub use file::{FileFormat, FileOption};
pub use meter::Meter;
pub use range::Range;
pub use target::{Device, GpuLimits, Target};
pub use types::{DataType, Field, distinct_names};
pub use value::{Interval, Value};
pub use warning::{Warnings, warn};
pub use zone::Zone;
