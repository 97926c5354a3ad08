//! Uploads and downloads that go on while another run has the GPU.

use std::time::{Duration, Instant};

use yokedb_ir::memory::Account;

use super::*;
use crate::Inputs;
use crate::progress::Progress;

#[test]
fn a_waiting_run_stages_its_first_bytes_and_every_word_arrives() {
    if !has_gpu() {
        return;
    }
    // Staging buffers have 512 KiB, so the first column is staged whole and the second only in part, across two pages.
    let (memory, rows) = (Account::new(Device::Cpu, 32 << 20), [40_001, 2 * PAGE_WORDS + 77]);
    let max_binding_bytes = Some(4 * u64::from(PAGE_WORDS));
    let runtime =
        Runtime::new(Options { memory: memory.clone(), unified_memory: false, max_binding_bytes, ..options() });
    let (gpu, cancel) = (runtime.gpu.get().unwrap(), AtomicBool::new(false));
    for first in [0, 5] {
        let mut draft = Draft::on(Device::Gpu);
        for rows in rows {
            let (source, copy) = (draft.input(first..first + rows), draft.output(rows));
            draft.for_each_row(rows, |k, row| k.store_word(k.buffer(copy), row, k.load_word(k.buffer(source), row)));
        }
        let prepared = runtime.prepare(draft.program).unwrap();
        let other = gpu.begin(&Progress::new(&prepared, Inputs::default(), &cancel, Timing::Stages).unwrap()).unwrap();
        let (before, start) = (memory.used(), Instant::now());
        let outcome = std::thread::scope(|scope| {
            let waiting = scope.spawn(|| runtime.run(&prepared, &cancel, Timing::Stages));
            let is_staged = || first > 0 || memory.used() == before + 3 * (512 << 10);
            while !is_staged() && start.elapsed() < Duration::from_secs(30) {
                std::thread::sleep(Duration::from_millis(1));
            }
            let was_staged = is_staged();
            drop(other);
            assert!(was_staged);
            waiting.join().unwrap().unwrap()
        });
        assert!(outcome.yields.into_iter().eq(rows.map(|rows| Vec::from_iter(first..first + rows))));
    }
}
