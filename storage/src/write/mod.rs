//! Writes batches to files, in bounded memory. A file takes its name only when all are complete.

mod behind;
mod csv;
mod ipc;
mod json;
mod parquet;
mod partition;
mod repeats;
mod settings;
mod spell;
mod target;
mod text;

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use rayon::prelude::*;
use yokedb_ir::{Cancel, Error, Field, FileFormat, Result, distinct_names};

use self::settings::Settings;
use self::target::Target;
use crate::files::quoted;
use crate::{FileOptions, arrow_schema};

/// More rows than this are not gathered before they are encoded, however much memory there is.
const MAX_PENDING_BYTES: u64 = 128 << 20;

/// Each stays open until the end.
const MAX_PARTITIONS: usize = 10_000;

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// One format's writer.
trait Encoder: Send {
    /// How many rows it likes to take together.
    fn group_rows(&self) -> usize;

    /// No group is empty. It works on the caller's rayon pool.
    fn write(&mut self, groups: &[Vec<RecordBatch>]) -> Outcome<()>;

    fn finish(self: Box<Self>) -> Outcome<()>;
}

/// The target of `COPY ... TO`. If it is dropped before it is finished, nothing has changed.
pub struct FileWriter {
    path: PathBuf,
    settings: Arc<Settings>,
    /// Of the batches that it is given, with distinct names; and the columns of those that the files have.
    schema: SchemaRef,
    written_columns: Vec<usize>,
    /// Where the files of partitions are made.
    scratch_folder: Option<PathBuf>,
    /// By their partitions' folders.
    outputs: BTreeMap<String, Output>,
    pending_bytes: u64,
    max_pending_bytes: u64,
}

impl FileWriter {
    /// It uses about `memory_bytes`.
    pub fn create(
        path: &str,
        format: FileFormat,
        fields: &[Field],
        options: &FileOptions,
        memory_bytes: u64,
    ) -> Result<Self> {
        if path.contains("://") {
            return Err(Error::unsupported(format_args!("writing to a URL ({})", quoted(Path::new(path)))));
        }
        let names = distinct_names(fields.iter().map(|field| field.name.clone()));
        let fields: Vec<_> = names.into_iter().zip(fields).map(|(name, field)| Field { name, ty: field.ty }).collect();
        let settings = Settings::parse(path, format, &fields, options)?;
        let is_written = |column: &usize| settings.writes_partition_columns || !settings.partition_by.contains(column);
        let written_columns: Vec<_> = (0..fields.len()).filter(is_written).collect();
        if written_columns.is_empty() {
            return Err(Error::invalid("PARTITION_BY leaves no column to write")
                .hint("add `WRITE_PARTITION_COLUMNS`".to_owned()));
        }
        let mut writer = Self {
            path: path.into(),
            settings: Arc::new(settings),
            schema: arrow_schema(&fields),
            written_columns,
            scratch_folder: None,
            outputs: BTreeMap::new(),
            pending_bytes: 0,
            max_pending_bytes: (memory_bytes / 3).min(MAX_PENDING_BYTES),
        };
        writer.open().map_err(|cause| unwritable(&writer.path, cause))?;
        Ok(writer)
    }

    /// Whether the path leads to a pipe or a device, which is written directly.
    pub fn is_stream(path: &str) -> bool {
        target::is_stream(Path::new(path))
    }

    /// It only keeps the rows, until the next [`Self::flush`].
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.keep(batch).map_err(|cause| unwritable(&self.path, cause))
    }

    pub fn is_full(&self) -> bool {
        self.pending_bytes >= self.max_pending_bytes
    }

    /// Encodes the rows that it keeps, on the caller's rayon pool. Their writing goes on after it has returned.
    pub fn flush(&mut self) -> Result<()> {
        self.pending_bytes = 0;
        let may_wait = self.outputs.len() == 1;
        let flushed = self.outputs.par_iter_mut().try_for_each(|(_, output)| output.flush(may_wait));
        flushed.map_err(|cause| unwritable(&self.path, cause))
    }

    /// It works on the caller's rayon pool.
    pub fn finish(self) -> Result<()> {
        let path = self.path.clone();
        self.commit().map_err(|cause| unwritable(&path, cause))
    }

    fn open(&mut self) -> Outcome<()> {
        if self.settings.partition_by.is_empty() {
            return self.output(String::new()).map(drop);
        }
        self.scratch_folder = Some(partition::prepare(&self.path, &self.settings)?);
        Ok(())
    }

    fn output(&mut self, folder: String) -> Outcome<&mut Output> {
        let count = self.outputs.len();
        Ok(match self.outputs.entry(folder) {
            Entry::Occupied(known) => known.into_mut(),
            _ if count == MAX_PARTITIONS => {
                return Err(Error::resource(format!("PARTITION_BY makes more than {MAX_PARTITIONS} files")).into());
            }
            Entry::Vacant(new) => {
                let path = match self.scratch_folder {
                    Some(_) => partition::file_in(&self.path.join(new.key()), &self.settings),
                    None => self.path.clone(),
                };
                let target = Target::create(&path, self.scratch_folder.as_deref())?;
                let (file, schema, settings) =
                    (target.sink(), self.schema.project(&self.written_columns)?, self.settings.clone());
                let encoder: Box<dyn Encoder> = match settings.format {
                    FileFormat::Parquet => Box::new(parquet::ParquetEncoder::new(file, &schema, settings)?),
                    FileFormat::Arrow => Box::new(ipc::IpcEncoder::new(file, &schema, settings)?),
                    FileFormat::Csv | FileFormat::Json => Box::new(text::TextEncoder::new(file, &schema, settings)?),
                };
                new.insert(Output { target, encoder, groups: Vec::new(), last_rows: 0 })
            }
        })
    }

    fn keep(&mut self, batch: &RecordBatch) -> Outcome<()> {
        let batch = RecordBatch::try_new(self.schema.clone(), batch.columns().to_vec())?;
        let written = batch.project(&self.written_columns)?;
        self.pending_bytes += written.get_array_memory_size() as u64;
        if self.scratch_folder.is_none() {
            self.output(String::new())?.add(written);
        } else {
            for (folder, rows) in partition::split(&batch, &self.settings)? {
                self.output(folder)?.add(take_record_batch(&written, &rows)?);
            }
        }
        Ok(())
    }

    fn commit(self) -> Outcome<()> {
        let complete = self.outputs.into_par_iter().map(|(folder, mut output)| {
            output.flush(false)?;
            output.encoder.finish()?;
            Ok((folder, output.target))
        });
        let complete = complete.collect::<Outcome<Vec<_>>>()?;
        Cancel::check_current()?;
        if self.scratch_folder.is_some() {
            let folders = complete.iter().map(|(folder, _)| self.path.join(folder));
            folders.chain([self.path.clone()]).try_for_each(std::fs::create_dir_all)?;
        }
        Ok(complete.into_iter().try_for_each(|(_, target)| target.commit())?)
    }
}

/// One file, and the rows that it is still to be given.
struct Output {
    target: Target,
    encoder: Box<dyn Encoder>,
    groups: Vec<Vec<RecordBatch>>,
    /// The rows in the last group, unless it is full.
    last_rows: usize,
}

impl Output {
    fn add(&mut self, mut batch: RecordBatch) {
        let group_rows = self.encoder.group_rows();
        while batch.num_rows() > 0 {
            let rows = batch.num_rows().min(group_rows - self.last_rows);
            match self.groups.last_mut().filter(|_| self.last_rows > 0) {
                Some(last) => last.push(batch.slice(0, rows)),
                None => self.groups.push(vec![batch.slice(0, rows)]),
            }
            self.last_rows = (self.last_rows + rows) % group_rows;
            batch = batch.slice(rows, batch.num_rows() - rows);
        }
    }

    /// If it `may_wait`, a last group that is not full is kept, unless it is the only one.
    fn flush(&mut self, may_wait: bool) -> Outcome<()> {
        let kept = usize::from(may_wait && self.last_rows > 0 && self.groups.len() > 1);
        let groups: Vec<_> = self.groups.drain(..self.groups.len() - kept).collect();
        self.last_rows *= kept;
        self.encoder.write(&groups)
    }
}

/// The engine's own errors pass unchanged. Of a library's, the root cause is told.
fn unwritable(path: &Path, cause: Box<dyn std::error::Error + Send + Sync>) -> Error {
    if let Some(error) = cause.downcast_ref::<Error>() {
        return error.clone();
    }
    let root = std::iter::successors(Some(&*cause as &dyn std::error::Error), |cause| cause.source()).last();
    Error::io(format!("cannot write {}: {}", quoted(path), root.unwrap_or(&*cause)))
}
