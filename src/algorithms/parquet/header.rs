//! Page headers, in Thrift's compact protocol. The parquet crate keeps its parser to itself.

use super::Damage;

/// Page statistics lie three deep; this leaves room for fields that are yet to come.
const DEEPEST: usize = 16;

#[derive(Debug, PartialEq)]
pub struct Header {
    pub kind: Kind,
    /// The uncompressed size of what follows the header, levels included.
    pub size: usize,
    pub compressed_size: usize,
    /// The CRC-32 of what follows the header, as it is stored.
    pub checksum: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub enum Kind {
    Dictionary {
        entries: usize,
        encoding: usize,
    },
    Data {
        rows: usize,
        encoding: usize,
        level_encoding: usize,
    },
    /// The levels come first, and are never compressed.
    DataV2 {
        rows: usize,
        encoding: usize,
        repetition_size: usize,
        level_size: usize,
        is_compressed: bool,
    },
    Index,
}

impl Header {
    /// Reads the header at the front of `bytes`, and moves past it.
    pub fn read(bytes: &mut &[u8]) -> Result<Header, Damage> {
        let mut inner: [Numbers; FIELDS] = Default::default();
        let outer = Numbers::read(bytes, DEEPEST, &mut inner)?;
        let [.., data, _, dictionary, v2] = &inner;
        let kind = match outer.get(1)? {
            0 => Kind::Data {
                rows: data.get(1)?,
                encoding: data.get(2)?,
                level_encoding: data.get(3)?,
            },
            1 => Kind::Index,
            2 => Kind::Dictionary { entries: dictionary.get(1)?, encoding: dictionary.get(2)? },
            3 => Kind::DataV2 {
                rows: v2.get(1)?,
                encoding: v2.get(4)?,
                level_size: v2.get(5)?,
                repetition_size: v2.get(6)?,
                is_compressed: v2.0[7] != Some(0),
            },
            other => return Err(Damage(format!("a page is of the unknown type {other}"))),
        };
        let checksum = outer.0[4].map(|signed| signed as u32);
        Ok(Header { kind, size: outer.get(2)?, compressed_size: outer.get(3)?, checksum })
    }
}

/// The field numbers that matter are below this.
const FIELDS: usize = 9;

/// A struct's integers and booleans, by field number.
#[derive(Default)]
struct Numbers([Option<i64>; FIELDS]);

mod wire {
    pub const STOP: u8 = 0;
    pub const TRUE: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const BYTE: u8 = 3;
    pub const I16: u8 = 4;
    pub const I64: u8 = 6;
    pub const DOUBLE: u8 = 7;
    pub const BINARY: u8 = 8;
    pub const LIST: u8 = 9;
    pub const SET: u8 = 10;
    pub const MAP: u8 = 11;
    pub const STRUCT: u8 = 12;
    pub const UUID: u8 = 13;
}

impl Numbers {
    /// Reads a struct, and those within it that `inner` has a place for.
    fn read(bytes: &mut &[u8], depth: usize, inner: &mut [Numbers]) -> Result<Numbers, Damage> {
        let (mut numbers, mut field) = (Numbers::default(), 0_usize);
        loop {
            let (step, wire_type) = nibbles(bytes)?;
            if wire_type == wire::STOP {
                return Ok(numbers);
            }
            field =
                if step == 0 { signed(bytes)? as usize } else { field.wrapping_add(step.into()) };
            let number = match (wire_type, inner.get_mut(field)) {
                (wire::TRUE | wire::FALSE, _) => Some((wire_type == wire::TRUE).into()),
                (wire::I16..=wire::I64, _) => Some(signed(bytes)?),
                (wire::STRUCT, Some(place)) => {
                    *place = Numbers::read(bytes, depth - 1, &mut [])?;
                    None
                }
                _ => skip(bytes, wire_type, depth).map(|()| None)?,
            };
            if let Some(place) = numbers.0.get_mut(field) {
                *place = number;
            }
        }
    }

    /// A required field. All are sizes, counts or codes, of 31 bits.
    fn get(&self, field: usize) -> Result<usize, Damage> {
        match self.0[field] {
            Some(number @ 0..=0x7fff_ffff) => Ok(number as usize),
            Some(number) => Err(Damage(format!("a page header holds a size or code of {number}"))),
            None => Err(Damage::new("a page header lacks a required field")),
        }
    }
}

/// Skips a value. Each takes at least a byte, so no count can make this run on.
fn skip(bytes: &mut &[u8], wire_type: u8, depth: usize) -> Result<(), Damage> {
    let depth = depth.checked_sub(1).ok_or_else(|| Damage::new("a page header nests too deep"))?;
    let size = match wire_type {
        wire::TRUE | wire::FALSE | wire::BYTE => 1,
        wire::I16..=wire::I64 => return varint(bytes).map(drop),
        wire::DOUBLE => 8,
        wire::UUID => 16,
        wire::BINARY => varint(bytes)? as usize,
        wire::LIST | wire::SET => {
            let (short, element) = nibbles(bytes)?;
            let length = if short == 15 { varint(bytes)? } else { short.into() };
            return (0..length).try_for_each(|_| skip(bytes, element, depth));
        }
        wire::MAP => {
            let length = varint(bytes)?;
            let (key, value) = if length > 0 { nibbles(bytes)? } else { (0, 0) };
            return (0..length).try_for_each(|_| {
                skip(bytes, key, depth).and_then(|()| skip(bytes, value, depth))
            });
        }
        wire::STRUCT => return Numbers::read(bytes, depth, &mut []).map(drop),
        _ => return Err(Damage::new("a page header is not valid Thrift")),
    };
    bytes.split_off(..size).map(drop).ok_or_else(cut_short)
}

fn cut_short() -> Damage {
    Damage::new("a page is cut short")
}

/// The high and the low half of the next byte.
fn nibbles(bytes: &mut &[u8]) -> Result<(u8, u8), Damage> {
    bytes.split_off_first().map(|byte| (byte >> 4, byte & 15)).ok_or_else(cut_short)
}

/// Seven bits a byte, the lowest first.
pub fn varint(bytes: &mut &[u8]) -> Result<u64, Damage> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or_else(cut_short)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Damage::new("a page holds a number of over 64 bits"))
}

fn signed(bytes: &mut &[u8]) -> Result<i64, Damage> {
    varint(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}
