//! Zstandard alone, against the reference library.

use std::io::Write;

use parquet::basic::Compression;
use rand::prelude::*;
use zstd::stream::raw::CParameter;

use super::damage::damage;
use super::files::pick;
use super::streams::decompress;
use crate::algorithms::parquet::codecs::Body;
use crate::algorithms::parquet::zstd::list_blocks;
use crate::device::kernels::{Codec, Literals, ZstdBlock};
use crate::device::tuning::BYTE_TILE;
use crate::testing;

/// Integers, noise, or literals and copies of a drawn style.
fn random_bytes(random: &mut StdRng, size: usize) -> Vec<u8> {
    let (shape, mask) = (random.random_range(0..6), pick(random, &[0, 1, 15, 127, 255]));
    let longest_literal = pick(random, &[1, 4, 30, 3000, 70_000]);
    let longest_copy = pick(random, &[4, 10, 300, 70_000]);
    let (farthest, mut bytes) = (pick(random, &[4, 100, 1 << 20]), Vec::new());
    while bytes.len() < size {
        match shape {
            0 => bytes.extend(random.random_range(0..2_000_000_u64).to_le_bytes()),
            1 => bytes.push(random.random::<u8>() & random.random::<u8>() & mask),
            _ => {
                let literals = random.random_range(usize::from(bytes.is_empty())..=longest_literal);
                bytes.extend((0..literals.min(size)).map(|_| random.random::<u8>() & mask));
                let distance = random.random_range(1..=farthest.min(bytes.len()));
                for _ in 0..random.random_range(0..=longest_copy.min(size)) {
                    bytes.push(bytes[bytes.len() - distance]);
                }
            }
        }
    }
    bytes.truncate(size);
    bytes
}

/// Flushes make small blocks, which share their trees, tables and history.
fn compress(random: &mut StdRng, bytes: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), pick(random, &[-3, 1, 3, 9, 17])).unwrap();
    encoder.include_checksum(random.random()).unwrap();
    encoder.set_parameter(CParameter::WindowLog(pick(random, &[12, 19, 19]))).unwrap();
    encoder.set_pledged_src_size(random.random::<bool>().then_some(bytes.len() as u64)).unwrap();
    let pieces = pick(random, &[1, 1, 3, 12]);
    for (index, piece) in bytes.chunks(bytes.len() / pieces + 1).enumerate() {
        if index > 0 {
            encoder.flush().unwrap();
        }
        encoder.write_all(piece).unwrap();
    }
    encoder.finish().unwrap()
}

/// One frame, or two with one to skip between them.
fn random_page(random: &mut StdRng, size: usize) -> Vec<u8> {
    let bytes = random_bytes(random, size);
    if random.random_bool(0.8) {
        return compress(random, &bytes);
    }
    let (first, second) = bytes.split_at(random.random_range(0..=size));
    let skipped = vec![0x5a, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 0xff, 0xff];
    [compress(random, first), skipped, compress(random, second)].concat()
}

/// A frame of unstated size with a window of 1 MiB, from each block's kind and body.
fn frame_of(blocks: &[(usize, &[u8])]) -> Vec<u8> {
    let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 10 << 3];
    for (index, (kind, body)) in blocks.iter().enumerate() {
        let header = body.len() << 3 | kind << 1 | usize::from(index + 1 == blocks.len());
        frame.extend([&header.to_le_bytes()[..3], body].concat());
    }
    frame
}

fn on_host(page: &[u8], size: usize) -> Option<Vec<u8>> {
    zstd::bulk::decompress(page, size).ok().filter(|bytes| bytes.len() == size)
}

fn on_device(pages: &[(Vec<u8>, usize)]) -> Vec<Option<Vec<u8>>> {
    let codec = |page: &[u8], size| Codec::Zstd(list_blocks(page, size).unwrap().into());
    decompress(&testing::stream(), codec, pages)
}

#[test]
fn pages_decompress_as_on_the_host() {
    let mut random = StdRng::seed_from_u64(1);
    let mut sizes = testing::lengths_around(&[2, 32, 448, 2048, BYTE_TILE, 128 << 10]);
    sizes.extend((0..120).map(|i| random.random_range(1..[300_000, 20_000, 3000, 3000][i % 4])));
    let pages: Vec<_> =
        sizes.into_iter().map(|size| (random_page(&mut random, size), size)).collect();
    for (ours, (page, size)) in on_device(&pages).into_iter().zip(&pages) {
        assert!(ours == Some(on_host(page, *size).unwrap()), "{} to {size} bytes", page.len());
    }

    let blocks = pages.iter().flat_map(|(page, size)| list_blocks(page, *size).unwrap());
    let blocks: Vec<_> = blocks.collect();
    let met = |test: &dyn Fn(&ZstdBlock) -> bool| blocks.iter().any(test);
    for kind in [Literals::Raw, Literals::Repeated, Literals::OneStream, Literals::FourStreams] {
        assert!(met(&|block| block.kind == kind), "{kind:?}");
    }
    assert!(met(&|block| block.kind == Literals::FourStreams && block.tree != block.literals));
    for table in 0..3 {
        assert!(met(&|block| block.sequences[table] != block.sequences[3]), "table {table}");
    }
}

/// With one symbol in each table, a stream is only extra bits. That reaches what compressors avoid.
#[test]
fn rare_sequences_decompress_as_on_the_host() {
    let mut random = StdRng::seed_from_u64(2);
    let noise: Vec<u8> = (0..70_000).map(|_| random.random()).collect();
    // Repeated literals, the sequences' count, a symbol for each table, and the stream.
    let block = |literals: usize, count: &[u8], symbols: [u8; 3], stream: &[u8]| {
        [&(literals << 4 | 0b1101).to_le_bytes()[..3], b"x", count, &[0x54], &symbols, stream]
            .concat()
    };
    let far = block(0, &[1], [0, 10, 0], &[0x21, 0x04]);
    let ever_nearer = block(0, &[20], [0, 1, 0], &[0xff, 0xff, 0x1f]);
    let ever_nearer_again = [0, 20, 0xfc, 0xff, 0x55, 0x1f];
    let down_to_zero = block(0, &[1], [0, 1, 0], &[0b11]);
    let most_sequences = block(0x7f01, &[255, 1, 0], [1, 0, 0], &[1]);
    let many_extra_bits = block(1 << 15, &[1], [34, 15, 51], &[0, 0, 0, 0, 0x55, 0x20]);
    let pages = [
        (frame_of(&[(0, &noise), (2, &far), (2, &ever_nearer), (2, &ever_nearer_again)]), 70_123),
        (frame_of(&[(0, &noise), (2, &most_sequences)]), 70_000 + 4 * 0x7f01),
        (frame_of(&[(0, &noise), (2, &many_extra_bits)]), 70_000 + (1 << 16) + 3),
        (frame_of(&[(0, &noise), (2, &down_to_zero)]), 70_003),
        ([frame_of(&[(0, &noise)]), frame_of(&[(2, &far)])].concat(), 70_003),
    ];
    for (index, (ours, (page, size))) in on_device(&pages).into_iter().zip(&pages).enumerate() {
        assert!(ours == on_host(page, *size) && ours.is_some() == (index < 3), "page {index}");
    }
}

/// The library lets some streams end a few bits off, so it takes a little that we refuse.
#[test]
fn damaged_pages_fail_or_decompress_as_on_the_host() {
    let mut random = StdRng::seed_from_u64(3);
    let pages = (0..600).map(|_| {
        let size = pick(&mut random, &[100, 1000, 1000, 3000, 20_000]);
        let mut page = random_page(&mut random, size);
        let reach = page.len().min(pick(&mut random, &[60, usize::MAX]));
        damage(&mut random, &mut page[..reach]);
        (page, size)
    });
    let pages: Vec<_> = pages.filter(|(page, size)| list_blocks(page, *size).is_some()).collect();
    let (mut refused, mut only_by_us) = (0, 0);
    for (ours, (page, size)) in on_device(&pages).into_iter().zip(&pages) {
        let theirs = on_host(page, *size);
        assert!(ours.is_none() || ours == theirs, "{page:?} to {size}");
        refused += usize::from(ours.is_none());
        only_by_us += usize::from(ours != theirs);
    }
    assert!(
        refused > 150 && only_by_us < refused / 10,
        "{refused} refused, {only_by_us} only by us"
    );
}

#[test]
fn the_host_takes_what_the_device_does_not() {
    let body = |page: &[u8], size| {
        Body::new(Compression::ZSTD(Default::default()), page, 0..page.len(), size)
    };
    let tiny_blocks = frame_of(&[(0, b"ab".as_slice()); 100]);
    assert!(
        matches!(body(&tiny_blocks, 200), Ok(Body::Decompressed(bytes)) if bytes == b"ab".repeat(100))
    );
    assert!(body(&tiny_blocks, 201).is_err());

    let mut stored = frame_of(&[(0, b"abc")]);
    assert!(matches!(body(&stored, 3), Ok(Body::Stored(range)) if range == (9..12)));
    stored[4] = 1;
    stored.insert(6, 7);
    assert!(body(&stored, 3).is_err(), "there is no dictionary 7");
}
