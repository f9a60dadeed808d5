//! What the unit tests of the kernels share.

use rand::prelude::*;

use crate::device::kernels::{Entries, Words};
use crate::device::{Resources, Stream};

pub fn stream() -> Stream {
    Stream::open(Resources::default()).unwrap()
}

/// Each of `boundaries`, one less and one more, leaving out zero.
pub fn lengths_around(boundaries: &[usize]) -> Vec<usize> {
    boundaries
        .iter()
        .flat_map(|length| length - 1..=length + 1)
        .filter(|length| *length > 0)
        .collect()
}

/// Words of `bits` bits, with ties, and with the highest word, which kernels use as padding.
pub fn random_words(random: &mut StdRng, length: usize, bits: u32) -> Vec<u64> {
    let highest = u64::MAX.checked_shr(64 - bits).unwrap_or(0);
    let word = |_| match random.random_range(0..8) {
        0 => highest,
        1 => highest / 3,
        _ => random.random::<u64>() & highest,
    };
    (0..length).map(word).collect()
}

pub fn write_words(stream: &Stream, values: &[u64], bits: u32) -> Words {
    let mut words = Words::alloc(stream, 0, bits).unwrap();
    let bytes = values.iter().flat_map(|word| word.to_le_bytes().into_iter().take(words.width()));
    words.bytes = stream.write(bytes.collect()).unwrap();
    words
}

pub fn read_entries(stream: &Stream, Entries { words, rows }: &Entries) -> Vec<(u64, u32)> {
    let bytes = stream.read(&words.bytes).unwrap();
    let number =
        |bytes: &[u8]| bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
    bytes.chunks(words.width()).map(number).zip(stream.read(rows).unwrap()).collect()
}
