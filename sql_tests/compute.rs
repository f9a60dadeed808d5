//! `sortie::compute`, against Arrow's row format and the standard library's stable sort.

use datafusion::arrow::array::{RecordBatch, RecordBatchIterator, UInt32Array};
use datafusion::arrow::compute::{SortOptions, take_record_batch};
use datafusion::arrow::row::{RowConverter, SortField};
use sortie::Error;
use sortie::compute::{Gpu, SortKey};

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
            SortKey { column, options }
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
    let by = |column| [SortKey { column, options: SortOptions::default() }];
    let message = |error: Error| error.to_string();

    assert!(message(gpu.sort(&table, &[], None).unwrap_err()).contains("at least one key"));
    assert!(message(gpu.sort(&table, &by(7), None).unwrap_err()).contains("index 7 out of bounds"));
    assert!(message(gpu.sort_to_indices(&table, &by(7), None).unwrap_err()).contains("index 7"));
    let other = random.table(&["Utf8".parse().unwrap()], 5);
    let mixed = RecordBatchIterator::new([Ok(table.clone()), Ok(other)], table.schema());
    assert!(message(gpu.sort_stream(mixed, &by(1), None).err().unwrap()).contains("schema"));

    assert!(matches!(Gpu::open(99), Err(Error::NoGpu(_))));
    let full = gpu.with_memory_limit(100).sort(&table, &by(1), None);
    assert!(matches!(full, Err(Error::OutOfMemory { limit: Some(100), .. })));
}
