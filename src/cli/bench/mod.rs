//! `yokedb bench`: generates a workload's data, times its queries on each device, and compares the answers.

mod answer;
mod columns;
mod index;
mod large_sort;
mod locks;
mod memory;
mod ops_queries;
mod report;
mod sort;
mod ssb;
mod ssb_queries;
mod tpch;
mod tpch_queries;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;
use yokedb::arrow::array::RecordBatch;
use yokedb::{Adapter, Config, Database, Device};

use self::answer::Answer;
use self::columns::Batch;
use self::report::{Report, Timing};
use crate::Result;

const SCALES: std::ops::RangeInclusive<f64> = 0.01..=300.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// The benchmark to run
    #[arg(value_enum)]
    workload: Name,
    /// The scale factor, from 0.01 to 300; at 1 the largest table has 6 million rows
    #[arg(long, value_name = "S", default_value = "1", value_parser = parse_scale)]
    scale: f64,
    /// Warm runs of each query on each device [default: 7, 3 for sort and locks, or 1 on a software adapter]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    runs: Option<u16>,
    /// Time nothing: write the tables of ssb, tpch or ops to this folder as Parquet, and the queries as SQL
    #[arg(long, value_name = "DIR")]
    export: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Name {
    /// The Star Schema Benchmark: 13 queries
    Ssb,
    /// The 22 queries of TPC-H
    Tpch,
    /// Single operators on the Star Schema Benchmark's tables: 12 queries
    Ops,
    /// Batched look-ups in a B+ tree, beside BTreeMap and binary search; at scale 1 it has a million entries
    Index,
    /// Four spin locks beside lock-free code, from one lock to a million, and the GROUP BY that takes them
    Locks,
    /// Each processor's bandwidth and latency, kernel launches, the arena, and an atomic that both share
    Memory,
    /// Random keys, in core and beyond each memory: up to 2^23 of them at scale 1, or 2^21 on a software adapter
    Sort,
}

struct Workload {
    title: &'static str,
    tables: Vec<Source>,
    /// Names and SQL.
    queries: Vec<(String, String)>,
}

/// A table in parts that can be generated independently.
struct Source {
    name: &'static str,
    parts: usize,
    generate: Box<dyn Fn(usize) -> Batch + Sync>,
}

/// Gives the exit status: 1 if any answers differ.
pub fn run(arguments: &Arguments, mut config: Config) -> Result<u8> {
    let device = std::mem::replace(&mut config.device, Device::Cpu);
    let adapters = if device == Device::Cpu { Vec::new() } else { yokedb::adapters(&config)? };
    let adapter = adapters.into_iter().find(|adapter| adapter.unused_because.is_none());
    let threads = config.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, Into::into));
    let wants_gpu = adapter.is_some() || device == Device::Gpu;
    let workload = match arguments.workload {
        Name::Ssb => ssb::workload(arguments.scale),
        Name::Tpch => tpch::workload(arguments.scale),
        Name::Ops => {
            Workload { title: "Single operators", queries: ops_queries::queries(), ..ssb::workload(arguments.scale) }
        }
        _ if arguments.export.is_some() => return Err("only ssb, tpch and ops have tables to export".into()),
        Name::Index => return index::run(&config, adapter, device, threads, arguments),
        Name::Memory => {
            return memory::run(&config, wants_gpu, adapter.as_ref(), threads, arguments);
        }
        Name::Locks => {
            let database = open(config, wants_gpu)?;
            return locks::run(&database, arguments.scale, arguments.runs, adapter.as_ref(), threads);
        }
        Name::Sort => {
            let database = open(config.clone(), wants_gpu)?;
            let status = sort::run(&database, arguments.scale, arguments.runs, adapter.as_ref(), threads)?;
            drop(database);
            let bits = sort::most_bits(arguments.scale, adapter.as_ref());
            return Ok(status | large_sort::run(&config, bits, arguments.runs, adapter.as_ref())?);
        }
    };
    let database = open(config, wants_gpu)?;

    let start = Instant::now();
    let rows = load(&database, &workload.tables, threads)?;
    let mut out = io::stdout().lock();
    let (title, scale, seconds) = (workload.title, arguments.scale, start.elapsed().as_secs_f64());
    writeln!(out, "{title} at scale {scale}: {rows} rows generated and loaded in {seconds:.1} s")?;

    if let Some(folder) = &arguments.export {
        return export(&database, &workload, folder).map(|()| 0);
    }

    let report = compare(&database, &workload, adapter, threads, arguments.runs)?;
    report.write(&mut out)?;
    Ok(u8::from(report.agrees.contains(&false)))
}

/// Opens the GPU outside any query's time, or says what is missing before the data is made.
fn open(config: Config, wants_gpu: bool) -> Result<Database> {
    let database = Database::new(config)?;
    if wants_gpu {
        database.execute("SET device = 'gpu'")?;
        database.execute("SELECT sum(range) FROM range(2)")?;
        database.execute("SET device = 'cpu'")?;
    }
    Ok(database)
}

fn parse_scale(text: &str) -> Result<f64, String> {
    let scale = text.parse().ok().filter(|scale| SCALES.contains(scale));
    scale.ok_or_else(|| format!("expected a number from {} to {}", SCALES.start(), SCALES.end()))
}

/// Only a few parts exist as Arrow batches at a time. Gives the count of rows.
fn load(database: &Database, tables: &[Source], threads: usize) -> Result<usize> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    let progress = progress_bar(tables.iter().map(|table| table.parts).sum());
    let mut rows = 0;
    for Source { name, parts, generate } in tables {
        progress.set_message(format!("generating {name}"));
        for (index, wave) in Vec::from_iter(0..*parts).chunks(2 * threads).enumerate() {
            let batches =
                pool.install(|| wave.par_iter().map(|&part| generate(part)).collect::<Result<Vec<_>, _>>())?;
            rows += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
            if index == 0 {
                database.register(name, batches)?;
            } else {
                database.register("wave", batches)?;
                database.execute(&format!("INSERT INTO \"{name}\" SELECT * FROM wave"))?;
            }
            progress.inc(wave.len() as u64);
        }
        // Appended rows are merged at their first use, which belongs to loading and not to the first query.
        database.execute(&format!("CREATE OR REPLACE TABLE \"{name}\" AS SELECT * FROM \"{name}\""))?;
    }
    database.execute("DROP TABLE IF EXISTS wave")?;
    Ok(rows)
}

fn export(database: &Database, workload: &Workload, folder: &Path) -> Result<()> {
    let cannot_write = |error: io::Error| format!("cannot write in `{}`: {error}", folder.display());
    std::fs::create_dir_all(folder).map_err(cannot_write)?;
    for (name, sql) in &workload.queries {
        std::fs::write(folder.join(format!("{name}.sql")), format!("{}\n", sql.trim())).map_err(cannot_write)?;
    }
    for Source { name, .. } in &workload.tables {
        let path = folder.join(format!("{name}.parquet"));
        let path = path.to_str().ok_or("the folder's name is not UTF-8")?.replace('\'', "''");
        database.execute(&format!("COPY \"{name}\" TO '{path}'"))?;
    }
    Ok(())
}

/// Runs every query on the CPU, then on the GPU; without one, on the CPU again with another count of threads.
fn compare(
    database: &Database,
    workload: &Workload,
    adapter: Option<Adapter>,
    threads: usize,
    runs: Option<u16>,
) -> Result<Report> {
    let progress = progress_bar(2 * workload.queries.len());
    let pass = |device: Device, runs: u16| -> Result<Vec<_>> {
        database.execute(&format!("SET device = '{device}'"))?;
        let queries = workload.queries.iter().map(|(name, sql)| {
            progress.set_message(format!("{name} on the {device}"));
            let measured = measure(database, sql, device, runs);
            progress.inc(1);
            measured.map_err(|error| format!("{name} on the {device}: {error}").into())
        });
        queries.collect()
    };
    let other_threads = if threads == 1 { 2 } else { 1 };
    let cpu = pass(Device::Cpu, runs.unwrap_or(7))?;
    let other = match &adapter {
        Some(adapter) => pass(Device::Gpu, runs.unwrap_or(if adapter.is_software { 1 } else { 7 }))?,
        None => {
            database.execute(&format!("SET threads = {other_threads}"))?;
            pass(Device::Cpu, 0)?
        }
    };
    let agrees = cpu.iter().zip(&other).map(|((_, a), (_, b))| a.iter().chain(b).all(|answer| answer.matches(&a[0])));
    Ok(Report {
        queries: workload.queries.iter().map(|(name, _)| name.clone()).collect(),
        rows: cpu.iter().map(|(_, answers)| answers[0].len()).collect(),
        agrees: agrees.collect(),
        threads,
        other_threads,
        cpu: cpu.into_iter().map(|(timing, _)| timing).collect(),
        gpu: adapter.map(|adapter| (adapter, other.into_iter().map(|(timing, _)| timing).collect())),
    })
}

/// Times a first run and some warm ones, from SQL text to Arrow batches. Keeps the first and the last answer.
fn measure(database: &Database, sql: &str, device: Device, warm_runs: u16) -> Result<(Timing, Vec<Answer>)> {
    let mut times = Vec::<Duration>::new();
    let mut answers = Vec::new();
    let mut stayed_on_device = true;
    for run in 0..=warm_runs {
        let start = Instant::now();
        let mut rows = database.execute(sql)?;
        let batches = rows.by_ref().collect::<Result<Vec<_>, _>>()?;
        times.push(start.elapsed());
        stayed_on_device &= rows.pipelines().iter().all(|pipeline| pipeline.device == device);
        if run == 0 || run == warm_runs {
            answers.push(Answer::new(rows.columns(), &batches));
        }
    }
    times[1..].sort_unstable();
    Ok((Timing { first: times[0], warm: times[times.len() / 2], stayed_on_device }, answers))
}

/// It is drawn on standard error, and only if that is a terminal.
fn progress_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {msg}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}
