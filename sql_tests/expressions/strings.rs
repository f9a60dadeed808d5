//! The functions of strings, and `LIKE`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};

use super::guarded::{Comparison, as_type, table_of};
use super::{ROWS, check, projecting};
use crate::support::Session;
use crate::support::random::Random;

const LAYOUTS: [&str; 4] = ["Utf8", "LargeUtf8", "Utf8View", "Dictionary(Int32, Utf8)"];
const LETTERS: [&str; 16] =
    ["a", "a", "a", "b", "b", " ", " ", "K", "é", "É", "ß", "€", "😀", "%", "\\", "\0"];
const SYMBOLS: [&str; 12] = ["%", "%", "%", "%", "_", "a", "a", "b", "é", "\\%", "\\", "😀"];

fn text(random: &mut Random, letters: &[&str], longest: usize) -> String {
    (0..random.below(longest + 1)).map(|_| random.pick(letters)).collect()
}

fn texts(random: &mut Random, letters: &[&str], longest: usize) -> ArrayRef {
    let value = |_| {
        let (alphabet, longest) =
            (random.pick(&[5, letters.len()]), random.pick(&[longest / 4, longest]));
        (random.below(20) > 0).then(|| text(random, &letters[..alphabet], longest))
    };
    Arc::new(StringArray::from_iter((0..ROWS).map(value)))
}

/// A string, a short one, a pattern, and two counts.
fn table(random: &mut Random, layout: &str) -> RecordBatch {
    let strings =
        [texts(random, &LETTERS, 40), texts(random, &LETTERS, 3), texts(random, &SYMBOLS, 7)];
    let counts = [(); 2].map(|()| {
        let count = |_| match random.below(20) {
            0 => random.pick(&[None, Some(i64::MIN), Some(i64::MAX), Some(1 << 32)]),
            _ => Some(random.below(30) as i64 - 10),
        };
        Arc::new(Int64Array::from_iter((0..ROWS).map(count))) as ArrayRef
    });
    table_of(strings.map(|strings| as_type(strings, layout)).into_iter().chain(counts))
}

#[tokio::test(flavor = "multi_thread")]
async fn functions_in_every_layout() {
    let (mut random, mut comparison) = (Random::new(31), Comparison::default());
    let expressions = [
        "length(c0)",
        "octet_length(c0)",
        "lower(c0)",
        "upper(c0)",
        "substr(c0, c3)",
        "substr(c0, c3, c4)",
        "substring(c0 FROM 2 FOR 3)",
        "left(c0, c3)",
        "right(c0, c3)",
        "right(c0, 3)",
        "trim(c0)",
        "ltrim(c0, c1)",
        "rtrim(c0, 'aé😀')",
        "btrim(c0, c1)",
        "strpos(c0, c1)",
        "position('a a' IN c0)",
        "contains(c0, c1)",
        "starts_with(c0, c1)",
        "ends_with(c0, c1)",
        "split_part(c0, c1, c3 / 4)",
        "split_part(c0, 'aa', -2)",
        "split_part(c0, ' ', 2)",
        "replace(c0, c1, c2)",
        "replace(c0, 'a', 'a longer string')",
        "concat(c0, '-', c1, id, NULL)",
        "c0 || '-' || c1",
        "left(c0, 1) || '.'",
        "c0 LIKE c2",
        "length(upper(trim(c0) || c1)) + strpos(lower(c0), lower(c1))",
        "CASE WHEN c3 > 0 THEN upper(c0) WHEN c4 > 0 THEN substr(c0, 2) ELSE 'none' END",
        "'a constant that needs a heap'",
    ];
    for layout in LAYOUTS {
        comparison.check_all(&table(&mut random, layout), &expressions).await;
    }
    comparison.finish(0);
}

fn is_like(text: &[char], pattern: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|taken| is_like(&text[taken..], rest)),
        ['_', rest @ ..] => !text.is_empty() && is_like(&text[1..], rest),
        ['\\', letter, rest @ ..] | [letter, rest @ ..] => {
            text.first() == Some(letter) && is_like(&text[1..], rest)
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn random_patterns() {
    let (mut random, mut comparison) = (Random::new(32), Comparison::default());
    for round in 0..120 {
        let table = table(&mut random, LAYOUTS[round % 4]);
        let pattern = format!(
            "{}{}",
            random.pick(&["%a", "a%", "%aaa", "_"]),
            text(&mut random, &SYMBOLS, 5)
        );
        let found = comparison.check(&table, &format!("c0 LIKE '{pattern}'")).await;
        let letters = |text: &str| Vec::from_iter(text.chars());
        let texts = as_type(Arc::clone(table.column(1)), "Utf8");
        let expected = texts.as_string::<i32>().iter();
        let expected = expected.map(|text| Some(is_like(&letters(text?), &letters(&pattern))));
        assert!(found.as_boolean().iter().eq(expected), "{pattern}");
        if round % 3 == 0 {
            comparison.check(&table, &format!("c0 NOT ILIKE '{}'", pattern.to_uppercase())).await;
        }
    }
    comparison.finish(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_case_of_every_letter() {
    let mut comparison = Comparison::default();
    let letters =
        Vec::from_iter(('\0'..='\u{20100}').chain(['\u{10ffff}']).filter(|it| *it != 'Σ'));
    let texts = Vec::from_iter(letters.chunks(101).map(String::from_iter));
    let table = table_of([Arc::new(StringArray::from(texts.clone())) as ArrayRef]);
    for (name, map) in
        [("lower", str::to_lowercase as fn(&str) -> String), ("upper", str::to_uppercase)]
    {
        let found = comparison.check(&table, &format!("{name}(c0)")).await;
        assert!(found.as_string::<i32>().iter().flatten().eq(texts.iter().map(|text| map(text))));
    }

    let letters = "kK\u{212a}sSſßẞσςΣiIİıǆǅǄµμΜ\u{390}\u{1fd3}𐐀𐐨".chars().map(String::from);
    let table = table_of([Arc::new(StringArray::from_iter_values(letters.clone())) as ArrayRef]);
    let patterns = Vec::from_iter(letters.map(|letter| format!("c0 ILIKE '%{letter}'")));
    comparison.check_all(&table, &patterns).await;
    comparison.finish(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_host_lowers_a_capital_sigma() {
    let session = Session::gpu();
    session.register("t", vec![vec![table_of([Arc::new(StringArray::from(vec!["ΣΟΦΟΣ"])) as _])]]);
    let ran = check(&session, &projecting("lower(c0)")).await.unwrap();
    assert_eq!(ran.batches[0].column(0).as_string::<i32>().value(0), "σοφος");
    assert_eq!(ran.metric("rows_evaluated_on_cpu"), 1);
}
