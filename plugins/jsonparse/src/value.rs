//! A piece of a document that the scanner has found well formed.

use std::borrow::Cow;

/// Keeps positions, not a slice, since most values are passed over without a look.
#[derive(Clone, Copy)]
pub struct Value {
    pub kind: Kind,
    /// Those of a string leave out its quotes.
    pub start: usize,
    pub end: usize,
}

/// As wide as a position, so that a value is stored without being packed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
#[repr(u32)]
pub enum Kind {
    PlainString,
    /// A number, `true` or `false`.
    Literal,
    Object,
    Array,
    /// A string with a backslash in it. The kinds above this have the text that is written.
    EscapedString,
    Null,
}

/// A member of an object, or an item of an array.
#[derive(Clone, Copy)]
pub struct Child {
    /// How many containers are around it.
    pub depth: usize,
    /// That of an item is `null`.
    pub key: Value,
    pub value: Value,
}

impl Value {
    pub const NULL: Self = Self { kind: Kind::Null, start: 0, end: 0 };

    #[inline(always)]
    pub fn written(self, document: &str) -> &str {
        document.get(self.start..self.end).unwrap_or_default()
    }

    /// The text of a string, and the JSON of anything else but `null`.
    #[inline(always)]
    pub fn text(self, document: &str) -> Option<Cow<'_, str>> {
        if self.kind < Kind::EscapedString {
            return Some(self.written(document).into());
        }
        (self.kind != Kind::Null).then(|| unescape(self.written(document)).into())
    }

    /// Whether it is a string of this text.
    #[inline(always)]
    pub fn is(self, document: &str, text: &str) -> bool {
        if self.kind != Kind::PlainString {
            return self.kind == Kind::EscapedString && unescapes_to(self.written(document), text);
        }
        self.end - self.start == text.len()
            && are_same(&document.as_bytes()[self.start..][..text.len()], text.as_bytes())
    }
}

/// For texts of one length. `==` calls memcmp, which is a loop over single bytes in WebAssembly.
#[inline(always)]
fn are_same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn at_both_ends<const HALF: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<HALF>() == b.first_chunk() && a.last_chunk::<HALF>() == b.last_chunk()
    }
    match a.len() {
        ..=2 => at_both_ends::<1>(a, b),
        3 => at_both_ends::<2>(a, b),
        4..=8 => at_both_ends::<4>(a, b),
        length => at_both_ends::<8>(a, b) && (length <= 16 || a == b),
    }
}

#[cold]
fn unescapes_to(written: &str, text: &str) -> bool {
    unescape(written) == text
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
