use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int32Type};
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use rand::prelude::*;

use super::super::header::Header;
use super::files::{FORMS, File, codecs, encodings, pick};
use super::streams::bare_page;
use super::{Chunk, Leaf, Pages, decode, decode_file, read_back, upload};
use crate::testing;

fn damage(random: &mut StdRng, bytes: &mut [u8]) {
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
    let pages = strings.iter().map(|string| {
        // What follows would complete a character that is cut short.
        let bytes = [&(string.len() as u32).to_le_bytes(), &string[..], &[0x80; 3]].concat();
        bare_page(&stream, &upload(&stream, &bytes, random.random_range(0..8)), 1)
    });
    let outcomes = stream.decode_pages(&pages.collect::<Vec<_>>()).unwrap();
    for (string, outcome) in strings.iter().zip(outcomes) {
        assert_eq!(outcome.fault().is_none(), str::from_utf8(string).is_ok(), "{string:x?}");
    }
}

/// A header of `kind` whose own struct is `field` and holds `numbers`, then `body`.
fn page(kind: u32, field: u8, numbers: &[u32], size: usize, body: &[u8]) -> Vec<u8> {
    let integers = |numbers: &[u32]| -> Vec<u8> {
        let padded =
            |number: &u32| [0, 7, 14, 21, 28].map(|shift| (number << 1 >> shift) as u8 | 0x80);
        numbers.iter().flat_map(|number| [&[0x15][..], &padded(number), &[0]].concat()).collect()
    };
    let outer = integers(&[kind, size as u32, body.len() as u32]);
    [&outer, &[(field - 3) << 4 | 12][..], &integers(numbers), &[0, 0], body].concat()
}

/// Decodes a chunk of one column of INT32, whose footer says that it makes 100 bytes.
fn integers(
    repetition: &str,
    codec: Compression,
    bytes: &[u8],
    rows: usize,
) -> Result<Vec<Option<i32>>, String> {
    let message = parse_message_type(&format!("message m {{ {repetition} int32 c; }}")).unwrap();
    let chunk = ColumnChunkMetaData::builder(SchemaDescriptor::new(Arc::new(message)).column(0));
    let chunk = chunk.set_compression(codec).set_total_uncompressed_size(100).build().unwrap();
    let pages = Pages::parse(&chunk, bytes, rows).map_err(|damage| damage.to_string())?;
    let (stream, leaf) = (testing::stream(), Leaf::new(&chunk, &DataType::Int32).unwrap());
    let chunk = Chunk { bytes: upload(&stream, bytes, 0), pages: &pages, leaf: &leaf };
    let table = decode(&stream, &[vec![chunk]]).unwrap().map_err(|bad| bad.damage.to_string())?;
    Ok(read_back(&stream, &table)[0].as_primitive::<Int32Type>().iter().collect())
}

#[test]
fn no_header_causes_a_large_allocation() {
    const HUGE: u32 = i32::MAX as u32;
    let refusal = |codec, bytes: Vec<u8>| integers("required", codec, &bytes, 1).unwrap_err();
    for codec in &codecs()[1..] {
        let why = refusal(*codec, page(0, 5, &[1, 0, 3], HUGE as usize, &[0; 20]));
        assert!(why.contains("stated size") || why.contains("and the footer 100"), "{why}");
    }
    let plain = Compression::UNCOMPRESSED;
    assert!(refusal(plain, page(0, 5, &[HUGE, 0, 3], 4, &[0; 4])).contains("and the row group 1"));
    assert!(refusal(plain, page(2, 7, &[HUGE, 0], 4, &[0; 4])).contains("fewer values"));
    assert!(
        refusal(plain, page(3, 8, &[1, 0, 1, 0, HUGE, HUGE], 4, &[0; 4]))
            .contains("levels are longer")
    );
    assert!(
        refusal(plain, page(0, 5, &[1, 8, 3], 2, &[0, 2])).contains("dictionary page is missing")
    );
    assert!(refusal(plain, vec![0x9c; 100_000]).contains("nests too deep"));
}

#[test]
fn any_bytes_are_a_header_or_an_error() {
    let mut random = StdRng::seed_from_u64(3);
    let sound = page(3, 8, &[9, 0, 9, 0, 2, 0], 40, &[]);
    let parsed = (0..100_000).filter(|round| {
        let mut bytes = sound.clone();
        (0..round % 8).for_each(|_| damage(&mut random, &mut bytes));
        Header::read(&mut &bytes[..]).is_ok()
    });
    assert!((12_500..50_000).contains(&parsed.count()));
    assert!((0..sound.len()).all(|length| Header::read(&mut &sound[..length]).is_err()));
}

#[test]
fn the_old_forms_of_lz4_and_of_levels_are_read() {
    let values: Vec<u8> = (0..30_000_i32).flat_map(|value| (value % 1000).to_le_bytes()).collect();
    let hadoop = values.chunks(50_001).flat_map(|part| {
        let block = lz4_flex::compress(part);
        [&(part.len() as u32).to_be_bytes()[..], &(block.len() as u32).to_be_bytes(), &block]
            .concat()
    });
    let mut frame = lz4_flex::frame::FrameEncoder::new(Vec::new());
    frame.write_all(&values).unwrap();
    for body in [hadoop.collect(), frame.finish().unwrap(), lz4_flex::compress(&values)] {
        let bytes = page(0, 5, &[30_000, 0, 3], values.len(), &body);
        let read = integers("required", Compression::LZ4, &bytes, 30_000).unwrap();
        assert!(read.into_iter().eq((0..30_000).map(|value| Some(value % 1000))));
    }
    let bytes = page(0, 5, &[3, 0, 4], 9, &[0b110, 7, 0, 0, 0, 8, 0, 0, 0]);
    assert_eq!(
        integers("optional", Compression::UNCOMPRESSED, &bytes, 3),
        Ok(vec![None, Some(7), Some(8)])
    );
}
