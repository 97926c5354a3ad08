//! One pass over a file's text, in blocks of whole rows.
//!
//! The threads take turns to read a block and find its last row's end, and then each works on its own block. So
//! reading and decompressing overlap with parsing, and a thread holds only one block.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs::Encoding;
use memchr::{memchr, memchr_iter, memchr2, memrchr2};
use parking_lot::Mutex;
use rayon::prelude::*;
use yokedb_ir::{Cancel, Error, Result};

use super::file::TextFile;
use super::{Fault, encoding};
use crate::files::unreadable;

const MIN_BLOCK_BYTES: u64 = 64 << 10;
const MAX_BLOCK_BYTES: u64 = 2 << 20;

const ENCODING_HINT: &str = "name the file's encoding, such as `encoding = 'windows-1252'`";

/// Given text that starts with a row, and whether that is the first, tells where its last whole row ends.
pub(crate) type Cut = Box<dyn Fn(&[u8], bool) -> Option<usize> + Send>;

pub(crate) struct Block<'a> {
    path: &'a Path,
    /// Valid UTF-8.
    pub text: Vec<u8>,
    first_line: u64,
    pub is_first: bool,
    pub is_last: bool,
}

impl Block<'_> {
    pub fn line_at(&self, position: usize) -> u64 {
        self.first_line + count_lines(&self.text[..position.min(self.text.len())])
    }

    pub fn error(&self, fault: Fault) -> Error {
        unreadable(self.path, format_args!("line {}: {}", self.line_at(fault.position), fault.cause))
            .hint(fault.hint.map(str::to_owned))
    }
}

pub(crate) struct Blocks {
    file: TextFile,
    source: Box<dyn Read + Send>,
    cut: Cut,
    /// Read, but not yet part of a block.
    rest: Vec<u8>,
    /// The buffers of blocks that are done with, which are warm and need no clearing.
    spares: Arc<Mutex<Vec<Vec<u8>>>>,
    skipped_lines: u64,
    next_line: u64,
    /// In the blocks so far.
    pub bytes: u64,
    /// The source has ended.
    is_drained: bool,
    has_utf8: bool,
    /// The first line that is not UTF-8.
    legacy_line: Option<u64>,
}

/// What a block's text turned out to be.
enum Found {
    Ascii,
    Utf8,
    Legacy { line: u64 },
}

impl Blocks {
    pub fn new(file: &TextFile, skipped_lines: u64, cut: Cut) -> Result<Self> {
        Ok(Self {
            file: file.clone(),
            source: file.read()?,
            cut,
            rest: Vec::new(),
            spares: Arc::default(),
            skipped_lines,
            next_line: 1,
            bytes: 0,
            is_drained: false,
            has_utf8: false,
            legacy_line: None,
        })
    }

    pub fn is_done(&self) -> bool {
        self.is_drained && self.rest.is_empty()
    }

    /// Works on the next blocks in parallel, about `budget_bytes` of them. The results are in order, and an error is
    /// the first in the file.
    pub fn wave<T: Send>(&mut self, budget_bytes: u64, work: impl Fn(&Block) -> Result<T> + Sync) -> Result<Vec<T>> {
        let (file, spares) = (self.file.clone(), self.spares.clone());
        let expected_bytes = budget_bytes.min(file.input.estimated_bytes());
        let block_bytes =
            (expected_bytes / rayon::current_num_threads() as u64).clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES);
        let (start, has_failed) = (self.bytes, AtomicBool::new(false));
        let blocks = std::iter::from_fn(|| {
            let is_full = self.bytes > start && self.bytes - start + block_bytes / 2 > budget_bytes;
            (!is_full && !self.is_done() && !has_failed.load(Ordering::Relaxed)).then(|| {
                let block = self.next(file.path(), block_bytes as usize);
                has_failed.fetch_or(block.is_err(), Ordering::Relaxed);
                block
            })
        });
        let run = |(index, block): (usize, Result<Block>)| {
            let result = block.and_then(|mut block| {
                let done = (decode(&file, &mut block)?, work(&block)?);
                spares.lock().push(block.text);
                Ok(done)
            });
            has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
            (index, result)
        };
        let mut results: Vec<_> = match expected_bytes < MIN_BLOCK_BYTES {
            true => blocks.enumerate().map(run).collect(),
            false => blocks.enumerate().par_bridge().map(run).collect(),
        };
        spares.lock().clear();
        results.sort_unstable_by_key(|(index, _)| *index);
        let results =
            results.into_iter().map(|(_, result)| result.and_then(|(found, it)| self.note(found).map(|()| it)));
        results.collect()
    }

    fn next<'a>(&mut self, path: &'a Path, block_bytes: usize) -> Result<Block<'a>> {
        Cancel::check_current()?;
        let mut text = std::mem::take(&mut self.rest);
        let end = loop {
            // Doubling keeps the search for the end of a long row linear.
            let wanted_bytes = block_bytes.max(text.len());
            self.fill(&mut text, wanted_bytes)?;
            self.skip_lines(&mut text);
            if self.is_drained {
                break text.len();
            }
            if let Some(end) = (self.skipped_lines == 0).then(|| (self.cut)(&text, self.bytes == 0)).flatten() {
                break end;
            }
            let max_bytes = self.file.options.max_row_bytes;
            if text.len() > max_bytes {
                let cause = format!("line {}: a row has more than {max_bytes} bytes", self.next_line);
                let hint = "a quote or a bracket may be unclosed; if not, raise `max_line_size`".to_owned();
                return Err(unreadable(path, cause).hint(hint));
            }
        };
        self.rest = text.split_off(end);
        let (first_line, is_first) = (self.next_line, self.bytes == 0);
        self.next_line += count_lines(&text);
        self.bytes += end as u64;
        Ok(Block { path, text, first_line, is_first, is_last: self.is_drained })
    }

    fn fill(&mut self, text: &mut Vec<u8>, wanted_bytes: usize) -> Result<()> {
        let (mut more, mut len) = (self.spares.lock().pop().unwrap_or_default(), text.len());
        // With a little room, the next block fits too.
        if more.capacity() < len + wanted_bytes {
            more = vec![0; len + wanted_bytes + wanted_bytes / 16];
        }
        more.resize(len + wanted_bytes, 0);
        more[..len].copy_from_slice(text);
        while len < more.len() && !self.is_drained {
            match self.source.read(&mut more[len..]) {
                Ok(0) => self.is_drained = true,
                Ok(read) => len += read,
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.file.input.failure(&error)),
            }
        }
        more.truncate(len);
        *text = more;
        Ok(())
    }

    fn skip_lines(&mut self, text: &mut Vec<u8>) {
        if self.skipped_lines > 0 {
            let whole = if self.is_drained { text.len() } else { after_last_line(text).unwrap_or(0) };
            let (end, lines) = after_lines(&text[..whole], self.skipped_lines);
            text.drain(..end);
            self.skipped_lines -= lines;
            self.next_line += lines;
        }
    }

    fn note(&mut self, found: Found) -> Result<()> {
        match found {
            Found::Ascii => {}
            Found::Utf8 => self.has_utf8 = true,
            Found::Legacy { line } if self.legacy_line.is_none() => {
                self.legacy_line = Some(line);
                let message =
                    format!("line {line} is not UTF-8, so the file is read as Windows-1252; `encoding` settles it");
                self.file.options.warn(self.file.path(), message);
            }
            Found::Legacy { .. } => {}
        }
        match self.legacy_line.filter(|_| self.has_utf8) {
            Some(line) => {
                let cause = format!("line {line}: the text is not UTF-8, although other lines are");
                Err(unreadable(self.file.path(), cause).hint(ENCODING_HINT.to_owned()))
            }
            None => Ok(()),
        }
    }
}

fn decode(file: &TextFile, block: &mut Block) -> Result<Found> {
    let ascii_bytes = Encoding::ascii_valid_up_to(&block.text);
    let valid_bytes = ascii_bytes + Encoding::utf8_valid_up_to(&block.text[ascii_bytes..]);
    if valid_bytes == block.text.len() {
        return Ok(if ascii_bytes == valid_bytes { Found::Ascii } else { Found::Utf8 });
    }
    let line = block.line_at(valid_bytes);
    match file.encoding.is_none().then(|| encoding::from_windows_1252(&block.text)).flatten() {
        Some(text) => block.text = text,
        None => {
            let name = file.encoding.map_or("UTF-8", Encoding::name);
            return Err(block.error(Fault::new(valid_bytes, format!("the text is not {name}")).hint(ENCODING_HINT)));
        }
    }
    Ok(Found::Legacy { line })
}

/// A line ends with LF, CR LF or CR.
pub(crate) fn count_lines(text: &[u8]) -> u64 {
    let feeds = memchr_iter(b'\n', text).count();
    let Some(first) = memchr(b'\r', text) else { return feeds as u64 };
    let count = |(these, next): (&[u8], &[u8])| {
        let is_lone = |(&this, &next): (&u8, &u8)| u8::from(this == b'\r') & u8::from(next != b'\n');
        usize::from(these.iter().zip(next).map(is_lone).sum::<u8>())
    };
    let returns: usize = text[first..].chunks(128).zip(text[first + 1..].chunks(128)).map(count).sum();
    (feeds + returns + usize::from(text.ends_with(b"\r"))) as u64
}

/// Where the line that has `position` ends, and where the next starts.
pub(crate) fn line_end(text: &[u8], position: usize) -> (usize, usize) {
    match memchr2(b'\n', b'\r', &text[position..]).map(|offset| position + offset) {
        Some(end) => (end, end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 }),
        None => (text.len(), text.len()),
    }
}

/// The end of up to `count` lines, and how many those are.
pub(crate) fn after_lines(text: &[u8], count: u64) -> (usize, u64) {
    let (mut position, mut lines) = (0, 0);
    while lines < count && position < text.len() {
        (position, lines) = (line_end(text, position).1, lines + 1);
    }
    (position, lines)
}

/// The end of the last line that is whole, whatever follows the text.
pub(crate) fn after_last_line(text: &[u8]) -> Option<usize> {
    memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map(|end| end + 1)
}
