//! A text that one invocation puts together from others, in whole words that it has reserved.

use yokedb_ir::DataType;
use yokedb_ir::kernel::{Type, Val};

use super::text::{bytes_from, slice};
use crate::lower::context::Context;
use crate::lower::draft::Growing;
use crate::lower::value::Cell;

/// Joins the texts, other than NULL, that `part` gives for the numbers below `count`.
pub fn join(
    cx: &Context,
    heap: &Growing,
    count: Val,
    part: &dyn Fn(Val) -> Cell,
    separator: &str,
    ty: DataType,
) -> Cell {
    let (k, words) = (&cx.k, cx.k.buffer(heap.buffer));
    let (first, len, writes) = (k.var(0), k.var(k.int(Type::I64, 0)), k.var(false));
    // The first round only measures.
    let ascii = k.loop_(|| {
        // The bytes of the last word, while it is not full.
        let (pending, has_part) = (k.var(0), k.var(false));
        let append = |cell: &Cell| {
            let text = cell.text(cx);
            k.if_(k.get(writes), || {
                let at = k.resize(k.get(len), Type::I32);
                let (word, shift) = (k.add(first, k.shr(at, 2)), k.shl(k.and(at, 3), 3));
                k.for_(0, text.len, 4, |offset| {
                    let shifted = k.shl(k.resize(bytes_from(k, &text, offset), Type::I64), shift);
                    let low = k.or(pending, k.word(shifted, 0));
                    k.store_word(words, k.add(word, k.shr(offset, 2)), low);
                    let is_full = k.ge(k.sub(text.len, offset), k.sub(4, k.and(at, 3)));
                    k.set(pending, k.select(is_full, k.word(shifted, 1), low));
                });
            });
            k.add_assign(len, k.resize(text.len, Type::I64));
            text.ascii
        };
        cx.poll();
        let mut ascii = separator.is_ascii();
        k.for_(0, count, 1, |index| {
            cx.poll();
            let part = part(index);
            k.if_(k.not(part.null()), || {
                if !separator.is_empty() {
                    k.if_(k.get(has_part), || _ = append(&Cell::literal(cx, &separator.into(), DataType::Varchar)));
                    k.set(has_part, true);
                }
                ascii &= append(&part);
            });
        });
        let whole_words = k.resize(k.shr(k.get(len), 2), Type::I32);
        k.if_(k.get(writes), || k.store_word(words, k.add(first, whole_words), k.get(pending)));
        k.break_if(k.or(writes, k.or(k.eq(len, 0), k.gt(len, i32::MAX))));
        k.set(len, 0);
        cx.reserve(&heap.room, k.add(whole_words, 1), |start| {
            k.set(first, start);
            k.set(writes, true);
        });
        k.break_if(k.not(writes));
        ascii
    });
    slice(cx, heap, [k.shl(k.resize(k.get(first), Type::I64), 2), k.get(len)], ty, ascii)
}
