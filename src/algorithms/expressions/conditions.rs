//! Comparisons, logic and choices.

use arrow::datatypes::DataType;
use zerocopy::IntoBytes;

use super::term::{Kind, Term};
use crate::columns::is_text;
use crate::device::kernels::instructions::{ListedText, Opcode, Outcomes, SIGNED_ZEROS};
use crate::device::kernels::{Arithmetic, Form};

impl Term {
    pub fn test_for_null(&self) -> Term {
        Term::step(Opcode::IsNull, 0, &DataType::Boolean, &[self])
    }

    pub fn not(&self) -> Option<Term> {
        let (flip, operands) = (Arithmetic::BitXor as u32, [self, &Term::from(1)]);
        let flipped = Term::step(Opcode::Wrapping, flip, &DataType::UInt8, &operands);
        (self.data_type == DataType::Boolean).then(|| flipped.retyped(&DataType::Boolean))
    }

    /// Where this term is false, `other` cannot fail.
    pub fn and(&self, other: &Term) -> Option<Term> {
        self.test(Opcode::And, 0, other).filter(|_| self.data_type == DataType::Boolean)
    }

    /// Where this term is true, `other` cannot fail.
    pub fn or(&self, other: &Term) -> Option<Term> {
        self.test(Opcode::Or, 0, other).filter(|_| self.data_type == DataType::Boolean)
    }

    /// Takes -0 for +0.
    pub fn compare(&self, outcomes: Outcomes, other: &Term) -> Option<Term> {
        self.test(Opcode::Compare, outcomes as u32, other)
    }

    /// Like [`Self::compare`], but puts -0 before +0.
    pub fn compare_bits(&self, outcomes: Outcomes, other: &Term) -> Option<Term> {
        self.test(Opcode::Compare, outcomes as u32 | SIGNED_ZEROS, other)
    }

    /// Like [`Self::compare`], but a null differs from any value and equals a null.
    pub fn distinct_from(&self, other: &Term) -> Option<Term> {
        self.test(Opcode::IsDistinct, 0, other)
    }

    fn test(&self, opcode: Opcode, argument: u32, other: &Term) -> Option<Term> {
        let test = Term::step(opcode, argument, &DataType::Boolean, &[self, other]);
        self.matches_up(other).then_some(test)
    }

    /// Whether the two have one type, whatever a string's layout.
    fn matches_up(&self, other: &Term) -> bool {
        self.data_type == other.data_type || (is_text(&self.data_type) && is_text(&other.data_type))
    }

    /// `value` where this term is true, and elsewhere `otherwise`. Only the one taken can fail.
    pub fn choose(&self, value: &Term, otherwise: &Term) -> Option<Term> {
        let is_sound = self.data_type == DataType::Boolean
            && value.matches_up(otherwise)
            && value.data_type.is_string() == otherwise.data_type.is_string();
        is_sound.then(|| self.select(value, otherwise))?.shallow()
    }

    /// Like [`Self::choose`], for types that are known to agree.
    pub(super) fn select(&self, value: &Term, otherwise: &Term) -> Term {
        // With the alternative first, a chain of choices does not deepen the stack.
        Term::step(Opcode::Choose, 0, &value.data_type, &[otherwise, self, value])
    }

    /// This term, or `other` where it is null.
    pub(super) fn or_else(&self, other: &Term) -> Term {
        self.test_for_null().select(other, self)
    }

    pub fn null_if(&self, other: &Term) -> Option<Term> {
        Some(self.compare_bits(Outcomes::Equal, other)?.select(&self.alike(Kind::Null), self))
    }

    /// The greater of the two for `AtLeast`, or the lesser for `AtMost`. A null is neither.
    pub fn extreme(&self, outcomes: Outcomes, other: &Term) -> Option<Term> {
        other.test_for_null().or(&self.compare_bits(outcomes, other)?)?.choose(self, other)
    }

    /// SQL's `IN`, except that it tells -0 from +0. The constant `items` are searched by bisection.
    pub fn within(&self, items: &[Term]) -> Option<Term> {
        if !items.iter().all(|item| self.matches_up(item)) {
            return None;
        }
        let is_span = matches!(self.stored().form, Form::View | Form::Bytes | Form::Wide);
        let (listed, mut others): (Vec<_>, Vec<_>) = items.iter().partition(|item| match is_span {
            true => item.as_bytes().is_some(),
            false => item.as_integer().is_some(),
        });
        others.dedup_by(|a, b| matches!((&a.node.kind, &b.node.kind), (Kind::Null, Kind::Null)));
        let search = (!listed.is_empty()).then(|| {
            let (opcode, list) = match is_span {
                true => (Opcode::IsAmongTexts, list_texts(&listed)),
                false => (Opcode::IsAmongNumbers, list_numbers(&listed)),
            };
            Some(Term::step(opcode, 0, &DataType::Boolean, &[self, &list]))
        });
        let tests = others.iter().map(|item| self.compare_bits(Outcomes::Equal, item));
        search.into_iter().chain(tests).reduce(|found, test| found?.or(&test?)?.shallow())?
    }
}

fn list_numbers(items: &[&Term]) -> Term {
    let mut numbers: Vec<_> = items.iter().filter_map(|item| item.as_integer()).collect();
    numbers.sort_unstable();
    Term::bytes(numbers.as_bytes())
}

fn list_texts(items: &[&Term]) -> Term {
    let mut texts: Vec<_> = items.iter().filter_map(|item| item.as_bytes()).collect();
    texts.sort_unstable();
    let mut end = texts.len() * size_of::<ListedText>();
    let places = texts.iter().map(|text| {
        end += text.len();
        ListedText { start: (end - text.len()) as u32, length: text.len() as u32 }
    });
    Term::bytes([Vec::from_iter(places).as_bytes(), &texts.concat()].concat())
}
