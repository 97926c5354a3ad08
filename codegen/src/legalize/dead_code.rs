//! Removes the pure operations, loads, assignments and branches that no effect depends on. Loops all stay.

use yokedb_ir::kernel::{Block, Kernel, Op, Stmt};

pub(super) fn remove(kernel: &mut Kernel) {
    let first_local = kernel.values.len();
    let needs = vec![Vec::new(); first_local + kernel.locals.len() + 1];
    let mut graph = Graph { root: needs.len() - 1, needs, first_local };
    graph.block(&kernel.body, graph.root);
    let sweep = Sweep { live: graph.reachable(), first_local };
    sweep.block(&mut kernel.body);
}

/// Its nodes are the values, then the locals, then the kernel itself, then the branches.
struct Graph {
    needs: Vec<Vec<usize>>,
    first_local: usize,
    root: usize,
}

impl Graph {
    /// `guard` is the innermost branch around the block. A value needs no edge to it: its users are inside too.
    fn block(&mut self, block: &[Stmt], guard: usize) {
        for stmt in block {
            match stmt {
                Stmt::Let(id, op) => {
                    let needs = &mut self.needs[id.0 as usize];
                    needs.extend(op.operands().map(|operand| operand.0 as usize));
                    if let Op::Get(local) = op {
                        needs.push(self.first_local + local.0 as usize);
                    }
                    if op.has_effect() {
                        self.effect(guard, [id.0]);
                    }
                }
                Stmt::Set(local, value) => {
                    self.needs[self.first_local + local.0 as usize].extend([value.0 as usize, guard]);
                }
                Stmt::Store { index, value, .. } => self.effect(guard, [index.0, value.0]),
                Stmt::Touch { index, .. } => self.effect(guard, [index.0]),
                Stmt::HostCall { arguments, .. } => self.effect(guard, arguments.iter().map(|argument| argument.0)),
                Stmt::Break | Stmt::Barrier | Stmt::SubgroupBarrier | Stmt::Fence | Stmt::Poll => {
                    self.effect(guard, [])
                }
                Stmt::If { condition, then, otherwise } => {
                    let branch = self.needs.len();
                    self.needs.push(vec![condition.0 as usize, guard]);
                    self.block(then, branch);
                    self.block(otherwise, branch);
                }
                Stmt::Loop(body) => {
                    self.effect(guard, []);
                    self.block(body, guard);
                }
            }
        }
    }

    fn effect(&mut self, guard: usize, values: impl IntoIterator<Item = u32>) {
        self.needs[self.root].extend(values.into_iter().map(|value| value as usize).chain([guard]));
    }

    fn reachable(&self) -> Vec<bool> {
        let (mut live, mut pending) = (vec![false; self.needs.len()], vec![self.root]);
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut live[node], true) {
                pending.extend(&self.needs[node]);
            }
        }
        live
    }
}

struct Sweep {
    live: Vec<bool>,
    first_local: usize,
}

impl Sweep {
    fn block(&self, block: &mut Block) {
        block.retain_mut(|stmt| match stmt {
            Stmt::Let(id, _) => self.live[id.0 as usize],
            Stmt::Set(local, _) => self.live[self.first_local + local.0 as usize],
            Stmt::If { then, otherwise, .. } => {
                self.block(then);
                self.block(otherwise);
                !then.is_empty() || !otherwise.is_empty()
            }
            Stmt::Loop(body) => {
                self.block(body);
                true
            }
            Stmt::Store { .. } | Stmt::Touch { .. } | Stmt::HostCall { .. } => true,
            Stmt::Break | Stmt::Barrier | Stmt::SubgroupBarrier | Stmt::Fence | Stmt::Poll => true,
        });
    }
}
