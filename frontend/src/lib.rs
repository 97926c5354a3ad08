//! SQL text to pipelines: [`parse`], [`bind`], [`optimize`], [`split`].

mod asof;
mod bind;
mod catalog;
mod clauses;
mod copy;
pub mod cut;
mod definitions;
mod dialect;
mod forms;
mod frames;
pub mod infix;
mod lambdas;
mod limits;
mod optimize;
mod parse;
mod plan;
pub mod script;
mod spelling;
mod split;
mod statement;
#[cfg(test)]
mod tests;

pub use bind::{BUILTINS, aggregate_names, bind, window_names};
pub use catalog::{Catalog, FileRequest, Relation};
pub use definitions::{Definition, Definitions};
pub use optimize::{Rewrites, optimize};
pub use parse::{Parsed, View, parse};
pub use plan::{Plan, Recursion};
pub use split::split;
pub use statement::{
    AlterTable, Change, ColumnDefault, CopyTo, CreateIndex, CreateTable, Insert, Key, OnExisting, RelationKind, Rows,
    Rules, Statement,
};
