//! Where each pipeline runs under `auto` and `hybrid`, and the way back to the CPU when the GPU fails.
//!
//! A pipeline's [load](load) is a guess, [experience](experience) corrects it, and a [forecast](forecast) turns both
//! into a few plans for the query. Those then [compete](contest) on their measured times. `hybrid` may share pipelines
//! and waits for the GPU; `auto` leaves what would make it wait to the [background](background).

mod auto;
mod background;
mod claims;
mod contest;
mod experience;
mod forecast;
mod load;
mod preload;
mod report;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use yokedb_codegen::lower::{Placement, Sharing};
use yokedb_ir::pipeline::Query;
use yokedb_ir::{Device, Error, ErrorKind, Result, Target, Warnings};
use yokedb_runtime::{Failure, Timing};

pub use self::auto::STARTS_ON_CPU;
pub use self::background::Background;
use self::contest::{Contest, Way};
pub use self::experience::Experience;
use self::forecast::{Choice, Forecast, Machine};
use self::load::Load;
pub use self::preload::{expect_rows, load_for_store, preload};
pub use self::report::{reports, stage_reports};
use super::executable::{Route, Routed, Run};
use super::{Processors, Snapshot};

/// With less work than this, in seconds of one core, a query is over before the GPU could answer.
const SMALL_WORK: f64 = 50e-6;
/// A run that takes this long shows that its query is not small after all.
const LONG_RUN: f64 = 1e-3;
/// A plan's first runs teach the forecast; later ones only compete.
const TEACHING_RUNS: u64 = 4;
/// The runs for which a plan that did not fit in memory is not tried again.
const BARRED_RUNS: u64 = 64;
/// After this `hybrid` goes on to wait in the runtime, and takes no time from the run.
const HYBRID_PATIENCE: Duration = Duration::from_secs(1);
const TOO_SMALL: &str = "the query is too small to repay a round trip to the GPU";
const FAULT: &str = "the query ran on the CPU, as the GPU failed";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Auto,
    Hybrid,
    /// `hybrid`, where the GPU takes this part of every source that can be shared.
    Split(f64),
}

/// Places and runs one query.
pub struct Chooser {
    query: Arc<Query>,
    processors: Arc<Processors>,
    mode: Mode,
    loads: Vec<Load>,
    contest: Mutex<Contest>,
    /// A fault in the background, of which the next run warns.
    untold_fault: Mutex<Option<Error>>,
}

/// What one run is going to do.
struct Turn {
    entry: usize,
    reason: Arc<str>,
    machine: Machine,
    /// Whether it leaves cores to the background, which makes its time mean nothing.
    gives_way: bool,
}

impl Chooser {
    /// `None` if the settings name one device.
    pub fn new(query: &Arc<Query>, snapshot: &Snapshot) -> Result<Option<Arc<Self>>> {
        let mode = match (snapshot.config.device, snapshot.config.hybrid_split) {
            (crate::Device::Auto, _) => Mode::Auto,
            (crate::Device::Hybrid, None) => Mode::Hybrid,
            (crate::Device::Hybrid, Some(split)) => Mode::Split(split.gpu_share()),
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Self {
            query: query.clone(),
            processors: snapshot.processors.clone(),
            mode,
            loads: load::loads(query, snapshot)?,
            contest: Mutex::new(Contest::new(query.pipelines.len())),
            untold_fault: Mutex::default(),
        })))
    }

    pub fn run(self: &Arc<Self>, cancel: &AtomicBool, timing: Timing) -> Result<Run> {
        self.contest.lock().runs += 1;
        if let Some(fault) = self.untold_fault.lock().take() {
            let turn = self.on_cpu(warn_of(&fault));
            return self.take(&turn, cancel, timing).map_err(Failure::into_error);
        }
        let (turn, claim) = match self.mode {
            Mode::Auto => self.with_gpu(self.auto_turn(), cancel)?,
            _ => (self.hybrid_turn(cancel)?, None),
        };
        let taken = self.take(&turn, cancel, timing);
        drop(claim);
        let failure = match taken {
            Ok(run) => return Ok(run),
            Err(failure) if turn.entry == 0 => return Err(failure.into_error()),
            Err(failure) => failure,
        };
        let reason = match self.after_failure(turn.entry, failure)? {
            Setback::Fault(error) => warn_of(&error),
            Setback::Limit(reason) => reason,
        };
        self.take(&self.on_cpu(reason), cancel, timing).map_err(Failure::into_error)
    }

    /// How a first run would be placed, found with no device opened and nothing compiled.
    pub fn preview(&self) -> Route {
        let turn = match self.mode {
            Mode::Auto => self.auto_preview(),
            _ if self.is_small() => self.on_cpu(TOO_SMALL),
            _ => self.hybrid_choice(self.machine(self.processors.runtime.gpu_if_ready().and_then(Result::ok).as_ref())),
        };
        let way = self.contest.lock().entries[turn.entry].way.clone();
        let mut route = self.route(&way.plan, turn.machine);
        for placement in route.placements.iter_mut().filter(|placement| placement.reason.is_empty()) {
            placement.reason = turn.reason.to_string();
        }
        route
    }

    fn hybrid_turn(&self, cancel: &AtomicBool) -> Result<Turn> {
        if self.is_small() {
            return Ok(self.on_cpu(TOO_SMALL));
        }
        if self.processors.experience.lock().is_resting_gpu() {
            return Ok(self.on_cpu(warn_of(&Error::resource("it is left alone for a while after repeated faults"))));
        }
        let gpu = self.processors.runtime.gpu();
        super::check_cancelled(cancel)?;
        Ok(match gpu {
            Ok(gpu) => self.hybrid_choice(self.machine(Some(&gpu))),
            Err(error) => self.on_cpu(warn_of(&error)),
        })
    }

    fn hybrid_choice(&self, machine: Machine) -> Turn {
        let mut contest = self.contest.lock();
        let forced = match self.mode {
            Mode::Split(share) => {
                let home = if share < 0.5 { Device::Cpu } else { Device::Gpu };
                let is_shared = |load: &Load| load.merge.is_ok() && share > 0.0 && share < 1.0;
                let choices =
                    self.loads.iter().map(|it| if is_shared(it) { Choice::Both(home) } else { Choice::On(home) });
                Some((choices.collect(), "the split is fixed"))
            }
            _ if contest.runs <= 1 => {
                self.forecast(machine).trial_of_both().map(|plan| (plan, "hybrid is measuring both"))
            }
            _ => None,
        };
        if let Some((plan, reason)) = forced
            && let Some(entry) = contest.enter(plan)
        {
            return Turn { entry, reason: reason.into(), machine, gives_way: false };
        }
        if contest.needs_review() {
            contest.review(&self.forecast(machine), true);
        }
        self.turn_of(&contest, contest.leader(|_, _| true), machine)
    }

    /// The leader's turn, unless a rival's is due.
    fn turn_of(&self, contest: &Contest, leader: usize, machine: Machine) -> Turn {
        let (entry, reason) = match contest.challenger(leader) {
            Some(rival) => (rival, "the second-best placement is measured again".into()),
            None => (leader, report::comparison(contest, leader)),
        };
        Turn { entry, reason, machine, gives_way: false }
    }

    fn on_cpu(&self, reason: impl Into<Arc<str>>) -> Turn {
        Turn { entry: 0, reason: reason.into(), machine: self.machine(None), gives_way: false }
    }

    fn is_small(&self) -> bool {
        !matches!(self.mode, Mode::Split(_))
            && self.loads.iter().all(|load| load.work < SMALL_WORK && load.columns.is_empty())
            && self.contest.lock().entries[0].seconds().is_none_or(|seconds| seconds < LONG_RUN)
    }

    fn machine(&self, gpu: Option<&yokedb_runtime::GpuInfo>) -> Machine {
        let as_hardware = gpu.is_some_and(|gpu| self.processors.experience.lock().accepts(gpu.software));
        Machine::new(self.processors.threads(), gpu, as_hardware)
    }

    fn forecast(&self, machine: Machine) -> Forecast<'_> {
        Forecast::new(&self.loads, machine, &self.processors.experience.lock())
    }

    /// A stage with no reason of its own has that of its run.
    fn route(&self, plan: &[Choice], machine: Machine) -> Route {
        let gpu = Target::Gpu(machine.limits);
        let placement = |(choice, load): (&Choice, &Load)| Placement {
            target: if choice.home() == Device::Gpu { gpu } else { self.processors.runtime.cpu_target() },
            reason: match load.merge {
                Err(obstacle) if self.mode != Mode::Auto => format!("not shared, as {obstacle}"),
                _ => String::new(),
            },
        };
        let gpu_share = if let Mode::Split(share) = self.mode { Some(share) } else { None };
        let shared = (0..plan.len()).filter(|&index| plan[index].is_shared());
        Route {
            placements: plan.iter().zip(&self.loads).map(placement).collect(),
            shared: shared.map(|pipeline| Sharing { pipeline, gpu, gpu_share }).collect(),
        }
    }

    fn compiled<'w>(&self, way: &'w Way, machine: Machine) -> Result<&'w Routed, Failure> {
        if let Some(routed) = way.routed.get() {
            return Ok(routed);
        }
        let routed = Routed::new(&self.query, &self.processors, self.route(&way.plan, machine))?;
        Ok(self.keep(way, routed))
    }

    fn keep<'w>(&self, way: &'w Way, routed: Routed) -> &'w Routed {
        let lowered = routed.current();
        let kernels = experience::gpu_kernels(lowered.prepared.program());
        let mut experience = self.processors.experience.lock();
        experience.note_compiled(&kernels);
        for (load, _) in self.loads.iter().zip(&way.plan).filter(|(_, choice)| **choice == forecast::ON_GPU) {
            experience.shape_mut(load.shape).compiled = true;
        }
        report::learn_refusals(&mut experience, &self.loads, &way.plan, lowered.prepared.program());
        way.routed.get_or_init(|| routed)
    }

    /// Runs the query as the turn says, and learns from that.
    fn take(&self, turn: &Turn, cancel: &AtomicBool, timing: Timing) -> Result<Run, Failure> {
        let (way, runs) = {
            let entry = &self.contest.lock().entries[turn.entry];
            (entry.way.clone(), entry.runs)
        };
        let routed = self.compiled(&way, turn.machine)?;
        // Only the GPU's own clock can tell apart the pipelines of one submission.
        let measures = runs < 2 && turn.entry != 0 && !matches!(self.mode, Mode::Split(_));
        let timing = if measures { Timing::Dispatches } else { timing };
        let run = || routed.run(&self.query, &self.processors, cancel, timing);
        // Waiting for the GPU is no part of a plan's time. `auto` has done its waiting.
        let waits = self.mode != Mode::Auto && turn.entry != 0;
        let claim = waits.then(|| Background::claim_gpu(&self.processors, HYBRID_PATIENCE, cancel)).transpose()?;
        let is_disturbed = turn.gives_way || matches!(claim, Some(None));
        let start = Instant::now();
        let run = if turn.gives_way { self.processors.runtime.giving_way(run) } else { run() }?;
        let seconds = start.elapsed().as_secs_f64();
        drop(claim);

        let is_warm = runs > 0 && run.outcome.stages.iter().all(|stage| stage.retries == 0 && stage.compile.is_zero());
        if turn.entry != 0 {
            self.processors.experience.lock().note_success();
        }
        if runs < TEACHING_RUNS && !is_disturbed && (runs > 0 || !self.is_small()) {
            let lesson = report::Lesson { loads: &self.loads, machine: turn.machine, is_warm, timing };
            lesson.teach(&mut self.processors.experience.lock(), &way.plan, &run);
        }
        let entry = &mut self.contest.lock().entries[turn.entry];
        entry.runs += 1;
        if is_warm && !is_disturbed {
            entry.record(seconds);
        }
        Ok(Run { reason: Some(turn.reason.clone()), ..run })
    }

    /// What a plan that uses the GPU has run into, unless the CPU would fail likewise.
    fn after_failure(&self, entry: usize, failure: Failure) -> Result<Setback> {
        let is_shared = self.contest.lock().entries[entry].way.plan.iter().any(|choice| choice.is_shared());
        let (is_fault, error) = (matches!(failure, Failure::GpuFault { .. }), failure.into_error());
        match error.kind {
            ErrorKind::Cancelled => return Err(error),
            // A twin's partial sum can overflow where the whole does not.
            ErrorKind::Execution | ErrorKind::Invalid if !is_shared && !is_fault => return Err(error),
            _ => {}
        }
        if is_fault {
            self.processors.experience.lock().note_fault();
            self.processors.runtime.start_gpu();
        }
        let mut contest = self.contest.lock();
        let (until, reason): (_, Arc<str>) = (contest.runs + BARRED_RUNS, error.message.as_str().into());
        if is_fault {
            // Its columns and kernels may be gone.
            contest.entries[entry].runs = 0;
        } else {
            contest.entries[entry].barred = Some((until, reason.clone()));
        }
        Ok(if is_fault || error.kind == ErrorKind::Internal { Setback::Fault(error) } else { Setback::Limit(reason) })
    }
}

enum Setback {
    /// The user is warned of it.
    Fault(Error),
    /// It is only the reason for the CPU.
    Limit(Arc<str>),
}

/// Warns once in a statement, however many of its queries meet faults, and gives the reason for the CPU.
fn warn_of(fault: &Error) -> Arc<str> {
    let warnings = Warnings::current();
    if !warnings.to_vec().iter().any(|warning| warning.starts_with(FAULT)) {
        warnings.add(format!("{FAULT}: {fault}"));
    }
    format!("the GPU failed: {fault}").into()
}
