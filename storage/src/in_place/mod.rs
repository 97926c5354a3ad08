//! Files as a table that is never loaded. The planner sees counts and samples, and a scan reads a piece at a time.

mod added;
mod backlog;
mod sample;
mod scan;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use yokedb_ir::column::{Bounds, Column, Table};
use yokedb_ir::{Error, Field, Result};

pub(crate) use self::added::Added;
pub use self::backlog::Backlog;
use self::sample::Sample;
pub use self::scan::{Check, FileScan, NextPiece};
use crate::parquet::{Group, ParquetFiles};
use crate::slot::Slot;
use crate::{PieceSource, StoredTable, encode};

#[derive(Debug)]
pub struct FileTable {
    fields: Vec<Field>,
    origins: Vec<Origin>,
    content: Content,
    files: usize,
    partitioned: bool,
    rows: u64,
    samples: Vec<OnceLock<Result<Sample>>>,
}

#[derive(Debug)]
pub(crate) enum Content {
    Parquet(ParquetFiles),
    Sequential(Arc<dyn PieceSource>),
}

#[derive(Debug)]
enum Origin {
    /// A position among the files' own columns.
    Content(usize),
    /// A value for each file.
    Path(Vec<yokedb_ir::Value>),
}

/// What a scan can skip as a whole.
#[derive(Clone, Copy, Debug)]
enum Part {
    Group(Group),
    File(usize),
}

impl Part {
    fn file(self) -> usize {
        match self {
            Self::Group(Group { file, .. }) | Self::File(file) => file,
        }
    }
}

impl FileTable {
    pub(crate) fn new(content: Content, paths: &[PathBuf], added: Added) -> Result<Self> {
        let (mut fields, rows) = match &content {
            Content::Parquet(files) => (files.fields.clone(), files.file_rows().fold(0, u64::saturating_add)),
            Content::Sequential(source) => (source.fields().to_vec(), source.estimated_rows()),
        };
        let mut origins: Vec<_> = (0..fields.len()).map(Origin::Content).collect();
        let partitioned = added.has_partitions();
        added.add_to(&mut fields, &mut origins, paths)?;
        let samples = fields.iter().map(|_| OnceLock::new()).collect();
        Ok(Self { fields, origins, content, files: paths.len(), partitioned, rows, samples })
    }

    /// Whether it is within these limits, with no partitions that a scan could skip.
    pub fn is_small(&self, max_rows: u64, max_bytes: u64) -> bool {
        const GUESSED_VALUE_BYTES: u64 = 32;
        let bytes = || match &self.content {
            Content::Parquet(files) => {
                let row_bytes = |group| (0..files.fields.len()).map(|at| files.row_bytes(group, at)).sum::<f64>();
                files.groups.iter().map(|&group| row_bytes(group) * group.rows as f64).sum::<f64>() as u64
            }
            Content::Sequential(_) => self.rows * self.fields.len() as u64 * GUESSED_VALUE_BYTES,
        };
        self.rows <= max_rows && !(self.partitioned && self.files > 1) && bytes() <= max_bytes
    }

    /// All its rows, if each column can be read by itself when it is first used.
    pub fn by_columns(&self) -> Result<Option<StoredTable>> {
        let Content::Parquet(files) = &self.content else { return Ok(None) };
        let rows = crate::table::check_rows(self.rows)?;
        let slot = |(origin, field): (&Origin, &Field)| match origin {
            Origin::Content(at) => Ok(files.slot(*at)),
            Origin::Path(values) => {
                let counts = values.iter().zip(files.file_rows());
                let pieces =
                    counts.map(|(value, rows)| scan::repeated(field.ty, value, rows)).collect::<Result<Vec<_>>>()?;
                encode::concat(field.ty, &pieces.iter().map(Arc::as_ref).collect::<Vec<_>>()).map(Slot::ready)
            }
        };
        let slots = self.origins.iter().zip(&self.fields).map(slot).collect::<Result<_>>()?;
        StoredTable::new(self.fields.clone(), rows, slots).map(Some)
    }

    /// All its rows.
    pub fn load(self: &Arc<Self>) -> Result<StoredTable> {
        if let Some(table) = self.by_columns()? {
            return Ok(table);
        }
        let all = 0..self.fields.len();
        let readable: Vec<_> = all.clone().filter(|&at| self.refusal(at).is_none()).collect();
        let table = self.head(&readable, u64::MAX)?;
        let slot = |at| match self.refusal(at) {
            Some(refusal) => Ok(Slot::refused(refusal)),
            None => table.column(readable.partition_point(|&other| other < at)).map(Slot::shared),
        };
        StoredTable::new(self.fields.clone(), table.rows(), all.map(slot).collect::<Result<_>>()?)
    }

    /// Whether a column's integers rise or fall along the files, as far as the footers tell.
    pub fn is_clustered(&self, column: usize) -> bool {
        let ends = |part| {
            let Bounds { min, max, .. } = self.bounds(part, column);
            Some((min?.as_int()? as f64, max?.as_int()? as f64))
        };
        let Some(ends) = self.parts().into_iter().map(ends).collect::<Option<Vec<_>>>() else { return false };
        let (min, max) = ends.iter().fold((f64::MAX, f64::MIN), |all, own| (all.0.min(own.0), all.1.max(own.1)));
        // The way along each part and on to the next goes over the whole range only a few times.
        let way: f64 = ends.windows(2).map(|pair| pair[0].1.max(pair[1].1) - pair[0].0.min(pair[1].0)).sum();
        ends.len() > 1 && way <= 4.0 * (max - min) && ends.iter().all(|own| own.1 - own.0 < (max - min) / 2.0)
    }

    /// Whether its types were detected from a sample, which later rows may belie.
    pub fn may_have_late_values(&self) -> bool {
        matches!(self.content, Content::Sequential(_))
    }

    /// As [`PieceSource::confirm`].
    pub fn confirm(&self) -> Result<()> {
        if let Content::Sequential(source) = &self.content { source.confirm() } else { Ok(()) }
    }

    /// Some columns of about so many of the first rows.
    pub fn head(self: &Arc<Self>, columns: &[usize], mut rows: u64) -> Result<StoredTable> {
        let (mut scan, mut chunks) = (self.scan(columns, &|_| true)?, Vec::new());
        while rows > 0
            && let Some(chunk) = scan.next(rows.min(1 << 22), 1 << 28, &|| Ok(()))?
        {
            rows = rows.saturating_sub(chunk.rows);
            chunks.push(chunk);
        }
        crate::Chunk::table(columns.iter().map(|&at| self.fields[at].clone()).collect(), chunks)
    }

    fn parts(&self) -> Vec<Part> {
        match &self.content {
            Content::Parquet(files) => files.groups.iter().copied().map(Part::Group).collect(),
            Content::Sequential(_) => (0..self.files).map(Part::File).collect(),
        }
    }

    fn bounds(&self, part: Part, column: usize) -> Bounds {
        match (&self.origins[column], &self.content, part) {
            (Origin::Path(values), ..) => Bounds::constant(&values[part.file()]),
            (Origin::Content(at), Content::Parquet(files), Part::Group(group)) => files.bounds(group, *at),
            (Origin::Content(_), ..) => Bounds::UNKNOWN,
        }
    }

    fn sampled(&self, column: usize) -> Result<&Sample> {
        // A failure is kept too, or the plan of every piece would read the sample again.
        let sample = self.samples[column].get().unwrap_or_else(|| {
            let sample = Sample::read(self, column);
            self.samples[column].get_or_init(|| sample)
        });
        sample.as_ref().map_err(Error::clone)
    }
}

impl Table for FileTable {
    fn refusal(&self, column: usize) -> Option<Error> {
        match (&self.origins[column], &self.content) {
            (Origin::Path(_), _) => None,
            (&Origin::Content(at), Content::Parquet(files)) => files.refusal(at),
            (&Origin::Content(at), Content::Sequential(source)) => source.refusal(at),
        }
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// An estimate, and never so low that a plan could count on there being one row at most.
    fn rows(&self) -> u64 {
        self.rows.max(2)
    }

    fn column(&self, _: usize) -> Result<Arc<Column>> {
        Err(Error::internal("a file that is read in place was asked for a whole column"))
    }

    fn sample(&self, index: usize) -> Result<Arc<Column>> {
        Ok(self.sampled(index)?.column.clone())
    }

    fn distinct(&self, index: usize) -> Result<f64> {
        Ok(self.sampled(index)?.distinct)
    }

    fn is_unique(&self, _: &[usize]) -> Result<bool> {
        Ok(false)
    }
}
