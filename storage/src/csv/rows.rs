//! The rows of a block, a few at a time, so that their cells stay in the cache until they are converted.

use super::layout::Layout;
use super::options::Options;
use super::records::{Line, Misquote, Records};
use super::rejects::{Flaw, Reject};
use crate::text::Fault;
use crate::text::blocks::Block;
use crate::text::cells::{Cell, Cells};
use crate::text::source::Remarks;

const BATCH_CELLS: usize = 2048;
const MIN_BATCH_ROWS: usize = 16;

const SKIPPED: &str = "left out, as `ignore_errors` asks";
const COMMENT: &str = "left out as a comment; `comment = '#'` or `comment = ''` settles it";
const ONLY_DELIMITERS: &str = "only delimiters, which are read as a row of NULLs";
const SHORTENED: &str = "fields beyond the last column are left out, as `strict_mode = false` asks";

pub(super) struct Rows<'a> {
    block: &'a Block<'a>,
    layout: &'a Layout,
    options: &'a Options,
    records: Records<'a>,
    /// Row after row.
    fields: Vec<Cell>,
    /// Where each row of the batch starts.
    pub starts: Vec<u32>,
    pub remarks: Remarks,
    /// The rows that were left out, if they are wanted.
    pub rejects: Option<Vec<Reject>>,
}

impl<'a> Rows<'a> {
    pub fn new(block: &'a Block<'a>, layout: &'a Layout, options: &'a Options) -> Self {
        let records = Records::new(&block.text, &layout.dialect, 0);
        Self {
            block,
            layout,
            options,
            records,
            fields: Vec::new(),
            starts: Vec::new(),
            remarks: Remarks::default(),
            rejects: None,
        }
    }

    pub fn cells(&self) -> &Cells<'a> {
        &self.records.cells
    }

    /// Goes on to the next batch, if there is one.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        self.fields.clear();
        self.starts.clear();
        let width = self.layout.width;
        let max_rows = (BATCH_CELLS / width).max(MIN_BATCH_ROWS);
        while self.starts.len() < max_rows && !self.records.is_done() {
            let (start, first) = (self.records.position, self.fields.len());
            let line = self.records.read(&mut self.fields);
            let is_usual = line == Ok(Line::Record)
                && self.fields.len() - first == width
                && self.records.position - start > width + 1;
            if is_usual || self.repair(line, start, first)? {
                self.starts.push(start as u32);
            } else {
                self.fields.truncate(first);
            }
        }
        Ok(!self.starts.is_empty())
    }

    /// One field of each row.
    #[inline]
    pub fn column(&self, position: usize) -> impl ExactSizeIterator<Item = Cell> {
        self.fields.chunks_exact(self.layout.width).map(move |row| row[position])
    }

    /// The cell, or [`Cell::NULL`] if its text means that.
    #[inline]
    pub fn value(&self, cell: Cell) -> Cell {
        if self.options.is_null(self.cells(), cell, self.layout.dialect.quote) { Cell::NULL } else { cell }
    }

    /// Leaves out the rows of the batch that have a fault.
    pub fn discard(&mut self, faults: Vec<Option<Reject>>) {
        let mut cells = faults.iter().flat_map(|fault| std::iter::repeat_n(fault.is_none(), self.layout.width));
        self.fields.retain(|_| cells.next() == Some(true));
        let mut rows = faults.iter();
        self.starts.retain(|_| rows.next().is_some_and(Option::is_none));
        faults.into_iter().flatten().for_each(|reject| self.skip(reject));
    }

    /// Makes the fields from `first` on a row, or tells that the line is none.
    #[cold]
    fn repair(&mut self, line: Result<Line, Misquote>, start: usize, first: usize) -> Result<bool, Fault> {
        let (width, found) = (self.layout.width, self.fields.len() - first);
        let text = &self.block.text[start..self.records.position];
        let surplus = self.fields.get(first + width..).unwrap_or_default();
        let (flaw, fault) = match line {
            Err(misquote) => (Flaw::Quote, misquote.fault(&self.block.text)),
            Ok(Line::Comment) => {
                if self.options.comment.is_none() {
                    self.remark(COMMENT, start);
                }
                return Ok(false);
            }
            Ok(Line::Blank) if width == 1 => {
                self.fields.push(Cell::new(start, start));
                return Ok(true);
            }
            Ok(_) if found <= 1 && width > 1 && text.trim_ascii().is_empty() => return Ok(false),
            Ok(_) if found < width && self.options.null_padding => {
                self.fields.resize(first + width, Cell::NULL);
                return Ok(true);
            }
            // Some programs end each row with a delimiter, but not the header.
            Ok(_) if found >= width && (surplus.iter().all(|cell| cell.len == 0) || !self.options.is_strict) => {
                if surplus.iter().any(|cell| cell.len > 0) {
                    self.remark(SHORTENED, start);
                } else if width > 1 && self.fields[first..].iter().all(|cell| cell.len == 0) {
                    self.remark(ONLY_DELIMITERS, start);
                }
                self.fields.truncate(first + width);
                return Ok(true);
            }
            Ok(_) => (Flaw::Width(found), self.wrong_width(start, found)),
        };
        if !self.options.text.ignore_errors {
            return Err(fault);
        }
        self.skip(Reject { start, flaw, fault });
        Ok(false)
    }

    fn wrong_width(&self, start: usize, found: usize) -> Fault {
        let (width, delimiter) = (self.layout.width, crate::text::shown(&self.layout.dialect.delimiter));
        let plural = if found == 1 { "" } else { "s" };
        let is_cut =
            self.block.is_last && self.records.is_done() && !matches!(self.block.text.last(), Some(b'\n' | b'\r'));
        let suspicion = if is_cut && found < width { "; is the file cut short?" } else { "" };
        let cause = format!("{found} field{plural} split by {delimiter}, but the table has {width} columns{suspicion}");
        Fault::new(start, cause).hint(match found < width {
            true => "`null_padding = true` fills short rows, `ignore_errors = true` leaves them out, and `skip` passes over titles",
            false => "`ignore_errors = true` leaves out such rows, and `skip` passes over titles; or is `delim` or `quote` needed?",
        })
    }

    fn skip(&mut self, reject: Reject) {
        let fault = &reject.fault;
        self.remarks.add(SKIPPED, 1, || format!("line {} ({})", self.block.line_at(fault.position), fault.cause));
        if let Some(rejects) = &mut self.rejects {
            rejects.push(reject);
        }
    }

    fn remark(&mut self, fate: &'static str, position: usize) {
        self.remarks.add(fate, 1, || format!("line {}", self.block.line_at(position)));
    }
}
