//! Range packing: a key is the bits in which its limbs differ, cut into words of 64.
//!
//! A limb that spans 1,000 to 1,200 takes 8 bits, and one that is the same in every row takes none,
//! which is how a prefix that all strings share is skipped. Limbs are measured only when a word
//! needs them.

use std::collections::VecDeque;

use crate::device::Stream;
use crate::device::kernels::{Field, Limb, LimbKind};
use crate::device::tuning::WORD_FIELDS;
use crate::error::Result;

/// Strings are packed this far, since each limb costs a pass over all rows even if only one string
/// is that long. What follows is left to comparison.
const MOST_PACKED_BYTES: usize = 1024;

/// The part of a sort key that no word has taken yet.
pub struct Key<'a> {
    stream: &'a Stream,
    rows: usize,
    /// The low bits of the limb that the last word ended in.
    remainder: Option<Field>,
    limbs: VecDeque<Limb>,
    /// The greatest length in the string column that `limbs` begins with, once it is known.
    longest: Option<usize>,
}

impl<'a> Key<'a> {
    pub fn new(stream: &'a Stream, limbs: Vec<Limb>, rows: usize) -> Self {
        Key { stream, rows, remainder: None, limbs: limbs.into(), longest: None }
    }

    /// Whether rows that agree in all words so far are equal.
    pub fn is_spent(&self) -> bool {
        self.remainder.is_none() && self.limbs.is_empty()
    }

    /// Whether the last word ended in the middle of its last field's limb.
    pub fn is_mid_limb(&self) -> bool {
        self.remainder.is_some()
    }

    /// The fields of the next word: none if the key is spent or cannot be packed further.
    pub fn next_word(&mut self) -> Result<Vec<Field>> {
        let (mut fields, mut room) = (Vec::new(), 64);
        while room > 0 && fields.len() < WORD_FIELDS {
            let Some(mut field) = self.next_field()? else { break };
            if field.bits > room {
                let left = field.bits - room;
                self.remainder = Some(Field { bits: left, ..field.clone() });
                field = Field { bits: room, shift: field.shift + left, ..field };
            }
            room -= field.bits;
            fields.push(field);
        }
        Ok(fields)
    }

    /// What a comparison must still look at, leaving the key spent.
    pub fn take_rest(&mut self) -> Vec<Limb> {
        // A Text limb is compared to its string's end, so the one after it is merely redundant.
        let begun = self.remainder.take().map(|field| field.limb);
        begun.into_iter().chain(self.limbs.drain(..)).collect()
    }

    fn next_field(&mut self) -> Result<Option<Field>> {
        if let Some(remainder) = self.remainder.take() {
            return Ok(Some(remainder));
        }
        while let Some(limb) = self.next_limb()? {
            let range = self.stream.measure_limb(&limb, self.rows)?;
            if let Some(range) = range.filter(|range| range.varying != 0) {
                return Ok(Some(Field::spanning(limb, &range)));
            }
        }
        Ok(None)
    }

    fn next_limb(&mut self) -> Result<Option<Limb>> {
        let Some(text) = self.limbs.front_mut().filter(|limb| limb.kind == LimbKind::Text) else {
            return Ok(self.limbs.pop_front());
        };
        let length = Limb { kind: LimbKind::Length, ..text.clone() };
        let longest = match self.longest {
            Some(longest) => longest,
            None => {
                let range =
                    self.stream.measure_limb(&Limb { flip: 0, ..length.clone() }, self.rows)?;
                *self.longest.insert(range.map_or(0, |range| range.highest as usize))
            }
        };
        if text.offset >= longest {
            self.longest = None;
            self.limbs.pop_front();
            return Ok(Some(length));
        }
        if text.offset >= MOST_PACKED_BYTES {
            return Ok(None);
        }
        let limb = text.clone();
        text.offset += 8;
        Ok(Some(limb))
    }
}
