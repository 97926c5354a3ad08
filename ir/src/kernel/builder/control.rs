//! Branches, loops and calls. Each closure writes one block; what it returns must not be a value defined there.

use super::{Builder, Operand, Val};
use crate::kernel::{Collective, Op, Stmt, Type, ValueDef};
use crate::program::HostFunction;

impl Builder {
    /// A body under a constant false is not built at all.
    pub fn if_(&self, condition: Val, then: impl FnOnce()) {
        self.if_else(condition, then, || {});
    }

    pub fn if_else(&self, condition: Val, then: impl FnOnce(), otherwise: impl FnOnce()) {
        match self.as_constant(condition) {
            Some(0) => otherwise(),
            Some(_) => then(),
            None => {
                let (then, otherwise) = (self.block(then).0, self.block(otherwise).0);
                if !then.is_empty() || !otherwise.is_empty() {
                    self.push(Stmt::If { condition: condition.id, then, otherwise });
                }
            }
        }
    }

    /// The values of whichever branch is taken. Unlike `select`, the other branch does not run.
    pub fn choose<const N: usize>(
        &self,
        condition: Val,
        then: impl FnOnce() -> [Val; N],
        otherwise: impl FnOnce() -> [Val; N],
    ) -> [Val; N] {
        match self.as_constant(condition) {
            Some(0) => otherwise(),
            Some(_) => then(),
            None => {
                let (then, vars) = self.block(|| then().map(|value| self.var(value)));
                let (otherwise, ()) =
                    self.block(|| vars.iter().zip(otherwise()).for_each(|(&var, value)| self.set(var, value)));
                self.push(Stmt::If { condition: condition.id, then, otherwise });
                vars.map(|var| self.get(var))
            }
        }
    }

    /// Repeats `body` until it breaks.
    pub fn loop_<T>(&self, body: impl FnOnce() -> T) -> T {
        let (block, result) = self.block(body);
        self.push(Stmt::Loop(block));
        result
    }

    pub fn break_(&self) {
        self.push(Stmt::Break);
    }

    pub fn break_if(&self, condition: Val) {
        self.if_(condition, || self.break_());
    }

    pub fn while_<T>(&self, condition: impl FnOnce() -> Val, body: impl FnOnce() -> T) -> T {
        self.loop_(|| {
            self.break_if(self.not(condition()));
            body()
        })
    }

    /// Counts from `start` to below `end`, unsigned. The bounds are read once; `end + step` must not wrap.
    pub fn for_<T>(
        &self,
        start: impl Operand,
        end: impl Operand,
        step: impl Operand,
        body: impl FnOnce(Val) -> T,
    ) -> T {
        let (start, end) = self.pair(start, end);
        let step = step.to_val(self, start.ty);
        let counter = self.var(start);
        self.loop_(|| {
            let current = self.get(counter);
            self.break_if(self.le_unsigned(end, current));
            let result = body(current);
            self.set(counter, self.add(current, step));
            result
        })
    }

    pub fn barrier(&self) {
        if self.workgroup_size() > 1 {
            self.push(Stmt::Barrier);
        }
    }

    pub fn subgroup_barrier(&self) {
        self.push(Stmt::SubgroupBarrier);
    }

    pub fn fence(&self) {
        self.push(Stmt::Fence);
    }

    pub fn poll(&self) {
        self.push(Stmt::Poll);
    }

    pub fn subgroup(&self, op: Collective, value: Val) -> Val {
        self.define(Type::I32, Op::Subgroup(op, value.id))
    }

    pub fn host_call(&self, function: HostFunction, arguments: &[Val], results: &[Type]) -> Vec<Val> {
        let index = self.0.borrow().arguments.host_functions.len() as u32;
        self.0.borrow_mut().arguments.host_functions.push(function);
        self.call_host_function(index, arguments, results)
    }

    /// Calls a host function that the dispatch already has.
    pub fn call_host_function(&self, function: u32, arguments: &[Val], results: &[Type]) -> Vec<Val> {
        let results: Vec<Val> = results.iter().map(|&ty| self.declare(ValueDef { ty, constant: None })).collect();
        let ids = |values: &[Val]| values.iter().map(|value| value.id).collect();
        self.push(Stmt::HostCall { function, arguments: ids(arguments), results: ids(&results) });
        results
    }
}
