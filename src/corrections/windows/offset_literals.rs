//! DataFusion casts a RANGE offset to the type of its key. An offset of 200 over a TINYINT then
//! becomes UNBOUNDED, and one of 0.25 over a DECIMAL(9, 1) becomes 0.3. DataFusion 56 does the same.
//!
//! Such offsets are given a decimal type that holds them before DataFusion would cast them.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ExprSchemable, LogicalPlan, WindowFrame, WindowFrameBound, WindowFrameUnits,
};

use super::rewrite::rewrite_calls;

pub fn keep_exact(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Window(window) = &plan else { return Ok(Transformed::no(plan)) };
    let input = window.input.schema().clone();
    rewrite_calls(plan, |call| {
        let key = call.params.order_by.first().and_then(|key| key.expr.get_type(&input).ok());
        let frame = key.and_then(|key| with_exact_offsets(&call.params.window_frame, key));
        frame.map(|frame| call.params.window_frame = frame).is_some()
    })
}

/// `None` if a cast to the type of `key` will do for the offsets of `frame`, or should fail.
fn with_exact_offsets(frame: &WindowFrame, key: DataType) -> Option<WindowFrame> {
    let key = if let DataType::Dictionary(_, values) = key { *values } else { key };
    let mut bounds = [frame.start_bound.clone(), frame.end_bound.clone()];
    let offsets = bounds.iter_mut().filter_map(|bound| match bound {
        WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => Some(offset),
        WindowFrameBound::CurrentRow => None,
    });
    let offsets: Vec<_> = offsets.filter(|offset| !offset.is_null()).collect();
    let digits_after_point = |offset: &&mut ScalarValue| {
        let text = offset.try_as_str()??;
        let is_plain = text.bytes().all(|letter| letter.is_ascii_digit() || letter == b'.');
        is_plain.then(|| text.split_once('.').map_or(0, |(_, digits)| digits.len()))
    };
    let scales = offsets.iter().map(digits_after_point).collect::<Option<Vec<_>>>()?;
    let scale = i8::try_from(scales.into_iter().max()?).ok()?;
    if frame.units != WindowFrameUnits::Range
        || !(key.is_decimal() || key.is_integer() && scale == 0)
    {
        return None;
    }
    let (wide, mut loses_digits) = (DataType::Decimal256(76, scale), false);
    for offset in offsets {
        let exact = offset.cast_to(&wide).ok()?;
        loses_digits |=
            offset.cast_to(&key).and_then(|cast| cast.cast_to(&wide)).ok() != Some(exact.clone());
        *offset = exact;
    }
    let [start, end] = bounds;
    loses_digits.then(|| WindowFrame::new_bounds(frame.units, start, end))
}
