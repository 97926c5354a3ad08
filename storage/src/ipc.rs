//! Arrow IPC files and streams as a source of pieces.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::{FileReader, StreamReader};
use rayon::prelude::*;
use yokedb_ir::{Cancel, DataType, Error, Field, Result, distinct_names};

use crate::arrow::import;
use crate::arrow::nested::NestedAsJson;
use crate::files::{quoted, unreadable};
use crate::input::{Input, Stored};
use crate::parquet::guard::{Outcome, guarded};
use crate::table::in_column;
use crate::text::builder;
use crate::{FileOptions, PieceReader, PieceSource, StoredTable, encode};

/// For guessing a count of rows.
const BYTES_PER_VALUE: u64 = 8;

/// The first file names the columns; the others must have them too, in any order.
pub(crate) fn open(paths: &[PathBuf], options: &FileOptions) -> Result<Arc<dyn PieceSource>> {
    let (mut union_by_name, mut nested) = (false, None);
    for argument in options.arguments("read_arrow") {
        match argument.name {
            "union_by_name" => union_by_name = argument.flag()?,
            "nested_as_json" => nested = argument.flag()?.then(|| NestedAsJson(options.session.clone())),
            _ => return Err(argument.unknown("union_by_name, nested_as_json and filename")),
        }
    }
    let type_of = |field: &arrow::datatypes::Field| match nested {
        Some(_) if NestedAsJson::takes(field) => Ok(DataType::Json),
        _ => import::type_of(field),
    };
    let files: Vec<_> = paths.par_iter().map(|path| IpcFile::open(Input::open(path, None)?)).collect();
    let files = files.into_iter().collect::<Result<Vec<_>>>()?;
    let mut columns: Vec<(String, Result<DataType>)> = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let first = || quoted(&files[0].input.path);
        for (known, ty) in columns.iter_mut() {
            match (file.position(known).map(|position| type_of(file.schema.field(position))), &*ty) {
                (None, _) if !union_by_name => {
                    let cause = format!("it lacks the column `{}` of {}", known.escape_debug(), first());
                    return Err(unreadable(&file.input.path, cause)
                        .hint("`union_by_name = true` fills it with NULL".to_owned()));
                }
                (Some(Ok(own)), Ok(earlier)) if own != *earlier => {
                    let path = quoted(&file.input.path);
                    *ty = Err(Error::unsupported(format_args!(
                        "a column that is {own} in {path} but {earlier} before it"
                    )));
                }
                (Some(Err(refusal)), Ok(_)) => *ty = Err(refusal),
                _ => {}
            }
        }
        let known = columns.len();
        for (name, field) in file.names.iter().zip(file.schema.fields()).filter(|_| index == 0 || union_by_name) {
            if !columns[..known].iter().any(|(known, _)| known.eq_ignore_ascii_case(name)) {
                columns.push((name.clone(), type_of(field)));
            }
        }
    }
    let field = |(name, ty): &(String, Result<DataType>)| Field {
        name: name.clone(),
        ty: ty.clone().unwrap_or(DataType::Varchar),
    };
    let fields = columns.iter().map(field).collect();
    let refusals = columns.into_iter().map(|(_, ty)| ty.err()).collect();
    Ok(Arc::new(IpcSource(Arc::new(Shared { files, fields, refusals, nested }))))
}

#[derive(Debug)]
struct IpcSource(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    files: Vec<IpcFile>,
    fields: Vec<Field>,
    refusals: Vec<Option<Error>>,
    nested: Option<NestedAsJson>,
}

impl PieceSource for IpcSource {
    fn fields(&self) -> &[Field] {
        &self.0.fields
    }

    fn estimated_rows(&self) -> u64 {
        let rows = |file: &IpcFile| file.input.estimated_bytes() / (BYTES_PER_VALUE * file.names.len().max(1) as u64);
        self.0.files.iter().map(rows).sum()
    }

    fn refusal(&self, column: usize) -> Option<Error> {
        self.0.refusals[column].clone().map(|error| in_column(&self.0.fields[column].name, error))
    }

    fn read_files(&self, files: Range<usize>, columns: &[usize]) -> Result<Box<dyn PieceReader>> {
        Ok(Box::new(IpcReader { shared: self.0.clone(), columns: columns.to_vec(), files, pass: None }))
    }
}

#[derive(Debug)]
struct IpcFile {
    input: Input,
    /// It has a footer, which says where each batch is.
    is_indexed: bool,
    schema: SchemaRef,
    names: Vec<String>,
}

impl IpcFile {
    fn open(input: Input) -> Result<Self> {
        let (is_indexed, schema) = guarded(&input.path, || {
            let mut magic = Vec::new();
            input.read()?.take(6).read_to_end(&mut magic)?;
            match &magic[..] {
                b"ARROW1" if input.is_compressed() => Err("an Arrow file cannot be read through gzip or zstd".into()),
                b"ARROW1" => match FileReader::try_new(input.stored()?, None) {
                    Ok(reader) => Ok((true, reader.schema())),
                    Err(error) => Err(format!("it is cut short or damaged ({error})").into()),
                },
                [b'F', b'E', b'A', b'1', ..] => Err(Error::unsupported("version 1 of the Feather format").into()),
                [0xff, 0xff, 0xff, 0xff, ..] => {
                    Ok((false, StreamReader::try_new(Unending(input.read()?), None)?.schema()))
                }
                _ => Err("it does not start as an Arrow file or stream does".into()),
            }
        })?;
        if schema.fields().is_empty() {
            return Err(unreadable(&input.path, "it has no columns"));
        }
        let names = distinct_names(schema.fields().iter().map(|field| field.name().clone()));
        Ok(Self { input, is_indexed, schema, names })
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own.eq_ignore_ascii_case(name))
    }
}

struct IpcReader {
    shared: Arc<Shared>,
    columns: Vec<usize>,
    /// Those that are left.
    files: Range<usize>,
    pass: Option<Pass>,
}

impl PieceReader for IpcReader {
    fn next(&mut self, rows: u64, bytes: u64) -> Result<Option<StoredTable>> {
        let Shared { files, fields, refusals, nested } = &*self.shared;
        while let Some(file) = files.get(self.files.start).filter(|_| !self.files.is_empty()) {
            let position = |&column: &usize| file.position(&fields[column].name).filter(|_| refusals[column].is_none());
            let positions: Vec<_> = self.columns.iter().map(position).collect();
            let mut projection: Vec<_> = positions.iter().flatten().copied().collect();
            projection.sort_unstable();
            let pass = match &mut self.pass {
                Some(pass) => pass,
                none => none.insert(guarded(&file.input.path, || Pass::new(file, &projection))?),
            };
            // The batches, their pieces and the joined columns are all held at once.
            let batches = pass.take(file, &projection, rows, bytes / 3)?;
            if batches.is_empty() {
                (self.files.start, self.pass) = (self.files.start + 1, None);
                continue;
            }
            let rows = batches.iter().map(RecordBatch::num_rows).sum::<usize>();
            let wanted = self.columns.iter().map(|&column| fields[column].clone()).collect();
            let table = StoredTable::encode(wanted, rows as u64, |index, ty| {
                refusals[self.columns[index]].clone().map_or(Ok(()), Err)?;
                let Some(position) = positions[index] else { return Ok(vec![builder::nulls(ty, rows)?]) };
                let arrays =
                    batches.par_iter().map(|batch| batch.column(projection.partition_point(|&it| it < position)));
                let field = file.schema.field(position);
                let nested = nested.as_ref().filter(|_| NestedAsJson::takes(field));
                let piece =
                    |array: &ArrayRef| nested.map_or_else(|| import::piece(ty, array), |it| it.piece(field, array));
                arrays.map(|array| guarded(&file.input.path, || Ok(piece(array)?))).collect()
            });
            return table.map(Some);
        }
        Ok(None)
    }
}

/// One pass over a file's batches.
struct Pass {
    decoder: Decoder,
    /// Decoded, and not yet taken.
    pending: VecDeque<RecordBatch>,
    /// The size of the batch that the first of those is from, for each row and in all.
    row_bytes: u64,
    batch_bytes: u64,
}

enum Decoder {
    /// A reader for each batch that is decoded at once.
    File {
        readers: Vec<FileReader<Stored>>,
        next: usize,
    },
    Stream(Box<StreamReader<StreamBytes>>),
}

type StreamBytes = Unending<BufReader<Box<dyn Read + Send>>>;

impl Pass {
    fn new(file: &IpcFile, projection: &[usize]) -> Outcome<Self> {
        let projection = Some(projection.to_vec());
        let decoder = match file.is_indexed {
            true => Decoder::File { readers: vec![FileReader::try_new(file.input.stored()?, projection)?], next: 0 },
            false => Decoder::Stream(Box::new(StreamReader::try_new(
                Unending(BufReader::new(file.input.read()?)),
                projection,
            )?)),
        };
        Ok(Self { decoder, pending: VecDeque::new(), row_bytes: 1, batch_bytes: u64::MAX })
    }

    /// The next rows, in batches that are no longer than a piece; none at the end.
    fn take(
        &mut self,
        file: &IpcFile,
        projection: &[usize],
        mut rows: u64,
        mut bytes: u64,
    ) -> Result<Vec<RecordBatch>> {
        let mut taken = Vec::new();
        while taken.is_empty() || (rows > 0 && bytes > 0) {
            Cancel::check_current()?;
            let Some(batch) = self.pending.pop_front() else {
                let at_once = bytes.min(rows.saturating_mul(self.row_bytes)) / self.batch_bytes;
                let batches =
                    self.decode(file, projection, (at_once as usize).clamp(1, rayon::current_num_threads()))?;
                let Some(first) = batches.first() else { break };
                let sizes = first.columns().iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0));
                self.batch_bytes = sizes.sum::<usize>().max(1) as u64;
                self.row_bytes = self.batch_bytes.div_ceil(first.num_rows().max(1) as u64);
                self.pending.extend(batches.into_iter().filter(|batch| batch.num_rows() > 0));
                continue;
            };
            let len =
                rows.min(bytes / self.row_bytes).clamp(1, batch.num_rows().min(encode::PIECE_ROWS) as u64) as usize;
            if len < batch.num_rows() {
                self.pending.push_front(batch.slice(len, batch.num_rows() - len));
            }
            taken.push(batch.slice(0, len));
            (rows, bytes) = (rows.saturating_sub(len as u64), bytes.saturating_sub(len as u64 * self.row_bytes));
        }
        Ok(taken)
    }

    /// Up to `count` batches; none at the end.
    fn decode(&mut self, file: &IpcFile, projection: &[usize], count: usize) -> Result<Vec<RecordBatch>> {
        let path = &file.input.path;
        let batches = match &mut self.decoder {
            Decoder::Stream(reader) => Vec::from_iter(guarded(path, || Ok(reader.next().transpose()?))?),
            Decoder::File { readers, next } => {
                let count = count.min(readers[0].num_batches() - *next);
                while readers.len() < count {
                    readers.push(guarded(path, || {
                        Ok(FileReader::try_new(file.input.stored()?, Some(projection.to_vec()))?)
                    })?);
                }
                let first = std::mem::replace(next, *next + count);
                let decode = |(offset, reader): (usize, &mut FileReader<Stored>)| {
                    guarded(path, || {
                        reader.set_index(first + offset)?;
                        Ok(reader.next().ok_or("a batch is missing")??)
                    })
                };
                readers[..count].par_iter_mut().enumerate().map(decode).collect::<Result<_>>()?
            }
        };
        match batches.iter().any(|batch| batch.num_rows() as u64 > yokedb_ir::column::MAX_ROWS) {
            true => Err(unreadable(path, "a batch has an impossible count of rows")),
            false => Ok(batches),
        }
    }
}

/// A stream ends with a marker. The decoder would take the end of the file for one, and so lose rows silently.
struct Unending<R>(R);

impl<R: Read> Read for Unending<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Ok(0) if !buffer.is_empty() => Err(io::Error::other("it is cut short")),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(io::Error::other("it is cut short")),
            result => result,
        }
    }
}
