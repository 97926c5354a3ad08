//! `EXPLAIN`: a statement as text at any stage. Only `EXPLAIN ANALYZE` opens a device.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use yokedb_codegen::lower::Placement;
use yokedb_codegen::{cranelift, naga};
use yokedb_frontend::{self as frontend, CreateTable, Insert, Plan, Statement};
use yokedb_ir::column::Table;
use yokedb_ir::kernel::Kernel;
use yokedb_ir::pipeline::Query;
use yokedb_ir::program::{Contents, Program, Step};
use yokedb_ir::{DataType, Error, Field, GpuLimits, Result, Target};
use yokedb_runtime::Timing;

use super::Snapshot;
use super::compiled::{self, Purpose, REQUESTED};
use super::executable::{Route, Run};
use super::pieces::{self, Log, Piecewise};
use super::placement::{Chooser, stage_reports};
use super::scope::Scope;
use crate::config::choose;
use crate::rows::Header;
use crate::{Device, PipelineReport, Rows, Stage};

/// Gives DuckDB's two columns. With `analyze`, it runs the query until that flag cancels it.
pub fn statement(
    scope: &Scope<'_>,
    statement: Statement,
    format: Option<&str>,
    analyze: Option<&AtomicBool>,
) -> Result<Rows> {
    let stage = match format {
        None | Some("text") => Stage::Pipelines,
        Some(name) => choose("EXPLAIN format", Stage::NAMES, name)?,
    };
    let (text, pipelines) = match (analyze, statement) {
        (None, statement) => (text(scope, statement, stage)?, Vec::new()),
        (Some(cancel), Statement::Query(plan)) if stage == Stage::Pipelines => analyzed(scope, plan, cancel)?,
        (Some(_), Statement::Query(_)) => {
            return Err(Error::unsupported(format_args!("EXPLAIN ANALYZE in the format `{stage}`")));
        }
        (Some(_), _) => return Err(Error::unsupported("EXPLAIN ANALYZE of a statement that is not a query")),
    };
    let fields = ["explain_key", "explain_value"].map(|name| Field { name: name.to_owned(), ty: DataType::Varchar });
    let row = vec![stage.to_string().as_str().into(), text.as_str().into()];
    let header = Header::new(&fields);
    let batches = scope.snapshot.processors.in_pool(|| {
        let table = yokedb_storage::StoredTable::from_rows(fields.to_vec(), &[row])?;
        yokedb_storage::to_arrow(&header.schema, &[table.column(0)?, table.column(1)?], 0..1)
    })?;
    Ok(Rows::new(header, batches, pipelines))
}

pub fn text(scope: &Scope<'_>, statement: Statement, stage: Stage) -> Result<String> {
    let (plan, purpose) = match statement {
        Statement::Query(plan) => (plan, Purpose::Answer),
        Statement::CreateTable(CreateTable { query: Some(plan), .. })
        | Statement::Change(frontend::Change { rows: Some(plan), .. })
        | Statement::Insert(Insert { rows: frontend::Rows::Query(plan), .. }) => (plan, Purpose::Store),
        _ => return Err(Error::unsupported("EXPLAIN of a statement that has no query")),
    };
    let plan = scope.optimize(plan)?;
    if stage == Stage::Pipelines
        && let Some(table) = compiled::bare_columns(scope, &plan, purpose)
    {
        return Ok(without_kernels(&plan, &compiled::on_host(table.rows())));
    }

    let Snapshot { config, processors, .. } = scope.snapshot;
    let limits = match processors.runtime.gpu_if_ready() {
        Some(Ok(gpu)) if stage != Stage::Msl => gpu.limits,
        _ => GpuLimits::APPLE,
    };
    let on_cpu = processors.on_cpu(compiled::reason_for_cpu(config.device));
    let on_gpu = Placement { target: Target::Gpu(limits), reason: REQUESTED.to_owned() };
    let lowered = |placement: &Placement| -> Result<Program> {
        let query = scope.split_for_show(&plan)?;
        Ok(Route::uniform(&query, placement.clone()).lower(&query, processors)?.0)
    };
    let as_set = || -> Result<(Arc<Query>, Program)> {
        let query = Arc::new(scope.split_for_show(&plan)?);
        let route = match Chooser::new(&query, scope.snapshot)? {
            Some(chooser) => chooser.preview(),
            None => Route::uniform(&query, if config.device == Device::Gpu { &on_gpu } else { &on_cpu }.clone()),
        };
        route.lower(&query, processors).map(|(program, _)| (query.clone(), program))
    };
    let shader = |language| {
        kernels(&lowered(&on_gpu)?, Some(yokedb_ir::Device::Gpu), |kernel| naga::text(kernel, limits, language))
    };
    let native = |print: fn(&Kernel) -> Result<String>| kernels(&lowered(&on_cpu)?, None, print);
    match stage {
        Stage::Plan => Ok(plan.to_string()),
        Stage::Pipelines => {
            let (query, program) = as_set()?;
            let headings: Vec<String> =
                program.stages.iter().enumerate().map(|(i, stage)| heading(&program, i, &stage.reason)).collect();
            Ok(format!("{}\n\n{}\n", query.to_string().trim_end(), headings.join("\n")))
        }
        Stage::Program => Ok(as_set()?.1.to_string()),
        Stage::Kernel => kernels(&as_set()?.1, None, |kernel| Ok(kernel.to_string())),
        Stage::Naga => shader(naga::Language::Naga),
        Stage::Wgsl => shader(naga::Language::Wgsl),
        Stage::Msl => shader(naga::Language::Msl),
        Stage::Spirv => shader(naga::Language::Spirv),
        Stage::Clif => native(cranelift::clif),
        Stage::Asm => native(cranelift::asm),
    }
}

fn analyzed(scope: &Scope<'_>, plan: Plan, cancel: &AtomicBool) -> Result<(String, Vec<PipelineReport>)> {
    let start = Instant::now();
    let plan = scope.optimize(plan)?;
    let pieces = Piecewise::new(scope, plan);
    if !pieces.is_needed() {
        match analyzed_whole(scope, pieces.plan(), cancel, start) {
            Err(error) if pieces::is_too_large(&error) => {}
            outcome => return outcome,
        }
    }
    let log = Log::default();
    pieces.run(cancel, &log, &mut |_| Ok(()))?;
    let summary = format!("{} rows out in {}, a piece at a time", log.result_rows(), ms(start.elapsed()));
    Ok((format!("{}\n\n{}{summary}\n", pieces.plan().to_string().trim_end(), log.text()), log.pipelines()))
}

fn analyzed_whole(
    scope: &Scope<'_>,
    plan: &Plan,
    cancel: &AtomicBool,
    start: Instant,
) -> Result<(String, Vec<PipelineReport>)> {
    if let Some(table) = compiled::bare_columns(scope, plan, Purpose::Answer) {
        let report = compiled::on_host(table.rows());
        return Ok((without_kernels(plan, &report), vec![report]));
    }
    let executable = compiled::executable(scope, plan)?;
    let ready = start.elapsed();
    let run = executable.run(cancel, Timing::Dispatches)?;
    let (rows, _) = executable.processors.in_pool(|| run.lowered.output.decode(&run.outcome.yields))?;
    let total = start.elapsed();
    let (query, times) = (executable.query.to_string(), times(&run));
    let summary = format!("{rows} rows out in {}, of which {} before the run", ms(total), ms(ready));
    let read = format!("the columns that it uses take {} bytes", host_bytes(run.lowered.prepared.program()));
    Ok((format!("{}\n\n{times}{read}\n{summary}\n", query.trim_end()), compiled::reports(&run)))
}

fn host_bytes(program: &Program) -> usize {
    let bytes = |contents: &Contents| if let Contents::Host(it) = contents { it.as_slice::<u8>().len() } else { 0 };
    program.buffers.iter().map(|buffer| bytes(&buffer.contents)).sum()
}

fn times(run: &Run) -> String {
    let mut text = String::new();
    let program = run.lowered.prepared.program();
    for (index, (summary, report)) in stage_reports(run).iter().zip(&run.outcome.stages).enumerate() {
        let (compile, transfer, run) = (ms(report.compile), ms(report.transfer), ms(report.run));
        _ = writeln!(text, "{}", heading(program, index, &summary.reason));
        _ = write!(text, "  {} rows in", report.rows_in);
        if let Some(share) = program.share_of(index) {
            _ = write!(text, ", a share of {:.1}%", 100.0 * report.rows_in as f64 / share.rows as f64);
        }
        _ = write!(text, "; compile {compile}, transfer {transfer}, run {run}");
        if report.retries > 0 {
            _ = write!(text, "; reruns with more room: {}", report.retries);
        }
        text.push('\n');
        for dispatch in &report.dispatches {
            let (kernel, time) = (&dispatch.kernel, ms(dispatch.time));
            _ = writeln!(
                text,
                "    {kernel}: {time}, launches {}, workgroups {}",
                dispatch.launches, dispatch.workgroups
            );
        }
    }
    text
}

fn ms(time: Duration) -> String {
    format!("{:.3} ms", time.as_secs_f64() * 1e3)
}

fn heading(program: &Program, stage: usize, reason: &str) -> String {
    let (pipeline, device) = (program.pipeline_of(stage), program.stages[stage].device);
    match program.share_of(stage) {
        Some(_) => format!("pipeline {pipeline} on hybrid, the {device}'s part: {reason}"),
        None => format!("pipeline {pipeline} on {device}: {reason}"),
    }
}

fn without_kernels(plan: &Plan, report: &PipelineReport) -> String {
    format!("{}\n\n{} rows on cpu with no kernel: {}\n", plan.to_string().trim_end(), report.rows_in, report.reason)
}

/// Each pipeline's kernels, once each. With a device, the pipelines on the other one are only named.
fn kernels(
    program: &Program,
    device: Option<yokedb_ir::Device>,
    print: impl Fn(&Kernel) -> Result<String>,
) -> Result<String> {
    let mut parts = Vec::new();
    for (index, stage) in program.stages.iter().enumerate() {
        parts.push(format!("// {}", heading(program, index, &stage.reason).replace(char::is_control, " ")));
        if device.is_none_or(|device| device == stage.device) {
            let mut found = Vec::new();
            find_kernels(&stage.steps, &mut found);
            for kernel in found {
                parts.push(format!("// kernel {}\n{}\n", kernel.name, print(kernel)?.trim_end()));
            }
        }
    }
    Ok(parts.join("\n"))
}

fn find_kernels<'a>(steps: &'a [Step], found: &mut Vec<&'a Arc<Kernel>>) {
    for step in steps {
        match step {
            Step::Dispatch(dispatch) if !found.contains(&&dispatch.kernel) => found.push(&dispatch.kernel),
            Step::Repeat { body, .. } => find_kernels(body, found),
            Step::Dispatch(_) | Step::Allocate { .. } => {}
        }
    }
}
