//! Narrows an expanded kernel to what every shader language has: an `I128` becomes two `I64`s, a float its bits.

mod integer;
mod pair;
mod words;

use yokedb_ir::kernel::{Access, Binary, Builder, Builtin, Convert, Element, Kernel, Op, RegionId, Type, Val};

use super::rewrite::{Parts, Rewriter, Rule, rewrite};

pub(super) fn narrow(kernel: &Kernel) -> Kernel {
    let k = Builder::rewriting(kernel);
    let hidden_zeros = [0, 8].map(|shift| hidden_zero(&k, k.shr(k.builtin(Builtin::Workgroups), shift)));
    rewrite(kernel, k, &Narrow { hidden_zeros })
}

struct Narrow {
    /// `I64` zeros that no compiler can tell to be zero, or equal.
    hidden_zeros: [Val; 2],
}

impl Rule for Narrow {
    fn represent(&self, ty: Type) -> Parts<Type> {
        match ty {
            Type::I128 => Parts { low: Type::I64, high: Some(Type::I64) },
            Type::F32 | Type::F64 => Type::holding(ty.bits()).into(),
            Type::Bool | Type::I32 | Type::I64 | Type::V128 => ty.into(),
        }
    }

    fn operation(&self, r: &Rewriter<'_>, op: Op, ty: Type) -> Option<Parts> {
        let (k, value) = (r.k, |id| r.value(id));
        if let Some(parts) = pair::operation(r, op, ty) {
            return Some(parts);
        }
        Some(Parts::from(match op {
            Op::Convert(Convert::Bitcast, a) => value(a),
            Op::Convert(Convert::SignExtend, a) => integer::sign_extend(k, value(a)),
            Op::Binary(op, a, b) if ty.is_float() => self.native_float(k, op, [value(a), value(b)]),
            Op::Binary(op, a, b) => integer::binary(k, op, value(a), value(b)),
            Op::Unary(op, a) => integer::unary(k, op, value(a)),
            Op::Load { region, element, index } => words::load(k, region, element, value(index)),
            Op::Atomic { op, region, index, operand } => {
                r.atomic(op, region, k.resize(value(index), Type::I32), operand)
            }
            Op::LanesWithin { vector, lane, low, span } => {
                words::lanes_within(k, value(vector), lane, value(low), value(span))
            }
            Op::Param(_) | Op::Builtin(_) | Op::Get(_) | Op::Subgroup(..) => return None,
            Op::Compare(..) | Op::Convert(..) | Op::Select(..) | Op::Word(..) => return None,
        }))
    }

    fn store(&self, k: &Builder, region: RegionId, element: Element, index: Val, value: Val) {
        words::store(k, region, element, index, value);
    }

    fn touch(&self, _: &Builder, _: Access, _: RegionId, _: Val) {}
}

impl Narrow {
    /// A driver that knows nothing of the operands cannot fuse, reassociate or simplify the operation.
    fn native_float(&self, k: &Builder, op: Binary, operands: [Val; 2]) -> Val {
        let [a, b] = [0, 1].map(|side| k.bitcast(k.xor(operands[side], self.hidden_zeros[side])));
        k.bitcast(k.binary(op, a, b))
    }
}

/// No square leaves 2 when divided by 3.
fn hidden_zero(k: &Builder, unknown: Val) -> Val {
    let byte = k.and(unknown, 0xff);
    k.resize(k.shr(k.rem_unsigned(k.mul(byte, byte), 3), 1), Type::I64)
}
