//! The memory in which a column chunk is put together.
//!
//! Chunks are made on many threads and freed on another, so the allocator would keep memory for each of
//! those threads. The pool of pinned memory is shared by all.

use std::io::{self, Write};

use bytes::Bytes;

use crate::device::HostBuffer;

pub enum ChunkBuffer {
    /// A buffer of the pool, and how many of its bytes are filled.
    Pooled(HostBuffer, usize),
    Allocated(Vec<u8>),
}

impl ChunkBuffer {
    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for ChunkBuffer {
    fn as_ref(&self) -> &[u8] {
        match self {
            ChunkBuffer::Pooled(memory, filled) => &memory[..*filled],
            ChunkBuffer::Allocated(bytes) => bytes,
        }
    }
}

/// A chunk that outgrows its pooled buffer moves to allocated memory.
impl Write for ChunkBuffer {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        match self {
            ChunkBuffer::Pooled(memory, filled) if *filled + more.len() <= memory.len() => {
                memory[*filled..][..more.len()].copy_from_slice(more);
                *filled += more.len();
            }
            ChunkBuffer::Pooled(..) => {
                *self = ChunkBuffer::Allocated([self.as_ref(), more].concat())
            }
            ChunkBuffer::Allocated(bytes) => bytes.extend_from_slice(more),
        }
        Ok(more.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn a_chunk_keeps_its_bytes_when_it_outgrows_its_buffer() {
        let bytes = Vec::from_iter(0..=u8::MAX);
        for len in [0, 63, 64, 65, 256] {
            let mut buffer = ChunkBuffer::Pooled(testing::stream().host_buffer(64).unwrap(), 0);
            bytes[..len].chunks(8).for_each(|part| buffer.write_all(part).unwrap());
            assert_eq!(matches!(buffer, ChunkBuffer::Pooled(..)), len <= 64);
            assert_eq!(buffer.into_bytes(), bytes[..len]);
        }
    }
}
