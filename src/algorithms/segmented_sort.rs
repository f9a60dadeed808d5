//! The launches of the segmented sort. With one segment it is the warpsort of a whole array.

use crate::device::kernels::{Entries, Order};
use crate::device::tuning::{SHARE, WARPSORT_TILE};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Sorts each segment `offsets[i]..offsets[i + 1]` in place: by word, then `order`, then row.
pub fn segmented_sort(
    stream: &Stream,
    entries: &Entries,
    offsets: &Buffer<u32>,
    order: &Order,
) -> Result<()> {
    let bins = stream.sort_short_segments(entries, offsets, order)?;
    for (bin, tiles) in bins.middle.iter().enumerate() {
        stream.sort_tiles([entries, entries], tiles, (2 * SHARE) << bin, order)?;
    }
    if bins.long.is_empty() {
        return Ok(());
    }
    let spare = Entries::alloc_like(stream, &entries.words)?;
    stream.sort_tiles([entries, &spare], &bins.long, WARPSORT_TILE, order)?;
    let mut width = WARPSORT_TILE;
    while width < bins.longest {
        stream.merge_runs([entries, &spare], &bins.long, width, order)?;
        width *= 2;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::testing::{self, lengths_around};

    fn check(lengths: &[usize], bits: u32, seed: u64) {
        let stream = testing::stream();
        let mut offsets = vec![0];
        lengths.iter().for_each(|length| offsets.push(offsets.last().unwrap() + *length as u32));
        let total = *offsets.last().unwrap();
        let words = testing::random_words(&mut StdRng::seed_from_u64(seed), total as usize, bits);
        let entries = Entries {
            words: testing::write_words(&stream, &words, bits),
            rows: stream.write((0..total).collect()).unwrap(),
        };
        let by_word = Order::new(&stream, Vec::new(), 0).unwrap();
        segmented_sort(&stream, &entries, &stream.write(offsets.clone()).unwrap(), &by_word)
            .unwrap();

        let found = testing::read_entries(&stream, &entries);
        let mut expected: Vec<_> = words.into_iter().zip(0..).collect();
        for ends in offsets.windows(2) {
            let segment = ends[0] as usize..ends[1] as usize;
            expected[segment.clone()].sort();
            assert!(
                found[segment.clone()] == expected[segment.clone()],
                "{segment:?}, {bits} bits"
            );
        }
    }

    #[test]
    fn sorts_segments_around_every_bin_boundary() {
        let boundaries: Vec<_> =
            (0..=(4 * WARPSORT_TILE).ilog2()).map(|power| 1 << power).collect();
        let mut lengths = lengths_around(&boundaries);
        lengths.extend(lengths_around(&[3 * SHARE, 3 * WARPSORT_TILE]).into_iter().chain([0, 0]));
        lengths.shuffle(&mut StdRng::seed_from_u64(1));
        check(&lengths, 32, 1);
        check(&lengths, 64, 2);
    }

    #[test]
    fn sorts_every_short_length_beside_a_giant() {
        let mut lengths: Vec<_> = (0..=SHARE + 1).chain([5 * WARPSORT_TILE + 7]).collect();
        lengths.extend((0..3000).map(|i| i % 6));
        lengths.shuffle(&mut StdRng::seed_from_u64(2));
        check(&lengths, 3, 3);
        check(&lengths, 40, 4);
    }

    #[test]
    fn warpsort_sorts_one_array_around_every_boundary() {
        for length in
            lengths_around(&[SHARE, WARPSORT_TILE, WARPSORT_TILE + SHARE, 2 * WARPSORT_TILE])
        {
            check(&[length], 64, length as u64);
        }
    }
}
