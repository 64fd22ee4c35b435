//! A piece of a document that the scanner has found well formed.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub struct Value<'a> {
    document: &'a str,
    start: usize,
    end: usize,
    /// Whether it is a string with a backslash in it.
    has_escapes: bool,
}

impl<'a> Value<'a> {
    /// Keeps positions, not a slice, since most values are passed over without a look.
    #[inline]
    pub fn new(document: &'a str, start: usize, end: usize, has_escapes: bool) -> Self {
        Self { document, start, end, has_escapes }
    }

    /// As written.
    pub fn json(self) -> &'a str {
        &self.document[self.start..self.end]
    }

    pub fn is_object(self) -> bool {
        self.json().starts_with('{')
    }

    #[inline]
    pub fn to_sql(self) -> Option<Cow<'a, str>> {
        match self.document.as_bytes()[self.start] {
            b'n' => None,
            b'"' => Some(self.text()),
            _ => Some(self.json().into()),
        }
    }

    /// The text of a string.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        let written = &self.document[self.start + 1..self.end - 1];
        if self.has_escapes { unescape(written).into() } else { written.into() }
    }

    /// What follows the text of this string in `path`, if `path` starts with it.
    #[inline(always)]
    pub fn strip_from(self, path: &str) -> Option<&str> {
        if self.has_escapes {
            return path.strip_prefix(&*self.text());
        }
        let text = &self.document.as_bytes()[self.start + 1..self.end - 1];
        let (head, rest) = path.split_at_checked(text.len())?;
        // `==` would call memcmp, which costs more in WebAssembly than comparing a short key.
        head.bytes().zip(text).all(|(a, &b)| a == b).then_some(rest)
    }
}

fn unescape(mut written: &str) -> String {
    let mut text = String::with_capacity(written.len());
    while let Some(backslash) = written.find('\\') {
        text.push_str(&written[..backslash]);
        written = &written[backslash..];
        if written.starts_with("\\u") {
            // JSON's grammar allows half a surrogate pair, which no string can hold.
            let characters = char::decode_utf16(std::iter::from_fn(|| code_unit(&mut written)));
            text.extend(characters.map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
        } else {
            text.push(match written.as_bytes()[1] {
                b'b' => '\u{8}',
                b'f' => '\u{c}',
                b'n' => '\n',
                b'r' => '\r',
                b't' => '\t',
                itself => itself.into(),
            });
            written = &written[2..];
        }
    }
    text + written
}

/// Takes a `\uXXXX` off the front of `written`.
fn code_unit(written: &mut &str) -> Option<u16> {
    let (digits, rest) = written.strip_prefix("\\u")?.split_at_checked(4)?;
    *written = rest;
    u16::from_str_radix(digits, 16).ok()
}
