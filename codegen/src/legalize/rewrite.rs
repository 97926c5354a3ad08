//! Copies a kernel through a builder, folding as it goes, while a rule replaces operations and types.

use std::cell::Cell;

use yokedb_ir::kernel::{Access, Atomic, Builder, Element, Kernel, Op, RegionId, Stmt, Type, Val, ValueId, Var};

/// What stands for a value or a local: one thing, or two halves.
#[derive(Clone, Copy)]
pub(super) struct Parts<T = Val> {
    pub low: T,
    pub high: Option<T>,
}

impl<T> Parts<T> {
    fn map<U>(self, mut change: impl FnMut(T) -> U) -> Parts<U> {
        Parts { low: change(self.low), high: self.high.map(change) }
    }

    fn into_iter(self) -> impl Iterator<Item = T> {
        [self.low].into_iter().chain(self.high)
    }
}

impl<T> From<T> for Parts<T> {
    fn from(low: T) -> Self {
        Self { low, high: None }
    }
}

/// Its methods get the old kernel's ids and types.
pub(super) trait Rule {
    /// The types that stand for `ty`. Two halves have 64 bits each.
    fn represent(&self, ty: Type) -> Parts<Type> {
        ty.into()
    }

    /// Gives `None` to keep the operation.
    fn operation(&self, r: &Rewriter<'_>, op: Op, ty: Type) -> Option<Parts>;

    fn store(&self, k: &Builder, region: RegionId, element: Element, index: Val, value: Val) {
        k.store(region, element, index, value);
    }

    fn touch(&self, k: &Builder, access: Access, region: RegionId, index: Val) {
        k.touch_for(access, region, index);
    }
}

/// Appends the body of `source` to what `k` has, which must have started as [`Builder::rewriting`] it.
pub(super) fn rewrite(source: &Kernel, k: Builder, rule: &dyn Rule) -> Kernel {
    let locals = source.locals.iter().map(|&ty| rule.represent(ty).map(|ty| k.local(ty))).collect();
    Rewriter { k: &k, source, rule, values: vec![Cell::new(None); source.values.len()], locals }.block(&source.body);
    k.finish().0
}

pub(super) struct Rewriter<'a> {
    pub k: &'a Builder,
    source: &'a Kernel,
    rule: &'a dyn Rule,
    values: Vec<Cell<Option<Parts>>>,
    locals: Vec<Parts<Var>>,
}

impl Rewriter<'_> {
    /// An old value's type in the old kernel.
    pub(super) fn type_of(&self, id: ValueId) -> Type {
        self.source.values[id.0 as usize].ty
    }

    pub(super) fn parts(&self, id: ValueId) -> Parts {
        let Some(bits) = self.source.values[id.0 as usize].constant else {
            return self.values[id.0 as usize].get().expect("a verified kernel defines each value before its uses");
        };
        let Parts { low, high } = self.rule.represent(self.type_of(id));
        Parts { low: self.k.constant(low, bits), high: high.map(|ty| self.k.constant(ty, bits >> 64)) }
    }

    /// What stands for an old value that has one part.
    pub(super) fn value(&self, id: ValueId) -> Val {
        self.parts(id).low
    }

    fn block(&self, block: &[Stmt]) {
        for stmt in block {
            match stmt {
                Stmt::If { condition, then, otherwise } => {
                    self.k.if_else(self.value(*condition), || self.block(then), || self.block(otherwise));
                }
                Stmt::Loop(body) => self.k.loop_(|| self.block(body)),
                Stmt::Break => self.k.break_(),
                Stmt::Barrier => self.k.barrier(),
                Stmt::SubgroupBarrier => self.k.subgroup_barrier(),
                Stmt::Fence => self.k.fence(),
                Stmt::Poll => self.k.poll(),
                Stmt::Let(id, op) => self.define(*id, *op),
                Stmt::Set(local, value) => self.set(self.locals[local.0 as usize], *value),
                Stmt::Store { region, element, index, value } => {
                    self.rule.store(self.k, *region, *element, self.value(*index), self.value(*value));
                }
                Stmt::Touch { region, index, access } => self.rule.touch(self.k, *access, *region, self.value(*index)),
                Stmt::HostCall { function, arguments, results } => self.host_call(*function, arguments, results),
            }
        }
    }

    fn define(&self, id: ValueId, op: Op) {
        let ty = self.type_of(id);
        let parts = self.rule.operation(self, op, ty).unwrap_or_else(|| self.keep(op, ty));
        self.values[id.0 as usize].set(Some(parts));
    }

    fn set(&self, local: Parts<Var>, value: ValueId) {
        local.into_iter().zip(self.parts(value).into_iter()).for_each(|(var, part)| self.k.set(var, part));
    }

    fn host_call(&self, function: u32, arguments: &[ValueId], results: &[ValueId]) {
        let arguments: Vec<Val> = arguments.iter().map(|&id| self.value(id)).collect();
        let types: Vec<Type> = results.iter().map(|&id| self.type_of(id)).collect();
        for (id, result) in results.iter().zip(self.k.call_host_function(function, &arguments, &types)) {
            self.values[id.0 as usize].set(Some(result.into()));
        }
    }

    fn keep(&self, op: Op, ty: Type) -> Parts {
        let (k, value) = (self.k, |id| self.value(id));
        Parts::from(match op {
            Op::Get(local) => return self.locals[local.0 as usize].map(|var| k.get(var)),
            Op::Select(condition, a, b) => {
                let (a, b, select) = (self.parts(a), self.parts(b), |(a, b)| k.select(value(condition), a, b));
                return Parts { low: (a.low, b.low), high: a.high.zip(b.high) }.map(select);
            }
            Op::Param(_) | Op::Builtin(_) => k.define(ty, op),
            Op::Unary(op, a) => k.unary(op, value(a)),
            Op::Binary(op, a, b) => k.binary(op, value(a), value(b)),
            Op::Compare(op, a, b) => k.compare(op, value(a), value(b)),
            Op::Convert(op, a) => k.convert(op, value(a), ty),
            Op::Load { region, element, index } => k.load(region, element, value(index)),
            Op::Atomic { op, region, index, operand } => self.atomic(op, region, value(index), operand),
            Op::Subgroup(op, a) => k.subgroup(op, value(a)),
            Op::Word(vector, index) => k.word(value(vector), index.into()),
            Op::LanesWithin { vector, lane, low, span } => k.lanes_within(value(vector), lane, value(low), value(span)),
        })
    }

    /// An old atomic operation at a new index.
    pub(super) fn atomic(&self, op: Atomic, region: RegionId, index: Val, operand: ValueId) -> Val {
        match op {
            Atomic::CompareExchange(expected) => {
                self.k.compare_exchange(region, index, self.value(expected), self.value(operand))
            }
            Atomic::Add | Atomic::Or | Atomic::Max => self.k.atomic(op, region, index, self.value(operand)),
        }
    }
}
