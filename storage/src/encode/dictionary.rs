//! Text with few distinct values, as codes into a sorted dictionary.

use std::sync::Arc;

use arrow::buffer::NullBuffer;
use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;
use yokedb_ir::column::{Column, Encoding, Narrowed, Strings};
use yokedb_ir::{Cancel, DataType, Error, HostBufferMut, Range, Result};

use super::numbers::narrow;
use super::{Int, fill, grain, has_values, is_valid, piece, split, text, with_lane};

const MAX_STRINGS: usize = 1 << 16;

/// A piece with more distinct strings than this stays free text, and [`concat`] decides for the whole column.
const MAX_PIECE_STRINGS: usize = 1 << 12;

/// A piece of UTF-8 strings. `get` is not asked for NULL rows.
pub(crate) fn strings<'a>(rows: usize, nulls: Option<&NullBuffer>, get: impl Fn(usize) -> &'a [u8]) -> Result<Column> {
    let valid = |row| nulls.is_none_or(|nulls| nulls.is_valid(row));
    let mut entries = Vec::new();
    let mut seen = HashMap::new();
    let mut codes = vec![0_u16; rows];
    for row in (0..rows).filter(|&row| valid(row)) {
        let string = get(row);
        codes[row] = *seen.entry(string).or_insert_with(|| {
            entries.push(string);
            entries.len() as u16 - 1
        });
        if entries.len() > MAX_PIECE_STRINGS {
            let all = text::copy(rows, |row| if valid(row) { get(row) } else { &[] })?;
            return piece(DataType::Varchar, rows, Encoding::Text(all), nulls);
        }
    }
    piece(DataType::Varchar, rows, dictionary(narrow(0, &codes)?, &entries)?, nulls)
}

/// A piece from codes into `len` UTF-8 strings. Neither function is asked about NULL rows.
pub(crate) fn coded<'a>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    code: impl Fn(usize) -> usize,
    len: usize,
    get: impl Fn(usize) -> &'a [u8],
) -> Result<Column> {
    const UNUSED: u32 = u32::MAX;
    if len > 8 * rows {
        return strings(rows, nulls, |row| get(code(row)));
    }
    let mut entries = Vec::new();
    let mut renamed = vec![UNUSED; len];
    let mut codes = vec![0_u32; rows];
    for (row, out) in codes.iter_mut().enumerate() {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            continue;
        }
        let old = code(row);
        let Some(new) = renamed.get_mut(old) else { return Err(Error::invalid("a dictionary key is out of range")) };
        if *new == UNUSED {
            *new = entries.len() as u32;
            entries.push(get(old));
        }
        *out = *new;
    }
    piece(DataType::Varchar, rows, dictionary(narrow(0, &codes)?, &entries)?, nulls)
}

/// The joined pieces and whether their codes never decrease; `None` if they have too many distinct strings.
pub(super) fn concat(pieces: &[&Column], rows: usize) -> Result<Option<(Encoding, bool)>> {
    let Some(distinct) = distinct(pieces, rows) else { return Cancel::check_current().map(|()| None) };
    let mut entries: Vec<&[u8]> = distinct.into_iter().collect();
    entries.sort_unstable();
    let code_of: HashMap<&[u8], u16> = entries.iter().copied().zip(0..=u16::MAX).collect();
    let range = Range::below(entries.len() as u64);
    let width_bytes = Narrowed::width_for(range);
    let mut codes = HostBufferMut::zeroed(rows * width_bytes as usize)?;
    let ascending = match width_bytes {
        1 => recode_all::<u8>(pieces, &code_of, codes.as_mut_slice()),
        _ => recode_all::<u16>(pieces, &code_of, codes.as_mut_slice()),
    }?;
    Ok(Some((dictionary(Narrowed { range, width_bytes, offsets: codes.freeze() }, &entries)?, ascending)))
}

fn dictionary(codes: Narrowed, entries: &[&[u8]]) -> Result<Encoding> {
    let strings: Arc<Strings> = text::copy(entries.len().max(1), |i| entries.get(i).copied().unwrap_or_default())?;
    Ok(Encoding::Dictionary { codes, strings })
}

/// Gives up as soon as any thread has seen too many, or the statement is cancelled.
fn distinct<'a>(pieces: &[&'a Column], rows: usize) -> Option<HashSet<&'a [u8]>> {
    let limit = (rows / 2).clamp(1024, MAX_STRINGS);
    let add = |mut seen: HashSet<&'a [u8]>, string| {
        seen.insert(string);
        (seen.len() <= limit).then_some(seen)
    };
    let pieces = pieces.par_iter().with_min_len(grain(rows)).filter(|piece| has_values(piece));
    pieces
        .try_fold(HashSet::new, |seen, piece| match &piece.encoding {
            _ if Cancel::check_current().is_err() => None,
            Encoding::Dictionary { strings, .. } => (0..strings.len).map(|i| strings.bytes_of(i)).try_fold(seen, add),
            Encoding::Text(strings) => {
                (0..strings.len).filter(|&row| is_valid(piece, row)).map(|i| strings.bytes_of(i)).try_fold(seen, add)
            }
            Encoding::Int(_) | Encoding::Float(_) => None,
        })
        .try_reduce(HashSet::new, |a, b| if a.is_empty() { Some(b) } else { b.into_iter().try_fold(a, add) })
}

/// Writes every piece's new codes, and tells whether they never decrease.
fn recode_all<Code: Int>(pieces: &[&Column], code_of: &HashMap<&[u8], u16>, codes: &mut [Code]) -> Result<bool> {
    let grain = grain(codes.len());
    let outs = split(codes, pieces.iter().map(|piece| piece.rows as usize));
    outs.into_par_iter().zip(pieces).with_min_len(grain).try_for_each(|(out, piece)| {
        // What a NULL row holds may be missing from the dictionary; any code will do for it.
        let code = |strings: &Strings, i| Code::truncate(code_of.get(strings.bytes_of(i)).map_or(0, |c| c.widen()));
        match &piece.encoding {
            Encoding::Dictionary { codes, strings } => {
                let renamed: Vec<Code> = (0..strings.len).map(|i| code(strings, i)).collect();
                let renamed = &renamed[codes.range.min as usize..];
                with_lane!(codes.width_bytes, Old => {
                    let old = codes.offsets.as_slice::<Old>();
                    fill(out, |first, out| {
                        out.iter_mut().zip(&old[first..]).for_each(|(out, old)| *out = renamed[old.widen() as usize]);
                    })
                })
            }
            Encoding::Text(strings) => {
                fill(out, |first, out| (first..).zip(out).for_each(|(row, out)| *out = code(strings, row)))
            }
            Encoding::Int(_) | Encoding::Float(_) => Ok(()),
        }
    })?;
    Ok(codes.is_sorted())
}
