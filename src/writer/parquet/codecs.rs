//! Compresses on the host the pages that the device has only encoded.

use std::io::Write;

use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};

const BROTLI_BUFFER: usize = 32 << 10;
const BROTLI_WINDOW_BITS: u32 = 22;

/// Appends the compressed form of `page` to `out`.
pub fn compress(compression: Compression, page: &[u8], out: &mut Vec<u8>) -> Result<()> {
    match compression {
        Compression::UNCOMPRESSED => out.extend(page),
        Compression::ZSTD(level) => {
            out.extend(zstd::bulk::compress(page, level.compression_level())?)
        }
        Compression::GZIP(level) => {
            let level = flate2::Compression::new(level.compression_level());
            let mut stream = flate2::write::GzEncoder::new(out, level);
            stream.write_all(page).and_then(|()| stream.finish())?;
        }
        Compression::BROTLI(level) => {
            let level = level.compression_level();
            let mut stream =
                brotli::CompressorWriter::new(out, BROTLI_BUFFER, level, BROTLI_WINDOW_BITS);
            stream.write_all(page)?;
        }
        Compression::LZ4_RAW => out.extend(lz4_flex::block::compress(page)),
        // This is Hadoop's framing: both lengths, and then the block.
        Compression::LZ4 => {
            let block = lz4_flex::block::compress(page);
            out.extend(
                [page.len(), block.len()].into_iter().flat_map(|it| (it as u32).to_be_bytes()),
            );
            out.extend(block);
        }
        other => return Err(ParquetError::NYI(format!("writing with the codec {other}"))),
    }
    Ok(())
}
