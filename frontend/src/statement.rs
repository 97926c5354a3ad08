//! Bound statements: what the caller must do, with every name resolved and every type known.

use yokedb_ir::index::Definition;
use yokedb_ir::{Field, FileFormat, FileOption, Value};

use crate::{Plan, View};

#[derive(Debug)]
pub enum Statement {
    Query(Plan),
    CreateTable(CreateTable),
    CreateView {
        name: String,
        view: View,
        on_existing: OnExisting,
    },
    Define(crate::Definition),
    CreateIndex(CreateIndex),
    DropIndex {
        name: String,
        if_exists: bool,
    },
    Insert(Insert),
    CopyTo(CopyTo),
    Change(Change),
    /// `None` for `IF EXISTS` or `IF NOT EXISTS` where there is nothing to do.
    AlterTable(Option<AlterTable>),
    Drop {
        kind: RelationKind,
        name: String,
        if_exists: bool,
    },
    /// The name is in lower case, and the value is the text of a word or a constant.
    Set {
        name: String,
        value: String,
    },
    Reset {
        name: String,
    },
    /// `format` is the word after `FORMAT`, in lower case.
    Explain {
        analyze: bool,
        format: Option<String>,
        statement: Box<Statement>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelationKind {
    Table,
    View,
}

/// What `CREATE` does when the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnExisting {
    Fail,
    /// `OR REPLACE`.
    Replace,
    /// `IF NOT EXISTS`.
    Keep,
}

#[derive(Debug)]
pub struct CreateTable {
    pub name: String,
    pub on_existing: OnExisting,
    /// The names differ, and no type is that of a bare NULL.
    pub fields: Vec<Field>,
    /// Positions in `fields`, those of the primary key included.
    pub not_null: Vec<usize>,
    pub defaults: Vec<ColumnDefault>,
    pub keys: Vec<Key>,
    /// The query after `AS`, which has exactly these fields.
    pub query: Option<Plan>,
    pub temporary: bool,
}

impl CreateTable {
    pub(crate) fn empty(name: String, on_existing: OnExisting) -> Self {
        let (fields, not_null, defaults, keys) = Default::default();
        Self { name, on_existing, fields, not_null, defaults, keys, query: None, temporary: false }
    }
}

/// What a table's definition says beside its fields.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub not_null: Vec<usize>,
    pub keys: Vec<Key>,
    pub defaults: Vec<ColumnDefault>,
    pub temporary: bool,
}

impl Rules {
    pub fn default_of(&self, column: usize) -> Option<&ColumnDefault> {
        self.defaults.iter().find(|default| default.column == column)
    }
}

/// What an INSERT puts in a column unless it says otherwise.
#[derive(Clone, Debug)]
pub struct ColumnDefault {
    pub column: usize,
    /// It is bound at each use, since it may read the clock.
    pub(crate) expr: std::sync::Arc<sqlparser::ast::Expr>,
}

/// UPDATE, DELETE, TRUNCATE, or an INSERT that resolves conflicts.
#[derive(Debug)]
pub struct Change {
    pub table: String,
    /// The positions of the columns that are set; none if the rows are deleted, unless it `adds`.
    pub columns: Vec<usize>,
    /// Gives a row's number, and then its value for each of those columns. A row may come more than once, and then any
    /// one counts. `None` stands for all rows, which are deleted.
    pub rows: Option<Plan>,
    /// A whole row follows those values. It is added if its number is NULL.
    pub adds: bool,
    /// So many more columns are the statement's result.
    pub returned: usize,
}

/// A table's next definition.
#[derive(Debug)]
pub struct AlterTable {
    pub table: String,
    pub new_name: Option<String>,
    /// Each name with the column's old position, or with `None` if it is the one of `computed`.
    pub columns: Vec<(String, Option<usize>)>,
    /// Gives one value for each row, in order.
    pub computed: Option<Plan>,
    /// By the new positions, as are the defaults.
    pub not_null: Vec<usize>,
    pub defaults: Vec<ColumnDefault>,
}

/// A `PRIMARY KEY` or `UNIQUE` constraint. A row with a NULL in these columns conflicts with none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    pub columns: Vec<usize>,
    pub primary: bool,
}

#[derive(Debug)]
pub struct CreateIndex {
    pub table: String,
    pub definition: Definition,
    /// Never `Replace`.
    pub on_existing: OnExisting,
}

#[derive(Debug)]
pub struct CopyTo {
    pub query: Plan,
    pub path: String,
    pub format: FileFormat,
    /// With their names in lower case.
    pub options: Vec<(String, FileOption)>,
}

#[derive(Debug)]
pub struct Insert {
    pub table: String,
    pub rows: Rows,
    /// The query has so many more columns, which are the statement's result.
    pub returned: usize,
}

/// Rows with all the columns of their table, in its order and of its types.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a statement has only one")]
pub enum Rows {
    Constant(Vec<Vec<Value>>),
    Query(Plan),
}
