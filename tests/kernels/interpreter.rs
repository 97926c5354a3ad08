//! Runs a kernel statement by statement, sharing nothing with the back ends but the IR's `evaluate`.

use std::ops::ControlFlow;

use yokedb_ir::kernel::{Atomic, Builtin, Element, Kernel, Op, RegionId, Space, Stmt, Type, ValueId};
use yokedb_ir::program::Arguments;

use super::harness::{INPUT, OUTPUT};

/// The output buffer after a dispatch of workgroups of one invocation.
pub fn interpret(
    kernel: &Kernel,
    arguments: &Arguments,
    workgroups: u32,
    input: &[u32],
    output_words: u32,
) -> Vec<u32> {
    let buffers: Vec<_> = arguments.regions.iter().map(|view| view.map(|view| view.buffer)).collect();
    let regions = kernel.regions.iter().zip(&buffers).map(|(region, &buffer)| match region.space {
        Space::Workgroup { words } => vec![0; 4 * words as usize],
        Space::Global if buffer == Some(INPUT) => input.iter().flat_map(|word| word.to_le_bytes()).collect(),
        Space::Global => vec![0; 4 * output_words as usize],
    });
    let mut machine = Machine {
        kernel,
        arguments,
        workgroup: 0,
        workgroups,
        regions: regions.collect(),
        values: kernel.values.iter().map(|value| value.constant.unwrap_or(0)).collect(),
        locals: vec![0; kernel.locals.len()],
    };
    for workgroup in 0..workgroups {
        machine.workgroup = workgroup;
        assert!(machine.block(&kernel.body).is_continue());
    }
    let output = &machine.regions[buffers.iter().position(|&buffer| buffer == Some(OUTPUT)).unwrap()];
    output.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect()
}

struct Machine<'a> {
    kernel: &'a Kernel,
    arguments: &'a Arguments,
    workgroup: u32,
    workgroups: u32,
    regions: Vec<Vec<u8>>,
    values: Vec<u128>,
    locals: Vec<u128>,
}

impl Machine<'_> {
    fn block(&mut self, block: &[Stmt]) -> ControlFlow<()> {
        for stmt in block {
            match *stmt {
                Stmt::Let(id, op) => self.values[id.0 as usize] = self.operation(op, self.ty(id)),
                Stmt::Set(local, value) => self.locals[local.0 as usize] = self.value(value),
                Stmt::Store { region, element, index, value } => self.store(region, element, index, self.value(value)),
                Stmt::If { condition, ref then, ref otherwise } => {
                    self.block(if self.value(condition) == 1 { then } else { otherwise })?;
                }
                Stmt::Loop(ref body) => while self.block(body).is_continue() {},
                Stmt::Break => return ControlFlow::Break(()),
                Stmt::Touch { .. } | Stmt::Barrier | Stmt::SubgroupBarrier | Stmt::Fence | Stmt::Poll => {}
                Stmt::HostCall { .. } => panic!("host calls are not interpreted"),
            }
        }
        ControlFlow::Continue(())
    }

    fn operation(&mut self, op: Op, ty: Type) -> u128 {
        match op {
            Op::Param(index) => self.arguments.params[index as usize].evaluate(&[], 0).into(),
            Op::Builtin(Builtin::Lane) => 0,
            Op::Builtin(Builtin::Workgroup | Builtin::Ticket) => self.workgroup.into(),
            Op::Builtin(Builtin::Workgroups) => self.workgroups.into(),
            Op::Builtin(Builtin::Subgroup | Builtin::SubgroupLane) | Op::Subgroup(..) => {
                panic!("subgroups are not interpreted")
            }
            Op::Get(local) => self.locals[local.0 as usize],
            Op::Unary(op, a) => op.evaluate(ty, self.value(a)),
            Op::Binary(op, a, b) => op.evaluate(ty, self.value(a), self.value(b)),
            Op::Compare(op, a, b) => op.evaluate(self.ty(a), self.value(a), self.value(b)).into(),
            Op::Convert(op, a) => op.evaluate(self.ty(a), ty, self.value(a)),
            Op::Select(condition, a, b) => self.value(if self.value(condition) == 1 { a } else { b }),
            Op::Load { region, element, index } => self.load(region, element, index),
            Op::Atomic { op, region, index, operand } => {
                let element = if ty == Type::I64 { Element::U64 } else { Element::U32 };
                let (old, operand) = (self.load(region, element, index), self.value(operand));
                let new = match op {
                    Atomic::Add => old + operand,
                    Atomic::Or => old | operand,
                    Atomic::Max => old.max(operand),
                    Atomic::CompareExchange(expected) if old == self.value(expected) => operand,
                    Atomic::CompareExchange(_) => old,
                };
                self.store(region, element, index, new);
                old
            }
            Op::Word(vector, index) => ty.wrap(self.value(vector) >> (32 * index)),
            Op::LanesWithin { vector, lane, low, span } => {
                let bits = 8 * lane.bytes();
                let offset =
                    |index: u32| (self.value(vector) >> (index * bits)).wrapping_sub(self.value(low)) % (1 << bits);
                (0..128 / bits).map(|index| u128::from(offset(index) <= self.value(span)) << index).sum()
            }
        }
    }

    fn load(&mut self, region: RegionId, element: Element, index: ValueId) -> u128 {
        let (mut bits, place) = ([0; 16], self.place(region, element, index));
        bits[..place.len()].copy_from_slice(place);
        u128::from_le_bytes(bits)
    }

    fn store(&mut self, region: RegionId, element: Element, index: ValueId, bits: u128) {
        self.place(region, element, index).copy_from_slice(&bits.to_le_bytes()[..element.bytes() as usize]);
    }

    fn place(&mut self, region: RegionId, element: Element, index: ValueId) -> &mut [u8] {
        let (index, bytes) = (self.value(index) as usize, element.bytes() as usize);
        &mut self.regions[region.0 as usize][index * bytes..][..bytes]
    }

    fn value(&self, id: ValueId) -> u128 {
        self.values[id.0 as usize]
    }

    fn ty(&self, id: ValueId) -> Type {
        self.kernel.values[id.0 as usize].ty
    }
}
