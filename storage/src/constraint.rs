//! NOT NULL, PRIMARY KEY and UNIQUE, checked on the rows that an append brings and on the columns that an update changes.

use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;
use yokedb_ir::column::{Column, Encoding, Table};
use yokedb_ir::index::Definition;
use yokedb_ir::{Cancel, Error, Range, Result};

use crate::StoredTable;
use crate::encode::grain;
use crate::statistics::{self, Cell, Keys, Run};

/// A rule that every row of a table obeys, over positions of its fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constraint {
    NotNull(usize),
    PrimaryKey(Vec<usize>),
    /// Rows with a NULL in the key never collide.
    Unique(Vec<usize>),
}

/// The constraints of one table version.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    not_null: Vec<usize>,
    keys: Vec<UniqueKey>,
}

#[derive(Debug)]
struct UniqueKey {
    keyword: &'static str,
    columns: Vec<usize>,
    /// The unique index that it comes from, if it is not a part of the table's definition.
    index_name: Option<String>,
    index: Mutex<Index>,
}

/// Finds the table's first `rows` rows by key. It catches up only when an append needs it, so a bulk load into an
/// empty table and ever-growing keys build none. Versions share the runs.
#[derive(Clone, Debug, Default)]
struct Index {
    rows: usize,
    /// Each is more than twice as long as the next.
    runs: Vec<Arc<Run>>,
}

impl Rules {
    pub fn new(constraints: &[Constraint], fields: usize) -> Result<Self> {
        let mut rules = Self::default();
        for constraint in constraints {
            match constraint {
                Constraint::NotNull(column) => rules.not_null.push(*column),
                Constraint::PrimaryKey(columns) => {
                    rules.not_null.extend(columns);
                    rules.keys.push(UniqueKey::new("PRIMARY KEY", columns));
                }
                Constraint::Unique(columns) => rules.keys.push(UniqueKey::new("UNIQUE", columns)),
            }
        }
        if rules.not_null.iter().chain(rules.keys.iter().flat_map(|key| &key.columns)).any(|&i| i >= fields) {
            return Err(Error::internal("a constraint names a column that the table lacks"));
        }
        Ok(rules)
    }

    /// Checks that `more` may follow `table`, and gives the rules of the version that results.
    pub fn admit(&self, table: &StoredTable, more: &StoredTable) -> Result<Self> {
        self.check_nulls(table, more)?;
        let keys = self.keys.iter().map(|key| key.admit(table, more)).collect::<Result<_>>()?;
        Ok(Self { not_null: self.not_null.clone(), keys })
    }

    pub fn check_not_null(&self, table: &StoredTable) -> Result<()> {
        self.check_nulls(table, table)
    }

    fn check_nulls(&self, table: &StoredTable, rows: &StoredTable) -> Result<()> {
        for &index in &self.not_null {
            if rows.slots[index].parts()?.iter().any(|part| part.nulls > 0) {
                let name = table.fields()[index].name.escape_debug();
                return Err(Error::execution(format!("NOT NULL constraint failed: column `{name}` cannot hold NULL")));
            }
        }
        Ok(())
    }

    /// Checks a version in which some columns have changed, and gives its rules.
    pub fn after_update(&self, table: &StoredTable, changed: &[usize]) -> Result<Self> {
        self.check_not_null(table)?;
        let key = |key: &UniqueKey| {
            if !key.columns.iter().any(|column| changed.contains(column)) {
                return Ok(key.with(key.index.lock().clone()));
            }
            let columns = key.columns.iter().map(|&at| table.column(at)).collect::<Result<Vec<_>>>()?;
            match statistics::find_duplicate(&columns, table.rows())? {
                Some(row) => Err(key.violation(table, &Keys::whole(&columns), row, "row")),
                None => Ok(key.with(Index::default())),
            }
        };
        Ok(Self { not_null: self.not_null.clone(), keys: self.keys.iter().map(key).collect::<Result<_>>()? })
    }

    /// The rules of a version whose rows have other numbers.
    pub fn renumbered(&self) -> Self {
        Self { not_null: self.not_null.clone(), keys: self.keys.iter().map(|key| key.with(Index::default())).collect() }
    }

    /// The rules of a version whose columns have other positions.
    pub fn moved(&self, not_null: &[usize], moved: impl Fn(&[usize]) -> Result<Vec<usize>>) -> Result<Self> {
        let key =
            |key: &UniqueKey| Ok(UniqueKey { columns: moved(&key.columns)?, ..key.with(key.index.lock().clone()) });
        Ok(Self { not_null: not_null.to_vec(), keys: self.keys.iter().map(key).collect::<Result<_>>()? })
    }

    pub fn constraints(&self) -> Vec<Constraint> {
        let keys = self.keys.iter().filter(|key| key.index_name.is_none()).map(|key| match key.keyword {
            "UNIQUE" => Constraint::Unique(key.columns.clone()),
            _ => Constraint::PrimaryKey(key.columns.clone()),
        });
        self.not_null.iter().copied().map(Constraint::NotNull).chain(keys).collect()
    }

    /// Checks that the table's rows suit a unique index, and gives the rules with it.
    pub fn with_index(&self, table: &StoredTable, index: &Definition) -> Result<Self> {
        let key = UniqueKey { index_name: Some(index.name.clone()), ..UniqueKey::new("UNIQUE", &index.columns) };
        let columns = index.columns.iter().map(|&at| table.column(at)).collect::<Result<Vec<_>>>()?;
        if let Some(row) = statistics::find_duplicate(&columns, table.rows())? {
            let (name, key) = (&index.name, key.describe(table, &Keys::whole(&columns), row));
            return Err(Error::execution(format!("the index `{name}` cannot be UNIQUE: duplicate key ({key})")));
        }
        let mut rules = self.without_index(&index.name);
        rules.keys.push(key);
        Ok(rules)
    }

    pub fn without_index(&self, name: &str) -> Self {
        let others = self.keys.iter().filter(|key| key.index_name.as_deref() != Some(name));
        Self { not_null: self.not_null.clone(), keys: others.map(|key| key.with(key.index.lock().clone())).collect() }
    }

    pub fn proves_unique(&self, indices: &[usize]) -> bool {
        indices.iter().all(|index| self.not_null.contains(index))
            && self.keys.iter().any(|key| key.columns.iter().all(|column| indices.contains(column)))
    }
}

impl UniqueKey {
    fn new(keyword: &'static str, columns: &[usize]) -> Self {
        Self { keyword, columns: columns.to_vec(), index_name: None, index: Mutex::default() }
    }

    fn with(&self, index: Index) -> Self {
        Self { index_name: self.index_name.clone(), index: Mutex::new(index), ..Self::new(self.keyword, &self.columns) }
    }

    fn admit(&self, table: &StoredTable, more: &StoredTable) -> Result<Self> {
        let columns = self.columns.iter().map(|&index| more.column(index)).collect::<Result<Vec<_>>>()?;
        let parts = self.columns.iter().map(|&index| table.slots[index].parts()).collect::<Result<Vec<_>>>()?;
        let (old_rows, new_rows) = (table.rows() as usize, more.rows() as usize);
        let new = Keys::whole(&columns);
        let mut duplicate = statistics::find_duplicate(&columns, more.rows())?;
        let mut index = self.index.lock().clone();
        if duplicate.is_none() && old_rows > 0 && !parts.iter().zip(&columns).any(|(old, new)| disjoint(old, new)) {
            let old = Keys::in_parts(&parts);
            index.extend(&old, old_rows)?;
            *self.index.lock() = index.clone();
            let rows = (0..new_rows).into_par_iter().with_min_len(grain(new_rows));
            let cancel = Cancel::current();
            duplicate = rows.find_first(|&row| cancel.check().is_err() || index.contains(&old, &new, row));
            cancel.check()?;
        }
        match duplicate {
            Some(row) => Err(self.violation(table, &new, row, "new row")),
            None => Ok(self.with(index)),
        }
    }

    fn violation(&self, table: &StoredTable, new: &Keys, row: usize, noun: &str) -> Error {
        let key = self.describe(table, new, row);
        Error::execution(format!("{} constraint failed: duplicate key ({key}) in {noun} {}", self.keyword, row + 1))
            .hint(self.index_name.as_ref().map(|name| format!("the index `{name}` is UNIQUE")))
    }

    fn describe(&self, table: &StoredTable, keys: &Keys, row: usize) -> String {
        let cells = self.columns.iter().zip(keys.cells(row)).map(|(&index, cell)| {
            let field = &table.fields()[index];
            let name = field.name.escape_debug();
            match cell {
                Cell::Int(value) if field.ty.is_integer() => format!("{name} = {value}"),
                Cell::Text(text) if text.len() <= 100 => format!("{name} = {:?}", String::from_utf8_lossy(text)),
                _ => name.to_string(),
            }
        });
        cells.collect::<Vec<_>>().join(", ")
    }
}

impl Index {
    fn extend(&mut self, keys: &Keys, rows: usize) -> Result<()> {
        let mut run = Run::new(self.rows..rows, |row| keys.entry(row))?;
        while let Some(last) = self.runs.pop_if(|last| last.rows <= 2 * run.rows) {
            run = run.merged(&last)?;
        }
        self.runs.push(Arc::new(run));
        self.rows = rows;
        Ok(())
    }

    fn contains(&self, old: &Keys, new: &Keys, row: usize) -> bool {
        let Some(wanted) = new.entry(row) else { return false };
        let mut candidates = self.runs.iter().flat_map(|run| run.with_hash(wanted.hash()));
        candidates.any(|entry| old.cells(entry.row()).eq(new.cells(row)))
    }
}

/// Whether the ranges prove that no old value is among the new ones.
fn disjoint(old: &[Arc<Column>], new: &Column) -> bool {
    let range = |column: &Column| match &column.encoding {
        Encoding::Int(ints) if statistics::is_integer(column) => ints.range,
        _ => Range::FULL,
    };
    old.iter().all(|part| range(part).intersect(range(new)).is_none())
}
