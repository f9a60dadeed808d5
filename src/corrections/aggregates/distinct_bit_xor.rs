//! With GROUP BY, DataFusion's `bit_xor` takes no notice of DISTINCT, or fails on its own state.
//! Version 56 mends this.

use datafusion::arrow::datatypes::DataType;

use super::correction::Correction;

/// A corrected function has no accumulator for groups when it is called with DISTINCT. Each group
/// then gets DataFusion's plain accumulator, which is right.
#[derive(Debug)]
pub struct DistinctBitXor;

impl Correction for DistinctBitXor {
    fn applies_to(&self, value_type: &DataType) -> bool {
        value_type.is_integer()
    }
}
