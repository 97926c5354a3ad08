//! The options of `COPY ... TO`.

use std::sync::Arc;

use yokedb_ir::{Error, Field, FileFormat, Result};

use crate::FileOptions;
use crate::options::{Argument, Session};
use crate::text::temporal::Pattern;

const ROW_GROUP_ROWS: usize = 122_880;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    None,
    Snappy,
    Gzip,
    Zstd,
    Brotli,
    Lz4,
}

/// What to do about a folder of partitions that already has files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Existing {
    Fail,
    /// Replace those of the same names.
    Replace,
    Append,
}

pub(super) struct Settings {
    pub format: FileFormat,
    pub session: Arc<dyn Session>,
    pub codec: Codec,
    pub level: Option<i64>,
    /// The rows of a Parquet row group or an Arrow batch.
    pub group_rows: usize,
    pub is_arrow_stream: bool,
    pub is_json_array: bool,
    pub has_header: bool,
    pub delimiter: Vec<u8>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub null: String,
    pub line_end: String,
    /// Names of columns, or `*`.
    pub force_quote: Vec<String>,
    pub date_pattern: Option<Pattern>,
    pub timestamp_pattern: Option<Pattern>,
    /// Positions in the fields.
    pub partition_by: Vec<usize>,
    pub writes_partition_columns: bool,
    pub existing: Existing,
}

impl Settings {
    pub fn parse(path: &str, format: FileFormat, fields: &[Field], options: &FileOptions) -> Result<Self> {
        use FileFormat::{Arrow, Csv, Json, Parquet};
        let path = path.to_ascii_lowercase();
        let implied_codec = match (format, path.rsplit_once('.')) {
            (Parquet, _) => Codec::Snappy,
            (Csv | Json, Some((_, "gz"))) => Codec::Gzip,
            (Csv | Json, Some((_, "zst"))) => Codec::Zstd,
            _ => Codec::None,
        };
        let is_tsv = [".tsv", ".tsv.gz", ".tsv.zst"].iter().any(|ending| path.ends_with(ending));
        let mut it = Self {
            format,
            session: options.session.clone(),
            codec: implied_codec,
            level: None,
            group_rows: ROW_GROUP_ROWS,
            is_arrow_stream: path.ends_with(".arrows"),
            is_json_array: false,
            has_header: true,
            delimiter: vec![if is_tsv { b'\t' } else { b',' }],
            quote: Some(b'"'),
            escape: None,
            null: String::new(),
            line_end: "\n".to_owned(),
            force_quote: Vec::new(),
            date_pattern: None,
            timestamp_pattern: None,
            partition_by: Vec::new(),
            writes_partition_columns: false,
            existing: Existing::Fail,
        };
        for argument in options.arguments("COPY") {
            match (argument.name, format) {
                ("format", _) => it.is_arrow_stream |= argument.word()? == "arrows",
                ("compression" | "codec", _) => it.codec = codec(argument, format)?.unwrap_or(implied_codec),
                ("compression_level", _) => it.level = Some(argument.integer()?),
                ("row_group_size" | "chunk_size", Parquet | Arrow) => {
                    it.group_rows = argument.count()?.clamp(1, u32::MAX.into()) as usize;
                }
                ("header", Csv) => it.has_header = argument.flag()?,
                ("delim" | "sep" | "delimiter" | "separator", Csv) => it.delimiter = argument.delimiter()?,
                ("quote", Csv) => it.quote = argument.character()?,
                ("escape", Csv) => it.escape = argument.character()?,
                ("null" | "nullstr", Csv) => it.null = argument.text()?.to_owned(),
                ("new_line", Csv) => it.line_end = argument.line_end()?,
                ("force_quote", Csv) => {
                    it.force_quote = argument.texts()?;
                    it.force_quote
                        .iter()
                        .filter(|name| *name != "*")
                        .try_for_each(|name| position(fields, name).map(drop))?;
                }
                ("encoding", Csv) if ["utf-8", "utf8"].contains(&&*argument.word()?) => {}
                ("array", Json) => it.is_json_array = argument.flag()?,
                ("dateformat" | "date_format", Csv | Json) => it.date_pattern = Pattern::to_write(argument)?,
                ("timestampformat" | "timestamp_format", Csv | Json) => {
                    it.timestamp_pattern = Pattern::to_write(argument)?
                }
                ("partition_by", _) => {
                    it.partition_by =
                        argument.texts()?.iter().map(|name| position(fields, name)).collect::<Result<_>>()?;
                }
                ("write_partition_columns", _) => it.writes_partition_columns = argument.flag()?,
                ("overwrite_or_ignore", _) if argument.flag()? => it.existing = Existing::Replace,
                ("append", _) if argument.flag()? => it.existing = Existing::Append,
                // A file is always written aside, in order, and replaces one of its name.
                ("overwrite_or_ignore" | "append" | "use_tmp_file" | "preserve_order", _) => drop(argument.flag()?),
                ("overwrite", _)
                    if !argument.flag()? || !options.named.iter().any(|(name, _)| name == "partition_by") => {}
                _ => return Err(argument.unknown(known(format))),
            }
        }
        if it.existing == Existing::Append && it.partition_by.is_empty() {
            return Err(Error::unsupported("APPEND without PARTITION_BY"));
        }
        let is_structure = |byte: &u8| Some(*byte) == it.quote || matches!(byte, b'\n' | b'\r');
        let has_delimiter = |text: &[u8]| text.windows(it.delimiter.len()).any(|window| window == it.delimiter);
        if it.delimiter.is_empty()
            || it.delimiter.iter().chain(it.null.as_bytes()).any(is_structure)
            || has_delimiter(it.null.as_bytes())
        {
            return Err(Error::invalid(
                "the delimiter must not be empty, and it, the quote and the text for NULL must differ",
            ));
        }
        Ok(it)
    }

    /// The level of compression, if one is given and it is among these.
    pub fn level_in(&self, levels: std::ops::RangeInclusive<i64>) -> Result<Option<i64>> {
        match self.level {
            Some(level) if !levels.contains(&level) => {
                Err(Error::invalid(format!("this compression has levels from {} to {}", levels.start(), levels.end())))
            }
            level => Ok(level),
        }
    }
}

/// `None` is `auto`.
fn codec(argument: Argument<'_>, format: FileFormat) -> Result<Option<Codec>> {
    Ok(Some(match (argument.word()?.as_str(), format) {
        ("auto", _) => return Ok(None),
        ("none" | "uncompressed", _) => Codec::None,
        ("zstd", _) => Codec::Zstd,
        ("gzip", FileFormat::Parquet | FileFormat::Csv | FileFormat::Json) => Codec::Gzip,
        ("lz4" | "lz4_raw", FileFormat::Parquet | FileFormat::Arrow) => Codec::Lz4,
        ("snappy", FileFormat::Parquet) => Codec::Snappy,
        ("brotli", FileFormat::Parquet) => Codec::Brotli,
        (_, FileFormat::Parquet) => return Err(argument.takes("uncompressed, snappy, gzip, zstd, brotli or lz4")),
        (_, FileFormat::Arrow) => return Err(argument.takes("none, zstd or lz4")),
        _ => return Err(argument.takes("none, gzip or zstd")),
    }))
}

fn position(fields: &[Field], name: &str) -> Result<usize> {
    let unknown = || Error::invalid(format!("COPY writes no column `{}`", name.escape_debug()));
    fields.iter().position(|field| field.name.eq_ignore_ascii_case(name)).ok_or_else(unknown)
}

fn known(format: FileFormat) -> &'static str {
    match format {
        FileFormat::Csv => {
            "header, delimiter, quote, escape, null, force_quote, new_line, dateformat, timestampformat, compression, \
            partition_by, overwrite_or_ignore and append"
        }
        FileFormat::Json => {
            "array, dateformat, timestampformat, compression, partition_by, overwrite_or_ignore and append"
        }
        FileFormat::Parquet | FileFormat::Arrow => {
            "compression, compression_level, row_group_size, partition_by, overwrite_or_ignore and append"
        }
    }
}
