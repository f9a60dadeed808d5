//! Finds a table's columns in a Parquet file that spells their names otherwise.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapter, PhysicalExprAdapterFactory,
};

use super::schema::{names, positions};

/// How the columns of a file are matched to those of its table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Matching {
    /// Columns match by their names, in any case.
    Name,
    FieldId,
}

impl Matching {
    /// For each column of the `file`, the position of the `table`'s column that it fills, if any.
    pub fn positions(self, file: &Schema, table: &Schema) -> Vec<Option<usize>> {
        let id = |field: &Field| field.metadata().get(PARQUET_FIELD_ID_META_KEY).cloned();
        if self == Matching::Name || file.fields().iter().all(|field| id(field).is_none()) {
            return positions(&names(file.fields()), &names(table.fields()));
        }
        let position =
            |own| table.fields().iter().position(|field| id(field).as_ref() == Some(&own));
        file.fields().iter().map(|field| id(field).and_then(position)).collect()
    }

    /// `file` under the names that the `table` has for its columns.
    pub fn renamed(self, file: &Schema, table: &Schema) -> Schema {
        let rename = |(field, position): (&Arc<Field>, Option<usize>)| match position {
            Some(index) => Field::clone(field).with_name(table.field(index).name()),
            None if table.fields().find(field.name()).is_some() => {
                Field::clone(field).with_name(format!("{} (dropped)", field.name()))
            }
            None => Field::clone(field),
        };
        Schema::new(Vec::from_iter(
            file.fields().iter().zip(self.positions(file, table)).map(rename),
        ))
    }
}

impl PhysicalExprAdapterFactory for Matching {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> Result<Arc<dyn PhysicalExprAdapter>> {
        let renamed = Arc::new(self.renamed(&file, &table));
        let inner = DefaultPhysicalExprAdapterFactory.create(table, renamed)?;
        Ok(Arc::new(Adapter { inner, file }))
    }
}

#[derive(Debug)]
struct Adapter {
    inner: Arc<dyn PhysicalExprAdapter>,
    file: SchemaRef,
}

impl PhysicalExprAdapter for Adapter {
    fn rewrite(&self, expr: PhysicalExprRef) -> Result<PhysicalExprRef> {
        let restore_name = |part: PhysicalExprRef| {
            let Some(index) = part.downcast_ref().map(Column::index) else {
                return Ok(Transformed::no(part));
            };
            Ok(Transformed::yes(Arc::new(Column::new(self.file.field(index).name(), index)) as _))
        };
        self.inner.rewrite(expr)?.transform_up(restore_name).data()
    }
}
