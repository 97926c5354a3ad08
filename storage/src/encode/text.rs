//! Free text: offsets and bytes.

use std::sync::Arc;

use rayon::prelude::*;
use yokedb_ir::column::{Column, Encoding, Narrowed, Strings};
use yokedb_ir::{Cancel, Error, HostBufferMut, Range, Result};

use super::numbers::rebase;
use super::{Int, PIECE_ROWS, copy_bytes, fill, grain, is_valid, mismatch, split};

const MAX_COLUMN_BYTES: usize = 16 << 30;

/// Arrow's offsets are signed 32-bit integers.
const MAX_STRING_BYTES: usize = i32::MAX as usize;

/// Copies `len` UTF-8 strings.
pub(crate) fn copy<'a>(len: usize, get: impl Fn(usize) -> &'a [u8]) -> Result<Arc<Strings>> {
    let (total, longest) = (0..len).map(|i| get(i).len()).fold((0, 0), |(sum, max), len| (sum + len, len.max(max)));
    if longest > MAX_STRING_BYTES {
        return Err(Error::resource(format!("a string may have at most {MAX_STRING_BYTES} bytes")));
    }
    let mut out = Buffers::new(len, total)?;
    let bytes = out.bytes.as_mut_slice::<u8>();
    match out.width_bytes {
        4 => write(get, 0, &mut out.offsets.as_mut_slice::<u32>()[1..], bytes),
        _ => write(get, 0, &mut out.offsets.as_mut_slice::<u64>()[1..], bytes),
    }
    let ascii = bytes.is_ascii();
    Ok(out.finish(longest as u32, ascii))
}

pub(super) fn concat(pieces: &[&Column], rows: usize) -> Result<Encoding> {
    let sources = pieces.iter().map(|piece| match &piece.encoding {
        Encoding::Dictionary { strings, .. } | Encoding::Text(strings) => Ok(strings),
        Encoding::Int(_) | Encoding::Float(_) => Err(mismatch()),
    });
    let sources = sources.collect::<Result<Vec<_>>>()?;
    if let [Column { encoding: Encoding::Text(only), .. }] = pieces {
        return Ok(Encoding::Text(only.clone()));
    }
    let is_long =
        |piece: &Column| matches!(piece.encoding, Encoding::Dictionary { .. }) && piece.rows as usize > 8 * PIECE_ROWS;
    if let Some(at) = pieces.iter().position(|piece| is_long(piece)) {
        // One thread decodes a whole piece.
        let stretches = Vec::from_iter(super::pieces(0..pieces[at].rows as usize));
        let slices =
            stretches.into_par_iter().map(|rows| super::slice(pieces[at], rows)).collect::<Result<Vec<_>>>()?;
        return concat(&[&pieces[..at], &Vec::from_iter(&slices), &pieces[at + 1..]].concat(), rows);
    }
    let sizes =
        pieces.par_iter().with_min_len(grain(rows)).map(|piece| Cancel::check_current().map(|()| size_bytes(piece)));
    let sizes: Vec<usize> = sizes.collect::<Result<_>>()?;
    let mut out = Buffers::new(rows, sizes.iter().sum())?;
    let bytes = out.bytes.as_mut_slice::<u8>();
    match out.width_bytes {
        4 => write_all(pieces, &sizes, &mut out.offsets.as_mut_slice::<u32>()[1..], bytes),
        _ => write_all(pieces, &sizes, &mut out.offsets.as_mut_slice::<u64>()[1..], bytes),
    }?;
    let longest = sources.iter().map(|strings| strings.max_len_bytes).max().unwrap_or(0);
    Ok(Encoding::Text(out.finish(longest, sources.iter().all(|strings| strings.ascii))))
}

/// Refuses an append that leaves a column with more text than it could be merged with.
pub(crate) fn check_text_parts(parts: &[Arc<Column>]) -> Result<()> {
    let free_text = parts.iter().filter(|part| matches!(part.encoding, Encoding::Text(_)));
    check_size(free_text.map(|part| size_bytes(part)).sum())
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_COLUMN_BYTES {
        return Err(Error::resource(format!("a column may hold at most {} GiB of text", MAX_COLUMN_BYTES >> 30)));
    }
    Ok(())
}

fn size_bytes(piece: &Column) -> usize {
    match &piece.encoding {
        Encoding::Text(strings) => strings.bytes.as_slice::<u8>().len(),
        _ => (0..piece.rows as usize).map(|row| decoded(piece, row).len()).sum(),
    }
}

fn decoded(piece: &Column, row: usize) -> &[u8] {
    match &piece.encoding {
        Encoding::Dictionary { codes, strings } if is_valid(piece, row) => strings.bytes_of(codes.get(row) as usize),
        _ => &[],
    }
}

fn write_all<Offset: Int>(pieces: &[&Column], sizes: &[usize], ends: &mut [Offset], bytes: &mut [u8]) -> Result<()> {
    let grain = grain(ends.len());
    let starts: Vec<usize> = sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect();
    let ends = split(ends, pieces.iter().map(|piece| piece.rows as usize));
    let bytes = split(bytes, sizes.iter().copied());
    (pieces, starts, ends, bytes).into_par_iter().with_min_len(grain).try_for_each(|(piece, start, ends, bytes)| {
        if let Encoding::Text(strings) = &piece.encoding {
            copy_bytes(strings.bytes.as_slice(), bytes)?;
            fill(ends, |first, ends| rebase(&strings.offsets, first + 1, start as i128, ends))
        } else {
            Cancel::check_current().map(|()| write(|row| decoded(piece, row), start, ends, bytes))
        }
    })
}

/// Fills `bytes`, which lies at `start` in its column, and notes where each string ends there.
fn write<'a, Offset: Int>(get: impl Fn(usize) -> &'a [u8], start: usize, ends: &mut [Offset], bytes: &mut [u8]) {
    let mut written = 0;
    for (index, end) in ends.iter_mut().enumerate() {
        let string = get(index);
        bytes[written..written + string.len()].copy_from_slice(string);
        written += string.len();
        *end = Offset::truncate((start + written) as i128);
    }
}

/// [`Strings`] in the making.
struct Buffers {
    len: usize,
    total_bytes: usize,
    width_bytes: u32,
    offsets: HostBufferMut,
    bytes: HostBufferMut,
}

impl Buffers {
    fn new(len: usize, total_bytes: usize) -> Result<Self> {
        check_size(total_bytes)?;
        let width_bytes = if u32::try_from(total_bytes).is_ok() { 4 } else { 8 };
        let offsets = HostBufferMut::zeroed((len + 1) * width_bytes as usize)?;
        Ok(Self { len, total_bytes, width_bytes, offsets, bytes: HostBufferMut::zeroed(total_bytes)? })
    }

    fn finish(self, max_len_bytes: u32, ascii: bool) -> Arc<Strings> {
        let range = Range::new(0, self.total_bytes as i128);
        let offsets = Narrowed { range, width_bytes: self.width_bytes, offsets: self.offsets.freeze() };
        Arc::new(Strings { len: self.len, offsets, bytes: self.bytes.freeze(), max_len_bytes, ascii })
    }
}
