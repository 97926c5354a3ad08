//! Cranelift has no prefetch instruction. So a touch is an unused load that it has to keep, because it is marked as
//! one that may trap. The mark also gives its place in the machine code, where on x86 it becomes a prefetch.
//!
//! The load is of a signed byte, which no other load is, so Cranelift never takes its value for another's.

use cranelift_codegen::MachTrap;
use cranelift_codegen::ir::TrapCode;
use yokedb_ir::kernel::Access;

const FOR_READING: TrapCode = TrapCode::unwrap_user(1);
const FOR_WRITING: TrapCode = TrapCode::unwrap_user(2);

pub(super) fn mark(access: Access) -> TrapCode {
    if access == Access::Read { FOR_READING } else { FOR_WRITING }
}

/// Turns each marked `movsbl` into `prefetcht0` or `prefetchw`, which have its length and its form of address.
pub(super) fn rewrite_x86(code: &mut [u8], traps: &[MachTrap]) {
    for trap in traps {
        let opcode = match trap.code {
            FOR_READING => 0x18,
            FOR_WRITING => 0x0d,
            _ => continue,
        };
        if let [0x40..=0x4f, 0x0f, load @ 0xbe, operands, ..] | [0x0f, load @ 0xbe, operands, ..] =
            &mut code[trap.offset as usize..]
        {
            // The bits that named the loaded register now extend the opcode.
            (*load, *operands) = (opcode, *operands & 0b1100_0111 | 1 << 3);
        }
    }
}
