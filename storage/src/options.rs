//! The named options of a reader or a writer, and what these need from the statement that they work for.

use std::fmt::Debug;
use std::sync::Arc;

use yokedb_ir::{DataType, Error, FileOption, Result, Value};

/// What storage cannot know by itself.
pub trait Session: Debug + Send + Sync {
    /// `CAST(text AS ty)`, in the session's time zone.
    fn parse(&self, text: &str, ty: DataType) -> Result<Value>;

    /// `CAST(value AS VARCHAR)`.
    fn format(&self, value: &Value, ty: DataType) -> String;

    /// Adds rows to a temporary table, which need not exist, once the statement has succeeded.
    fn append(&self, _table: &str, _rows: crate::StoredTable) {}
}

/// How to read or write files.
#[derive(Clone, Debug)]
pub struct FileOptions {
    /// The names are in lower case.
    pub named: Vec<(String, FileOption)>,
    /// Detect types from all rows, because a sample has [misled](crate::is_late_value).
    pub whole: bool,
    pub session: Arc<dyn Session>,
}

impl FileOptions {
    pub(crate) fn arguments(&self, owner: &'static str) -> impl Iterator<Item = Argument<'_>> {
        self.named.iter().map(move |(name, value)| Argument { owner, name, value })
    }
}

/// One option, to be read as the kind of value that it takes.
#[derive(Clone, Copy)]
pub(crate) struct Argument<'a> {
    /// The function or statement.
    owner: &'static str,
    pub name: &'a str,
    pub value: &'a FileOption,
}

impl<'a> Argument<'a> {
    pub fn flag(self) -> Result<bool> {
        match self.value {
            FileOption::Value(Value::Int(flag @ (0 | 1)), _) => Ok(*flag == 1),
            FileOption::Value(Value::Text(text), _) if let Ok(flag) = text.to_ascii_lowercase().parse() => Ok(flag),
            _ => Err(self.takes("true or false")),
        }
    }

    pub fn text(self) -> Result<&'a str> {
        match self.value {
            FileOption::Value(Value::Text(text), _) => Ok(text),
            _ => Err(self.takes("a string")),
        }
    }

    /// A string in lower case.
    pub fn word(self) -> Result<String> {
        self.text().map(str::to_ascii_lowercase)
    }

    /// A list, or one string.
    pub fn texts(self) -> Result<Vec<String>> {
        match self.value {
            FileOption::List(texts) => Ok(texts.clone()),
            _ => self.text().map(|text| vec![text.to_owned()]).map_err(|_| self.takes("a list of strings")),
        }
    }

    pub fn types(self) -> Result<&'a [(String, DataType)]> {
        match self.value {
            FileOption::Types(types) => Ok(types),
            _ => Err(self.takes("names with types, such as {'a': 'INTEGER'}")),
        }
    }

    pub fn integer(self) -> Result<i64> {
        let integer = match self.value {
            FileOption::Value(Value::Int(int), ty) if ty.is_integer() => i64::try_from(*int).ok(),
            FileOption::Value(Value::Text(text), _) => text.parse().ok(),
            _ => None,
        };
        integer.ok_or_else(|| self.takes("a whole number"))
    }

    pub fn count(self) -> Result<u64> {
        self.integer()?.try_into().map_err(|_| self.takes("a number that is not negative"))
    }

    /// One ASCII character, or none.
    pub fn character(self) -> Result<Option<u8>> {
        match self.text()?.as_bytes() {
            [] => Ok(None),
            &[byte] if !matches!(byte, b'\n' | b'\r') => Ok(Some(byte)),
            _ => Err(self.takes("one ASCII character other than a line end, or ''")),
        }
    }

    /// A delimiter, in which `\t` is a tab.
    pub fn delimiter(self) -> Result<Vec<u8>> {
        let text = self.text()?.replace(r"\t", "\t");
        if text.len() > 4 || text.contains(['\n', '\r']) {
            return Err(self.takes("at most 4 bytes, and no line end"));
        }
        Ok(text.into_bytes())
    }

    pub fn line_end(self) -> Result<String> {
        let text = self.text()?.replace(r"\r", "\r").replace(r"\n", "\n");
        if ["\n", "\r", "\r\n"].contains(&&*text) { Ok(text) } else { Err(self.takes(r"'\n', '\r' or '\r\n'")) }
    }

    pub fn takes(self, wanted: &str) -> Error {
        Error::invalid(format!("the {} option `{}` takes {wanted}", self.owner, self.name))
    }

    pub fn unknown(self, known: &str) -> Error {
        Error::unsupported(format_args!("the {} option `{}`", self.owner, self.name.escape_debug()))
            .hint(format!("its options include {known}"))
    }
}
