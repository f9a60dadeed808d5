use arrow::array::{ArrayRef, AsArray};
use parquet::basic::{Compression, Encoding};
use rand::prelude::*;

use super::files::{FORMS, File, Form, codecs, encodings, pick};
use super::{decode_file, decode_files, read_back};
use crate::device::Stream;
use crate::device::tuning::VALUE_TILE;
use crate::testing;

fn check(stream: &Stream, file: &File) {
    let table = decode_file(stream, file).unwrap();
    let (ours, theirs) = (read_back(stream, &table), file.read().unwrap());
    for (index, chunk) in file.footer.metadata().row_group(0).columns().iter().enumerate() {
        assert!(
            ours[index].to_data() == theirs[index].to_data(),
            "{} of {chunk:?}",
            ours[index].data_type()
        );
        assert_eq!(table.columns[index].validity.is_some(), theirs[index].null_count() > 0);
    }
}

pub fn with_each_encoding<'a>(forms: impl IntoIterator<Item = &'a Form>) -> Vec<(Form, Encoding)> {
    let each = |form: &Form| {
        let form = *form;
        encodings(form).into_iter().map(move |encoding| (form, encoding))
    };
    forms.into_iter().flat_map(each).collect()
}

#[test]
fn every_type_in_every_encoding() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(1));
    let mut columns = with_each_encoding(FORMS);
    for _ in 0..2 {
        columns.shuffle(&mut random);
        for (columns, codec) in columns.chunks(6).zip(codecs().into_iter().cycle()) {
            let row_groups = [random.random_range(1..300), random.random_range(1..100)];
            let page_rows = pick(&mut random, &[70, 129, 1000]);
            check(&stream, &File::write(&mut random, columns, codec, &row_groups, page_rows));
        }
    }
}

/// Each file draws its physical type, encoding, codec and version, and whether it allows nulls.
#[test]
fn the_files_of_a_batch_share_only_an_arrow_type() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(6));
    let more_forms = [
        ("int64", "", "Timestamp(s)"),
        ("int64", "(DECIMAL(9, 2))", "Decimal128(9, 2)"),
        ("fixed_len_byte_array(5)", "(DECIMAL(9, 2))", "Decimal128(9, 2)"),
    ];
    let mut choices = with_each_encoding(FORMS.iter().chain(&more_forms));
    choices.sort_by_key(|(form, _)| form.2);
    for choices in choices.chunk_by(|(a, _), (b, _)| a.2 == b.2) {
        let write = |_| {
            let columns = [(); 2].map(|()| pick(&mut random, choices));
            let codec = pick(&mut random, &codecs());
            let rows = pick(&mut random, &[1, 31, 64, 75, 200, VALUE_TILE + 9]);
            let page_rows = pick(&mut random, &[70.max(rows / 3), rows]);
            File::write(&mut random, &columns, codec, &[rows], page_rows)
        };
        let files = [(); 6].map(write);
        let (batch, mut start) = (read_back(&stream, &decode_files(&stream, &files).unwrap()), 0);
        for file in &files {
            let group = file.footer.metadata().row_group(0);
            for (index, theirs) in file.read().unwrap().iter().enumerate() {
                let ours = batch[index].slice(start, theirs.len());
                assert!(ours.to_data() == theirs.to_data(), "{:?}", group.column(index));
            }
            start += group.num_rows() as usize;
        }
    }
}

#[test]
fn pages_of_several_tiles() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(2));
    let forms = FORMS.iter().filter(|form| ["Boolean", "Int64", "Utf8View"].contains(&form.2));
    for column in with_each_encoding(forms) {
        for rows in testing::lengths_around(&[2 * VALUE_TILE]) {
            let codec = pick(&mut random, &codecs()[..5]);
            check(&stream, &File::write(&mut random, &[column], codec, &[7, rows], rows));
        }
    }
}

#[test]
fn runs_of_several_input_tiles() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(3));
    let columns = [(FORMS[0], Encoding::RLE), (FORMS[3], Encoding::RLE_DICTIONARY)];
    for _ in 0..4 {
        check(
            &stream,
            &File::write(&mut random, &columns, Compression::UNCOMPRESSED, &[150_000], 150_000),
        );
    }
}

#[test]
fn row_groups_may_be_empty() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(4));
    let columns = with_each_encoding([&FORMS[0], &FORMS[30]]);
    check(&stream, &File::write(&mut random, &columns, Compression::SNAPPY, &[0, 5, 0, 40], 1));
    let file = File::write(&mut random, &columns, Compression::SNAPPY, &[0], 1);
    assert_eq!(decode_file(&stream, &file).unwrap().rows, 0);
}

#[test]
fn only_long_strings_keep_a_heap() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(5));
    let columns = [(FORMS[30], Encoding::PLAIN); 12];
    let file = File::write(&mut random, &columns, Compression::SNAPPY, &[50], 50);
    let table = decode_file(&stream, &file).unwrap();
    let kept: Vec<_> =
        table.columns.iter().map(|column| !column.heap.as_ref().unwrap().is_empty()).collect();
    let has_long = |strings: &ArrayRef| {
        strings.as_string_view().iter().flatten().any(|string| string.len() > 12)
    };
    assert_eq!(kept, file.read().unwrap().iter().map(has_long).collect::<Vec<_>>());
    assert!(kept.contains(&true) && kept.contains(&false));
}
