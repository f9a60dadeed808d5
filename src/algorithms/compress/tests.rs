//! The reference libraries decode every page.

use std::iter::repeat_n;

use rand::prelude::*;

use super::{Codec, PIECE_BYTES, compress};
use crate::device::Stream;
use crate::testing::{self, lengths_around};

const CODECS: [Codec; 2] = [Codec::Snappy, Codec::Zstd];

/// Compresses the pages in one call, with `gap` bytes of their own number in front of each.
fn compressed(stream: &Stream, codec: Codec, pages: &[Vec<u8>], gap: u8) -> Vec<Vec<u8>> {
    let (mut input, mut ranges) = (Vec::new(), Vec::new());
    for page in pages {
        input.extend(repeat_n(gap, gap.into()));
        ranges.push(input.len()..input.len() + page.len());
        input.extend(page);
    }
    let result = compress(stream, codec, &stream.write(input).unwrap(), &ranges).unwrap();
    let bytes = stream.read(&result.bytes).unwrap();
    let join = |parts: Vec<_>| parts.into_iter().flat_map(|part| &bytes[part]).copied().collect();
    result.pages.into_iter().map(join).collect()
}

/// Returns the size of each compressed page, once the reference has decoded it.
fn round_trip(codec: Codec, pages: &[Vec<u8>]) -> Vec<usize> {
    let results = compressed(&testing::stream(), codec, pages, 1);
    assert_eq!(results.len(), pages.len());
    for (i, (page, result)) in pages.iter().zip(&results).enumerate() {
        let decoded = match codec {
            Codec::Snappy => snap::raw::Decoder::new().decompress_vec(result).map_err(Into::into),
            Codec::Zstd => zstd::decode_all(&result[..]),
        };
        let subject = format!("{codec:?}, page {i} of {} bytes", page.len());
        assert!(decoded.expect(&subject) == *page, "{subject}");
    }
    results.iter().map(Vec::len).collect()
}

fn check(pages: &[Vec<u8>]) {
    for codec in CODECS {
        round_trip(codec, pages);
    }
}

fn reference_size(codec: Codec, page: &[u8]) -> usize {
    match codec {
        Codec::Snappy => snap::raw::Encoder::new().compress_vec(page).unwrap().len(),
        Codec::Zstd => zstd::bulk::compress(page, 3).unwrap().len(),
    }
}

fn noise(random: &mut StdRng, size: usize) -> Vec<u8> {
    (0..size).map(|_| random.random()).collect()
}

fn append_copy(bytes: &mut Vec<u8>, distance: usize, length: usize) {
    for _ in 0..length {
        bytes.push(bytes[bytes.len() - distance]);
    }
}

/// Literals and copies of a drawn style. Copies often return to one of a few distances.
fn phrases(random: &mut StdRng, size: usize) -> Vec<u8> {
    let mask = *[1, 15, 127, 255].choose(random).unwrap();
    let longest_literal = *[1, 4, 30, 3000].choose(random).unwrap();
    let longest_copy = *[6, 12, 300, 20_000].choose(random).unwrap();
    let farthest = *[4, 100, 50_000].choose(random).unwrap();
    let (mut bytes, mut distances) = (vec![0], [1; 4]);
    while bytes.len() < size {
        let literals = random.random_range(0..=longest_literal.min(size));
        bytes.extend(noise(random, literals).iter().map(|byte| byte & mask));
        let distance = distances.choose_mut(random).unwrap();
        if random.random_ratio(1, 4) {
            *distance = random.random_range(1..=farthest.min(bytes.len()));
        }
        append_copy(&mut bytes, *distance, random.random_range(0..=longest_copy.min(size)));
    }
    bytes.truncate(size);
    bytes
}

/// The symbols from 0 on in a random order, each as often as `counts` says.
fn shuffled(random: &mut StdRng, counts: impl IntoIterator<Item = usize>) -> Vec<u8> {
    let runs = (0..=255).zip(counts).flat_map(|(symbol, count)| repeat_n(symbol, count));
    let mut bytes: Vec<u8> = runs.collect();
    bytes.shuffle(random);
    bytes
}

/// PLAIN strings of a few words each.
fn comments(random: &mut StdRng, rows: usize) -> Vec<u8> {
    let mut word = || -> Vec<u8> {
        (0..random.random_range(2..10)).map(|_| random.random_range(b'a'..=b'z')).collect()
    };
    let words: Vec<_> = (0..200).map(|_| word()).collect();
    let comment = |_| {
        let count = random.random_range(2..7);
        let text = words.choose_multiple(random, count).cloned().collect::<Vec<_>>().join(&b' ');
        [&(text.len() as u32).to_le_bytes()[..], &text].concat()
    };
    (0..rows).flat_map(comment).collect()
}

#[test]
fn no_pages_and_empty_pages() {
    check(&[]);
    check(&[vec![], vec![7], vec![]]);
    for codec in CODECS {
        assert!(!compressed(&testing::stream(), codec, &[vec![]], 0)[0].is_empty());
    }
}

#[test]
fn every_short_length() {
    let random = &mut StdRng::seed_from_u64(1);
    check(&(0..300).map(|size| phrases(random, size)).collect::<Vec<_>>());
    check(&(0..300).map(|size| noise(random, size)).collect::<Vec<_>>());
    check(&(0..330).map(|size| vec![size as u8; size]).collect::<Vec<_>>());
}

#[test]
fn lengths_around_pieces_and_the_limits_of_headers() {
    let random = &mut StdRng::seed_from_u64(2);
    for size in lengths_around(&[1 << 10, 1 << 12, 1 << 14, PIECE_BYTES, 2 * PIECE_BYTES]) {
        let letters = noise(random, size).iter().map(|byte| byte % 64).collect();
        let mut raw_literals = noise(random, size);
        append_copy(&mut raw_literals, 8, size / 4);
        check(&[phrases(random, size), letters, raw_literals, vec![9; size]]);
    }
}

#[test]
fn random_phrases() {
    let random = &mut StdRng::seed_from_u64(3);
    let page = |_| {
        let most = *[500, 5000, 3 * PIECE_BYTES].choose(random).unwrap();
        let size = random.random_range(0..most);
        phrases(random, size)
    };
    check(&(0..60).map(page).collect::<Vec<_>>());
}

#[test]
fn skewed_alphabets() {
    let random = &mut StdRng::seed_from_u64(4);
    // Fibonacci counts make the deepest tree. The common symbols beside them prevent matches.
    let fibonacci = std::iter::successors(Some((1, 1)), |(a, b)| Some((*b, a + b))).map(|(a, _)| a);
    let mut pages = vec![
        shuffled(random, fibonacci.clone().take(21)),
        shuffled(random, fibonacci.take(14).chain([600; 40])),
        shuffled(random, repeat_n(1, 216).chain([700; 40])),
        // All the described weights are equal, and too many for the plain form.
        shuffled(random, repeat_n(20, 192).chain([20 * 64])),
        shuffled(random, [20, 20]),
    ];
    for symbols in [3, 17, 128, 129, 130, 255, 256] {
        let counts: Vec<usize> = (0..symbols).map(|_| 1 << random.random_range(0..8)).collect();
        pages.push(shuffled(random, counts));
    }
    check(&pages);
}

#[test]
fn sequences_that_are_many_or_alike() {
    let random = &mut StdRng::seed_from_u64(5);
    let words = noise(random, 4 * 40);
    let words: Vec<_> = words.chunks(4).collect();
    let mut pages =
        vec![(0..PIECE_BYTES / 4).flat_map(|_| *words.choose(random).unwrap()).copied().collect()];
    for count in lengths_around(&[2, 32, 64, 128]) {
        pages.push(
            (0..count as u64).flat_map(|i| (i | 0x0102_0304_0506_0700).to_le_bytes()).collect(),
        );
    }
    // In the second piece, every literal is the same byte.
    let mut page = noise(random, 2000).repeat(PIECE_BYTES / 1000);
    let half = page.len() / 2;
    (half + 10..half + 1900).step_by(40).for_each(|at| page[at] = 0);
    for at in half + 2000..page.len() {
        page[at] = page[at - 2000];
    }
    pages.push(page);
    check(&pages);
}

#[test]
fn noise_hardly_grows_and_runs_all_but_vanish() {
    let random = &mut StdRng::seed_from_u64(6);
    let size = 5 * PIECE_BYTES;
    let pages = [noise(random, size), vec![0; size], noise(random, 1000).repeat(size / 1000)];
    for (codec, least_ratio) in [(Codec::Snappy, 17), (Codec::Zstd, 100)] {
        let sizes = round_trip(codec, &pages);
        assert!(sizes[0] <= size + 25, "{codec:?}: {sizes:?}");
        assert!(sizes[1].max(sizes[2]) < size / least_ratio, "{codec:?}: {sizes:?}");
    }
}

#[test]
fn pages_of_columns_are_nearly_as_small_as_the_references_make_them() {
    let random = &mut StdRng::seed_from_u64(7);
    let rows = 0..10_000;
    let mut key = 0_u64;
    let mut next_key = |_| {
        key += u64::from(random.random_ratio(1, 4));
        key.to_le_bytes()
    };
    let pages: [Vec<u8>; 5] = [
        rows.clone().flat_map(&mut next_key).collect(),
        rows.clone().flat_map(|_| random.random_range(0..2_000_000_u64).to_le_bytes()).collect(),
        rows.clone().flat_map(|_| random.random_range(8000..10_500_u32).to_le_bytes()).collect(),
        rows.map(|_| 16 * random.random_range(0..11) + random.random_range(0..11)).collect(),
        comments(random, 4000),
    ];
    for codec in CODECS {
        for (i, (page, size)) in pages.iter().zip(round_trip(codec, &pages)).enumerate() {
            let reference = reference_size(codec, page);
            assert!(size * 10 <= reference * 11, "{codec:?}, page {i}: {size} and {reference}");
        }
    }
}

/// The emulator runs the lanes of each block in another order.
#[test]
fn a_page_gives_the_same_bytes_wherever_it_lies() {
    let (random, stream) = (&mut StdRng::seed_from_u64(8), testing::stream());
    let mut pages: Vec<_> = (100..140).map(|size| phrases(random, size)).collect();
    pages.extend([comments(random, 1500), phrases(random, 9000)]);
    for codec in CODECS {
        let first = compressed(&stream, codec, &pages, 0);
        for gap in 1..4 {
            assert!(compressed(&stream, codec, &pages, gap) == first, "{codec:?}, gap {gap}");
        }
    }
}

#[test]
fn memory_follows_the_input() {
    let page = noise(&mut StdRng::seed_from_u64(9), 20_000);
    let stream = testing::stream();
    compressed(&stream, Codec::Zstd, std::slice::from_ref(&page), 0);
    let peak = stream.usage().peak.load(std::sync::atomic::Ordering::Relaxed);
    assert!(peak - page.len() < page.len() * 13 / 4, "{peak}");
}
