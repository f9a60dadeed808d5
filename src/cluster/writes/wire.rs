//! How a write is described to a worker.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::common::config::{ConfigFileType, TableOptions};
use datafusion::common::{internal_datafusion_err, not_impl_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion_proto::bytes::{physical_plan_from_bytes, physical_plan_to_bytes};
use serde::{Deserialize, Serialize};

use crate::files::names::Format;
use crate::writer::{Encoding, Existing, JointWrite, SinkConfig, Target};

#[derive(Deserialize, Serialize)]
pub struct Description {
    stem: String,
    /// A plan of no rows carries the schema.
    schema: Vec<u8>,
    /// Each key's name, whether it descends, and whether its nulls come first.
    order: Vec<(String, bool, bool)>,
    url: String,
    ending: String,
    keys: Vec<String>,
    stores_keys: bool,
    file_bytes: Option<usize>,
    may_replace: bool,
    format: String,
    options: Vec<(String, String)>,
}

/// This is an error if a worker would understand other options than the write has.
pub fn encode(JointWrite { config, stem }: &JointWrite) -> Result<Description> {
    let SinkConfig { schema, target, encoding, order } = config;
    let (format, options) = (encoding.format().to_string(), options_of(encoding));
    if !encoding_of(&format, &options).is_ok_and(|understood| understood == *encoding) {
        return not_impl_err!("the options of its format cannot be sent");
    }
    Ok(Description {
        stem: stem.clone(),
        schema: physical_plan_to_bytes(Arc::new(EmptyExec::new(Arc::clone(schema))))?.into(),
        order: order.iter().map(|(key, it)| (key.clone(), it.descending, it.nulls_first)).collect(),
        url: target.url.as_str().to_string(),
        ending: target.ending.clone(),
        keys: target.keys.clone(),
        stores_keys: target.stores_keys,
        file_bytes: target.file_bytes,
        may_replace: target.may_replace(),
        format,
        options,
    })
}

pub fn decode(description: Description, context: &TaskContext) -> Result<JointWrite> {
    let Description { stem, schema, order, ending, keys, stores_keys, file_bytes, .. } =
        description;
    let url = ListingTableUrl::parse(&description.url)?;
    let existing = if description.may_replace { Existing::Overwrite } else { Existing::Append };
    let key = |(name, descending, nulls_first)| (name, SortOptions { descending, nulls_first });
    let config = SinkConfig {
        schema: physical_plan_from_bytes(&schema, context)?.schema(),
        target: Target { url, is_folder: true, ending, keys, stores_keys, file_bytes, existing },
        encoding: encoding_of(&description.format, &description.options)?,
        order: order.into_iter().map(key).collect(),
    };
    Ok(JointWrite { config, stem })
}

/// The options of `encoding`, as a `COPY` would name them.
fn options_of(encoding: &Encoding) -> Vec<(String, String)> {
    let Some(mut all) = table_options(encoding.format()) else { return Vec::new() };
    match encoding {
        Encoding::Parquet(options) => all.parquet.clone_from(options),
        Encoding::Csv(options) => all.csv.clone_from(options),
        Encoding::Json(options) => all.json.clone_from(options),
        Encoding::Arrow => {}
    }
    let metadata = all.parquet.key_value_metadata.clone().into_iter();
    let metadata = metadata.map(|(key, value)| (format!("format.metadata::{key}"), value));
    let entries = all.entries().into_iter().map(|entry| (entry.key, entry.value));
    entries.chain(metadata).filter_map(|(key, value)| Some((key, value?))).collect()
}

fn encoding_of(format: &str, options: &[(String, String)]) -> Result<Encoding> {
    let format = Format::named(format).ok_or_else(|| internal_datafusion_err!("no {format}"))?;
    let Some(mut all) = table_options(format) else { return Ok(Encoding::Arrow) };
    options.iter().try_for_each(|(key, value)| all.set(key, value))?;
    Ok(match format {
        Format::Parquet => Encoding::Parquet(Box::new(all.parquet)),
        Format::Csv => Encoding::Csv(Box::new(all.csv)),
        Format::Json => Encoding::Json(all.json),
        Format::Arrow => Encoding::Arrow,
    })
}

/// The defaults of `format`, if it has any options.
fn table_options(format: Format) -> Option<TableOptions> {
    let current_format = Some(match format {
        Format::Parquet => ConfigFileType::PARQUET,
        Format::Csv => ConfigFileType::CSV,
        Format::Json => ConfigFileType::JSON,
        Format::Arrow => return None,
    });
    Some(TableOptions { current_format, ..TableOptions::default() })
}
