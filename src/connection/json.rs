//! JSON files: an object on each line, or one array of objects.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::reader::infer_json_schema_from_iterator;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::physical_plan::{FileScanConfigBuilder, JsonSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use serde_json::{Deserializer, Value};

use super::sample::{BYTE_ORDER_MARK, Sample};

/// Fills in the options that the user left open for JSON that starts with `sample`.
pub fn suit(sample: &Sample, options: &mut HashMap<String, String>) -> Result<(), &'static str> {
    if sample.text.starts_with(BYTE_ORDER_MARK) {
        return Err("it starts with a byte order mark, which JSON forbids. Save it without one");
    }
    let text = sample.text.trim_start();
    if text.lines().next().map(str::trim) == Some("{") {
        return Err(
            "JSON must be one array of objects, or have each object on a line of its own. \
                    `jq -c .` gives the latter",
        );
    }
    let has_lines = !text.starts_with('[');
    options.entry("format.newline_delimited".to_string()).or_insert(has_lines.to_string());
    // Past the rows that decide the schema, a new key would be dropped, and 1.5 read as 1.
    options.entry("format.schema_infer_max_rec".to_string()).or_insert(usize::MAX.to_string());
    Ok(())
}

/// DataFusion reads an array whose objects span lines, but cannot infer its schema.
pub fn infer_from_array(text: &str) -> Result<Schema, ArrowError> {
    let bad = |cause: &dyn ToString| ArrowError::JsonError(cause.to_string());
    let mut rest = text.trim_start().strip_prefix('[').ok_or_else(|| bad(&"it is no array"))?;
    let objects = std::iter::from_fn(|| {
        rest = rest.trim_start().trim_start_matches(',');
        if rest.trim() == "]" {
            return None;
        }
        let mut values = Deserializer::from_str(rest).into_iter::<Value>();
        let object = values.next().map(|object| object.map_err(|cause| bad(&cause)));
        rest = &rest[values.byte_offset()..];
        object.or_else(|| Some(Err(bad(&"the array does not end"))))
    });
    infer_json_schema_from_iterator(objects)
}

/// Stops DataFusion from cutting a large array into ranges, which it then refuses to read.
pub fn keep_files_whole(scan: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    let source = scan.downcast_ref::<DataSourceExec>();
    let Some((files, _)) = source.and_then(|it| it.downcast_to_file_source::<JsonSource>()) else {
        return scan;
    };
    let as_it_is = Partitioning::UnknownPartitioning(files.file_groups.len());
    let files = FileScanConfigBuilder::from(files.clone()).with_output_partitioning(Some(as_it_is));
    DataSourceExec::from_data_source(files.build())
}

/// Whether `format` reads arrays.
pub fn is_array(format: &dyn FileFormat) -> bool {
    format.downcast_ref::<JsonFormat>().is_some_and(|json| !json.options().newline_delimited)
}
