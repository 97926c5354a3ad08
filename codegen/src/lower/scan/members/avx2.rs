//! The gathers themselves. Every index is clamped to its slice first, so they are sound for any input.

use std::arch::x86_64::*;
use std::sync::LazyLock;

use super::{BLOCK_ROWS, Block, LANES, Sieve, Test};

/// How far ahead a column is fetched. The hardware's own prefetch stops at each page.
const AHEAD_BYTES: usize = 2048;

/// For each mask, the lanes that it has set.
static SET_LANES: LazyLock<[[u8; LANES]; 256]> = LazyLock::new(|| {
    std::array::from_fn(|mask| {
        let mut set = (0..LANES as u8).filter(|lane| mask >> lane & 1 == 1);
        std::array::from_fn(|_| set.next().unwrap_or(0))
    })
});

/// `None` also where microcode against the Downfall flaw has made gathers slower than single loads.
pub fn sieve() -> Option<Sieve> {
    static IS_QUICK: LazyLock<bool> = LazyLock::new(|| {
        let downfall = std::fs::read("/sys/devices/system/cpu/vulnerabilities/gather_data_sampling");
        let is_slowed = downfall.is_ok_and(|state| state.starts_with(b"Mitigation") || state.starts_with(b"Unknown"));
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") && !is_slowed
    });
    // SAFETY: it is handed out only where the CPU has the features.
    IS_QUICK.then_some(|test, values, bitmap, rows, members| unsafe {
        let masks = match test.width_bytes {
            1 => masks::<8>(test, values, bitmap),
            2 => masks::<16>(test, values, bitmap),
            _ => masks::<32>(test, values, bitmap),
        };
        list(masks, rows, members)
    })
}

/// For each vector of values, the lanes that pass.
#[target_feature(enable = "avx2")]
fn masks<const VECTOR_BYTES: usize>(test: &Test, values: &[u8], bitmap: &[u8]) -> [u8; BLOCK_ROWS / LANES] {
    let bitmap = &bitmap[..test.bitmap_bytes()];
    let [low, span, first_bit, in_word] =
        [test.low, test.span, test.first_bit, 31].map(|n| _mm256_set1_epi32(n as i32));
    let (flip, mut masks) = (if test.negated { u8::MAX } else { 0 }, [0; _]);
    for (mask, bytes) in masks.iter_mut().zip(values.as_chunks::<VECTOR_BYTES>().0) {
        _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(AHEAD_BYTES).cast());
        let values = match VECTOR_BYTES {
            8 => _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytemuck::pod_read_unaligned(bytes))),
            16 => _mm256_cvtepu16_epi32(bytemuck::pod_read_unaligned(bytes)),
            _ => bytemuck::pod_read_unaligned(bytes),
        };
        let distance = _mm256_sub_epi32(values, low);
        let clamped = _mm256_min_epu32(distance, span);
        let bit = _mm256_add_epi32(clamped, first_bit);
        // SAFETY: no bit is past `first_bit + span`, whose word the bitmap has.
        let words = unsafe { _mm256_i32gather_epi32::<4>(bitmap.as_ptr().cast(), _mm256_srli_epi32::<5>(bit)) };
        let at_top = _mm256_sllv_epi32(words, _mm256_andnot_si256(bit, in_word));
        let passes = _mm256_and_si256(at_top, _mm256_cmpeq_epi32(distance, clamped));
        *mask = _mm256_movemask_ps(_mm256_castsi256_ps(passes)) as u8 ^ flip;
    }
    masks
}

/// Lists those of `rows` that the masks have set, and gives their number.
#[target_feature(enable = "avx2,popcnt")]
fn list(mut masks: [u8; BLOCK_ROWS / LANES], rows: std::ops::Range<usize>, members: &mut Block) -> usize {
    let (set_lanes, mut count) = (&*SET_LANES, 0);
    if let Some(ragged) = masks.get_mut(rows.len() / LANES) {
        *ragged &= (1 << (rows.len() % LANES)) - 1;
    }
    for (group, masks) in masks.as_chunks::<8>().0.iter().enumerate().filter(|(_, masks)| **masks != [0; 8]) {
        for (vector, &mask) in (8 * group..).zip(masks) {
            let lanes = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(set_lanes[usize::from(mask)])));
            let listed = _mm256_add_epi32(lanes, _mm256_set1_epi32((rows.start + vector * LANES) as i32));
            members[count..][..LANES].copy_from_slice(&bytemuck::cast::<_, [u32; LANES]>(listed));
            count += mask.count_ones() as usize;
        }
    }
    count
}
