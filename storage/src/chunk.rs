//! Rows on their way from one step of a query to the next.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use yokedb_ir::column::{Column, Encoding, Narrowed, Table};
use yokedb_ir::{DataType, Field, HostBuffer, Result, Value};

use crate::StoredTable;
use crate::encode::{self, Int, grain, with_lane};
use crate::slot::Slot;

/// What a buffer takes beside its contents.
const BUFFER_OVERHEAD_BYTES: u64 = 1200;

/// Some rows, with a column for each of some types that the holder knows. Kernels read them once they are a
/// [table](Self::table).
#[derive(Clone, Debug)]
pub struct Chunk {
    pub rows: u64,
    pub columns: Vec<Arc<Column>>,
    finish: Finish,
}

/// How much of the work of encoding has been done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Finish {
    /// A kernel wrote it, so a range may be far too wide, and a NULL row may hold anything.
    Loose,
    /// Each column is a [piece](encode).
    Pieces,
    /// Each column is as a table's.
    Stored,
}

impl Chunk {
    /// A program's result.
    pub fn of_result(rows: u64, columns: Vec<Column>) -> Self {
        Self { rows, columns: columns.into_iter().map(Arc::new).collect(), finish: Finish::Loose }
    }

    /// Some columns of a table, shared and not copied.
    pub fn of_table(table: &dyn Table, columns: impl IntoIterator<Item = usize>) -> Result<Self> {
        let columns = columns.into_iter().map(|at| table.column(at)).collect::<Result<_>>()?;
        Ok(Self { rows: table.rows(), columns, finish: Finish::Stored })
    }

    pub(crate) fn new(rows: u64, columns: Vec<Arc<Column>>) -> Self {
        Self { rows, columns, finish: Finish::Pieces }
    }

    /// The rows of chunks in turn, each column in the encoding that suits them all. Each is freed once it is copied.
    pub fn concat(types: &[DataType], mut chunks: Vec<Self>) -> Result<Self> {
        if let [Self { finish: Finish::Stored, .. }] = chunks[..] {
            return Ok(chunks.remove(0));
        }
        let rows = chunks.iter().map(|chunk| chunk.rows).sum();
        let mut pieces: Vec<_> = types.iter().map(|&ty| (ty, Vec::new())).collect();
        let tight: Vec<_> = chunks.into_par_iter().map(Self::tightened).collect::<Result<_>>()?;
        for chunk in tight.into_iter().flatten() {
            pieces.iter_mut().zip(chunk.columns).for_each(|((_, pieces), piece)| pieces.push(piece));
        }
        Self::of_pieces(rows, pieces)
    }

    pub(crate) fn of_pieces(rows: u64, columns: Vec<(DataType, Vec<Arc<Column>>)>) -> Result<Self> {
        let values = crate::table::check_rows(rows)? as usize * columns.len();
        let columns = columns
            .into_par_iter()
            .with_min_len(grain(values))
            .map(|(ty, pieces)| encode::concat(ty, &pieces.iter().map(Arc::as_ref).collect::<Vec<_>>()).map(Arc::new));
        Ok(Self { rows, columns: columns.collect::<Result<_>>()?, finish: Finish::Stored })
    }

    /// The rows of chunks in turn.
    pub fn table(fields: Vec<Field>, chunks: Vec<Self>) -> Result<StoredTable> {
        let all = Self::concat(&Vec::from_iter(fields.iter().map(|field| field.ty)), chunks)?;
        StoredTable::new(fields, all.rows, all.columns.into_iter().map(Slot::shared).collect())
    }

    /// The memory that it takes, with all of any dictionary that it shares.
    pub fn bytes(&self) -> u64 {
        self.columns.iter().map(|column| column_bytes(column) + BUFFER_OVERHEAD_BYTES).sum()
    }

    #[must_use]
    pub fn select(&self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { columns: columns.into_iter().map(|at| self.columns[at].clone()).collect(), ..*self }
    }

    /// Its columns, and then those of another with as many rows.
    #[must_use]
    pub fn beside(mut self, other: &Self) -> Self {
        self.columns.extend_from_slice(&other.columns);
        Self { finish: self.finish.min(other.finish), ..self }
    }

    /// Its rows, and then NULLs until there are so many.
    pub fn padded(self, rows: u64) -> Result<Self> {
        if self.rows >= rows {
            return Ok(self);
        }
        let types: Vec<_> = self.columns.iter().map(|column| column.ty).collect();
        let padding = Self::nulls(&types, rows - self.rows)?;
        Self::concat(&types, vec![self, padding])
    }

    /// Whether [`concat`](Self::concat) would leave it as it is.
    pub fn is_stored(&self) -> bool {
        self.finish == Finish::Stored
    }

    /// A column of integers or truths, each as the nearest that has 64 bits.
    pub fn integers(&self, at: usize) -> Vec<Option<i64>> {
        let column = &*self.columns[at];
        let Encoding::Int(ints) = &column.encoding else { return vec![None; self.rows as usize] };
        let value = |row, offset: i128| {
            let value = ints.range.min.wrapping_add(offset).clamp(i64::MIN.into(), i64::MAX.into());
            (column.nulls == 0 || encode::is_valid(column, row)).then_some(value as i64)
        };
        with_lane!(ints.width_bytes, Lane => {
            let offsets = &ints.offsets.as_slice::<Lane>()[..self.rows as usize];
            offsets.iter().enumerate().map(|(row, offset)| value(row, offset.widen())).collect()
        })
    }

    /// A copy of some rows. Stretches of one table keep its encodings, so the same kernels serve them all.
    pub fn slice(&self, rows: Range<u64>) -> Result<Self> {
        if rows == (0..self.rows) {
            return Ok(self.clone());
        }
        let rows = rows.start as usize..rows.end as usize;
        let columns = self.columns.par_iter().with_min_len(grain(rows.len() * self.columns.len()));
        let columns = columns.map(|column| stretch(column, rows.clone()).map(Arc::new)).collect::<Result<_>>()?;
        Ok(Self { rows: rows.len() as u64, columns, finish: self.finish })
    }

    /// A copy of the listed rows, in that order.
    pub fn gather(&self, rows: &[u32]) -> Result<Self> {
        let columns = self.columns.par_iter().with_min_len(grain(rows.len() * self.columns.len()));
        let columns = columns.map(|column| gathered(column, rows).map(Arc::new)).collect::<Result<_>>()?;
        Ok(Self::new(rows.len() as u64, columns))
    }

    /// The same rows, each column in as few bytes as its values need.
    pub fn tightened(self) -> Result<Vec<Self>> {
        if self.finish != Finish::Loose {
            return Ok(vec![self]);
        }
        let stretches: Vec<_> = encode::pieces(0..self.rows as usize).collect();
        let tighten = |rows: Range<usize>| {
            let columns = self.columns.par_iter().with_min_len(grain(rows.len() * self.columns.len()));
            let columns = columns.map(|column| match column.encoding {
                Encoding::Text(_) | Encoding::Float(_) if rows.len() as u64 == self.rows => Ok(column.clone()),
                Encoding::Text(_) => stretch(column, rows.clone()).map(Arc::new),
                _ => encode::slice(column, rows.clone()).map(Arc::new),
            });
            Ok(Self::new(rows.len() as u64, columns.collect::<Result<_>>()?))
        };
        stretches.into_par_iter().map(tighten).collect()
    }

    /// Adds a BIGINT column that counts from `first`. All its values must fit.
    pub fn push_sequence(&mut self, first: i128, step: i64) -> Result<()> {
        let values: Vec<i64> = (0..self.rows).map(|row| (first + i128::from(row) * i128::from(step)) as i64).collect();
        self.columns.push(Arc::new(encode::ints(DataType::BigInt, 0, &values, None)?));
        Ok(())
    }

    pub fn push_flags(&mut self, flags: &[bool]) -> Result<()> {
        let flags: &[u8] = bytemuck::cast_slice(flags);
        self.columns.push(Arc::new(encode::ints(DataType::Boolean, 0, flags, None)?));
        Ok(())
    }

    /// One BIGINT column.
    pub fn of_integers(values: &[i64]) -> Result<Self> {
        Ok(Self::new(values.len() as u64, vec![Arc::new(encode::ints(DataType::BigInt, 0, values, None)?)]))
    }

    pub fn nulls(types: &[DataType], rows: u64) -> Result<Self> {
        let one = types.iter().map(|&ty| encode::values(ty, &[&Value::Null]).map(Arc::new)).collect::<Result<_>>()?;
        Self::new(1, one).gather(&vec![0; rows as usize])
    }

    /// Rows with no columns.
    pub fn bare(rows: u64) -> Self {
        Self { rows, columns: Vec::new(), finish: Finish::Stored }
    }
}

/// About how long a column's texts are, row for row. It is 0 for numbers.
pub fn mean_text_bytes(column: &Column) -> u64 {
    /// A longer entry of a dictionary may be far from what most rows have, so then the rows are counted.
    const SHORT_BYTES: u32 = 256;
    match &column.encoding {
        Encoding::Int(_) | Encoding::Float(_) => 0,
        Encoding::Dictionary { codes, strings } if strings.max_len_bytes > SHORT_BYTES => {
            let lens = (0..column.rows as usize).map(|row| strings.bytes_of(codes.get(row) as usize).len() as u64);
            lens.sum::<u64>().div_ceil(column.rows.max(1))
        }
        Encoding::Dictionary { strings, .. } | Encoding::Text(strings) => {
            strings.bytes.as_slice::<u8>().len().div_ceil(strings.len.max(1)) as u64
        }
    }
}

fn column_bytes(column: &Column) -> u64 {
    let len = |buffer: &HostBuffer| buffer.as_slice::<u8>().len() as u64;
    let values = match &column.encoding {
        Encoding::Int(ints) => len(&ints.offsets),
        Encoding::Float(floats) => len(floats),
        Encoding::Dictionary { codes, strings } => {
            len(&codes.offsets) + len(&strings.offsets.offsets) + len(&strings.bytes) + 2 * BUFFER_OVERHEAD_BYTES
        }
        Encoding::Text(strings) => len(&strings.offsets.offsets) + len(&strings.bytes) + BUFFER_OVERHEAD_BYTES,
    };
    values + column.validity.as_ref().map_or(0, len)
}

fn stretch(column: &Column, rows: Range<usize>) -> Result<Column> {
    let copy = |all: &Narrowed| {
        let offsets =
            with_lane!(all.width_bytes, Lane => HostBuffer::from_slice(&all.offsets.as_slice::<Lane>()[rows.clone()]));
        offsets.map(|offsets| Narrowed { offsets, ..*all })
    };
    let encoding = match &column.encoding {
        // A stretch of sorted values has a range much narrower than the whole, which makes for smaller tables.
        Encoding::Int(_) if column.sorted => return encode::slice(column, rows),
        Encoding::Float(_) => return encode::slice(column, rows),
        Encoding::Int(ints) => Encoding::Int(copy(ints)?),
        Encoding::Dictionary { codes, strings } => {
            Encoding::Dictionary { codes: copy(codes)?, strings: strings.clone() }
        }
        Encoding::Text(all) => Encoding::Text(encode::copy_text(rows.len(), |row| all.bytes_of(rows.start + row))?),
    };
    encode::piece(column.ty, rows.len(), encoding, encode::nulls_of(column, rows).as_ref())
}

fn gathered(column: &Column, rows: &[u32]) -> Result<Column> {
    let nulls = || (column.nulls > 0).then(|| rows.iter().map(|&row| encode::is_valid(column, row as usize)).collect());
    match &column.encoding {
        Encoding::Dictionary { codes, strings } => {
            let code = |at: usize| codes.get(rows[at] as usize) as usize;
            let piece = encode::coded(rows.len(), nulls().as_ref(), code, strings.len, |code| strings.bytes_of(code))?;
            Ok(Column { ty: column.ty, ..piece })
        }
        Encoding::Text(all) => {
            let texts: Vec<_> = rows.iter().map(|&row| all.bytes_of(row as usize)).collect();
            let strings = encode::copy_text(rows.len(), |at| texts[at])?;
            encode::piece(column.ty, rows.len(), Encoding::Text(strings), nulls().as_ref())
        }
        Encoding::Int(_) | Encoding::Float(_) => encode::take(column, rows),
    }
}
