//! Finds the columns of a result that fit in half of their bytes or less.
//!
//! A value is taken for a signed integer whatever its type, and is packed as a sort key's limb is.
//! So decimals narrow too, as do floats that are small whole numbers, and views of short strings.

use std::cmp::Reverse;

use arrow::datatypes::DataType;

use super::limbs::{fits_64_bits, leading_limb};
use crate::columns::{Column, Layout, Narrowing, Table, VIEW_BYTES};
use crate::device::Stream;
use crate::device::kernels::{Field, Limb, LimbKind};
use crate::error::Result;

/// How the device packs a column's values, and how the host restores them.
#[derive(Clone)]
pub struct Narrowed {
    pub(super) column: usize,
    pub(super) field: Field,
    pub narrowing: Narrowing,
}

/// Finds the columns to narrow, with those that shrink most first. Waits for the device.
pub fn narrow(stream: &Stream, table: &Table) -> Result<Vec<Narrowed>> {
    let found = (0..table.columns.len()).map(|column| narrow_column(stream, table, column));
    let mut found = found.filter_map(Result::transpose).collect::<Result<Vec<_>>>()?;
    found.sort_by_key(|Narrowed { narrowing, .. }| Reverse(narrowing.wide / narrowing.narrow));
    Ok(found)
}

fn narrow_column(stream: &Stream, table: &Table, column: usize) -> Result<Option<Narrowed>> {
    let Some(limb) = as_integer(&table.columns[column]) else { return Ok(None) };
    let is_whole = |range: &_| limb.kind == LimbKind::Integer || fits_64_bits(range);
    let Some(range) = stream.measure_limb(&limb, table.rows)?.filter(is_whole) else {
        return Ok(None);
    };
    let field = Field::spanning(limb, &range);
    let narrowing = Narrowing {
        wide: field.limb.stride,
        narrow: (field.bits.div_ceil(8) as usize).next_power_of_two(),
        shift: field.shift,
        base: field.lowest ^ field.limb.flip,
    };
    Ok((narrowing.narrow < narrowing.wide).then_some(Narrowed { column, field, narrowing }))
}

fn as_integer(column: &Column) -> Option<Limb> {
    let data_type = match column.layout() {
        Layout::Fixed { width: 4 } => DataType::Int32,
        Layout::Fixed { width: 8 } => DataType::Int64,
        Layout::Fixed { width: 16 } => DataType::Decimal128(38, 0),
        Layout::Strings { index_width: VIEW_BYTES } if column.heap.as_ref()?.is_empty() => {
            DataType::Decimal128(38, 0)
        }
        _ => return None,
    };
    leading_limb(&Column { data_type, heap: None, ..column.clone() }, false)
}
