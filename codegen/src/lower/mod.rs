//! Pipelines in, a program of kernels out. Every operator is written here once, in kernel IR.
//!
//! Lowering specializes to the tables that the query names: their ranges, dictionaries and row counts.

mod aggregate;
mod collect;
mod contention;
mod context;
mod draft;
mod expr;
pub mod index;
mod join;
mod output;
mod rows;
mod scan;
mod select;
mod share;
mod sort;
mod table;
mod value;
mod window;

use std::rc::Rc;

pub use contention::Contention;
pub use output::Output;
pub use share::{Sharing, obstacle_to_sharing};
use yokedb_ir::pipeline::{Pipeline, PipelineId, Query, Sink};
use yokedb_ir::program::{Count, Program};
use yokedb_ir::{Error, Result, Target};

use aggregate::Groups;
use draft::Draft;
use join::JoinTable;
use rows::Rows;
use scan::{Scan, Source};

/// Where a pipeline should run, and why.
#[derive(Clone, Debug)]
pub struct Placement {
    pub target: Target,
    pub reason: String,
}

impl Placement {
    fn of_host_call(what: &str, cpu: Target) -> Self {
        Self { target: cpu, reason: format!("{what} is a host call") }
    }
}

/// What a pipeline leaves for later ones.
enum State {
    Rows(Rc<Rows>),
    Groups(Rc<Groups>),
    Table(Rc<JoinTable>),
}

/// Makes a stage of each pipeline, on the target of its placement, and three of each that is shared. A pipeline that
/// calls the host runs on `cpu` instead, and its stage says why.
pub fn lower(query: &Query, placements: &[Placement], shared: &[Sharing], cpu: Target) -> Result<(Program, Output)> {
    Draft::cancellable(cpu, |draft| lower_all(draft, query, placements, shared, cpu))
}

fn lower_all(
    draft: Draft,
    query: &Query,
    placements: &[Placement],
    shared: &[Sharing],
    cpu: Target,
) -> Result<(Program, Output)> {
    let mut probing = placements.to_vec();
    shared.iter().for_each(|sharing| probing[sharing.pipeline].target = cpu);
    let mut states = Vec::new();
    for (index, (pipeline, placement)) in query.pipelines.iter().zip(placements).enumerate() {
        let demand = join::Demand::of(query, PipelineId(index), &probing);
        let state = match shared.iter().find(|sharing| sharing.pipeline == index) {
            Some(&sharing) => share::lower(&draft, pipeline, &mut states, demand, (sharing, placement, cpu))?,
            None => lower_stage(&draft, pipeline, &states, demand, placement, cpu)?,
        };
        states.push(state);
    }
    let Some(State::Rows(result)) = states.last() else {
        return Err(Error::internal("the last pipeline collects no rows"));
    };
    let output = Output::new(&draft, result, &query.fields);
    Ok((draft.finish(), output))
}

fn lower_stage(
    draft: &Draft,
    pipeline: &Pipeline,
    states: &[State],
    demand: join::Demand,
    placement: &Placement,
    cpu: Target,
) -> Result<State> {
    let mark = draft.begin_stage(placement.target);
    let (state, rows_in) = lower_pipeline(draft, pipeline, states, demand)?;
    if let Some(what) = draft.host_call().filter(|_| placement.target != cpu) {
        draft.roll_back(&mark);
        return lower_stage(draft, pipeline, states, demand, &Placement::of_host_call(&what, cpu), cpu);
    }
    draft.end_stage(stage_name(pipeline), placement.reason.clone(), rows_in);
    Ok(state)
}

fn lower_pipeline(
    draft: &Draft,
    pipeline: &Pipeline,
    states: &[State],
    demand: join::Demand,
) -> Result<(State, Count)> {
    let source = Source::new(draft, pipeline, states)?;
    let rows_in = source.rows_in();
    if let (Sink::Window(window), Source::Rows(rows)) = (&pipeline.sink, &source) {
        return Ok((State::Rows(Rc::new(window::lower(draft, rows, &pipeline.columns, window)?)), rows_in));
    }
    let scan = Scan::new(draft, source, pipeline, states)?;
    Ok((lower_sink(scan, &pipeline.sink, demand)?, rows_in))
}

fn lower_sink(scan: Scan, sink: &Sink, demand: join::Demand) -> Result<State> {
    let state = match sink {
        Sink::Collect(collect) => State::Rows(select::collect(scan, collect)),
        Sink::Build(build) => State::Table(Rc::new(join::build(scan, build, demand))),
        Sink::Aggregate(aggregate) => State::Groups(Rc::new(aggregate::lower(scan, aggregate)?)),
        Sink::Window(_) => return Err(Error::internal("a window reads rows that are not stored")),
    };
    Ok(state)
}

fn stage_name(pipeline: &Pipeline) -> String {
    use yokedb_ir::pipeline::Source;
    let source = match &pipeline.source {
        Source::Table { name, .. } => name.clone(),
        Source::Index(seek) => format!("index {}", seek.index.definition.name),
        Source::Range { .. } => "range".to_owned(),
        Source::State(from) => format!("pipeline {}", from.0),
        Source::Concat(inputs) => format!("{} inputs", inputs.len()),
    };
    let sink = match &pipeline.sink {
        Sink::Collect(_) => "collect",
        Sink::Build(_) => "build",
        Sink::Aggregate(_) => "aggregate",
        Sink::Window(_) => "window",
    };
    format!("{source} -> {sink}")
}
