//! A legal kernel as one Cranelift function: its statements and control flow.
//!
//! A `Bool` is an `i8` that holds 0 or 1, which is what Cranelift's comparisons give and its branches fuse with.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self, AbiParam, Function, InstBuilder, Signature, StackSlot, StackSlotData, StackSlotKind, UserFuncName, Value,
    types,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use yokedb_ir::kernel::{Builtin, Kernel, Op, Stmt, Type, ValueId};
use yokedb_ir::{Error, Result};

use super::locals::share_variables;
use super::memory::{ScratchLayout, TRUSTED};
use super::native::Frame;

/// The most statements of a loop's leading test that are repeated at its end.
const MAX_REPEATED_TEST: usize = 8;

pub(super) fn translate(kernel: &Kernel, isa: &dyn TargetIsa) -> Result<Function> {
    if isa.pointer_type() != types::I64 || isa.endianness() != ir::Endianness::Little {
        return Err(Error::unsupported("processors that are not 64-bit and little-endian"));
    }
    let mut signature = Signature::new(isa.default_call_conv());
    signature.params.push(AbiParam::new(types::I64));
    let mut function = Function::with_name_signature(UserFuncName::default(), signature);
    let mut context = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut function, &mut context);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    b.seal_block(entry);
    let mut translator = Translator {
        kernel,
        frame: b.block_params(entry)[0],
        scratch: ScratchLayout::of(kernel)?,
        values: vec![None; kernel.values.len()],
        variables: share_variables(kernel, |ty| b.declare_var(machine_type(ty))),
        exits: Vec::new(),
        loop_has_siblings: outermost_loops(&kernel.body) > 1,
        call_slots: None,
        b,
    };
    if translator.block(&kernel.body) == Flow::Continues {
        translator.b.ins().return_(&[]);
    }
    translator.b.finalize(isa.frontend_config());
    Ok(function)
}

pub(super) fn machine_type(ty: Type) -> ir::Type {
    match ty {
        Type::Bool => types::I8,
        Type::I32 => types::I32,
        Type::I64 => types::I64,
        Type::I128 => types::I128,
        Type::F32 => types::F32,
        Type::F64 => types::F64,
        Type::V128 => types::I32X4,
    }
}

pub(super) struct Translator<'a> {
    pub kernel: &'a Kernel,
    pub b: FunctionBuilder<'a>,
    /// Points to the [`Frame`].
    pub frame: Value,
    pub scratch: ScratchLayout,
    values: Vec<Option<Source>>,
    variables: Vec<Option<Variable>>,
    /// The block after each enclosing loop.
    exits: Vec<ir::Block>,
    /// Whether the innermost loop, or else the kernel, directly holds several loops.
    loop_has_siblings: bool,
    /// Holds the arguments and results of whichever host call is running.
    call_slots: Option<StackSlot>,
}

#[derive(Clone, Copy)]
enum Source {
    Computed(Value),
    /// Read where it is used, so that it holds no register elsewhere.
    Param(u32),
}

#[derive(PartialEq)]
enum Flow {
    Continues,
    Left,
}

impl Translator<'_> {
    pub(super) fn value(&mut self, id: ValueId) -> Value {
        if let Some(bits) = self.constant(id) {
            return self.materialize(self.type_of(id), bits);
        }
        match self.values[id.0 as usize].expect("a verified kernel defines each value before its uses") {
            Source::Computed(value) => value,
            Source::Param(index) => self.operation(Op::Param(index), Type::I32),
        }
    }

    pub(super) fn constant(&self, id: ValueId) -> Option<u128> {
        self.kernel.values[id.0 as usize].constant
    }

    pub(super) fn type_of(&self, id: ValueId) -> Type {
        self.kernel.values[id.0 as usize].ty
    }

    fn block(&mut self, block: &[Stmt]) -> Flow {
        for stmt in block {
            match stmt {
                Stmt::Let(id, Op::Param(index)) => self.values[id.0 as usize] = Some(Source::Param(*index)),
                Stmt::Let(id, op) => {
                    self.values[id.0 as usize] = Some(Source::Computed(self.operation(*op, self.type_of(*id))));
                }
                Stmt::Set(local, value) => {
                    let value = self.value(*value);
                    self.b.def_var(self.variable(local.0), value);
                }
                Stmt::Store { region, element, index, value } => self.store(*region, *element, *index, *value),
                Stmt::Touch { region, index, access } => self.touch(*access, *region, *index),
                Stmt::If { condition, then, otherwise } => self.branch(*condition, then, otherwise),
                Stmt::Loop(body) => self.repeat(body),
                Stmt::Break => {
                    let exit = self.exit();
                    self.b.ins().jump(exit, &[]);
                    return Flow::Left;
                }
                Stmt::Barrier | Stmt::SubgroupBarrier => {}
                Stmt::Fence => _ = self.b.ins().fence(),
                Stmt::Poll => self.poll(),
                Stmt::HostCall { function, arguments, results } => self.host_call(*function, arguments, results),
            }
        }
        Flow::Continues
    }

    fn operation(&mut self, op: Op, ty: Type) -> Value {
        match op {
            Op::Param(index) => {
                let params = self.field(types::I64, offset_of!(Frame, params));
                self.invariant(types::I32, params, 4 * index as usize)
            }
            Op::Builtin(Builtin::Lane) => self.b.ins().iconst(types::I32, 0),
            Op::Builtin(Builtin::Workgroup) => self.field(types::I32, offset_of!(Frame, workgroup)),
            Op::Builtin(Builtin::Workgroups) => self.field(types::I32, offset_of!(Frame, workgroups)),
            Op::Builtin(Builtin::Ticket) => self.ticket(),
            Op::Builtin(Builtin::Subgroup | Builtin::SubgroupLane) | Op::Subgroup(..) => {
                unreachable!("a verified CPU kernel has no subgroups")
            }
            Op::Get(local) => self.b.use_var(self.variable(local.0)),
            Op::Unary(op, a) => self.unary(op, a),
            Op::Binary(op, a, b) => self.binary(op, a, b),
            Op::Compare(op, a, b) => self.compare(op, a, b),
            Op::Convert(op, a) => self.convert(op, a, ty),
            Op::Select(condition, a, b) => self.select(condition, a, b),
            Op::Load { region, element, index } => self.load(region, element, index),
            Op::Atomic { op, region, index, operand } => self.atomic(op, region, index, operand),
            Op::Word(vector, index) => {
                let vector = self.value(vector);
                self.b.ins().extractlane(vector, index)
            }
            Op::LanesWithin { vector, lane, low, span } => self.lanes_within(vector, lane, low, span),
        }
    }

    fn branch(&mut self, condition: ValueId, then: &[Stmt], otherwise: &[Stmt]) {
        let condition = self.value(condition);
        let after = self.b.create_block();
        let arms = [then, otherwise].map(|arm| match arm {
            [] => (after, None),
            [Stmt::Break] => (self.exit(), None),
            _ => (self.b.create_block(), Some(arm)),
        });
        self.b.ins().brif(condition, arms[0].0, &[], arms[1].0, &[]);
        for (start, arm) in arms {
            let Some(arm) = arm else { continue };
            self.enter(start);
            if self.block(arm) == Flow::Continues {
                self.b.ins().jump(after, &[]);
            }
        }
        self.enter(after);
    }

    /// A loop that starts with a simple test runs it once before, and then at its end: one branch to a round.
    fn repeat(&mut self, body: &[Stmt]) {
        let (start, exit) = (self.b.create_block(), self.b.create_block());
        let test = leading_test(body);
        let outer_frame = self.frame;
        // Bases and parameters lifted above a sequence of loops would crowd each loop with those of all the others.
        if self.loop_has_siblings {
            self.frame = self.disguise(outer_frame);
        }
        let had_siblings = std::mem::replace(&mut self.loop_has_siblings, outermost_loops(body) > 1);
        self.exits.push(exit);
        self.continue_at(start, test);
        self.b.switch_to_block(start);
        let rest = test.map_or(body, |(steps, _)| {
            self.block(steps);
            &body[steps.len() + 1..]
        });
        if self.block(rest) == Flow::Continues {
            self.continue_at(start, test);
        }
        self.b.seal_block(start);
        self.exits.pop();
        (self.frame, self.loop_has_siblings) = (outer_frame, had_siblings);
        self.enter(exit);
    }

    /// The same `I64` at no cost, but Cranelift neither merges what is computed from it nor lifts that above here.
    fn disguise(&mut self, value: Value) -> Value {
        let twice = self.b.ins().iconcat(value, value);
        self.b.ins().isplit(twice).0
    }

    fn continue_at(&mut self, start: ir::Block, test: Option<(&[Stmt], ValueId)>) {
        let Some((steps, done)) = test else {
            self.b.ins().jump(start, &[]);
            return;
        };
        steps.iter().for_each(|step| self.keep_mask_whole(step));
        self.block(steps);
        let (done, exit) = (self.value(done), self.exit());
        let more = self.b.ins().icmp_imm_u(IntCC::Equal, done, 0);
        self.b.ins().brif(more, start, &[], exit, &[]);
    }

    /// In a loop over the set bits of a mask, x86 would compute `mask & (mask - 1)` a second time for the test.
    fn keep_mask_whole(&mut self, step: &Stmt) {
        let Stmt::Let(_, Op::Get(local)) = step else { return };
        let mask = self.b.use_var(self.variable(local.0));
        let dfg = &self.b.func.dfg;
        let is_and = dfg.value_def(mask).inst().is_some_and(|inst| dfg.insts[inst].opcode() == ir::Opcode::Band);
        let disguised = match dfg.value_type(mask) {
            types::I64 if is_and => self.disguise(mask),
            types::I32 if is_and => {
                let wide = self.b.ins().uextend(types::I64, mask);
                let wide = self.disguise(wide);
                self.b.ins().ireduce(types::I32, wide)
            }
            _ => return,
        };
        self.b.def_var(self.variable(local.0), disguised);
    }

    /// Goes on in a block whose predecessors are all known.
    pub(super) fn enter(&mut self, block: ir::Block) {
        self.b.switch_to_block(block);
        self.b.seal_block(block);
    }

    fn exit(&self) -> ir::Block {
        *self.exits.last().expect("a verified kernel breaks only in loops")
    }

    fn variable(&self, local: u32) -> Variable {
        self.variables[local as usize].expect("each local that is used has a variable")
    }

    fn host_call(&mut self, function: u32, arguments: &[ValueId], results: &[ValueId]) {
        self.poll();
        let slots = self.call_slots(arguments.len() + results.len());
        let offset = |slot: usize| 8 * slot as i32;
        for (slot, &argument) in arguments.iter().enumerate() {
            let argument = self.unsigned_i64(argument);
            self.b.ins().store(TRUSTED, argument, slots, offset(slot));
        }
        let zero = self.b.ins().iconst(types::I64, 0);
        for slot in arguments.len()..arguments.len() + results.len() {
            self.b.ins().store(TRUSTED, zero, slots, offset(slot));
        }
        let mut signature = Signature::new(self.b.func.signature.call_conv);
        signature.params.extend([types::I64, types::I32, types::I64, types::I32, types::I32].map(AbiParam::new));
        let signature = self.b.import_signature(signature);
        let callee = self.field(types::I64, offset_of!(Frame, call_host));
        let host = self.field(types::I64, offset_of!(Frame, host));
        let [function, inputs, outputs] = [function as usize, arguments.len(), results.len()]
            .map(|number| self.b.ins().iconst(types::I32, number as i64));
        self.b.ins().call_indirect(signature, callee, &[host, function, slots, inputs, outputs]);
        for (slot, &result) in (arguments.len()..).zip(results) {
            let ty = machine_type(self.type_of(result));
            self.values[result.0 as usize] =
                Some(Source::Computed(self.b.ins().load(ty, TRUSTED, slots, offset(slot))));
        }
    }

    /// The address of at least `count` 64-bit slots on the stack.
    fn call_slots(&mut self, count: usize) -> Value {
        let empty = StackSlotData::new(StackSlotKind::ExplicitSlot, 8, 3);
        let slot = *self.call_slots.get_or_insert_with(|| self.b.create_sized_stack_slot(empty));
        let size = &mut self.b.func.sized_stack_slots[slot].size;
        *size = (*size).max(8 * count as u32);
        self.b.ins().stack_addr(types::I64, slot, 0)
    }
}

/// The statements before a loop's first conditional break, and its condition, if they give the same when run twice.
fn leading_test(body: &[Stmt]) -> Option<(&[Stmt], ValueId)> {
    let repeatable =
        |stmt: &&Stmt| matches!(stmt, Stmt::Let(_, op) if !op.has_effect() && !matches!(op, Op::Load { .. }));
    let steps = body.iter().take(MAX_REPEATED_TEST).take_while(repeatable).count();
    match body.get(steps)? {
        Stmt::If { condition, then, otherwise } if then[..] == [Stmt::Break] && otherwise.is_empty() => {
            Some((&body[..steps], *condition))
        }
        _ => None,
    }
}

/// The number of loops in a block that are not inside another of them.
fn outermost_loops(block: &[Stmt]) -> usize {
    let within = |stmt: &Stmt| match stmt {
        Stmt::If { then, otherwise, .. } => outermost_loops(then) + outermost_loops(otherwise),
        _ => matches!(stmt, Stmt::Loop(_)).into(),
    };
    block.iter().map(within).sum()
}
