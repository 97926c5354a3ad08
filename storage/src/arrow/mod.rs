//! Arrow in and out.

mod export;
pub(crate) mod import;
mod keys;
mod list;
pub(crate) mod nested;

pub use export::{arrow_schema, to_arrow};
pub use import::{arrow_cell, sql_type};
pub use keys::{check_key_type, key_buffers};

/// The key of field metadata that names a SQL type which Arrow lacks.
const SQL_TYPE_KEY: &str = "yokedb:type";

/// The key that names one of Arrow's own extension types, and two of those.
pub(crate) const EXTENSION_KEY: &str = "ARROW:extension:name";
pub(crate) const UUID: &str = "arrow.uuid";
pub(crate) const JSON: &str = "arrow.json";
