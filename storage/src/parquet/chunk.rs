//! Decodes one column of one row group into pieces. Memory grows with the rows that are really there, whatever the
//! footer claims.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType as ArrowType, Fields};
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use yokedb_ir::DataType;
use yokedb_ir::column::Column;

use super::direct::{Direct, Form};
use super::file::OpenFile;
use super::guard::Outcome;
use super::schema::Leaf;
use crate::arrow::import;
use crate::encode::PIECE_ROWS;

/// Reads a chunk's rows in order, any number at a time.
pub(super) struct ChunkReader {
    file: Arc<OpenFile>,
    leaf: Leaf,
    group: usize,
    ty: DataType,
    rows: usize,
    rows_read: usize,
    decoder: Option<Decoder>,
}

enum Decoder {
    Direct(Direct),
    /// With what is left of its last batch.
    Arrow(ParquetRecordBatchReader, Option<ArrayRef>),
}

impl ChunkReader {
    pub fn new(file: Arc<OpenFile>, leaf: &Leaf, group: usize, ty: DataType) -> Self {
        let rows = file.of.metadata.row_group(group).num_rows() as usize;
        Self { file, leaf: leaf.clone(), group, ty, rows, rows_read: 0, decoder: None }
    }

    /// The next `rows` rows, or all that are left. It calls `check` before each piece.
    pub fn read(&mut self, rows: usize, check: &dyn Fn() -> yokedb_ir::Result<()>) -> Outcome<Vec<Column>> {
        let (end, mut pieces) = (self.rows.min(self.rows_read.saturating_add(rows)), Vec::new());
        while self.rows_read < end {
            check()?;
            let piece = self.piece((end - self.rows_read).min(PIECE_ROWS))?;
            self.rows_read += piece.rows as usize;
            pieces.push(piece);
        }
        let has_more = match self.decoder.take_if(|_| self.rows_read == self.rows) {
            Some(Decoder::Direct(mut direct)) => direct.has_more(),
            Some(Decoder::Arrow(mut batches, rest)) => rest.is_some() || batches.next().is_some(),
            None => false,
        };
        if has_more { Err(self.miscounted()) } else { Ok(pieces) }
    }

    fn piece(&mut self, most: usize) -> Outcome<Column> {
        loop {
            self.decoder = Some(match &mut self.decoder {
                None => match Form::of(&self.leaf, self.chunk(), self.ty).filter(|_| self.leaf.nested.is_none()) {
                    Some(form) => {
                        let nullable = self.chunk().column_descr().max_def_level() > 0;
                        Decoder::Direct(Direct::new(self.pages(self.chunk())?, form, self.ty, nullable))
                    }
                    None => self.general_decoder(most)?,
                },
                Some(Decoder::Direct(direct)) => match direct.next(most)? {
                    Some(piece) => return Ok(piece),
                    None => self.general_decoder(most)?,
                },
                Some(Decoder::Arrow(batches, rest)) => {
                    let Some(array) = next_rows(batches, rest, most)? else { return Err(self.miscounted()) };
                    return Ok(match &self.leaf.nested {
                        Some(nested) => nested.piece(&self.leaf.decoded, &array)?,
                        None => import::piece(self.ty, &array)?,
                    });
                }
            });
        }
    }

    /// One that is at the first unread row.
    fn general_decoder(&self, batch_rows: usize) -> Outcome<Decoder> {
        let mut field = self.leaf.decoded.clone();
        if self.ty == DataType::Varchar && is_all_dictionary(self.chunk()) {
            field.set_data_type(ArrowType::Dictionary(Box::new(ArrowType::Int32), Box::new(ArrowType::Utf8)));
        }
        let fields = Fields::from(vec![field]);
        let levels = parquet_to_arrow_field_levels(&self.leaf.schema, ProjectionMask::all(), Some(&fields))?;
        let metadata = &self.file.of.metadata;
        let group = metadata.row_group(self.group);
        let chunks = group.columns().iter().skip(self.leaf.index).take(self.leaf.schema.num_columns());
        let pages = chunks.map(|chunk| self.pages(chunk).map(Some)).collect::<Outcome<_>>()?;
        let source = OneChunk { metadata, group, pages: Mutex::new(pages) };
        let mut batches = ParquetRecordBatchReader::try_new_with_row_groups(&levels, &source, batch_rows, None)?;
        let (mut rest, mut skip) = (None, self.rows_read);
        while skip > 0 {
            skip -= next_rows(&mut batches, &mut rest, skip)?.ok_or_else(|| self.miscounted())?.len();
        }
        Ok(Decoder::Arrow(batches, rest))
    }

    fn chunk(&self) -> &ColumnChunkMetaData {
        self.file.of.metadata.row_group(self.group).column(self.leaf.index)
    }

    fn pages(&self, chunk: &ColumnChunkMetaData) -> Outcome<Box<dyn PageReader>> {
        // Some writers say 0 where there is no dictionary.
        let mended = (chunk.dictionary_page_offset() == Some(0))
            .then(|| chunk.clone().into_builder().set_dictionary_page_offset(None).build());
        let mended = mended.transpose()?;
        let chunk = mended.as_ref().unwrap_or(chunk);
        let (start, len) = chunk.byte_range();
        if chunk.file_path().is_some_and(|path| !path.is_empty()) || start.saturating_add(len) > self.file.of.version.0
        {
            return Err("a column's data lies outside the file".into());
        }
        Ok(Box::new(CheckedPages(SerializedPageReader::new(self.file.clone(), chunk, self.rows, None)?)))
    }

    fn miscounted(&self) -> Box<dyn std::error::Error> {
        format!("a column does not have the {} rows of its row group", self.rows).into()
    }
}

fn next_rows(
    batches: &mut ParquetRecordBatchReader,
    rest: &mut Option<ArrayRef>,
    most: usize,
) -> Outcome<Option<ArrayRef>> {
    if rest.is_none() {
        *rest = batches.next().transpose()?.map(|batch| batch.column(0).clone());
    }
    let Some(array) = rest.take().filter(|array| !array.is_empty()) else { return Ok(None) };
    *rest = (array.len() > most).then(|| array.slice(most, array.len() - most));
    Ok(Some(array.slice(0, most.min(array.len()))))
}

/// A guess that decides only speed: either kind of page can be decoded either way.
fn is_all_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    let coded = |encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    match chunk.page_encoding_stats_mask() {
        Some(data_pages) => data_pages.encodings().all(coded),
        None => chunk.encodings().any(coded),
    }
}

/// Presents one column's chunks as a whole file with one column.
struct OneChunk<'a> {
    metadata: &'a ParquetMetaData,
    group: &'a RowGroupMetaData,
    pages: Mutex<Vec<Option<Box<dyn PageReader>>>>,
}

impl RowGroups for OneChunk<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, index: usize) -> ParquetResult<Box<dyn PageIterator>> {
        Ok(Box::new(OneReader(self.pages.lock().get_mut(index).and_then(Option::take))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneReader(Option<Box<dyn PageReader>>);

impl Iterator for OneReader {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneReader {}

/// Stops a dictionary page that claims more values than it could hold, before room is made for them.
struct CheckedPages(SerializedPageReader<OpenFile>);

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        match self.0.get_next_page()? {
            Some(Page::DictionaryPage { buf, num_values, .. }) if num_values as usize > 8 * buf.len() => {
                Err(ParquetError::General("a dictionary page is too short for its values".to_owned()))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.0.skip_next_page()
    }
}

impl Iterator for CheckedPages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
