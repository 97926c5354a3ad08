//! The entry point of a bound kernel: its values, locals and control flow.

use naga::{Expression, Handle, Literal, Scalar, Span, Statement, TypeInner, VectorSize};
use yokedb_ir::kernel::{Block, Builtin, Collective, Kernel, Op, Stmt, Type, ValueId};
use yokedb_ir::{Error, GpuLimits, Result};

use super::memory::Memory;
use super::{BindingPlan, Exchange};

pub(super) type Expr = Handle<Expression>;

/// naga wants a place in source text for everything, and there is no text.
pub(super) const NOWHERE: Span = Span::UNDEFINED;

/// The arguments of every entry point, in order.
const BUILTINS: [(&str, naga::BuiltIn); 3] = [
    ("lane", naga::BuiltIn::LocalInvocationIndex),
    ("workgroup", naga::BuiltIn::WorkGroupId),
    ("workgroups", naga::BuiltIn::NumWorkGroups),
];

pub(super) fn module(
    kernel: &Kernel,
    plan: &BindingPlan,
    exchange: Exchange,
    limits: GpuLimits,
) -> Result<naga::Module> {
    let mut module = naga::Module::default();
    let mut function = naga::Function::default();
    let memory = Memory::declare(&mut module, &mut function, kernel, plan, limits);
    let values = vec![None; kernel.values.len()];
    let mut translator = Translator { kernel, exchange, module, function, memory, values, locals: Vec::new() };
    for (name, builtin) in BUILTINS {
        translator.argument(name, builtin);
    }
    translator.locals = kernel.locals.iter().map(|&ty| translator.local(ty)).collect::<Result<_>>()?;
    translator.statements(&kernel.body)?;

    let Translator { mut module, function, .. } = translator;
    module.entry_points.push(naga::EntryPoint {
        name: "run".into(),
        stage: naga::ShaderStage::Compute,
        early_depth_test: None,
        workgroup_size: [kernel.workgroup_size, 1, 1],
        workgroup_size_overrides: None,
        function,
        mesh_info: None,
        task_payload: None,
        incoming_ray_payload: None,
    });
    Ok(module)
}

/// Integers are unsigned in naga, and are reinterpreted around each signed operation.
pub(super) struct Translator<'a> {
    pub kernel: &'a Kernel,
    pub exchange: Exchange,
    pub module: naga::Module,
    /// Its body is the block being written.
    function: naga::Function,
    pub memory: Memory,
    values: Vec<Option<Expr>>,
    locals: Vec<Expr>,
}

impl Translator<'_> {
    /// The position of an argument, which is declared at its first use.
    fn argument(&mut self, name: &str, builtin: naga::BuiltIn) -> u32 {
        let binding = Some(naga::Binding::BuiltIn(builtin));
        let known = self.function.arguments.iter().position(|argument| argument.binding == binding);
        known.unwrap_or_else(|| {
            let inner = match builtin {
                naga::BuiltIn::WorkGroupId | naga::BuiltIn::NumWorkGroups => {
                    TypeInner::Vector { size: VectorSize::Tri, scalar: Scalar::U32 }
                }
                _ => TypeInner::Scalar(Scalar::U32),
            };
            let ty = intern(&mut self.module, inner);
            self.function.arguments.push(naga::FunctionArgument { name: Some(name.into()), ty, binding });
            self.function.arguments.len() - 1
        }) as u32
    }

    fn statements(&mut self, block: &Block) -> Result<()> {
        block.iter().try_for_each(|stmt| self.statement(stmt))
    }

    fn statement(&mut self, stmt: &Stmt) -> Result<()> {
        match *stmt {
            Stmt::Let(value, op) => {
                let expr = self.operation(self.type_of(value), op)?;
                self.values[value.0 as usize] = Some(expr);
                // The text writers nest unnamed expressions without bound, deeper than compilers accept.
                if !self.function.expressions[expr].needs_pre_emit() {
                    self.function.named_expressions.entry(expr).or_insert_with(|| format!("v{}", value.0));
                }
            }
            Stmt::Set(local, value) => {
                let value = self.value(value)?;
                self.push(Statement::Store { pointer: self.locals[local.0 as usize], value });
            }
            Stmt::Store { region, element, index, value } => {
                let (pointer, value) = (self.pointer(region, element, index)?, self.value(value)?);
                self.push(Statement::Store { pointer, value });
            }
            Stmt::If { condition, ref then, ref otherwise } => {
                let condition = self.value(condition)?;
                let accept = self.block(|this| this.statements(then))?;
                let reject = self.block(|this| this.statements(otherwise))?;
                self.push(Statement::If { condition, accept, reject });
            }
            Stmt::Loop(ref body) => self.repeat(|this| this.statements(body))?,
            Stmt::Break => self.push(Statement::Break),
            Stmt::Barrier => self.push(Statement::ControlBarrier(naga::Barrier::WORK_GROUP)),
            Stmt::SubgroupBarrier => self.push(Statement::ControlBarrier(naga::Barrier::SUB_GROUP)),
            Stmt::Fence => self.push(Statement::MemoryBarrier(naga::Barrier::STORAGE)),
            Stmt::Poll => {}
            Stmt::Touch { .. } | Stmt::HostCall { .. } => return Err(self.illegal(stmt)),
        }
        Ok(())
    }

    fn operation(&mut self, ty: Type, op: Op) -> Result<Expr> {
        Ok(match op {
            Op::Param(index) => self.param(index),
            Op::Builtin(Builtin::Lane) => self.emit(Expression::FunctionArgument(0)),
            Op::Builtin(builtin @ (Builtin::Workgroup | Builtin::Workgroups)) => {
                let base = self.emit(Expression::FunctionArgument(if builtin == Builtin::Workgroup { 1 } else { 2 }));
                self.emit(Expression::AccessIndex { base, index: 0 })
            }
            Op::Builtin(Builtin::Subgroup) => {
                let position = self.argument("subgroup", naga::BuiltIn::SubgroupId);
                self.emit(Expression::FunctionArgument(position))
            }
            Op::Builtin(Builtin::SubgroupLane) => {
                let position = self.argument("subgroup_lane", naga::BuiltIn::SubgroupInvocationId);
                self.emit(Expression::FunctionArgument(position))
            }
            Op::Subgroup(op, a) => self.collective(op, a)?,
            Op::Get(local) => self.emit(Expression::Load { pointer: self.locals[local.0 as usize] }),
            Op::Unary(op, a) => self.unary(op, a)?,
            Op::Binary(op, a, b) => self.binary(op, a, b)?,
            Op::Compare(op, a, b) => self.compare(op, a, b)?,
            Op::Convert(op, a) => self.convert(op, a, ty)?,
            Op::Select(condition, then, otherwise) => {
                let (condition, accept, reject) = (self.value(condition)?, self.value(then)?, self.value(otherwise)?);
                self.emit(Expression::Select { condition, accept, reject })
            }
            Op::Load { region, element, index } => {
                let pointer = self.pointer(region, element, index)?;
                self.emit(Expression::Load { pointer })
            }
            Op::Atomic { op, region, index, operand } => self.atomic(op, region, index, operand)?,
            Op::Word(vector, word) => {
                let base = self.value(vector)?;
                self.emit(Expression::AccessIndex { base, index: word.into() })
            }
            Op::Builtin(Builtin::Ticket) | Op::LanesWithin { .. } => return Err(self.illegal(op)),
        })
    }

    fn collective(&mut self, op: Collective, operand: ValueId) -> Result<Expr> {
        let argument = self.value(operand)?;
        Ok(match op {
            Collective::Ballot => {
                let result = self.function.expressions.append(Expression::SubgroupBallotResult, NOWHERE);
                self.push(Statement::SubgroupBallot { result, predicate: Some(argument) });
                self.emit(Expression::AccessIndex { base: result, index: 0 })
            }
            Collective::SumBefore => {
                let ty = intern(&mut self.module, TypeInner::Scalar(Scalar::U32));
                let result = self.function.expressions.append(Expression::SubgroupOperationResult { ty }, NOWHERE);
                let (op, collective_op) = (naga::SubgroupOperation::Add, naga::CollectiveOperation::ExclusiveScan);
                self.push(Statement::SubgroupCollectiveOperation { op, collective_op, argument, result });
                result
            }
        })
    }

    pub fn value(&mut self, value: ValueId) -> Result<Expr> {
        match self.constant_of(value) {
            Some(bits) => self.constant(self.type_of(value), bits),
            None => self.values[value.0 as usize].ok_or_else(|| self.illegal(value)),
        }
    }

    pub fn constant(&mut self, ty: Type, bits: u128) -> Result<Expr> {
        let literal = match ty {
            Type::Bool => Literal::Bool(bits != 0),
            Type::I32 => Literal::U32(bits as u32),
            Type::I64 | Type::F64 => Literal::U64(bits as u64),
            Type::I128 | Type::F32 | Type::V128 => return Err(self.illegal(ty)),
        };
        let literal = self.emit(Expression::Literal(literal));
        // A float literal cannot be infinite or NaN.
        Ok(if ty == Type::F64 { self.bitcast(literal, Scalar::F64) } else { literal })
    }

    pub fn word(&mut self, value: u32) -> Expr {
        self.emit(Expression::Literal(Literal::U32(value)))
    }

    pub fn type_of(&self, value: ValueId) -> Type {
        self.kernel.values[value.0 as usize].ty
    }

    pub fn constant_of(&self, value: ValueId) -> Option<u128> {
        self.kernel.values[value.0 as usize].constant
    }

    pub fn scalar(&self, ty: Type) -> Result<Scalar> {
        match ty {
            Type::Bool => Ok(Scalar::BOOL),
            Type::I32 => Ok(Scalar::U32),
            Type::I64 => Ok(Scalar::U64),
            Type::F64 => Ok(Scalar::F64),
            Type::I128 | Type::F32 | Type::V128 => Err(self.illegal(ty)),
        }
    }

    /// A pointer to a new variable.
    pub fn local(&mut self, ty: Type) -> Result<Expr> {
        let inner = if ty == Type::V128 { four_words() } else { TypeInner::Scalar(self.scalar(ty)?) };
        let name = Some(format!("local{}", self.function.local_variables.len()));
        let variable = naga::LocalVariable { name, ty: intern(&mut self.module, inner), init: None };
        let variable = self.function.local_variables.append(variable, NOWHERE);
        Ok(self.emit(Expression::LocalVariable(variable)))
    }

    pub fn repeat(&mut self, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let body = self.block(body)?;
        self.push(Statement::Loop { body, continuing: naga::Block::new(), break_if: None });
        Ok(())
    }

    fn block(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<naga::Block> {
        let outer = std::mem::take(&mut self.function.body);
        write(self)?;
        Ok(std::mem::replace(&mut self.function.body, outer))
    }

    /// Appends an expression, and evaluates it here unless naga does that elsewhere.
    pub fn emit(&mut self, expression: Expression) -> Expr {
        let evaluated_here = !expression.needs_pre_emit() && !matches!(expression, Expression::AtomicResult { .. });
        let expr = self.function.expressions.append(expression, NOWHERE);
        if evaluated_here {
            self.push(Statement::Emit(naga::Range::new_from_bounds(expr, expr)));
        }
        expr
    }

    pub fn push(&mut self, statement: Statement) {
        self.function.body.push(statement, NOWHERE);
    }

    pub fn illegal(&self, what: impl std::fmt::Debug) -> Error {
        Error::internal(format!("kernel {} is not legal for a GPU: it has {what:?}", self.kernel.name))
    }
}

pub(super) fn intern(module: &mut naga::Module, inner: TypeInner) -> Handle<naga::Type> {
    module.types.insert(naga::Type { name: None, inner }, NOWHERE)
}

pub(super) fn four_words() -> TypeInner {
    TypeInner::Vector { size: VectorSize::Quad, scalar: Scalar::U32 }
}
