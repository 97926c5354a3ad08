//! Reads a file's footer. The decoder recurses over the schema, so its depth is checked first.

use std::fs::File;

use parquet::file::metadata::{
    FooterTail, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::ChunkReader;

use super::guard::Outcome;

const MAX_DEPTH: usize = 100;

// Types of Thrift.
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// The footer's length and the magic number.
const TAIL_BYTES: usize = 8;

pub(super) fn read(file: &File, len_bytes: u64) -> Outcome<ParquetMetaData> {
    let end = len_bytes.checked_sub(TAIL_BYTES as u64).ok_or("it is too short to be a Parquet file")?;
    let tail = FooterTail::try_from(&file.get_bytes(end, TAIL_BYTES)?[..])
        .map_err(|_| "it does not end as a Parquet file does: it is cut short, or has another format")?;
    if tail.is_encrypted_footer() {
        return Err("it is encrypted".into());
    }
    let start = end.checked_sub(tail.metadata_length() as u64).ok_or("the footer is longer than the file")?;
    let footer = file.get_bytes(start, tail.metadata_length())?;
    if Thrift(&footer).schema_depth().ok_or("the footer is damaged")? > MAX_DEPTH {
        return Err(format!("its columns are nested more than {MAX_DEPTH} deep").into());
    }
    let options = ParquetMetaDataOptions::new().with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let decode =
        |footer: &[u8], options: &_| ParquetMetaDataReader::decode_metadata_with_options(footer, Some(options));
    // Statistics only save work, so a file with damaged ones is read without them.
    let lenient = options.clone().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let decoded = decode(&footer, &options).or_else(|_| decode(&footer, &lenient));
    Ok(decoded.or_else(|error| decode(&without_private_fields(&footer).ok_or(error)?, &options))?)
}

/// Dremio once wrote a list as field 15 of a column's metadata, which is now a number. That field is given an id that
/// the decoder passes over.
fn without_private_fields(footer: &[u8]) -> Option<Vec<u8>> {
    let mut mended = footer.to_vec();
    Thrift(footer).visit(STRUCT, &[4, 1, 3, 15], &mut |ty, rest| {
        let header = &mut mended[footer.len() - rest.len() - 1];
        if ty == LIST && *header >> 4 != 0 {
            *header |= 0xf0;
        }
    })?;
    Some(mended)
}

/// Bytes in Thrift's compact protocol that are still to be read.
struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    /// The schema is field 2: a tree in preorder, whose nodes count their children in field 5.
    fn schema_depth(&mut self) -> Option<usize> {
        let mut id = 0;
        while let Some(ty) = self.field(&mut id).filter(|_| id != 2) {
            self.skip(ty, 0)?;
        }
        let (nodes, _) = self.list()?;
        let mut awaited_children = Vec::new();
        let mut depth = 0;
        for _ in 0..nodes {
            let (mut id, mut children) = (0, 0);
            while let Some(ty) = self.field(&mut id) {
                if id == 5 { children = self.varint()? / 2 } else { self.skip(ty, 0)? }
            }
            if children >= nodes {
                return None;
            }
            while awaited_children.pop_if(|count| *count == 0).is_some() {}
            awaited_children.last_mut().into_iter().for_each(|count| *count -= 1);
            awaited_children.push(children);
            depth = depth.max(awaited_children.len());
        }
        Some(depth)
    }

    /// Passes over a value. `found` gets the type of each field that a path of ids leads to, through any lists, and
    /// the bytes from that field's value on.
    fn visit(&mut self, ty: u8, path: &[u64], found: &mut dyn FnMut(u8, &[u8])) -> Option<()> {
        match (ty, path) {
            (_, []) => found(ty, self.0),
            (LIST, _) => {
                let (len, item) = self.list().filter(|&(_, item)| item == STRUCT)?;
                return (0..len).try_for_each(|_| self.visit(item, path, found));
            }
            (STRUCT, [first, rest @ ..]) => {
                let mut id = 0;
                while let Some(ty) = self.field(&mut id) {
                    if id == *first { self.visit(ty, rest, found) } else { self.skip(ty, 0) }?;
                }
                return Some(());
            }
            _ => {}
        }
        self.skip(ty, 0)
    }

    /// Advances `id` to the next field of a struct, and gives its type; `None` at the end.
    fn field(&mut self, id: &mut u64) -> Option<u8> {
        let header = self.byte().filter(|&header| header != 0)?;
        *id = if header >> 4 == 0 { self.varint()? / 2 } else { id.saturating_add((header >> 4).into()) };
        Some(header & 15)
    }

    /// The count and type of the items.
    fn list(&mut self) -> Option<(u64, u8)> {
        let header = self.byte()?;
        let len = if header >> 4 == 15 { self.varint()? } else { (header >> 4).into() };
        (len <= self.0.len() as u64).then_some((len, header & 15))
    }

    /// Knows booleans, bytes, integers, strings, structs, and lists of all but the first.
    fn skip(&mut self, ty: u8, depth: usize) -> Option<()> {
        match ty {
            1 | 2 => {}
            3 => _ = self.byte()?,
            4..=6 => _ = self.varint()?,
            8 => {
                let len = usize::try_from(self.varint()?).ok()?;
                self.0 = self.0.get(len..)?;
            }
            LIST if depth < MAX_DEPTH => {
                let (len, item) = self.list().filter(|&(len, item)| len == 0 || item > 2)?;
                (0..len).try_for_each(|_| self.skip(item, depth + 1))?;
            }
            STRUCT if depth < MAX_DEPTH => {
                while let Some(ty) = self.field(&mut 0) {
                    self.skip(ty, depth + 1)?;
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn varint(&mut self) -> Option<u64> {
        let len = 1 + self.0.iter().take(10).position(|&byte| byte < 128)?;
        Some(self.0.split_off(..len)?.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 127)))
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }
}
