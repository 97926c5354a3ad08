//! What `auto` does about a large table before any query: it opens the GPU, and uploads the columns.

use std::sync::Arc;
use std::time::Duration;

use yokedb_codegen::lower::Placement;
use yokedb_frontend::Statement;
use yokedb_ir::column::{Column, Encoding, Table};
use yokedb_ir::{Cancel, Result, Target};
use yokedb_runtime::{GpuInfo, Timing, may_have_gpu};
use yokedb_storage::StoredTable;

use super::Background;
use super::load::{LARGE_ROWS, column_bytes, tables};
use crate::Device;
use crate::engine::executable::Executable;
use crate::engine::{Scope, Snapshot, guarded};

/// A table of this many rows is going to be scanned for long enough to repay opening the GPU.
const OPENING_ROWS: u64 = 4_000_000;
const POLL: Duration = Duration::from_millis(2);

/// Begins to open the GPU while a table of about this many rows is being loaded.
pub fn expect_rows(Snapshot { config, processors, .. }: &Snapshot, rows: u64) {
    if matches!(config.device, Device::Hybrid | Device::Auto) && rows >= OPENING_ROWS && may_have_gpu() {
        processors.runtime.start_gpu();
    }
}

/// Begins to upload the large tables' columns.
pub fn preload(snapshot: &Snapshot) {
    expect_rows(snapshot, tables(snapshot).map(|table| table.rows()).max().unwrap_or(0));
    if !uploads_ahead(snapshot) {
        return;
    }
    let large = tables(snapshot).filter(|table| table.rows() >= LARGE_ROWS);
    let columns = in_order(large.flat_map(|table| table.ready_columns()));
    if !columns.is_empty() {
        Background::upload(&snapshot.processors, columns.iter(), false);
    }
}

/// Reads all columns of a table that is going to be stored. More threads upload each while the next are read: at
/// the background's priority they would get no core until they all are.
pub fn load_for_store(snapshot: &Snapshot, table: &StoredTable) -> Result<()> {
    let (processors, columns) = (&snapshot.processors, table.fields().len());
    let load = || processors.in_pool(|| table.load(&Vec::from_iter(0..columns)));
    if table.rows() < LARGE_ROWS || !uploads_ahead(snapshot) || table.ready_columns().count() == columns {
        return load();
    }
    let loaded = Cancel::default();
    std::thread::scope(|scope| {
        let follow = || {
            let _account = processors.memory.enter();
            // A fault that matters meets a query too, which has someone to tell.
            _ = processors.runtime.on_the_side(|| loaded.during(|| guarded(|| follow_load(snapshot, table, &loaded))));
        };
        let follower = std::thread::Builder::new().name("yokedb-auto".to_owned()).spawn_scoped(scope, follow);
        let result = guarded(load);
        loaded.set();
        follower.iter().for_each(|follower| follower.thread().unpark());
        result
    })
}

/// Ends with a cancellation once the table is `loaded`.
pub(super) fn follow_load(snapshot: &Snapshot, table: &StoredTable, loaded: &Cancel) -> Result<()> {
    let processors = &*snapshot.processors;
    let pause = || loaded.check().map(|()| std::thread::park_timeout(POLL));
    while processors.runtime.is_opening_gpu() {
        pause()?;
    }
    let Some(gpu) = processors.runtime.gpu_if_ready().transpose()? else { return Ok(()) };
    if !processors.experience.lock().accepts(gpu.software) {
        return Ok(());
    }
    if !std::mem::replace(&mut processors.experience.lock().has_woken_driver, true) {
        wake_driver(snapshot, &gpu, loaded)?;
    }
    loop {
        for column in in_order(table.ready_columns()) {
            if processors.background.is_gpu_unwanted() {
                processors.background.upload_now(&processors.runtime, &column, &loaded.0)?;
            }
        }
        pause()?;
    }
}

/// A driver loads its compiler for the first kernel, and the first run makes buffers that all later ones use.
fn wake_driver(snapshot: &Snapshot, gpu: &GpuInfo, cancel: &Cancel) -> Result<()> {
    let scope = Scope::new(snapshot);
    let parsed = yokedb_frontend::parse("SELECT sum(range) FROM range(1000)")?;
    let Statement::Query(plan) = scope.bind(&parsed, &[])? else { return Ok(()) };
    let placement = Placement { target: Target::Gpu(gpu.limits), reason: String::new() };
    let query = scope.split(&scope.optimize(plan)?)?;
    let executable = Executable::new(query.into(), snapshot.processors.clone(), placement)?;
    snapshot.processors.background.holding_gpu(&cancel.0, || executable.run(&cancel.0, Timing::Dispatches)).map(drop)
}

fn uploads_ahead(Snapshot { config, processors, .. }: &Snapshot) -> bool {
    config.device == Device::Auto
        && (processors.runtime.is_opening_gpu() || processors.runtime.gpu_if_ready().is_some())
}

/// The narrow ones go first, and free text waits for a query that needs it.
fn in_order(columns: impl Iterator<Item = Arc<Column>>) -> Vec<Arc<Column>> {
    let mut columns = Vec::from_iter(columns.filter(|column| !matches!(column.encoding, Encoding::Text(_))));
    columns.sort_by_key(|column| column_bytes(column));
    columns
}
