//! What a pipeline reads, and the loads that give a source's cells.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use yokedb_ir::column::{Column, Encoding, Table};
use yokedb_ir::kernel::{Element, RegionId, Type, Val};
use yokedb_ir::pipeline::{self, Pipeline, PipelineId};
use yokedb_ir::program::{Count, Extent, View};
use yokedb_ir::{DataType, Error, GpuLimits, HostBuffer, Range, Result};

use super::{Row, Scan};
use crate::lower::State;
use crate::lower::aggregate::Groups;
use crate::lower::context::Context;
use crate::lower::draft::{Draft, Growing};
use crate::lower::rows::Rows;
use crate::lower::value::{Cell, Domain, Texts};

/// A window of a validity bitmap is at least 256 bytes.
const MIN_WINDOW_ROWS: u64 = 2048;

/// The columns in use, with their names, by position.
type Columns = HashMap<usize, (String, Arc<Column>)>;

pub enum Source {
    Table {
        table: Arc<dyn Table>,
        columns: Columns,
        rows: u64,
    },
    /// The rows of a table whose ids are listed, in no order.
    Listed {
        columns: Columns,
        rows: u64,
        ids: Growing,
    },
    Range {
        start: i64,
        step: i64,
        count: u64,
    },
    Rows(Rc<Rows>),
    Groups(Rc<Groups>),
}

/// A table's column in a kernel, seen through the current chunk's window.
#[derive(Clone, Copy)]
pub struct ColumnRegions {
    /// The fixed-width values and their width in bytes. Free text has none.
    pub values: Option<(RegionId, u32)>,
    pub validity: Option<RegionId>,
}

impl Source {
    pub(in crate::lower) fn new(draft: &Draft, pipeline: &Pipeline, states: &[State]) -> Result<Self> {
        let rows = |from: &PipelineId| match states.get(from.0) {
            Some(State::Rows(rows)) => Ok(rows),
            _ => Err(Error::internal("a source names a pipeline that leaves no rows")),
        };
        let columns = |table: &dyn Table| {
            let column =
                |&(_, index): &(_, usize)| Ok((index, (table.fields()[index].name.clone(), table.column(index)?)));
            pipeline.columns.iter().map(column).collect::<Result<Columns>>()
        };
        Ok(match &pipeline.source {
            pipeline::Source::Table { table, .. } => {
                Self::Table { table: table.clone(), columns: columns(&**table)?, rows: table.rows() }
            }
            pipeline::Source::Index(seek) => {
                let ids = crate::lower::index::seek(draft, seek, states)?;
                Self::Listed { columns: columns(&*seek.table)?, rows: seek.table.rows(), ids }
            }
            &pipeline::Source::Range { start, step, count } => Self::Range { start, step, count },
            pipeline::Source::State(from) => match states.get(from.0) {
                Some(State::Groups(groups)) => Self::Groups(groups.clone()),
                _ => Self::Rows(rows(from)?.clone()),
            },
            pipeline::Source::Concat(inputs) => {
                let inputs: Vec<&Rows> = inputs.iter().map(|from| Ok(&**rows(from)?)).collect::<Result<_>>()?;
                Self::Rows(Rc::new(Rows::concat(draft, &inputs)))
            }
        })
    }

    /// The positions to visit. `Known` for a table of groups means its capacity.
    pub fn count(&self) -> Count {
        match self {
            Self::Table { rows, .. } | Self::Range { count: rows, .. } => Count::Known(*rows),
            Self::Listed { ids, .. } => Count::Counted(ids.room.used),
            Self::Rows(rows) => rows.count,
            Self::Groups(groups) => Count::Known(groups.bound),
        }
    }

    pub fn rows_in(&self) -> Count {
        if let Self::Groups(groups) = self { groups.count() } else { self.count() }
    }

    pub fn capacity(&self) -> Extent {
        match self {
            Self::Table { rows, .. } | Self::Range { count: rows, .. } => (*rows).into(),
            Self::Listed { ids, .. } => ids.room.capacity.clone(),
            Self::Rows(rows) => rows.capacity.clone(),
            Self::Groups(groups) => groups.slots.count(),
        }
    }

    pub fn bound(&self) -> u64 {
        match self {
            Self::Table { rows, .. } | Self::Listed { rows, .. } | Self::Range { count: rows, .. } => *rows,
            Self::Rows(rows) => rows.bound,
            Self::Groups(groups) => groups.bound,
        }
    }

    pub fn column(&self, index: usize) -> Option<&Column> {
        if let Self::Table { columns, .. } = self { columns.get(&index).map(|(_, column)| &**column) } else { None }
    }

    pub fn zones(&self, index: usize) -> Option<HostBuffer> {
        if let Self::Table { table, .. } = self { table.zones(index) } else { None }
    }

    pub fn width_bytes(&self, index: usize) -> u32 {
        self.column(index).and_then(fixed_width).map_or(0, |(_, width)| width)
    }

    /// The most rows whose columns a GPU sees at once: a power of two.
    pub fn window_rows(&self, limits: GpuLimits) -> u64 {
        let Self::Table { columns, .. } = self else { return limits.page_bytes };
        let widths = || columns.keys().map(|&index| u64::from(self.width_bytes(index)));
        let fitting = (limits.chunk_bytes / widths().sum::<u64>().max(1)).max(MIN_WINDOW_ROWS);
        (limits.page_bytes / widths().fold(1, u64::max)).min(1 << fitting.ilog2())
    }
}

fn fixed_width(column: &Column) -> Option<(&HostBuffer, u32)> {
    match &column.encoding {
        Encoding::Int(ints) | Encoding::Dictionary { codes: ints, .. } => Some((&ints.offsets, ints.width_bytes)),
        Encoding::Float(bits) => Some((bits, if column.ty == DataType::Float { 4 } else { 8 })),
        Encoding::Text(_) => None,
    }
}

pub fn column_domain(column: &Column) -> Domain {
    let nullable = column.validity.is_some();
    match &column.encoding {
        Encoding::Int(ints) => Domain::int(column.ty, ints.range, nullable),
        Encoding::Float(_) => Domain::float(column.ty, nullable),
        Encoding::Dictionary { strings, .. } => Domain::text(Texts::Dictionary(strings.clone()), nullable),
        Encoding::Text(strings) => Domain::text(Texts::Column(strings.clone()), nullable),
    }
}

/// A column's value in any of its rows.
pub fn stored_cell(cx: &Context, name: &str, column: &Column, row: Val) -> Cell {
    let (k, domain) = (&cx.k, column_domain(column));
    let offset =
        fixed_width(column).map_or(row, |(buffer, width)| load(cx, (cx.host_region(name, buffer), width), row));
    let null = column.validity.as_ref().map(|validity| k.eq(cx.bit(cx.host_region(name, validity), row), 0));
    domain.cell(k.resize(offset, domain.offset_type()), k.any(null))
}

fn load(cx: &Context, (region, width): (RegionId, u32), row: Val) -> Val {
    match width {
        16 => cx.k.join_words(&cx.load_record(region, row, 4, 0..4)),
        _ => cx.k.load(region, element_of(width), row),
    }
}

impl Scan<'_> {
    pub(super) fn regions(&self, cx: &Context, index: usize) -> ColumnRegions {
        let Source::Table { columns, .. } = &self.source else { return ColumnRegions { values: None, validity: None } };
        let (name, column) = &columns[&index];
        let view = |buffer: &HostBuffer, row_bits: u32| {
            let window_bytes = self.chunk_rows().map(|rows| rows * u64::from(row_bits) / 8);
            cx.k.view(View { buffer: cx.draft.host(name, buffer), window_bytes })
        };
        ColumnRegions {
            values: fixed_width(column).map(|(buffer, width)| (view(buffer, 8 * width), width)),
            validity: column.validity.as_ref().map(|validity| view(validity, 1)),
        }
    }
}

impl Row<'_> {
    /// The row's position in the whole source, as an `I64`.
    pub fn position(&self) -> Val {
        let k = &self.cx.k;
        if let Source::Listed { ids, .. } = &self.scan.source {
            return k.resize(k.load_word(k.buffer(ids.buffer), self.index), Type::I64);
        }
        let first = self
            .scan
            .chunk_rows()
            .map_or(k.int(Type::I64, 0), |rows| k.shl(k.resize(k.param(Extent::Iteration), Type::I64), rows.ilog2()));
        k.add(first, k.resize(self.index, Type::I64))
    }

    pub fn row_id(&self) -> Cell {
        let k = &self.cx.k;
        let positions = match &self.scan.source {
            Source::Groups(groups) => groups.slots.bound(),
            other => other.bound().min(i64::MAX as u64),
        };
        let domain = Domain::int(DataType::BigInt, Range::below(positions), false);
        domain.cell(k.resize(self.position(), domain.offset_type()), k.bool(false))
    }

    pub(super) fn source_cell(&self, index: usize) -> Cell {
        let (cx, k) = (self.cx, &self.cx.k);
        match &self.scan.source {
            Source::Table { columns, .. } => self.table_cell(index, &columns[&index].1),
            Source::Listed { columns, .. } => {
                let (name, column) = &columns[&index];
                stored_cell(cx, name, column, k.resize(self.position(), Type::I32))
            }
            &Source::Range { start, step, count } => {
                let last = i128::from(start) + i128::from(step) * i128::from(count.saturating_sub(1));
                let range = Range::point(start.into()).union(Range::point(last));
                let ty = range.kernel_type();
                let distance = k.mul(k.resize(self.position(), ty), k.literal(ty, step as u128));
                Cell::int(k, DataType::BigInt, k.add(distance, k.literal(ty, start as u128)), range, k.bool(false))
            }
            Source::Rows(rows) => rows.cell(cx, self.index, index),
            Source::Groups(groups) => groups.cell(cx, self.index, index),
        }
    }

    fn table_cell(&self, index: usize, column: &Column) -> Cell {
        let (cx, k) = (self.cx, &self.cx.k);
        let (regions, domain) = (self.scan.regions(cx, index), column_domain(column));
        let offset = match (regions.values, self.tile) {
            (None, _) => self.position(),
            (Some(values), Some((tile, lane))) => tile.offset(k, values, lane),
            (Some(values), None) => load(cx, values, self.index),
        };
        let null = match (regions.validity, self.tile) {
            (None, _) => k.bool(false),
            (Some(region), Some((tile, lane))) => k.eq(tile.valid(k, region, lane), 0),
            (Some(region), None) => k.eq(cx.bit(region, self.index), 0),
        };
        domain.cell(k.resize(offset, domain.offset_type()), null)
    }
}

pub fn element_of(width_bytes: u32) -> Element {
    match width_bytes {
        1 => Element::U8,
        2 => Element::U16,
        4 => Element::U32,
        _ => Element::U64,
    }
}
