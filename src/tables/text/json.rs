//! The objects in JSON: one after another, on lines or not, or in one array.

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json::ReaderBuilder;
use datafusion::error::Result;
use memchr::memchr2;
use regex::Regex;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::block::{Block, Fault, unreadable};
use super::kinds::Kinds;
use super::shape::{Object, Shape, Survey};

/// The parser gives an integer beyond 64 bits as a float.
static LONG_INTEGER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[:,\[]\s*-?[0-9]{19,}\s*[,}\]]").expect("it is valid"));

/// Where in a file the next record stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Nesting {
    Start,
    InArray,
}

/// The length of the whole records that `text` starts with. The brackets and commas around them become
/// spaces.
pub fn whole_records(
    text: &mut [u8],
    is_last: bool,
    nesting: &mut Nesting,
) -> Result<usize, Fault> {
    let mut whole = 0;
    while let Some(&byte) = text.get(whole) {
        match (byte, *nesting) {
            (b'{', _) => match object_length(&text[whole..]) {
                Some(length) => whole += length - 1,
                None if is_last => {
                    return Err(Fault(whole, "the object on line {line} does not end".into()));
                }
                None => return Ok(whole),
            },
            (b'[', Nesting::Start) => (*nesting, text[whole]) = (Nesting::InArray, b' '),
            (b']', Nesting::InArray) => (*nesting, text[whole]) = (Nesting::Start, b' '),
            (b',', _) => text[whole] = b' ',
            _ if byte.is_ascii_whitespace() => {}
            _ => {
                let found = String::from_utf8_lossy(&text[whole..text.len().min(whole + 12)]);
                let found = found.lines().next().unwrap_or_default();
                return Err(Fault(
                    whole,
                    format!("each row has to be an object, but line {{line}} has {found:?}"),
                ));
            }
        }
        whole += 1;
    }
    if is_last && *nesting == Nesting::InArray {
        return Err(Fault(whole, "the array does not end by line {line}".into()));
    }
    Ok(whole)
}

fn object_length(text: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (0usize, 0);
    loop {
        match text.get(at)? {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(at + 1),
            b'}' => depth -= 1,
            b'"' => loop {
                at += 1 + memchr2(b'"', b'\\', text.get(at + 1..)?)?;
                if text[at] == b'"' {
                    break;
                }
                at += 1;
            },
            _ => {}
        }
        at += 1;
    }
}

pub fn survey(block: &Block) -> Result<Survey> {
    let (text, has_long_integers) = (&block.text, LONG_INTEGER.is_match(&block.text));
    let (mut shape, mut rows, mut end) = (Shape::Object(Object::default()), 0, 0);
    while let Some(start) = text[end..].find('{').map(|at| end + at) {
        end = object_length(&text.as_bytes()[start..]).map_or(text.len(), |length| start + length);
        let observer = Observer { shape: &mut shape, key: "", has_long_integers };
        observer.deserialize(&mut serde_json::Deserializer::from_str(&text[start..end])).map_err(
            |error| {
                let (cause, line) =
                    (error.to_string(), block.line_at(start) + error.line().max(1) - 1);
                let cause =
                    cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
                unreadable(format!("{cause} on line {line}"))
            },
        )?;
        rows += 1;
    }
    let Shape::Object(columns) = shape else { unreachable!("an object stays one") };
    Ok(Survey { columns, rows, plain_delimiter: None })
}

pub fn decode(block: &Block, schema: &SchemaRef) -> Result<Option<RecordBatch>> {
    let rows = memchr::memchr_iter(b'{', block.text.as_bytes()).count();
    let reader = ReaderBuilder::new(Arc::clone(schema))
        .with_coerce_primitive(true)
        .with_batch_size(rows + 1);
    let mut decoder = reader.build_decoder()?;
    decoder.decode(block.text.as_bytes())?;
    Ok(decoder.flush()?)
}

/// Adds a value to the shape of its key.
struct Observer<'a> {
    shape: &'a mut Shape,
    key: &'a str,
    has_long_integers: bool,
}

impl Observer<'_> {
    fn scalar<E: Error>(self, kinds: Kinds) -> Result<(), E> {
        let Shape::Scalar(values) = self.shape else { return Err(self.conflict("a single value")) };
        values.kinds = values.kinds.with(kinds);
        Ok(())
    }

    fn conflict<E: Error>(&self, found: &str) -> E {
        E::custom(format!("{:?} holds {} at first, but {found}", self.key, self.shape.noun()))
    }
}

impl<'de> DeserializeSeed<'de> for Observer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Observer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        self.scalar(Kinds::BOOLEAN)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.scalar(Kinds::of_integer(value.into()))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.scalar(Kinds::of_integer(value.into()))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        let may_be_integer = self.has_long_integers && value.abs() >= i64::MAX as f64;
        self.scalar(if may_be_integer { Kinds::TEXT } else { Kinds::of_float(value) })
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        self.scalar(Kinds::TEXT)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if self.shape.is_null() {
            *self.shape = Shape::List(Box::default());
        }
        let Shape::List(shape) = self.shape else { return Err(self.conflict("an array")) };
        while items.next_element_seed(Observer { shape, ..self })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        if self.shape.is_null() {
            *self.shape = Shape::Object(Object::default());
        }
        let Shape::Object(object) = self.shape else { return Err(self.conflict("an object")) };
        while let Some(Key(key)) = entries.next_key()? {
            let shape = object.entry(&key).map_err(A::Error::custom)?;
            entries.next_value_seed(Observer { shape, key: &key, ..self })?;
        }
        Ok(())
    }
}

/// An object's key is borrowed from the text unless it has escapes.
#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] std::borrow::Cow<'a, str>);
