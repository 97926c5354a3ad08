//! Calls a function's host body from a CPU kernel.
//!
//! A value crosses as three numbers. The first is 0 for NULL. The others are the halves of an integer, a float's
//! bits, or the start and length of text; text going in has one more than its heap's tag as the first.

use std::sync::Arc;

use yokedb_functions::{Datum, Heap, Scalar, Text};
use yokedb_ir::column::MAX_ROWS;
use yokedb_ir::kernel::{Access, Builder, RegionId, Type, Val};
use yokedb_ir::program::{Counter, HostFunction, HostMemory, STATUS};
use yokedb_ir::{CastFailure, ClosureUse, DataType, Error, Expr, ExprKind, Result, Value};

use crate::lower::context::Context;
use crate::lower::draft::TextStore;

/// A thread takes this much of the heap at once, so that threads seldom meet at its counter.
const STRETCH_WORDS: u64 = 1024;

/// Where text results go: the stage's heap, and the counters of its room.
#[derive(Clone, Copy)]
struct Outlet {
    heap: Heap,
    status: RegionId,
    used: Counter,
    wanted: Counter,
}

/// The value of a call or a cast, given its operands.
pub fn call(cx: &Context, expr: &Expr, arguments: &[Datum]) -> Datum {
    let k = &cx.k;
    let (ty, span) = (expr.ty, cx.span.get());
    let (name, compute) = computation(expr);
    cx.draft.note_host_call(|| name);
    cx.note_slow();
    if yokedb_functions::can_fail(expr) {
        cx.note_fails();
    }

    let mut numbers: Vec<Val> = arguments.iter().flat_map(|datum| encode(k, datum)).collect();
    let outlet = ty.is_text().then(|| {
        let store = cx.draft.text_store(TextStore::Heap);
        let (heap, status) = (cx.heap(store.buffer), k.buffer(STATUS));
        k.require(heap.region, Access::Write);
        k.require(status, Access::Atomic);
        numbers.extend([k.param(store.room.capacity), k.get(cx.stretch(TextStore::Heap))]);
        Outlet { heap, status, used: store.room.used, wanted: store.room.wanted }
    });
    let heaps = |datum: &Datum| if let Scalar::Text(text) = &datum.scalar { text.heaps.clone() } else { Vec::new() };
    let long = |datum: &Datum| datum.literal.clone().filter(|value| value.as_text().is_some_and(|t| t.len() > 256));
    // A long constant is shared, and not copied for each row.
    let inputs: Vec<_> = arguments.iter().map(|datum| (datum.ty, heaps(datum), long(datum))).collect();

    let body = move |memory: &dyn HostMemory, numbers: &[u64], results: &mut [u64]| {
        let values = inputs.iter().zip(numbers.chunks(3)).map(|((ty, heaps, long), numbers)| {
            Ok((long.clone().map_or_else(|| decode(memory, *ty, heaps, numbers), Ok)?, *ty))
        });
        let values: Vec<(Value, DataType)> = values.collect::<Result<_>>()?;
        let value = compute(&values).map_err(|error| error.at(span))?;
        let (results, [stretch]) = results.split_at_mut(3) else {
            return Err(Error::internal("a host call lacks a result"));
        };
        *stretch = numbers.last().copied().unwrap_or(0);
        results.copy_from_slice(&match (value, outlet) {
            (Value::Int(value), _) => [1, value as u64, (value >> 64) as u64],
            (Value::Float(value), _) => [1, float_type(ty).float_bits(value) as u64, 0],
            (Value::Text(text), Some(outlet)) => outlet.write(memory, &text, numbers[numbers.len() - 2], stretch)?,
            _ => [0; 3],
        });
        Ok(())
    };
    let results = k.host_call(HostFunction(Arc::new(body)), &numbers, &[Type::I32, Type::I64, Type::I64, Type::I64]);
    if outlet.is_some() {
        k.set(cx.stretch(TextStore::Heap), results[3]);
    }
    Datum { ty, scalar: scalar(k, ty, outlet, results[1], results[2]), null: k.eq(results[0], 0), literal: None }
}

type Computation = Box<dyn Fn(&[(Value, DataType)]) -> Result<Value> + Send + Sync>;

/// What reports call it, and its value given its operands'.
fn computation(expr: &Expr) -> (String, Computation) {
    let ty = expr.ty;
    match &expr.kind {
        &ExprKind::Call(function, _) => {
            (format!("`{}`", function.0), Box::new(move |values| yokedb_functions::call(function, values, ty)))
        }
        ExprKind::Apply(closure, _) => {
            let (name, closure) =
                (if closure.used_to == ClosureUse::Try { "`try`" } else { "a lambda" }, closure.clone());
            (name.to_owned(), Box::new(move |values| yokedb_functions::apply(&closure, values)))
        }
        kind => {
            let tries = matches!(kind, ExprKind::Cast(_, CastFailure::Null));
            let cast = if tries { yokedb_functions::try_cast } else { yokedb_functions::cast };
            let name = format!("a cast from {} to {ty}", expr.children().first().map_or(ty, |operand| operand.ty));
            (name, Box::new(move |values| cast(&values[0].0, values[0].1, ty)))
        }
    }
}

fn float_type(ty: DataType) -> Type {
    if ty == DataType::Float { Type::F32 } else { Type::F64 }
}

fn encode(k: &Builder, datum: &Datum) -> [Val; 3] {
    let [present, low, high] = match &datum.scalar {
        Scalar::Bool(value) | Scalar::Int { value, .. } => {
            let wide = k.resize_signed(*value, Type::I128);
            [k.i32(1), k.resize(wide, Type::I64), k.resize(k.shr(wide, 64), Type::I64)]
        }
        Scalar::Float(value) => [k.i32(1), k.bitcast(*value), k.i32(0)],
        Scalar::Text(text) => [k.add(text.heap, 1), text.start, text.len],
    };
    [k.select(datum.null, 0, present), low, high]
}

fn decode(memory: &dyn HostMemory, ty: DataType, heaps: &[Heap], numbers: &[u64]) -> Result<Value> {
    Ok(match *numbers {
        [0, ..] => Value::Null,
        [tag, start, len] if ty.is_text() => {
            let heap = heaps.iter().find(|heap| u64::from(heap.tag) + 1 == tag);
            let heap = heap.ok_or_else(|| Error::internal("text lies in no known heap"))?;
            Value::Text(String::from_utf8_lossy(memory.read(heap.region, start, len as usize)?).into())
        }
        [_, bits, _] if ty.is_float() => Value::Float(float_type(ty).float(bits.into())),
        [_, low, high] => Value::Int(i128::from(high as i64) << 64 | i128::from(low)),
        _ => return Err(Error::internal("a host call lacks an argument")),
    })
}

fn scalar(k: &Builder, ty: DataType, outlet: Option<Outlet>, low: Val, high: Val) -> Scalar {
    match (outlet, ty.range()) {
        (Some(Outlet { heap, .. }), _) => {
            let (start, len) = (low, k.resize(high, Type::I32));
            Scalar::Text(Text {
                heaps: vec![heap],
                heap: k.i32(heap.tag),
                start,
                len,
                max_len: i32::MAX as u32,
                ascii: false,
            })
        }
        _ if ty == DataType::Boolean => Scalar::Bool(k.ne(low, 0)),
        (_, Some(range)) => {
            let wide = k.or(k.resize(low, Type::I128), k.shl(k.resize(high, Type::I128), 64));
            Scalar::Int { value: k.resize(wide, range.kernel_type()), range }
        }
        (_, None) => Scalar::Float(k.bitcast(k.resize(low, Type::holding(float_type(ty).bits())))),
    }
}

impl Outlet {
    /// `stretch` has the next word that this thread has taken, and above that how many are left. Text that does not
    /// fit becomes NULL, and the stage runs again.
    fn write(self, memory: &dyn HostMemory, text: &str, capacity: u64, stretch: &mut u64) -> Result<[u64; 3]> {
        let (words, mut start, mut left) = (text.len().div_ceil(4) as u64, *stretch & 0xffff_ffff, *stretch >> 32);
        if words > left {
            left = if words > STRETCH_WORDS / 8 { words } else { STRETCH_WORDS };
            start = self.take(memory, left, capacity)?;
        }
        *stretch = (left - words) << 32 | (start + words);
        if start + words > capacity {
            return Ok([0; 3]);
        }
        memory.write(self.heap.region, 4 * start, text.as_bytes())?;
        Ok([1, 4 * start, text.len() as u64])
    }

    /// Gives the first of so many words, which may reach past the capacity.
    fn take(self, memory: &dyn HostMemory, words: u64, capacity: u64) -> Result<u64> {
        let start = u64::from(memory.fetch_add(self.status, self.used.0, words as u32)?);
        if start + words > MAX_ROWS || 4 * words > MAX_ROWS {
            return Err(Error::too_much_at_once("a pipeline computes more than 8 GiB of text"));
        }
        if (start..start + words).contains(&capacity) {
            memory.fetch_add(self.status, self.wanted.0, (start + words) as u32)?;
            memory.fetch_add(self.status, Counter::OVERFLOW.0, 1)?;
        }
        Ok(start)
    }
}
