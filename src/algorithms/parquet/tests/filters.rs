//! Filtered decoding. The conjuncts here run on the host, so that they suit every type.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::filter;
use arrow::row::{RowConverter, SortField};
use parquet::basic::{Compression, Encoding};
use rand::prelude::*;

use super::damage::damage;
use super::files::{FORMS, File, codecs, encodings, pick};
use super::round_trip::with_each_encoding;
use super::{BadChunk, Uploaded, read_back};
use crate::algorithms::parquet::{Conjunct, Filtered, FilteredBatch, ScanColumn};
use crate::columns::Table;
use crate::device::tuning::{SELECT_TILE, VALUE_TILE};
use crate::device::{Buffer, Stream};
use crate::testing;

/// Passes the rows that `mask` marks, and of those about three quarters of the values of each of the
/// `tested` columns. A null is such a value.
struct Filter {
    mask: Vec<bool>,
    tested: Vec<usize>,
}

fn passes(values: &ArrayRef) -> Vec<bool> {
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())]).unwrap();
    let rows = converter.convert_columns(std::slice::from_ref(values)).unwrap();
    let passes = |row: arrow::row::Row| {
        let mut hasher = DefaultHasher::new();
        (row.data(), values.data_type()).hash(&mut hasher);
        !hasher.finish().is_multiple_of(4)
    };
    rows.iter().map(passes).collect()
}

fn bitmap(stream: &Stream, bits: &[bool]) -> crate::Result<Option<Buffer<u32>>> {
    // The bits beyond the last row are set, and must not count.
    let word = |bits: &[bool]| bits.iter().rev().fold(!0, |word, bit| word << 1 | u32::from(*bit));
    stream.write(bits.chunks(32).map(word).collect()).map(Some)
}

impl Filter {
    fn decode(&self, stream: &Stream, file: &File) -> Result<Filtered, BadChunk> {
        let mask = self.mask.clone();
        let by_mask = move |stream: &Stream, _| bitmap(stream, &mask);
        let mut conjuncts = vec![Conjunct { columns: Vec::new(), test: Arc::new(by_mask) }];
        for &column in &self.tested {
            let by_value = |stream: &Stream, table: Table| {
                bitmap(stream, &passes(&read_back(stream, &table)[0]))
            };
            conjuncts.push(Conjunct { columns: vec![column], test: Arc::new(by_value) });
        }
        let all = Vec::from_iter(0..file.footer.schema().fields().len());
        let uploaded = (0..file.footer.metadata().num_row_groups()).map(|row_group| {
            all.iter().map(|column| Uploaded::new(stream, file, row_group, *column)).collect()
        });
        let uploaded: Vec<Vec<_>> = uploaded.collect::<Result<_, _>>()?;
        let chunks = uploaded.iter().map(|group| group.iter().map(Uploaded::chunk).collect());
        let columns = all.iter().copied().map(ScanColumn::Encoded).collect();
        let batch = FilteredBatch { stream, row_groups: &Vec::from_iter(chunks), columns };
        batch.decode(&conjuncts, &all).unwrap()
    }

    fn apply(&self, columns: &[ArrayRef]) -> Vec<ArrayRef> {
        let verdicts: Vec<_> = self.tested.iter().map(|column| passes(&columns[*column])).collect();
        let passes =
            |(row, is_marked): (usize, &bool)| *is_marked && verdicts.iter().all(|it| it[row]);
        let kept = BooleanArray::from(Vec::from_iter(self.mask.iter().enumerate().map(passes)));
        columns.iter().map(|column| filter(column, &kept).unwrap()).collect()
    }

    fn check(&self, stream: &Stream, file: &File) -> Filtered {
        let (filtered, theirs) =
            (self.decode(stream, file).unwrap(), self.apply(&file.read().unwrap()));
        assert_eq!(filtered.table.as_ref().map_or(0, |table| table.rows), theirs[0].len());
        let ours = filtered.table.iter().flat_map(|table| read_back(stream, table));
        let chunks = file.footer.metadata().row_group(0).columns();
        for ((ours, theirs), chunk) in ours.zip(theirs).zip(chunks) {
            assert!(ours.to_data() == theirs.to_data(), "{} of {chunk:?}", ours.data_type());
        }
        filtered
    }
}

fn random_filter(random: &mut StdRng, rows: usize, columns: usize) -> Filter {
    let share = pick(random, &[0.02, 0.3, 0.6, 0.98, 1.0]);
    Filter {
        mask: (0..rows).map(|_| random.random_bool(share)).collect(),
        tested: (0..columns).filter(|_| random.random_bool(0.25)).collect(),
    }
}

#[test]
fn every_type_in_every_encoding_is_tested_or_decoded_late() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(1));
    let (mut columns, mut entries) = (with_each_encoding(FORMS), 0);
    columns.extend(FORMS.iter().map(|form| (*form, encodings(*form)[1])));
    for _ in 0..3 {
        columns.shuffle(&mut random);
        for (columns, codec) in columns.chunks(5).zip(codecs().into_iter().cycle()) {
            let row_groups = [random.random_range(1..300), random.random_range(1..100)];
            let page_rows = pick(&mut random, &[70, 129, 1000]);
            let file = File::write(&mut random, columns, codec, &row_groups, page_rows);
            let filter = random_filter(&mut random, row_groups.iter().sum(), columns.len());
            entries += filter.check(&stream, &file).entries_evaluated;
        }
    }
    assert!(entries > 200, "only {entries} entries were evaluated");
}

#[test]
fn selections_of_several_tiles() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(2));
    let forms = FORMS.iter().filter(|form| ["Boolean", "Int64", "Utf8View"].contains(&form.2));
    for column in with_each_encoding(forms) {
        for rows in testing::lengths_around(&[2 * SELECT_TILE]) {
            let (columns, codec) = ([column; 2], Compression::UNCOMPRESSED);
            let file = File::write(&mut random, &columns, codec, &[7, rows - 7], rows);
            random_filter(&mut random, rows, columns.len()).check(&stream, &file);
        }
    }
}

#[test]
fn pages_far_from_any_selected_row_are_skipped() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(3));
    let columns = [(FORMS[12], Encoding::RLE_DICTIONARY), (FORMS[30], Encoding::DELTA_BYTE_ARRAY)];
    let (row_groups, rows) = ([2 * SELECT_TILE + 5, 2 * SELECT_TILE], 4 * SELECT_TILE + 5);
    let file = File::write(&mut random, &columns, Compression::SNAPPY, &row_groups, VALUE_TILE / 4);
    let skipped = |selected: &[usize]| {
        let mask = (0..rows).map(|row| selected.contains(&row)).collect();
        Filter { mask, tested: Vec::new() }.check(&stream, &file).pages_skipped
    };
    let all = skipped(&[]);
    for row in [0, SELECT_TILE - 1, SELECT_TILE, row_groups[0], rows - 1] {
        assert!((all / 2..all).contains(&skipped(&[row])), "row {row}");
    }
    assert_eq!(skipped(&Vec::from_iter((0..rows).step_by(SELECT_TILE))), 0);
}

#[test]
fn few_rows_keep_only_their_own_strings() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(5));
    let columns = [(FORMS[30], Encoding::PLAIN); 12];
    let file = File::write(&mut random, &columns, Compression::SNAPPY, &[2000], 2000);
    let filter = Filter { mask: (0..2000).map(|row| row % 20 == 0).collect(), tested: vec![0, 1] };
    let (table, mut all) = (filter.check(&stream, &file).table.unwrap(), 0);
    for (column, strings) in table.columns.iter().zip(read_back(&stream, &table)) {
        let own = strings.as_string_view().total_buffer_bytes_used();
        assert!(column.heap.as_ref().unwrap().len() <= own + 16 * table.rows);
        all += own;
    }
    assert!(all > 0, "no string is long");
}

#[test]
fn damage_is_reported_as_if_there_were_no_filter() {
    let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(4));
    let (mut refused, mut compared) = (0, 0);
    for _ in 0..400 {
        let form = pick(&mut random, FORMS);
        let encoding = pick(&mut random, &encodings(form));
        let columns = [(form, pick(&mut random, &[encoding, encodings(form)[1]]))];
        let mut file =
            File::write(&mut random, &columns, Compression::UNCOMPRESSED, &[1, 300], 200);
        let (start, length) = file.footer.metadata().row_group(1).column(0).byte_range();
        let mut bytes = file.bytes.to_vec();
        damage(&mut random, &mut bytes[start as usize..][..length as usize]);
        file.bytes = bytes.into();

        let mut filter = random_filter(&mut random, 301, 1);
        filter.mask[0] = true; // Otherwise all pages might be skipped.
        match (filter.decode(&stream, &file), super::decode_file(&stream, &file)) {
            (Err(bad), Err(_)) => {
                assert_eq!((bad.row_group, bad.column), (1, 0), "{}", bad.damage);
                refused += 1;
            }
            (Ok(Filtered { table, .. }), Ok(_)) => {
                let ours = table.map(|table| read_back(&stream, &table));
                if let Ok(Ok(theirs)) = catch_unwind(AssertUnwindSafe(|| file.read())) {
                    let theirs = Some(filter.apply(&theirs)).filter(|it| !it[0].is_empty());
                    assert_eq!(ours, theirs, "{columns:?}");
                    compared += 1;
                }
            }
            (ours, unfiltered) => panic!("{columns:?}: {:?}, {:?}", ours.err(), unfiltered.err()),
        }
    }
    assert!(refused > 80 && compared > 80, "{refused} refused, {compared} compared");
}
