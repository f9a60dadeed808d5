//! What a sink writes, and where.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::plan_err;
use datafusion::error::Result;

use super::encoder::Encoding;
use super::grouping::{Columns, can_be_key};
use super::target::Target;

#[derive(Clone, Debug)]
pub struct SinkConfig {
    pub schema: SchemaRef,
    pub target: Target,
    pub encoding: Encoding,
    /// The columns by which the rows of each file are sorted.
    pub order: Vec<(String, SortOptions)>,
}

impl SinkConfig {
    /// The columns that name the folders, and those that the files store.
    pub(super) fn columns(&self) -> Result<Arc<Columns>> {
        let SinkConfig { schema, target, .. } = self;
        let keys =
            target.keys.iter().map(|key| schema.index_of(key)).collect::<Result<Vec<_>, _>>()?;
        let mut fields = keys.iter().map(|key| schema.field(*key));
        if let Some(key) = fields.find(|it| !can_be_key(it.data_type())) {
            let (name, data_type) = (key.name(), key.data_type());
            return plan_err!("cannot partition by {name}, whose type is {data_type}");
        }
        let all = 0..schema.fields().len();
        let stored =
            Vec::from_iter(all.filter(|index| target.stores_keys || !keys.contains(index)));
        if stored.is_empty() {
            return plan_err!(
                "the files would have no columns. At least one must be no partition key"
            );
        }
        Ok(Arc::new(Columns { keys, stored }))
    }
}
