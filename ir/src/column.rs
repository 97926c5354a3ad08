//! Stored columns as planning and lowering see them. `storage` makes them.

use std::fmt::Debug;
use std::sync::Arc;

use crate::index::Index;
use crate::{DataType, Field, HostBuffer, HostBufferMut, Range, Result, Value};

/// The most rows in a table or an intermediate result: row ids and counts are non-negative 32-bit integers.
pub const MAX_ROWS: u64 = i32::MAX as u64;
/// The rows of which a table keeps the [least and the greatest value](Table::zones).
pub const ZONE_ROWS: u64 = 16 << 10;

/// One version of a table. It never changes; an append makes another.
pub trait Table: Debug + Send + Sync {
    fn fields(&self) -> &[Field];

    fn rows(&self) -> u64;

    /// The column at a position of `fields`, which may be read or encoded at this first use.
    fn column(&self, index: usize) -> Result<Arc<Column>>;

    /// For estimates: the same rows of every column, which need not be all of them.
    fn sample(&self, index: usize) -> Result<Arc<Column>> {
        self.column(index)
    }

    /// An estimate of the column's distinct values, NULL aside.
    fn distinct(&self, index: usize) -> Result<f64>;

    /// Whether the columns are known to hold no NULL and no combination twice. `true` is a proof from the data.
    fn is_unique(&self, indices: &[usize]) -> Result<bool>;

    /// For each [`ZONE_ROWS`] of a column, the least and the greatest stored offset, NULL aside, as two `u64`s. A column
    /// has them only if nearby rows have nearby values.
    fn zones(&self, _index: usize) -> Option<HostBuffer> {
        None
    }

    fn indexes(&self) -> &[Arc<Index>] {
        &[]
    }

    /// Why a column cannot be used, if its type is not supported. Its field then has a stand-in type.
    fn refusal(&self, _index: usize) -> Option<crate::Error> {
        None
    }
}

/// What is known of a column's values in some rows, without reading them.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounds {
    /// No value other than NULL lies outside these, in SQL's order.
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub may_have_nulls: bool,
    pub may_have_values: bool,
}

impl Bounds {
    pub const UNKNOWN: Self = Self { min: None, max: None, may_have_nulls: true, may_have_values: true };

    pub fn constant(value: &Value) -> Self {
        let bound = (!value.is_null()).then(|| value.clone());
        Self { min: bound.clone(), max: bound, may_have_nulls: value.is_null(), may_have_values: !value.is_null() }
    }

    /// The value of all the rows, if they are known to have the same one.
    pub fn as_constant(&self) -> Option<Value> {
        match self.may_have_values {
            true => self.min.clone().filter(|_| self.min == self.max && !self.may_have_nulls),
            false => Some(Value::Null),
        }
    }
}

/// All rows of one column, in the bytes that both processors read.
#[derive(Debug)]
pub struct Column {
    pub ty: DataType,
    pub rows: u64,
    pub encoding: Encoding,
    /// Bit `row % 32` of word `row / 32` is set where the row is not NULL. Present only if some row is NULL.
    /// A NULL row still holds some value that the encoding allows.
    pub validity: Option<HostBuffer>,
    pub nulls: u64,
    /// The integers or codes never decrease, and none is NULL.
    pub sorted: bool,
}

#[derive(Debug)]
pub enum Encoding {
    /// Any type that has a [range](DataType::range).
    Int(Narrowed),
    /// IEEE bits: 4 bytes for FLOAT, 8 for DOUBLE.
    Float(HostBuffer),
    /// Positions in strings that are distinct and sorted by bytes. There is at least one string, and the range of
    /// the codes starts at 0.
    Dictionary { codes: Narrowed, strings: Arc<Strings> },
    /// One string for each row.
    Text(Arc<Strings>),
}

/// Integers stored as unsigned offsets from `range.min`.
#[derive(Clone, Debug)]
pub struct Narrowed {
    /// Covers every stored value.
    pub range: Range,
    /// 1, 2, 4, 8 or 16.
    pub width_bytes: u32,
    pub offsets: HostBuffer,
}

impl Narrowed {
    /// The narrowest width that holds every offset of a range.
    pub fn width_for(range: Range) -> u32 {
        range.bits().div_ceil(8).next_power_of_two()
    }

    pub fn get(&self, row: usize) -> i128 {
        let offset = match self.width_bytes {
            1 => self.offsets.as_slice::<u8>()[row].into(),
            2 => self.offsets.as_slice::<u16>()[row].into(),
            4 => self.offsets.as_slice::<u32>()[row].into(),
            8 => self.offsets.as_slice::<u64>()[row].into(),
            _ => self.offsets.as_slice::<u128>()[row],
        };
        self.range.min.wrapping_add_unsigned(offset)
    }
}

/// Valid UTF-8 strings, end to end: string `i` is the bytes from `offsets[i]` to `offsets[i + 1]`.
#[derive(Debug)]
pub struct Strings {
    pub len: usize,
    /// `len + 1` positions. The range starts at 0.
    pub offsets: Narrowed,
    pub bytes: HostBuffer,
    /// No string is longer.
    pub max_len_bytes: u32,
    /// No byte is above 127.
    pub ascii: bool,
}

impl Strings {
    /// Copies a short list, such as a dictionary.
    pub fn new<S: AsRef<str>>(strings: &[S]) -> Result<Self> {
        let total: usize = strings.iter().map(|s| s.as_ref().len()).sum();
        let mut bytes = HostBufferMut::zeroed(total)?;
        let mut ends = vec![0_u64];
        let mut start = 0;
        for string in strings.iter().map(AsRef::as_ref) {
            bytes.as_mut_slice()[start..][..string.len()].copy_from_slice(string.as_bytes());
            start += string.len();
            ends.push(start as u64);
        }
        let range = Range::new(0, total as i128);
        let offsets = if total <= u32::MAX as usize {
            let narrow: Vec<u32> = ends.iter().map(|&end| end as u32).collect();
            Narrowed { range, width_bytes: 4, offsets: HostBuffer::from_slice(&narrow)? }
        } else {
            Narrowed { range, width_bytes: 8, offsets: HostBuffer::from_slice(&ends)? }
        };
        Ok(Self {
            len: strings.len(),
            offsets,
            bytes: bytes.freeze(),
            max_len_bytes: strings.iter().map(|s| s.as_ref().len() as u32).max().unwrap_or(0),
            ascii: strings.iter().all(|s| s.as_ref().is_ascii()),
        })
    }

    pub fn bytes_of(&self, index: usize) -> &[u8] {
        &self.bytes.as_slice()[self.offsets.get(index) as usize..self.offsets.get(index + 1) as usize]
    }

    pub fn get(&self, index: usize) -> &str {
        std::str::from_utf8(self.bytes_of(index)).unwrap_or_default()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len).map(|index| self.get(index))
    }

    /// As [`slice::binary_search`], for strings that are sorted.
    pub fn search(&self, text: &str) -> Result<usize, usize> {
        let (mut low, mut high) = (0, self.len);
        while low < high {
            let middle = low.midpoint(high);
            match self.bytes_of(middle).cmp(text.as_bytes()) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Ok(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        Err(low)
    }
}
