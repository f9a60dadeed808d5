//! Walks the headers of Zstandard's frames and blocks (RFC 8878), so that the device can decode all
//! blocks at once.

use std::ops::RangeInclusive;

use crate::device::kernels::{FrameEnd, Literals, Section, ZstdBlock};

const FRAME_MAGIC: u64 = 0xfd2f_b528;
const SKIPPABLE_MAGIC: RangeInclusive<u64> = 0x184d_2a50..=0x184d_2a5f;
const MOST_WINDOW_LOG: u64 = 31;
const REPEATED_TABLE: u64 = 3;

/// The blocks of `page`, which is to make `size` bytes. `None` leaves it to the CPU: it needs a
/// dictionary, or is of an early format, or is cut into tiny blocks, or is damaged.
pub fn list_blocks(page: &[u8], size: usize) -> Option<Vec<ZstdBlock>> {
    let (mut input, mut blocks) = (Input { bytes: page, at: 0 }, Vec::new());
    while !input.is_empty() {
        match input.number(4)? {
            FRAME_MAGIC => list_frame(&mut input, &mut blocks, 64 + size / 1024)?,
            magic if SKIPPABLE_MAGIC.contains(&magic) => {
                let length = input.number(4)?;
                input.section(length)?;
            }
            _ => return None,
        }
    }
    // The device allocates by these counts and by the size.
    let least = |block: &ZstdBlock| (block.literal_count + 3 * block.sequence_count) as usize;
    let sizes = blocks.iter().map(least).sum()..=blocks.len() * ZstdBlock::MOST_BYTES as usize;
    let suits = |block: &ZstdBlock| block.suits(page.len());
    (sizes.contains(&size) && blocks.iter().all(suits)).then_some(blocks)
}

/// A page up to some end, and how far it has been read.
struct Input<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Input<'a> {
    fn is_empty(&self) -> bool {
        self.at == self.bytes.len()
    }

    fn peek(&self) -> Option<u64> {
        self.bytes.get(self.at).map(|&byte| byte.into())
    }

    fn section(&mut self, size: u64) -> Option<Section> {
        let start = self.at;
        self.at += self.bytes[start..].get(..size as usize)?.len();
        Some(Section { start: start as u32, size: size as u32 })
    }

    fn part(&mut self, size: u64) -> Option<Input<'a>> {
        let at = self.section(size)?.start as usize;
        Some(Input { bytes: &self.bytes[..self.at], at })
    }

    /// Reads a little-endian number of up to 8 bytes.
    fn number(&mut self, size: u64) -> Option<u64> {
        let Input { bytes, at } = self.part(size)?;
        Some(bytes[at..].iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }
}

struct FrameHeader {
    size: Option<u32>,
    has_checksum: bool,
    most_block_bytes: u64,
}

impl FrameHeader {
    fn read(input: &mut Input) -> Option<FrameHeader> {
        let flags = input.number(1)?;
        let [has_checksum, is_reserved, is_one_segment] =
            [2, 3, 5].map(|bit| flags >> bit & 1 == 1);
        let window = input.number((!is_one_segment).into())?;
        let dictionary = input.number([0, 1, 2, 4][flags as usize % 4])?;
        let size = match flags >> 6 {
            0 if !is_one_segment => None,
            1 => Some(input.number(2)? + 256),
            log => Some(input.number(1 << log)?),
        };
        let window_log = 10 + window / 8;
        if is_reserved || dictionary != 0 || window_log > MOST_WINDOW_LOG || size >= Some(1 << 31) {
            return None;
        }
        let window = if is_one_segment { size? } else { (8 + window % 8) << (window_log - 3) };
        let most_block_bytes = window.min(ZstdBlock::MOST_BYTES.into());
        Some(FrameHeader { size: size.map(|size| size as u32), has_checksum, most_block_bytes })
    }
}

fn list_frame(input: &mut Input, blocks: &mut Vec<ZstdBlock>, most_blocks: usize) -> Option<()> {
    let frame = FrameHeader::read(input)?;
    // Each block starts as the one before, and so inherits its tree and tables.
    let mut block = ZstdBlock::default();
    while block.frame_end.is_none() {
        let header = input.number(3)?;
        let (is_last, kind, size) = (header % 2 == 1, header / 2 % 4, header / 8);
        block.sequence_count = 0;
        match kind {
            0 | 1 => read_plain_literals(input, &mut block, kind, size)?,
            2 => {
                let mut body = input.part(size)?;
                read_literals(&mut body, &mut block)?;
                read_sequences(&mut body, &mut block)?;
            }
            _ => return None,
        }
        if size.max(block.literal_count.into()) > frame.most_block_bytes
            || blocks.len() == most_blocks
        {
            return None;
        }
        if is_last {
            let checksum_at = if frame.has_checksum { Some(input.section(4)?.start) } else { None };
            block.frame_end = Some(FrameEnd { size: frame.size, checksum_at });
        }
        blocks.push(block);
    }
    Some(())
}

/// Blocks and their literals number these two kinds alike.
fn read_plain_literals(
    input: &mut Input,
    block: &mut ZstdBlock,
    kind: u64,
    count: u64,
) -> Option<()> {
    block.kind = if kind == 0 { Literals::Raw } else { Literals::Repeated };
    block.literal_count = count as u32;
    block.literals = input.section(if kind == 0 { count } else { 1 })?;
    Some(())
}

fn read_literals(body: &mut Input, block: &mut ZstdBlock) -> Option<()> {
    let (kind, form) = (body.peek()? % 4, body.peek()? / 4 % 4);
    if kind < 2 {
        let count =
            if form % 2 == 0 { body.number(1)? >> 3 } else { body.number(2 + form / 2)? >> 4 };
        return read_plain_literals(body, block, kind, count);
    }
    let bits = [10, 10, 14, 18][form as usize];
    let sizes = body.number((4 + 2 * bits) / 8)? >> 4;
    block.kind = if form == 0 { Literals::OneStream } else { Literals::FourStreams };
    block.literal_count = (sizes % (1 << bits)) as u32;
    block.literals = body.section(sizes >> bits)?;
    if kind == 2 {
        block.tree = block.literals;
    }
    (block.tree.size > 0).then_some(())
}

fn read_sequences(body: &mut Input, block: &mut ZstdBlock) -> Option<()> {
    block.sequence_count = match body.number(1)? {
        low @ ..128 => low,
        high @ ..255 => (high - 128) << 8 | body.number(1)?,
        _ => body.number(2)? + 0x7f00,
    } as u32;
    if block.sequence_count == 0 {
        return body.is_empty().then_some(());
    }
    let modes = body.peek()?;
    let own = body.section((body.bytes.len() - body.at) as u64)?;
    for (section, shift) in block.sequences.iter_mut().zip([6, 4, 2, 0]) {
        if modes >> shift & 3 != REPEATED_TABLE {
            *section = own;
        }
    }
    (modes % 4 == 0).then_some(())
}
