//! Page checksums, where the host verifies them. `kernels/checksum.cu` does so on the device.

use std::ops::Range;

use super::Damage;
use super::header::Header;
use crate::device::kernels::Fault;

#[derive(Clone)]
pub struct Checksum {
    /// Where the page lies in its chunk, without its header.
    pub stored: Range<usize>,
    pub expected: u32,
}

impl Checksum {
    /// The checksum of the page whose `header` ends at `start`, if it has one.
    pub(super) fn of(header: &Header, start: usize) -> Option<Checksum> {
        let stored = start..start + header.compressed_size;
        header.checksum.map(|expected| Checksum { stored, expected })
    }

    pub(super) fn verify(self, chunk: &[u8]) -> Result<(), Damage> {
        let mut crc = flate2::Crc::new();
        crc.update(&chunk[self.stored]);
        if crc.sum() == self.expected { Ok(()) } else { Err(Damage::new(Fault::Checksum)) }
    }
}

/// Verifies consecutive `pages` of a column chunk. It leaves a damaged header to their decoder.
pub fn verify_checksums(pages: &[u8]) -> Result<(), Damage> {
    let mut rest = pages;
    while let Ok(header) = Header::read(&mut rest)
        && let start = pages.len() - rest.len()
        && rest.split_off(..header.compressed_size).is_some()
    {
        Checksum::of(&header, start).map_or(Ok(()), |checksum| checksum.verify(pages))?;
    }
    Ok(())
}
