//! `GpuFilterExec` and `GpuProjectionExec`, and the expressions within the other GPU operators.

mod compile;
mod functions;
mod projection;

use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::{DisplayFormatType, replace_children_if_necessary};

pub(super) use self::compile::{compile_filter, compile_projection, encoding_of};
pub(super) use self::projection::Projection;
use super::Plan;
use super::driver::{BatchStream, Driver, Input};
use super::operator::{GpuOperator, Operator, Role};
use crate::columns::DeviceSchema;
use crate::printed::details_of;

/// Stands for a stock filter or projection.
pub struct Evaluate {
    stock: Plan,
    projection: Arc<Projection>,
}

impl Evaluate {
    /// `None` unless `stock` is a filter or a projection that the device can evaluate.
    pub fn replacing(stock: &Plan) -> Option<Evaluate> {
        let projection = Projection::of(stock).filter(Projection::is_for_device)?;
        Some(Evaluate { stock: Arc::clone(stock), projection: Arc::new(projection) })
    }
}

impl GpuOperator for Evaluate {
    fn name(&self) -> &'static str {
        if self.stock.is::<FilterExec>() { "GpuFilterExec" } else { "GpuProjectionExec" }
    }

    fn role(&self) -> Role<'_> {
        Role::Streaming
    }

    fn stock(&self) -> &Plan {
        &self.stock
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator> {
        let stock = replace_children_if_necessary(Arc::clone(&self.stock), inputs)?;
        let changed =
            || internal_datafusion_err!("the input of {} has other types now", self.name());
        Ok(Arc::new(Evaluate::replacing(&stock).ok_or_else(changed)?))
    }

    fn details(&self, format: DisplayFormatType) -> Vec<String> {
        details_of(self.stock.as_ref(), format)
    }

    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream> {
        let consumer = driver.consumer_through(|column| self.projection.source_of(column));
        let mut input = (inputs[0].open)(driver.partition, consumer)?;
        if !inputs[0].is_on_device {
            input = driver.upload(input, &Arc::new(DeviceSchema::new(inputs[0].plan.schema())?));
        }
        Ok(driver.count_rows(driver.transform(input, self.projection.transform(&driver, true))))
    }
}
