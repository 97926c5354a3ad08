//! A piecewise query's result, as batches that the caller pulls.
//!
//! The query runs on a thread of its own, which waits at each handover. So it is never more than one handover ahead.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use yokedb_ir::{Cancel, Error, ErrorKind, Result, Warnings};
use yokedb_storage::Chunk;

use super::{Log, Piecewise};
use crate::PipelineReport;
use crate::engine::compiled::Purpose;
use crate::engine::{check_cancelled, guarded};

/// How soon a waiting caller sees that it is cancelled.
const POLL: Duration = Duration::from_millis(10);
const MAX_HANDOVER_BYTES: u64 = 64 << 20;
const VALUE_BYTES: u64 = 16;

/// Some batches, and whether the query is known to have no more.
type Handover = Result<(Vec<RecordBatch>, bool)>;

/// Dropping it stops the query.
pub struct Stream {
    /// `None` after the end. The lock only makes it `Sync`.
    handovers: Option<Mutex<Receiver<Handover>>>,
    stop: Arc<AtomicBool>,
    log: Arc<Log>,
    thread: Option<JoinHandle<()>>,
}

impl Stream {
    pub(in crate::engine) fn start(query: Arc<Piecewise>, schema: SchemaRef, purpose: Purpose) -> Result<Self> {
        let (sender, handovers) = mpsc::sync_channel(0);
        let (stop, log) = (Arc::new(AtomicBool::new(false)), Arc::new(Log::default()));
        let (own_stop, own_log, warnings) = (stop.clone(), log.clone(), Warnings::current());
        let work = move || {
            let _account = query.snapshot.processors.memory.enter();
            let last = Cancel::new(own_stop.clone()).during(|| {
                warnings.during(|| guarded(|| produce(&query, &schema, purpose, &own_stop, &own_log, &sender)))
            });
            _ = sender.send(last.map(|batches| (batches, true)));
        };
        let thread = std::thread::Builder::new().name("yokedb-query".to_owned()).spawn(work);
        let thread = thread.map_err(|cause| Error::resource(format!("cannot start a thread: {cause}")))?;
        Ok(Self { handovers: Some(Mutex::new(handovers)), stop, log, thread: Some(thread) })
    }

    /// Waits for more batches. There are none only at the end, and after an error.
    pub fn next(&mut self, cancel: &AtomicBool) -> Result<Vec<RecordBatch>> {
        let Some(handovers) = self.handovers.as_mut().map(Mutex::get_mut) else { return Ok(Vec::new()) };
        let handover = loop {
            if let Err(cancelled) = check_cancelled(cancel) {
                break Err(cancelled);
            }
            match handovers.recv_timeout(POLL) {
                Ok(handover) => break handover,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break Err(Error::internal("a query's thread has ended early")),
            }
        };
        if !matches!(handover, Ok((_, false))) {
            self.finish();
        }
        handover.map(|(batches, _)| batches)
    }

    pub fn has_ended(&self) -> bool {
        self.handovers.is_none()
    }

    pub fn pipelines(&self) -> Vec<PipelineReport> {
        self.log.pipelines()
    }

    pub fn sorts(&self) -> Vec<super::SortReport> {
        self.log.sorts()
    }

    /// Returns once the query has let go of its memory and its files.
    fn finish(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.handovers = None;
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.finish();
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}

/// Gives the last batches. The first few rows wait for more, so that a small result comes whole or fails as a whole.
fn produce(
    query: &Piecewise,
    schema: &SchemaRef,
    purpose: Purpose,
    stop: &AtomicBool,
    log: &Log,
    sender: &SyncSender<Handover>,
) -> Result<Vec<RecordBatch>> {
    const SMALL_RESULT_ROWS: u64 = 2048;
    // A statement can start again with other types for a file, but not once its caller has had rows. Checking all the
    // file first is slow, so more rows wait.
    let mut is_doubtful = purpose == Purpose::Answer && query.files.iter().any(|files| files.may_have_late_values());
    let processors = &query.snapshot.processors;
    let most_bytes = (processors.memory.available() / 32).min(MAX_HANDOVER_BYTES);
    let (mut waiting, mut rows_so_far) = (Vec::new(), 0);
    query.run(stop, log, &mut |chunk| {
        let step = (most_bytes / arrow_row_bytes(&chunk)).max(1);
        for first in (0..chunk.rows).step_by(step as usize) {
            let rows = first as usize..chunk.rows.min(first + step) as usize;
            rows_so_far += rows.len() as u64;
            waiting.extend(processors.in_pool(|| yokedb_storage::to_arrow(schema, &chunk.columns, rows))?);
            if rows_so_far > if is_doubtful { step } else { SMALL_RESULT_ROWS.min(step) } {
                if std::mem::take(&mut is_doubtful) {
                    processors.in_pool(|| query.files.iter().try_for_each(|files| files.confirm()))?;
                }
                let sent = sender.send(Ok((std::mem::take(&mut waiting), false)));
                sent.map_err(|_| Error::new(ErrorKind::Cancelled, "the result is no longer wanted"))?;
            }
        }
        Ok(())
    })?;
    Ok(waiting)
}

fn arrow_row_bytes(chunk: &Chunk) -> u64 {
    chunk.columns.iter().map(|column| yokedb_storage::mean_text_bytes(column) + VALUE_BYTES).sum::<u64>().max(1)
}
