use super::abi;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// A packed key word for each row: 32 bits wide where that is enough, else 64.
#[derive(Clone)]
pub struct Words {
    pub bytes: Buffer<u8>,
    /// How many low bits are in use.
    pub bits: u32,
    wide: bool,
}

/// Words with the numbers of their rows.
#[derive(Clone)]
pub struct Entries {
    pub words: Words,
    pub rows: Buffer<u32>,
}

impl Words {
    pub fn alloc(stream: &Stream, len: usize, bits: u32) -> Result<Words> {
        let wide = bits > 32;
        Ok(Words { bytes: stream.alloc(len * if wide { 8 } else { 4 })?, bits, wide })
    }

    /// Takes integers of up to so many bits for words.
    pub fn narrow(integers: Buffer<u32>, bits: u32) -> Words {
        Words { bytes: integers.cast(), bits, wide: false }
    }

    /// Takes unsigned 64-bit integers for words.
    pub fn wide(bytes: Buffer<u8>) -> Words {
        Words { bytes, bits: 64, wide: true }
    }

    pub fn width(&self) -> usize {
        if self.wide { 8 } else { 4 }
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.width()
    }

    /// Picks between the kernels or tunings for the two widths.
    pub(super) fn choose<T>(&self, narrow: T, wide: T) -> T {
        if self.wide { wide } else { narrow }
    }

    pub(super) fn raw(&self, stream: &Stream) -> abi::Words {
        abi::Words { data: stream.address(&self.bytes), width: self.width() as u64 }
    }
}

impl Entries {
    /// Room for as many entries as there are `words`, of the same kind.
    pub fn alloc_like(stream: &Stream, words: &Words) -> Result<Entries> {
        let bytes = stream.alloc(words.bytes.len())?;
        Ok(Entries { words: Words { bytes, ..*words }, rows: stream.alloc(words.len())? })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn raw(&self, stream: &Stream) -> abi::Entries {
        assert_eq!(self.words.len(), self.len(), "each row has a word");
        abi::Entries { words: stream.address(&self.words.bytes), rows: stream.address(&self.rows) }
    }
}
