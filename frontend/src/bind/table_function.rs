//! Functions in FROM: ranges of numbers, and files.

use sqlparser::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr, Ident};
use sqlparser::parser::Parser;
use yokedb_ir::{DataType, Error, Expr, FileFormat, FileOption, Range, Result, Value};

use super::call::unnamed;
use super::types::{constant_value, data_type};
use super::{Binder, Bound, unknown};
use crate::FileRequest;
use crate::dialect::Dialect;
use crate::parse::span;
use crate::plan::expr::is_constant;
use crate::plan::{Node, Origin, ScanSource};

impl Binder<'_> {
    /// The relation, and the name that qualifies its columns.
    pub(super) fn table_function(&mut self, name: &Ident, arguments: &[FunctionArg]) -> Result<(Bound, String)> {
        let function = name.value.to_ascii_lowercase();
        let bound = match function.as_str() {
            _ if let Some(expanded) = self.table_macro(name, arguments) => expanded,
            "pragma_table_info" if let [table] = arguments => {
                self.word(unnamed(table)?).and_then(|table| self.table_info(&table))
            }
            "query_table" if let [table] = arguments => {
                let table = Ident::new(self.word(unnamed(table)?)?);
                return self.named_relation(&table.into());
            }
            "duckdb_tables" | "duckdb_columns" | "duckdb_views" => {
                Err(Error::unsupported(format!("the table function `{function}`"))
                    .hint("`information_schema.tables` and `information_schema.columns` list what there is".to_owned()))
            }
            "range" | "generate_series" | "unnest" => self.range(&function, arguments),
            "read_parquet" | "parquet_scan" => self.read(FileFormat::Parquet, arguments),
            "read_csv" | "read_csv_auto" => self.read(FileFormat::Csv, arguments),
            "read_json" | "read_json_auto" | "read_ndjson" | "read_ndjson_auto" => {
                self.read(FileFormat::Json, arguments)
            }
            "read_arrow" | "read_ipc" => self.read(FileFormat::Arrow, arguments),
            _ => {
                let hint = unknown("function", name, ["range", "generate_series", "read_parquet", "read_csv"]).hint;
                Err(Error::unsupported(format!("the table function `{function}`")).hint(hint))
            }
        };
        Ok((bound.map_err(|error| error.at(span(name.span)))?, function))
    }

    /// `generate_series` includes its end, and `range` does not.
    fn range(&mut self, function: &str, arguments: &[FunctionArg]) -> Result<Bound> {
        let arguments = arguments.iter().map(unnamed).collect::<Result<Vec<_>>>()?;
        self.in_scope(Default::default(), |binder| {
            let arguments = binder.exprs(arguments)?;
            let is_number = |expr: &Expr| (expr.ty.is_integer() || expr.ty == DataType::Null) && is_constant(expr);
            if function != "unnest" && arguments.iter().all(is_number) {
                binder.constant_range(function, &arguments)
            } else {
                binder.list_relation(function, arguments)
            }
        })
        .map(|(bound, _)| bound)
    }

    fn constant_range(&mut self, function: &str, arguments: &[Expr]) -> Result<Bound> {
        let mut numbers = Vec::new();
        for argument in arguments {
            let value = constant_value(argument).unwrap_or(Ok(Value::Null))?;
            let number = value.as_int().map(i64::try_from).transpose();
            numbers.push(
                number.map_err(|_| Error::invalid(format!("the arguments of `{function}` must fit in a BIGINT")))?,
            );
        }
        let bounds = match numbers.into_iter().collect::<Option<Vec<_>>>().as_deref() {
            None => (1, 0, 1),
            Some(&[end]) => (0, end, 1),
            Some(&[start, end]) => (start, end, 1),
            Some(&[start, end, step]) if step != 0 => (start, end, step),
            Some(_) => {
                return Err(Error::invalid(format!(
                    "`{function}` takes an end, or a start, an end and a step other than 0"
                )));
            }
        };
        self.numbers(function, bounds)
    }

    pub(super) fn numbers(&mut self, function: &str, (start, end, step): (i64, i64, i64)) -> Result<Bound> {
        let distance =
            (i128::from(end) - i128::from(start)) * i128::from(step.signum()) + i128::from(function != "range");
        let count = (distance.max(0) as u128).div_ceil(step.unsigned_abs().into());
        let count = u64::try_from(count).map_err(|_| Error::resource("the range has too many rows"))?;
        let last = i128::from(start) + i128::from(count.saturating_sub(1)) * i128::from(step);
        let id = self.context.add_column(
            function,
            DataType::BigInt,
            Origin::Within(Range::point(start.into()).union(Range::point(last))),
        );
        Ok(Bound {
            node: Node::scan(ScanSource::Range { start, step, count }, vec![(id, 0)]),
            columns: vec![(function.to_owned(), id)],
        })
    }

    fn read(&mut self, format: FileFormat, arguments: &[FunctionArg]) -> Result<Bound> {
        let paths = match arguments.first().map(unnamed).transpose()? {
            Some(ast::Expr::Array(list)) if !list.elem.is_empty() => {
                list.elem.iter().map(|path| self.word(path)).collect::<Result<_>>()?
            }
            Some(path) => vec![self.word(path)?],
            None => return Err(Error::invalid("the path of a file is missing")),
        };
        let options = arguments[1..].iter().map(|argument| self.file_option(argument)).collect::<Result<_>>()?;
        self.files(&FileRequest { paths, format: Some(format), options })
    }

    fn file_option(&mut self, argument: &FunctionArg) -> Result<(String, FileOption)> {
        let (name, value) = match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => (name, value),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            })) if let ast::Expr::Identifier(name) = &**left => (name, &**right),
            _ => return Err(Error::invalid("an option is written as `name = value`")),
        };
        self.named_file_option(name, value)
    }

    pub(super) fn named_file_option(&mut self, name: &Ident, value: &ast::Expr) -> Result<(String, FileOption)> {
        let name = name.value.to_ascii_lowercase();
        let option = match value {
            ast::Expr::Array(list) if ["types", "dtypes", "column_types", "auto_type_candidates"].contains(&&*name) => {
                let item = |item| Ok((String::new(), named_type(&self.word(item)?)?));
                FileOption::Types(list.elem.iter().map(item).collect::<Result<_>>()?)
            }
            ast::Expr::Array(list) => {
                FileOption::List(list.elem.iter().map(|item| self.word(item)).collect::<Result<_>>()?)
            }
            ast::Expr::Dictionary(fields) => {
                let field = |field: &ast::DictionaryField| {
                    Ok((field.key.value.clone(), named_type(&self.word(&field.value)?)?))
                };
                FileOption::Types(fields.iter().map(field).collect::<Result<_>>()?)
            }
            ast::Expr::Identifier(word) if !self.is_parameter(word) => {
                FileOption::Value(word.value.as_str().into(), DataType::Varchar)
            }
            _ => self.typed_constant(value).map(|(value, ty)| FileOption::Value(value, ty))?,
        };
        Ok((name, option))
    }

    /// The text of a bare word or of a constant.
    pub(super) fn word(&mut self, expr: &ast::Expr) -> Result<String> {
        if let ast::Expr::Identifier(word) = expr
            && !self.is_parameter(word)
        {
            return Ok(word.value.clone());
        }
        match self.typed_constant(expr)? {
            (Value::Null, _) => Err(Error::invalid("NULL is not allowed here")),
            (value, ty) => Ok(yokedb_functions::format(&value, ty)),
        }
    }

    fn is_parameter(&self, word: &Ident) -> bool {
        self.arguments.contains_key(&word.value.to_ascii_lowercase())
    }

    fn typed_constant(&mut self, expr: &ast::Expr) -> Result<(Value, DataType)> {
        let expr = self.constant_expr(expr, "a table function or a setting")?;
        Ok((constant_value(&expr).unwrap_or(Ok(Value::Null))?, expr.ty))
    }
}

fn named_type(name: &str) -> Result<DataType> {
    const MAX_BYTES: usize = 64;
    let parse = || {
        let dialect = Dialect::default();
        let mut parser = Parser::new(&dialect).try_with_sql(name).ok()?;
        parser.parse_data_type().ok().filter(|_| parser.peek_token_ref().token == sqlparser::tokenizer::Token::EOF)
    };
    data_type(
        &(name.len() <= MAX_BYTES)
            .then(parse)
            .flatten()
            .ok_or_else(|| Error::invalid(format!("unknown type `{name}`")))?,
    )
}
