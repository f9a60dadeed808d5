//! Pages put together byte by byte: forms that the parquet crate does not write, and headers that lie.

use std::io::Write;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int32Type};
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use rand::prelude::*;

use super::super::codecs::Body;
use super::super::header::Header;
use super::damage::damage;
use super::files::{codecs, pick};
use super::{Chunk, Leaf, Pages, decode, read_back, upload};
use crate::testing;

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

/// The parquet crate writes only blocks of four miniblocks.
#[test]
fn deltas_are_read_in_blocks_of_any_shape() {
    let mut random = StdRng::seed_from_u64(4);
    let varint = |number: usize| [number as u8 | 0x80, (number >> 7) as u8];
    for (miniblocks, per_miniblock) in [(1, 128), (8, 256), (4, 96), (100, 32), (2, 4800)] {
        let (rows, per_block) = (random.random_range(9000..12_000), miniblocks * per_miniblock);
        let mut body = [per_block, miniblocks, rows, 2 * 5].map(varint).concat();
        let mut values = vec![5];
        while values.len() < rows {
            // The least difference is -3, and each adds 0 or 1 bytes.
            let widths: Vec<_> = (0..miniblocks).map(|_| pick(&mut random, &[0, 8])).collect();
            body.extend([&[5], &widths[..]].concat());
            let differences = widths.iter().flat_map(|width| vec![*width; per_miniblock]);
            for width in differences.take(rows - values.len()) {
                let added = (width > 0).then(|| random.random::<u8>());
                body.extend(added);
                values.push(values[values.len() - 1] - 3 + i32::from(added.unwrap_or(0)));
            }
        }
        let bytes = page(0, 5, &[rows as u32, 5, 3], body.len(), &body);
        let read = integers("required", Compression::UNCOMPRESSED, &bytes, rows).unwrap();
        assert!(
            read.into_iter().eq(values.into_iter().map(Some)),
            "{miniblocks} of {per_miniblock}"
        );
    }
}

#[test]
fn pages_that_did_not_compress_are_read_where_they_lie() {
    let mut random = StdRng::seed_from_u64(5);
    for size in testing::lengths_around(&[2, 15, 60, 256, 270, 1 << 15]) {
        let bytes: Vec<u8> = (0..size).map(|_| random.random()).collect();
        let snappy = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
        let blocks =
            [(Compression::SNAPPY, snappy), (Compression::LZ4_RAW, lz4_flex::compress(&bytes))];
        for (codec, block) in blocks {
            let body = Body::new(codec, &block, 0..block.len(), size).unwrap();
            assert!(
                matches!(body, Body::Stored(range) if block[range.clone()] == bytes),
                "{size} in {codec}"
            );
        }
    }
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
