//! CSV files as a source of pieces. Opening detects each file's layout and the columns' types.

mod dialect;
mod layout;
mod names;
mod options;
mod records;
mod rejects;
mod rows;
mod trial;
mod types;

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use yokedb_ir::{DataType, Field, Result};

use self::layout::Layout;
use self::options::Options;
use self::records::BACKSLASH_HINT;
use self::rejects::{Flaw, Reject};
use self::rows::Rows;
use crate::text::blocks::{Block, Blocks, count_lines};
use crate::text::builder::{self, Builder, Reading};
use crate::text::cells::Cell;
use crate::text::evidence::Evidence;
use crate::text::file::TextFile;
use crate::text::source::{Format, Parsed, Sample, TextSource};
use crate::text::{Fault, shown};
use crate::{FileOptions, PieceSource};

pub(crate) fn open(paths: &[PathBuf], options: &FileOptions) -> Result<Arc<dyn PieceSource>> {
    let options = Options::parse(options)?;
    let files: Vec<_> = paths.par_iter().map(|path| TextFile::open(path, &options.text)).collect();
    let files = files.into_iter().collect::<Result<Vec<_>>>()?;
    let (csv, sample) = match Csv::detect(&files, options.clone()) {
        // The first backslash may be far down the file.
        Err(error) if error.hint.as_deref() == Some(BACKSLASH_HINT) && options.escape.is_none() => {
            Csv::detect(&files, Options { escape: Some(Some(b'\\')), ..options }).map_err(|_| error)?
        }
        detected => detected?,
    };
    csv.options.rejects.iter().try_for_each(|tables| rejects::store(&csv, tables))?;
    Ok(Arc::new(TextSource::new(csv, sample)))
}

#[derive(Debug)]
struct Csv {
    options: Options,
    files: Vec<CsvFile>,
    fields: Vec<Field>,
    readings: Vec<Reading>,
    /// For each column, whether no text means NULL in it.
    is_never_null: Vec<bool>,
    /// The types come from a part of the rows.
    is_sampled: bool,
}

#[derive(Debug)]
struct CsvFile {
    text: TextFile,
    layout: Layout,
    /// Which field of a row each of the table's columns is.
    positions: Vec<Option<usize>>,
}

impl Csv {
    fn detect(texts: &[TextFile], options: Options) -> Result<(Self, Sample)> {
        let mut files = layouts(texts, &options)?;
        let names = names::unite(&mut files, &options)?;
        let given = names::given_types(&names, &options)?;
        let mut is_never_null = vec![false; names.len()];
        for name in &options.force_not_null {
            is_never_null[names::position(&names, name, "force_not_null")?] = true;
        }
        let mut csv =
            Self { options, files, fields: Vec::new(), readings: Vec::new(), is_never_null, is_sampled: false };
        let delimiter =
            csv.files.iter().find(|file| file.layout.width > 0).map_or(&[][..], |file| &file.layout.dialect.delimiter);
        // A pipe cannot be read again after a sample has misled.
        let mut sample_rows = csv.options.text.sample_rows.filter(|_| !texts.iter().any(|file| file.input.is_pipe()));
        let (choices, sample) = loop {
            let (evidence, sample) = csv.survey(&given, sample_rows)?;
            let choices = types::choose(&evidence, &given, delimiter, &csv.options);
            if !sample.is_partial || !choices.iter().any(|choice| choice.is_ambiguous) {
                break (choices, sample);
            }
            sample_rows = None;
        };
        for (name, choice) in names.into_iter().zip(choices) {
            if let Some((example, message)) = choice.warning {
                let (name, value, line) = (name.escape_debug(), shown(&example.text), example.line);
                let message = format_args!("the column `{name}` has {value} in line {line}, so it {message}");
                csv.options.text.warn(texts[example.file].path(), message);
            }
            csv.fields.push(Field { name, ty: choice.reading.ty });
            csv.readings.push(choice.reading);
        }
        csv.is_sampled = sample.is_partial;
        Ok((csv, sample))
    }

    fn survey(&self, given: &[Option<DataType>], sample_rows: Option<u64>) -> Result<(Vec<Evidence>, Sample)> {
        let mut evidence = vec![Evidence::new(self.options.kinds); given.len()];
        let mut sample = Sample::default();
        for (index, file) in self.files.iter().enumerate().filter(|(_, file)| file.layout.width > 0) {
            let adds_column =
                file.positions.iter().zip(&evidence).any(|(position, it)| position.is_some() && it.is_unseen());
            if sample.is_full(sample_rows) && !(self.options.text.union_by_name && adds_column) {
                sample.is_partial = true;
                continue;
            }
            let merge = |found: Vec<Evidence>| {
                evidence.iter_mut().zip(found).for_each(|(evidence, found)| evidence.merge(found));
                Ok(())
            };
            let survey = |block: &Block| self.survey_block(index, given, block).map_err(|fault| block.error(fault));
            sample.take(self.blocks(index)?, sample_rows, survey, merge)?;
        }
        Ok((evidence, sample))
    }

    fn survey_block(
        &self,
        index: usize,
        given: &[Option<DataType>],
        block: &Block,
    ) -> Result<(u64, Vec<Evidence>), Fault> {
        let file = &self.files[index];
        let mut evidence = vec![Evidence::new(self.options.kinds); given.len()];
        let mut rows = Rows::new(block, &file.layout, &self.options);
        let (mut count, mut line, mut counted) = (0, block.line_at(0), 0);
        while rows.advance()? {
            count += rows.starts.len() as u64;
            let start = rows.starts[0] as usize;
            line += count_lines(&block.text[std::mem::replace(&mut counted, start)..start]);
            for (column, evidence) in evidence.iter_mut().enumerate() {
                let Some(position) = file.positions[column].filter(|_| given[column] != Some(DataType::Varchar)) else {
                    continue;
                };
                for (cell, &row_start) in rows.column(position).zip(&rows.starts) {
                    let place = || (index, line + count_lines(&block.text[start..row_start as usize]));
                    if self.is_never_null[column] || !rows.value(cell).is_null() {
                        evidence.observe(rows.cells().get(cell), &self.options.text.spelling, place);
                    } else {
                        evidence.has_nulls = true;
                    }
                }
            }
        }
        Ok((count, evidence))
    }

    /// Converts each batch of rows into the builders of the columns that the file has.
    fn convert(
        &self,
        file: &CsvFile,
        rows: &mut Rows,
        columns: &[usize],
        builders: &mut [Builder],
    ) -> Result<u64, Fault> {
        let mut count = 0;
        let has_usual_nulls = self.options.has_usual_nulls();
        while rows.advance()? {
            if self.options.text.ignore_errors && self.readings.iter().any(|reading| reading.is_given) {
                rows.discard(self.misfits(file, rows));
            }
            count += rows.starts.len() as u64;
            for (&column, builder) in columns.iter().zip(&mut *builders) {
                let Some(position) = file.positions[column] else { continue };
                let cells = rows.column(position);
                let converted = if has_usual_nulls && !self.is_never_null[column] {
                    builder.extend(rows.cells(), cells.map(|cell| if cell.len == 0 { Cell::NULL } else { cell }))
                } else {
                    builder.extend(
                        rows.cells(),
                        cells.map(|cell| if self.is_never_null[column] { cell } else { rows.value(cell) }),
                    )
                };
                converted.map_err(|row| self.misfit(rows, column, position, row))?;
            }
        }
        Ok(count)
    }

    /// For each row, its first value that is not of a given type. All columns count, so that each query has the same rows.
    fn misfits(&self, file: &CsvFile, rows: &Rows) -> Vec<Option<Reject>> {
        let mut faults = vec![None; rows.starts.len()];
        for (column, &reading) in
            self.readings.iter().enumerate().filter(|(_, it)| it.is_given && it.ty != DataType::Varchar)
        {
            let Some(position) = file.positions[column] else { continue };
            let mut builder = Builder::new(reading, &self.options.text.spelling);
            for (row, cell) in rows.column(position).enumerate() {
                let cell = if self.is_never_null[column] { cell } else { rows.value(cell) };
                if faults[row].is_none() && builder.extend(rows.cells(), std::iter::once(cell)).is_err() {
                    let fault = self.misfit(rows, column, position, row);
                    faults[row] = Some(Reject { start: fault.position, flaw: Flaw::Cast(position), fault });
                }
            }
        }
        faults
    }

    fn misfit(&self, rows: &Rows, column: usize, position: usize, row: usize) -> Fault {
        let Field { name, ty } = &self.fields[column];
        let value = shown(rows.cells().get(rows.column(position).nth(row).unwrap_or(Cell::NULL)));
        let fault = Fault::new(
            rows.starts[row] as usize,
            format!("{value} is not a value of the {ty} column `{}`", name.escape_debug()),
        );
        match self.readings[column].is_given {
            true => fault.hint("`nullstr`, `dateformat` or `decimal_separator` may explain it; `ignore_errors = true` leaves out such rows"),
            false => fault.late(),
        }
    }
}

/// The first file that is not empty says whether the others have a header.
fn layouts(texts: &[TextFile], options: &Options) -> Result<Vec<CsvFile>> {
    let mut layouts: Vec<Layout> = Vec::new();
    while layouts.len() < texts.len() && layouts.last().is_none_or(|last| last.width == 0) {
        layouts.push(Layout::detect(&texts[layouts.len()], options, None)?);
    }
    let like = layouts.last().filter(|first| !options.text.union_by_name || first.header.is_some());
    let others: Vec<_> = texts[layouts.len()..].par_iter().map(|text| Layout::detect(text, options, like)).collect();
    let files = layouts.into_iter().map(Ok).chain(others).zip(texts);
    files.map(|(layout, text)| Ok(CsvFile { text: text.clone(), layout: layout?, positions: Vec::new() })).collect()
}

impl Format for Csv {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn file(&self, index: usize) -> Option<&TextFile> {
        self.files.get(index).map(|file| &file.text)
    }

    fn blocks(&self, file: usize) -> Result<Blocks> {
        let CsvFile { text, layout, .. } = &self.files[file];
        let (dialect, recovers) = (layout.dialect.clone(), self.options.text.ignore_errors);
        Blocks::new(text, layout.skipped_lines, Box::new(move |text, _| records::cut(text, &dialect, recovers)))
    }

    fn parse(&self, file: usize, columns: &[usize], block: &Block) -> Result<Parsed> {
        let file = &self.files[file];
        let mut builders: Vec<_> =
            columns.iter().map(|&column| Builder::new(self.readings[column], &self.options.text.spelling)).collect();
        let mut rows = Rows::new(block, &file.layout, &self.options);
        let count = if file.layout.width == 0 { Ok(0) } else { self.convert(file, &mut rows, columns, &mut builders) };
        let count = count.map_err(|fault| {
            let may_be_escaped = fault.hint == Some(BACKSLASH_HINT) && self.is_sampled && self.options.escape.is_none();
            block.error(if may_be_escaped { fault.late() } else { fault })
        })?;
        let pieces = columns.iter().zip(builders).map(|(&column, builder)| match file.positions[column] {
            Some(_) => builder.finish(rows.cells()),
            None => builder::nulls(self.fields[column].ty, count as usize),
        });
        Ok(Parsed { rows: count, columns: pieces.collect::<Result<_>>()?, remarks: rows.remarks })
    }
}
