//! Waiting that ends when the thread's statement is cancelled.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use yokedb_frontend::Parsed;
use yokedb_ir::{Cancel, Error, Result};

use super::{guarded, with_deep_stack};

const POLL: Duration = Duration::from_millis(10);
/// A shorter text is parsed in a few milliseconds.
const LONG_TEXT_BYTES: usize = 64 << 10;

/// Takes a lock that another statement may hold for long.
pub fn lock(lock: &Mutex<()>) -> Result<MutexGuard<'_, ()>> {
    loop {
        if let Some(guard) = lock.try_lock_for(POLL) {
            return Ok(guard);
        }
        Cancel::check_current()?;
    }
}

/// The parser cannot be stopped, so a long text gets a thread, which a cancelled statement leaves to finish alone.
pub fn parse(sql: &str) -> Result<Parsed> {
    let elsewhere = || {
        let ((sender, parsed), sql) = (mpsc::channel(), sql.to_owned());
        let parse = move || _ = sender.send(guarded(|| with_deep_stack(|| yokedb_frontend::parse(&sql))));
        std::thread::Builder::new().name("yokedb-parse".to_owned()).spawn(parse).ok().map(|_| parsed)
    };
    let Some(parsed) = (sql.len() >= LONG_TEXT_BYTES).then(elsewhere).flatten() else {
        return yokedb_frontend::parse(sql);
    };
    loop {
        match parsed.recv_timeout(POLL) {
            Ok(parsed) => return parsed,
            Err(RecvTimeoutError::Timeout) => Cancel::check_current()?,
            Err(RecvTimeoutError::Disconnected) => return Err(Error::internal("the parser's thread has ended early")),
        }
    }
}
