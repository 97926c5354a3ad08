//! The texts of all rows end to end, each followed by a separator. Those of any span are then one slice.

use yokedb_functions::{Datum, Emitter, Scalar, Text};
use yokedb_ir::column::MAX_ROWS;
use yokedb_ir::kernel::{Atomic, Binary, Builder, Type, Val};
use yokedb_ir::{DataType, Error};

use super::items::{Items, Pass, Records};
use super::monoid::Monoid;
use super::{Span, Values, prefixes};
use crate::lower::context::Context;
use crate::lower::draft::Growing;
use crate::lower::value::Cell;

pub struct Concatenation {
    heap: Growing,
    /// Where each row's bytes begin, and where the last ends.
    starts: Records,
    separator_bytes: u64,
    ascii: bool,
}

/// Room for the words of texts that are made of the rows' own.
pub fn heap(rows: &Items) -> Growing {
    rows.draft.growing("concatenation", 1, 4 * rows.bound().min(1 << 20) + 1024)
}

/// Up to four bytes of a text from an offset, with zeros after its end.
pub fn bytes_from(k: &Builder, text: &Text, offset: Val) -> Val {
    let left = k.sub(text.len, offset);
    k.and(text.word(k, offset), k.select(k.lt(left, 4), k.sub(k.shl(1, k.shl(left, 3)), 1), -1))
}

/// A slice of a heap, whose start and length are `I64`s.
pub fn slice(cx: &Context, heap: &Growing, [start, len]: [Val; 2], ty: DataType, ascii: bool) -> Cell {
    let (k, too_long) = (&cx.k, cx.k.gt(len, i32::MAX));
    cx.fail_if(too_long, Error::resource("a concatenated value has more than 2 GiB"));
    let (heap, len) = (cx.heap(heap.buffer), k.select(too_long, 0, k.resize(len, Type::I32)));
    let text = Text { heaps: vec![heap], heap: k.i32(heap.tag), start, len, max_len: i32::MAX as u32, ascii };
    Cell::Plain(Datum { ty, scalar: Scalar::Text(text), null: k.bool(false), literal: None })
}

impl Concatenation {
    pub fn new(rows: &Items, separator: &str, values: Values) -> Self {
        let (draft, separator_bytes) = (rows.draft, separator.len() as u64);
        let size = |pass @ Pass { cx, .. }: Pass, row| {
            let (k, cell) = (&cx.k, &values(pass, row)[0]);
            vec![k.resize(k.select(cell.null(), 0, k.add(cell.text(cx).len, cx.number(separator_bytes))), Type::I64)]
        };
        let all = Self {
            starts: prefixes::scan(rows, &Monoid::Plain(Binary::Add, vec![Type::I64]), &size, None),
            heap: heap(rows),
            separator_bytes,
            ascii: separator.is_ascii() && rows.preview(|pass, row| values(pass, row)[0].text(pass.cx).ascii),
        };
        draft.launch("reserve text", 1.into(), |cx| {
            let (k, rows) = (&cx.k, cx.live(rows.rows.count));
            k.if_(k.eq(cx.invocation(), 0), || {
                let words = k.shr(k.add(all.start(cx, rows), 3), 2);
                let too_many = k.gt(words, MAX_ROWS);
                cx.fail_if(too_many, Error::too_much_at_once("an aggregate concatenates more than 8 GiB"));
                k.if_(k.not(too_many), || cx.reserve(&all.heap.room, k.resize(words, Type::I32), |_| {}));
            });
        });
        // Neighbours share words, so all are cleared before any is filled.
        rows.for_each("clear text", |pass @ Pass { cx, .. }, row| {
            let (k, [start, end]) = (&cx.k, all.bytes(pass, [row, cx.k.add(row, 1)]));
            let [first, end] = [start, end].map(|byte| k.resize(k.shr(k.add(byte, 3), 2), Type::I32));
            k.for_(first, end, 1, |word| k.store_word(k.buffer(all.heap.buffer), word, 0));
        });
        rows.for_each("concatenate", |pass @ Pass { cx, .. }, row| {
            let (k, [start, end]) = (&cx.k, all.bytes(pass, [row, cx.k.add(row, 1)]));
            k.if_(k.lt(start, end), || {
                let text = values(pass, row)[0].text(cx);
                all.write(cx, start, &text);
                if !separator.is_empty() {
                    let separator = Cell::literal(cx, &separator.into(), DataType::Varchar).text(cx);
                    all.write(cx, k.add(start, k.resize(text.len, Type::I64)), &separator);
                }
            });
        });
        all
    }

    pub fn of(&self, pass: Pass, ty: DataType, span: Span) -> Cell {
        let (cx, k, [start, end]) = (pass.cx, &pass.cx.k, self.bytes(pass, span));
        let len = k.max(k.sub(k.sub(end, start), k.resize(cx.number(self.separator_bytes), Type::I64)), 0);
        slice(cx, &self.heap, [start, len], ty, self.ascii)
    }

    fn start(&self, cx: &Context, row: Val) -> Val {
        self.starts.load(cx, row)[0]
    }

    /// The bytes of a span of rows, or none once the stage has failed for want of room.
    fn bytes(&self, Pass { cx, .. }: Pass, span: Span) -> [Val; 2] {
        let (k, bytes) = (&cx.k, span.map(|row| self.start(cx, row)));
        let fits = k.le(bytes[1], k.shl(k.resize(k.param(self.heap.room.capacity.clone()), Type::I64), 2));
        bytes.map(|byte| k.select(fits, byte, 0))
    }

    fn write(&self, cx: &Context, start: Val, text: &Text) {
        let k = &cx.k;
        let (first, shift) = (k.resize(k.shr(start, 2), Type::I32), k.shl(k.and(k.resize(start, Type::I32), 3), 3));
        k.for_(0, text.len, 4, |offset| {
            let shifted = k.shl(k.resize(bytes_from(k, text, offset), Type::I64), shift);
            for half in 0..2 {
                let (word, bits) = (k.add(k.add(first, k.shr(offset, 2)), half), k.word(shifted, half));
                k.if_(k.ne(bits, 0), || _ = k.atomic(Atomic::Or, k.buffer(self.heap.buffer), word, bits));
            }
        });
    }
}
