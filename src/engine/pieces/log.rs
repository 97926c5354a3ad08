//! What the programs of a piecewise query did, added up.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use parking_lot::Mutex;
use yokedb_ir::Meter;
use yokedb_ir::memory::Bytes;

use super::SortReport;
use crate::PipelineReport;
use crate::engine::compiled::{on_host, reports};
use crate::engine::executable::Run;

pub struct Log(Mutex<Entries>, Meter);

impl Default for Log {
    /// It counts progress for the statement that this thread is running.
    fn default() -> Self {
        Self(Mutex::default(), Meter::current())
    }
}

/// What the host does to rows between programs, whichever device runs those.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum HostWork {
    Reading,
    Partitioning,
    Copying,
    Routing,
}

impl HostWork {
    fn name(self) -> &'static str {
        match self {
            Self::Reading => "reading pieces",
            Self::Partitioning => "dealing rows out by their keys",
            Self::Copying => "copying and keeping rows",
            Self::Routing => "routing rows among a window's stretches",
        }
    }
}

#[derive(Default)]
struct Entries {
    /// The rows and the time of each.
    host: BTreeMap<HostWork, (u64, Duration)>,
    /// Each with its name, and how often it ran.
    pipelines: Vec<(String, u64, PipelineReport)>,
    scans: Vec<String>,
    sorts: Vec<SortReport>,
    result_rows: u64,
    spilled_bytes: u64,
}

impl Log {
    /// Runs of pipelines that have the same name and device count as one.
    pub(super) fn add_run(&self, run: &Run) {
        let pipelines = &mut self.0.lock().pipelines;
        let program = run.lowered.prepared.program();
        let is_reported = |&stage: &usize| program.share_of(stage).is_none_or(|share| share.stage == stage);
        let stages = (0..program.stages.len()).filter(is_reported).map(|stage| &program.stages[stage]);
        for (stage, report) in stages.zip(reports(run)) {
            let same = |(name, _, known): &&mut (String, u64, PipelineReport)| {
                *name == stage.name && known.device == report.device
            };
            match pipelines.iter_mut().find(same) {
                Some((_, runs, known)) => {
                    *runs += 1;
                    known.rows_in += report.rows_in;
                    known.kernel_time += report.kernel_time;
                    if known.device == crate::Device::Hybrid {
                        known.reason = format!("in the last piece, {}", report.reason);
                    }
                }
                None => pipelines.push((stage.name.clone(), 1, report)),
            }
        }
    }

    pub(super) fn add_host(&self, work: HostWork, rows: u64, time: Duration) {
        let host = &mut self.0.lock().host;
        let total = host.entry(work).or_default();
        *total = (total.0 + rows, total.1 + time);
    }

    pub(super) fn add_scan(&self, name: &str, (kept, skipped): (usize, usize)) {
        let (name, all) = (name.escape_debug(), kept + skipped);
        self.0.lock().scans.push(format!("{name}: skipped {skipped} of {all} row groups or files"));
    }

    pub(super) fn add_result(&self, rows: u64) {
        self.0.lock().result_rows += rows;
    }

    pub(super) fn add_spilled(&self, bytes: u64) {
        self.0.lock().spilled_bytes += bytes;
    }

    pub(super) fn add_sort(&self, sort: SortReport) {
        self.0.lock().sorts.push(sort);
    }

    pub(super) fn sorts(&self) -> Vec<SortReport> {
        self.0.lock().sorts.clone()
    }

    pub(super) fn meter(&self) -> &Meter {
        &self.1
    }

    pub fn result_rows(&self) -> u64 {
        self.0.lock().result_rows
    }

    /// A GPU's pipelines tell of the rows that the host has sorted out for them.
    pub fn pipelines(&self) -> Vec<PipelineReport> {
        let entries = self.0.lock();
        let dealt =
            [HostWork::Partitioning, HostWork::Routing].map(|work| entries.host.get(&work).map_or(0, |it| it.0));
        let told = |mut report: PipelineReport| {
            if report.device != crate::Device::Cpu && dealt != [0, 0] {
                _ = write!(
                    report.reason,
                    "; between this query's runs the host dealt out {} rows",
                    dealt[0] + dealt[1]
                );
            }
            report
        };
        match &entries.pipelines[..] {
            [] => vec![on_host(entries.result_rows)],
            pipelines => pipelines.iter().map(|(_, _, report)| told(report.clone())).collect(),
        }
    }

    /// For `EXPLAIN ANALYZE`.
    pub fn text(&self) -> String {
        let entries = self.0.lock();
        let mut text: String = entries.scans.iter().map(|line| format!("{line}\n")).collect();
        for (name, runs, PipelineReport { device, rows_in, reason, kernel_time, .. }) in &entries.pipelines {
            let (name, ms) = (name.escape_debug(), kernel_time.as_secs_f64() * 1e3);
            _ = writeln!(text, "{name} on {device}: {reason}\n  {rows_in} rows in; runs {runs}, run {ms:.3} ms");
        }
        for (work, (rows, time)) in entries.host.iter().filter(|(_, (rows, _))| *rows > 0) {
            _ = writeln!(text, "the host, {}\n  {rows} rows in {:.3} ms", work.name(), time.as_secs_f64() * 1e3);
        }
        text.extend(entries.sorts.iter().map(|sort| format!("{sort}\n")));
        if entries.spilled_bytes > 0 {
            _ = writeln!(text, "{} written to temporary files", Bytes(entries.spilled_bytes));
        }
        text
    }
}
