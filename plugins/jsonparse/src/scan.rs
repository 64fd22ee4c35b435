//! Checks a document against RFC 8259 in one pass, allocating nothing.
//!
//! The host checks a guest's time at every function entry and every turn of a loop. So the common
//! path is inlined into one function, and strings are crossed 16 bytes at a turn.

use std::fmt;

use wide::u8x16;

use crate::value::Value;

/// As deep as Spark reads, and well within the guest's stack.
const DEEPEST: usize = 1000;

const LANES: usize = 16;

/// Why a document was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// It is not JSON.
    Malformed {
        /// What would have been valid.
        expected: &'static str,
        /// How many bytes come before the mistake.
        offset: usize,
    },
    /// Its arrays and objects nest too deeply.
    TooDeep,
    /// It is JSON, but has no members to list.
    NotAnObject,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Malformed { expected, offset } => {
                write!(f, "malformed JSON: expected {expected} at byte {}", offset + 1)
            }
            Self::TooDeep => write!(f, "the JSON is nested more than {DEEPEST} levels deep"),
            Self::NotAnObject => write!(f, "the JSON is not an object"),
        }
    }
}

type Result<T> = std::result::Result<T, Error>;

/// Where a child stands in its object or array.
pub enum Key<'a> {
    Name(Value<'a>),
    Index(usize),
}

/// Checks all of `json`, and shows `visit` each child of its outermost value.
#[inline(always)]
pub fn document<'a>(json: &'a str, visit: impl FnMut(Key<'a>, Value<'a>)) -> Result<Value<'a>> {
    let mut scanner = Scanner { json, at: 0 };
    let value = match scanner.peek_token() {
        b'{' | b'[' => scanner.container(1, visit)?,
        _ => scanner.value(0)?,
    };
    scanner.peek_token();
    if scanner.at < json.len() { scanner.expected("the end of the document") } else { Ok(value) }
}

/// Checks an inner container, and returns where it ends.
///
/// The only recursion. It makes its own scanner, so that the caller's can stay in registers.
#[inline(never)]
fn skip_container(json: &str, at: usize, depth: usize) -> Result<usize> {
    if depth > DEEPEST {
        return Err(Error::TooDeep);
    }
    let mut scanner = Scanner { json, at };
    scanner.container(depth, |_, _| {})?;
    Ok(scanner.at)
}

struct Scanner<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn container(
        &mut self,
        depth: usize,
        mut visit: impl FnMut(Key<'a>, Value<'a>),
    ) -> Result<Value<'a>> {
        let start = self.at;
        let is_object = self.peek() == b'{';
        let close = if is_object { b'}' } else { b']' };
        self.at += 1;
        if self.peek_token() != close {
            for index in 0.. {
                let key = if is_object { Key::Name(self.key()?) } else { Key::Index(index) };
                visit(key, self.value(depth)?);
                match self.peek_token() {
                    b',' => self.at += 1,
                    byte if byte == close => break,
                    _ => return self.expected(if is_object { "`,` or `}`" } else { "`,` or `]`" }),
                }
            }
        }
        self.at += 1;
        Ok(Value::new(self.json, start, self.at, false))
    }

    #[inline(always)]
    fn key(&mut self) -> Result<Value<'a>> {
        if self.peek_token() != b'"' {
            return self.expected("a key in quotes");
        }
        let key = self.string()?;
        if self.peek_token() != b':' {
            return self.expected("`:`");
        }
        self.at += 1;
        Ok(key)
    }

    /// Reads a value that has `depth` containers around it.
    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<Value<'a>> {
        let first = self.peek_token();
        if first == b'"' {
            return self.string();
        }
        let start = self.at;
        match first {
            b'{' | b'[' => self.at = skip_container(self.json, start, depth + 1)?,
            b'-' | b'0'..=b'9' => self.number()?,
            b't' => self.word(b"true")?,
            b'f' => self.word(b"false")?,
            _ => self.word(b"null")?,
        }
        Ok(Value::new(self.json, start, self.at, false))
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Value<'a>> {
        let start = self.at;
        let mut has_escapes = false;
        self.at += 1;
        // Most strings are short and plain, and need not pay for entering the loop.
        self.skip_ordinary();
        while self.peek() != b'"' {
            match self.peek() {
                b'\\' => {
                    has_escapes = true;
                    self.escape()?;
                }
                ..0x20 => return self.expected("a closing quote"),
                _ => {}
            }
            self.skip_ordinary();
        }
        self.at += 1;
        Ok(Value::new(self.json, start, self.at, has_escapes))
    }

    /// Moves past up to 16 bytes of a string, and stops at a quote, backslash or control character.
    #[inline(always)]
    fn skip_ordinary(&mut self) {
        let bytes = self.json.as_bytes();
        // Near the end, the last 16 bytes serve, less those that are behind us.
        let from = self.at.min(bytes.len().saturating_sub(LANES));
        let special = match bytes[from..].first_chunk() {
            Some(window) => special_bytes(*window),
            None => special_bytes_of_short(bytes),
        };
        self.at += ((special | 1 << LANES) >> (self.at - from)).trailing_zeros() as usize;
    }

    #[inline(always)]
    fn escape(&mut self) -> Result<()> {
        self.at += match self.rest() {
            [_, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [_, b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return self.expected("a valid escape"),
        };
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self) -> Result<()> {
        self.take(b'-');
        if !self.take(b'0') {
            self.digits()?;
        }
        if self.take(b'.') {
            self.digits()?;
        }
        if self.take(b'e') || self.take(b'E') {
            self.at += usize::from(matches!(self.peek(), b'+' | b'-'));
            self.digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<()> {
        let start = self.at;
        while self.peek().is_ascii_digit() {
            self.at += 1;
        }
        if self.at == start { self.expected("a digit") } else { Ok(()) }
    }

    #[inline(always)]
    fn word<const LENGTH: usize>(&mut self, word: &[u8; LENGTH]) -> Result<()> {
        if self.rest().first_chunk() != Some(word) {
            return self.expected("a value");
        }
        self.at += LENGTH;
        Ok(())
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.at += usize::from(found);
        found
    }

    /// Skips white space, and then peeks.
    #[inline(always)]
    fn peek_token(&mut self) -> u8 {
        // Most tokens follow no space, and need not pay for entering the loop.
        let byte = self.peek();
        if byte > b' ' {
            return byte;
        }
        while matches!(self.peek(), b' ' | b'\t' | b'\n' | b'\r') {
            self.at += 1;
        }
        self.peek()
    }

    /// At the end this gives 0, which is valid nowhere in JSON.
    #[inline(always)]
    fn peek(&self) -> u8 {
        self.json.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        self.json.as_bytes().get(self.at..).unwrap_or_default()
    }

    #[inline(always)]
    fn expected<T>(&self, expected: &'static str) -> Result<T> {
        Err(Error::Malformed { expected, offset: self.at })
    }
}

/// A bit for each byte that is a quote, a backslash or a control character.
#[inline(always)]
fn special_bytes(window: [u8; LANES]) -> u32 {
    let (bytes, each) = (u8x16::from_array(window), u8x16::splat);
    let is_control = bytes.min(each(0x1F)).simd_eq(bytes);
    (is_control | bytes.simd_eq(each(b'"')) | bytes.simd_eq(each(b'\\'))).to_bitmask()
}

#[cold]
fn special_bytes_of_short(document: &[u8]) -> u32 {
    let mut window = [0; LANES];
    window[..document.len()].copy_from_slice(document);
    special_bytes(window)
}
