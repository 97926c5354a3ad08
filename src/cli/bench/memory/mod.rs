//! `yokedb bench memory`: what each processor's memory can do, and what it costs to share it.
//!
//! It drives the runtime directly, with no SQL. A measurement whose result is wrong ends it with an error.

mod programs;

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use comfy_table::{CellAlignment, Table, TableComponent, presets};
use rayon::prelude::*;
use yokedb::{Adapter, Config, GpuProfile};
use yokedb_ir::memory::Bytes;
use yokedb_ir::program::{Contents, Program};
use yokedb_ir::{Device, HostBuffer, HostBufferMut};
use yokedb_runtime::{Failure, GpuInfo, Inputs, Options, Outcome, Pools, Prepared, Runtime, Timing};

use super::report::{milliseconds, write_devices};
use crate::Result;

/// At scale 1: far larger than any cache.
const BYTES: f64 = (512 << 20) as f64;
const MOST_BYTES: u64 = 2 << 30;
/// The longest cache line, so that each link has its own.
const LINK_WORDS: usize = 32;
/// Few enough for lavapipe's limit on loops.
const GPU_STEPS: u32 = 20_000;
const CPU_STEPS: f64 = 2e6;
const LAUNCHES: u32 = 101;
const GPU_ADDITIONS: f64 = 16e6;
/// An idle GPU lowers its clock.
const WARM_UP: Duration = Duration::from_millis(400);

struct Bench {
    runtime: Runtime,
    gpu: Option<GpuInfo>,
    threads: usize,
    scale: f64,
    runs: usize,
    /// The largest buffer: a power of two.
    bytes: u64,
}

pub fn run(
    config: &Config,
    wants_gpu: bool,
    adapter: Option<&Adapter>,
    threads: usize,
    arguments: &super::Arguments,
) -> Result<u8> {
    let mut options = Options::new(Pools::new(threads, || ())?);
    options.gpu_memory_limit = config.gpu_memory_limit;
    if config.gpu_profile == GpuProfile::Apple {
        options.gpu_profile = yokedb_runtime::GpuProfile::Apple;
    }
    let runtime = Runtime::new(options);
    let gpu = wants_gpu.then(|| runtime.gpu()).transpose()?;
    let limits =
        [config.memory_limit.or_else(yokedb_runtime::host_memory_bytes), gpu.as_ref().map(|it| it.memory.limit())];
    let most = limits.into_iter().flatten().map(|limit| limit / 6).fold(MOST_BYTES, u64::min);
    let bytes = 1 << ((BYTES * arguments.scale) as u64).min(most).ilog2();
    let runs = arguments.runs.map_or(if gpu.as_ref().is_some_and(|gpu| gpu.software) { 1 } else { 7 }, Into::into);
    let bench = Bench { runtime, gpu, threads, scale: arguments.scale, runs, bytes };

    let mut out = io::stdout().lock();
    write_devices(&mut out, threads, adapter)?;
    for section in [Bench::bandwidth, Bench::latency, Bench::launches, Bench::arena, Bench::shared_counter] {
        writeln!(out, "\n{}", section(&bench)?)?;
        out.flush()?;
    }
    writeln!(out, "\nTimes are medians of {runs} warm run(s). Every result was checked.")?;
    Ok(0)
}

impl Bench {
    fn bandwidth(&self) -> Result<String> {
        let mut table = table(&["", "GB/s"]);
        let mut row = |what: &str, time: Duration| {
            table.add_row([what.to_owned(), format!("{:.1}", self.bytes as f64 / time.as_secs_f64() / 1e9)]);
        };
        let mut buffer = HostBufferMut::zeroed(self.bytes as usize)?;
        buffer.as_mut_slice::<u32>().iter_mut().zip(0_u32..).for_each(|(word, index)| *word = index);
        let (buffer, count) = (buffer.freeze(), self.bytes / 4);
        let (words, total) = (buffer.as_slice::<u32>(), (count * (count - 1) / 2) as u32);

        let doubling = (0..).map(|power| 1 << power).take_while(|&threads| threads < self.threads);
        for threads in doubling.chain([self.threads]) {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
            let read = || pool.install(|| words.par_chunks(1 << 18).map(sum).reduce(|| 0, u32::wrapping_add));
            row(&format!("CPU reads, {threads} thread(s)"), self.median(|| timed(|| check(read(), total)))?);
        }
        if let Some(gpu) = &self.gpu {
            let prepared = self.prepare(programs::sum(&buffer))?;
            let read = || {
                let outcome = self.run(&prepared, Inputs::default(), Timing::Dispatches)?;
                check(sum(&outcome.yields[0]), total).map(|()| outcome.stages[0].dispatches[0].time)
            };
            let start = Instant::now();
            while !gpu.software && start.elapsed() < WARM_UP {
                read()?;
            }
            row("GPU reads", self.median(read)?);

            let first_use = || {
                let fresh = Contents::Host(HostBuffer::from_slice(words)?);
                let prepared = self.prepare(programs::last_word(fresh, count))?;
                self.runtime.free_orphans();
                self.time(&prepared, Inputs::default(), count as u32 - 1)
            };
            let how = if gpu.unified { "shared, with no copy" } else { "allocated and uploaded" };
            row(&format!("A column's first use: {how}"), self.median(first_use)?);
            if !gpu.unified {
                let prepared = self.prepare(programs::last_word(Contents::Input(0), count))?;
                let inputs = Inputs { buffers: &[buffer.as_slice()], sizes: &[] };
                row("Upload through the ring", self.median(|| self.time(&prepared, inputs, count as u32 - 1))?);
            }
            let prepared = self.prepare(programs::touch(Device::Gpu, count, count))?;
            row("A result's way to new host memory", self.median(|| self.time(&prepared, Inputs::default(), 1))?);
        }
        Ok(titled(&format!("Bandwidth, over {}", Bytes(self.bytes)), table))
    }

    fn latency(&self) -> Result<String> {
        let mut table = self.by_device("links take", &[""]);
        let sizes = (14..).step_by(3).map(|power| 1 << power).take_while(|&bytes| bytes < self.bytes);
        for bytes in sizes.chain([self.bytes]) {
            let buffer = cycle(bytes as usize)?;
            let links = buffer.as_slice::<u32>();
            let follow = |start: u32, steps: u32| (0..steps).fold(start, |at, _| links[at as usize]);
            let nanos = |time: Duration, steps: u32| format!("{:.1}", time.as_secs_f64() * 1e9 / f64::from(steps));
            // Each run goes on from the one before, so that it finds no more in a cache than fits there.
            let (mut at, steps) = (0, (CPU_STEPS * self.scale.min(1.0)) as u32);
            let on_cpu = self.median(|| {
                let start = Instant::now();
                at = std::hint::black_box(follow(at, steps));
                Ok(start.elapsed())
            })?;
            let mut row = vec![Bytes(bytes).to_string(), nanos(on_cpu, steps)];
            if self.gpu.is_some() {
                let prepared = self.prepare(programs::chase(&buffer, GPU_STEPS))?;
                let on_gpu = self.median(|| {
                    let outcome =
                        self.run(&prepared, Inputs { buffers: &[], sizes: &[at.into()] }, Timing::Dispatches)?;
                    at = follow(at, GPU_STEPS);
                    check(outcome.yields[1][0], at).map(|()| outcome.stages[0].dispatches[1].time)
                })?;
                row.push(nanos(on_gpu, GPU_STEPS));
            }
            table.add_row(row);
        }
        Ok(titled("Latency: nanoseconds for each link of a random cycle, on one thread", table))
    }

    fn launches(&self) -> Result<String> {
        let (mut first, mut further) = (vec!["One, there and back".to_owned()], vec!["Each further one".to_owned()]);
        for device in self.devices() {
            let time = |count| {
                let prepared = self.prepare(programs::launches(device, count))?;
                self.median(|| self.time(&prepared, Inputs::default(), count))
            };
            let (one, many) = (time(1)?, time(LAUNCHES)?);
            first.push(format!("{:.1}", 1000.0 * milliseconds(one)));
            further.push(format!("{:.2}", 1000.0 * milliseconds(many.saturating_sub(one) / (LAUNCHES - 1))));
        }
        let mut table = self.by_device("", &[""]);
        table.add_rows([first, further]);
        Ok(titled("Kernel launches, in microseconds", table))
    }

    fn arena(&self) -> Result<String> {
        let mut table = self.by_device("scratch", &["\narena", "\nnew buffer"]);
        for bytes in [8, 4, 0].map(|halvings| self.bytes >> halvings).into_iter().filter(|&bytes| bytes >= 4096) {
            let mut row = vec![Bytes(bytes).to_string()];
            for device in self.devices() {
                let prepared = self.prepare(programs::touch(device, bytes / 4, 1))?;
                let query = || self.time(&prepared, Inputs::default(), 1);
                let reusing = self.median(query)?;
                self.runtime.release_idle();
                let allocating = self.median(|| timed(|| query().map(|_| self.runtime.release_idle())))?;
                row.extend([reusing, allocating].map(|time| format!("{:.3}", milliseconds(time))));
            }
            table.add_row(row);
        }
        Ok(titled("The arena against a buffer for each query: milliseconds to zero and write scratch memory", table))
    }

    fn shared_counter(&self) -> Result<String> {
        let (program, counter, on_gpu) = programs::race((GPU_ADDITIONS * self.scale.min(4.0)) as u32);
        let is_unified = self.gpu.as_ref().is_some_and(|gpu| gpu.unified);
        let Some(race) = is_unified.then(|| self.runtime.race_for_word(program, counter)).transpose()?.flatten() else {
            return Ok(
                "A counter that both processors share: not measured, since that needs unified memory.".to_owned()
            );
        };
        let (on_cpu, lost) = (race.cpu_additions, race.cpu_additions.wrapping_add(on_gpu).wrapping_sub(race.word));
        let percent = 100.0 * f64::from(lost) / (f64::from(on_cpu) + f64::from(on_gpu));
        Ok(format!(
            "A counter that both processors share: of {on_cpu} atomic additions by the CPU and {on_gpu} by the GPU, \
             {lost} were lost ({percent:.1}%).\nQueries never share an atomic between processors."
        ))
    }

    fn devices(&self) -> impl Iterator<Item = Device> {
        [Device::Cpu].into_iter().chain(self.gpu.as_ref().map(|_| Device::Gpu))
    }

    fn by_device(&self, first: &str, variants: &[&str]) -> Table {
        let name = |device: Device| device.to_string().to_uppercase();
        let headings = self.devices().flat_map(|device| variants.iter().map(move |variant| name(device) + variant));
        table(&Vec::from_iter([first.to_owned()].into_iter().chain(headings)))
    }

    fn prepare(&self, program: Program) -> Result<Prepared> {
        Ok(self.runtime.prepare(program).map_err(Failure::into_error)?)
    }

    fn run(&self, prepared: &Prepared, inputs: Inputs<'_>, timing: Timing) -> Result<Outcome> {
        Ok(self.runtime.run_with(prepared, inputs, &AtomicBool::new(false), timing).map_err(Failure::into_error)?)
    }

    /// The wall time of a run whose first word must be `expected`.
    fn time(&self, prepared: &Prepared, inputs: Inputs<'_>, expected: u32) -> Result<Duration> {
        let start = Instant::now();
        let (outcome, time) = (self.run(prepared, inputs, Timing::Stages)?, start.elapsed());
        check(outcome.yields[0][0], expected).map(|()| time)
    }

    /// The first measurement does not count.
    fn median(&self, mut measure: impl FnMut() -> Result<Duration>) -> Result<Duration> {
        measure()?;
        let mut times = (0..self.runs).map(|_| measure()).collect::<Result<Vec<_>>>()?;
        Ok(*times.select_nth_unstable(self.runs / 2).1)
    }
}

/// Each line's first word is the position of the next line in one random cycle through them all.
fn cycle(bytes: usize) -> Result<HostBuffer> {
    let mut order = Vec::from_iter((0..bytes as u32 / 4).step_by(LINK_WORDS));
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let mut buffer = HostBufferMut::zeroed(bytes)?;
    let links = buffer.as_mut_slice::<u32>();
    order.iter().zip(order.iter().cycle().skip(1)).for_each(|(&from, &to)| links[from as usize] = to);
    Ok(buffer.freeze())
}

fn sum(words: &[u32]) -> u32 {
    words.iter().fold(0, |sum, &word| sum.wrapping_add(word))
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

fn check(found: u32, expected: u32) -> Result<()> {
    if found == expected { Ok(()) } else { Err(format!("a measurement gave {found} in place of {expected}").into()) }
}

fn table(headings: &[impl AsRef<str>]) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::UTF8_FULL_CONDENSED).set_style(TableComponent::VerticalLines, '│');
    table.set_header(headings.iter().map(AsRef::as_ref));
    table
}

fn titled(title: &str, mut table: Table) -> String {
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    format!("{title}\n{table}")
}
