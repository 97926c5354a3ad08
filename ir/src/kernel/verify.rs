//! Checks a kernel against the rules that the IR's definitions state.

use super::print::Printer;
use super::{
    Access, Atomic, Binary, Builtin, Collective, Compare, Convert, Element, Kernel, LocalId, Op, RegionId, Space, Stmt,
    Type, Unary, ValueId,
};
use crate::{Device, Error, Result};

/// The rule that is broken.
type Checked<T = ()> = Result<T, &'static str>;

impl Kernel {
    /// Gives an internal error that names the first faulty statement.
    pub fn verify(&self, device: Device) -> Result<()> {
        let states = self.values.iter().map(|value| value.constant.map_or(State::Undefined, |_| State::Visible));
        let mut verifier = Verifier {
            kernel: self,
            device,
            states: states.collect(),
            was_set: vec![false; self.locals.len()],
            loops: 0,
            current: None,
        };
        verifier.declarations().and_then(|()| verifier.block(&self.body)).map_err(|fault| {
            let Some(stmt) = verifier.current else {
                return Error::internal(format!("kernel {:?} is malformed: {fault}", self.name));
            };
            let text = Printer::new(self).heading(stmt);
            Error::internal(format!("kernel {:?} is malformed at `{text}`{}: {fault}", self.name, verifier.types(stmt)))
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    OutOfScope,
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    device: Device,
    states: Vec<State>,
    /// Whether an earlier statement sets each local, on any path.
    was_set: Vec<bool>,
    loops: u32,
    current: Option<&'a Stmt>,
}

impl<'a> Verifier<'a> {
    fn declarations(&self) -> Checked {
        let kernel = self.kernel;
        require(kernel.workgroup_size > 0, "the workgroup is empty")?;
        require(self.device == Device::Gpu || kernel.workgroup_size == 1, "a CPU workgroup has one invocation")?;
        require(!kernel.locals.contains(&Type::V128), "a local is a vector")?;
        for value in &kernel.values {
            let fits = |bits| value.ty != Type::V128 && value.ty.wrap(bits) == bits;
            require(value.constant.is_none_or(fits), "a constant does not fit its type")?;
        }
        Ok(())
    }

    fn block(&mut self, block: &'a [Stmt]) -> Checked {
        for (position, stmt) in block.iter().enumerate() {
            self.current = Some(stmt);
            match stmt {
                Stmt::If { condition, then, otherwise } => {
                    self.expect(*condition, Type::Bool)?;
                    self.block(then)?;
                    self.block(otherwise)?;
                }
                Stmt::Loop(body) => {
                    self.loops += 1;
                    self.block(body)?;
                    self.loops -= 1;
                }
                Stmt::Break => {
                    require(self.loops > 0, "it is outside every loop")?;
                    require(position + 1 == block.len(), "it does not end its block")?;
                }
                Stmt::Barrier | Stmt::Fence | Stmt::Poll => {}
                Stmt::SubgroupBarrier => self.gpu_only(true)?,
                Stmt::Let(value, op) => {
                    let ty = self.kernel.values.get(value.0 as usize).ok_or("no such value")?.ty;
                    require(self.operation(*op, ty)?, "the types do not suit the operation")?;
                    self.define(*value)?;
                }
                Stmt::Set(local, value) => {
                    self.expect(*value, self.local(*local)?)?;
                    self.was_set[local.0 as usize] = true;
                }
                Stmt::Store { region, element, index, value } => self.store(*region, *element, *index, *value)?,
                Stmt::Touch { region, index, .. } => self.access(*region, *index, Access::Read)?,
                Stmt::HostCall { arguments, results, .. } => self.host_call(arguments, results)?,
            }
        }
        for stmt in block {
            let defined = match stmt {
                Stmt::Let(value, _) => std::slice::from_ref(value),
                Stmt::HostCall { results, .. } => results,
                _ => &[],
            };
            defined.iter().for_each(|value| self.states[value.0 as usize] = State::OutOfScope);
        }
        Ok(())
    }

    /// Whether `op` can give a `ty` from its operands.
    fn operation(&self, op: Op, ty: Type) -> Checked<bool> {
        Ok(match op {
            Op::Param(index) => {
                require(index < self.kernel.params, "no such parameter")?;
                ty == Type::I32
            }
            Op::Builtin(builtin) => {
                self.cpu_only(builtin == Builtin::Ticket)?;
                self.gpu_only(matches!(builtin, Builtin::Subgroup | Builtin::SubgroupLane))?;
                ty == Type::I32
            }
            Op::Get(local) => {
                let declared = self.local(local)?;
                // In a loop, a later statement may have set it on an earlier round.
                require(self.was_set[local.0 as usize] || self.loops > 0, "the local is not set yet")?;
                ty == declared
            }
            Op::Unary(op, a) => self.value(a)? == ty && unary_takes(op, ty),
            Op::Binary(op, a, b) => {
                let shifts = matches!(op, Binary::Shl | Binary::ShrSigned | Binary::ShrUnsigned);
                self.value(a)? == ty && self.value(b)? == if shifts { Type::I32 } else { ty } && binary_takes(op, ty)
            }
            Op::Compare(op, a, b) => {
                ty == Type::Bool && self.value(a)? == self.value(b)? && compare_takes(op, self.value(a)?)
            }
            Op::Convert(op, a) => converts(op, self.value(a)?, ty),
            Op::Select(condition, a, b) => {
                self.value(condition)? == Type::Bool && self.value(a)? == ty && self.value(b)? == ty && ty != Type::V128
            }
            Op::Load { region, element, index } => {
                self.access(region, index, Access::Read)?;
                let declared = self.kernel.regions[region.0 as usize];
                let constant = declared.space == Space::Global && declared.access == Access::Read;
                require(element != Element::V128 || constant, "vectors come only from read-only global regions")?;
                ty == element.ty()
            }
            Op::Atomic { op, region, index, operand } => {
                self.access(region, index, Access::Atomic)?;
                self.cpu_only(ty == Type::I64)?;
                if let Atomic::CompareExchange(expected) = op {
                    self.expect(expected, ty)?;
                }
                self.value(operand)? == ty && is_register(ty)
            }
            Op::Subgroup(op, a) => {
                self.gpu_only(true)?;
                ty == Type::I32 && self.value(a)? == if op == Collective::Ballot { Type::Bool } else { ty }
            }
            Op::Word(vector, index) => self.value(vector)? == Type::V128 && index < 4 && ty == Type::I32,
            Op::LanesWithin { vector, lane, low, span } => {
                let types = [self.value(vector)?, self.value(low)?, self.value(span)?];
                types == [Type::V128, Type::I32, Type::I32] && lane.ty() == Type::I32 && ty == Type::I32
            }
        })
    }

    fn store(&self, region: RegionId, element: Element, index: ValueId, value: ValueId) -> Checked {
        require(element != Element::V128, "vectors are only loaded")?;
        self.cpu_only(element.bytes() < 4)?;
        self.access(region, index, Access::Write)?;
        self.expect(value, element.ty())
    }

    fn host_call(&mut self, arguments: &[ValueId], results: &[ValueId]) -> Checked {
        self.cpu_only(true)?;
        arguments.iter().try_for_each(|&argument| self.value(argument).map(drop))?;
        results.iter().try_for_each(|&result| self.define(result))?;
        let passable = |value: &ValueId| is_register(self.kernel.values[value.0 as usize].ty);
        require(arguments.iter().chain(results).all(passable), "a host function takes and gives only i32 and i64")
    }

    fn access(&self, region: RegionId, index: ValueId, access: Access) -> Checked {
        let region = self.kernel.regions.get(region.0 as usize).ok_or("no such region")?;
        require(access <= region.access, "the region does not allow this access")?;
        require(is_register(self.value(index)?), "an index is an i32 or an i64")
    }

    fn define(&mut self, value: ValueId) -> Checked {
        let state = self.states.get_mut(value.0 as usize).ok_or("no such value")?;
        require(std::mem::replace(state, State::Visible) == State::Undefined, "the value is defined twice")
    }

    fn value(&self, value: ValueId) -> Checked<Type> {
        match self.states.get(value.0 as usize) {
            Some(State::Visible) => Ok(self.kernel.values[value.0 as usize].ty),
            Some(State::OutOfScope) => Err("an operand was defined in a block that has ended"),
            Some(State::Undefined) | None => Err("an operand is not defined"),
        }
    }

    fn expect(&self, value: ValueId, ty: Type) -> Checked {
        require(self.value(value)? == ty, "an operand has the wrong type")
    }

    fn local(&self, local: LocalId) -> Checked<Type> {
        self.kernel.locals.get(local.0 as usize).copied().ok_or("no such local")
    }

    fn cpu_only(&self, applies: bool) -> Checked {
        require(!applies || self.device == Device::Cpu, "only the CPU can do this")
    }

    fn gpu_only(&self, applies: bool) -> Checked {
        require(!applies || self.device == Device::Gpu, "only a GPU has subgroups")
    }

    /// The types of a statement's operands, which its text does not show.
    fn types(&self, stmt: &Stmt) -> String {
        let operands = match stmt {
            Stmt::Let(_, op) => op.operands().collect(),
            Stmt::Set(_, value) | Stmt::If { condition: value, .. } => vec![*value],
            Stmt::Store { index, value, .. } => vec![*index, *value],
            _ => Vec::new(),
        };
        let known = operands.iter().filter_map(|value| self.kernel.values.get(value.0 as usize));
        let types: Vec<String> = known.map(|value| value.ty.to_string()).collect();
        if types.is_empty() { String::new() } else { format!(" of {}", types.join(", ")) }
    }
}

fn require(holds: bool, fault: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(fault) }
}

fn is_register(ty: Type) -> bool {
    matches!(ty, Type::I32 | Type::I64)
}

fn unary_takes(op: Unary, ty: Type) -> bool {
    match op {
        Unary::Not => ty.is_int() || ty == Type::Bool,
        Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros => ty.is_int(),
        Unary::Floor | Unary::Nearest | Unary::Sqrt => ty.is_float(),
    }
}

fn binary_takes(op: Binary, ty: Type) -> bool {
    match op {
        Binary::Add | Binary::Sub | Binary::Mul | Binary::Div => ty.is_int() || ty.is_float(),
        Binary::MulHigh => is_register(ty),
        Binary::And | Binary::Or | Binary::Xor => ty.is_int() || ty == Type::Bool,
        Binary::DivUnsigned | Binary::Rem | Binary::RemUnsigned => ty.is_int(),
        Binary::Shl | Binary::ShrSigned | Binary::ShrUnsigned => ty.is_int(),
    }
}

fn compare_takes(op: Compare, ty: Type) -> bool {
    match op {
        Compare::Eq | Compare::Ne => ty != Type::V128,
        Compare::Lt | Compare::Le => ty.is_int() || ty.is_float(),
        Compare::LtUnsigned | Compare::LeUnsigned => ty.is_int(),
    }
}

fn converts(op: Convert, from: Type, to: Type) -> bool {
    match op {
        Convert::ZeroExtend => (from.is_int() || from == Type::Bool) && to.is_int() && from.bits() < to.bits(),
        Convert::SignExtend => from.is_int() && to.is_int() && from.bits() < to.bits(),
        Convert::Truncate => from.is_int() && to.is_int() && from.bits() > to.bits(),
        Convert::IntToFloat => from.is_int() && to.is_float(),
        Convert::FloatToInt => from.is_float() && to.is_int(),
        Convert::FloatResize => from.is_float() && to.is_float() && from != to,
        Convert::Bitcast => from.bits() == to.bits() && from.is_float() != to.is_float(),
    }
}
