//! The one integration-test binary.

mod api;
mod chaining;
mod cli;
mod concurrency;
mod errors;
mod exchanges;
mod files;
mod functions;
mod hybrid;
mod index;
mod kernels;
mod large_sort;
mod memory;
mod order;
mod pieces;
mod random;
mod scans;
mod seeks;
mod selection;
#[cfg(unix)]
mod shell;
mod sorted_joins;
mod sql;
mod stages;
mod statements;
mod support;
