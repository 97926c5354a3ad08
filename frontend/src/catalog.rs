//! What binding needs to know about the world outside a statement.

use std::sync::Arc;

use yokedb_ir::column::Table;
use yokedb_ir::{Field, FileFormat, FileOption, Result, Value};

use crate::{Definitions, Plan, Rules, View};

/// One snapshot of a database's names and files.
pub trait Catalog {
    /// The table or view of a name, which matches without regard to ASCII case.
    fn relation(&self, name: &str) -> Option<Relation>;

    /// The constraints and defaults of a table.
    fn rules(&self, table: &str) -> Rules;

    /// The rows of a query that decides a statement's columns. Binding asks for the same ones in the same order each
    /// time, so this may fail, and give them to the next attempt.
    fn answer(&self, query: Plan) -> Result<Vec<Vec<Value>>>;

    /// The names of all tables and views, for "did you mean".
    fn names(&self) -> Vec<String>;

    fn definitions(&self) -> Option<&Definitions> {
        None
    }

    /// When the statement began. A plan that has asked must not be run twice.
    fn now(&self) -> std::time::SystemTime {
        std::time::SystemTime::UNIX_EPOCH
    }

    /// Opens files as one table. It refuses any option that it does not know.
    fn files(&self, request: &FileRequest) -> Result<Arc<dyn Table>>;

    /// Makes a table of constant rows, each with a value of each field's type.
    fn constant_table(&self, fields: Vec<Field>, rows: &[Vec<Value>]) -> Result<Arc<dyn Table>>;
}

#[derive(Clone, Debug)]
pub enum Relation {
    Table(Arc<dyn Table>),
    View(View),
}

/// `FROM 'path'`, `read_parquet(..)`, `read_csv(..)` and the like.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileRequest {
    /// Paths or glob patterns; at least one.
    pub paths: Vec<String>,
    /// `None` leaves the choice to the paths' extension.
    pub format: Option<FileFormat>,
    /// Named arguments, with their names in lower case.
    pub options: Vec<(String, FileOption)>,
}
