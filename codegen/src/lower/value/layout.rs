//! Packs cells into as few words as their domains allow.

use yokedb_ir::kernel::{Builder, Type, Val};

use super::{Cell, Domain};
use crate::lower::context::Context;

/// The fields of a record.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub fields: Vec<Field>,
    pub words: u32,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub domain: Domain,
    pub offset: Place,
    /// Set for NULL. It has no bits if the domain has no NULL.
    pub null: Place,
}

/// Bits within one word, or whole words.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    word: u32,
    shift: u32,
    bits: u32,
}

impl Layout {
    pub fn new(domains: Vec<Domain>) -> Self {
        let mut used: Vec<u32> = Vec::new();
        let mut place = |bits: u32| match used.iter().position(|&taken| taken + bits <= 32) {
            _ if bits == 0 => Place { word: 0, shift: 0, bits },
            Some(word) => {
                used[word] += bits;
                Place { word: word as u32, shift: used[word] - bits, bits }
            }
            None => {
                let word = used.len() as u32;
                used.extend(std::iter::repeat_n(bits.min(32), bits.div_ceil(32) as usize));
                Place { word, shift: 0, bits }
            }
        };
        let field =
            |domain: Domain| Field { offset: place(domain.range.bits()), null: place(domain.nullable.into()), domain };
        let fields = domains.into_iter().map(field).collect();
        Self { fields, words: used.len() as u32 }
    }

    /// As `new`, with at least one word: records that stand alone are counted by their words.
    pub fn of_rows(domains: Vec<Domain>) -> Self {
        let layout = Self::new(domains);
        Self { words: layout.words.max(1), ..layout }
    }

    pub fn pack(&self, cx: &Context, cells: &[Cell]) -> Vec<Val> {
        let k = &cx.k;
        let mut words = vec![k.i32(0); self.words as usize];
        for (field, cell) in self.fields.iter().zip(cells) {
            field.offset.insert(k, &mut words, cell.offset_in(cx, &field.domain));
            field.null.insert(k, &mut words, k.resize(cell.null(), Type::I32));
        }
        words
    }

    /// One field of the record whose words `load` gives.
    pub fn unpack(&self, k: &Builder, field: usize, load: impl Fn(u32) -> Val) -> Cell {
        let Field { domain, offset, null } = &self.fields[field];
        domain.cell(offset.extract(k, &load), k.ne(null.extract(k, &load), 0))
    }
}

impl Place {
    pub fn is_empty(self) -> bool {
        self.bits == 0
    }

    /// A word of the bits, counted from the lowest, in a record that the host holds.
    pub fn read_word(self, record: &[u32], word: u32) -> u32 {
        self.word_reader(word)(record)
    }

    /// As [`Self::read_word`], with all that does not depend on the record worked out beforehand.
    pub fn word_reader(self, word: u32) -> impl Fn(&[u32]) -> u32 + Copy {
        let (at, mask) = match self.bits.saturating_sub(32 * word) {
            0 => (0, 0),
            bits => ((self.word + word) as usize, u32::MAX >> (32 - bits.min(32))),
        };
        move |record| record[at] >> self.shift & mask
    }

    fn insert(self, k: &Builder, words: &mut [Val], value: Val) {
        for index in 0..self.bits.div_ceil(32) {
            let word = &mut words[(self.word + index) as usize];
            *word = k.or(*word, k.shl(k.word(value, index), self.shift));
        }
    }

    fn extract(self, k: &Builder, load: impl Fn(u32) -> Val) -> Val {
        match self.bits {
            0 => k.i32(0),
            1..32 => k.and(k.shr(load(self.word), self.shift), (1_u32 << self.bits) - 1),
            _ => k.join_words(&(self.word..self.word + self.bits.div_ceil(32)).map(load).collect::<Vec<_>>()),
        }
    }
}

/// The stretches in which a part of `bits` bits at bit `start` meets words of `word_bits` bits: for each, the
/// word, the first bit there, the first bit in the part, and the length.
fn pieces(start: u32, bits: u32, word_bits: u32) -> impl Iterator<Item = (usize, u32, u32, u32)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (at, from) = (start + done, done);
        let len = (bits - done).min(word_bits - at % word_bits);
        done += len;
        (len > 0).then_some(((at / word_bits) as usize, at % word_bits, from, len))
    })
}

fn low_bits(k: &Builder, word: Val, len: u32) -> Val {
    k.and(word, u32::MAX >> (32 - len))
}

/// Joins unsigned values of the given widths with no gap, lowest first, and cuts them into words of `word_bits`.
pub fn pack_bits(k: &Builder, parts: &[(Val, u32)], word_bits: u32) -> Vec<Val> {
    let total: u32 = parts.iter().map(|part| part.1).sum();
    let mut words = vec![k.i32(0); total.div_ceil(word_bits) as usize];
    let mut start = 0;
    for &(value, bits) in parts {
        for (word, shift, from, len) in pieces(start, bits, word_bits) {
            let piece = k.resize(k.shr(value, from), Type::I32);
            words[word] = k.or(words[word], k.shl(if len == bits { piece } else { low_bits(k, piece, len) }, shift));
        }
        start += bits;
    }
    words
}

/// The part that [`pack_bits`] put at bit `start`.
pub fn unpack_bits(k: &Builder, start: u32, bits: u32, word_bits: u32, load: impl Fn(u32) -> Val) -> Val {
    let ty = Type::holding(bits);
    pieces(start, bits, word_bits).fold(k.int(ty, 0), |value, (word, shift, from, len)| {
        k.or(value, k.shl(k.resize(low_bits(k, k.shr(load(word as u32), shift), len), ty), from))
    })
}
