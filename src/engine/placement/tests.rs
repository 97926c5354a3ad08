//! `auto` on a software adapter that it takes for hardware, and every device under injected faults.

use yokedb_ir::GpuFault;

use crate::engine::{Engine, Request};
use crate::{Config, Device, PipelineReport, Rows};

const TABLE: &str = "CREATE TABLE t AS SELECT range % 1000 AS n FROM range(200000)";
const FAULTS: [GpuFault; 5] =
    [GpuFault::Allocation, GpuFault::Lost, GpuFault::Compile, GpuFault::Stopped, GpuFault::TimedOut];

fn execute(engine: &Engine, sql: &str) -> yokedb_ir::Result<Rows> {
    engine.execute(Request { sql, parameters: &[], cancel: &Default::default() })
}

/// `None` if there is no adapter.
fn engine(settings: &[&str]) -> Option<Engine> {
    let engine = Engine::new(Config::default()).unwrap();
    settings.iter().chain([&TABLE]).for_each(|sql| drop(execute(&engine, sql).unwrap()));
    let found = engine.snapshot().processors.runtime.gpu().is_ok();
    assert!(found || std::env::var_os("YOKEDB_REQUIRE_GPU").is_none(), "there is no GPU adapter");
    found.then_some(engine)
}

/// Sums the values below a limit, and gives the scan's report and the warnings.
fn sum_below(engine: &Engine, limit: u64) -> (PipelineReport, Vec<String>) {
    let rows = execute(engine, &format!("SELECT sum(n) FROM t WHERE n < {limit}")).unwrap();
    let (scan, warnings) = (rows.pipelines()[0].clone(), rows.warnings());
    assert_eq!(rows.into_text().unwrap(), [[Some((100 * limit * (limit - 1)).to_string())]]);
    (scan, warnings)
}

/// Makes `auto` believe in a GPU that is far faster than the CPU, whatever it goes on to measure.
fn favour_gpu(engine: &Engine) {
    let snapshot = engine.snapshot();
    let mut experience = snapshot.processors.experience.lock();
    experience.pretended = Some([0.1, 1e-5]);
}

fn settle(engine: &Engine) {
    engine.snapshot().processors.background.wait_until_idle();
}

#[test]
fn auto_leaves_a_software_adapter_alone() {
    let Some(engine) = engine(&[]) else { return };
    if engine.snapshot().processors.runtime.gpu().unwrap().software {
        for _ in 0..3 {
            assert_eq!(sum_below(&engine, 10).0.reason, "auto never picks a software adapter");
        }
    }
}

#[test]
fn auto_opens_no_gpu_for_a_short_run() {
    let engine = Engine::new(Config::default()).unwrap();
    execute(&engine, TABLE).unwrap();
    assert_eq!(sum_below(&engine, 10).0.device, Device::Cpu);
    let runtime = &engine.snapshot().processors.runtime;
    assert!(!runtime.is_opening_gpu() && runtime.gpu_if_ready().is_none());
}

#[test]
fn auto_moves_to_the_gpu_once_that_is_ready_and_other_constants_start_there() {
    let Some(engine) = engine(&["SET unified_memory = 'off'"]) else { return };
    favour_gpu(&engine);
    let (first, _) = sum_below(&engine, 500);
    assert_eq!((first.device, &*first.reason), (Device::Cpu, "its kernels are being compiled for the GPU"));
    settle(&engine);
    let uploaded = engine.snapshot().processors.runtime.gpu().unwrap().copied_bytes;
    assert!(uploaded >= 400_000, "only {uploaded} bytes were uploaded ahead");
    assert_eq!(sum_below(&engine, 500).0.device, Device::Gpu);
    assert_eq!(sum_below(&engine, 501).0.device, Device::Gpu);
}

#[test]
fn auto_uploads_a_new_table_before_any_query() {
    let Some(engine) = engine(&["SET unified_memory = 'off'"]) else { return };
    favour_gpu(&engine);
    execute(&engine, "CREATE TABLE small (n INTEGER)").unwrap();
    settle(&engine);
    assert!(engine.snapshot().processors.runtime.gpu().unwrap().copied_bytes >= 400_000);
}

#[test]
fn auto_warns_once_of_a_fault_in_the_background_and_of_one_in_a_run() {
    let Some(engine) = engine(&[]) else { return };
    let inject = |fault| engine.snapshot().processors.runtime.inject(fault).unwrap();
    favour_gpu(&engine);
    inject(GpuFault::Compile);
    assert_eq!(sum_below(&engine, 500).1.len(), 0);
    settle(&engine);
    assert_eq!(sum_below(&engine, 500).1.len(), 1);
    assert_eq!(sum_below(&engine, 500).1.len(), 0);
    settle(&engine);

    inject(GpuFault::Lost);
    let (scan, warnings) = sum_below(&engine, 500);
    assert_eq!((scan.device, warnings.len()), (Device::Cpu, 1), "{scan:?}");
    assert_eq!(sum_below(&engine, 500).1.len(), 0);
}

#[test]
fn hybrid_finishes_on_the_cpu_after_any_fault_and_shares_the_next_query() {
    let Some(engine) = engine(&["SET device = 'hybrid'", "SET hybrid_split = 0.5"]) else { return };
    for (fault, limit) in FAULTS.into_iter().zip(500..) {
        engine.snapshot().processors.runtime.inject(fault).unwrap();
        let (scan, warnings) = sum_below(&engine, limit);
        assert_eq!((scan.device, warnings.len()), (Device::Cpu, 1), "{fault:?}");
        assert!(warnings[0].starts_with(super::FAULT) && scan.reason.starts_with("the GPU failed"));
        let (scan, warnings) = sum_below(&engine, limit);
        assert_eq!((scan.device, warnings.len()), (Device::Hybrid, 0), "{fault:?}");
    }
}

#[test]
fn auto_finishes_on_the_cpu_after_any_fault_and_warns_once() {
    for fault in FAULTS {
        let Some(engine) = engine(&[]) else { return };
        favour_gpu(&engine);
        sum_below(&engine, 500);
        settle(&engine);
        assert_eq!(sum_below(&engine, 500).0.device, Device::Gpu);
        engine.snapshot().processors.runtime.inject(fault).unwrap();
        let (scan, warnings) = sum_below(&engine, 500);
        assert_eq!((scan.device, warnings.len()), (Device::Cpu, 1), "{fault:?}");
        assert_eq!(sum_below(&engine, 500).1.len(), 0, "{fault:?}");
        settle(&engine);
    }
}

#[test]
fn under_gpu_any_fault_is_an_error_that_loses_no_table() {
    for memory in ["SET unified_memory = on", "SET unified_memory = off"] {
        let Some(engine) = engine(&[memory, "SET device = 'gpu'"]) else { return };
        let statements = ["SELECT sum(n) FROM t WHERE n < 5", "INSERT INTO t SELECT n FROM t WHERE n < 5"];
        for (fault, sql) in FAULTS.into_iter().zip(statements.into_iter().cycle()) {
            engine.snapshot().processors.runtime.inject(fault).unwrap();
            let error = execute(&engine, sql).unwrap_err();
            assert!(error.gpu_fault() == Some(fault) && error.message.contains("GPU"), "{fault:?}: {error:?}");
            let (scan, warnings) = sum_below(&engine, 5);
            assert_eq!((scan.device, warnings.len()), (Device::Gpu, 0));
        }
    }
}

#[test]
fn auto_leaves_a_busy_gpu_to_the_statement_that_has_it() {
    let Some(engine) = engine(&[]) else { return };
    favour_gpu(&engine);
    sum_below(&engine, 500);
    settle(&engine);
    let processors = engine.snapshot().processors.clone();
    let claim = super::Background::claim_gpu(&processors, Default::default(), &false.into()).unwrap().unwrap();
    let (scan, warnings) = sum_below(&engine, 500);
    assert_eq!((scan.device, &*scan.reason, warnings.len()), (Device::Cpu, "the GPU is busy", 0));
    drop(claim);
    assert_eq!(sum_below(&engine, 500).0.device, Device::Gpu);
}

#[test]
fn auto_uploads_columns_while_others_are_being_read() {
    let Some(engine) = engine(&["SET unified_memory = 'off'"]) else { return };
    favour_gpu(&engine);
    let (snapshot, loaded) = (engine.snapshot(), yokedb_ir::Cancel::default());
    let table = super::load::tables(&snapshot).next().unwrap();
    let uploaded = || snapshot.processors.runtime.gpu().unwrap().copied_bytes;
    std::thread::scope(|scope| {
        let follower = scope.spawn(|| super::preload::follow_load(&snapshot, table, &loaded));
        while uploaded() < 400_000 && !follower.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        loaded.set();
        assert_eq!(follower.join().unwrap().unwrap_err().kind, yokedb_ir::ErrorKind::Cancelled);
    });
}
