//! The second half of `yokedb bench sort`: a file of keys that fits, that exceeds the GPU, and that exceeds the host.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use comfy_table::{CellAlignment, Table, TableComponent, presets};
use rayon::prelude::*;
use yokedb::arrow::array::AsArray;
use yokedb::arrow::datatypes::UInt64Type;
use yokedb::{Adapter, Config, Database, Device, SortReport};

use super::progress_bar;
use super::report::milliseconds;
use crate::Result;
use crate::interrupt::Interruptible;

/// How many times the keys exceed each limit, and the least that a limit is.
const OVER_GPU: u64 = 64;
const OVER_HOST: u64 = 4;
const MIN_GPU_BYTES: u64 = 2 << 20;
const MIN_HOST_BYTES: u64 = 8 << 20;
const SIZES: u32 = 3;
/// Odd, and small enough that a product with a key is a HUGEINT.
const FACTORS: [u64; 2] = [0x5851_F42D_4C95_7F2D, 0x2545_F491_4F6C_DD1D];

struct Setup {
    name: &'static str,
    device: Device,
    gpu_limit: Option<u64>,
    memory_limit: Option<u64>,
}

struct Measured {
    time: Duration,
    kernels: Duration,
    /// `None` if it was one program.
    sort: Option<SortReport>,
    is_ordered: bool,
    stayed_on_device: bool,
}

/// Sorts up to 2^`most_bits` keys. Gives the exit status: 1 if any order is wrong.
pub fn run(config: &Config, most_bits: u32, runs: Option<u16>, adapter: Option<&Adapter>) -> Result<u8> {
    // Ctrl-C ends a statement and not the process, so the file is removed.
    let interruptible = Interruptible::new();
    let folder = tempfile::tempdir_in(config.temp_dir.clone().unwrap_or_else(std::env::temp_dir))?;
    let file = format!("'{}'", folder.path().join("keys.parquet").to_string_lossy().replace('\'', "''"));
    let execute = |database: &Database, sql: &str| database.execute_cancellable(sql, &[], &interruptible.0);

    let mut table = Table::new();
    table.load_preset(presets::UTF8_FULL_CONDENSED).set_style(TableComponent::VerticalLines, '│');
    let headings = ["MiB", "sort", "query", "runs", "to disk"].into_iter().chain(SortReport::STAGES);
    table.set_header(headings.chain(["order"]));
    let (progress, is_software) = (progress_bar(SIZES as usize), adapter.is_some_and(|adapter| adapter.is_software));
    let (mut wrong, mut is_cached, mut out_of_host) = (0, false, Vec::new());
    for bits in most_bits + 1 - SIZES..=most_bits {
        progress.set_message(format!("a file of 2^{bits} keys"));
        let writer = Setup { name: "", device: Device::Cpu, gpu_limit: None, memory_limit: None }.open(config)?;
        execute(&writer, &format!("COPY ({}) TO {file}", keys_sql(1 << bits)))?;
        drop(writer);
        let keys = (0..1_u64 << bits).into_par_iter().map(|number| Fingerprint::of(scramble(number)));
        let (keys, bytes) = (keys.reduce(Fingerprint::default, Fingerprint::with), 8_u64 << bits);

        out_of_host.clear();
        for setup in setups(bytes, adapter.is_some()) {
            let database = setup.open(config)?;
            let sql = format!("SELECT k FROM {file} ORDER BY k");
            let measure = |run| measure(|| execute(&database, &sql), (run == 0).then_some(keys), setup.device);
            let warm_runs = runs.unwrap_or(u16::from(!is_software || setup.device == Device::Cpu));
            let mut all = (0..=warm_runs).map(measure).collect::<Result<Vec<_>>>()?;
            let is_ordered = all.iter().all(|measured| measured.is_ordered);
            all[1..].sort_by_key(|measured| measured.time);
            let median = &all[all.len() / 2];
            wrong += usize::from(!is_ordered);
            out_of_host.extend(setup.memory_limit.map(|_| median.time));
            is_cached |= median.sort.as_ref().is_some_and(|sort| sort.written_bytes > 0 && !sort.is_direct);
            let name = format!("{}, {}", setup.device.to_string().to_uppercase(), setup.name);
            let verdict = if is_ordered { "right" } else { "WRONG" }.to_owned();
            table.add_row([mebibytes(bytes), name].into_iter().chain(median.cells()).chain([verdict]));
        }
        progress.inc(1);
    }
    drop(progress);
    table.column_iter_mut().for_each(|column| column.set_cell_alignment(CellAlignment::Right));

    let mut out = io::stdout().lock();
    writeln!(out, "\nThe same query on a Parquet file of 64-bit keys, with each stage's busy time\n{table}")?;
    writeln!(out, "Times are in milliseconds, of the median warm run. Stages overlap, so they can add up to more.")?;
    writeln!(
        out,
        "out of GPU:  the GPU's limit is 1/{OVER_GPU} of the keys, and at least {} MiB.",
        MIN_GPU_BYTES >> 20
    )?;
    writeln!(out, "out of host: the host's is also 1/{OVER_HOST} of them, and at least {} MiB.", MIN_HOST_BYTES >> 20)?;
    writeln!(
        out,
        "to disk:     MiB, written {}.",
        if is_cached { "through the page cache" } else { "with direct I/O" }
    )?;
    if is_software && runs.is_none() {
        writeln!(out, "The software adapter has only its first run, which also compiles.")?;
    }
    if let [cpu, gpu] = out_of_host[..] {
        let (size, ratio) = (mebibytes(8 << most_bits), cpu.div_duration_f64(gpu));
        writeln!(out, "Out of host, at {size} MiB, the GPU has {ratio:.2} times the speed of the CPU.")?;
    }
    match wrong {
        0 => writeln!(out, "Every result is in order, and has the file's keys.")?,
        _ => writeln!(out, "{wrong} results are out of order, or their keys DIFFER from the file's.")?,
    }
    Ok(u8::from(wrong > 0))
}

/// Those whose limits keys of this size exceed.
fn setups(bytes: u64, has_gpu: bool) -> impl Iterator<Item = Setup> {
    let (gpu, host) = (Some((bytes / OVER_GPU).max(MIN_GPU_BYTES)), Some((bytes / OVER_HOST).max(MIN_HOST_BYTES)));
    let all = [
        ("in core", Device::Cpu, None, None),
        ("in core", Device::Gpu, None, None),
        ("out of GPU", Device::Gpu, gpu, None),
        ("out of host", Device::Cpu, None, host),
        ("out of host", Device::Gpu, gpu, host),
    ];
    let setups =
        all.into_iter().map(|(name, device, gpu_limit, memory_limit)| Setup { name, device, gpu_limit, memory_limit });
    setups.filter(move |setup| {
        (has_gpu || setup.device == Device::Cpu) && setup.gpu_limit.max(setup.memory_limit).is_none_or(|it| it < bytes)
    })
}

impl Setup {
    fn open(&self, config: &Config) -> Result<Database> {
        let mut config = config.clone();
        config.device = self.device;
        config.gpu_memory_limit = self.gpu_limit.or(config.gpu_memory_limit);
        config.memory_limit = self.memory_limit.or(config.memory_limit);
        Ok(Database::new(config)?)
    }
}

/// Only a run that is given the keys' fingerprint looks at them, since that takes time.
fn measure(
    query: impl Fn() -> yokedb::Result<yokedb::Rows>,
    keys: Option<Fingerprint>,
    device: Device,
) -> Result<Measured> {
    let start = Instant::now();
    let (mut rows, mut seen, mut is_ordered, mut last) = (query()?, Fingerprint::default(), true, 0);
    for batch in rows.by_ref() {
        let batch = batch?;
        if let Some(column) = batch.column(0).as_primitive_opt::<UInt64Type>().filter(|_| keys.is_some()) {
            for &key in column.values() {
                (is_ordered, last, seen) = (is_ordered & (key >= last), key, seen.with(Fingerprint::of(key)));
            }
        }
    }
    Ok(Measured {
        time: start.elapsed(),
        kernels: rows.pipelines().iter().map(|pipeline| pipeline.kernel_time).sum(),
        sort: rows.sorts().pop(),
        is_ordered: keys.is_none_or(|keys| is_ordered && seen == keys),
        stayed_on_device: rows.pipelines().iter().all(|pipeline| pipeline.device == device),
    })
}

impl Measured {
    fn cells(&self) -> Vec<String> {
        let time = |time| format!("{:.0}", milliseconds(time));
        let mut cells = vec![format!("{}{}", if self.stayed_on_device { "" } else { "* " }, time(self.time))];
        match &self.sort {
            Some(sort) => {
                cells.extend([sort.runs.to_string(), mebibytes(sort.written_bytes)]);
                cells.extend(sort.times.map(time));
            }
            None => {
                let stages =
                    SortReport::STAGES.map(|stage| if stage == "sort" { time(self.kernels) } else { String::new() });
                cells.extend([String::new(), String::new()].into_iter().chain(stages));
            }
        }
        cells
    }
}

/// What a set of keys has in any order: their number, and the sum of their hashes.
#[derive(Clone, Copy, Default, PartialEq)]
struct Fingerprint(u64, u64);

impl Fingerprint {
    fn of(key: u64) -> Self {
        Self(1, scramble(key).rotate_left(29))
    }

    fn with(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1.wrapping_add(other.1))
    }
}

fn scramble(number: u64) -> u64 {
    let spread = number.wrapping_mul(FACTORS[0]);
    (spread ^ spread >> 31).wrapping_mul(FACTORS[1])
}

/// A query for the [scrambled](scramble) numbers below a count.
fn keys_sql(count: u64) -> String {
    let ([first, second], mask) = (FACTORS, u64::MAX);
    let spread = format!("SELECT (range::HUGEINT * {first}) & {mask} AS n FROM range({count})");
    format!("SELECT ((xor(n, n >> 31) * {second}) & {mask})::UBIGINT AS k FROM ({spread})")
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1}", bytes as f64 / f64::from(1 << 20))
}
