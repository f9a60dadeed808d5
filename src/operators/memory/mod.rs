//! `GpuMemoryExec`: a scan of a table in memory, whose columns [stay on the device](crate::exec::Lookup).

mod part;
mod reader;

use std::sync::Arc;

use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_plan::DisplayFormatType;
use futures::{StreamExt, TryStreamExt};

use self::reader::Reader;
use super::Plan;
use super::driver::{Batch, BatchStream, Driver, Input};
use super::operator::{GpuOperator, Operator, Role};
use crate::columns::DeviceSchema;
use crate::printed::details_of;

#[derive(Clone)]
pub struct MemoryScan {
    stock: Plan,
    schema: Arc<DeviceSchema>,
    /// The table's columns that make up the output.
    columns: Vec<usize>,
}

impl MemoryScan {
    /// `None` unless `stock` scans a table in memory for some columns, which the device can hold.
    pub fn replacing(stock: &Plan) -> Option<MemoryScan> {
        let (source, schema) = (source_of(stock)?, stock.schema());
        let all = || (0..schema.fields().len()).collect();
        let columns: Vec<_> = source.projection().clone().unwrap_or_else(all);
        // The stock scan casts the batches whose nested types are stricter than the table's.
        let has_its_types = source.partitions().iter().flatten().all(|batch| {
            let types = columns.iter().map(|column| batch.column(*column).data_type());
            types.eq(schema.fields().iter().map(|field| field.data_type()))
        });
        let schema = Arc::new(DeviceSchema::new(schema).ok()?);
        (has_its_types && !columns.is_empty()).then(|| MemoryScan {
            stock: Arc::clone(stock),
            schema,
            columns,
        })
    }
}

fn source_of(plan: &Plan) -> Option<&MemorySourceConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

impl GpuOperator for MemoryScan {
    fn name(&self) -> &'static str {
        "GpuMemoryExec"
    }

    fn role(&self) -> Role<'_> {
        Role::Streaming
    }

    fn stock(&self) -> &Plan {
        &self.stock
    }

    fn with_inputs(&self, _: Vec<Plan>) -> Result<Operator> {
        Ok(Arc::new(self.clone()))
    }

    fn details(&self, format: DisplayFormatType) -> Vec<String> {
        details_of(self.stock.as_ref(), format)
    }

    fn execute(&self, driver: Driver, _: &[Input]) -> Result<BatchStream> {
        let Some((consumer, policy)) = driver.consumer.clone().zip(driver.settings.cache) else {
            let on_host = self.stock.execute(driver.partition, Arc::clone(&driver.context))?;
            return Ok(driver.count_rows(on_host.map_ok(Batch::Host).boxed()));
        };
        let source = source_of(&self.stock).expect("`replacing` has checked");
        let reader = Reader::new(&driver, consumer, policy, Arc::clone(&self.schema));
        let batches = &source.partitions()[driver.partition];
        Ok(driver.count_rows(reader.read(batches, &self.columns, self.stock.fetch())?))
    }
}
