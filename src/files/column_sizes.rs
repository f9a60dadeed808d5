//! How much a scan of each column of a Parquet file has to read.

use std::collections::HashMap;

use datafusion::arrow::datatypes::Schema;
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use crate::algorithms::parquet::needs_staging;
use crate::cost::Reading;

/// The sizes that each column of a table has in one file. The planner finds them among the file's extensions.
pub struct ColumnSizes(pub Vec<Reading>);

impl ColumnSizes {
    /// A column that the file has under another name counts as missing.
    pub fn of(footer: &ParquetMetaData, table: &Schema) -> ColumnSizes {
        let leaves = footer.file_metadata().schema_descr().columns();
        let positions: HashMap<_, _> =
            table.fields().iter().enumerate().map(|(at, field)| (field.name(), at)).collect();
        let mut columns = vec![Reading::default(); table.fields().len()];
        for (leaf, descriptor) in leaves.iter().enumerate() {
            let position = descriptor.path().parts().first().and_then(|name| positions.get(name));
            if let Some(&column) = position {
                let chunks = footer.row_groups().iter().map(|it| reading_of(it.column(leaf)));
                columns[column] = chunks.chain([columns[column]]).sum();
            }
        }
        ColumnSizes(columns)
    }
}

/// What a scan on the GPU reads of `chunk`, according to the footer.
pub fn reading_of(chunk: &ColumnChunkMetaData) -> Reading {
    let [values, compressed, uncompressed] =
        [chunk.num_values(), chunk.compressed_size(), chunk.uncompressed_size()]
            .map(|claimed| claimed_size(claimed) as f64);
    let plain = Reading {
        values,
        upload_bytes: compressed,
        uncompressed_bytes: uncompressed,
        ..Reading::default()
    };
    match chunk.compression() {
        _ if needs_staging(chunk) => {
            Reading { upload_bytes: uncompressed, cpu_codec_bytes: uncompressed, ..plain }
        }
        Compression::ZSTD(_) => Reading { zstd_bytes: uncompressed, ..plain },
        _ => plain,
    }
}

/// Clamps a size or count from a footer, so that no sum of them overflows.
pub fn claimed_size(claimed: i64) -> usize {
    claimed.clamp(0, 1 << 36) as usize
}
