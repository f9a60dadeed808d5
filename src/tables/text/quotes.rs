//! Finds where the records of CSV end, and refuses the stray quotes that would swallow rows.

use memchr::{memchr, memchr2, memrchr};

use super::block::Fault;

#[derive(Clone, Copy)]
pub struct Quotes {
    pub delimiter: u8,
    pub quote: u8,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    pub terminator: Option<u8>,
    /// Whether spaces may stand before an opening quote.
    pub is_padded: bool,
}

impl Quotes {
    /// The length of the whole records that `text` starts with. Spaces before an opening quote are
    /// moved behind it, which is where the parser needs them.
    pub fn whole_records(self, text: &mut [u8], is_last: bool) -> Result<usize, Fault> {
        let (mut whole, mut outside) = (0, 0);
        loop {
            let quote = memchr(self.quote, &text[outside..]).map(|at| outside + at);
            let unquoted = &text[outside..quote.unwrap_or(text.len())];
            if let Some(end) = self.last_line_end(unquoted, quote.is_some()) {
                whole = outside + end + 1;
            }
            let Some(quote) = quote else { return Ok(if is_last { text.len() } else { whole }) };
            let start = quote
                - text[whole..quote]
                    .iter()
                    .rev()
                    .take_while(|it| self.is_padded && self.is_padding(**it))
                    .count();
            let is_comment = self.comment.is_some() && text.get(whole).copied() == self.comment;
            if is_comment || start > whole && !self.ends_field(text[start - 1]) {
                outside = quote + 1;
                continue;
            }
            text.swap(start, quote);
            let Some(end) = self.closing_quote(text, quote + 1) else {
                let fault = Fault(
                    quote,
                    "a quote on line {line} is never closed. Close it, or double it".into(),
                );
                return if is_last { Err(fault) } else { Ok(whole) };
            };
            if text[end + 1..]
                .iter()
                .find(|it| !self.is_padding(**it))
                .is_some_and(|it| !self.ends_field(*it))
            {
                let cause = "a quote on line {line} is not closed at the end of a value. Close it, or double it";
                return Err(Fault(quote, cause.into()));
            }
            outside = end + 1;
        }
    }

    /// A final `\r` may be half of a line break, unless something `is_followed` by it.
    fn last_line_end(self, text: &[u8], is_followed: bool) -> Option<usize> {
        match self.terminator {
            Some(terminator) => memrchr(terminator, text),
            None if !is_followed && text.ends_with(b"\r") => {
                memchr::memrchr2(b'\n', b'\r', &text[..text.len() - 1])
            }
            None => memchr::memrchr2(b'\n', b'\r', text),
        }
    }

    fn closing_quote(self, text: &[u8], mut from: usize) -> Option<usize> {
        loop {
            let at =
                from + memchr2(self.quote, self.escape.unwrap_or(self.quote), text.get(from..)?)?;
            if text[at] == self.quote && text.get(at + 1) != Some(&self.quote) {
                return Some(at);
            }
            from = at + 2;
        }
    }

    fn is_padding(self, byte: u8) -> bool {
        byte == b' ' && self.delimiter != b' '
    }

    fn ends_field(self, byte: u8) -> bool {
        byte == self.delimiter
            || self.terminator.map_or(matches!(byte, b'\n' | b'\r'), |it| it == byte)
    }
}
