//! What only the CPU has, and what its compiler must cope with.

use std::sync::Arc;

use yokedb_codegen::cranelift::{asm, asm_for};
use yokedb_ir::kernel::{Atomic, Builder, Builtin, Element, Type, Val};
use yokedb_ir::program::{HostFunction, STATUS};

use super::harness::{Backend, Case, INPUT, OUTPUT, load_slot, run, words};
use super::operands::SCALARS;
use super::operations::Operation;

fn builder() -> Builder {
    let k = Builder::new("test", 1);
    k.buffer(STATUS);
    k
}

fn check_on_cpu(build: impl Fn(&Builder, Val)) {
    let case = Case { items: 64, input: (0..64).collect(), output_words_per_item: 4 };
    case.check(&[Backend::Cpu], build, |_| "the CPU's own".into());
}

#[test]
fn each_ticket_goes_to_one_workgroup() {
    let k = builder();
    k.loop_(|| {
        let ticket = k.builtin(Builtin::Ticket);
        k.break_if(k.ge(ticket, 10_000));
        k.atomic(Atomic::Add, k.buffer(OUTPUT), ticket, 1);
    });
    assert_eq!(run(Backend::Cpu, k.finish(), 4, &[0], 10_000), [1; 10_000]);
}

#[test]
fn host_calls_pass_both_widths() {
    let k = builder();
    let function = HostFunction(Arc::new(|_, arguments, results| {
        results[..2].copy_from_slice(&[arguments[0] + arguments[1], 7]);
        Ok(())
    }));
    let results = k.host_call(function, &[k.i32(-1), k.int(Type::I64, 5 << 32)], &[Type::I64, Type::I32, Type::I32]);
    for (word, index) in results.into_iter().flat_map(|result| words(&k, result)).zip(0..) {
        k.store_word(k.buffer(OUTPUT), index, word);
    }
    assert_eq!(run(Backend::Cpu, k.finish(), 1, &[0], 4), [u32::MAX, 5, 7, 0]);
}

#[test]
fn narrow_stores_and_wide_atomics() {
    check_on_cpu(|k, item| {
        let output = k.buffer(OUTPUT);
        let wide = k.shl(k.resize(item, Type::I64), 29);
        for (op, index) in [(Atomic::Add, 0), (Atomic::Or, 2), (Atomic::Max, 4)] {
            k.atomic(op, output, index, wide);
        }
        k.compare_exchange(output, 6, 0, k.int(Type::I64, -2));
        k.store(output, Element::U8, k.add(k.mul(item, 16), 9), k.not(item));
        k.store(output, Element::U16, k.add(k.mul(item, 8), 6), k.not(item));
    });
}

#[test]
fn a_loop_over_set_bits() {
    check_on_cpu(|k, item| {
        for (ty, word) in [(Type::I32, 0), (Type::I64, 1)] {
            let mask = k.var(k.mul(k.resize(item, ty), 0x1234_5678_9abc_u64));
            let step = || {
                k.atomic(Atomic::Add, k.buffer(OUTPUT), k.add(k.mul(item, 4), word), k.word(k.get(mask), 0));
                k.set(mask, k.and(mask, k.sub(mask, 1)));
            };
            k.while_(|| k.ne(mask, 0), step);
        }
    });
}

#[test]
fn deep_nesting() {
    fn nest(k: &Builder, value: Val, depth: u32) -> Val {
        if depth == 0 {
            return value;
        }
        let result = k.var(value);
        let inner = || k.set(result, nest(k, k.add(value, depth), depth - 1));
        if depth.is_multiple_of(10) {
            k.for_(0, k.min_unsigned(value, 1), 1, |_| inner())
        } else {
            k.if_(k.ne(value, 300), inner)
        }
        k.get(result)
    }
    check_on_cpu(|k, item| k.store_word(k.buffer(OUTPUT), item, nest(k, item, 300)));
}

#[test]
fn many_short_lived_locals() {
    check_on_cpu(|k, item| {
        let step = |value, n: i32| k.choose(k.lt(value, n), || [k.add(value, n)], || [k.shr(value, 1)])[0];
        k.store_word(k.buffer(OUTPUT), item, (0..300).fold(item, step));
    });
}

#[test]
fn a_touch_and_a_repeated_atomic_load_stay() {
    let loads = |build: &dyn Fn(&Builder)| {
        let k = builder();
        k.atomic(Atomic::Add, k.buffer(OUTPUT), 0, k.load_word(k.buffer(INPUT), 0));
        build(&k);
        asm_for(&k.finish().0, "aarch64-apple-darwin")
            .unwrap()
            .lines()
            .filter(|line| line.contains("ldr w") || line.contains("ldrsb"))
            .count()
    };
    let base = loads(&|_| {});
    assert_eq!(loads(&|k| k.touch(k.buffer(INPUT), k.i32(9))), base + 1);
    assert_eq!(loads(&|k| _ = k.load_word(k.buffer(INPUT), 9)), base);
    let twice = |k: &Builder, buffer| {
        k.store_word(k.buffer(OUTPUT), 1, k.mul(k.load_word(k.buffer(buffer), 9), k.load_word(k.buffer(buffer), 9)));
    };
    assert_eq!(loads(&|k| twice(k, INPUT)), base + 1);
    assert_eq!(loads(&|k| twice(k, OUTPUT)), base + 2);
}

#[test]
fn every_operation_compiles_for_both_architectures() {
    let k = builder();
    let (input, output) = (k.buffer(INPUT), k.buffer(OUTPUT));
    let keep = |value| words(&k, value).into_iter().for_each(|word| _ = k.atomic(Atomic::Add, output, 0, word));
    for ty in SCALARS {
        let [a, b] = [0, 1].map(|slot| load_slot(&k, input, k.i32(slot), ty));
        Operation::all(ty).into_iter().for_each(|operation| keep(operation.apply(&k, a, b)));
    }
    let ticket = k.builtin(Builtin::Ticket);
    for lane in [Element::U8, Element::U16, Element::U32] {
        keep(k.lanes_within(k.load(input, Element::V128, ticket), lane, k.load(input, lane, ticket), k.param(9)));
        k.store(output, lane, ticket, ticket);
    }
    for op in [Atomic::Or, Atomic::Max, Atomic::CompareExchange(ticket.id)] {
        keep(k.atomic(op, output, ticket, ticket));
    }
    keep(k.call_host_function(0, &[ticket], &[Type::I64])[0]);
    let kernel = k.finish().0;
    assert!(asm_for(&kernel, "aarch64-apple-darwin").unwrap().contains("umulh"));
    assert!(asm_for(&kernel, "x86_64-unknown-linux-gnu").unwrap().contains("pmovmskb"));
    assert!(asm(&kernel).unwrap().contains("ret"));
}
