//! `LIKE` and `ILIKE`.

use arrow::datatypes::DataType::Boolean;

use super::letter_case::fold_pattern;
use super::strings::are_strings;
use super::term::{Kind, Term};
use crate::device::kernels::instructions::{Outcomes, TextFunction};

/// A pattern with more pieces than this is matched letter by letter.
const MOST_PIECES: usize = 16;

impl Term {
    pub fn like(&self, pattern: &Term) -> Option<Term> {
        if !are_strings(&[self, pattern]) {
            return None;
        }
        let test = |text: &Term, function, piece: &str| {
            text.text_step(function, &[&Term::bytes(piece)], &Boolean)
        };
        let pieces = pattern.as_str().and_then(pieces_of).unwrap_or_default();
        match &Vec::from_iter(pieces.iter().map(String::as_str))[..] {
            [] => Some(self.text_step(TextFunction::Like, &[pattern], &Boolean)),
            [whole] => self.compare(Outcomes::Equal, &Term::bytes(whole)),
            [first, ""] => Some(test(self, TextFunction::StartsWith, first)),
            ["", last] => Some(test(self, TextFunction::EndsWith, last)),
            ["", middle, ""] => Some(test(self, TextFunction::Contains, middle)),
            [before @ .., last] => {
                let rest = before.iter().fold(self.clone(), |rest, piece| {
                    rest.text_step(TextFunction::After, &[&Term::bytes(piece)], &self.data_type)
                });
                let ends = test(&rest, TextFunction::EndsWith, last).or_else(&Term::boolean(false));
                let matches = test(self, TextFunction::StartsWith, before[0]).and(&ends)?;
                Some(self.test_for_null().select(&matches.alike(Kind::Null), &matches))
            }
        }
    }

    /// Returns `None` unless `pattern` is a constant.
    pub fn ilike(&self, pattern: &Term) -> Option<Term> {
        let (pattern, forms) = fold_pattern(pattern.as_str()?)?;
        let operands = [&Term::bytes(pattern), &forms];
        are_strings(&[self])
            .then(|| self.text_step(TextFunction::LikeInAnyCase, &operands, &Boolean))
    }
}

/// The text before, between and after a pattern's `%`s, which can be searched for by words. Returns
/// `None` if the pattern has a `_`.
fn pieces_of(pattern: &str) -> Option<Vec<String>> {
    let (mut pieces, mut letters) = (vec![String::new()], pattern.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '%' => pieces.push(String::new()),
            '_' => return None,
            '\\' => pieces.last_mut()?.push(letters.next().unwrap_or(letter)),
            _ => pieces.last_mut()?.push(letter),
        }
    }
    (pieces.len() <= MOST_PIECES).then_some(pieces)
}
