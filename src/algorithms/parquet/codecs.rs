//! What the host reads of a compressed page: only its framing, and so who will decompress it.

use std::ops::Range;

use parquet::basic::Compression;

use super::Damage;
use super::header::varint;
use super::host_codec::{HostCodec, read_all};
use super::zstd::list_blocks;
use crate::device::kernels::{Codec, Fault, Literals, ZstdBlock};

const LZ4_FRAME_MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];

/// The most bytes that Snappy and LZ4 can make of one.
pub const GREATEST_RATIO: usize = 255;

/// A page's values, and its levels in version 1. Ranges are of the chunk's bytes.
pub enum Body {
    Stored(Range<usize>),
    /// Packets that the device decompresses, each with its decompressed size.
    Packets(Codec, Vec<(Range<usize>, usize)>),
    /// Bytes that `Pages::stage` decompresses on the host.
    Unstaged(HostCodec, Range<usize>),
    /// Bytes that the host has decompressed already, in formats that no current writer makes: LZ4's
    /// own frame format, and Zstandard that the device does not take.
    Decompressed(Vec<u8>),
}

impl Body {
    /// `chunk[range]` is to decompress to `size` bytes.
    pub fn new(
        compression: Compression,
        chunk: &[u8],
        range: Range<usize>,
        size: usize,
    ) -> Result<Body, Damage> {
        let mut bytes = &chunk[range.clone()];
        if size == 0 {
            // Some writers compress no bytes to no bytes, which no codec would.
            return Ok(Body::Stored(range.start..range.start));
        }
        if let Some(codec) = HostCodec::of(compression) {
            return Ok(Body::Unstaged(codec, range));
        }
        if let Compression::ZSTD(_) = compression {
            return Body::of_zstd(bytes, range, size);
        }
        if size > GREATEST_RATIO * bytes.len() {
            return Err(Damage::new(Fault::Compression));
        }
        match compression {
            Compression::UNCOMPRESSED => Ok(Body::Stored(range)),
            Compression::SNAPPY if varint(&mut bytes)? == size as u64 => {
                Ok(Body::of_block(Codec::Snappy, bytes, range.end, size))
            }
            Compression::SNAPPY => Err(Damage::new(Fault::Compression)),
            Compression::LZ4 => match hadoop_frames(bytes, range.end, size) {
                Some(packets) => Ok(Body::Packets(Codec::Lz4, packets)),
                None if bytes.starts_with(&LZ4_FRAME_MAGIC) => lz4_frame(bytes, size),
                None => Ok(Body::of_block(Codec::Lz4, bytes, range.end, size)),
            },
            Compression::LZ4_RAW => Ok(Body::of_block(Codec::Lz4, bytes, range.end, size)),
            other => Err(Damage(format!("the codec {other} is not supported"))),
        }
    }

    /// `bytes` end at `end` in the chunk. Pages of dictionary indices seldom compress: they are one
    /// literal, which is read where it lies.
    fn of_block(codec: Codec, bytes: &[u8], end: usize, size: usize) -> Body {
        if bytes.len() > size && bytes[..bytes.len() - size] == literal_header(&codec, size) {
            Body::Stored(end - size..end)
        } else {
            Body::Packets(codec, vec![(end - bytes.len()..end, size)])
        }
    }

    /// One raw block is read where it lies too, unless it has a checksum.
    fn of_zstd(bytes: &[u8], range: Range<usize>, size: usize) -> Result<Body, Damage> {
        let Some(blocks) = list_blocks(bytes, size) else {
            return zstd_on_host(bytes, size).ok_or_else(|| Damage::new(Fault::Compression));
        };
        Ok(match blocks[..] {
            [
                ZstdBlock {
                    kind: Literals::Raw,
                    sequence_count: 0,
                    literals,
                    frame_end: Some(end),
                    ..
                },
            ] if literals.size as usize == size
                && end.size.is_none_or(|stated| stated == literals.size)
                && end.checksum_at.is_none() =>
            {
                let start = range.start + literals.start as usize;
                Body::Stored(start..start + size)
            }
            _ => Body::Packets(Codec::Zstd(blocks.into()), vec![(range, size)]),
        })
    }
}

/// What compressors put in front of a literal of `size` bytes.
fn literal_header(codec: &Codec, size: usize) -> Vec<u8> {
    match (codec, size) {
        (Codec::Lz4, ..15) => vec![(size << 4) as u8],
        (Codec::Lz4, _) => {
            [vec![0xf0], vec![255; (size - 15) / 255], vec![((size - 15) % 255) as u8]].concat()
        }
        (_, ..=60) => vec![((size - 1) << 2) as u8],
        _ => {
            let extra = (size - 1).ilog2() as usize / 8 + 1;
            [&[(59 + extra as u8) << 2], &(size - 1).to_le_bytes()[..extra]].concat()
        }
    }
}

/// Hadoop puts both sizes in front of each block. Other writers of the same codec do not, so `None`
/// means that the sizes do not add up.
fn hadoop_frames(mut bytes: &[u8], end: usize, size: usize) -> Option<Vec<(Range<usize>, usize)>> {
    let (mut packets, mut total) = (Vec::new(), 0);
    while !bytes.is_empty() {
        let mut number =
            || Some(u32::from_be_bytes(*bytes.split_off(..4)?.first_chunk()?) as usize);
        let (decompressed, compressed) = (number()?, number()?);
        let start = end - bytes.len();
        bytes.split_off(..compressed)?;
        packets.push((start..start + compressed, decompressed));
        total += decompressed;
    }
    (total == size).then_some(packets)
}

fn lz4_frame(bytes: &[u8], size: usize) -> Result<Body, Damage> {
    let mut decompressed = vec![0; size];
    read_all(lz4_flex::frame::FrameDecoder::new(bytes), &mut decompressed)?;
    Ok(Body::Decompressed(decompressed))
}

/// The limit keeps a small file from filling the host's memory. Tiny blocks stay well below it.
fn zstd_on_host(bytes: &[u8], size: usize) -> Option<Body> {
    let decompressed = zstd::bulk::decompress(bytes, size.min(1024 * bytes.len())).ok()?;
    (decompressed.len() == size).then_some(Body::Decompressed(decompressed))
}
