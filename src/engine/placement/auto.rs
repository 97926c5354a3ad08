//! What is particular to `auto`: when the GPU is opened, and how a query gets onto it with no run waiting for that.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use yokedb_ir::{Device, Result};
use yokedb_runtime::{Failure, Timing, may_have_gpu};

use super::claims::Claim;
use super::contest::Way;
use super::forecast::{Machine, ON_GPU};
use super::load::{Load, buffers};
use super::{Background, Chooser, Setback, TOO_SMALL, Turn, experience};
use crate::engine::executable::Routed;
use crate::engine::guarded;

pub const STARTS_ON_CPU: &str = "auto starts on the CPU";

/// Queries that took this long in all repay opening the GPU, and so does one that has taken a tenth of it in repeats.
const OPENING_SECONDS: f64 = 0.3;
/// What a driver takes to compile a query, and the kernels of a large sort.
const COMPILE_SECONDS: f64 = 0.04;
const COMPILE_SORT_SECONDS: f64 = 0.4;
/// A run compiles for the GPU itself only if the CPU is expected to take this many times as long as that.
const COMPILE_MARGIN: f64 = 6.0;
/// How many times faster than the CPU a plan must promise to be, to run untried: if measured, and if guessed.
const MARGINS: [f64; 2] = [1.25, 2.5];
/// A smaller gain is not worth any preparing.
const LEAST_GAIN: f64 = 0.1e-3;
/// A run waits for a busy GPU for half of what it stands to gain, but beyond this only for a tenth.
const LONG_WAIT_SECONDS: f64 = 0.05;

/// A plan that has not run yet, beside the fastest that can run now.
struct Prospect {
    entry: usize,
    way: Arc<Way>,
    is_warming: bool,
    /// The seconds by which it beats the other with a margin, once its columns are uploaded.
    lead: f64,
    /// Those by which it does as expected.
    gain: f64,
    missing_bytes: u64,
}

impl Chooser {
    pub(super) fn auto_turn(self: &Arc<Self>) -> Turn {
        let machine = match self.open_gpu() {
            Ok(machine) => machine,
            Err(reason) if &*reason == STARTS_ON_CPU && !may_have_gpu() && !self.is_small() => {
                return self.on_cpu("there is no hardware GPU");
            }
            Err(reason) => {
                self.consider_opening();
                return self.on_cpu(reason);
            }
        };
        let (mut turn, prospect) = self.outlook(machine);
        if let Some(prospect) = prospect {
            if self.can_start_on(&prospect, machine) {
                turn = self.turn_of(&self.contest.lock(), prospect.entry, machine);
            } else if (prospect.is_warming || self.start_warming(&prospect, machine)) && turn.entry == 0 {
                let is_compiled = prospect.way.routed.get().is_some();
                turn.reason = match is_compiled {
                    true => "its columns are being uploaded, or its first run on the GPU is under way".into(),
                    false => "its kernels are being compiled for the GPU".into(),
                };
                // A first run may be the only one, so it keeps its cores.
                turn.gives_way = self.contest.lock().runs > 1;
            } else if turn.entry == 0 {
                turn.reason = "the gain would not repay preparing the GPU".into();
            }
        }
        turn
    }

    /// The turn with the GPU to itself, or else the CPU's.
    pub(super) fn with_gpu(&self, turn: Turn, cancel: &AtomicBool) -> Result<(Turn, Option<Claim<'_>>)> {
        if turn.entry == 0 {
            return Ok((turn, None));
        }
        let gain = {
            let entries = &self.contest.lock().entries;
            entries[0].seconds().zip(entries[turn.entry].seconds()).map_or(0.0, |(cpu, own)| cpu - own)
        };
        let patience = Duration::try_from_secs_f64((gain / 2.0).min(LONG_WAIT_SECONDS).max(gain / 10.0));
        Ok(match Background::claim_gpu(&self.processors, patience.unwrap_or_default(), cancel)? {
            Some(claim) => (turn, Some(claim)),
            None => (self.on_cpu("the GPU is busy"), None),
        })
    }

    pub(super) fn auto_preview(&self) -> Turn {
        let machine = match self.open_gpu() {
            Ok(machine) => machine,
            Err(reason) => return self.on_cpu(reason),
        };
        match self.outlook(machine) {
            (_, Some(prospect)) if prospect.lead > 0.0 && self.may_be_compiled(&prospect.way) => {
                self.turn_of(&self.contest.lock(), prospect.entry, machine)
            }
            (_, Some(_)) => self.on_cpu("auto starts on the CPU, and moves to the GPU when that is ready"),
            (turn, None) => turn,
        }
    }

    /// Or else why the CPU runs the query.
    fn open_gpu(&self) -> Result<Machine, Arc<str>> {
        let gpu = self.processors.runtime.gpu_if_ready().ok_or(STARTS_ON_CPU)?;
        let gpu = gpu.map_err(|_| "no GPU can be used")?;
        let experience = self.processors.experience.lock();
        if !experience.accepts(gpu.software) {
            return Err("auto never picks a software adapter".into());
        }
        if experience.is_resting_gpu() {
            return Err("the GPU is left alone for a while after repeated faults".into());
        }
        drop(experience);
        if self.is_small() { Err(TOO_SMALL.into()) } else { Ok(self.machine(Some(&gpu))) }
    }

    fn consider_opening(&self) {
        if self.processors.runtime.gpu_if_ready().is_some() || self.is_small() {
            return;
        }
        let (runs, measured) = {
            let contest = self.contest.lock();
            (contest.runs, contest.entries[0].seconds())
        };
        let machine = self.machine(None);
        let expected = || self.forecast(machine).seconds(&vec![super::forecast::ON_CPU; self.loads.len()]);
        let seconds = measured.unwrap_or_else(expected);
        if seconds < super::LONG_RUN {
            return;
        }
        let mut experience = self.processors.experience.lock();
        let is_repeated = runs > 1 && runs as f64 * seconds >= OPENING_SECONDS / 10.0;
        if is_repeated || experience.seconds_without_gpu >= OPENING_SECONDS {
            self.processors.runtime.start_gpu();
        }
        experience.seconds_without_gpu += seconds;
    }

    /// The best turn among the plans that have run, and any plan that promises more.
    fn outlook(&self, machine: Machine) -> (Turn, Option<Prospect>) {
        let mut contest = self.contest.lock();
        if contest.needs_review() {
            contest.review(&self.forecast(machine), false);
        }
        let (best, ready) = (contest.leader(|_, _| true), contest.leader(|index, it| index == 0 || it.runs > 0));
        let turn = self.turn_of(&contest, ready, machine);
        let (entry, rival) = (&contest.entries[best], &contest.entries[ready]);
        let Some((own, other)) = entry.seconds().zip(rival.seconds()).filter(|_| best != ready) else {
            return (turn, None);
        };
        let missing = self.columns_on_gpu(&entry.way, machine).flat_map(|column| buffers(column));
        let missing = missing.filter(|buffer| !self.processors.runtime.is_resident(buffer));
        let missing_bytes = missing.map(|buffer| buffer.padded_bytes().len() as u64).sum();
        let (upload, margin) = (machine.copy_seconds(missing_bytes as f64), MARGINS[usize::from(!entry.is_sure())]);
        let prospect = Prospect {
            entry: best,
            way: entry.way.clone(),
            is_warming: entry.is_warming,
            lead: other - margin * (own + upload),
            gain: other - own / margin,
            missing_bytes,
        };
        (turn, Some(prospect))
    }

    /// The columns that a plan would keep on the GPU.
    fn columns_on_gpu(&self, way: &Way, machine: Machine) -> impl Iterator<Item = &Arc<yokedb_ir::column::Column>> {
        let stays =
            way.plan.iter().zip(machine.streams(&self.loads)).map(|(&choice, streams)| choice == ON_GPU && !streams);
        let stays: Vec<bool> = stays.collect();
        self.loads.iter().zip(stays).filter(|(_, stays)| *stays).flat_map(|(load, _)| &load.columns)
    }

    fn may_be_compiled(&self, way: &Way) -> bool {
        let experience = self.processors.experience.lock();
        let mut loads = self.loads.iter().zip(&way.plan).filter(|(_, choice)| choice.home() == Device::Gpu);
        loads.all(|(load, _)| experience.shape(load.shape).compiled)
    }

    /// Whether this very run gains by an untried plan, counting what it would have to wait for.
    fn can_start_on(&self, Prospect { way, lead, is_warming, .. }: &Prospect, machine: Machine) -> bool {
        let sorts = self.loads.iter().any(|load| load.sorts_many_rows);
        let compiling = if sorts { COMPILE_SORT_SECONDS } else { COMPILE_SECONDS };
        if *lead > COMPILE_MARGIN * compiling {
            return true;
        }
        if *lead <= 0.0 || *is_warming || !self.may_be_compiled(way) {
            return false;
        }
        let is_compiled = |program| self.processors.experience.lock().has_compiled(&experience::gpu_kernels(program));
        if let Some(routed) = way.routed.get() {
            return is_compiled(routed.current().prepared.program());
        }
        let route = self.route(&way.plan, machine);
        let Ok(lowered) = route.lower(&self.query, &self.processors) else { return false };
        let kernels = experience::gpu_kernels(&lowered.0);
        if !self.processors.experience.lock().has_compiled(&kernels) {
            return false;
        }
        Routed::of_program(&self.query, &self.processors, route, lowered).map(|routed| self.keep(way, routed)).is_ok()
    }

    fn start_warming(self: &Arc<Self>, prospect: &Prospect, machine: Machine) -> bool {
        // A warm-up holds the columns, which a streamed query must be able to drop.
        let bytes: u64 = self.loads.iter().filter(|load| !load.lasts).map(Load::column_bytes).sum();
        let is_affordable = bytes == 0 || bytes < self.processors.memory.available() / 8;
        if prospect.gain < LEAST_GAIN || !is_affordable {
            return false;
        }
        let (chooser, entry) = (Arc::downgrade(self), prospect.entry);
        let job = move || chooser.upgrade().into_iter().for_each(|chooser| chooser.warm_up(entry, machine));
        let mut contest = self.contest.lock();
        let is_warming = contest.entries[entry].is_warming || Background::warm_up(&self.processors, Box::new(job));
        contest.entries[entry].is_warming = is_warming;
        drop(contest);
        if is_warming && prospect.missing_bytes > 0 {
            Background::upload(&self.processors, self.columns_on_gpu(&prospect.way, machine), true);
        }
        is_warming
    }

    /// Compiles a plan and, if the query has been repeated by then, runs it once for its sizes and its times.
    fn warm_up(&self, entry: usize, machine: Machine) {
        let (way, background) = (self.contest.lock().entries[entry].way.clone(), &self.processors.background);
        let turn = Turn { entry, reason: "".into(), machine, gives_way: false };
        let attempt = || {
            self.compiled(&way, machine)?;
            if self.contest.lock().runs > 1 {
                let stopped = &background.stopped.0;
                background.holding_gpu(stopped, || Ok(self.take(&turn, stopped, Timing::Stages)))??;
            }
            Ok(())
        };
        if let Err(failure) =
            guarded(|| Ok(background.stopped.during(attempt))).unwrap_or_else(|error| Err(Failure::Error(error)))
        {
            match self.after_failure(entry, failure) {
                Ok(Setback::Fault(error)) => *self.untold_fault.lock() = Some(error),
                Ok(Setback::Limit(_)) => {}
                Err(error) => self.contest.lock().entries[entry].barred = Some((u64::MAX, error.message.into())),
            }
        }
        self.contest.lock().entries[entry].is_warming = false;
    }
}
