//! From paths and globs to a table.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use yokedb_ir::{Error, FileFormat, Result};

use crate::in_place::{Added, Content};
use crate::parquet::ParquetFiles;
use crate::{FileOptions, FileTable, csv, ipc, json};

/// Opens paths or globs as one table. Unknown options are refused by name.
pub fn open_files(format: FileFormat, patterns: &[String], options: &FileOptions) -> Result<FileTable> {
    let mut paths = Vec::new();
    for pattern in patterns {
        paths.extend(expand(pattern)?);
    }
    if paths.is_empty() {
        return Err(Error::invalid("the list of files is empty"));
    }
    let mut options = options.clone();
    let added = Added::new(&paths, &mut options)?;
    let content = match format {
        FileFormat::Csv => Content::Sequential(csv::open(&paths, &options)?),
        FileFormat::Json => Content::Sequential(json::open(&paths, &options)?),
        FileFormat::Arrow => Content::Sequential(ipc::open(&paths, &options)?),
        FileFormat::Parquet => Content::Parquet(ParquetFiles::open(&paths, &options)?),
    };
    FileTable::new(content, &paths, added)
}

#[cfg(test)]
pub(crate) fn read_files(format: FileFormat, patterns: &[String], options: &FileOptions) -> Result<crate::StoredTable> {
    std::sync::Arc::new(open_files(format, patterns, options)?).load()
}

fn expand(pattern: &str) -> Result<Vec<PathBuf>> {
    let path = Path::new(pattern);
    if pattern.contains("://") && !path.exists() {
        return Err(Error::unsupported(format_args!("reading from a URL ({})", quoted(path))));
    }
    if !pattern.contains(['*', '?', '[']) || path.exists() {
        return Ok(vec![path.to_owned()]);
    }
    let matches = glob::glob(pattern).map_err(|error| unreadable(path, error))?;
    let mut paths = matches.collect::<Result<Vec<_>, _>>().map_err(|error| unreadable(path, error))?;
    paths.retain(|path| !path.is_dir());
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    if paths.is_empty() {
        return Err(Error::io(format!("no file matches {}", quoted(path))));
    }
    Ok(paths)
}

pub(crate) fn unreadable(path: &Path, cause: impl Display) -> Error {
    let cause: String = cause.to_string().chars().map(|c| if c.is_control() { ' ' } else { c }).take(500).collect();
    Error::io(format!("cannot read {}: {cause}", quoted(path)))
}

pub(crate) fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace(char::is_control, "\u{fffd}"))
}
