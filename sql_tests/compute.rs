//! `sortie::compute`, against Arrow's row format and the standard library's stable sort.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::compute::{SortOptions, take_record_batch};
use datafusion::arrow::datatypes::*;
use datafusion::arrow::row::{RowConverter, SortField};
use sortie::Error;
use sortie::compute::{Gpu, ScanOperator, ScanOptions, SortKey};

use crate::support::random::{Random, flat_types};
use crate::support::{assert_same, rows_of};

fn stable_order(batch: &RecordBatch, keys: &[SortKey]) -> Vec<u32> {
    let columns: Vec<_> = keys.iter().map(|key| batch.column(key.column).clone()).collect();
    let fields = keys.iter().zip(&columns);
    let fields = fields
        .map(|(key, column)| SortField::new_with_options(column.data_type().clone(), key.options));
    let rows = RowConverter::new(fields.collect()).unwrap().convert_columns(&columns).unwrap();
    let mut order: Vec<_> = (0..batch.num_rows() as u32).collect();
    order.sort_by_key(|row| rows.row(*row as usize));
    order
}

#[test]
fn all_three_sorts_are_stable() {
    let (gpu, mut random) = (Gpu::open(0).unwrap(), Random::new(1));
    for rows in [0, 1, 50, 50, 700, 700, 700, 3000, 9000] {
        let types =
            [random.pick(&flat_types()), random.pick(&flat_types()), "Utf8".parse().unwrap()];
        let table = random.table(&types, rows);
        let keys = [2, 1].map(|column| {
            let options =
                SortOptions::new(random.pick(&[true, false]), random.pick(&[true, false]));
            SortKey::new(column, options)
        });
        for limit in [None, Some(random.pick(&[0, 3, 40, 5000]))] {
            let case = format!("{rows} rows of {types:?}, {keys:?}, limit {limit:?}");
            let mut order = stable_order(&table, &keys);
            order.truncate(limit.unwrap_or(rows));
            assert_same(gpu.sort_to_indices(&table, &keys, limit).unwrap().values(), &order, &case);

            let expected = take_record_batch(&table, &UInt32Array::from(order)).unwrap();
            let sorted = gpu.sort(&table, &keys, limit).unwrap();
            sorted.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
            assert!(sorted == expected, "{case}");

            let input = random.partitions(&table).concat().into_iter().map(Ok);
            let sorted =
                gpu.sort_stream(RecordBatchIterator::new(input, table.schema()), &keys, limit);
            let sorted: Vec<_> = sorted.unwrap().map(Result::unwrap).collect();
            assert_same(
                &rows_of(&sorted, &[0, 1, 2, 3]),
                &rows_of(&[expected], &[0, 1, 2, 3]),
                &case,
            );
        }
    }
}

#[test]
fn bad_arguments_are_errors() {
    let gpu = Gpu::open(0).unwrap();
    let mut random = Random::new(2);
    let table = random.table(&["Int32".parse().unwrap()], 1000);
    let by = |column| [SortKey::new(column, SortOptions::default())];
    let message = |error: Error| error.to_string();

    assert!(message(gpu.sort(&table, &[], None).unwrap_err()).contains("at least one key"));
    assert!(message(gpu.sort(&table, &by(7), None).unwrap_err()).contains("index 7 out of bounds"));
    assert!(message(gpu.sort_to_indices(&table, &by(7), None).unwrap_err()).contains("index 7"));
    let other = random.table(&["Utf8".parse().unwrap()], 5);
    let mixed = RecordBatchIterator::new([Ok(table.clone()), Ok(other)], table.schema());
    assert!(message(gpu.sort_stream(mixed, &by(1), None).err().unwrap()).contains("schema"));

    for offsets in [&[][..], &[0, 5], &[1, 1000], &[0, 9, 3, 1000]] {
        assert!(
            message(gpu.sort_segments(&table, &by(1), offsets).unwrap_err())
                .contains("must ascend")
        );
    }
    let strings = random.array(&DataType::Utf8, 3);
    let sum = gpu.scan(&strings, ScanOperator::Sum, ScanOptions::default());
    assert!(message(sum.unwrap_err()).contains("no Sum scan of Utf8"));

    assert!(matches!(Gpu::open(99), Err(Error::NoGpu(_))));
    let full = gpu.with_memory_limit(100).sort(&table, &by(1), None);
    assert!(matches!(full, Err(Error::OutOfMemory { limit: Some(100), .. })));
}

/// Segments of every size class, some of them empty.
fn offsets(random: &mut Random, rows: usize) -> Vec<u32> {
    let mut offsets = vec![0];
    while *offsets.last().unwrap() < rows as u32 {
        let longest = random.pick(&[3, 3, 40, 700, 6000]);
        offsets.push((offsets.last().unwrap() + random.below(longest) as u32).min(rows as u32));
    }
    offsets
}

#[test]
fn segments_are_sorted_stably_where_they_are() {
    let (gpu, mut random) = (Gpu::open(0).unwrap(), Random::new(3));
    for (rows, key) in [
        (0, "Int32"),
        (900, "Int16"),
        (9000, "Float64"),
        (5000, "Utf8"),
        (900, "Decimal256(76, 0)"),
    ] {
        let table = random.table(&[key.parse().unwrap()], rows);
        let (keys, offsets) =
            ([SortKey::new(1, SortOptions::default().desc())], offsets(&mut random, rows));
        let mut expected = stable_order(&table, &keys);
        expected.sort_by_key(|row| offsets.partition_point(|offset| offset <= row));
        assert_same(
            gpu.sort_segments_to_indices(&table, &keys, &offsets).unwrap().values(),
            &expected,
            key,
        );
        let expected = take_record_batch(&table, &UInt32Array::from(expected)).unwrap();
        assert!(gpu.sort_segments(&table, &keys, &offsets).unwrap() == expected, "{key}");
    }
}

/// Checks each way of scanning against a serial loop. `identity` is the fold of no values.
fn check_scans<T: ArrowPrimitiveType>(
    random: &mut Random,
    values: PrimitiveArray<T>,
    operator: ScanOperator,
    identity: Option<T::Native>,
    fold: impl Fn(T::Native, T::Native) -> T::Native,
) {
    let (backward, exclusive) = (random.pick(&[true, false]), random.pick(&[true, false]));
    let (segmented, whole) = (offsets(random, values.len()), vec![0, values.len() as u32]);
    let offsets = random.pick(&[segmented, whole]);
    let mut expected = vec![None; values.len()];
    for ends in offsets.windows(2) {
        let mut rows: Vec<_> = (ends[0] as usize..ends[1] as usize).collect();
        if backward {
            rows.reverse();
        }
        rows.into_iter().fold(identity, |before, row| {
            let value = values.is_valid(row).then(|| values.value(row));
            let through = [before, value].into_iter().flatten().reduce(&fold);
            expected[row] = if exclusive { before } else { through };
            through
        });
    }
    let mut options = ScanOptions::default().within(&offsets);
    options = if backward { options.backward() } else { options };
    options = if exclusive { options.exclusive() } else { options };
    let case = format!("{operator:?} of {} {}, {options:?}", values.len(), values.data_type());
    let found =
        Gpu::open(0).unwrap().scan(&(Arc::new(values) as ArrayRef), operator, options).unwrap();
    assert_same(&found.as_primitive::<T>().iter().collect::<Vec<_>>(), &expected, &case);
}

#[test]
fn scans_agree_with_a_serial_loop() {
    fn draw<T: ArrowPrimitiveType>(random: &mut Random, rows: usize) -> PrimitiveArray<T> {
        random.array(&T::DATA_TYPE, rows).as_primitive::<T>().clone()
    }
    let (r, mut data) = (&mut Random::new(4), Random::new(5));
    // Around the tiles of each size of state, which are 256 times 5, 11, 23 and 31 rows.
    let around = [1280, 2816, 5888, 7936].into_iter().flat_map(|tile| tile - 1..=tile + 1);
    for rows in around.chain([0, 1, 33, 40_000]) {
        let sum = ScanOperator::Sum;
        check_scans(r, draw::<Int8Type>(&mut data, rows), sum, Some(0), i8::wrapping_add);
        check_scans(r, draw::<UInt64Type>(&mut data, rows), sum, Some(0), u64::wrapping_add);
        check_scans(r, draw::<Decimal128Type>(&mut data, rows), sum, Some(0), i128::wrapping_add);
        check_scans(
            r,
            draw::<Decimal256Type>(&mut data, rows),
            sum,
            Some(i256::ZERO),
            i256::wrapping_add,
        );
        check_scans(
            r,
            draw::<Int16Type>(&mut data, rows).unary::<_, Float64Type>(f64::from),
            sum,
            Some(0.0),
            |a, b| a + b,
        );
        check_scans(r, draw::<Int32Type>(&mut data, rows), ScanOperator::Min, None, i32::min);
        check_scans(r, draw::<Decimal128Type>(&mut data, rows), ScanOperator::Max, None, i128::max);
        check_scans(
            r,
            draw::<Int16Type>(&mut data, rows),
            ScanOperator::BitAnd,
            Some(-1),
            |a, b| a & b,
        );
        check_scans(
            r,
            draw::<UInt32Type>(&mut data, rows),
            ScanOperator::BitOr,
            Some(0),
            |a, b| a | b,
        );
        check_scans(
            r,
            draw::<Int64Type>(&mut data, rows),
            ScanOperator::BitXor,
            Some(0),
            |a, b| a ^ b,
        );
    }
}

#[test]
fn a_float_scan_gives_the_same_bits_every_time() {
    let (gpu, mut random) = (Gpu::open(0).unwrap(), Random::new(6));
    let values = (0..200_000)
        .map(|_| (random.below(2001) as f64 - 1000.0) * 1.1_f64.powi(random.below(200) as i32));
    let values: ArrayRef = Arc::new(Float64Array::from_iter_values(values));
    let scan = || gpu.scan(&values, ScanOperator::Sum, ScanOptions::default()).unwrap();
    let first = scan();
    assert!((0..5).all(|_| scan() == Arc::clone(&first)));
}

/// Other libraries hand over such arrays, which the Rust library's own constructors refuse.
#[test]
fn null_slots_may_hold_garbage() {
    let words = ["longer than the twelve bytes of a view", "b", "a", "another of the long ones"];
    let rows = 0..3000;
    let clean: StringViewArray = rows.map(|row| (row % 3 > 0).then(|| words[row % 4])).collect();
    let garbage = [u128::MAX, 0x7777 << 64 | 20, 0xff << 32 | 1, 1 << 100];
    let views = clean.views().iter().enumerate();
    let views = views.map(|(row, view)| if row % 3 > 0 { *view } else { garbage[row % 4] });
    let (_, buffers, nulls) = clean.clone().into_parts();
    let views = unsafe { StringViewArray::new_unchecked(views.collect(), buffers, nulls.clone()) };
    let bytes: Vec<_> = clean.iter().map(|it| it.map_or(&b"\xff"[..], str::as_bytes)).collect();
    let (offsets, bytes, _) = BinaryArray::from(bytes).into_parts();
    let text = unsafe { StringArray::new_unchecked(offsets, bytes, nulls) };

    let batch_of = |columns: [ArrayRef; 3]| RecordBatch::try_from_iter(columns.map(|it| ("", it)));
    let dirty =
        [Arc::new(views.clone()) as _, Arc::new(views.to_binary_view()) as _, Arc::new(text) as _];
    let plain: StringArray = clean.iter().collect();
    let clean =
        [Arc::new(clean.clone()) as _, Arc::new(clean.to_binary_view()) as _, Arc::new(plain) as _];
    let (dirty, clean) = (batch_of(dirty).unwrap(), batch_of(clean).unwrap());
    let keys = [SortKey::new(0, SortOptions::default())];
    let expected =
        take_record_batch(&clean, &UInt32Array::from(stable_order(&clean, &keys))).unwrap();
    let gpu = Gpu::open(0).unwrap();
    assert_eq!(gpu.sort(&dirty, &keys, None).unwrap(), expected);
    assert_eq!(gpu.sort(&dirty, &keys, Some(5)).unwrap(), expected.slice(0, 5));
}
