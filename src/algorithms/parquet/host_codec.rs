//! The codecs that the CPU decompresses.

use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use parquet::basic::Compression;

use super::Damage;
use crate::device::kernels::Fault;

const BROTLI_BUFFER: usize = 32 << 10;

#[derive(Clone, Copy)]
pub enum HostCodec {
    Gzip,
    Brotli,
}

impl HostCodec {
    pub fn of(compression: Compression) -> Option<HostCodec> {
        match compression {
            Compression::GZIP(_) => Some(HostCodec::Gzip),
            Compression::BROTLI(_) => Some(HostCodec::Brotli),
            _ => None,
        }
    }

    pub fn decompress(self, input: &[u8], out: &mut [u8]) -> Result<(), Damage> {
        match self {
            HostCodec::Gzip => read_all(MultiGzDecoder::new(input), out),
            HostCodec::Brotli => read_all(brotli::Decompressor::new(input, BROTLI_BUFFER), out),
        }
    }
}

/// Fills `out` with exactly what `decoder` holds.
pub fn read_all(mut decoder: impl Read, out: &mut [u8]) -> Result<(), Damage> {
    let more = decoder.read_exact(out).and_then(|()| decoder.read(&mut [0]));
    if matches!(more, Ok(0)) { Ok(()) } else { Err(Damage::new(Fault::Compression)) }
}
