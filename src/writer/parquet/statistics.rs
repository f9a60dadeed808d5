//! The statistics and the column index of a column chunk, from the bounds that the device has found for
//! its pages.

use parquet::basic::{BoundaryOrder, ConvertedType, Type};
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnIndexBuilder, LevelHistogram};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use crate::algorithms::encode::EncodedPage;
use crate::device::kernels::ValueOrder;

pub struct PageStatistics<'a> {
    pub leaf: &'a ColumnDescriptor,
    pub order: ValueOrder,
    pub pages: &'a [EncodedPage],
}

/// A lowest and a highest value as the file stores them, and whether each is one of the values.
struct Bounds {
    bytes: [Vec<u8>; 2],
    are_exact: [bool; 2],
}

impl PageStatistics<'_> {
    /// The statistics of all pages together, whose bounds are cut to `length`.
    pub fn of_chunk(&self, length: Option<usize>) -> Statistics {
        let with_values = self.pages.iter().filter(|page| page.values > 0);
        let all: Option<Vec<_>> = with_values.map(|page| page.bounds.as_ref()).collect();
        let bounds = all.and_then(|all| {
            let lowest = all.iter().map(|[it, _]| it).min_by_key(|it| self.sort_key(it))?;
            let highest = all.iter().map(|[_, it]| it).max_by_key(|it| self.sort_key(it))?;
            self.stored([lowest, highest], length)
        });
        fn number<const N: usize, T>(read: fn([u8; N]) -> T) -> impl Fn(Vec<u8>) -> T {
            move |bytes| read(bytes.try_into().expect("a bound has the width of its type"))
        }
        match self.leaf.physical_type() {
            Type::BOOLEAN => Statistics::Boolean(self.typed(bounds, |bytes| bytes == [1])),
            Type::INT32 => Statistics::Int32(self.typed(bounds, number(i32::from_le_bytes))),
            Type::INT64 => Statistics::Int64(self.typed(bounds, number(i64::from_le_bytes))),
            Type::FLOAT => Statistics::Float(self.typed(bounds, number(f32::from_le_bytes))),
            Type::DOUBLE => Statistics::Double(self.typed(bounds, number(f64::from_le_bytes))),
            Type::BYTE_ARRAY => Statistics::ByteArray(self.typed(bounds, ByteArray::from)),
            Type::FIXED_LEN_BYTE_ARRAY => Statistics::FixedLenByteArray(
                self.typed(bounds, |bytes| ByteArray::from(bytes).into()),
            ),
            Type::INT96 => unreachable!("the device writes no INT96"),
        }
    }

    fn typed<T>(&self, bounds: Option<Bounds>, value: impl Fn(Vec<u8>) -> T) -> ValueStatistics<T> {
        let nulls = self.pages.iter().map(|page| (page.rows - page.values) as u64).sum();
        let [is_min_exact, is_max_exact] = bounds.as_ref().map_or([false; 2], |it| it.are_exact);
        let [min, max] = bounds.map_or([None, None], |it| it.bytes.map(value).map(Some));
        ValueStatistics::new(min, max, None, Some(nulls), false)
            .with_min_is_exact(is_min_exact)
            .with_max_is_exact(is_max_exact)
            .with_backwards_compatible_min_max(self.leaf.sort_order().is_signed())
    }

    /// The column index, whose bounds are cut to `length`. There is none if a page has values but no bounds.
    pub fn index(&self, length: Option<usize>) -> Result<Option<ColumnIndexMetaData>> {
        let (mut index, mut keys) =
            (ColumnIndexBuilder::new(self.leaf.physical_type()), Vec::new());
        for page in self.pages {
            let bounds = page.bounds.as_ref().and_then(|it| self.stored(it.each_ref(), length));
            if bounds.is_none() && page.values > 0 {
                return Ok(None);
            }
            keys.extend(
                bounds.as_ref().map(|it| it.bytes.each_ref().map(|bytes| self.sort_key(bytes))),
            );
            let [min, max] = bounds.map(|it| it.bytes).unwrap_or_default();
            index.append(page.values == 0, min, max, (page.rows - page.values) as i64);
            index.append_histograms(&None, &self.level_histogram(std::slice::from_ref(page)));
        }
        let ascend = |a: &[Vec<u8>; 2], b: &[Vec<u8>; 2]| a[0] <= b[0] && a[1] <= b[1];
        index.set_boundary_order(if keys.is_sorted_by(ascend) {
            BoundaryOrder::ASCENDING
        } else if keys.is_sorted_by(|a, b| ascend(b, a)) {
            BoundaryOrder::DESCENDING
        } else {
            BoundaryOrder::UNORDERED
        });
        index.build().map(Some)
    }

    /// The nulls and the values of some `pages`, if the column has definition levels.
    pub fn level_histogram(&self, pages: &[EncodedPage]) -> Option<LevelHistogram> {
        let rows = pages.iter().map(|page| page.rows as i64).sum::<i64>();
        let values = pages.iter().map(|page| page.values as i64).sum();
        (self.leaf.max_def_level() > 0).then(|| vec![rows - values, values].into())
    }

    /// Bytes that compare as the `value` does.
    fn sort_key(&self, value: &[u8]) -> Vec<u8> {
        let mut key = value.to_vec();
        if !matches!(self.order, ValueOrder::Bytes | ValueOrder::SignedBytes) {
            key.reverse();
        }
        match self.order {
            ValueOrder::Float if key[0] >= 0x80 => key.iter_mut().for_each(|byte| *byte = !*byte),
            ValueOrder::Float | ValueOrder::Signed | ValueOrder::SignedBytes => key[0] ^= 0x80,
            _ => {}
        }
        key
    }

    /// There are no bounds if nothing of that `length` is above the highest value.
    fn stored(&self, values: [&Vec<u8>; 2], length: Option<usize>) -> Option<Bounds> {
        let [mut lowest, mut highest] = values.map(Vec::clone);
        let length = length.filter(|_| self.order == ValueOrder::Bytes).unwrap_or(usize::MAX);
        let are_exact = values.map(|value| value.len() <= length);
        if self.order == ValueOrder::Float {
            set_sign_of_zero(&mut lowest, 0x80);
            set_sign_of_zero(&mut highest, 0);
        }
        let is_text = self.leaf.converted_type() == ConvertedType::UTF8;
        if !are_exact[0] {
            let prefix = &lowest[..length];
            lowest = if is_text { whole_characters(prefix).into() } else { prefix.into() };
        }
        if !are_exact[1] {
            let prefix = &highest[..length];
            highest =
                if is_text { text_above(whole_characters(prefix))? } else { bytes_above(prefix)? };
        }
        Some(Bounds { bytes: [lowest, highest], are_exact })
    }
}

/// The format asks for -0 as a lowest zero, and for +0 as a highest.
fn set_sign_of_zero(float: &mut [u8], sign: u8) {
    if let [rest @ .., top @ (0 | 0x80)] = float
        && rest.iter().all(|byte| *byte == 0)
    {
        *top = sign;
    }
}

fn whole_characters(prefix: &[u8]) -> &str {
    prefix.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// A text that is above all those that begin with `prefix`.
fn text_above(prefix: &str) -> Option<Vec<u8>> {
    let raised = |(at, last): (usize, char)| {
        Some(format!("{}{}", &prefix[..at], (last..=char::MAX).nth(1)?))
    };
    prefix.char_indices().rev().find_map(raised).map(String::into_bytes)
}

/// Bytes that are above all those that begin with `prefix`.
fn bytes_above(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}
