//! Groups rows by the folders that their partition keys name.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::{cast, interleave_record_batch};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::ScalarValue;
use datafusion::error::Result;

use super::rows::Rows;
use super::spill::compact;
use crate::exec::DeviceBatch;
use crate::files::hive;

/// A device batch with more runs of equal keys is taken for unordered, and is grouped on the host.
const MOST_RUNS: usize = 1 << 16;

const AS_IN_SQL: FormatOptions = FormatOptions::new()
    .with_display_error(false)
    .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
    .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:z"));

/// Consecutive rows of the input, grouped by their folders.
pub struct Portion {
    /// The folders, in the order in which they first appear, with their rows.
    pub groups: Vec<(String, Vec<Rows>)>,
    /// Whether each folder's rows stood together.
    pub is_clustered: bool,
}

/// The input's columns that name the folders, and those that the files store.
#[derive(Debug)]
pub struct Columns {
    pub keys: Vec<usize>,
    pub stored: Vec<usize>,
}

/// Rows of one batch that stand together and go to one folder.
struct KeyRun {
    group: usize,
    batch: usize,
    start: usize,
    rows: usize,
}

impl Columns {
    pub fn group(&self, batches: &[RecordBatch]) -> Result<Portion> {
        let keys = batches.iter().map(|batch| batch.project(&self.keys));
        let (folders, runs) = runs(&keys.collect::<Result<Vec<_>, _>>()?)?;
        let stored = batches.iter().map(|batch| batch.project(&self.stored));
        let stored = stored.collect::<Result<Vec<_>, _>>()?;
        let mut groups = Vec::from_iter(folders.into_iter().map(|folder| (folder, Vec::new())));
        let is_clustered = runs.is_sorted_by_key(|run| run.group);
        if is_clustered {
            for KeyRun { group, batch, start, rows } in runs {
                groups[group].1.push(Rows::Host(stored[batch].slice(start, rows)));
            }
            return Ok(Portion { groups, is_clustered });
        }
        let mut gather_maps = vec![Vec::new(); groups.len()];
        for KeyRun { group, batch, start, rows } in runs {
            gather_maps[group].extend((start..start + rows).map(|row| (batch, row)));
        }
        let stored = Vec::from_iter(&stored);
        for ((_, rows), gather_map) in groups.iter_mut().zip(gather_maps) {
            rows.push(Rows::Host(compact(&interleave_record_batch(&stored, &gather_map)?)?));
        }
        Ok(Portion { groups, is_clustered })
    }

    /// Groups `batch` where it is, if the rows of each folder stand together. Waits for the device.
    pub fn group_on_device(&self, batch: &DeviceBatch) -> Result<Option<Portion>> {
        let (mut starts, keys) = match batch.pick(&self.keys)?.runs_of_equal_rows(MOST_RUNS) {
            Err(reason) if !reason.allows_fallback() => return Err(reason.into()),
            Ok(Some(runs)) => runs,
            _ => return Ok(None),
        };
        let (folders, runs) = runs(&keys)?;
        if !runs.is_sorted_by_key(|run| run.group) {
            return Ok(None);
        }
        starts.push(batch.rows());
        let (stored, mut done) = (batch.pick(&self.stored)?, 0);
        let mut groups = Vec::from_iter(folders.into_iter().map(|folder| (folder, Vec::new())));
        for KeyRun { group, rows, .. } in runs {
            groups[group].1.push(Rows::Device(stored.clone(), starts[done]..starts[done + rows]));
            done += rows;
        }
        Ok(Some(Portion { groups, is_clustered: true }))
    }
}

/// The folders that these batches of partition keys name, in the order in which they first appear, and the runs
/// of rows that go to each.
fn runs(batches: &[RecordBatch]) -> Result<(Vec<String>, Vec<KeyRun>)> {
    let (mut folders, mut runs) = (Vec::new(), Vec::<KeyRun>::new());
    // Keys that differ can name one folder, as two NaNs do.
    let (mut by_key, mut by_folder) = (HashMap::<Box<[u8]>, usize>::new(), HashMap::new());
    for (index, batch) in batches.iter().enumerate() {
        let keys = batch.columns().iter().map(plain);
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let fields = keys.iter().map(|key| SortField::new(key.data_type().clone()));
        let encoded = RowConverter::new(fields.collect())?.convert_columns(&keys)?;
        for (row, key) in encoded.iter().enumerate() {
            if let Some(run) = runs.last_mut().filter(|_| row > 0 && encoded.row(row - 1) == key) {
                run.rows += 1;
                continue;
            }
            let group = match by_key.get(key.data()) {
                Some(group) => *group,
                None => {
                    let folder = folder(batch, &keys, row)?;
                    let group = *by_folder.entry(folder.clone()).or_insert(folders.len());
                    folders.extend((group == folders.len()).then_some(folder));
                    *by_key.entry(key.data().into()).or_insert(group)
                }
            };
            runs.push(KeyRun { group, batch: index, start: row, rows: 1 });
        }
    }
    Ok((folders, runs))
}

fn folder(batch: &RecordBatch, keys: &[ArrayRef], row: usize) -> Result<String> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    let levels = names.zip(keys).map(|(name, key)| hive::folder(name, text(key, row)?.as_deref()));
    Ok(levels.collect::<Result<Vec<_>>>()?.join("/"))
}

/// Whether the values of this type can stand in the names of folders.
pub fn can_be_key(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => can_be_key(values),
        DataType::Boolean | DataType::Null => true,
        DataType::Interval(_) | DataType::Duration(_) => false,
        other => other.is_string() || other.is_primitive(),
    }
}

fn plain(key: &ArrayRef) -> Result<ArrayRef> {
    Ok(match key.data_type() {
        DataType::Dictionary(_, values) => plain(&cast(key, values)?)?,
        DataType::Date64 => cast(key, &DataType::Date32)?,
        DataType::Null => cast(key, &DataType::Boolean)?,
        _ => Arc::clone(key),
    })
}

fn text(key: &ArrayRef, row: usize) -> Result<Option<String>> {
    Ok(Some(match key.data_type() {
        _ if key.is_null(row) => return Ok(None),
        // DataFusion's tables look for a float under this name.
        float if float.is_floating() => ScalarValue::try_from_array(key, row)?.to_string(),
        _ => ArrayFormatter::try_new(key, &AS_IN_SQL)?.value(row).try_to_string()?,
    }))
}
