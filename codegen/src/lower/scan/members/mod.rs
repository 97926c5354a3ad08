//! A join's bitmap test on all rows of a morsel, eight at a time, where the CPU can gather and Cranelift cannot.
//!
//! It selects the rows that the join's own [sieve](super::Row::sieve) would, which other processors run instead.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2;

use std::sync::Arc;

use yokedb_ir::kernel::{Access, RegionId, Type, Val};
use yokedb_ir::pipeline::ProbeKind;
use yokedb_ir::program::{HostFunction, HostMemory};
use yokedb_ir::{Range, Result};

use super::Scan;
use super::sift::siftable;
use crate::lower::context::Context;
#[cfg(target_arch = "x86_64")]
use avx2::sieve;

const LANES: usize = 8;
const BLOCK_ROWS: usize = 2048;

type Rows = std::ops::Range<usize>;
type Block = [u32; BLOCK_ROWS + LANES];
/// Given a block's values and the bitmap, lists its members and gives their number.
type Sieve = fn(&Test, &[u8], &[u8], Rows, &mut Block) -> usize;

/// A value is a member if it is from `low` to `low + span`, and its bit is set. That of `low` is `first_bit`.
struct Test {
    /// 1, 2 or 4.
    width_bytes: usize,
    low: u32,
    span: u32,
    first_bit: u32,
    negated: bool,
}

pub struct Members {
    sieve: Sieve,
    test: Test,
    values: RegionId,
    bitmap: RegionId,
}

impl Members {
    pub fn of(cx: &Context, scan: &Scan, join: usize) -> Option<Self> {
        let join = &scan.joins[join];
        let ([key], (bitmap, keys)) = (&join.probe.keys[..], join.table.keyed()?.bitmap_of_integers()?) else {
            return None;
        };
        let (column, stored) = siftable(scan, key)?;
        let regions = scan.regions(cx, column);
        let (values, width_bytes) = regions.values.filter(|_| regions.validity.is_none())?;
        let both = stored.intersect(keys)?;
        let distance = |from: Range| u32::try_from(both.min - from.min).ok();
        let test = Test {
            width_bytes: width_bytes as usize,
            low: distance(stored)?,
            span: u32::try_from(both.span()).ok()?,
            first_bit: distance(keys)?,
            negated: join.probe.kind == ProbeKind::Anti,
        };
        Some(Self { sieve: sieve()?, test, values, bitmap: cx.k.buffer(bitmap) })
    }

    /// Lists the members among the rows from `start` to `end` in `selection`, and gives their number.
    pub fn select(self, cx: &Context, start: Val, end: Val, selection: RegionId) -> Val {
        cx.k.require(selection, Access::Write);
        let body = move |memory: &dyn HostMemory, ends: &[u64], results: &mut [u64]| {
            results[0] = self.run(memory, ends[0] as usize..ends[1] as usize, selection)?;
            Ok(())
        };
        cx.k.host_call(HostFunction(Arc::new(body)), &[start, end], &[Type::I32])[0]
    }

    fn run(&self, memory: &dyn HostMemory, rows: Rows, selection: RegionId) -> Result<u64> {
        let (bitmap, width) = (memory.read(self.bitmap, 0, self.test.bitmap_bytes())?, self.test.width_bytes);
        let (mut members, mut total) = ([0; _], 0);
        for first in rows.clone().step_by(BLOCK_ROWS) {
            let block = first..rows.end.min(first + BLOCK_ROWS);
            // A column's padding fills the last vector.
            let values =
                memory.read(self.values, (first * width) as u64, block.len().next_multiple_of(LANES) * width)?;
            let count = (self.sieve)(&self.test, values, bitmap, block, &mut members);
            memory.write(selection, 4 * total, bytemuck::cast_slice(&members[..count]))?;
            total += count as u64;
        }
        Ok(total)
    }
}

impl Test {
    /// The whole words that hold the bits.
    fn bitmap_bytes(&self) -> usize {
        4 * ((self.first_bit as usize + self.span as usize) / 32 + 1)
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn sieve() -> Option<Sieve> {
    None
}
