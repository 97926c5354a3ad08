//! The host's side of a sort that does not fit: keeping sorted runs, and cutting them into buckets.
//!
//! Nothing here orders rows. It compares only samples, and the few rows that a binary search visits.

mod batch;
mod buckets;
mod busy;
mod order;
mod steps;
mod store;

pub use self::batch::{Batch, Room};
pub use self::buckets::Buckets;
pub use self::busy::Busy;
pub use self::order::Order;
pub use self::store::{Run, RunStore, StoreLimits};

/// Says why work must stop, if it must.
type Check<'a> = &'a (dyn Fn() -> yokedb_ir::Result<()> + Sync);

/// How many of the numbers below `len` pass a test that no number passes once one has failed.
fn count_passing(len: usize, passes: impl Fn(usize) -> bool) -> usize {
    if len == 0 || passes(len - 1) {
        return len;
    }
    let (mut low, mut high) = (0, len - 1);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if passes(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}
