//! Writes to host memory that go past the cache.

/// Fills `to` with `units`, as far as both go. An ordinary store would first read what it replaces,
/// which halves the rate for memory that is not in the cache. Meanwhile it fetches `upcoming`, which
/// is at most half as long.
#[cfg(target_arch = "x86_64")]
pub fn write_past_cache(to: &mut [[u8; 16]], units: impl Iterator<Item = u128>, upcoming: &[u8]) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm_stream_si64};
    let stride = upcoming.len() / to.len().max(1);
    // SAFETY: each unit has room for both halves, which need no alignment. Nothing else can touch
    // `to` until the fence has ordered the stores. A prefetch is only a hint.
    unsafe {
        for (i, (to, unit)) in to.iter_mut().zip(units).enumerate() {
            if i % 8 == 0 {
                _mm_prefetch(upcoming.as_ptr().wrapping_add(i * stride).cast(), _MM_HINT_T1);
            }
            let halves = to.as_mut_ptr().cast::<i64>();
            _mm_stream_si64(halves, unit as i64);
            _mm_stream_si64(halves.add(1), (unit >> 64) as i64);
        }
        _mm_sfence();
    }
}

/// Other processors notice a run of stores by themselves.
#[cfg(not(target_arch = "x86_64"))]
pub fn write_past_cache(to: &mut [[u8; 16]], units: impl Iterator<Item = u128>, _: &[u8]) {
    to.iter_mut().zip(units).for_each(|(to, unit)| *to = unit.to_le_bytes());
}

/// Copies `from` to `to`, which has its length.
#[cfg(target_arch = "x86_64")]
pub fn copy_past_cache(to: &mut [u8], from: &[u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    assert_eq!(to.len(), from.len());
    // SAFETY: any bytes are a valid `__m128i`. Each unit of `to` is aligned, and has 16 bytes of `from`,
    // which need not be. Nothing else can touch `to` until the fence has ordered the stores.
    unsafe {
        let (head, units, tail) = to.align_to_mut::<__m128i>();
        head.copy_from_slice(&from[..head.len()]);
        tail.copy_from_slice(&from[from.len() - tail.len()..]);
        for (to, from) in units.iter_mut().zip(from[head.len()..].as_chunks::<16>().0) {
            _mm_stream_si128(to, _mm_loadu_si128(from.as_ptr().cast()));
        }
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn copy_past_cache(to: &mut [u8], from: &[u8]) {
    to.copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_changes_just_its_bytes_at_any_alignment() {
        let from: Vec<u8> = (1..=80).collect();
        for (start, length) in (0..17).flat_map(|start| (0..60).map(move |length| (start, length)))
        {
            let (mut found, mut expected, from) = ([0; 80], [0; 80], &from[start / 2..][..length]);
            super::copy_past_cache(&mut found[start..][..length], from);
            expected[start..][..length].copy_from_slice(from);
            assert_eq!(found, expected);
        }
    }
}
