use zerocopy::FromZeros;

use super::Words;
use super::abi::{self, LimbKind};
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::FOLD_TILE;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// A piece of a sort key that reads as one unsigned number.
#[derive(Clone)]
pub struct Limb {
    pub kind: LimbKind,
    pub values: Buffer<u8>,
    pub validity: Option<Buffer<u32>>,
    pub heap: Option<Buffer<u8>>,
    /// The bytes from one row's value to the next.
    pub stride: usize,
    pub offset: usize,
    pub width: usize,
    /// The bits to invert.
    pub flip: u64,
}

impl Limb {
    /// The limb as kernels see it, for row numbers below `rows`.
    pub(super) fn raw(&self, stream: &Stream, rows: usize) -> abi::Limb {
        let bitmap_bytes = rows.div_ceil(32) * 4;
        let needed = if self.kind == LimbKind::Bit { bitmap_bytes } else { rows * self.stride };
        assert!(self.values.len() >= needed, "a limb has a value for each row");
        assert!(self.validity.iter().all(|bits| bits.bytes() >= bitmap_bytes));
        assert!(self.kind != LimbKind::Integer || self.offset + self.width <= self.stride);
        abi::Limb {
            values: stream.address(&self.values),
            validity: stream.address_or_null(self.validity.as_ref()),
            heap: stream.address_or_null(self.heap.as_ref()),
            flip: self.flip,
            stride: count(self.stride),
            offset: count(self.offset),
            width: count(self.width),
            kind: self.kind,
        }
    }
}

/// The values that a limb takes in rows that are not null.
pub struct LimbRange {
    pub lowest: u64,
    pub highest: u64,
    /// The bits in which some two of them differ.
    pub varying: u64,
}

/// `bits` bits of `limb - lowest`, from bit `shift` up.
#[derive(Clone)]
pub struct Field {
    pub limb: Limb,
    pub lowest: u64,
    pub shift: u32,
    pub bits: u32,
}

impl Field {
    /// The fewest bits that tell all values of `range` apart, and at least one.
    pub fn spanning(limb: Limb, range: &LimbRange) -> Field {
        let shift = range.varying.trailing_zeros() % 64;
        let bits = ((range.highest - range.lowest) >> shift).max(1).ilog2() + 1;
        Field { limb, lowest: range.lowest, shift, bits }
    }
}

/// Where a field lies in the words that it was packed into. It holds no device memory.
pub struct PackedField(abi::Field);

impl PackedField {
    /// The one of a word's `fields` that has this number. It holds all of an integer, or of a wider one that
    /// fits 64 bits.
    pub fn of(fields: &[Field], number: usize) -> PackedField {
        let Limb { flip, stride, .. } = fields[number].limb;
        assert!(stride.is_power_of_two(), "an integer is whole units");
        let limb = abi::Limb { flip, stride: count(stride), ..FromZeros::new_zeroed() };
        PackedField(placed(fields, number, limb))
    }
}

/// One of a word's `fields` as kernels see it. The first is in the highest bits.
fn placed(fields: &[Field], number: usize, limb: abi::Limb) -> abi::Field {
    let Field { lowest, shift, bits, .. } = fields[number];
    let place = fields[number + 1..].iter().map(|later| later.bits).sum();
    abi::Field { limb, lowest, mask: u64::MAX >> (64 - bits), shift, place }
}

impl Stream {
    /// The range of `limb` over the first `rows` rows, or `None` if all are null.
    pub fn measure_limb(&self, limb: &Limb, rows: usize) -> Result<Option<LimbRange>> {
        let range = self.zeros::<abi::LimbRange>(1)?;
        let (limb, grid) = (limb.raw(self, rows), Grid::blocks(rows.div_ceil(FOLD_TILE)));
        // SAFETY: the limb has `rows` values, and `range` is a zeroed LimbRange.
        unsafe { launch!(self, abi::measure_limb, grid, limb, count(rows), self.address(&range))? };
        let abi::LimbRange { highest, highest_inverted, ones, zeros } = self.read(&range)?[0];
        let (lowest, varying) = (!highest_inverted, ones & zeros);
        Ok((lowest <= highest).then_some(LimbRange { lowest, highest, varying }))
    }

    /// Fills `words` with each row's `fields`, the first in the highest bits.
    pub fn pack_words(&self, fields: &[Field], words: &Words) -> Result<()> {
        let rows = words.len();
        let layout = self.word_layout(fields, rows);
        // SAFETY: every field has `rows` values, and there are as many words.
        unsafe {
            launch!(
                self,
                abi::pack_words,
                Grid::threads(rows),
                layout,
                count(rows),
                words.raw(self)
            )
        }
    }

    /// Like [`Self::pack_words`] for the listed `rows` of a table of `table_rows`, but skips those
    /// that `heads` shows to be alone in their segments.
    pub fn pack_tied_words(
        &self,
        fields: &[Field],
        table_rows: usize,
        rows: &Buffer<u32>,
        heads: &Buffer<u32>,
        words: &Words,
    ) -> Result<()> {
        assert!(words.len() == rows.len() && heads.len() > rows.len() / 32);
        let (layout, grid) = (self.word_layout(fields, table_rows), Grid::threads(rows.len()));
        let (list, length, heads) = (self.address(rows), count(rows.len()), self.address(heads));
        // SAFETY: each listed row has a word and a head bit, as has the end.
        unsafe {
            launch!(self, abi::pack_tied_words, grid, layout, list, length, heads, words.raw(self))
        }
    }

    /// Fills `out` with `field` of the listed `rows`, as integers of `width` bytes.
    pub fn gather_field(
        &self,
        field: &Field,
        width: usize,
        rows: &Buffer<u32>,
        out: &Buffer<u8>,
    ) -> Result<()> {
        assert!(width.is_power_of_two() && width <= 8 && out.is_aligned_to(width));
        assert!(out.len() == rows.len() * width, "a gather fills its output exactly");
        let table_rows = field.limb.values.len() / field.limb.stride;
        let field = self.word_layout(std::slice::from_ref(field), table_rows).fields[0];
        let (grid, length) = (Grid::threads(rows.len()), count(rows.len()));
        let (rows, out) = (self.address(rows), self.address(out));
        // SAFETY: `out` has an aligned integer for each listed row.
        unsafe { launch!(self, abi::gather_field, grid, field, rows, length, count(width), out) }
    }

    /// The values that one `field` of `words` was packed from.
    pub fn unpack_field(
        &self,
        &PackedField(field): &PackedField,
        words: &Words,
    ) -> Result<Buffer<u8>> {
        let (rows, width) = (words.len(), field.limb.stride as usize);
        let unit = width.min(8);
        let (out, grid) = (self.alloc(rows * width)?, Grid::threads(rows * width / unit));
        let (words, to) = (words.raw(self), self.address(&out));
        // SAFETY: there are `rows` words, and `out` has a value for each.
        unsafe {
            launch!(self, abi::unpack_field, grid, field, words, count(rows), count(unit), to)?
        };
        Ok(out)
    }

    fn word_layout(&self, fields: &[Field], rows: usize) -> abi::WordLayout {
        let mut layout = abi::WordLayout { count: fields.len() as u64, ..FromZeros::new_zeroed() };
        for (number, field) in fields.iter().enumerate() {
            layout.fields[number] = placed(fields, number, field.limb.raw(self, rows));
        }
        layout
    }
}
