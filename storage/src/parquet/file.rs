//! One Parquet file: its footer, and a handle through which any number of threads read its pages.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use hashbrown::HashMap;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};
use yokedb_ir::{Result, distinct_names};

use super::guard::{Outcome, guarded};
use super::schema::Leaf;
use super::{footer, schema};
use crate::arrow::nested::NestedAsJson;
use crate::files::unreadable;
use crate::positioned;

const CHANGED: &str = "it has changed since it was opened";
/// Enough for nearly every page's header.
const HEADER_BYTES: usize = 512;

/// Sums of rows over any list of files fit 64 bits.
const MAX_FILE_ROWS: u64 = 1 << 40;

#[derive(Debug)]
pub(super) struct ParquetFile {
    /// As the user gave it.
    pub path: PathBuf,
    /// Unaffected by a later change of the working directory.
    absolute_path: PathBuf,
    pub version: Version,
    pub metadata: ParquetMetaData,
    pub rows: u64,
    pub names: Vec<String>,
    /// By name in lower case.
    pub leaves: HashMap<String, Result<Leaf>>,
}

/// A file's length and the time of its last change.
pub(super) type Version = (u64, Option<SystemTime>);

impl ParquetFile {
    pub fn open(path: &Path, nested: Option<&NestedAsJson>) -> Result<Self> {
        guarded(path, || {
            let absolute_path = std::path::absolute(path)?;
            let (file, version) = open_versioned(&absolute_path)?;
            let metadata = footer::read(&file, version.0)?;
            let mut counts = metadata.row_groups().iter().map(|group| u64::try_from(group.num_rows()).ok());
            let rows = counts.try_fold(0_u64, |sum, rows| sum.checked_add(rows?));
            let rows = rows.ok_or("a row group has an impossible count of rows")?;
            // Some writers leave the file's own count at zero.
            if ![0, rows as i64].contains(&metadata.file_metadata().num_rows()) {
                return Err("the footer's counts of rows disagree".into());
            }
            if rows > MAX_FILE_ROWS {
                return Err(format!("its footer claims more than {MAX_FILE_ROWS} rows").into());
            }
            let columns = schema::columns(metadata.file_metadata().schema_descr(), nested);
            let names = distinct_names(columns.iter().map(|(name, _)| name.clone()));
            let keys = names.iter().map(|name| name.to_ascii_lowercase());
            let leaves = keys.zip(columns).map(|(key, (_, leaf))| (key, leaf)).collect();
            Ok(Self { path: path.to_owned(), absolute_path, version, metadata, rows, names, leaves })
        })
    }

    pub fn reopen(self: &Arc<Self>) -> Result<Arc<OpenFile>> {
        guarded(&self.path, || {
            let (file, version) = open_versioned(&self.absolute_path)?;
            if version != self.version {
                return Err(CHANGED.into());
            }
            Ok(Arc::new(OpenFile { of: self.clone(), file: Arc::new(file) }))
        })
    }
}

pub(super) struct OpenFile {
    pub of: Arc<ParquetFile>,
    file: Arc<File>,
}

impl OpenFile {
    /// Runs `decode`. If the file has changed meanwhile, that is the error, whatever the decoder made of it.
    pub fn decode<T>(&self, decode: impl FnOnce() -> Outcome<T>) -> Result<T> {
        let decoded = guarded(&self.of.path, decode);
        match version(&self.file) {
            Ok(version) if version == self.of.version => decoded,
            Ok(_) => Err(unreadable(&self.of.path, CHANGED)),
            Err(cause) => Err(unreadable(&self.of.path, cause)),
        }
    }
}

impl Length for OpenFile {
    fn len(&self) -> u64 {
        self.of.version.0
    }
}

impl ChunkReader for OpenFile {
    type T = BufReader<Cursor>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::with_capacity(HEADER_BYTES, Cursor { file: self.file.clone(), rest: start..self.len() }))
    }

    fn get_bytes(&self, start: u64, len: usize) -> ParquetResult<Bytes> {
        if start.saturating_add(len as u64) > self.len() {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok(positioned::read_new(&self.file, start, len)?.into())
    }
}

pub(super) struct Cursor {
    file: Arc<File>,
    rest: std::ops::Range<u64>,
}

impl Read for Cursor {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = self.rest.end.saturating_sub(self.rest.start).min(bytes.len() as u64);
        positioned::read(&self.file, self.rest.start, &mut bytes[..len as usize])?;
        self.rest.start += len;
        Ok(len as usize)
    }
}

fn open_versioned(path: &Path) -> Outcome<(File, Version)> {
    // Opening a pipe would wait for its writer.
    if !path.metadata()?.is_file() {
        return Err("it is not a regular file".into());
    }
    let file = File::open(path)?;
    let version = version(&file)?;
    Ok((file, version))
}

fn version(file: &File) -> io::Result<Version> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}
