//! Top-k by threshold: drops the rows whose first word alone shows that they come too late.

use crate::device::Stream;
use crate::device::kernels::{Entries, Words};
use crate::device::tuning::DIGIT_BITS;
use crate::error::Result;

/// The entries that may be among the first `k`, in row order. There are more than `k` words.
pub fn candidates(stream: &Stream, words: Words, k: usize) -> Result<Entries> {
    let early = stream.mark_between(&words, 0..=threshold(stream, &words, k)?)?;
    let rows = stream.index_bits(&early)?.positions;
    let kept = Words::alloc(stream, rows.len(), words.bits)?;
    stream.gather_values(&words.bytes, words.width(), &rows, &kept.bytes)?;
    Ok(Entries { words: kept, rows })
}

/// A word that at least `k` words do not exceed, and not many more unless they tie. Each round
/// settles one digit of the k-th word.
fn threshold(stream: &Stream, words: &Words, k: usize) -> Result<u64> {
    let close_enough = k + k / 8 + 1024;
    let (mut prefix, mut before) = (0, 0);
    let mut shift = words.bits.saturating_sub(1) / DIGIT_BITS * DIGIT_BITS;
    loop {
        let counts = stream.count_next_digit(words, prefix, shift)?;
        let mut digit = 0;
        while before + (counts[digit] as usize) < k {
            before += counts[digit] as usize;
            digit += 1;
        }
        prefix = prefix << DIGIT_BITS | digit as u64;
        if shift == 0 || before + counts[digit] as usize <= close_enough {
            return Ok(prefix << shift | ((1 << shift) - 1));
        }
        shift -= DIGIT_BITS;
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::device::tuning::{FOLD_TILE, THREADS};
    use crate::testing::{self, lengths_around};

    #[test]
    fn keeps_a_sorted_prefix_of_at_least_k_and_little_more() {
        let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(1));
        for length in lengths_around(&[32, 32 * THREADS, FOLD_TILE]) {
            let (bits, k) =
                (*[20, 32, 64].choose(&mut random).unwrap(), random.random_range(1..length));
            // Most words share their high digits, so that it takes several rounds.
            let mut words = testing::random_words(&mut random, length, bits);
            words
                .iter_mut()
                .skip(9)
                .for_each(|word| *word = (*word ^ random.random::<u64>()) & 0xf_ffff);
            let kept = candidates(&stream, testing::write_words(&stream, &words, bits), k).unwrap();
            let kept = testing::read_entries(&stream, &kept);

            let last = kept.iter().map(|(word, _)| *word).max().unwrap();
            let expected: Vec<_> =
                words.into_iter().zip(0..).filter(|(word, _)| *word <= last).collect();
            assert_eq!(kept, expected);
            assert!((k..=k + k / 8 + 1024).contains(&kept.len()), "{} for {k}", kept.len());
        }
    }
}
