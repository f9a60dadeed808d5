//! Tables of Unicode's upper and lower case, which are read off the host's own functions.

use std::sync::LazyLock;

use arrow::array::StringArray;
use arrow::compute::ilike;
use zerocopy::IntoBytes;

use super::term::Term;
use crate::device::kernels::instructions::CaseMapping;

/// No letter beyond Unicode's first two planes has a case.
const LAST_CASED: char = '\u{1ffff}';

/// The letters beyond ASCII that have another case.
static CASED: LazyLock<Vec<char>> =
    LazyLock::new(|| ('\u{80}'..=LAST_CASED).filter(|letter| has_other_case(*letter)).collect());

pub static LOWER_CASE: LazyLock<Term> = LazyLock::new(|| {
    table_of(CASED.iter().map(|letter| (*letter, letter.to_lowercase().collect())))
});

pub static UPPER_CASE: LazyLock<Term> = LazyLock::new(|| {
    table_of(CASED.iter().map(|letter| (*letter, letter.to_uppercase().collect())))
});

fn has_other_case(letter: char) -> bool {
    !letter.to_lowercase().eq([letter]) || !letter.to_uppercase().eq([letter])
}

/// Rewrites an `ILIKE` pattern with one form of each letter. Also returns a table from the letters
/// beyond ASCII to the forms that they match.
pub fn fold_pattern(pattern: &str) -> Option<(String, Term)> {
    // The Kelvin sign and the long s are all that match a letter of ASCII.
    let mut forms = vec![('\u{212a}', 'k'), ('\u{17f}', 's')];
    let mut folded = String::new();
    for letter in pattern.chars() {
        let known = forms.iter().find(|(other, _)| *other == letter).map(|(_, form)| *form);
        if known.is_none() && !letter.is_ascii() && has_other_case(letter) {
            let others = StringArray::from_iter_values(CASED.iter().map(char::to_string));
            let matches = ilike(&others, &StringArray::new_scalar(letter.to_string())).ok()?;
            forms.extend(matches.values().set_indices().map(|index| (CASED[index], letter)));
        }
        folded.push(known.unwrap_or(letter.to_ascii_lowercase()));
    }
    Some((folded, table_of(forms.into_iter().map(|(letter, form)| (letter, form.to_string())))))
}

fn table_of(mappings: impl Iterator<Item = (char, String)>) -> Term {
    let code_of = |text: &str| text.bytes().rev().fold(0, |code, byte| code << 8 | u64::from(byte));
    let changes = mappings.filter(|(letter, mapped)| !mapped.chars().eq([*letter]));
    let mut table = Vec::from_iter(changes.map(|(letter, mapped)| CaseMapping {
        letter: code_of(&letter.to_string()) as u32,
        length: mapped.len() as u32,
        bytes: code_of(&mapped),
    }));
    table.sort_unstable_by_key(|mapping| mapping.letter);
    Term::bytes(table.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_hold_all_of_unicode() {
        assert!(!(LAST_CASED..=char::MAX).any(has_other_case));
        let mapped = CASED.iter().map(char::to_string);
        assert!(
            mapped.flat_map(|it| [it.to_lowercase(), it.to_uppercase()]).all(|it| it.len() <= 8)
        );
    }
}
