//! A statement's cancellation, which every thread that works for the statement can find.

use std::cell::{OnceCell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use crate::{Error, ErrorKind, Result};

thread_local! {
    static OWN: RefCell<Option<Cancel>> = const { RefCell::new(None) };
    static FOLLOWED: OnceCell<CancelRelay> = const { OnceCell::new() };
}

/// Its clones share one flag, which stays set once it is, and stand for one statement. Several may have the same flag.
#[derive(Clone, Debug)]
pub struct Cancel(pub Arc<AtomicBool>, u64);

impl Default for Cancel {
    fn default() -> Self {
        Self::new(Arc::default())
    }
}

impl Cancel {
    pub fn new(flag: Arc<AtomicBool>) -> Self {
        static NEXT_STATEMENT: AtomicU64 = AtomicU64::new(0);
        Self(flag, NEXT_STATEMENT.fetch_add(1, Ordering::Relaxed))
    }

    /// That of the statement that this thread is working for, or else a new one.
    pub fn current() -> Self {
        Self::with_current(Self::clone).unwrap_or_default()
    }

    pub fn check_current() -> Result<()> {
        Self::with_current(Self::check).unwrap_or(Ok(()))
    }

    /// Runs `work` with this as the current one.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Cancel>);
        impl Drop for Restore {
            fn drop(&mut self) {
                OWN.set(self.0.take());
            }
        }
        let _outer = Restore(OWN.replace(Some(self.clone())));
        work()
    }

    pub fn check(&self) -> Result<()> {
        check_cancelled(&self.0)
    }

    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Unique in the process.
    pub fn statement(&self) -> u64 {
        self.1
    }

    fn with_current<T>(read: impl Fn(&Self) -> T) -> Option<T> {
        let relayed = |relay: &CancelRelay| read(&relay.0.read().unwrap_or_else(PoisonError::into_inner));
        OWN.with_borrow(|own| own.as_ref().map(&read)).or_else(|| FOLLOWED.with(|relay| relay.get().map(relayed)))
    }
}

/// Gives the threads of a pool the cancellation of whichever statement has the pool.
#[derive(Clone, Debug, Default)]
pub struct CancelRelay(Arc<RwLock<Cancel>>);

impl CancelRelay {
    /// From now on the calling thread's current one comes from here.
    pub fn follow(&self) {
        FOLLOWED.with(|relay| _ = relay.set(self.clone()));
    }

    pub fn pass_on(&self, cancel: Cancel) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = cancel;
    }
}

pub fn check_cancelled(cancel: &AtomicBool) -> Result<()> {
    if cancel.load(Ordering::Relaxed) {
        return Err(Error::new(ErrorKind::Cancelled, "the statement was cancelled"));
    }
    Ok(())
}
