//! The steps between the scan of a Delta table's files and its rows: deletion vectors are applied, and
//! nested fields get the names that users see.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayData, AsArray, BooleanArray, make_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type, UInt64Type};
use datafusion::common::ScalarValue;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::parquet::arrow::RowNumber;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

const FILE: &str = "__delta_file";
const IS_LIVE: &str = "__delta_is_live";
const ROW: &str = "__delta_row";

/// Adds two last columns to a scan: the number of each row's file, and its number within that.
pub fn number_rows<'a>(
    schema: &mut TableSchema,
    projection: &mut Vec<usize>,
    files: impl Iterator<Item = &'a mut PartitionedFile>,
) {
    let columns = schema.table_schema().fields().len();
    projection.extend([columns, columns + 1]);
    let mut keys = schema.table_partition_cols().to_vec();
    keys.push(Arc::new(Field::new(FILE, DataType::UInt64, false)));
    let row = Field::new(ROW, DataType::Int64, false).with_extension_type(RowNumber);
    let builder = TableSchema::builder(Arc::clone(schema.file_schema()));
    *schema = builder.with_table_partition_cols(keys).with_virtual_columns(vec![row]).build();
    files
        .zip(0..)
        .for_each(|(file, number)| file.partition_values.push(ScalarValue::UInt64(Some(number))));
}

/// The rows of a numbered `scan` that are not among the sorted `deleted` ones of their file.
pub fn filter(
    scan: Arc<dyn ExecutionPlan>,
    deleted: Vec<Vec<u64>>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let is_live = move |arguments: &[ColumnarValue]| {
        let arguments = ColumnarValue::values_to_arrays(arguments)?;
        let files = arguments[0].as_primitive::<UInt64Type>().values().iter();
        let rows = arguments[1].as_primitive::<Int64Type>().values().iter();
        let live = files
            .zip(rows)
            .map(|(file, row)| deleted[*file as usize].binary_search(&(*row as u64)).is_err());
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(Vec::from_iter(live)))))
    };
    let (schema, result) = (scan.schema(), Field::new("is_live", DataType::Boolean, false));
    let argument = |name| {
        Ok((
            Arc::new(Column::new_with_schema(name, &schema)?) as _,
            schema.field_with_name(name)?.data_type().clone(),
        ))
    };
    let arguments = [FILE, ROW].into_iter().map(argument).collect::<Result<_>>()?;
    let columns = schema.fields().iter().enumerate().take(schema.fields().len() - 2);
    let mut projection = Vec::from_iter(columns.map(|(index, it)| {
        (Arc::new(Column::new(it.name(), index)) as PhysicalExprRef, it.name().clone())
    }));
    let flag = Arc::new(Column::new(IS_LIVE, projection.len()));
    projection.push((call("is_live", arguments, Arc::new(result), is_live), IS_LIVE.to_string()));
    // As a column of the scan, the flag can go to the GPU beside those that are decoded there.
    let projection = ProjectionExec::try_new(projection, Arc::clone(&scan))?;
    let flagged =
        scan.try_swapping_with_projection(&projection)?.unwrap_or_else(|| Arc::new(projection));
    Ok(Arc::new(FilterExec::try_new(flag, flagged)?))
}

/// `column`, which is a `stored` field, as the `wanted` one. A cast would match nested fields by name.
pub fn relabel(column: PhysicalExprRef, stored: &Field, wanted: &FieldRef) -> PhysicalExprRef {
    if stored.data_type() == wanted.data_type() {
        return column;
    }
    let data_type = wanted.data_type().clone();
    let relabel = move |arguments: &[ColumnarValue]| {
        let data = ColumnarValue::values_to_arrays(arguments)?[0].to_data();
        Ok(ColumnarValue::Array(make_array(retyped(data, &data_type)?)))
    };
    call("relabel", vec![(column, stored.data_type().clone())], Arc::clone(wanted), relabel)
}

fn retyped(data: ArrayData, data_type: &DataType) -> Result<ArrayData> {
    let fields = match data_type {
        DataType::Struct(fields) => fields,
        DataType::List(item) | DataType::Map(item, _) => std::slice::from_ref(item),
        _ => return Ok(data),
    };
    let children = data
        .child_data()
        .iter()
        .zip(fields)
        .map(|(child, field)| retyped(child.clone(), field.data_type()));
    let children = children.collect::<Result<_>>()?;
    Ok(data.into_builder().data_type(data_type.clone()).child_data(children).build()?)
}

fn call(
    name: &str,
    arguments: Vec<(PhysicalExprRef, DataType)>,
    result: FieldRef,
    function: impl Fn(&[ColumnarValue]) -> Result<ColumnarValue> + Send + Sync + 'static,
) -> PhysicalExprRef {
    let (arguments, types) = arguments.into_iter().unzip();
    let function = create_udf(
        name,
        types,
        result.data_type().clone(),
        Volatility::Immutable,
        Arc::new(function),
    );
    Arc::new(ScalarFunctionExpr::new(name, Arc::new(function), arguments, result, Arc::default()))
}
