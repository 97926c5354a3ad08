//! A sorted block as bytes. Its first key, if that is an integer, is kept as the steps from row to row, which are short.

use std::sync::Arc;

use yokedb_ir::column::{Column, Encoding, Narrowed};
use yokedb_ir::pipeline::SortKey;
use yokedb_ir::{DataType, Error, HostBufferMut, Range, Result};

use crate::Chunk;
use crate::encode::{Int, with_lane};
use crate::spill::block;

/// In place of the bytes of a step, where the block is as it was.
const UNCHANGED: u8 = u8::MAX;
/// The bytes of a step, whether the column is ascending, its width, its range and its first offset.
const HEADER_BYTES: usize = 3 + 32 + 8;
/// Each step is written and read as a whole word.
const WORD_BYTES: usize = 8;

/// The block is the two parts end to end.
pub(super) fn encode(chunk: &Chunk, key: SortKey) -> [Vec<u8>; 2] {
    match steps_of(&chunk.columns[key.column], key.descending) {
        Some(steps) => [steps, block::encode(&chunk.select((0..chunk.columns.len()).filter(|&at| at != key.column)))],
        None => [vec![UNCHANGED], block::encode(chunk)],
    }
}

pub(super) fn decode(bytes: &[u8], rows: u64, types: &[DataType], key: SortKey) -> Result<Chunk> {
    let damaged = || Error::io("a temporary file is damaged");
    if let [UNCHANGED, rest @ ..] = bytes {
        return block::decode(rest, rows, types);
    }
    let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>().ok_or_else(damaged)?;
    let (step_bytes, sorted, width_bytes) = (usize::from(header[0]), header[1] != 0, u32::from(header[2]));
    let [min, max] = bytemuck::pod_read_unaligned::<[i128; 2]>(&header[3..35]);
    let (steps, rest) = rest.split_at_checked(rows as usize * step_bytes + WORD_BYTES).ok_or_else(damaged)?;
    let mut offsets = HostBufferMut::zeroed(rows as usize * width_bytes as usize)?;
    let (mut offset, mask) =
        (bytemuck::pod_read_unaligned::<u64>(&header[35..]), !(u64::MAX << (8 * (step_bytes % 8))));
    with_lane!(width_bytes, Lane => for (row, out) in offsets.as_mut_slice::<Lane>().iter_mut().enumerate() {
        let step = u64::from_le(bytemuck::pod_read_unaligned(&steps[row * step_bytes..][..WORD_BYTES])) & mask;
        offset = if key.descending { offset.wrapping_sub(step) } else { offset.wrapping_add(step) };
        *out = Lane::truncate(offset.into());
    });
    let encoding = Encoding::Int(Narrowed { range: Range::new(min, max), width_bytes, offsets: offsets.freeze() });
    let mut others = types.to_vec();
    let column = Column { ty: others.remove(key.column), rows, encoding, validity: None, nulls: 0, sorted };
    let mut chunk = block::decode(rest, rows, &others)?;
    chunk.columns.insert(key.column, Arc::new(column));
    Ok(chunk)
}

/// `None` if they would be no shorter. Steps wrap, so they give the values back whatever their order.
fn steps_of(column: &Column, descending: bool) -> Option<Vec<u8>> {
    let Encoding::Int(ints) = &column.encoding else { return None };
    if column.nulls > 0 || ints.width_bytes as usize > WORD_BYTES {
        return None;
    }
    with_lane!(ints.width_bytes, Lane => {
        let offsets = ints.offsets.as_slice::<Lane>();
        let first = offsets.first()?.widen() as u64;
        let steps = offsets.iter().zip(&offsets[1..]).map(|(before, after)| {
            let step = (after.widen() as u64).wrapping_sub(before.widen() as u64);
            if descending { step.wrapping_neg() } else { step }
        });
        let step_bytes = (64 - steps.clone().fold(0, |bits, step| bits | step).leading_zeros()).div_ceil(8);
        if step_bytes >= ints.width_bytes {
            return None;
        }
        let mut bytes = vec![0; HEADER_BYTES + offsets.len() * step_bytes as usize + WORD_BYTES];
        bytes[..3].copy_from_slice(&[step_bytes as u8, column.sorted.into(), ints.width_bytes as u8]);
        bytes[3..35].copy_from_slice(bytemuck::bytes_of(&[ints.range.min, ints.range.max]));
        bytes[35..HEADER_BYTES].copy_from_slice(&first.to_ne_bytes());
        // The first row's step is zero.
        for (row, step) in (1..).zip(steps) {
            bytes[HEADER_BYTES + row * step_bytes as usize..][..WORD_BYTES].copy_from_slice(&step.to_le_bytes());
        }
        Some(bytes)
    })
}
