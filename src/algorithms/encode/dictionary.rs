//! The dictionary of a column chunk. Its entries are in the order of their first rows, so that the same
//! values always give the same pages.

use crate::device::kernels::PhysicalValues;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// PLAIN has the length of each byte array before it.
const LENGTH_BYTES: usize = 4;

pub struct Dictionary {
    pub entries: PhysicalValues,
    /// The sum of the entries' lengths, if they are byte arrays.
    pub text_bytes: usize,
    /// Each value's place among the entries.
    pub codes: Buffer<u32>,
    pub code_bits: u32,
}

/// The size in PLAIN of so many of `values`, whose lengths add up to `text_bytes` if they are byte arrays.
pub fn plain_bytes(values: &PhysicalValues, count: usize, text_bytes: usize) -> usize {
    text_bytes + count * if values.heap.is_some() { LENGTH_BYTES } else { values.width }
}

impl Dictionary {
    /// The dictionary of `values`, if it takes at most `most_bytes` and, with the codes, less than the
    /// values do. Waits for the device.
    pub fn of(
        stream: &Stream,
        values: &PhysicalValues,
        text_bytes: usize,
        most_bytes: usize,
    ) -> Result<Option<Dictionary>> {
        if most_bytes == 0 || values.len() == 0 {
            return Ok(None);
        }
        let grouping = stream.find_groups(&values.as_key(), None)?;
        let distinct = grouping.leaders.positions.len();
        let code_bits = distinct.next_power_of_two().ilog2().max(1);
        let code_bytes = values.len() * code_bits as usize / 8;
        let saved_bytes = plain_bytes(values, values.len(), text_bytes).saturating_sub(code_bytes);
        let pays =
            |text_bytes| plain_bytes(values, distinct, text_bytes) <= most_bytes.min(saved_bytes);
        if !pays(0) {
            return Ok(None);
        }

        let grouping = stream.lead_by_first_rows(grouping)?;
        let entries =
            PhysicalValues { data: stream.alloc(distinct * values.width)?, ..values.clone() };
        stream.gather_values(
            &values.data,
            values.width,
            &grouping.leaders.positions,
            &entries.data,
        )?;
        let text_bytes =
            if values.heap.is_some() { stream.measure_byte_arrays(&entries)?.1 } else { 0 };
        if !pays(text_bytes) {
            return Ok(None);
        }
        Ok(Some(Dictionary {
            entries,
            text_bytes,
            codes: stream.number_groups(grouping)?,
            code_bits,
        }))
    }
}
