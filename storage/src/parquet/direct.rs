//! Decodes plain and dictionary pages of numbers and text straight into pieces.
//!
//! A dictionary is narrowed once, so a row costs only the unpacking of its code and one look-up of a few bytes.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType as ArrowType, TimeUnit};
use bytemuck::Pod;
use bytes::{Buf, Bytes};
use parquet::basic::{Encoding as PageEncoding, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use yokedb_ir::column::{Column, Encoding, Narrowed, Strings};
use yokedb_ir::{DataType, HostBuffer, HostBufferMut, Range};

use super::guard::Outcome;
use super::runs::Runs;
use super::schema::Leaf;
use crate::encode::{self, with_lane};

const TOO_SHORT: &str = "a page has too few values";
const BAD_CODE: &str = "a dictionary code is out of range";

/// How values lie in a page, where that is also their physical form in the engine.
#[derive(Clone, Copy)]
pub(super) enum Form {
    I32,
    I64,
    F32,
    F64,
    Text,
}

impl Form {
    /// `None` for a chunk that needs the general decoder.
    pub fn of(leaf: &Leaf, chunk: &ColumnChunkMetaData, ty: DataType) -> Option<Self> {
        let known = |encoding| matches!(encoding, PageEncoding::PLAIN | PageEncoding::RLE) || is_coded(encoding);
        let column = chunk.column_descr();
        if !chunk.encodings().all(known) || column.max_rep_level() > 0 || column.max_def_level() > 1 {
            return None;
        }
        Some(match (chunk.column_type(), leaf.decoded.data_type()) {
            (Physical::INT32, ArrowType::Int32 | ArrowType::Date32 | ArrowType::Decimal32(..)) => Self::I32,
            (
                Physical::INT64,
                ArrowType::Int64 | ArrowType::Decimal64(..) | ArrowType::Timestamp(TimeUnit::Microsecond, _),
            ) => Self::I64,
            (Physical::FLOAT, ArrowType::Float32) => Self::F32,
            (Physical::DOUBLE, ArrowType::Float64) => Self::F64,
            (Physical::BYTE_ARRAY, ArrowType::Utf8View) if ty == DataType::Varchar => Self::Text,
            _ => return None,
        })
    }
}

pub(super) struct Direct {
    pages: Box<dyn PageReader>,
    form: Form,
    ty: DataType,
    nullable: bool,
    dictionary: Option<Encoding>,
    /// The current page: its unread rows, which of them have a value, and the values.
    rows_left: usize,
    levels: Runs,
    values: Values,
}

enum Values {
    Plain(Bytes),
    Coded(Runs),
    /// In an encoding that the footer did not list.
    Unknown,
}

impl Direct {
    pub fn new(pages: Box<dyn PageReader>, form: Form, ty: DataType, nullable: bool) -> Self {
        Self {
            pages,
            form,
            ty,
            nullable,
            dictionary: None,
            rows_left: 0,
            levels: Runs::default(),
            values: Values::Unknown,
        }
    }

    /// From one to `most` rows; `None` where the general decoder must take over.
    pub fn next(&mut self, most: usize) -> Outcome<Option<Column>> {
        thread_local! {
            /// It stays in the cache, and need not be cleared.
            static CODES: Cell<Vec<u32>> = const { Cell::new(Vec::new()) };
        }
        let mut codes = CODES.take();
        codes.resize(most.max(codes.len()), 0);
        let piece = self.piece(&mut codes[..most]);
        CODES.set(codes);
        piece
    }

    /// It has up to as many rows as there is room for codes.
    fn piece(&mut self, codes: &mut [u32]) -> Outcome<Option<Column>> {
        let (mut valid, most, mut coded) = (Validity::default(), codes.len(), 0);
        // Plain values are converted page by page, while they are in the cache.
        while valid.rows < most {
            while self.rows_left == 0 {
                self.turn_page()?;
            }
            let rows = self.rows_left.min(most - valid.rows);
            if valid.rows > 0 && !matches!(self.values, Values::Coded(_)) {
                break;
            }
            let count = valid.extend(rows, self.nullable.then_some(&mut self.levels))?;
            self.rows_left -= rows;
            match &mut self.values {
                Values::Unknown => return Ok(None),
                Values::Plain(data) => {
                    return plain(self.form, self.ty, data, count, valid.finish().as_ref()).map(Some);
                }
                Values::Coded(runs) => {
                    runs.read(&mut codes[coded..coded + count])?;
                    coded += count;
                }
            }
        }
        self.looked_up(&codes[..coded], valid.finish().as_ref()).map(Some)
    }

    /// Whether there are rows that have not been read.
    pub fn has_more(&mut self) -> bool {
        while self.rows_left == 0 && self.turn_page().is_ok() {}
        self.rows_left > 0
    }

    fn turn_page(&mut self) -> Outcome<()> {
        let (mut data, rows, encoding, level_bytes) = match self.pages.get_next_page()? {
            None => return Err("a column has fewer rows than its row group".into()),
            Some(Page::DictionaryPage { .. }) if self.dictionary.is_some() => {
                return Err("a column has two dictionaries".into());
            }
            Some(Page::DictionaryPage { mut buf, num_values, .. }) => {
                self.dictionary = Some(self.read_dictionary(&mut buf, num_values as usize)?);
                return Ok(());
            }
            Some(Page::DataPage { mut buf, num_values, encoding, def_level_encoding, .. }) => {
                let level_bytes = if self.nullable { buf.try_get_u32_le()? } else { 0 };
                let known = !self.nullable || def_level_encoding == PageEncoding::RLE;
                (buf, num_values, known.then_some(encoding), level_bytes)
            }
            Some(Page::DataPageV2 {
                mut buf, num_values, encoding, def_levels_byte_len, rep_levels_byte_len, ..
            }) => {
                take(&mut buf, rep_levels_byte_len as usize)?;
                (buf, num_values, Some(encoding), def_levels_byte_len)
            }
        };
        self.rows_left = rows as usize;
        let Some(encoding) = encoding.filter(|&encoding| encoding == PageEncoding::PLAIN || is_coded(encoding)) else {
            (self.values, self.nullable) = (Values::Unknown, false);
            return Ok(());
        };
        self.levels = Runs::new(take(&mut data, level_bytes as usize)?, 1)?;
        self.values = if is_coded(encoding) {
            let width_bits = data.try_get_u8().unwrap_or(0);
            Values::Coded(Runs::new(data, width_bits)?)
        } else {
            Values::Plain(data)
        };
        Ok(())
    }

    fn read_dictionary(&self, data: &mut Bytes, len: usize) -> Outcome<Encoding> {
        Ok(match self.form {
            Form::Text => {
                let texts = texts(data, len)?.0;
                Encoding::Text(checked(encode::copy_text(len, |at| texts[at])?)?)
            }
            form => plain(form, self.ty, data, len, None)?.encoding,
        })
    }

    fn looked_up(&self, codes: &[u32], nulls: Option<&NullBuffer>) -> Outcome<Column> {
        if codes.is_empty() {
            return plain(self.form, self.ty, &mut Bytes::new(), 0, nulls);
        }
        let codes: Cow<[u32]> = if nulls.is_some() { spread(codes.to_vec(), nulls).into() } else { codes.into() };
        let encoding = match self.dictionary.as_ref().ok_or("a page has codes, but there is no dictionary")? {
            Encoding::Int(entries) => with_lane!(entries.width_bytes, Lane => {
                let offsets = look_up::<Lane>(&entries.offsets, &codes)?;
                // Pieces make a sorted column only if each has a range of its own.
                if offsets.as_slice::<Lane>().is_sorted() {
                    return Ok(encode::ints(self.ty, entries.range.min, offsets.as_slice::<Lane>(), nulls)?);
                }
                Encoding::Int(Narrowed { offsets, ..*entries })
            }),
            Encoding::Float(entries) if self.ty == DataType::Float => Encoding::Float(look_up::<u32>(entries, &codes)?),
            Encoding::Float(entries) => Encoding::Float(look_up::<u64>(entries, &codes)?),
            Encoding::Text(strings) | Encoding::Dictionary { strings, .. } => {
                if codes.iter().fold(0, |max, &code| code.max(max)) as usize >= strings.len {
                    return Err(BAD_CODE.into());
                }
                if strings.len > codes.len() / 2 {
                    let text = |row: usize| strings.bytes_of(codes[row] as usize);
                    return Ok(encode::strings(codes.len(), nulls, text)?);
                }
                let range = Range::below(strings.len as u64);
                let width_bytes = Narrowed::width_for(range);
                let mut offsets = HostBufferMut::zeroed(codes.len() * width_bytes as usize)?;
                with_lane!(width_bytes, Lane => encode::shift::<u32, Lane>(&codes, 0, offsets.as_mut_slice()));
                let codes = Narrowed { range, width_bytes, offsets: offsets.freeze() };
                Encoding::Dictionary { codes, strings: strings.clone() }
            }
        };
        Ok(encode::piece(self.ty, codes.len(), encoding, nulls)?)
    }
}

/// Which rows of a piece have a value. It has no bits until one has none.
#[derive(Default)]
struct Validity {
    rows: usize,
    bits: Option<BooleanBufferBuilder>,
}

impl Validity {
    /// Gives the number of values among the added rows.
    fn extend(&mut self, rows: usize, levels: Option<&mut Runs>) -> Outcome<usize> {
        let earlier = self.rows;
        self.rows += rows;
        if let Some(levels) = levels
            && !levels.skip_ones(rows)?
        {
            let mut flags = vec![0; rows];
            levels.read(&mut flags)?;
            let bits = self.bits.get_or_insert_with(|| BooleanBufferBuilder::new(self.rows));
            bits.append_n(earlier - bits.len(), true);
            let flags = arrow::buffer::BooleanBuffer::collect_bool(rows, |row| flags[row] == 1);
            bits.append_buffer(&flags);
            return Ok(flags.count_set_bits());
        }
        Ok(rows)
    }

    fn finish(self) -> Option<NullBuffer> {
        let mut bits = self.bits?;
        bits.append_n(self.rows - bits.len(), true);
        Some(NullBuffer::new(bits.finish())).filter(|nulls| nulls.null_count() > 0)
    }
}

fn is_coded(encoding: PageEncoding) -> bool {
    matches!(encoding, PageEncoding::RLE_DICTIONARY | PageEncoding::PLAIN_DICTIONARY)
}

fn take(data: &mut Bytes, len: usize) -> Outcome<Bytes> {
    if len <= data.len() { Ok(data.split_to(len)) } else { Err(TOO_SHORT.into()) }
}

/// Takes `count` values from the front of `data`, for the rows that are not NULL.
fn plain(form: Form, ty: DataType, data: &mut Bytes, count: usize, nulls: Option<&NullBuffer>) -> Outcome<Column> {
    fn numbers<'a, T: Pod + Default>(bytes: &'a [u8], nulls: Option<&NullBuffer>) -> Cow<'a, [T]> {
        match bytemuck::try_cast_slice(bytes) {
            Ok(aligned) if nulls.is_none() => Cow::Borrowed(aligned),
            _ => spread(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect(), nulls).into(),
        }
    }
    Ok(match form {
        Form::I32 => encode::ints(ty, 0, &numbers::<i32>(&take(data, count * 4)?, nulls), nulls)?,
        Form::I64 => encode::ints(ty, 0, &numbers::<i64>(&take(data, count * 8)?, nulls), nulls)?,
        Form::F32 => encode::floats(ty, &numbers::<u32>(&take(data, count * 4)?, nulls), nulls)?,
        Form::F64 => encode::floats(ty, &numbers::<u64>(&take(data, count * 8)?, nulls), nulls)?,
        Form::Text => {
            let (texts, len_bytes) = texts(data, count)?;
            let texts = spread(texts, nulls);
            let column = encode::strings(texts.len(), nulls, |row| texts[row])?;
            if let Encoding::Text(strings) | Encoding::Dictionary { strings, .. } = &column.encoding {
                checked(strings.clone())?;
            }
            data.advance(len_bytes);
            column
        }
    })
}

/// The first strings of a page, and the bytes that they take there.
fn texts(data: &[u8], count: usize) -> Outcome<(Vec<&[u8]>, usize)> {
    let (mut rest, mut texts) = (data, Vec::with_capacity(count.min(data.len() / 4)));
    for _ in 0..count {
        let (len, after) = rest.split_first_chunk().ok_or(TOO_SHORT)?;
        let (text, after) = after.split_at_checked(u32::from_le_bytes(*len) as usize).ok_or(TOO_SHORT)?;
        texts.push(text);
        rest = after;
    }
    Ok((texts, data.len() - rest.len()))
}

fn checked(strings: Arc<Strings>) -> Outcome<Arc<Strings>> {
    let is_utf8 = || {
        let all = std::str::from_utf8(strings.bytes.as_slice());
        all.is_ok_and(|all| (0..strings.len).all(|at| all.is_char_boundary(strings.offsets.get(at) as usize)))
    };
    if strings.ascii || is_utf8() { Ok(strings) } else { Err("a string is not valid UTF-8".into()) }
}

/// Puts a value at each row that is not NULL, and the default at the others.
fn spread<T: Copy + Default>(values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let mut all = vec![T::default(); nulls.len()];
    nulls.valid_indices().zip(values).for_each(|(row, value)| all[row] = value);
    all
}

fn look_up<T: Pod>(entries: &HostBuffer, codes: &[u32]) -> Outcome<HostBuffer> {
    let entries = entries.as_slice::<T>();
    let mut values = HostBufferMut::zeroed(codes.len() * size_of::<T>())?;
    let fill = |values: &mut [T], codes: &[u32]| {
        values.iter_mut().zip(codes).try_for_each(|(value, &code)| entries.get(code as usize).map(|&it| *value = it))
    };
    // A loop that can stop is unrolled only if its length is a constant.
    let ((groups, rest), (coded, last_codes)) =
        (values.as_mut_slice::<T>().as_chunks_mut::<8>(), codes.as_chunks::<8>());
    let filled = groups.iter_mut().zip(coded).try_for_each(|(group, codes)| fill(group, codes));
    filled.and_then(|()| fill(rest, last_codes)).ok_or(BAD_CODE)?;
    Ok(values.freeze())
}
