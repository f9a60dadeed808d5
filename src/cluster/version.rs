//! What a caller and a worker must have in common: the version of this crate, and how rows are shuffled.
//!
//! Two builds of one version may have other hash functions, through their dependencies or their processors.
//! Rows with one key would then meet on no worker, and the answer would be wrong.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::BatchPartitioner;
use tonic::Status;
use tonic::codegen::http::{HeaderMap, HeaderValue};

use crate::operators::{Partitioner, column_at};

const VERSION_HEADER: &str = "sortie-version";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const SHUFFLE_HEADER: &str = "sortie-shuffle";

static SHUFFLE: LazyLock<HeaderValue> = LazyLock::new(|| {
    let sample = shuffled_sample().expect("these rows can be hashed");
    HeaderValue::try_from(sample).expect("it is printable")
});

/// Where DataFusion's hash and a shuffle's own send a few rows, whose key has a column of each kind, and
/// the bytes by which a sort by range compares one of them.
fn shuffled_sample() -> Result<String> {
    use DataType::*;
    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![0, -7, 1 << 20, i64::MAX]));
    let types = [Int64, Int32, Float64, Boolean, Decimal128(38, 2), Utf8, Utf8View];
    let columns = types.iter().map(|it| Ok((it.to_string(), cast(&numbers, it)?)));
    let rows = RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?;
    let converter = RowConverter::new(types.map(SortField::new).to_vec())?;
    let mut places = format!("{:x?}", converter.convert_columns(rows.columns())?.row(1).data());
    let (schema, columns) = (rows.schema(), 0..rows.num_columns());
    let key = columns.clone().map(|column| column_at(&schema, column)).collect();
    let mut stock = BatchPartitioner::new_hash_partitioner(key, 1021, Time::new())?;
    let own = Partitioner::new(&schema, columns.collect(), 1021, &Default::default());
    let own = own.split_on_host(rows.clone())?.into_iter().map(Ok);
    for piece in stock.partition_iter(rows)?.chain(own) {
        let (place, rows) = piece?;
        write!(
            places,
            "{place}{:?}",
            rows.column(0).as_primitive::<Int64Type>().values().to_vec()
        )?;
    }
    Ok(places)
}

pub fn headers() -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
    headers.insert(SHUFFLE_HEADER, SHUFFLE.clone());
    headers
}

pub fn check(headers: &HeaderMap) -> Result<(), Status> {
    if headers.get(VERSION_HEADER).is_none_or(|version| version != VERSION) {
        return Err(Status::failed_precondition(format!("it serves only sortie {VERSION}")));
    }
    if headers.get(SHUFFLE_HEADER) != Some(&SHUFFLE) {
        let reason = "it would shuffle rows differently. Run the same build on every machine";
        return Err(Status::failed_precondition(reason));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_version_or_shuffle_is_refused() {
        check(&headers()).unwrap();
        for (name, reason) in
            [(VERSION_HEADER, VERSION), (SHUFFLE_HEADER, "shuffle rows differently")]
        {
            let mut headers = headers();
            headers.insert(name, HeaderValue::from_static("0.0.0"));
            assert!(check(&headers).unwrap_err().message().contains(reason));
        }
    }
}
