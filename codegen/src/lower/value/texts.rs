//! What the code of a stored text stands for, and the way between codes and bytes.

use std::sync::Arc;

use yokedb_functions::{Heap, Scalar, Text};
use yokedb_ir::Range;
use yokedb_ir::column::{MAX_ROWS, Strings};
use yokedb_ir::kernel::{Element, Type, Val};
use yokedb_ir::program::BufferId;

use super::{Cell, Domain};
use crate::lower::context::Context;
use crate::lower::draft::TextStore;

/// A slice is its heap's tag, the two words of its start, and its length.
pub const SLICE_WORDS: u32 = 4;

#[derive(Clone, Debug)]
pub enum Texts {
    /// Distinct and sorted, so codes compare as their strings do.
    Dictionary(Arc<Strings>),
    /// A table's free text: the code is the row.
    Column(Arc<Strings>),
    Slices(Slices),
}

/// Text that a kernel computed. Code 0 is the empty string, and code `n` is record `n - 1` of `table`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slices {
    pub table: BufferId,
    /// A heap's tag is its buffer's id.
    pub heaps: Vec<BufferId>,
    max_len: u32,
    ascii: bool,
}

impl PartialEq for Texts {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Dictionary(a), Self::Dictionary(b)) | (Self::Column(a), Self::Column(b)) => Arc::ptr_eq(a, b),
            (Self::Slices(a), Self::Slices(b)) => a == b,
            _ => false,
        }
    }
}

impl Slices {
    /// The current stage's slices, able to hold any of these texts.
    pub fn holding(cx: &Context, texts: &[Text]) -> Texts {
        let mut heaps: Vec<_> =
            texts.iter().flat_map(|text| &text.heaps).map(|heap| BufferId(heap.tag as usize)).collect();
        heaps.sort_unstable();
        heaps.dedup();
        Texts::Slices(Self {
            table: cx.draft.text_store(TextStore::Slices).buffer,
            heaps,
            max_len: texts.iter().map(|text| text.max_len).max().unwrap_or(0),
            ascii: texts.iter().all(|text| text.ascii),
        })
    }

    fn text(&self, cx: &Context, code: Val) -> Text {
        let k = &cx.k;
        let record = || cx.load_record(k.buffer(self.table), k.sub(code, 1), SLICE_WORDS, 0..SLICE_WORDS);
        let empty = || [k.i32(self.heaps[0].0 as u32), k.i32(0), k.i32(0), k.i32(0)];
        let [heap, low, high, len] = k.choose(k.eq(code, 0), empty, || {
            let words = record();
            [words[0], words[1], words[2], words[3]]
        });
        let heaps = self.heaps.iter().map(|&buffer| cx.heap(buffer)).collect();
        Text { heaps, heap, start: k.join_words(&[low, high]), len, max_len: self.max_len, ascii: self.ascii }
    }

    fn append(cx: &Context, text: &Text, null: Val) -> Val {
        let k = &cx.k;
        let store = cx.draft.text_store(TextStore::Slices);
        let (code, next) = (k.var(0), cx.stretch(TextStore::Slices));
        // A CPU thread takes several at once, so that threads seldom meet at the counter.
        let taken: u32 = if cx.draft.on_gpu() { 1 } else { 64 };
        k.if_(k.not(null), || {
            k.if_(k.eq(k.and(next, taken - 1), 0), || {
                // It stays negative if there is no room.
                k.set(next, k.int(Type::I64, i64::MIN.into()));
                cx.reserve(&store.room, k.i32(taken), |first| k.set(next, k.resize(first, Type::I64)));
            });
            let index = k.get(next);
            k.add_assign(next, 1);
            k.if_(k.ge(index, 0), || {
                let index = k.resize(index, Type::I32);
                let words = [text.heap, k.word(text.start, 0), k.word(text.start, 1), text.len];
                cx.store_words(k.buffer(store.buffer), k.mul(index, SLICE_WORDS), &words);
                k.set(code, k.add(index, 1));
            });
        });
        k.get(code)
    }
}

impl Texts {
    pub fn dictionary(&self) -> Option<&Arc<Strings>> {
        if let Self::Dictionary(strings) = self { Some(strings) } else { None }
    }

    /// Every code is below this.
    pub fn codes(&self) -> u64 {
        match self {
            Self::Dictionary(strings) | Self::Column(strings) => strings.len as u64,
            Self::Slices(_) => MAX_ROWS + 1,
        }
    }

    pub fn text(&self, cx: &Context, code: Val) -> Text {
        let k = &cx.k;
        cx.note_slow();
        let strings = match self {
            Self::Dictionary(strings) | Self::Column(strings) => strings,
            Self::Slices(slices) => return slices.text(cx, code),
        };
        let (start, len) = if strings.len == 1 {
            (k.int(Type::I64, 0), cx.number(strings.bytes_of(0).len() as u64))
        } else {
            let region = cx.host_region("offsets", &strings.offsets.offsets);
            let element = if strings.offsets.width_bytes == 8 { Element::U64 } else { Element::U32 };
            let (start, end) = (k.load(region, element, code), k.load(region, element, k.add(code, 1)));
            (k.resize(start, Type::I64), k.resize(k.sub(end, start), Type::I32))
        };
        let heap = cx.heap(cx.draft.host("bytes", &strings.bytes));
        let (max_len, ascii) = (strings.max_len_bytes, strings.ascii);
        Text { heaps: vec![heap], heap: k.i32(heap.tag), start, len, max_len, ascii }
    }

    /// The code of a cell whose text is among these.
    pub(super) fn code_of(&self, cx: &Context, cell: &Cell) -> Val {
        match (cell, self) {
            (Cell::Stored { domain: Domain { texts: Some(own), .. }, offset, .. }, _) if own == self => *offset,
            (_, Self::Dictionary(strings)) => cell.code_in(cx, strings).0,
            _ => Slices::append(cx, &cell.text(cx), cell.null()),
        }
    }
}

impl Cell {
    /// The bytes of a VARCHAR.
    pub fn text(&self, cx: &Context) -> Text {
        match self.datum(cx).scalar {
            Scalar::Text(text) => text,
            _ => Texts::Dictionary(cx.draft.dictionaries.single("")).text(cx, cx.k.i32(0)),
        }
    }

    /// The dictionary and the code, if the cell has them.
    pub fn coded(&self) -> Option<(&Arc<Strings>, Val)> {
        match self {
            Self::Stored { domain, offset, .. } => Some((domain.texts.as_ref()?.dictionary()?, *offset)),
            Self::Plain(_) => None,
        }
    }

    /// The code that a dictionary has for this text, or else 0, and whether it has one.
    pub fn code_in(&self, cx: &Context, dictionary: &Arc<Strings>) -> (Val, Val) {
        let k = &cx.k;
        match self.coded() {
            Some((own, code)) if Arc::ptr_eq(own, dictionary) => (code, k.bool(true)),
            Some((own, code)) => {
                let mapped = cx.draft.dictionaries.code_map(own, dictionary).get(cx, code);
                let codes = Range::below(dictionary.len as u64);
                let found = k.not(mapped.null());
                (k.select(found, mapped.ordinal(cx).offset_from(k, codes).0, 0), found)
            }
            None => {
                let (text, texts) = (self.text(cx), Texts::Dictionary(dictionary.clone()));
                super::constants::search(cx, dictionary.len, |code| texts.text(cx, code).compare(k, &text))
            }
        }
    }
}

impl Context<'_> {
    pub fn heap(&self, buffer: BufferId) -> Heap {
        Heap { tag: buffer.0 as u32, region: self.k.buffer(buffer) }
    }
}
