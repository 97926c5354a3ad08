//! A kernel as text. Values and locals are numbered by appearance, and constants stand where they are used.
//!
//! It prints faulty kernels too, since that is when people need it most.

use std::collections::HashMap;
use std::fmt::{self, Debug, Display, Formatter};

use super::{Atomic, Element, Kernel, LocalId, Op, RegionId, Space, Stmt, Type, ValueDef, ValueId};

/// Deeper blocks are indented no further, so that the text stays proportional to the kernel.
const MAX_INDENT: usize = 40;

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = self.name.escape_debug();
        writeln!(f, "kernel {name} (workgroup size {}, {} params)", self.workgroup_size, self.params)?;
        for (index, region) in self.regions.iter().enumerate() {
            let access = snake_case(region.access);
            match region.space {
                Space::Global => writeln!(f, "  r{index}: global {access}")?,
                Space::Workgroup { words } => writeln!(f, "  r{index}: workgroup {access}, {words} words")?,
            }
        }
        Printer::new(self).block(f, &self.body, 1)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&snake_case(self))
    }
}

pub(super) struct Printer<'a> {
    kernel: &'a Kernel,
    values: HashMap<ValueId, usize>,
    locals: HashMap<LocalId, usize>,
}

impl<'a> Printer<'a> {
    pub(super) fn new(kernel: &'a Kernel) -> Self {
        Self { kernel, values: HashMap::new(), locals: HashMap::new() }
    }

    fn block(&mut self, f: &mut Formatter<'_>, block: &[Stmt], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth.min(MAX_INDENT));
        for stmt in block {
            write!(f, "{indent}{}", self.heading(stmt))?;
            match stmt {
                Stmt::If { then, otherwise, .. } if then[..] == [Stmt::Break] && otherwise.is_empty() => {
                    writeln!(f, " break")?;
                }
                Stmt::If { then, otherwise, .. } => {
                    writeln!(f)?;
                    self.block(f, then, depth + 1)?;
                    if !otherwise.is_empty() {
                        writeln!(f, "{indent}else")?;
                        self.block(f, otherwise, depth + 1)?;
                    }
                }
                Stmt::Loop(body) => {
                    writeln!(f)?;
                    self.block(f, body, depth + 1)?;
                }
                _ => writeln!(f)?,
            }
        }
        Ok(())
    }

    /// A statement without its blocks.
    pub(super) fn heading(&mut self, stmt: &Stmt) -> String {
        match stmt {
            Stmt::Let(value, op) => format!("{} = {}", self.definition(*value), self.operation(*op)),
            Stmt::Set(local, value) => format!("{} = {}", self.local(*local), self.value(*value)),
            Stmt::Store { region, element, index, value } => {
                format!("{} = {}", self.place(*region, *element, *index), self.value(*value))
            }
            Stmt::Touch { region, index, .. } => format!("touch {}", self.place(*region, Element::U32, *index)),
            Stmt::If { condition, .. } => format!("if {}", self.value(*condition)),
            Stmt::Loop(_) => "loop".into(),
            Stmt::Break => "break".into(),
            Stmt::Barrier => "barrier".into(),
            Stmt::SubgroupBarrier => "subgroup_barrier".into(),
            Stmt::Fence => "fence".into(),
            Stmt::Poll => "poll".into(),
            Stmt::HostCall { function, arguments, results } => {
                let arguments = self.list(arguments.iter().copied());
                let results: Vec<String> = results.iter().map(|&result| self.definition(result)).collect();
                format!("({}) = host{function}({arguments})", results.join(", "))
            }
        }
    }

    fn operation(&mut self, op: Op) -> String {
        let name = match op {
            Op::Param(index) => return format!("param {index}"),
            Op::Builtin(builtin) => return snake_case(builtin),
            Op::Get(local) => return self.local(local),
            Op::Load { region, element, index } => return self.place(region, element, index),
            Op::Unary(op, _) => snake_case(op),
            Op::Binary(op, ..) => snake_case(op),
            Op::Compare(op, ..) => snake_case(op),
            Op::Convert(op, _) => snake_case(op),
            Op::Subgroup(op, _) => format!("subgroup_{}", snake_case(op)),
            Op::Select(..) => "select".into(),
            Op::Atomic { op: Atomic::CompareExchange(_), region, .. } => format!("compare_exchange r{},", region.0),
            Op::Atomic { op, region, .. } => format!("atomic_{} r{},", snake_case(op), region.0),
            Op::Word(_, index) => format!("word{index}"),
            Op::LanesWithin { lane, .. } => format!("lanes_within.{}", snake_case(lane)),
        };
        format!("{name} {}", self.list(op.operands()))
    }

    fn place(&mut self, region: RegionId, element: Element, index: ValueId) -> String {
        format!("r{}.{}[{}]", region.0, snake_case(element), self.value(index))
    }

    fn list(&mut self, values: impl Iterator<Item = ValueId>) -> String {
        values.map(|value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn definition(&mut self, id: ValueId) -> String {
        let ty = self.kernel.values.get(id.0 as usize).map_or("?".into(), |value| value.ty.to_string());
        format!("{}: {ty}", self.value(id))
    }

    fn value(&mut self, id: ValueId) -> String {
        if let Some(&ValueDef { ty, constant: Some(bits) }) = self.kernel.values.get(id.0 as usize) {
            return constant(ty, bits);
        }
        let next = self.values.len();
        format!("v{}", self.values.entry(id).or_insert(next))
    }

    fn local(&mut self, id: LocalId) -> String {
        let next = self.locals.len();
        format!("l{}", self.locals.entry(id).or_insert(next))
    }
}

/// Any type but `Bool` and `I32` shows as a suffix.
fn constant(ty: Type, bits: u128) -> String {
    let number = match ty {
        Type::Bool => return (bits != 0).to_string(),
        Type::F32 | Type::F64 => format!("{:?}", ty.float(bits)),
        _ if ty.signed(bits).unsigned_abs() < 1 << 20 => ty.signed(bits).to_string(),
        _ => format!("{bits:#x}"),
    };
    if ty == Type::I32 { number } else { format!("{number}_{ty}") }
}

/// A variant's name: `ShrSigned` gives `shr_signed`.
fn snake_case(variant: impl Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
