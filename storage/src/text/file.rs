//! One file of text, and the options that apply to any.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use yokedb_ir::{Result, Warnings};

use super::encoding::{self, Decoded};
use super::kind::Spelling;
use super::temporal::Pattern;
use crate::FileOptions;
use crate::files::{quoted, unreadable};
use crate::input::{Compression, Input};
use crate::options::Argument;

const DEFAULT_SAMPLE_ROWS: u64 = 20_480;
const DEFAULT_MAX_ROW_BYTES: usize = 64 << 20;

/// A block's positions must fit in 32 bits, even after its text has grown by decoding.
const MAX_ROW_BYTES: u64 = 128 << 20;

#[derive(Debug)]
pub(crate) struct TextOptions {
    compression: Option<Compression>,
    pub encoding: Option<&'static Encoding>,
    pub max_row_bytes: usize,
    /// `None` is all of them.
    pub sample_rows: Option<u64>,
    pub ignore_errors: bool,
    pub union_by_name: bool,
    pub auto_detect: bool,
    pub spelling: Spelling,
    /// Those of the statement, whichever thread reads.
    warnings: Warnings,
}

impl TextOptions {
    pub fn new(options: &FileOptions) -> Self {
        Self {
            compression: None,
            encoding: None,
            max_row_bytes: DEFAULT_MAX_ROW_BYTES,
            sample_rows: (!options.whole).then_some(DEFAULT_SAMPLE_ROWS),
            ignore_errors: false,
            union_by_name: false,
            auto_detect: true,
            spelling: Spelling::new(options.session.clone()),
            warnings: Warnings::current(),
        }
    }

    /// Tells whether the option is one of these.
    pub fn take(&mut self, argument: Argument<'_>) -> Result<bool> {
        let pattern = || Pattern::of(argument).map(|pattern| pattern.map(Pattern::for_reading));
        match argument.name {
            "compression" => self.compression = Compression::named(argument)?,
            "encoding" => {
                let label = argument.word()?.replace("latin-", "latin").replace("utf16", "utf-16");
                let encoding = Encoding::for_label_no_replacement(label.as_bytes());
                let unknown = || argument.takes("a name such as 'utf-8', 'utf-16', 'windows-1252' or 'shift_jis'");
                self.encoding = Some(encoding.ok_or_else(unknown)?);
            }
            "max_line_size" | "maximum_line_size" | "maximum_object_size" => {
                self.max_row_bytes = argument.count()?.min(MAX_ROW_BYTES) as usize;
            }
            "sample_size" => match argument.integer()? {
                -1 => self.sample_rows = None,
                rows @ 1.. => self.sample_rows = self.sample_rows.map(|_| rows as u64),
                _ => return Err(argument.takes("a number of rows, or -1 for all")),
            },
            "ignore_errors" => self.ignore_errors = argument.flag()?,
            "union_by_name" => self.union_by_name = argument.flag()?,
            "auto_detect" => self.auto_detect = argument.flag()?,
            "dateformat" | "date_format" => self.spelling.date_pattern = pattern()?,
            "timestampformat" | "timestamp_format" => self.spelling.timestamp_pattern = pattern()?,
            // These change only how fast DuckDB reads.
            "parallel" => drop(argument.flag()?),
            "buffer_size" | "files_to_sniff" | "maximum_sample_files" => drop(argument.integer()?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn warn(&self, path: &Path, message: impl std::fmt::Display) {
        self.warnings.add(format!("in {}, {message}", quoted(path)));
    }
}

#[derive(Clone, Debug)]
pub(crate) struct TextFile {
    pub input: Input,
    /// `None` is UTF-8 or Windows-1252, whichever the text turns out to be.
    pub encoding: Option<&'static Encoding>,
    mark_bytes: usize,
    pub options: Arc<TextOptions>,
}

impl TextFile {
    pub fn open(path: &Path, options: &Arc<TextOptions>) -> Result<Self> {
        let input = Input::open(path, options.compression)?;
        let mut start = Vec::new();
        input.read().and_then(|bytes| bytes.take(8).read_to_end(&mut start)).map_err(|error| input.failure(&error))?;
        let other_format = match start[..] {
            [b'P', b'A', b'R', b'1', ..=0x1f, ..] => Some("Parquet"),
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0] | [0xff, 0xff, 0xff, 0xff, ..] => Some("Arrow"),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Some("an Excel workbook"),
            [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Some("UTF-32"),
            _ => None,
        };
        if let Some(format) = other_format {
            return Err(unreadable(path, format_args!("its contents are {format}")));
        }
        let (detected, mark_bytes) = encoding::detect(&start);
        let encoding = if mark_bytes > 0 { detected } else { options.encoding.or(detected) };
        Ok(Self { input, encoding, mark_bytes, options: options.clone() })
    }

    pub fn path(&self) -> &Path {
        &self.input.path
    }

    /// The text, in which every ASCII byte is that character. Whether it is valid is not yet known.
    pub fn read(&self) -> Result<Box<dyn Read + Send>> {
        let read = || {
            let mut bytes = self.input.read()?;
            bytes.read_exact(&mut [0; 4][..self.mark_bytes])?;
            io::Result::Ok(match self.encoding {
                Some(encoding) if encoding != UTF_8 => Box::new(Decoded::new(bytes, encoding)),
                _ => bytes,
            })
        };
        read().map_err(|error| self.input.failure(&error))
    }

    /// The start of the text, and whether that is all.
    pub fn head(&self, max_bytes: usize) -> Result<(Vec<u8>, bool)> {
        let mut text = Vec::new();
        self.read()?.take(max_bytes as u64).read_to_end(&mut text).map_err(|error| self.input.failure(&error))?;
        let is_all = text.len() < max_bytes;
        Ok((text, is_all))
    }

    /// Text from [`Self::head`] as a string.
    pub fn decode(&self, text: &[u8]) -> String {
        let converted =
            (self.encoding.is_none() && str::from_utf8(text).is_err()).then(|| encoding::from_windows_1252(text));
        String::from_utf8_lossy(converted.flatten().as_deref().unwrap_or(text)).into_owned()
    }
}
