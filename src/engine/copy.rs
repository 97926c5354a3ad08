//! `COPY ... TO`: a query's batches go to a file as they are made.

use std::sync::atomic::AtomicBool;

use yokedb_frontend::CopyTo;
use yokedb_ir::{Result, Zone};
use yokedb_storage::FileWriter;

use super::compiled::{Compiled, Purpose};
use super::scope::Scope;
use crate::Rows;

/// The writer may use this part of the free memory, up to an amount that is enough for any.
const MEMORY_SHARE: u64 = 8;
const MAX_MEMORY_BYTES: u64 = 384 << 20;

pub fn to_file(scope: &Scope<'_>, copy: CopyTo, cancel: &AtomicBool) -> Result<Rows> {
    let CopyTo { query, path, format, options } = copy;
    let processors = &scope.snapshot.processors;
    let options = scope.attempt.options(&options, Zone::UTC);
    let room = processors.memory.reserve((processors.memory.available() / MEMORY_SHARE).min(MAX_MEMORY_BYTES))?;
    let fields = query.fields().to_vec();
    let create = || FileWriter::create(&path, format, &fields, &options, room.bytes());
    // A target that cannot be written is found out before the query runs. But what a pipe has been given cannot be
    // taken back for a second attempt, so it is opened late and treated as a caller is.
    let early = (!FileWriter::is_stream(&path)).then(create).transpose()?;
    let purpose = if early.is_some() { Purpose::Export } else { Purpose::Answer };
    let mut rows = Compiled::new(scope, query, purpose)?.rows(cancel)?;
    let mut writer = early.map_or_else(create, Ok)?;
    while let Some(batch) = rows.pull(cancel)? {
        writer.add(&batch)?;
        if writer.is_full() {
            processors.in_pool(|| writer.flush())?;
        }
    }
    processors.in_pool(|| writer.finish())?;
    Ok(Rows::none(rows.pipelines().to_vec()))
}
