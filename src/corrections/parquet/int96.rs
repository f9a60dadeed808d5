//! Spark and Hive store timestamps as INT96, which DataFusion reads as nanoseconds. Those wrap beyond
//! the years 1677 and 2262, so that 9999-12-31 becomes a day of 1816.
//!
//! Here they are read as microseconds, as Spark reads them, unless the session names another unit.

use datafusion::execution::SessionStateBuilder;

pub fn install(builder: &mut SessionStateBuilder) {
    let options = builder.config().get_or_insert_default().options_mut();
    options.execution.parquet.coerce_int96.get_or_insert_with(|| "us".to_string());
}
