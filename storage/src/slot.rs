//! One column of a table version, which becomes a single buffer at its first use.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use yokedb_ir::column::Column;
use yokedb_ir::{Error, ErrorKind, HostBuffer, Result};

use crate::encode;
use crate::parquet::ParquetColumn;

/// An appended part with this many rows is not copied again until the column is used.
const SETTLED_ROWS: u64 = 1 << 16;

#[derive(Debug)]
pub(crate) struct Slot {
    state: Mutex<State>,
    pub distinct: OnceLock<f64>,
    pub zones: OnceLock<Option<HostBuffer>>,
}

#[derive(Clone, Debug)]
enum State {
    Ready(Arc<Column>),
    /// A base, then what was appended to it.
    Parts(Vec<Arc<Column>>),
    File(Arc<ParquetColumn>),
    Refused(Error),
}

impl Slot {
    pub fn ready(column: Column) -> Self {
        Self::new(State::Ready(Arc::new(column)))
    }

    pub fn shared(column: Arc<Column>) -> Self {
        Self::new(State::Ready(column))
    }

    pub fn file(column: Arc<ParquetColumn>) -> Self {
        Self::new(State::File(column))
    }

    pub fn refused(error: Error) -> Self {
        Self::new(State::Refused(error))
    }

    fn new(state: State) -> Self {
        Self { state: Mutex::new(state), distinct: OnceLock::new(), zones: OnceLock::new() }
    }

    pub fn column(&self) -> Result<Arc<Column>> {
        let state = self.state.lock().clone();
        let made = match state {
            State::Ready(column) => return Ok(column),
            State::Refused(error) => return Err(error),
            State::Parts(parts) => merge(&parts),
            State::File(file) => file.read().map(Arc::new),
        };
        let mut state = self.state.lock();
        match (&*state, &made) {
            (State::Ready(first), _) => return Ok(first.clone()),
            (_, Ok(column)) => *state = State::Ready(column.clone()),
            (_, Err(error)) if error.kind == ErrorKind::Unsupported => *state = State::Refused(error.clone()),
            (_, Err(_)) => {}
        }
        made
    }

    /// The rows in order, without merging them.
    pub fn parts(&self) -> Result<Vec<Arc<Column>>> {
        if let State::Parts(parts) = &*self.state.lock() {
            return Ok(parts.clone());
        }
        Ok(vec![self.column()?])
    }

    /// Small parts carry like the digits of a binary counter, so the tail stays short and a row is copied a
    /// bounded number of times.
    pub fn append(&self, mut tail: Arc<Column>) -> Result<Self> {
        let mut parts = self.parts()?;
        parts.retain(|part| part.rows > 0);
        while let Some(last) = parts.pop_if(|last| last.rows <= tail.rows && tail.rows < SETTLED_ROWS) {
            tail = merge(&[last, tail])?;
        }
        if parts.is_empty() {
            return Ok(Self::new(State::Ready(tail)));
        }
        parts.push(tail);
        encode::check_text_parts(&parts)?;
        Ok(Self::new(State::Parts(parts)))
    }

    pub fn refusal(&self) -> Option<Error> {
        if let State::Refused(error) = &*self.state.lock() { Some(error.clone()) } else { None }
    }

    /// Into how many parallel tasks the work of the first use splits; 0 if none is left.
    pub fn tasks(&self) -> usize {
        match &*self.state.lock() {
            State::Ready(_) | State::Refused(_) => 0,
            State::Parts(parts) => parts.len(),
            State::File(file) => file.row_groups().max(1),
        }
    }
}

fn merge(parts: &[Arc<Column>]) -> Result<Arc<Column>> {
    encode::concat(parts[0].ty, &parts.iter().map(Arc::as_ref).collect::<Vec<_>>()).map(Arc::new)
}
