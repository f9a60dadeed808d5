//! DataFusion's functions of strings. Where a method takes `result`, that is DataFusion's type.

use arrow::datatypes::DataType;

use super::letter_case::{LOWER_CASE, UPPER_CASE};
use super::term::{Kind, Operation, Term};
use crate::columns::is_text;
use crate::device::kernels::instructions::{Opcode, TextBuilder, TextFunction};

impl Term {
    /// Applies a function that needs no checks. Its operands are strings, but for the count of `Left`
    /// and `Right`.
    pub fn text_function(
        function: TextFunction,
        operands: &[&Term],
        result: &DataType,
    ) -> Option<Term> {
        let counts = matches!(function, TextFunction::Left | TextFunction::Right);
        let is_sound = match operands {
            [text, count] if counts => text.data_type.is_string() && count.data_type.is_integer(),
            _ => !counts && are_strings(operands),
        };
        is_sound.then(|| Term::step(Opcode::Text, function as u32, result, operands))
    }

    /// Applies `function` to this string and `others`.
    pub(super) fn text_step(
        &self,
        function: TextFunction,
        others: &[&Term],
        result: &DataType,
    ) -> Term {
        Term::step(Opcode::Text, function as u32, result, &[&[self], others].concat())
    }

    pub fn substring(&self, start: &Term, count: Option<&Term>) -> Option<Term> {
        let all = Term::from(1_i128 << 64);
        let are_numbers =
            [start].into_iter().chain(count).all(|it| it.data_type == DataType::Int64);
        let operands = [start, count.unwrap_or(&all)];
        (self.data_type.is_string() && are_numbers)
            .then(|| self.text_step(TextFunction::Substring, &operands, &self.data_type))
    }

    /// Applies `TrimStart`, `TrimEnd` or both. Without `letters`, it removes spaces.
    pub fn trim(&self, ends: &[TextFunction], letters: Option<&Term>) -> Option<Term> {
        let space = Term::bytes(" ").retyped(&self.data_type);
        ends.iter().try_fold(self.clone(), |text, end| {
            Term::text_function(*end, &[&text, letters.unwrap_or(&space)], &self.data_type)
        })
    }

    pub fn split_part(&self, delimiter: &Term, part: &Term, result: &DataType) -> Option<Term> {
        // A constant 0 fails even for null strings.
        let is_sound = part.data_type == DataType::Int64 && part.as_integer() != Some(0);
        (is_sound && are_strings(&[self, delimiter]))
            .then(|| self.text_step(TextFunction::SplitPart, &[delimiter, part], result))
    }

    /// A null among `parts` is left out if it `skips_nulls`, and otherwise makes the result null.
    pub fn concat(parts: &[&Term], skips_nulls: bool, result: &DataType) -> Option<Term> {
        let builder = if skips_nulls { TextBuilder::ConcatValid } else { TextBuilder::Concat };
        let are_binary = !result.is_string() && parts.iter().all(|it| is_text(&it.data_type));
        // A chain of `||` needs only one pass.
        let pieces = parts.iter().flat_map(|part| match &part.node.kind {
            Kind::Apply(Operation::Build(inner), pieces)
                if *inner == builder && pieces.len() < 8 =>
            {
                &pieces[..]
            }
            _ => std::slice::from_ref(*part),
        });
        (is_text(result) && (are_strings(parts) || are_binary))
            .then(|| Term::apply(Operation::Build(builder), result, &Vec::from_iter(pieces)))
    }

    pub fn replace(&self, from: &Term, to: &Term, result: &DataType) -> Option<Term> {
        let (replace, operands) = (Operation::Build(TextBuilder::Replace), [self, from, to]);
        are_strings(&operands).then(|| Term::apply(replace, result, &operands))
    }

    /// The string in lower case if `to_lower`, and otherwise in upper case.
    pub fn change_case(&self, to_lower: bool, result: &DataType) -> Option<Term> {
        let (builder, table) = match to_lower {
            true => (TextBuilder::Lower, &*LOWER_CASE),
            false => (TextBuilder::Upper, &*UPPER_CASE),
        };
        are_strings(&[self]).then(|| Term::apply(Operation::Build(builder), result, &[self, table]))
    }
}

/// Only valid UTF-8 may become a string: downloads do not check it.
pub fn are_strings(terms: &[&Term]) -> bool {
    terms.iter().all(|term| term.data_type.is_string())
}
