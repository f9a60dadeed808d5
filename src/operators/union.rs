//! `GpuUnionExec`: UNION ALL, which puts the partitions of its inputs side by side. It has no kernel.

use std::sync::Arc;

use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    DisplayFormatType, ExecutionPlanProperties, replace_children_if_necessary,
};
use futures::StreamExt;

use super::Plan;
use super::driver::{BatchStream, Driver, Input};
use super::operator::{GpuOperator, Operator, Role};
use crate::columns::DeviceSchema;

pub struct Union {
    stock: Plan,
    schema: Arc<DeviceSchema>,
}

impl Union {
    /// `None` unless `stock` is a union whose columns the device can hold.
    pub fn replacing(stock: &Plan) -> Option<Union> {
        let schema = stock.is::<UnionExec>().then(|| DeviceSchema::new(stock.schema()).ok())??;
        Some(Union { stock: Arc::clone(stock), schema: Arc::new(schema) })
    }
}

impl GpuOperator for Union {
    fn name(&self) -> &'static str {
        "GpuUnionExec"
    }

    fn role(&self) -> Role<'_> {
        Role::Streaming
    }

    fn stock(&self) -> &Plan {
        &self.stock
    }

    fn with_inputs(&self, inputs: Vec<Plan>) -> Result<Operator> {
        let stock = replace_children_if_necessary(Arc::clone(&self.stock), inputs)?;
        Ok(Arc::new(Union { stock, schema: Arc::clone(&self.schema) }))
    }

    fn details(&self, _: DisplayFormatType) -> Vec<String> {
        Vec::new()
    }

    fn execute(&self, driver: Driver, inputs: &[Input]) -> Result<BatchStream> {
        let mut all = inputs.iter().flat_map(|input| {
            (0..input.plan.output_partitioning().partition_count())
                .map(move |partition| (input, partition))
        });
        let Some((input, partition)) = all.nth(driver.partition) else {
            return internal_err!("the union has no partition {}", driver.partition);
        };
        // The inputs may differ in the names of their columns, and in which can be null.
        let (batches, schema) =
            ((input.open)(partition, driver.consumer_through(Some))?, Arc::clone(&self.schema));
        Ok(driver.count_rows(batches.map(move |batch| batch?.with_schema(&schema)).boxed()))
    }
}
