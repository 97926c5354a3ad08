//! Addresses, loads, stores and atomics. Nothing is bounds-checked: a kernel's accesses are in bounds by contract.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AtomicRmwOp, InstBuilder, MemFlagsData, Value, types};
use yokedb_ir::kernel::{Access, Atomic, Element, Kernel, RegionId, Space, Type, ValueId};
use yokedb_ir::{Error, Result};

use super::native::Frame;
use super::translate::{Translator, machine_type};

/// Claims no alignment, so that wide elements may lie anywhere.
pub(super) const TRUSTED: MemFlagsData = MemFlagsData::new().with_notrap();

const CACHE_LINE_BYTES: u64 = 64;

/// Workgroup regions lie in one allocation, so that they share a base register.
pub(super) struct ScratchLayout {
    offsets: Vec<Option<i32>>,
    pub bytes: i32,
}

impl ScratchLayout {
    pub(super) fn of(kernel: &Kernel) -> Result<Self> {
        let mut layout = Self { offsets: Vec::new(), bytes: 0 };
        for region in &kernel.regions {
            let Space::Workgroup { words } = region.space else {
                layout.offsets.push(None);
                continue;
            };
            layout.offsets.push(Some(layout.bytes));
            let end = layout.bytes as u64 + (4 * u64::from(words)).next_multiple_of(CACHE_LINE_BYTES);
            layout.bytes = end.try_into().map_err(|_| Error::resource("a kernel needs over 2 GiB for each thread"))?;
        }
        Ok(layout)
    }

    pub(super) fn offset(&self, region: RegionId) -> Option<i32> {
        *self.offsets.get(region.0 as usize)?
    }
}

impl Translator<'_> {
    pub(super) fn load(&mut self, region: RegionId, element: Element, index: ValueId) -> Value {
        let (address, offset) = self.address(region, element.bytes(), index);
        self.keep_apart(region);
        match element {
            Element::U8 => self.b.ins().uload8(types::I32, TRUSTED, address, offset),
            Element::U16 => self.b.ins().uload16(types::I32, TRUSTED, address, offset),
            _ => self.b.ins().load(machine_type(element.ty()), TRUSTED, address, offset),
        }
    }

    pub(super) fn store(&mut self, region: RegionId, element: Element, index: ValueId, value: ValueId) {
        let (address, offset) = self.address(region, element.bytes(), index);
        let value = self.value(value);
        self.keep_apart(region);
        match element {
            Element::U8 => self.b.ins().istore8(TRUSTED, value, address, offset),
            Element::U16 => self.b.ins().istore16(TRUSTED, value, address, offset),
            _ => self.b.ins().store(TRUSTED, value, address, offset),
        };
    }

    pub(super) fn touch(&mut self, access: Access, region: RegionId, index: ValueId) {
        let (address, offset) = self.address(region, 4, index);
        let marked = MemFlagsData::new().with_trap_code(Some(super::prefetch::mark(access)));
        self.b.ins().sload8(types::I32, marked, address, offset);
    }

    pub(super) fn atomic(&mut self, op: Atomic, region: RegionId, index: ValueId, operand: ValueId) -> Value {
        let ty = machine_type(self.type_of(operand));
        let (address, offset) = self.address(region, ty.bytes(), index);
        let operand = self.value(operand);
        if self.scratch.offset(region).is_some() {
            let old = self.b.ins().load(ty, TRUSTED, address, offset);
            let new = self.combine(op, old, operand);
            self.b.ins().store(TRUSTED, new, address, offset);
            return old;
        }
        match op {
            Atomic::Add => self.b.ins().atomic_rmw(ty, TRUSTED, AtomicRmwOp::Add, address, operand),
            Atomic::Or => self.b.ins().atomic_rmw(ty, TRUSTED, AtomicRmwOp::Or, address, operand),
            Atomic::Max => self.atomic_max(ty, address, operand),
            Atomic::CompareExchange(expected) => {
                let expected = self.value(expected);
                self.b.ins().atomic_cas(TRUSTED, address, expected, operand)
            }
        }
    }

    pub(super) fn ticket(&mut self) -> Value {
        self.poll();
        let (counter, one) = (self.field(types::I64, offset_of!(Frame, tickets)), self.b.ins().iconst(types::I32, 1));
        self.b.ins().atomic_rmw(types::I32, TRUSTED, AtomicRmwOp::Add, counter, one)
    }

    /// The flag's address is read anew each time, so that it holds no register in between.
    pub(super) fn poll(&mut self) {
        let (quit, after) = (self.b.create_block(), self.b.create_block());
        self.b.ins().sequence_point();
        let flag = self.b.ins().load(types::I64, TRUSTED, self.frame, offset_of!(Frame, cancel) as i32);
        let is_cancelled = self.b.ins().load(types::I8, TRUSTED, flag, 0);
        self.b.ins().brif(is_cancelled, quit, &[], after, &[]);
        self.b.set_cold_block(quit);
        self.enter(quit);
        self.b.ins().return_(&[]);
        self.enter(after);
    }

    pub(super) fn field(&mut self, ty: ir::Type, offset_bytes: usize) -> Value {
        self.invariant(ty, self.frame, offset_bytes)
    }

    /// A load that Cranelift may merge with its twins and lift out of loops.
    pub(super) fn invariant(&mut self, ty: ir::Type, base: Value, offset_bytes: usize) -> Value {
        self.b.ins().load(ty, MemFlagsData::trusted().with_readonly().with_can_move(), base, offset_bytes as i32)
    }

    pub(super) fn unsigned_i64(&mut self, id: ValueId) -> Value {
        let value = self.value(id);
        if self.type_of(id) == Type::I64 { value } else { self.b.ins().uextend(types::I64, value) }
    }

    /// A maximum seldom rises, so looking first spares most locked instructions and keeps the cache line shared.
    fn atomic_max(&mut self, ty: ir::Type, address: Value, operand: Value) -> Value {
        let (raise, after) = (self.b.create_block(), self.b.create_block());
        let old = self.b.append_block_param(after, ty);
        self.b.ins().sequence_point();
        let seen = self.b.ins().load(ty, TRUSTED, address, 0);
        let rises = self.b.ins().icmp(IntCC::UnsignedLessThan, seen, operand);
        self.b.ins().brif(rises, raise, &[], after, &[seen.into()]);
        self.b.set_cold_block(raise);
        self.enter(raise);
        let replaced = self.b.ins().atomic_rmw(ty, TRUSTED, AtomicRmwOp::Umax, address, operand);
        self.b.ins().jump(after, &[replaced.into()]);
        self.enter(after);
        old
    }

    fn combine(&mut self, op: Atomic, old: Value, operand: Value) -> Value {
        match op {
            Atomic::Add => self.b.ins().iadd(old, operand),
            Atomic::Or => self.b.ins().bor(old, operand),
            Atomic::Max => self.b.ins().umax(old, operand),
            Atomic::CompareExchange(expected) => {
                let expected = self.value(expected);
                let matches = self.b.ins().icmp(IntCC::Equal, old, expected);
                self.b.ins().select(matches, operand, old)
            }
        }
    }

    /// Makes the next access a relaxed atomic where other threads may write: a sequence point emits nothing, but
    /// Cranelift neither reuses a load nor drops a store across it.
    fn keep_apart(&mut self, region: RegionId) {
        let region = self.kernel.regions[region.0 as usize];
        if region.space == Space::Global && region.access == Access::Atomic {
            self.b.ins().sequence_point();
        }
    }

    /// An address and a displacement, which is 0 in a global region.
    fn address(&mut self, region: RegionId, element_bytes: u32, index: ValueId) -> (Value, i32) {
        let (base, offset) = match self.scratch.offset(region) {
            Some(offset) => (self.field(types::I64, offset_of!(Frame, scratch)), offset),
            None => {
                let regions = self.field(types::I64, offset_of!(Frame, regions));
                (self.invariant(types::I64, regions, 8 * region.0 as usize), 0)
            }
        };
        let index = self.unsigned_i64(index);
        let scaled = match element_bytes.ilog2() {
            0 => index,
            shift => self.b.ins().ishl_imm_u(index, i64::from(shift)),
        };
        (self.b.ins().iadd(base, scaled), offset)
    }
}
