//! Puts finished column chunks into a file without copying them. The parquet crate's file writer counts
//! every byte that it passes on, so it is given a blank of each chunk's length, and the chunk takes the
//! blank's place afterwards.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::mem::take;

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

/// The output of a file writer.
#[derive(Default)]
pub struct Spliced {
    position: usize,
    /// The chunks whose blanks have not ended yet, each with its position in the file.
    chunks: VecDeque<(usize, Bytes)>,
    parts: Vec<Bytes>,
    /// What has been written since the last of the `parts`.
    tail: Vec<u8>,
}

impl Spliced {
    /// Announces that a blank will be written at `position`, after those announced before.
    pub fn splice(&mut self, position: usize, chunk: Bytes) {
        self.chunks.push_back((position, chunk));
    }

    /// The bytes of the file since the last call.
    pub fn take(&mut self) -> Vec<Bytes> {
        self.parts.push(take(&mut self.tail).into());
        take(&mut self.parts)
    }
}

impl Write for Spliced {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let blank =
            self.chunks.front().map_or(usize::MAX..usize::MAX, |(at, chunk)| *at..at + chunk.len());
        let is_blank = blank.contains(&self.position);
        let count = bytes.len().min(if is_blank { blank.end } else { blank.start } - self.position);
        self.position += count;
        if !is_blank {
            self.tail.extend(&bytes[..count]);
        } else if let Some((_, chunk)) = self.chunks.pop_front_if(|_| self.position == blank.end) {
            self.parts.extend([take(&mut self.tail).into(), chunk]);
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An endless source that leaves the reader's buffer as it was.
pub struct Blank;

impl Read for Blank {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(buffer.len())
    }
}

impl Length for Blank {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for Blank {
    type T = Blank;

    fn get_read(&self, _start: u64) -> Result<Blank> {
        Ok(Blank)
    }

    fn get_bytes(&self, _start: u64, _length: usize) -> Result<Bytes> {
        Err(ParquetError::General("a blank has no bytes".to_string()))
    }
}
