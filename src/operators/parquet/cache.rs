//! Which of a scan's column chunks the device has [cached](crate::exec::Lookup), decoded.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;

use super::listing::RowGroup;
use crate::device::{CachePolicy, Stream};
use crate::exec::{CacheKey, Lookup};

/// Looks up these `columns` of `row_groups`, which the GPU decodes to the given flat `types`. Returns `None`
/// if none of their files can be cached.
pub fn look_up(
    stream: &Stream,
    policy: CachePolicy,
    row_groups: &[RowGroup],
    columns: &[usize],
    types: &[DataType],
) -> Option<Lookup> {
    row_groups.iter().find(|row_group| row_group.file.version.is_some())?;
    let parts = row_groups.iter().map(|row_group| {
        let keys = row_group.chunks(columns).zip(types).map(|(chunk, data_type)| {
            let version = row_group.file.version.as_ref()?;
            let name = format!("{chunk:?} as {data_type:?} of {}", version.name).into();
            Some(CacheKey { name, is_reachable: Arc::clone(&version.is_reachable) })
        });
        (row_group.rows, keys.collect())
    });
    Some(Lookup::new(stream, policy, parts.collect()))
}
