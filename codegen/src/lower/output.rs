//! Unpacks a program's yields into columns.

use std::sync::Arc;

use bytemuck::Pod;
use rayon::prelude::*;
use yokedb_ir::column::{Column, Encoding, Narrowed, Strings};
use yokedb_ir::program::BufferId;
use yokedb_ir::{Cancel, DataType, Error, Field, HostBuffer, HostBufferMut, Range, Result};

use super::draft::Draft;
use super::rows::Rows;
use super::value::{Place, SLICE_WORDS, Texts};

/// Rows that a thread unpacks at once. A result of no more is unpacked by the caller, which need not be in a pool.
const PIECE_ROWS: usize = 1 << 15;

/// How to read a program's yields as columns.
#[derive(Clone, Debug)]
pub struct Output {
    /// The position of the rows among the yields.
    rows: usize,
    row_words: usize,
    columns: Vec<OutputColumn>,
}

#[derive(Clone, Debug)]
struct OutputColumn {
    ty: DataType,
    offset: Place,
    null: Place,
    meaning: Meaning,
}

/// What a column's offsets stand for.
#[derive(Clone, Debug)]
enum Meaning {
    Int(Range),
    Float,
    Dictionary(Arc<Strings>),
    Column(Arc<Strings>),
    Slices { table: usize, heaps: Vec<(BufferId, HeapBytes)> },
}

#[derive(Clone, Debug)]
enum HeapBytes {
    Host(HostBuffer),
    Yielded(usize),
}

/// The result's rows, end to end.
#[derive(Clone, Copy)]
struct Records<'a> {
    words: &'a [u32],
    row_words: usize,
}

impl Output {
    pub(super) fn new(draft: &Draft, result: &Rows, fields: &[Field]) -> Self {
        let heap = |&buffer: &BufferId| {
            (
                buffer,
                draft
                    .host_contents(buffer)
                    .map_or_else(|| HeapBytes::Yielded(draft.yield_growing(buffer)), HeapBytes::Host),
            )
        };
        let columns = fields.iter().zip(&result.layout.fields).map(|(field, packed)| {
            let meaning = match &packed.domain.texts {
                None if field.ty.is_float() => Meaning::Float,
                None => Meaning::Int(packed.domain.range),
                Some(Texts::Dictionary(strings)) => Meaning::Dictionary(strings.clone()),
                Some(Texts::Column(strings)) => Meaning::Column(strings.clone()),
                Some(Texts::Slices(slices)) => Meaning::Slices {
                    table: draft.yield_growing(slices.table),
                    heaps: slices.heaps.iter().map(heap).collect(),
                },
            };
            OutputColumn { ty: field.ty, offset: packed.offset, null: packed.null, meaning }
        });
        let (columns, row_words) = (columns.collect(), result.layout.words);
        let rows = draft.yield_rows(result.buffer, result.count, row_words);
        Self { rows, row_words: row_words as usize, columns }
    }

    /// The number of rows, and one column for each of the query's fields.
    pub fn decode(&self, yields: &[Vec<u32>]) -> Result<(u64, Vec<Column>)> {
        let rows = self.rows(yields);
        Ok((rows as u64, self.decode_rows(yields, 0..rows)?))
    }

    pub fn rows(&self, yields: &[Vec<u32>]) -> usize {
        yields[self.rows].len() / self.row_words
    }

    /// The columns of only some rows.
    pub fn decode_rows(&self, yields: &[Vec<u32>], rows: std::ops::Range<usize>) -> Result<Vec<Column>> {
        let words = &yields[self.rows][rows.start * self.row_words..rows.end * self.row_words];
        let records = Records { words, row_words: self.row_words };
        self.columns.iter().map(|column| column.decode(records, yields)).collect()
    }
}

impl OutputColumn {
    fn decode(&self, records: Records, yields: &[Vec<u32>]) -> Result<Column> {
        let narrowed = |range| {
            let width_bytes = Narrowed::width_for(range);
            Ok::<_, Error>(Narrowed { range, width_bytes, offsets: self.offsets(records, width_bytes)? })
        };
        let encoding = match &self.meaning {
            Meaning::Int(range) => Encoding::Int(narrowed(*range)?),
            Meaning::Float => Encoding::Float(self.offsets(records, if self.ty == DataType::Float { 4 } else { 8 })?),
            Meaning::Dictionary(strings) => {
                Encoding::Dictionary { codes: narrowed(Range::below(strings.len as u64))?, strings: strings.clone() }
            }
            Meaning::Column(column) if column.len == 0 => self.texts(records, |_| Some(&[]))?,
            Meaning::Column(column) => self.texts(records, |code| Some(column.bytes_of(code)))?,
            Meaning::Slices { table, heaps } => {
                self.texts(records, |code| slice(code, &yields[*table], heaps, yields))?
            }
        };
        let (validity, nulls) = self.validity(records)?;
        Ok(Column { ty: self.ty, rows: records.len() as u64, encoding, validity, nulls, sorted: false })
    }

    fn offsets(&self, records: Records, width_bytes: u32) -> Result<HostBuffer> {
        let [a, b, c, d] = [0, 1, 2, 3].map(|word| self.offset.word_reader(word));
        match width_bytes {
            1 => records.map(move |record| a(record) as u8),
            2 => records.map(move |record| a(record) as u16),
            4 => records.map(a),
            8 => records.map(move |record| [a(record), b(record)]),
            _ => records.map(move |record| [a(record), b(record), c(record), d(record)]),
        }
    }

    /// The bitmap, if there are NULLs, and their number.
    fn validity(&self, records: Records) -> Result<(Option<HostBuffer>, u64)> {
        if self.null.is_empty() {
            return Ok((None, 0));
        }
        let mut bitmap = HostBufferMut::zeroed(4 * records.len().div_ceil(32))?;
        let pieces = records.pieces().zip(bitmap.as_mut_slice::<u32>().chunks_mut(PIECE_ROWS / 32));
        let nulls = map_pieces(pieces, |(piece, words)| {
            for (row, record) in piece.iter().enumerate() {
                words[row / 32] |= (self.null.read_word(record, 0) ^ 1) << (row % 32);
            }
            piece.len() as u64 - words.iter().map(|word| u64::from(word.count_ones())).sum::<u64>()
        })?;
        let nulls = nulls.into_iter().sum();
        Ok(((nulls > 0).then(|| bitmap.freeze()), nulls))
    }

    /// Finding all of a piece's texts before copying any lets their cache misses overlap.
    fn texts<'a>(&self, records: Records, text: impl Fn(usize) -> Option<&'a [u8]> + Sync) -> Result<Encoding> {
        let find = |piece: Records| {
            let texts: Vec<&[u8]> =
                piece.iter().map(|record| text(self.offset.read_word(record, 0) as usize)).collect::<Option<_>>()?;
            let lens = || texts.iter().map(|text| text.len());
            Some((lens().sum::<usize>(), lens().max().unwrap_or(0), texts))
        };
        let found: Option<Vec<_>> = map_pieces(records.pieces(), find)?.into_iter().collect();
        let found = found.ok_or_else(|| Error::internal("a slice of text is out of bounds"))?;
        let total: usize = found.iter().map(|piece| piece.0).sum();
        let width = if total <= u32::MAX as usize { 4 } else { 8 };
        let (mut bytes, mut offsets) =
            (HostBufferMut::zeroed(total)?, HostBufferMut::zeroed((records.len() + 1) * width)?);
        let (mut rest, ends) = (bytes.as_mut_slice::<u8>(), offsets.as_mut_slice::<u32>());
        let pieces =
            found.iter().zip(ends[width / 4..].chunks_mut(PIECE_ROWS * width / 4)).map(|((len, _, texts), ends)| {
                (total - rest.len(), rest.split_off_mut(..*len).unwrap_or_default(), texts, ends)
            });
        let ascii = map_pieces(pieces, |(first, bytes, texts, ends)| {
            let mut len = 0;
            for (text, end) in texts.iter().zip(ends.chunks_exact_mut(width / 4)) {
                bytes[len..][..text.len()].copy_from_slice(text);
                len += text.len();
                end.iter_mut().zip([0, 32]).for_each(|(word, shift)| *word = ((first + len) as u64 >> shift) as u32);
            }
            bytes.is_ascii()
        })?;
        Ok(Encoding::Text(Arc::new(Strings {
            len: records.len(),
            offsets: Narrowed {
                range: Range::new(0, total as i128),
                width_bytes: width as u32,
                offsets: offsets.freeze(),
            },
            bytes: bytes.freeze(),
            max_len_bytes: found.iter().map(|piece| piece.1 as u32).max().unwrap_or(0),
            ascii: !ascii.contains(&false),
        })))
    }
}

impl<'a> Records<'a> {
    fn len(self) -> usize {
        self.words.len() / self.row_words
    }

    fn iter(self) -> impl Iterator<Item = &'a [u32]> {
        self.words.chunks_exact(self.row_words)
    }

    fn pieces(self) -> impl Iterator<Item = Self> {
        self.words.chunks(PIECE_ROWS * self.row_words).map(move |words| Self { words, ..self })
    }

    /// A value for each record.
    fn map<T: Pod + Send>(self, value: impl Fn(&[u32]) -> T + Sync + Copy) -> Result<HostBuffer> {
        let mut buffer = HostBufferMut::zeroed(self.len() * size_of::<T>())?;
        map_pieces(self.pieces().zip(buffer.as_mut_slice().chunks_mut(PIECE_ROWS)), |(piece, values)| {
            fill(values, piece.iter(), value);
        })?;
        Ok(buffer.freeze())
    }
}

/// Apart from its caller, so that `value` is known not to change, and stays in registers.
fn fill<'a, T>(values: &mut [T], records: impl Iterator<Item = &'a [u32]>, value: impl Fn(&[u32]) -> T) {
    values.iter_mut().zip(records).for_each(|(to, record)| *to = value(record));
}

fn map_pieces<P: Send, T: Send>(
    pieces: impl Iterator<Item = P>,
    work: impl Fn(P) -> T + Sync + Send,
) -> Result<Vec<T>> {
    let (pieces, work) = (Vec::from_iter(pieces), |piece| Cancel::check_current().map(|()| work(piece)));
    if pieces.len() > 1 { pieces.into_par_iter().map(work).collect() } else { pieces.into_iter().map(work).collect() }
}

fn slice<'a>(
    code: usize,
    table: &[u32],
    heaps: &'a [(BufferId, HeapBytes)],
    yields: &'a [Vec<u32>],
) -> Option<&'a [u8]> {
    let Some(index) = code.checked_sub(1) else { return Some(&[]) };
    let &[tag, low, high, len] = table.chunks_exact(SLICE_WORDS as usize).nth(index)? else { return None };
    let bytes: &[u8] = match &heaps.iter().find(|(buffer, _)| buffer.0 == tag as usize)?.1 {
        HeapBytes::Host(buffer) => buffer.as_slice(),
        HeapBytes::Yielded(position) => bytemuck::cast_slice(&yields[*position]),
    };
    let start = (u64::from(high) << 32 | u64::from(low)) as usize;
    bytes.get(start..start + len as usize)
}
