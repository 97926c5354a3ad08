//! Writes on another thread, so that the next rows are made and encoded meanwhile.

use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::Outcome;

/// A smaller write does not repay a thread.
const MIN_BYTES: usize = 1 << 20;

/// A writer, and at most one write that is under way. Dropping it waits for that.
pub(super) struct Behind<W> {
    /// The lock only makes it `Sync`.
    idle: Mutex<Option<W>>,
    busy: Option<JoinHandle<Outcome<W>>>,
}

impl<W: Send + 'static> Behind<W> {
    pub fn new(writer: W) -> Self {
        Self { idle: Mutex::new(Some(writer)), busy: None }
    }

    /// Starts a write of about so many bytes, once the last has ended. A later call may report its failure.
    pub fn start(&mut self, bytes: usize, write: impl FnOnce(&mut W) -> Outcome<()> + Send + 'static) -> Outcome<()> {
        let mut writer = self.take()?;
        let write = move || write(&mut writer).map(|()| writer);
        if bytes < MIN_BYTES {
            *self.idle.get_mut() = Some(write()?);
        } else {
            self.busy = Some(std::thread::Builder::new().name("yokedb-write".to_owned()).spawn(write)?);
        }
        Ok(())
    }

    /// The writer, once all has been written.
    pub fn take(&mut self) -> Outcome<W> {
        match self.busy.take() {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => Ok(self.idle.get_mut().take().ok_or("an earlier write has failed")?),
        }
    }
}

impl<W> Drop for Behind<W> {
    fn drop(&mut self) {
        _ = self.busy.take().map(JoinHandle::join);
    }
}
