//! What DataFusion's planner knows of the functions: their arguments, types and states.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, ColumnarValue, GroupsAccumulator, ReversedUDAF, Signature,
    Volatility,
};

use super::accumulator::{Groups, OneGroup, state_fields};
use super::tally::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Percentile,
    Mode,
    MinBy,
    MaxBy,
}

/// An aggregate function whose result is one of the values of its first argument.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Pick {
    name: &'static str,
    kind: Kind,
    signature: Signature,
}

impl Pick {
    pub fn new(name: &'static str, kind: Kind) -> Pick {
        let signature = match kind {
            Kind::Percentile => Signature::user_defined(Volatility::Immutable),
            Kind::Mode => Signature::any(1, Volatility::Immutable),
            Kind::MinBy | Kind::MaxBy => Signature::any(2, Volatility::Immutable),
        };
        Pick { name, kind, signature }
    }

    /// An accumulator that `retracts` keeps the rows that have lost too, since they may yet win.
    fn groups(&self, args: &AccumulatorArgs, retracts: bool) -> Result<Groups> {
        let descending = args.order_bys.first().is_some_and(|key| key.options.descending);
        let (rule, keys): (_, &[_]) = match self.kind {
            Kind::Percentile => {
                let (fraction, is_distinct) = (self.fraction(args)?, args.is_distinct);
                (Rule::Percentile { fraction, is_distinct }, &[(0, descending)])
            }
            // Distinct values are all equally frequent.
            Kind::Mode if args.is_distinct => (Rule::First { retracts }, &[(0, descending)]),
            Kind::Mode => (Rule::Mode, &[(0, descending)]),
            Kind::MinBy => (Rule::First { retracts }, &[(1, false), (0, false)]),
            Kind::MaxBy => (Rule::First { retracts }, &[(1, true), (0, false)]),
        };
        Groups::try_new(args, rule, keys)
    }

    fn fraction(&self, args: &AccumulatorArgs) -> Result<f64> {
        let no_rows = RecordBatch::new_empty(Arc::new(Schema::empty()));
        match args.exprs[1].evaluate(&no_rows) {
            Ok(ColumnarValue::Scalar(ScalarValue::Float64(Some(fraction @ 0.0..=1.0)))) => {
                Ok(fraction)
            }
            _ => plan_err!(
                "the fraction of {} must be a constant from 0 to 1, not {}",
                self.name,
                args.exprs[1]
            ),
        }
    }
}

impl AggregateUDFImpl for Pick {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match types {
            [value, fraction] if fraction.is_numeric() => {
                Ok(vec![value.clone(), DataType::Float64])
            }
            _ => plan_err!("{} takes a value, and a fraction from 0 to 1", self.name),
        }
    }

    /// A dictionary gives the type of its values, as it does for `min`.
    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match &types[0] {
            DataType::Dictionary(_, values) => values.as_ref().clone(),
            other => other.clone(),
        })
    }

    fn supports_within_group_clause(&self) -> bool {
        matches!(self.kind, Kind::Percentile | Kind::Mode)
    }

    /// No function needs its input sorted. But a plan forgets the order of one that is insensitive
    /// to it, and with that the direction of a WITHIN GROUP.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        match self.supports_within_group_clause() {
            true => AggregateOrderSensitivity::Beneficial,
            false => AggregateOrderSensitivity::Insensitive,
        }
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(state_fields(args.name))
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup::new(self.groups(&args, false)?, false)))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup::new(self.groups(&args, true)?, true)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.groups(&args, false)?))
    }
}
