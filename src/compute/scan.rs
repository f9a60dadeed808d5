//! Prefix scans of an array.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, make_array, new_null_array};
use arrow::datatypes::DataType;

use super::{Gpu, ScanOperator, checked, invalid};
use crate::algorithms::Scan;
use crate::device::kernels::Prefixes;
use crate::error::Result;
use crate::exec::SinkPlan;

/// Which prefixes [`Gpu::scan`] computes. By default, a row's prefix covers all rows up to and
/// including itself.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ScanOptions<'a> {
    prefixes: Prefixes,
    offsets: Option<&'a [u32]>,
}

impl<'a> ScanOptions<'a> {
    /// Leaves each row's own value out.
    pub fn exclusive(mut self) -> Self {
        self.prefixes.exclusive = true;
        self
    }

    /// Runs from the last row to the first.
    pub fn backward(mut self) -> Self {
        self.prefixes.backward = true;
        self
    }

    /// Starts afresh in each segment `offsets[i]..offsets[i + 1]`. `offsets` ascends from 0 to the
    /// number of rows.
    pub fn within(self, offsets: &'a [u32]) -> Self {
        ScanOptions { offsets: Some(offsets), ..self }
    }
}

impl Gpu {
    /// The running sum, minimum or other fold of `values`, of the same type. Floats come out the
    /// same on every run, though they may round differently from a serial sum.
    ///
    /// ```
    /// # use arrow::array::Int64Array;
    /// use sortie::compute::{Gpu, ScanOperator, ScanOptions};
    ///
    /// let values = Int64Array::from(vec![1, 2, 3, 10, 20]);
    /// let options = ScanOptions::default().exclusive().within(&[0, 3, 5]);
    /// let sums = Gpu::open(0)?.scan(&values, ScanOperator::Sum, options)?;
    /// assert_eq!(sums.as_ref(), &Int64Array::from(vec![0, 1, 3, 0, 10]));
    /// # Ok::<(), sortie::Error>(())
    /// ```
    pub fn scan(
        &self,
        values: &dyn Array,
        operator: ScanOperator,
        options: ScanOptions,
    ) -> Result<ArrayRef> {
        let column = ("", make_array(values.to_data()), true);
        let batch = RecordBatch::try_from_iter_with_nullable([column])?;
        let (plan, data_type) = (SinkPlan::new(batch.schema(), &[], None)?, values.data_type());
        let encoding = &plan.payload.columns[0];
        let is_defined = match operator {
            ScanOperator::Sum => {
                data_type.is_integer() || data_type.is_decimal() || *data_type == DataType::Float64
            }
            ScanOperator::Min | ScanOperator::Max => encoding.keeps_order(),
            ScanOperator::BitAnd | ScanOperator::BitOr | ScanOperator::BitXor => {
                data_type.is_integer()
            }
        };
        if !is_defined {
            return Err(invalid(format!("there is no {operator:?} scan of {data_type}")));
        }
        let offsets = match options.offsets {
            Some(offsets) => checked(offsets, values.len())?.to_vec(),
            None => vec![0, values.len() as u32],
        };
        let null = encoding.flatten(&new_null_array(data_type, 1))?;
        let scan = Scan { operator, prefixes: options.prefixes, offsets, null };
        let shard = self.load(plan.with_sink(Arc::new(scan)), [Ok(batch)], &[], false)?;
        Ok(Arc::clone(shard.finish_to_batch()?.column(0)))
    }
}
