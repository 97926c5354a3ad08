//! The named arguments of `read_csv`.

use std::sync::Arc;

use yokedb_ir::{DataType, Error, FileOption, Result};

use super::rejects::Tables;
use crate::FileOptions;
use crate::text::cells::{Cell, Cells};
use crate::text::evidence::Kinds;
use crate::text::file::TextOptions;
use crate::text::kind::Kind;

const KNOWN: &str = "header, delim, quote, escape, comment, skip, nullstr, columns, names, types, all_varchar, \
    dateformat, timestampformat, decimal_separator, thousands, encoding, compression, sample_size, ignore_errors, \
    store_rejects, null_padding, strict_mode, union_by_name and filename";

/// What is `None` is detected.
#[derive(Clone, Debug)]
pub(super) struct Options {
    pub text: Arc<TextOptions>,
    pub header: Option<bool>,
    pub delimiter: Option<Vec<u8>>,
    pub quote: Option<Option<u8>>,
    pub escape: Option<Option<u8>>,
    pub comment: Option<Option<u8>>,
    pub skip: Option<u64>,
    /// The number of fields in a row, which `columns` gives.
    pub width: Option<usize>,
    pub names: Vec<String>,
    /// By position where the name is empty.
    pub types: Vec<(String, DataType)>,
    /// The kinds that a column may be detected as.
    pub kinds: Kinds,
    pub all_varchar: bool,
    pub null_padding: bool,
    pub normalize_names: bool,
    pub is_strict: bool,
    pub force_not_null: Vec<String>,
    /// The texts that mean NULL.
    pub nulls: Vec<String>,
    pub allow_quoted_nulls: bool,
    pub rejects: Option<Tables>,
}

impl Options {
    pub fn parse(given: &FileOptions) -> Result<Self> {
        let mut text = TextOptions::new(given);
        let mut options = Self {
            text: Arc::new(TextOptions::new(given)),
            header: None,
            delimiter: None,
            quote: None,
            escape: None,
            comment: None,
            skip: None,
            width: None,
            names: Vec::new(),
            types: Vec::new(),
            kinds: Kinds::all(|_| true),
            all_varchar: false,
            null_padding: false,
            normalize_names: false,
            is_strict: true,
            force_not_null: Vec::new(),
            nulls: vec![String::new()],
            allow_quoted_nulls: true,
            rejects: rejects(given)?,
        };
        for argument in given.arguments("read_csv") {
            match argument.name {
                "header" => options.header = Some(argument.flag()?),
                "delim" | "sep" | "delimiter" | "separator" => options.delimiter = Some(argument.delimiter()?),
                "quote" => options.quote = Some(argument.character()?),
                "escape" => options.escape = Some(argument.character()?),
                "comment" => options.comment = Some(argument.character()?),
                "skip" => options.skip = Some(argument.count()?),
                "nullstr" | "null" => options.nulls = argument.texts()?,
                "allow_quoted_nulls" => options.allow_quoted_nulls = argument.flag()?,
                "force_not_null" => options.force_not_null = argument.texts()?,
                "columns" => {
                    let columns = argument.types()?;
                    options.names = columns.iter().map(|(name, _)| name.clone()).collect();
                    options.types = columns.iter().map(|&(_, ty)| (String::new(), ty)).collect();
                    options.width = Some(columns.len());
                    if columns.is_empty() || options.names.contains(&String::new()) {
                        return Err(argument.takes("names with types, such as {'a': 'INTEGER'}"));
                    }
                }
                "names" | "column_names" => options.names = argument.texts()?,
                "types" | "dtypes" | "column_types" => options.types.extend_from_slice(argument.types()?),
                "auto_type_candidates" => {
                    let types: Vec<_> = argument.types()?.iter().map(|&(_, ty)| ty).collect();
                    options.kinds = Kinds::all(|kind| types.contains(&kind.sql_type()));
                    let is_detected =
                        |&ty: &DataType| options.kinds.iter().chain([Kind::Text]).any(|kind| kind.sql_type() == ty);
                    if let Some(ty) = types.iter().find(|ty| !is_detected(ty)) {
                        let hint = "name the columns of that type in `types`".to_owned();
                        return Err(Error::unsupported(format_args!("{ty} in `auto_type_candidates`")).hint(hint));
                    }
                }
                "all_varchar" => options.all_varchar = argument.flag()?,
                "null_padding" => options.null_padding = argument.flag()?,
                "normalize_names" => options.normalize_names = argument.flag()?,
                "strict_mode" => options.is_strict = argument.flag()?,
                "decimal_separator" => match argument.text()? {
                    mark @ ("." | ",") => text.spelling.decimal_mark = mark.chars().next(),
                    _ => return Err(argument.takes("'.' or ','")),
                },
                "thousands" => match argument.text()?.chars().collect::<Vec<_>>()[..] {
                    [] => {}
                    [separator] if !separator.is_ascii_digit() => text.spelling.thousands = Some(separator),
                    _ => return Err(argument.takes("one character")),
                },
                "store_rejects" | "rejects_table" | "rejects_scan" | "rejects_limit" => {}
                // Every line end is understood.
                "new_line" => drop(argument.line_end()?),
                _ if text.take(argument)? => {}
                _ => return Err(argument.unknown(KNOWN)),
            }
        }
        options.kinds = options.kinds & Kinds::allowed(&text.spelling);
        text.ignore_errors |= options.rejects.is_some();
        options.text = Arc::new(text);
        options.settle()
    }

    fn settle(mut self) -> Result<Self> {
        if !self.text.auto_detect {
            if self.width.is_none() {
                return Err(Error::invalid("without `auto_detect`, read_csv needs `columns`"));
            }
            self.header.get_or_insert(false);
            self.delimiter.get_or_insert_with(|| b",".to_vec());
            self.quote.get_or_insert(Some(b'"'));
            self.escape.get_or_insert(None);
            self.comment.get_or_insert(None);
            self.skip.get_or_insert(0);
        }
        let (quote, comment) = (self.quote.flatten(), self.comment.flatten());
        let in_delimiter = |byte: &u8| self.delimiter.as_ref().is_some_and(|delimiter| delimiter.contains(byte));
        if [quote, comment, self.escape.flatten()].iter().flatten().any(in_delimiter)
            || (quote.is_some() && quote == comment)
        {
            return Err(Error::invalid("the delimiter, the quote and the comment character must all differ"));
        }
        let spelling = &self.text.spelling;
        if spelling.thousands == Some(spelling.decimal_mark.unwrap_or('.')) {
            return Err(Error::invalid("`thousands` and `decimal_separator` must differ"));
        }
        Ok(self)
    }

    /// Whether NULL is an empty field and nothing else.
    pub fn has_usual_nulls(&self) -> bool {
        self.nulls == [""] && self.allow_quoted_nulls
    }

    #[inline]
    pub fn is_null(&self, text: &Cells, cell: Cell, quote: Option<u8>) -> bool {
        let is_quoted = || {
            let before = (cell.start as usize).checked_sub(1).and_then(|at| text.text.get(at));
            text.is_rewritten(cell) || (quote.is_some() && before == quote.as_ref())
        };
        let is_it = |null: &String| null.len() == cell.len as usize && null.as_bytes() == text.get(cell);
        cell.is_null() || (self.nulls.iter().any(is_it) && (self.allow_quoted_nulls || !is_quoted()))
    }
}

/// Naming one of the tables asks for both.
fn rejects(given: &FileOptions) -> Result<Option<Tables>> {
    let (mut tables, mut is_named, mut is_asked, mut is_strict) = (Tables::default(), false, None, false);
    let mut arguments = Vec::new();
    for argument in given.arguments("read_csv") {
        match argument.name {
            "store_rejects" => is_asked = Some(argument.flag()?),
            "rejects_table" => (tables.errors, is_named) = (argument.text()?.to_owned(), true),
            "rejects_scan" => (tables.scans, is_named) = (argument.text()?.to_owned(), true),
            "rejects_limit" => tables.most_errors = argument.count()?,
            "ignore_errors" => is_strict = !argument.flag()?,
            "dateformat" | "date_format" => tables.date_format = Some(argument.text()?.to_owned()),
            "timestampformat" | "timestamp_format" => tables.timestamp_format = Some(argument.text()?.to_owned()),
            _ => {}
        }
        if let FileOption::Value(value, ty) = argument.value {
            let quote = if ty.is_text() { "'" } else { "" };
            arguments.push(format!("{}={quote}{}{quote}", argument.name, given.session.format(value, *ty)));
        }
    }
    let is_wanted = is_asked.unwrap_or(is_named);
    let fault = if !is_wanted {
        (is_named || tables.most_errors > 0).then_some("the options of rejects need `store_rejects`")
    } else if is_strict {
        Some("`store_rejects` leaves out bad rows, which `ignore_errors = false` forbids")
    } else {
        let is_clear =
            !tables.errors.eq_ignore_ascii_case(&tables.scans) && !tables.errors.is_empty() && !tables.scans.is_empty();
        (!is_clear).then_some("`rejects_table` and `rejects_scan` take two different names")
    };
    fault.map_or(Ok(is_wanted.then(|| Tables { arguments: arguments.join(", "), ..tables })), |it| {
        Err(Error::invalid(it))
    })
}
