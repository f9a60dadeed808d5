use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::basic::Compression;
use rand::prelude::*;

use super::files::{FORMS, File, codecs, encodings, pick};
use super::streams::bare_page;
use super::{decode_file, read_back, upload};
use crate::device::kernels::{Fault, Page};
use crate::device::tuning::CHECKSUM_TILE;
use crate::testing;

pub fn damage(random: &mut StdRng, bytes: &mut [u8]) {
    for _ in 0..random.random_range(1..3) {
        let at = random.random_range(0..bytes.len());
        let choices = [0, 0x7f, 0xff, bytes[at] ^ 1 << random.random_range(0..8), random.random()];
        let end = bytes.len().min(at + pick(random, &[1, 1, 1, 4]));
        bytes[at..end].fill(pick(random, &choices));
    }
}

/// Each reader takes some damage that the other refuses, but they never give different rows.
#[test]
fn a_damaged_chunk_is_named_or_read_as_the_parquet_crate_reads_it() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(1));
    let (mut refused, mut compared) = (0, 0);
    for _ in 0..800 {
        let form = pick(&mut random, FORMS);
        let columns = [(form, pick(&mut random, &encodings(form)))];
        let codec =
            if random.random() { Compression::UNCOMPRESSED } else { pick(&mut random, &codecs()) };
        let rows = pick(&mut random, &[3, 40, 300]);
        let mut file = File::write(&mut random, &columns, codec, &[1, rows], 200);
        let (start, length) = file.footer.metadata().row_group(1).column(0).byte_range();
        let mut bytes = file.bytes.to_vec();
        damage(&mut random, &mut bytes[start as usize..][..length as usize]);
        file.bytes = bytes.into();

        match decode_file(&stream, &file) {
            Err(bad) => {
                assert_eq!((bad.row_group, bad.column), (1, 0), "{}", bad.damage);
                refused += 1;
            }
            Ok(table) => {
                let ours = read_back(&stream, &table);
                if let Ok(Ok(theirs)) = catch_unwind(AssertUnwindSafe(|| file.read())) {
                    assert_eq!(ours, theirs, "{columns:?} in {codec}");
                    compared += 1;
                }
            }
        }
    }
    assert!(refused > 200 && compared > 200, "{refused} refused, {compared} compared");
}

#[test]
fn utf8_is_checked_as_rust_checks_it() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(2));
    let leads =
        [0x7f, 0x80, 0xc1, 0xc2, 0xdf, 0xe0, 0xe1, 0xed, 0xef, 0xf0, 0xf1, 0xf4, 0xf5, 0xff];
    let mut strings = Vec::new();
    for lead in leads {
        for second in [0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0] {
            for rest in [&[][..], &[0x80], &[0xbf, 0x80], &[0x80, 0xc0], &[0x41, 0x80]] {
                let [before, after] = [17, 2].map(|most| vec![b'a'; random.random_range(0..most)]);
                strings.push([&before, &[lead, second][..], rest, &after].concat());
            }
        }
    }
    // Long ones are checked in pieces, which may begin within any character.
    for round in 0..100 {
        let letters =
            (0..random.random_range(400..900)).map(|_| pick(&mut random, &['a', 'é', '€', '𝄞']));
        let mut string = letters.collect::<String>().into_bytes();
        let at = string.len() * random.random_range(0..=32) / 32;
        string.splice(at..at, vec![0x80; round % 5 / 3]);
        strings.push(string);
    }
    let pages = strings.iter().map(|string| {
        // What follows would complete a character that is cut short.
        let bytes = [&(string.len() as u32).to_le_bytes(), &string[..], &[0x80; 3]].concat();
        bare_page(&stream, &upload(&stream, &bytes, random.random_range(0..8)), 1)
    });
    let outcomes = stream.decode_pages(&pages.collect::<Vec<_>>(), None).unwrap();
    for (string, outcome) in strings.iter().zip(outcomes) {
        assert_eq!(outcome.fault().is_none(), str::from_utf8(string).is_ok(), "{string:x?}");
    }
}

#[test]
fn checksums_are_computed_as_zlib_computes_them() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(3));
    let around_tiles = [1, 2, 5].map(|tiles| tiles * CHECKSUM_TILE - 5..tiles * CHECKSUM_TILE + 6);
    let sizes = (0..40).chain(1020..1030).chain(around_tiles.into_iter().flatten());
    let mut pages = Vec::new();
    for size in sizes {
        let (mut bytes, mut crc) = (vec![0; size], flate2::Crc::new());
        random.fill_bytes(&mut bytes);
        crc.update(&bytes);
        let mut add = |bytes: &[u8], expected| {
            let stored = upload(&stream, bytes, size % 7);
            let page = bare_page(&stream, &stored, 0);
            pages.push(Page { checksum: Some((stored, expected)), ..page });
        };
        add(&bytes, crc.sum());
        match bytes.choose_mut(&mut random) {
            Some(byte) => {
                *byte ^= 1 << random.random_range(0..8);
                add(&bytes, crc.sum());
            }
            None => add(&bytes, 1),
        }
    }
    for (index, outcomes) in stream.decode_pages(&pages, None).unwrap().chunks(2).enumerate() {
        let faults = [outcomes[0].fault(), outcomes[1].fault()];
        assert_eq!(faults, [None, Some(Fault::Checksum)], "page {index}");
    }
}
