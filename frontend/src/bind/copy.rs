//! Binds `COPY`. From a file, it is an INSERT.

use sqlparser::ast::{CopySource, Ident};
use yokedb_ir::{Error, FileFormat, FileOption, Result, Value};

use super::statement::positions;
use super::{Binder, Bound, simple_name};
use crate::copy::CopyFile;
use crate::parse::span;
use crate::{CopyTo, FileRequest, Insert, Statement};

impl Binder<'_> {
    pub(super) fn copy_statement(&mut self, source: &CopySource, file: &CopyFile) -> Result<Statement> {
        let path = self.word(&file.path)?;
        let mut options: Vec<(String, FileOption)> = Vec::new();
        let mut format = FileFormat::of_path(&path).unwrap_or(FileFormat::Csv);
        for (name, value) in &file.options {
            let option = self.named_file_option(name, value)?;
            if options.iter().any(|(known, _)| *known == option.0) {
                return Err(Error::invalid(format!("the option `{}` is given twice", option.0)).at(span(name.span)));
            }
            if option.0 == "format" {
                let word = self.word(value)?;
                let hint = "the formats are csv, parquet, json and arrow".to_owned();
                let unknown = || Error::unsupported(format_args!("the format `{word}`")).at(span(name.span)).hint(hint);
                format = FileFormat::named(&word.to_ascii_lowercase()).ok_or_else(unknown)?;
            }
            options.push(option);
        }
        match source {
            CopySource::Query(query) => {
                let Bound { node, columns } = self.query(query)?;
                let columns = columns.into_iter().map(|(name, id)| (name, self.context.expr(id))).collect();
                Ok(Statement::CopyTo(CopyTo { query: self.plan(node, columns), path, format, options }))
            }
            CopySource::Table { table_name, columns } => {
                options.retain(|(name, _)| name != "format");
                let request = FileRequest { paths: vec![path], format: Some(format), options };
                self.copy_from(simple_name(table_name)?, columns, request).map(Statement::Insert)
            }
        }
    }

    /// The keys of JSON are matched by name, and the columns of other files by position.
    fn copy_from(&mut self, name: &Ident, columns: &[Ident], mut request: FileRequest) -> Result<Insert> {
        let table = self.stored_table(name)?;
        let fields = table.fields();
        let targets =
            if columns.is_empty() { (0..fields.len()).collect() } else { positions(fields, &Vec::from_iter(columns))? };
        if matches!(request.format, Some(FileFormat::Csv | FileFormat::Json)) {
            let types = targets.iter().map(|&at| (fields[at].name.clone(), fields[at].ty)).collect();
            request.options.push(("columns".to_owned(), FileOption::Types(types)));
        }
        // Whether JSON is one array is evident.
        request.options.retain(|(name, _)| name != "array" || request.format != Some(FileFormat::Json));
        let file = self.files(&request)?;
        if file.columns.len() != targets.len() {
            let (given, expected) = (file.columns.len(), targets.len());
            return Err(Error::invalid(format!("the file has {given} columns where {expected} are expected")));
        }
        let mut defaults = vec![Value::Null; fields.len()];
        for default in self.catalog.rules(&name.value).defaults {
            defaults[default.column] = self.default_value(Some(&default), fields[default.column].ty)?;
        }
        let (node, row) = self.widened(file, fields, &defaults, &targets)?;
        Ok(Insert { table: name.value.clone(), rows: crate::Rows::Query(self.plan(node, row)), returned: 0 })
    }
}
