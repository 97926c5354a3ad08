//! Versions in which rows are gone or changed, or whose columns differ. Whatever stays the same is shared.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use yokedb_ir::column::{Column, Encoding, Table};
use yokedb_ir::index::{Definition, Index};
use yokedb_ir::{Cancel, DataType, Error, Field, Result, Value};

use super::StoredTable;
use crate::Constraint;
use crate::encode::{self, PIECE_ROWS, grain, is_valid};

/// A row of the table, and the row of the changes that names it.
type Pair = (u32, u32);

impl StoredTable {
    /// Without the rows whose numbers are in the first column of `changes`.
    pub fn without_rows(&self, changes: &Self) -> Result<Self> {
        let gone = self.named_rows(changes)?;
        let rows = self.rows - gone.iter().map(|pairs| pairs.len() as u64).sum::<u64>();
        let rest = Self::encode(self.fields.to_vec(), rows, |index, _| {
            let column = self.slots[index].column()?;
            self.map_pieces(&gone, |rows, gone| {
                if gone.is_empty() {
                    return encode::slice(&column, rows);
                }
                let mut gone = gone.iter().map(|&(row, _)| row).peekable();
                let kept = rows.map(|row| row as u32).filter(|row| gone.next_if_eq(row).is_none());
                encode::take(&column, &Vec::from_iter(kept))
            })
        })?;
        Ok(self.with_subset(rest))
    }

    pub fn emptied(&self) -> Result<Self> {
        Ok(self.with_subset(Self::from_rows(self.fields.to_vec(), &[])?))
    }

    /// With new values in some columns. Each row of `changes` has a row's number, and then those values. Checks the
    /// constraints, on the rows as they are in the end.
    pub fn with_values(&self, columns: &[usize], changes: &Self) -> Result<Self> {
        let changed = self.named_rows(changes)?;
        let fields = columns.iter().map(|&index| self.fields[index].clone()).collect();
        let new = Self::encode(fields, self.rows, |at, ty| {
            let (old, values) = (self.column(columns[at])?, changes.column(at + 1)?);
            self.map_pieces(&changed, |rows, changed| {
                patch(ty, encode::slice(&old, rows.clone())?, rows, &values, changed)
            })
        })?;
        let mut slots = self.slots.to_vec();
        for (at, &index) in columns.iter().enumerate() {
            new.slots[at].refusal().map_or(Ok(()), Err)?;
            slots[index] = new.slots[at].clone();
        }
        let mut table = Self { slots: slots.into(), unique: Arc::default(), ..self.clone() };
        table.rules = Arc::new(self.rules.after_update(&table, columns)?);
        for index in &mut table.indexes {
            let is_stale = index.definition.columns.iter().any(|column| columns.contains(column));
            *index = Arc::new(Index::new(index.definition.clone(), if is_stale { [].into() } else { index.trees() }));
        }
        Ok(table)
    }

    /// As [`with_values`](Self::with_values), where each row of `changes` then has a whole row too. That is added if
    /// its number is NULL.
    pub fn with_values_or_rows(&self, columns: &[usize], changes: &Self) -> Result<Self> {
        let numbers = changes.column(0)?;
        let (old, new): (Vec<_>, Vec<_>) = (0..changes.rows as u32).partition(|&row| is_valid(&numbers, row as usize));
        let part = |rows: &[u32], at: Range<usize>| {
            Self::encode(changes.fields[at.clone()].to_vec(), rows.len() as u64, |index, _| {
                Ok(vec![encode::take(&*changes.column(at.start + index)?, rows)?])
            })
        };
        let first = 1 + columns.len();
        let table = if old.is_empty() { self.clone() } else { self.with_values(columns, &part(&old, 0..first)?)? };
        if new.is_empty() { Ok(table) } else { table.append(&part(&new, first..first + self.fields.len())?) }
    }

    /// With other columns: each is a name and an old position, or `None` for the one column of `computed`. Keys and
    /// indexes follow their columns, which must stay.
    pub fn altered(
        &self,
        columns: &[(String, Option<usize>)],
        computed: Option<&Self>,
        not_null: &[usize],
    ) -> Result<Self> {
        let column = |(name, old): &(String, Option<usize>)| {
            let (table, at) = old.map(|at| (self, at)).or(computed.map(|table| (table, 0)))?;
            (table.rows == self.rows)
                .then(|| (Field { name: name.clone(), ty: table.fields[at].ty }, table.slots[at].clone()))
        };
        let parts: Option<(Vec<_>, Vec<_>)> = columns.iter().map(column).collect();
        let (fields, slots) =
            parts.ok_or_else(|| Error::execution("rows were added to the table while it was altered"))?;
        let moved = |old: &[usize], user: &str| {
            let position = |&at: &usize| {
                columns.iter().position(|column| column.1 == Some(at)).ok_or_else(|| {
                    let name = self.fields[at].name.escape_debug();
                    Error::invalid(format!(
                        "column `{name}` cannot be dropped or change its type: {user} depends on it"
                    ))
                })
            };
            old.iter().map(position).collect::<Result<Vec<_>>>()
        };
        let index = |index: &Arc<Index>| {
            let columns = moved(&index.definition.columns, &format!("the index `{}`", index.definition.name))?;
            Ok(Arc::new(Index::new(Definition { columns, ..index.definition.clone() }, index.trees())))
        };
        let indexes = self.indexes.iter().map(index).collect::<Result<_>>()?;
        let rules = Arc::new(self.rules.moved(not_null, |key| moved(key, "a key"))?);
        let table = Self {
            fields: fields.into(),
            rows: self.rows,
            slots: slots.into(),
            rules,
            indexes,
            unique: Arc::default(),
        };
        table.rules.check_not_null(&table).map(|()| table)
    }

    /// Those of its definition, without the keys of unique indexes.
    pub fn constraints(&self) -> Vec<Constraint> {
        self.rules.constraints()
    }

    /// For a few rows: each value is made by itself.
    pub fn to_rows(&self) -> Result<Vec<Vec<Value>>> {
        let columns = (0..self.fields.len()).map(|index| self.column(index)).collect::<Result<Vec<_>>>()?;
        Ok((0..self.rows as usize).map(|row| columns.iter().map(|column| value(column, row)).collect()).collect())
    }

    /// Some of its rows obey its constraints as all do. The indexes are built again at their next use.
    fn with_subset(&self, rows: Self) -> Self {
        let indexes = self.indexes.iter().map(|index| Arc::new(Index::new(index.definition.clone(), [].into())));
        Self { rules: Arc::new(self.rules.renumbered()), indexes: indexes.collect(), ..rows }
    }

    /// For each piece of the table, the rows that the changes name, in order, with the first change that does.
    fn named_rows(&self, changes: &Self) -> Result<Vec<Vec<Pair>>> {
        let column = changes.column(0)?;
        let Encoding::Int(numbers) = &column.encoding else {
            return Err(Error::internal("row numbers are not integers"));
        };
        let mut named = vec![Vec::new(); (self.rows as usize).div_ceil(PIECE_ROWS)];
        for stretch in encode::pieces(0..changes.rows as usize) {
            Cancel::check_current()?;
            for at in stretch {
                let row = numbers.get(at) as u64;
                if row >= self.rows {
                    return Err(Error::internal("a changed row is not in its table"));
                }
                named[row as usize / PIECE_ROWS].push((row as u32, at as u32));
            }
        }
        named.par_iter_mut().with_min_len(grain(changes.rows as usize)).try_for_each(|pairs| {
            pairs.sort_unstable();
            pairs.dedup_by_key(|pair| pair.0);
            Cancel::check_current()
        })?;
        Ok(named)
    }

    /// A piece for each stretch of rows, made from it and from the pairs that fall in it.
    fn map_pieces(
        &self,
        pairs: &[Vec<Pair>],
        piece: impl Fn(Range<usize>, &[Pair]) -> Result<Column> + Sync,
    ) -> Result<Vec<Column>> {
        let stretches = Vec::from_iter(encode::pieces(0..self.rows as usize));
        let stretches = stretches.into_par_iter().zip(pairs).with_min_len(grain(self.rows as usize));
        stretches.map(|(rows, pairs)| piece(rows, pairs)).collect()
    }
}

/// The piece `old` of these rows, with the changed ones taken from `values`.
fn patch(ty: DataType, old: Column, rows: Range<usize>, values: &Column, changed: &[Pair]) -> Result<Column> {
    if changed.is_empty() {
        return Ok(old);
    }
    let new = encode::take(values, &Vec::from_iter(changed.iter().map(|pair| pair.1)))?;
    if changed.len() == rows.len() {
        return Ok(new);
    }
    let mut picks = Vec::from_iter(0..rows.len() as u32);
    (rows.len() as u32..).zip(changed).for_each(|(pick, &(row, _))| picks[row as usize - rows.start] = pick);
    encode::take(&encode::concat(ty, &[&old, &new])?, &picks)
}

fn value(column: &Column, row: usize) -> Value {
    match &column.encoding {
        _ if !is_valid(column, row) => Value::Null,
        Encoding::Int(ints) => Value::Int(ints.get(row)),
        Encoding::Float(floats) if column.ty == DataType::Float => Value::Float(floats.as_slice::<f32>()[row].into()),
        Encoding::Float(floats) => Value::Float(floats.as_slice::<f64>()[row]),
        Encoding::Dictionary { codes, strings } => strings.get(codes.get(row) as usize).into(),
        Encoding::Text(strings) => strings.get(row).into(),
    }
}
