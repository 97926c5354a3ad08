//! What the readers and writers of files are told about the statement that they work for.

use std::sync::Arc;

use parking_lot::Mutex;
use yokedb_frontend::FileRequest;
use yokedb_ir::{DataType, Error, ErrorKind, FileFormat, FileOption, Result, Value, Warnings, Zone};
use yokedb_storage::{FileOptions, Session, StoredTable};

/// What `store_rejects` has found: the names of temporary tables, and rows for them.
pub type Rejects = Vec<(String, StoredTable)>;

/// One attempt at a statement.
#[derive(Clone, Debug, Default)]
pub struct Attempt {
    /// Types are detected from all rows of a file, because in the first attempt a sample misled.
    pub is_second: bool,
    pub rejects: Arc<Mutex<Rejects>>,
}

impl Attempt {
    /// Makes a second attempt if the first met a value that did not fit the type which was detected for it.
    pub fn at_most_two<T>(work: impl Fn(Self) -> Result<T>) -> Result<T> {
        let attempt = |is_second| work(Self { is_second, ..Self::default() });
        match attempt(false) {
            Err(error) if yokedb_storage::is_late_value(&error) => attempt(true),
            result => result,
        }
        .map_err(explain)
    }

    pub fn options(&self, named: &[(String, FileOption)], zone: Zone) -> FileOptions {
        let session = Arc::new(Statement { zone, rejects: self.rejects.clone() });
        FileOptions { named: named.to_vec(), whole: self.is_second, session }
    }
}

/// A failed statement has no rows to carry its warnings. But that a column was read as text may be why it failed.
fn explain(error: Error) -> Error {
    const MAX_WARNINGS: usize = 3;
    if !matches!(error.kind, ErrorKind::Invalid | ErrorKind::Execution | ErrorKind::Unsupported) {
        return error;
    }
    let lines: Vec<_> =
        error.hint.iter().cloned().chain(Warnings::current().to_vec().into_iter().take(MAX_WARNINGS)).collect();
    error.hint((!lines.is_empty()).then(|| lines.join("; ")))
}

pub fn format_of(FileRequest { paths, format, .. }: &FileRequest) -> Result<FileFormat> {
    format.or_else(|| FileFormat::of_path(&paths[0])).ok_or_else(|| {
        Error::invalid(format!("the name of `{}` does not say what its format is", paths[0]))
            .hint("read it with `read_csv(...)`, `read_parquet(...)`, `read_json(...)` or `read_arrow(...)`".to_owned())
    })
}

#[derive(Debug)]
struct Statement {
    zone: Zone,
    rejects: Arc<Mutex<Rejects>>,
}

impl Session for Statement {
    fn parse(&self, text: &str, ty: DataType) -> Result<Value> {
        let ty = if ty.zone().is_some() { self.zone.enter(|| ty.in_session()) } else { ty };
        yokedb_functions::cast(&text.into(), DataType::Varchar, ty)
    }

    fn format(&self, value: &Value, ty: DataType) -> String {
        yokedb_functions::format(value, ty)
    }

    fn append(&self, table: &str, rows: StoredTable) {
        self.rejects.lock().push((table.to_owned(), rows));
    }
}
