//! Table versions: how they are made, shared and appended to.

mod rewrite;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use hashbrown::HashMap;
use parking_lot::Mutex;
use rayon::prelude::*;
use yokedb_ir::column::{Column, MAX_ROWS, Table};
use yokedb_ir::index::Index;
use yokedb_ir::{Cancel, DataType, Error, ErrorKind, Field, HostBuffer, Result, Value};

use crate::constraint::{Constraint, Rules};
use crate::encode::{self, grain};
use crate::slot::Slot;
use crate::{arrow::import, sql_type, statistics};

/// Columns are loaded in waves of about this many values, since a column in the making takes twice its memory.
const WAVE_VALUES: u64 = 32 << 20;

/// One version of a table. A clone shares the columns and their statistics.
#[derive(Clone, Debug)]
pub struct StoredTable {
    fields: Arc<[Field]>,
    rows: u64,
    pub(crate) slots: Arc<[Arc<Slot>]>,
    rules: Arc<Rules>,
    indexes: Vec<Arc<Index>>,
    /// The answers of `is_unique` so far, by ascending positions.
    unique: Arc<Mutex<HashMap<Vec<usize>, bool>>>,
}

impl StoredTable {
    /// A table with no rows, whose appends must obey `constraints`.
    pub fn empty(fields: Vec<Field>, constraints: &[Constraint]) -> Result<Self> {
        let rules = Arc::new(Rules::new(constraints, fields.len())?);
        Ok(Self { rules, ..Self::from_rows(fields, &[])? })
    }

    /// Each value is in the physical form of its field's type.
    pub fn from_rows(fields: Vec<Field>, rows: &[Vec<Value>]) -> Result<Self> {
        if rows.iter().any(|row| row.len() != fields.len()) {
            return Err(Error::internal("a row does not have one value for each column"));
        }
        Self::encode(fields, rows.len() as u64, |index, ty| {
            Ok(vec![encode::values(ty, &rows.iter().map(|row| &row[index]).collect::<Vec<_>>())?])
        })
    }

    /// Copies Arrow batches. A column of an unsupported type gets a [refusal](Table::refusal).
    pub fn from_arrow(schema: &Schema, batches: &[RecordBatch]) -> Result<Self> {
        let matches = |batch: &RecordBatch| {
            let mut pairs = batch.schema_ref().fields().iter().zip(schema.fields());
            batch.num_columns() == schema.fields().len()
                && pairs.all(|(a, b)| a.name() == b.name() && a.data_type() == b.data_type())
        };
        if let Some(position) = batches.iter().position(|batch| !matches(batch)) {
            return Err(Error::invalid(format!("batch {} has other columns than the table's schema", position + 1)));
        }
        let names = yokedb_ir::distinct_names(schema.fields().iter().map(|field| field.name().clone()));
        let fields = names.into_iter().zip(schema.fields());
        let fields = fields.map(|(name, field)| Field { name, ty: sql_type(field).unwrap_or(DataType::Varchar) });
        let rows = batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        Self::encode(fields.collect(), rows as u64, |index, ty| {
            import::type_of(schema.field(index))?;
            let arrays = batches.iter().map(|batch| batch.column(index));
            let slices: Vec<_> = arrays
                .flat_map(|array| encode::pieces(0..array.len()).map(|rows| array.slice(rows.start, rows.len())))
                .collect();
            slices.par_iter().with_min_len(grain(rows)).map(|slice| import::piece(ty, slice)).collect()
        })
    }

    /// Re-encodes a query's result. Each chunk is a count of rows and a column for each field, whose ranges may be
    /// loose and whose dictionary may have unused strings.
    pub fn from_chunks(fields: Vec<Field>, chunks: &[(u64, &[Column])]) -> Result<Self> {
        let rows = chunks.iter().map(|(rows, _)| rows).sum();
        let slices: Vec<_> = chunks
            .iter()
            .flat_map(|&(rows, columns)| encode::pieces(0..rows as usize).map(move |rows| (columns, rows)))
            .collect();
        Self::encode(fields, rows, |index, _| {
            let slices = slices.par_iter().with_min_len(grain(rows as usize));
            slices.map(|(columns, rows)| encode::slice(&columns[index], rows.clone())).collect()
        })
    }

    /// Some columns under new names, shared and not copied, without constraints or indexes.
    #[must_use]
    pub fn project(&self, columns: &[(usize, String)]) -> Self {
        Self {
            fields: columns.iter().map(|(i, name)| Field { name: name.clone(), ty: self.fields[*i].ty }).collect(),
            rows: self.rows,
            slots: columns.iter().map(|(i, _)| self.slots[*i].clone()).collect(),
            rules: Arc::default(),
            indexes: Vec::new(),
            unique: Arc::default(),
        }
    }

    /// The next version: these rows, then those of `more`, which has the same types. Checks the constraints.
    pub fn append(&self, more: &Self) -> Result<Self> {
        if !self.fields.iter().map(|field| field.ty).eq(more.fields.iter().map(|field| field.ty)) {
            return Err(Error::internal("appended rows do not have the table's types"));
        }
        let rows = check_rows(self.rows + more.rows)?;
        more.load(&(0..more.fields.len()).collect::<Vec<_>>())?;
        let rules = Arc::new(self.rules.admit(self, more)?);
        let slots = self.slots.iter().enumerate().map(|(index, slot)| match slot.refusal() {
            Some(_) => Ok(slot.clone()),
            None => slot.append(more.column(index)?).map(Arc::new).map_err(|error| self.blame(index, error)),
        });
        Ok(Self {
            fields: self.fields.clone(),
            rows,
            slots: slots.collect::<Result<_>>()?,
            rules,
            indexes: self.indexes.iter().map(|it| Arc::new(Index::new(it.definition.clone(), it.trees()))).collect(),
            unique: Arc::default(),
        })
    }

    /// These rows with one more index. If that is unique, they are checked, and so is every later append.
    pub fn with_index(&self, index: Index) -> Result<Self> {
        let mut table = self.clone();
        if let Some(refusal) = index.definition.columns.iter().find_map(|&column| self.refusal(column)) {
            return Err(refusal);
        }
        if index.definition.unique {
            table.rules = Arc::new(self.rules.with_index(self, &index.definition)?);
        }
        table.indexes.push(Arc::new(index));
        Ok(table)
    }

    /// These rows without the index of exactly this name.
    #[must_use]
    pub fn without_index(&self, name: &str) -> Self {
        let mut table = Self { rules: Arc::new(self.rules.without_index(name)), ..self.clone() };
        table.indexes.retain(|index| index.definition.name != name);
        table
    }

    /// Some columns from a row on. Unless that is the first, it merges no appended rows with earlier ones.
    pub fn suffix(&self, columns: &[usize], first: u64) -> Result<Self> {
        let all = self.project(&Vec::from_iter(columns.iter().map(|&at| (at, self.fields[at].name.clone()))));
        if first == 0 {
            return Ok(all);
        }
        Self::encode(all.fields.to_vec(), self.rows - first, |index, _| {
            let (mut slices, mut skip) = (Vec::new(), first);
            for part in all.slots[index].parts()? {
                slices.extend(encode::pieces(skip as usize..part.rows as usize).map(|rows| (part.clone(), rows)));
                skip = skip.saturating_sub(part.rows);
            }
            slices.into_par_iter().map(|(part, rows)| encode::slice(&part, rows)).collect()
        })
    }

    /// The columns that need no reading or merging.
    pub fn ready_columns(&self) -> impl Iterator<Item = Arc<Column>> {
        self.slots.iter().filter(|slot| slot.tasks() == 0).filter_map(|slot| slot.column().ok())
    }

    /// Reads or merges many columns at once, in parallel. Skips those that have a refusal.
    pub fn load(&self, indices: &[usize]) -> Result<()> {
        let mut wanted: Vec<usize> = indices.iter().copied().filter(|&i| self.slots[i].tasks() > 0).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let Some(tasks) = wanted.iter().map(|&i| self.slots[i].tasks()).min() else { return Ok(()) };
        let wave = ((WAVE_VALUES / self.rows.max(1)) as usize).max(rayon::current_num_threads().div_ceil(tasks));
        let meter = yokedb_ir::Meter::current();
        meter.begin(|| wanted.iter().map(|&i| self.slots[i].tasks() as u64).sum());
        wanted.chunks(wave).try_for_each(|wave| {
            let wave = wave.par_iter().with_min_len(grain(self.rows as usize * wave.len()));
            wave.try_for_each(|&index| match meter.during(|| self.column(index)) {
                Err(error) if error.kind != ErrorKind::Unsupported => Err(error),
                _ => Ok(()),
            })
        })
    }

    pub(crate) fn new(fields: Vec<Field>, rows: u64, slots: Vec<Slot>) -> Result<Self> {
        let slots = slots.into_iter().map(Arc::new).collect();
        Ok(Self {
            fields: fields.into(),
            rows: check_rows(rows)?,
            slots,
            rules: Arc::default(),
            indexes: Vec::new(),
            unique: Arc::default(),
        })
    }

    /// Makes each column from its pieces. One that is refused does not stop the others.
    pub(crate) fn encode(
        fields: Vec<Field>,
        rows: u64,
        pieces: impl Fn(usize, DataType) -> Result<Vec<Column>> + Sync,
    ) -> Result<Self> {
        let values = check_rows(rows)? as usize * fields.len();
        let slots = fields.par_iter().with_min_len(grain(values)).enumerate().map(|(index, field)| {
            let pieces = pieces(index, field.ty);
            match pieces.and_then(|pieces| encode::concat(field.ty, &pieces.iter().collect::<Vec<_>>())) {
                Ok(column) => Ok(Slot::ready(column)),
                Err(error) if error.kind == ErrorKind::Unsupported => Ok(Slot::refused(error)),
                Err(error) => Err(in_column(&field.name, error)),
            }
        });
        let slots = slots.collect::<Result<_>>()?;
        Self::new(fields, rows, slots)
    }

    fn blame(&self, index: usize, error: Error) -> Error {
        in_column(&self.fields[index].name, error)
    }

    fn has_no_duplicate(&self, indices: &[usize]) -> Result<bool> {
        let columns = indices.iter().map(|&index| self.column(index)).collect::<Result<Vec<_>>>()?;
        Ok(columns.iter().all(|column| column.nulls == 0) && statistics::is_unique(&columns, self.rows)?)
    }
}

impl Table for StoredTable {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn column(&self, index: usize) -> Result<Arc<Column>> {
        self.slots[index].column().map_err(|error| self.blame(index, error))
    }

    fn indexes(&self) -> &[Arc<Index>] {
        &self.indexes
    }

    fn refusal(&self, index: usize) -> Option<Error> {
        self.slots[index].refusal().map(|error| self.blame(index, error))
    }

    fn distinct(&self, index: usize) -> Result<f64> {
        let slot = &self.slots[index];
        if let Some(&distinct) = slot.distinct.get() {
            return Ok(distinct);
        }
        Cancel::check_current()?;
        let distinct = statistics::distinct(&*self.column(index)?);
        Ok(*slot.distinct.get_or_init(|| distinct))
    }

    fn zones(&self, index: usize) -> Option<HostBuffer> {
        let slot = &self.slots[index];
        if let Some(zones) = slot.zones.get() {
            return zones.clone();
        }
        let zones = statistics::zones(&*slot.column().ok()?).ok()?;
        slot.zones.get_or_init(|| zones).clone()
    }

    fn is_unique(&self, indices: &[usize]) -> Result<bool> {
        if self.rules.proves_unique(indices) {
            return Ok(true);
        }
        let mut key = indices.to_vec();
        key.sort_unstable();
        key.dedup();
        if let Some(&unique) = self.unique.lock().get(&key) {
            return Ok(unique);
        }
        // Each column alone is tried first: that is cheap, and the answer serves other keys.
        let mut unique = false;
        if key.len() > 1 {
            for &index in &key {
                let column = self.column(index)?;
                if column.nulls > 0 {
                    return Ok(false);
                }
                unique = unique || (statistics::is_integer(&column) && self.is_unique(&[index])?);
            }
        }
        let unique = unique || self.has_no_duplicate(&key)?;
        self.unique.lock().insert(key, unique);
        Ok(unique)
    }
}

pub(crate) fn check_rows(rows: u64) -> Result<u64> {
    if rows > MAX_ROWS {
        return Err(Error::resource(format!("a table may have at most {MAX_ROWS} rows, not {rows}")));
    }
    Ok(rows)
}

pub(crate) fn in_column(name: &str, error: Error) -> Error {
    if error.kind == ErrorKind::Cancelled {
        return error;
    }
    Error { message: format!("{} (column `{}`)", error.message, name.escape_debug()), ..error }
}
