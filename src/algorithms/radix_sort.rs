//! The passes of the radix sort.

use crate::device::kernels::{Entries, Words};
use crate::device::tuning::DIGIT_BITS;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Sorts `words` stably, and `rows` with them; no `rows` stands for 0, 1, 2, ... Both are consumed
/// as scratch space.
pub fn radix_sort(stream: &Stream, words: Words, rows: Option<Buffer<u32>>) -> Result<Entries> {
    let passes = words.bits.div_ceil(DIGIT_BITS).max(1) as usize;
    let counts = stream.count_digits(&words, passes)?;
    let mut sorted = Entries::alloc_like(stream, &words)?;
    stream.radix_pass(&words, rows.as_ref(), &counts, 0, &sorted)?;
    if passes > 1 {
        let rows = rows.map_or_else(|| stream.alloc(words.len()), Ok)?;
        let mut spare = Entries { words, rows };
        for pass in 1..passes {
            stream.radix_pass(&sorted.words, Some(&sorted.rows), &counts, pass, &spare)?;
            std::mem::swap(&mut sorted, &mut spare);
        }
    }
    Ok(sorted)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::device::tuning::{FOLD_TILE, RADIX_TILE_32, RADIX_TILE_64};
    use crate::testing::{self, lengths_around};

    fn check(words: &[u64], bits: u32) {
        let stream = testing::stream();
        let sorted = radix_sort(&stream, testing::write_words(&stream, words, bits), None).unwrap();
        let mut expected: Vec<_> = words.iter().copied().zip(0..).collect();
        expected.sort();
        let found = testing::read_entries(&stream, &sorted);
        assert!(found == expected, "{} words of {bits} bits", words.len());
    }

    #[test]
    fn sorts_stably_around_every_tile_boundary() {
        let mut random = StdRng::seed_from_u64(1);
        for (bits, tile) in [(11, RADIX_TILE_32), (33, RADIX_TILE_64)] {
            for length in lengths_around(&[32, tile / 2, tile, 2 * tile, FOLD_TILE]) {
                check(&testing::random_words(&mut random, length, bits), bits);
            }
        }
    }

    #[test]
    fn sorts_every_number_of_passes() {
        let mut random = StdRng::seed_from_u64(2);
        for bits in [0, 1, 8, 9, 24, 32, 40, 47, 56, 64] {
            check(&testing::random_words(&mut random, 1000, bits), bits);
        }
    }

    #[test]
    fn looks_back_over_many_tiles() {
        check(&testing::random_words(&mut StdRng::seed_from_u64(3), 100_000, 32), 32);
        check(&vec![u64::MAX; 3 * RADIX_TILE_64 + 1], 64);
    }
}
