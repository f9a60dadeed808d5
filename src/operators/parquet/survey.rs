//! What a scan has to read once it is pruned, and whether and how the GPU should do that.

use std::thread;

use super::file::Origin;
use super::listing::RowGroup;
use crate::algorithms::parquet::needs_staging;
use crate::device::Resources;
use crate::pipeline::scan::{ScanShape, size, upload_bytes};

/// Under `auto`, the CPU decodes less than this in about the time that the GPU needs to begin.
const FEWEST_BYTES: usize = 8 << 20;

/// All but the last count only the column chunks that the GPU can decode.
#[derive(Clone, Copy, Debug, Default)]
pub struct Survey {
    pub rows: usize,
    pub chunks: usize,
    pub compressed_bytes: usize,
    pub uncompressed_bytes: usize,
    /// The part of the uncompressed bytes that the CPU must decompress.
    pub cpu_codec_bytes: usize,
    /// The bytes that go up: compressed, or uncompressed under the CPU's codecs.
    pub upload_bytes: usize,
    /// The uncompressed bytes of the other column chunks, which the parquet crate decodes.
    pub cpu_column_bytes: usize,
}

impl Survey {
    /// `columns` are among the scan's.
    pub fn of<'a>(row_groups: impl IntoIterator<Item = &'a RowGroup>, columns: &[usize]) -> Survey {
        let mut survey = Survey::default();
        for row_group in row_groups {
            survey.rows += row_group.rows;
            columns.iter().for_each(|column| survey.add(row_group, *column));
        }
        survey
    }

    fn add(&mut self, row_group: &RowGroup, column: usize) {
        let chunk = |leaf: &usize| row_group.metadata().column(*leaf);
        match &row_group.file.columns[column] {
            Origin::Gpu(leaf) if row_group.is_whole() => {
                let chunk = chunk(leaf);
                self.chunks += 1;
                self.compressed_bytes += size(chunk.compressed_size());
                self.uncompressed_bytes += size(chunk.uncompressed_size());
                self.upload_bytes += upload_bytes(chunk);
                if needs_staging(chunk) {
                    self.cpu_codec_bytes += size(chunk.uncompressed_size());
                }
            }
            Origin::Gpu(leaf) => self.cpu_column_bytes += size(chunk(leaf).uncompressed_size()),
            Origin::Cpu(leaves) => {
                let sizes = leaves.iter().map(|leaf| size(chunk(leaf).uncompressed_size()));
                self.cpu_column_bytes += sizes.sum::<usize>();
            }
        }
    }
}

/// Whether the GPU should decode this under `auto`. The driver has not been touched yet.
pub fn is_worthwhile(survey: &Survey) -> bool {
    survey.uncompressed_bytes >= FEWEST_BYTES
}

pub fn shape(resources: &Resources) -> ScanShape {
    // Half a dozen batches must fit the allowance, and each takes several times its upload.
    let affordable = resources.memory_limit.map_or(usize::MAX, |limit| limit / 160);
    ScanShape {
        readers: thread::available_parallelism().map_or(1, usize::from),
        transfer_bytes: 4 << 20,
        transfers: 6,
        batch_bytes: affordable.min(40 << 20),
        streams: 6,
    }
}
