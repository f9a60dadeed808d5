//! Snappy and LZ4 alone, with every form of element: compressors use only some.

use rand::prelude::*;

use super::files::pick;
use super::upload;
use crate::device::kernels::{Cast, Codec, Conversion, Encoding, Packet, Page};
use crate::device::tuning::BYTE_TILE;
use crate::device::{Buffer, Stream};
use crate::testing;

/// A page of `bytes` that has no nulls and no dictionary.
pub fn bare_page(stream: &Stream, bytes: &Buffer<u8>, strings: usize) -> Page {
    Page {
        checksum: None,
        packets: Vec::new(),
        bytes: bytes.clone(),
        nulls: None,
        encoding: Encoding::PlainStrings,
        cast: Cast { conversion: Conversion::Utf8, stored_width: 0, width: 16, scale: 1 },
        dictionary: None,
        codes: 0..0,
        out: stream.alloc(16 * strings).unwrap(),
        selected_among: None,
        heap: Some(bytes.clone()),
        rebuilt: None,
    }
}

/// Decompresses all the streams in one batch, each to its size. `None` stands for a fault.
pub fn decompress(
    stream: &Stream,
    codec: impl Fn(&[u8], usize) -> Codec,
    inputs: &[(Vec<u8>, usize)],
) -> Vec<Option<Vec<u8>>> {
    let pages = inputs.iter().enumerate().map(|(index, (input, size))| {
        let codec = codec(input, *size);
        let (input, output) = (upload(stream, input, index % 16), stream.alloc(*size).unwrap());
        let page = bare_page(stream, &output, 0);
        Page { packets: vec![Packet { codec, input, output }], ..page }
    });
    let pages: Vec<_> = pages.collect();
    let outcomes = stream.decode_pages(&pages, None).unwrap();
    let outputs = pages.iter().zip(outcomes);
    outputs
        .map(|(page, outcome)| outcome.fault().is_none().then(|| stream.read(&page.bytes).unwrap()))
        .collect()
}

fn decompress_on_host(codec: &Codec, input: &[u8], size: usize) -> Option<Vec<u8>> {
    if *codec == Codec::Lz4 {
        return lz4_flex::decompress(input, size).ok().filter(|output| output.len() == size);
    }
    let length = [0, 7, 14].map(|shift| (size >> shift) as u8 | 0x80);
    snap::raw::Decoder::new().decompress_vec(&[&length[..], &[0], input].concat()).ok()
}

/// A stream that makes `size` bytes, from literals and copies of a drawn style.
fn random_stream(random: &mut StdRng, codec: &Codec, size: usize) -> Vec<u8> {
    let longest_literal = pick(random, &[1, 4, 70, 300, 40_000]);
    let longest_copy = pick(random, &[4, 12, 64, 600, 40_000]);
    let farthest = pick(random, &[1, 8, 40, 3000, 1 << 20]);
    let byte_mask = pick(random, &[0, 0, 0xf0, 0xff]);
    let (mut stream, mut made) = (Vec::new(), 0);
    while made < size {
        let left = size - made;
        let mut literal = random.random_range(usize::from(made == 0)..=longest_literal).min(left);
        let mut copy = random.random_range(4..=longest_copy);
        if literal + copy >= left {
            (literal, copy) = (left, 0);
        }
        let bytes: Vec<_> = (0..literal).map(|_| random.random::<u8>() | byte_mask).collect();
        let distance = random.random_range(1..=farthest.min(made + literal));
        match codec {
            Codec::Lz4 => write_lz4(&mut stream, &bytes, copy, distance.min(0xffff)),
            _ => write_snappy(random, &mut stream, &bytes, copy, distance),
        }
        made += literal + copy;
    }
    stream
}

fn write_snappy(
    random: &mut StdRng,
    stream: &mut Vec<u8>,
    literal: &[u8],
    mut copy: usize,
    distance: usize,
) {
    let mut write = |tag: usize, number: usize, bytes: usize| {
        stream.push(tag as u8);
        stream.extend(&number.to_le_bytes()[..bytes]);
    };
    if let Some(last) = literal.len().checked_sub(1) {
        let needed = if last < 60 { 0 } else { last.ilog2() as usize / 8 + 1 };
        let bytes = if random.random_bool(0.9) { needed } else { random.random_range(needed..=4) };
        write(if bytes == 0 { last } else { 59 + bytes } << 2, last, bytes);
        stream.extend(literal);
    }
    while copy > 0 {
        let length = copy.min(64);
        let (tag, bytes) = match random.random_range(0..8) {
            0..4 if (4..12).contains(&length) && distance < 2048 => {
                (distance >> 8 << 5 | (length - 4) << 2 | 1, 1)
            }
            0..7 if distance < 1 << 16 => ((length - 1) << 2 | 2, 2),
            _ => ((length - 1) << 2 | 3, 4),
        };
        stream.push(tag as u8);
        stream.extend(&distance.to_le_bytes()[..bytes]);
        copy -= length;
    }
}

fn write_lz4(stream: &mut Vec<u8>, literal: &[u8], copy: usize, distance: usize) {
    let rest = |length: usize| match length.checked_sub(15) {
        Some(rest) => [vec![255; rest / 255], vec![(rest % 255) as u8]].concat(),
        None => Vec::new(),
    };
    stream.push((literal.len().min(15) << 4 | copy.saturating_sub(4).min(15)) as u8);
    stream.extend([&rest(literal.len()), literal].concat());
    if copy > 0 {
        stream.extend([&distance.to_le_bytes()[..2], &rest(copy - 4)].concat());
    }
}

#[test]
fn streams_decompress_as_on_the_host() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(1));
    for codec in &[Codec::Snappy, Codec::Lz4] {
        let mut sizes = testing::lengths_around(&[1, 32, BYTE_TILE / 8, BYTE_TILE, 2 * BYTE_TILE]);
        sizes.extend((0..24).map(|_| random.random_range(1..150_000)));
        let inputs: Vec<_> =
            sizes.into_iter().map(|size| (random_stream(&mut random, codec, size), size)).collect();
        for (ours, (input, size)) in
            decompress(&stream, |_, _| codec.clone(), &inputs).into_iter().zip(&inputs)
        {
            assert!(
                ours == Some(decompress_on_host(codec, input, *size).unwrap()),
                "{codec:?} to {size}"
            );
        }
    }
}

#[test]
fn damaged_streams_fail_as_on_the_host() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(2));
    for codec in &[Codec::Snappy, Codec::Lz4] {
        let inputs = (0..200).map(|_| {
            let size = pick(&mut random, &[10, 100, 1000, 1000, 30_000]);
            let mut input = random_stream(&mut random, codec, size);
            let at = random.random_range(0..input.len());
            match random.random_range(0..4) {
                0 => input.truncate(at),
                1 => input[at..].fill(pick(&mut random, &[0, 0xfc, 0xff])),
                _ => input[at] = random.random(),
            }
            (input, size)
        });
        let inputs: Vec<_> = inputs.collect();
        let outputs = decompress(&stream, |_, _| codec.clone(), &inputs);
        for (ours, (input, size)) in outputs.iter().zip(&inputs) {
            assert!(
                *ours == decompress_on_host(codec, input, *size),
                "{codec:?} {input:?} to {size}"
            );
        }
        assert!(outputs.iter().filter(|output| output.is_none()).count() > 50);
    }
}
