//! `yokedb bench sort`: random keys of growing number, sorted on each device and by the standard library.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use comfy_table::{CellAlignment, Table, TableComponent, presets};
use yokedb::arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, RecordBatch};
use yokedb::arrow::datatypes::{UInt32Type, UInt64Type};
use yokedb::{Adapter, Database, Device};

use super::progress_bar;
use super::report::{milliseconds, write_devices};
use crate::Result;

const SQL: &str = "SELECT k FROM keys ORDER BY k";
/// The same sort, with one row to read back.
const BUSY_SQL: &str = "SELECT max(k) FROM (SELECT k FROM keys ORDER BY k OFFSET 1)";
/// A GPU lowers its clock while the host converts a large result, and takes about this long to raise it again.
const WAKING: Duration = Duration::from_millis(400);
/// As powers of two: the most keys at scale 1, also on a software adapter, and the most in a table at any scale.
const SCALE_BITS: f64 = 23.0;
const SOFTWARE_SCALE_BITS: f64 = 21.0;
const MAX_BITS: u32 = 27;
const MIN_BITS: u32 = 12;

/// The medians of a query's warm runs.
struct Measured {
    kernels: Duration,
    query: Duration,
    is_ordered: bool,
    stayed_on_device: bool,
}

struct Bench<'a> {
    database: &'a Database,
    /// Each with its number of warm runs.
    devices: Vec<(Device, u16)>,
    has_hardware_gpu: bool,
}

/// Gives the exit status: 1 if any order is wrong.
pub fn run(
    database: &Database,
    scale: f64,
    runs: Option<u16>,
    adapter: Option<&Adapter>,
    threads: usize,
) -> Result<u8> {
    let gpu = adapter.map(|adapter| (Device::Gpu, runs.unwrap_or(if adapter.is_software { 1 } else { 3 })));
    let devices = [(Device::Cpu, runs.unwrap_or(3))].into_iter().chain(gpu).collect();
    let bench = Bench { database, devices, has_hardware_gpu: adapter.is_some_and(|adapter| !adapter.is_software) };
    let most = most_bits(scale, adapter).min(MAX_BITS);
    let sizes: Vec<u32> = (MIN_BITS..=most).filter(|bits| (most - bits).is_multiple_of(3)).collect();

    let mut table = Table::new();
    table.load_preset(presets::UTF8_FULL_CONDENSED).set_style(TableComponent::VerticalLines, '│');
    let headings = bench.devices.iter().flat_map(|(device, _)| {
        ["kernels", "M keys/s", "query"].map(|what| format!("{}\n{what}", device.to_string().to_uppercase()))
    });
    table.set_header(["bits", "keys", "std"].map(String::from).into_iter().chain(headings).chain(["order".to_owned()]));
    let (progress, mut random, mut wrong) = (progress_bar(2 * sizes.len()), fastrand::Rng::with_seed(1), 0);
    for (width, count) in [32, 64].into_iter().flat_map(|width| sizes.iter().map(move |bits| (width, 1_usize << bits)))
    {
        progress.set_message(format!("{count} keys of {width} bits"));
        let (standard, measured) = match width {
            32 => bench.sort::<UInt32Type>((0..count).map(|_| random.u32(..)).collect())?,
            _ => bench.sort::<UInt64Type>((0..count).map(|_| random.u64(..)).collect())?,
        };
        let mut row = vec![width.to_string(), count.to_string(), format!("{:.2}", milliseconds(standard))];
        for Measured { kernels, query, stayed_on_device, .. } in &measured {
            let (mark, rate) = (if *stayed_on_device { "" } else { "* " }, count as f64 / kernels.as_secs_f64() / 1e6);
            let [kernels, query] = [kernels, query].map(|&time| format!("{mark}{:.2}", milliseconds(time)));
            row.extend([kernels, format!("{rate:.0}"), query]);
        }
        let is_ordered = measured.iter().all(|measured| measured.is_ordered);
        wrong += usize::from(!is_ordered);
        table.add_row(row.into_iter().chain([if is_ordered { "right" } else { "WRONG" }.to_owned()]));
        progress.inc(1);
    }
    drop(progress);
    table.column_iter_mut().for_each(|column| column.set_cell_alignment(CellAlignment::Right));

    let mut out = io::stdout().lock();
    writeln!(out, "{SQL}, on uniform keys that are already on the device")?;
    write_devices(&mut out, threads, adapter)?;
    writeln!(out, "{table}")?;
    writeln!(
        out,
        "Times are in milliseconds, and the devices' are medians of warm runs; * marks one that fell to the CPU."
    )?;
    writeln!(out, "std:     `sort_unstable` on one thread.")?;
    writeln!(
        out,
        "kernels: from launching the query's first kernel until its last has left the keys sorted on the device."
    )?;
    writeln!(out, "query:   from SQL text to Arrow batches, so also reading back and converting every key.")?;
    if bench.has_hardware_gpu {
        writeln!(
            out,
            "Before each run the GPU sorts for {} ms, so that it is at its working clock.",
            WAKING.as_millis()
        )?;
    }
    match wrong {
        0 => writeln!(out, "Every order is the standard library's.")?,
        _ => writeln!(out, "{wrong} of {} orders DIFFER from the standard library's.", 2 * sizes.len())?,
    }
    Ok(u8::from(wrong > 0))
}

pub fn most_bits(scale: f64, adapter: Option<&Adapter>) -> u32 {
    let is_software = adapter.is_some_and(|adapter| adapter.is_software);
    (if is_software { SOFTWARE_SCALE_BITS } else { SCALE_BITS } + scale.log2()) as u32
}

impl Bench<'_> {
    /// Gives the standard library's time, and each device's.
    fn sort<T: ArrowPrimitiveType<Native: Ord>>(&self, mut keys: Vec<T::Native>) -> Result<(Duration, Vec<Measured>)> {
        let column: ArrayRef = Arc::new(PrimitiveArray::<T>::new(keys.clone().into(), None));
        self.database.register("keys", [RecordBatch::try_from_iter([("k", column)])?])?;
        let start = Instant::now();
        keys.sort_unstable();
        let standard = start.elapsed();
        let measured = self.devices.iter().map(|&(device, runs)| self.measure::<T>(&keys, device, runs));
        Ok((standard, measured.collect::<Result<_>>()?))
    }

    fn measure<T: ArrowPrimitiveType>(&self, sorted: &[T::Native], device: Device, warm_runs: u16) -> Result<Measured> {
        self.database.execute(&format!("SET device = '{device}'"))?;
        let (mut kernels, mut query, mut is_ordered, mut stayed_on_device) = (Vec::new(), Vec::new(), true, true);
        for run in 0..=warm_runs {
            let waking = Instant::now();
            while device == Device::Gpu && self.has_hardware_gpu && run > 0 && waking.elapsed() < WAKING {
                self.database.execute(BUSY_SQL)?;
            }
            let start = Instant::now();
            let mut rows = self.database.execute(SQL)?;
            let batches = rows.by_ref().collect::<Result<Vec<_>, _>>()?;
            query.push(start.elapsed());
            kernels.push(rows.pipelines().iter().map(|pipeline| pipeline.kernel_time).sum());
            stayed_on_device &= rows.pipelines().iter().all(|pipeline| pipeline.device == device);
            let rest = batches.iter().try_fold(sorted, |rest, batch| {
                let (expected, rest) = rest.split_at_checked(batch.num_rows())?;
                (batch.column(0).as_primitive_opt::<T>()?.values()[..] == *expected).then_some(rest)
            });
            is_ordered &= rest.is_some_and(<[_]>::is_empty);
        }
        let [kernels, query] = [kernels, query].map(|mut times: Vec<Duration>| {
            times[1..].sort_unstable();
            times[times.len() / 2]
        });
        Ok(Measured { kernels, query, is_ordered, stayed_on_device })
    }
}
