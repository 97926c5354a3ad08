//! `store_rejects`: the rows that are left out, as tables in DuckDB's form.
//!
//! They are found by a pass of their own when the files are opened, so they do not depend on what a query reads.

use std::sync::atomic::{AtomicU64, Ordering};

use yokedb_ir::DataType::{self, Boolean, UBigInt, UInteger, Varchar};
use yokedb_ir::{Field, Result, Value};

use super::records::Records;
use super::rows::Rows;
use super::{Csv, CsvFile};
use crate::StoredTable;
use crate::text::Fault;
use crate::text::blocks::{Block, count_lines};
use crate::text::source::Format;

const WAVE_BYTES: u64 = 32 << 20;

static SCANS: AtomicU64 = AtomicU64::new(0);

const ERRORS: [(&str, DataType); 10] = [
    ("scan_id", UBigInt),
    ("file_id", UBigInt),
    ("line", UBigInt),
    ("line_byte_position", UBigInt),
    ("byte_position", UBigInt),
    ("column_idx", UBigInt),
    ("column_name", Varchar),
    ("error_type", Varchar),
    ("csv_line", Varchar),
    ("error_message", Varchar),
];

const FILES: [(&str, DataType); 13] = [
    ("scan_id", UBigInt),
    ("file_id", UBigInt),
    ("file_path", Varchar),
    ("delimiter", Varchar),
    ("quote", Varchar),
    ("escape", Varchar),
    ("newline_delimiter", Varchar),
    ("skip_rows", UInteger),
    ("has_header", Boolean),
    ("columns", Varchar),
    ("date_format", Varchar),
    ("timestamp_format", Varchar),
    ("user_arguments", Varchar),
];

/// Where the rejects go.
#[derive(Clone, Debug)]
pub(super) struct Tables {
    pub errors: String,
    pub scans: String,
    /// Of one scan; 0 for no limit.
    pub most_errors: u64,
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    pub arguments: String,
}

impl Default for Tables {
    fn default() -> Self {
        let (errors, scans, arguments) = ("reject_errors".to_owned(), "reject_scans".to_owned(), String::new());
        Self { errors, scans, most_errors: 0, date_format: None, timestamp_format: None, arguments }
    }
}

/// A row that is left out, and the first thing that is wrong with it.
#[derive(Clone)]
pub(super) struct Reject {
    pub start: usize,
    pub flaw: Flaw,
    pub fault: Fault,
}

#[derive(Clone, Copy)]
pub(super) enum Flaw {
    /// In the field at this position.
    Cast(usize),
    /// It has so many fields.
    Width(usize),
    Quote,
}

pub(super) fn store(csv: &Csv, tables: &Tables) -> Result<()> {
    let scan = number(SCANS.fetch_add(1, Ordering::Relaxed));
    let most = if tables.most_errors == 0 { usize::MAX } else { tables.most_errors as usize };
    let (session, mut found, mut files) = (&csv.options.text.spelling.session, 0, Vec::new());
    let table = |fields: &[(&str, DataType)], rows: &[Vec<Value>]| {
        StoredTable::from_rows(fields.iter().map(|&(name, ty)| Field { name: name.to_owned(), ty }).collect(), rows)
    };
    let mut errors = table(&ERRORS, &[])?;
    for (index, file) in csv.files.iter().enumerate().filter(|(_, file)| file.layout.width > 0) {
        let (ids, mut blocks) = ([scan.clone(), number(index as u64)], csv.blocks(index)?);
        while !blocks.is_done() && found < most {
            let rows = blocks.wave(WAVE_BYTES, |block| errors_in(csv, file, block).map_err(|it| block.error(it)))?;
            let rows: Vec<_> =
                rows.into_iter().flatten().take(most - found).map(|row| [&ids, &row[..]].concat()).collect();
            found += rows.len();
            errors = errors.append(&table(&ERRORS, &rows)?)?;
        }
        files.push([&ids, &description(csv, file, tables)[..]].concat());
    }
    session.append(&tables.errors, errors);
    session.append(&tables.scans, table(&FILES, &files)?);
    Ok(())
}

fn errors_in(csv: &Csv, file: &CsvFile, block: &Block) -> Result<Vec<[Value; 8]>, Fault> {
    let mut rows = Rows::new(block, &file.layout, &csv.options);
    rows.rejects = Some(Vec::new());
    csv.convert(file, &mut rows, &[], &mut [])?;
    let mut rejects = rows.rejects.unwrap_or_default();
    rejects.sort_by_key(|reject| reject.start);
    let (mut line, mut counted) = (block.line_at(0), 0);
    let row = |Reject { start, flaw, fault }| {
        line += count_lines(&block.text[std::mem::replace(&mut counted, start)..start]);
        let mut records = Records::new(&block.text, &file.layout.dialect, start);
        _ = records.read(&mut Vec::new());
        let text = String::from_utf8_lossy(&block.text[start..records.position]);
        let (kind, field, named) = match flaw {
            Flaw::Cast(position) => ("CAST", Some(position + 1), Some(position)),
            Flaw::Width(found) if found < file.layout.width => ("MISSING COLUMNS", Some(found), Some(found)),
            Flaw::Width(_) => ("TOO MANY COLUMNS", Some(file.layout.width + 1), None),
            Flaw::Quote => ("UNQUOTED VALUE", None, None),
        };
        let column = file.positions.iter().position(|position| named.is_some() && *position == named);
        [
            number(line),
            Value::Null,
            Value::Null,
            field.map_or(Value::Null, |field| number(field as u64)),
            column.map_or(Value::Null, |column| csv.fields[column].name.as_str().into()),
            kind.into(),
            text.trim_end_matches(['\r', '\n']).into(),
            fault.cause.as_str().into(),
        ]
    };
    Ok(rejects.into_iter().map(row).collect())
}

fn description(csv: &Csv, CsvFile { text, layout, .. }: &CsvFile, tables: &Tables) -> [Value; 11] {
    let bytes = |bytes: &[u8]| Value::from(&*String::from_utf8_lossy(bytes));
    let format = |format: &Option<String>| format.as_deref().map_or(Value::Null, Value::from);
    let columns: Vec<_> = csv.fields.iter().map(|field| format!("'{}': '{}'", field.name, field.ty)).collect();
    [
        (&*text.path().to_string_lossy()).into(),
        bytes(&layout.dialect.delimiter),
        bytes(layout.dialect.quote.as_slice()),
        bytes(layout.dialect.escape.or(layout.dialect.quote).as_slice()),
        Value::Null,
        number(layout.skipped_lines.saturating_sub(layout.header.is_some().into()).min(u32::MAX.into())),
        layout.header.is_some().into(),
        format!("{{{}}}", columns.join(",")).as_str().into(),
        format(&tables.date_format),
        format(&tables.timestamp_format),
        tables.arguments.as_str().into(),
    ]
}

fn number(number: u64) -> Value {
    Value::Int(number.into())
}
