//! Checks a document against RFC 8259 in one pass, allocating nothing.
//!
//! The host checks a guest's time at every function entry and every turn of a loop. So the common
//! path is inlined into one function, and a plain string is crossed without a loop.

use std::fmt;

use crate::stops;
use crate::value::{Child, Kind, Value};

/// As deep as Spark reads, and well within the guest's stack.
const DEEPEST: usize = 1000;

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

/// Checks all of `json`, and shows `visit` each child of each container, after its own children.
#[inline(always)]
pub fn document(json: &str, visit: &mut impl FnMut(Child)) -> Result<Kind> {
    let mut scanner = Scanner { json, at: 0 };
    let kind = match scanner.peek_token() {
        b'{' => scanner.object(1, visit).map(|()| Kind::Object)?,
        _ => scanner.value(0, visit)?.kind,
    };
    scanner.peek_token();
    if scanner.at < json.len() { scanner.expected("the end of the document") } else { Ok(kind) }
}

/// Checks an inner container, and returns where it ends.
///
/// The only recursion. It makes its own scanner, so that the caller's can stay in registers.
#[inline(never)]
fn container(json: &str, at: usize, depth: usize, visit: &mut impl FnMut(Child)) -> Result<usize> {
    if depth > DEEPEST {
        return Err(Error::TooDeep);
    }
    let mut scanner = Scanner { json, at };
    match scanner.peek() {
        b'{' => scanner.object(depth, visit)?,
        _ => scanner.array(depth, visit)?,
    }
    Ok(scanner.at)
}

/// Checks the rest of a string that is not plain from `at` on.
#[inline(never)]
fn closing_quote(json: &str, at: usize) -> Result<usize> {
    let mut scanner = Scanner { json, at };
    loop {
        match scanner.peek() {
            b'"' => return Ok(scanner.at),
            b'\\' => scanner.escape()?,
            _ => return scanner.expected("a closing quote"),
        }
        scanner.at = stops::next(json.as_bytes(), scanner.at);
    }
}

struct Scanner<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn object(&mut self, depth: usize, visit: &mut impl FnMut(Child)) -> Result<()> {
        let mut has_more = self.open(b'}');
        while has_more {
            let (key, value) = (self.key()?, self.value(depth, visit)?);
            visit(Child { depth, key, value });
            has_more = self.go_on(b'}', "`,` or `}`")?;
        }
        Ok(())
    }

    #[inline(always)]
    fn array(&mut self, depth: usize, visit: &mut impl FnMut(Child)) -> Result<()> {
        let mut has_more = self.open(b']');
        while has_more {
            let value = self.value(depth, visit)?;
            visit(Child { depth, key: Value::NULL, value });
            has_more = self.go_on(b']', "`,` or `]`")?;
        }
        Ok(())
    }

    /// Enters a container, and says whether it has a child. If not, it leaves it too.
    #[inline(always)]
    fn open(&mut self, close: u8) -> bool {
        self.at += 1;
        self.peek_token();
        !self.take(close)
    }

    /// Passes what follows a child, and says whether another comes.
    #[inline(always)]
    fn go_on(&mut self, close: u8, expected: &'static str) -> Result<bool> {
        let byte = self.peek_token();
        if byte != b',' && byte != close {
            return self.expected(expected);
        }
        self.at += 1;
        Ok(byte == b',')
    }

    #[inline(always)]
    fn key(&mut self) -> Result<Value> {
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
    fn value(&mut self, depth: usize, visit: &mut impl FnMut(Child)) -> Result<Value> {
        let first = self.peek_token();
        if first == b'"' {
            return self.string();
        }
        let start = self.at;
        let kind = match first {
            b'{' | b'[' => {
                self.at = container(self.json, start, depth + 1, visit)?;
                if first == b'{' { Kind::Object } else { Kind::Array }
            }
            b't' => self.word(b"true").map(|()| Kind::Literal)?,
            b'f' => self.word(b"false").map(|()| Kind::Literal)?,
            b'-' | b'0'..=b'9' => self.number().map(|()| Kind::Literal)?,
            _ => self.word(b"null").map(|()| Kind::Null)?,
        };
        Ok(Value { kind, start, end: self.at })
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Value> {
        let (start, mut kind) = (self.at + 1, Kind::PlainString);
        self.at = stops::next(self.json.as_bytes(), start);
        if self.peek() != b'"' {
            (self.at, kind) = (closing_quote(self.json, self.at)?, Kind::EscapedString);
        }
        self.at += 1;
        Ok(Value { kind, start, end: self.at - 1 })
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
        // Most tokens follow no space or one, and need not pay for entering the loop.
        let byte = self.peek();
        if byte > b' ' {
            return byte;
        }
        if self.take(b' ') && self.peek() > b' ' {
            return self.peek();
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
