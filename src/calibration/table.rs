//! The rows that calibration sorts: the same on every run, and in no order.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;
use std::thread;

use datafusion::arrow::array::{
    ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringViewBuilder,
};
use datafusion::datasource::MemTable;
use datafusion::error::Result;

const BATCH_ROWS: usize = 8192;
const WORDS: [&str; 16] = [
    "a ",
    "of ",
    "the ",
    "over ",
    "under ",
    "stream ",
    "kernel ",
    "warp ",
    "link ",
    "page ",
    "sorted ",
    "frames ",
    "in ",
    "slowly ",
    "and ",
    "partition ",
];

/// Full batches, dealt to as many of `partitions` as they suffice for.
pub fn random_table(rows: usize, partitions: usize) -> Result<MemTable> {
    let partitions = partitions.min(rows.div_ceil(BATCH_ROWS));
    let partition = |number: usize| {
        let firsts = (number * BATCH_ROWS..rows).step_by(partitions * BATCH_ROWS);
        firsts.map(|first| batch(first..rows.min(first + BATCH_ROWS), rows)).collect()
    };
    let partitions: Vec<Vec<_>> = thread::scope(|scope| {
        let workers: Vec<_> = (0..partitions).map(|n| scope.spawn(move || partition(n))).collect();
        workers.into_iter().map(|worker| worker.join().expect("no worker panics")).collect()
    });
    MemTable::try_new(partitions[0][0].schema(), partitions)
}

fn batch(rows: Range<usize>, table_rows: usize) -> RecordBatch {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let noise: Vec<u64> = rows.map(|row| hasher.hash_one(row)).collect();
    let bits = |turn: u32| noise.iter().map(move |noise| noise.rotate_right(turn) as u32);
    let integers = |turn, below: u32| {
        Arc::new(Int64Array::from_iter_values(bits(turn).map(|bits| (bits % below).into()))) as _
    };
    let floats = |turn| {
        Arc::new(Float64Array::from_iter_values(bits(turn).map(|bits| f64::from(bits) / 7.0))) as _
    };
    let (mut words, mut text) = (StringViewBuilder::new(), String::new());
    for noise in &noise {
        text.clear();
        text.extend((0..3 + noise % 6).map(|word| WORDS[(noise >> (8 + 4 * word)) as usize % 16]));
        words.append_value(&text);
    }
    let columns: [(&str, ArrayRef); 7] = [
        ("a", integers(0, u32::MAX)),
        ("b", integers(32, u32::MAX)),
        ("few", Arc::new(Int32Array::from_iter_values(bits(20).map(|bits| bits as i32 % 500)))),
        ("many", integers(40, table_rows as u32 / 40)),
        ("x", floats(10)),
        ("y", floats(50)),
        ("words", Arc::new(words.finish())),
    ];
    RecordBatch::try_from_iter(columns).expect("the columns have one length")
}
