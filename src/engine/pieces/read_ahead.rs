//! Makes a source's pieces on the pool, while earlier ones are being used.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Instant;

use parking_lot::Mutex;
use yokedb_ir::{Cancel, Error, Result, Warnings};
use yokedb_storage::{Check, Chunk, NextPiece};

use super::budget::Size;
use super::log::HostWork;
use super::scan::Pace;
use super::{Execution, Flow, Sink};
use crate::engine::{check_cancelled, guarded};

impl Execution<'_> {
    /// For a source that makes one piece at a time.
    pub(super) fn read_ahead(
        &self,
        pace: Pace,
        mut next: impl FnMut(Size, Check) -> Result<Option<Chunk>> + Send,
        take: Sink<Chunk>,
    ) -> Flow {
        self.read_with(1, pace, |size, check| Ok(next(size, check)?.map(NextPiece::Read)), take)
    }

    /// So many readers take turns to claim a piece, and each then reads its own, so the pool has work while one waits
    /// for its slowest column. Nothing is read ahead of a piece that may well be the last.
    pub(super) fn read_with(
        &self,
        readers: usize,
        mut pace: Pace,
        next: impl FnMut(Size, Check) -> Result<Option<NextPiece>> + Send,
        take: Sink<Chunk>,
    ) -> Flow {
        let (processors, cancel, log) = (&*self.query.snapshot.processors, self.cancel, self.log);
        let (unwanted, next) = (AtomicBool::new(false), Mutex::new(next));
        let check = || check_cancelled(cancel).and_then(|()| check_cancelled(&unwanted));
        let claim = |next: &mut (dyn FnMut(Size, Check) -> Result<Option<NextPiece>> + Send), size| {
            processors.keep_resident_within_limit();
            let start = Instant::now();
            let piece = check().and_then(|()| guarded(|| processors.in_pool(|| next(size, &check))));
            piece.map(|piece| piece.map(|piece| (piece, start))).transpose()
        };
        let read = |(piece, start): (NextPiece, Instant)| -> Result<Chunk> {
            let chunk = match piece {
                NextPiece::Read(chunk) => chunk,
                NextPiece::Claimed(groups) => guarded(|| processors.in_pool(|| groups.read(&check)))?,
            };
            log.add_host(HostWork::Reading, chunk.rows, start.elapsed());
            Ok(chunk)
        };
        while pace.is_starting() {
            let Some(piece) = claim(&mut *next.lock(), pace.next()) else { return Ok(()) };
            take(piece.and_then(read)?)?;
        }
        let (warnings, statement, size) = (Warnings::current(), Cancel::current(), pace.next());
        // Several readers keep a pool so busy that the short steps of the running piece would each wait their turn.
        let statement = if readers > 1 { Cancel::new(statement.0) } else { statement };
        // Each claim queues the channel through which its piece will come.
        let reader = |queue: mpsc::Sender<mpsc::Receiver<Result<Chunk>>>| {
            loop {
                let ((sender, receiver), mut next) = (mpsc::sync_channel(0), next.lock());
                let Some(claimed) = claim(&mut *next, size).filter(|_| queue.send(receiver).is_ok()) else { break };
                drop(next);
                let piece = claimed.and_then(read);
                let has_failed = piece.is_err();
                if sender.send(piece).is_err() || has_failed {
                    break;
                }
            }
        };
        std::thread::scope(|scope| {
            let (queue, pieces) = mpsc::channel();
            for queue in std::iter::repeat_n(queue, readers) {
                let thread = std::thread::Builder::new().name("yokedb-read".to_owned());
                let thread = thread.spawn_scoped(scope, || statement.during(|| warnings.during(|| reader(queue))));
                thread.map_err(|cause| Error::resource(format!("cannot start a thread: {cause}")))?;
            }
            let lost = |_| Error::internal("a piece's reader has ended early");
            let outcome = pieces.iter().try_for_each(|piece| take(piece.recv().map_err(lost)??));
            unwanted.store(true, Ordering::Relaxed);
            outcome
        })
    }
}
