//! Whose turn it is on the GPU. The runtime would make a run wait for any time; asking here first lets it give up.

use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use yokedb_ir::{Cancel, Result, check_cancelled};

const POLL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Claims {
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    /// The threads of one statement share a turn, since their transfers overlap.
    statement: u64,
    claims: usize,
    waiting_statements: usize,
}

pub struct Claim<'a>(&'a Claims);

impl Claims {
    /// `None` if others have the GPU, or it `is_draining`, for longer than this.
    pub fn for_statement(
        &self,
        patience: Duration,
        is_draining: impl Fn() -> bool,
        cancel: &AtomicBool,
    ) -> Result<Option<Claim<'_>>> {
        let (statement, start) = (Cancel::current().statement(), Instant::now());
        let mut state = self.state.lock();
        while if state.claims > 0 { state.statement != statement } else { is_draining() } {
            check_cancelled(cancel)?;
            let Some(left) = patience.checked_sub(start.elapsed()) else { return Ok(None) };
            state.waiting_statements += 1;
            self.released.wait_for(&mut state, left.min(POLL));
            state.waiting_statements -= 1;
        }
        (state.statement, state.claims) = (statement, state.claims + 1);
        Ok(Some(Claim(self)))
    }

    /// Lets every statement go first.
    pub fn for_background(&self, cancel: &AtomicBool) -> Result<Claim<'_>> {
        let mut state = self.state.lock();
        while state.claims + state.waiting_statements > 0 {
            check_cancelled(cancel)?;
            self.released.wait_for(&mut state, POLL);
        }
        (state.statement, state.claims) = (u64::MAX, 1);
        Ok(Claim(self))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.state.lock().claims -= 1;
        self.0.released.notify_all();
    }
}
