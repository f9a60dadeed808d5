//! The rows that calibration sorts: the same on every run, and in no order.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;
use std::thread;

use datafusion::arrow::array::{
    ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringViewArray, StringViewBuilder,
};
use datafusion::datasource::MemTable;
use datafusion::error::Result;

const BATCH_ROWS: usize = 8192;
const SYLLABLES: [&str; 8] = ["an", "ter", "ly", "ing", "o", "sh", "pre", "ul"];

/// A table of full batches, dealt round-robin to at most `partitions` partitions, none empty.
pub fn random_table(rows: usize, partitions: usize) -> Result<MemTable> {
    let partitions = partitions.min(rows.div_ceil(BATCH_ROWS));
    let partition = |number: usize| {
        let firsts = (number * BATCH_ROWS..rows).step_by(partitions * BATCH_ROWS);
        firsts.map(|first| batch(first..rows.min(first + BATCH_ROWS))).collect()
    };
    let partitions: Vec<Vec<_>> = thread::scope(|scope| {
        let workers: Vec<_> = (0..partitions).map(|n| scope.spawn(move || partition(n))).collect();
        workers.into_iter().map(|worker| worker.join().expect("no worker panics")).collect()
    });
    MemTable::try_new(partitions[0][0].schema(), partitions)
}

fn batch(rows: Range<usize>) -> RecordBatch {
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
        for word in (0..3 + noise % 5).map(|word| (noise >> (8 + 6 * word)) as usize) {
            text.extend([SYLLABLES[word % 8], SYLLABLES[word / 8 % 8], " "]);
        }
        words.append_value(&text);
    }
    let columns: [(&str, ArrayRef); 8] = [
        ("a", integers(0, u32::MAX)),
        ("b", integers(32, u32::MAX)),
        (
            "few",
            Arc::new(Int32Array::from_iter_values(bits(20).map(|bits| (bits % 20_000) as i32))),
        ),
        ("many", integers(40, 1_000_000)),
        ("x", floats(10)),
        ("y", floats(50)),
        (
            "tag",
            Arc::new(StringViewArray::from_iter_values(
                bits(45).map(|bits| SYLLABLES[bits as usize % 8]),
            )),
        ),
        ("words", Arc::new(words.finish())),
    ];
    RecordBatch::try_from_iter(columns).expect("the columns have one length")
}
