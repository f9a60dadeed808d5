//! The buckets of [`order_by_bucket`](super::order_by_bucket), for rows on the host.
//!
//! A cluster's shuffle needs a key to have one bucket, whichever processor has its row. So this hash is that of
//! `kernels/key_columns.cuh` to the bit, and a test compares the two.

use arrow::array::{Array, ArrayRef, AsArray, MAX_INLINE_VIEW_LEN};
use arrow::datatypes::DataType;

use super::BUCKETS;
use crate::columns::Layout;
use crate::device::tuning::DIGIT_BITS;

const NULL_WORD: u64 = 0x6a09_e667_f3bc_c909;

/// The bucket of each row of `keys`, by this `digit` of its hash. Nulls match. There is at least one key, and
/// each is of a flat type other than `Null`.
pub fn buckets_on_host(keys: &[ArrayRef], digit: usize) -> Vec<usize> {
    let mut hashes = vec![0; keys[0].len()];
    keys.iter().for_each(|key| mix_column(&mut hashes, key));
    let bucket = |hash| (finish(mix(0, finish(hash))) >> (digit as u32 * DIGIT_BITS)) as usize;
    hashes.into_iter().map(|hash| bucket(hash) % BUCKETS).collect()
}

fn mix(hash: u64, word: u64) -> u64 {
    let hash = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    hash ^ hash >> 32
}

/// The 32 bits that the device keeps of a row's hash.
fn finish(hash: u64) -> u64 {
    hash.wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
}

fn mix_column(hashes: &mut [u64], key: &dyn Array) {
    fn texts<'a>(hashes: &mut [u64], key: &dyn Array, text: impl Fn(usize) -> &'a [u8]) {
        mix_rows(hashes, key, |hash, row| mix_text(hash, text(row)));
    }
    match key.data_type() {
        DataType::Boolean => {
            let bits = key.as_boolean();
            mix_rows(hashes, key, |hash, row| mix(hash, bits.value(row).into()));
        }
        DataType::Utf8 => texts(hashes, key, |row| key.as_string::<i32>().value(row).as_bytes()),
        DataType::LargeUtf8 => {
            texts(hashes, key, |row| key.as_string::<i64>().value(row).as_bytes());
        }
        DataType::Utf8View => {
            let strings = key.as_string_view();
            texts(hashes, key, |row| strings.value(row).as_bytes());
        }
        DataType::Binary => texts(hashes, key, |row| key.as_binary::<i32>().value(row)),
        DataType::LargeBinary => texts(hashes, key, |row| key.as_binary::<i64>().value(row)),
        DataType::BinaryView => texts(hashes, key, |row| key.as_binary_view().value(row)),
        other => mix_fixed(hashes, key, Layout::of_flat(other).decoded_width()),
    }
}

fn mix_fixed(hashes: &mut [u64], key: &dyn Array, width: usize) {
    let data = key.to_data();
    let values = &data.buffers()[0][data.offset() * width..];
    let value = |row: usize, width: usize| &values[row * width..][..width];
    let negative_zero = key.data_type().is_floating().then(|| 1 << (8 * width - 1));
    let mix_word = |hash, word| mix(hash, if Some(word) == negative_zero { 0 } else { word });
    // With a constant width, a value is read by one load.
    match width {
        4 => mix_rows(hashes, key, |hash, row| mix_word(hash, word_of(value(row, 4)))),
        8 => mix_rows(hashes, key, |hash, row| mix_word(hash, word_of(value(row, 8)))),
        ..8 => mix_rows(hashes, key, |hash, row| mix_word(hash, word_of(value(row, width)))),
        16 => mix_rows(hashes, key, |hash, row| mix_words(hash, value(row, 16))),
        _ => mix_rows(hashes, key, |hash, row| mix_long(hash, value(row, width))),
    }
}

/// Replaces each row's hash with what `mixed` makes of it, unless the row is null.
fn mix_rows(hashes: &mut [u64], key: &dyn Array, mixed: impl Fn(u64, usize) -> u64) {
    let nulls = key.nulls();
    for (row, hash) in hashes.iter_mut().enumerate() {
        let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
        *hash = if is_null { mix(*hash, NULL_WORD) } else { mixed(*hash, row) };
    }
}

fn mix_text(hash: u64, text: &[u8]) -> u64 {
    // The device hashes a short string as the view that holds it.
    if text.len() > MAX_INLINE_VIEW_LEN as usize {
        return mix_long(hash, text);
    }
    let (prefix, rest) = text.split_at(text.len().min(4));
    mix(mix(hash, word_of(prefix) << 32 | text.len() as u64), word_of(rest))
}

fn mix_long(hash: u64, bytes: &[u8]) -> u64 {
    mix(mix_words(hash, bytes), bytes.len() as u64)
}

fn mix_words(hash: u64, bytes: &[u8]) -> u64 {
    bytes.chunks(8).map(word_of).fold(hash, mix)
}

/// Up to 8 bytes as a little-endian number.
fn word_of(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{BinaryArray, FixedSizeBinaryArray, Float64Array, StringArray};
    use arrow::compute::cast;
    use arrow::datatypes::DataType::*;
    use rand::prelude::*;

    use super::*;
    use crate::algorithms::{BUCKET_DIGITS, order_by_bucket};
    use crate::columns::{Table, upload_column};
    use crate::testing::stream;

    const ROWS: usize = 300;

    /// Columns of every layout and width, with nulls, that begin within their buffers.
    fn columns(random: &mut StdRng) -> Vec<ArrayRef> {
        let odd = [None, Some(0.0), Some(-0.0), Some(f64::NAN), Some(-f64::NAN)];
        let numbers = (0..=ROWS).map(|row| match odd.get(row % 20) {
            Some(odd) => *odd,
            None => Some(random.random_range(-1.0..1.0) * 10_f64.powi(row as i32 % 12)),
        });
        let numbers: ArrayRef = Arc::new(Float64Array::from_iter(numbers));
        let mut text = |row: usize, length| {
            let letters = (0..length).map(|_| random.sample(rand::distr::Alphanumeric) as char);
            Some(String::from_iter(letters)).filter(|_| !row.is_multiple_of(7))
        };
        let texts = StringArray::from_iter((0..=ROWS).map(|row| text(row, row % 34)));
        let mut columns = Vec::new();
        for width in [1, 3, 9, 16, 21] {
            let bytes = BinaryArray::from_iter((0..=ROWS).map(|row| text(row, width)));
            let fixed =
                FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes.iter(), width as i32);
            columns.push(Arc::new(fixed.unwrap()) as ArrayRef);
        }
        let of_numbers = [Boolean, Int8, Int16, Int32, UInt64, Float16, Float32, Float64];
        let of_numbers = of_numbers.into_iter().chain([Decimal128(30, 9), Decimal256(60, 30)]);
        columns.extend(of_numbers.map(|to| cast(&numbers, &to).unwrap()));
        let of_texts = [Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView];
        columns.extend(of_texts.map(|to| cast(&texts, &to).unwrap()));
        columns.iter().map(|column| column.slice(1, ROWS)).collect()
    }

    #[test]
    fn each_row_has_the_bucket_that_the_device_gives_it() {
        let (stream, columns) = (stream(), columns(&mut StdRng::seed_from_u64(1)));
        for (number, keys) in columns.chunks(1).chain(columns.chunks(8)).enumerate() {
            let digit = number % BUCKET_DIGITS;
            let uploaded = keys.iter().map(|key| upload_column(&stream, key).unwrap().columns);
            let table = Table { rows: ROWS, columns: uploaded.flatten().collect() };
            let (rows, starts) = order_by_bucket(&stream, &table, true, digit).unwrap();
            let mut on_device = vec![0; ROWS];
            for (place, row) in (0..).zip(stream.read(&rows).unwrap()) {
                on_device[row as usize] = starts.partition_point(|start| *start <= place) - 1;
            }
            assert_eq!(buckets_on_host(keys, digit), on_device, "{}", keys[0].data_type());
        }
    }
}
