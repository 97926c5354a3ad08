//! Parquet files as a table. Opening reads the footers; a column is then decoded whole, or a row group at a time.

mod bounds;
mod chunk;
mod direct;
mod file;
mod footer;
mod group;
pub(crate) mod guard;
mod runs;
mod schema;

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use yokedb_ir::column::Column;
use yokedb_ir::{Cancel, DataType, Error, ErrorKind, Field, Result};

use self::chunk::ChunkReader;
use self::file::ParquetFile;
pub(crate) use self::group::{Group, GroupReader};
use self::schema::Leaf;
use crate::arrow::nested::NestedAsJson;
use crate::files::{quoted, unreadable};
use crate::slot::Slot;
use crate::table::in_column;
use crate::{FileOptions, encode};

#[derive(Debug)]
pub(crate) struct ParquetFiles {
    pub fields: Vec<Field>,
    /// Those that have rows, in order.
    pub groups: Vec<Group>,
    files: Vec<Arc<ParquetFile>>,
    /// Each column, or why its type is refused.
    columns: Vec<Result<Arc<ParquetColumn>>>,
}

impl ParquetFiles {
    /// The first file names the columns; the others must have them too, in any order.
    pub fn open(paths: &[PathBuf], options: &FileOptions) -> Result<Self> {
        let mut nested = None;
        for argument in options.arguments("read_parquet") {
            match argument.name {
                "nested_as_json" => nested = argument.flag()?.then(|| NestedAsJson(options.session.clone())),
                _ => return Err(argument.unknown("nested_as_json, hive_partitioning and filename")),
            }
        }
        let files: Vec<_> =
            paths.par_iter().map(|path| ParquetFile::open(path, nested.as_ref()).map(Arc::new)).collect();
        let files = files.into_iter().collect::<Result<Vec<_>>>()?;
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for name in &files[0].names {
            let key = name.to_ascii_lowercase();
            let sources = files.iter().map(|file| match file.leaves.get(&key) {
                Some(leaf) => Ok((file.clone(), leaf.clone()?)),
                None => Err(unreadable(&file.path, format_args!("it lacks a column of {}", quoted(&files[0].path)))),
            });
            let column = sources.collect::<Result<Vec<_>>>().and_then(ParquetColumn::new);
            fields
                .push(Field { name: name.clone(), ty: column.as_ref().map_or(DataType::Varchar, |column| column.ty) });
            columns.push(match column {
                Err(error) if error.kind != ErrorKind::Unsupported => return Err(in_column(name, error)),
                column => column.map(Arc::new),
            });
        }
        let groups = files.iter().enumerate().flat_map(|(file, it)| {
            let counts = it.metadata.row_groups().iter().map(|group| group.num_rows() as u64).enumerate();
            counts.filter(|&(_, rows)| rows > 0).map(move |(index, rows)| Group { file, index, rows })
        });
        Ok(Self { fields, groups: groups.collect(), files, columns })
    }

    pub fn file_rows(&self) -> impl Iterator<Item = u64> {
        self.files.iter().map(|file| file.rows)
    }

    /// A column that is read whole at its first use.
    pub fn slot(&self, column: usize) -> Slot {
        self.columns[column].clone().map_or_else(Slot::refused, Slot::file)
    }

    pub fn refusal(&self, column: usize) -> Option<Error> {
        self.columns[column].as_ref().err().cloned()
    }

    fn column(&self, at: usize) -> Result<&ParquetColumn> {
        self.columns[at].as_deref().map_err(|error| in_column(&self.fields[at].name, error.clone()))
    }
}

/// One column across all the files.
#[derive(Debug)]
pub(crate) struct ParquetColumn {
    ty: DataType,
    sources: Vec<(Arc<ParquetFile>, Leaf)>,
}

impl ParquetColumn {
    fn new(sources: Vec<(Arc<ParquetFile>, Leaf)>) -> Result<Self> {
        let (first, ty) = (&sources[0].0, sources[0].1.ty);
        // Integers of another width are read as the first file's type, and checked against its range.
        let readable = |other: DataType| other == ty || (other.is_integer() && ty.is_integer());
        if let Some((file, leaf)) = sources.iter().find(|(_, leaf)| !readable(leaf.ty)) {
            let (first, other) = (quoted(&first.path), quoted(&file.path));
            return Err(Error::unsupported(format_args!(
                "a column that is {ty} in {first} but {} in {other}",
                leaf.ty
            )));
        }
        Ok(Self { ty, sources })
    }

    pub fn row_groups(&self) -> usize {
        self.sources.iter().map(|(file, _)| file.metadata.num_row_groups()).sum()
    }

    pub fn read(&self) -> Result<Column> {
        let chunks: Vec<_> = (self.sources.iter())
            .flat_map(|(file, leaf)| (0..file.metadata.num_row_groups()).map(move |group| (file, leaf, group)))
            .collect();
        let check = Cancel::check_current;
        let meter = yokedb_ir::Meter::current();
        let pieces = chunks.into_par_iter().with_max_len(1).map(|(file, leaf, group)| {
            let file = file.reopen()?;
            file.decode(|| ChunkReader::new(file.clone(), leaf, group, self.ty).read(usize::MAX, &check))
        });
        let pieces = pieces.inspect(|_| meter.advance(1)).collect::<Result<Vec<_>>>()?;
        check()?;
        encode::concat(self.ty, &pieces.iter().flatten().collect::<Vec<_>>())
    }
}
