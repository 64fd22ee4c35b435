//! A document as Spark's parser takes it. That is more than JSON: strings may have single quotes
//! and raw line breaks, and anything may follow the first value. So serde_json cannot stand in.

use std::borrow::Cow;

use foldhash::HashMap;
use wasmhost_core::memory::admit;
use wasmhost_core::{Failures, Result};

use crate::per_row::Fallible;
use crate::print::{enclose, float, put};

/// Spark's parser gives up at this depth too.
const MAX_DEPTH: usize = 1000;
/// A value of two bytes takes about this much once it is parsed.
const VALUE_BYTES: usize = 64;
const MAX_VALUES: usize = 4_000_000;
/// So many are sought one by one.
pub const FEW_KEYS: usize = 16;

#[derive(Debug)]
pub enum Json<'a> {
    Null,
    Boolean(bool),
    /// As it was written.
    Number(&'a str),
    Text(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

/// What is kept of a value. The rest is only checked.
pub enum Wanted {
    All,
    /// Of an object, only the members with these keys.
    Members(Vec<(String, Wanted)>),
}

impl<'a> Json<'a> {
    /// `None` if it is malformed. `NaN` and `Infinity` are not numbers.
    pub fn parse(text: &'a str, wanted: &Wanted) -> Fallible<Option<Self>> {
        Parser { rest: text, infinite: false, values: 0 }.document(wanted)
    }

    /// The same for a column, whose documents are all in memory at once. With `infinite`, `NaN` and
    /// `Infinity` are numbers.
    pub fn parse_all(
        texts: impl Iterator<Item = Option<&'a str>>,
        wanted: &Wanted,
        infinite: bool,
        failures: &mut Failures,
    ) -> Result<Vec<Option<Self>>> {
        let (mut documents, mut bytes) = (Vec::new(), 0);
        for (row, text) in texts.enumerate() {
            let mut parser = Parser { rest: text.unwrap_or_default(), infinite, values: 0 };
            let document = parser.document(wanted).map_err(|reason| failures.push(row, reason));
            bytes += document.as_ref().map_or(0, |_| parser.values * VALUE_BYTES);
            admit(bytes)?;
            documents.push(document.unwrap_or_default());
        }
        Ok(documents)
    }

    /// A string's own text, or any other value as JSON.
    pub fn text(&self) -> Cow<'_, str> {
        if let Self::Text(text) = self { Cow::Borrowed(text) } else { self.to_json().into() }
    }

    /// Without spaces, and with numbers as Java prints them.
    pub fn to_json(&self) -> String {
        let mut out = Vec::new();
        self.write(&mut out);
        String::from_utf8(out).unwrap_or_default()
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => put(out, "null"),
            Self::Boolean(truth) => put(out, if *truth { "true" } else { "false" }),
            Self::Number("-0") => put(out, "0"),
            Self::Number(digits) if is_whole(digits) => put(out, digits),
            Self::Number(digits) => float(digits.parse().unwrap_or(f64::NAN), out),
            Self::Text(text) => _ = serde_json::to_writer(out, text),
            Self::Array(items) => enclose(out, *b"[]", ",", items, Self::write),
            Self::Object(members) => enclose(out, *b"{}", ",", members, |(key, value), out| {
                _ = serde_json::to_writer(&mut *out, key);
                out.push(b':');
                value.write(out);
            }),
        }
    }
}

/// Finds the values of some keys in objects, in a time that does not grow with both at once.
pub struct Keys<'k> {
    names: Vec<&'k str>,
    /// The places of each name, if there are too many to search for one by one.
    index: Option<HashMap<&'k str, Vec<usize>>>,
}

impl<'k> Keys<'k> {
    pub fn new(names: Vec<&'k str>) -> Self {
        let index = (names.len() > FEW_KEYS).then(|| {
            let mut index = HashMap::<_, Vec<_>>::default();
            names
                .iter()
                .enumerate()
                .for_each(|(at, name)| index.entry(*name).or_default().push(at));
            index
        });
        Self { names, index }
    }

    /// Tells `found` of each member that is not null, and of its key's place. The last one counts.
    pub fn find<'a>(&self, object: &'a Json<'a>, mut found: impl FnMut(usize, &'a Json<'a>)) {
        let Json::Object(members) = object else { return };
        for (key, value) in members.iter().filter(|(_, value)| !matches!(value, Json::Null)) {
            match &self.index {
                Some(index) => {
                    index.get(&**key).into_iter().flatten().for_each(|at| found(*at, value))
                }
                None => (0..self.names.len())
                    .filter(|at| self.names[*at] == key)
                    .for_each(|at| found(at, value)),
            }
        }
    }
}

pub fn is_whole(number: &str) -> bool {
    number.bytes().all(|c| c.is_ascii_digit() || c == b'-')
}

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | '\r')
}

struct Parser<'a> {
    rest: &'a str,
    infinite: bool,
    /// How many it has begun to read.
    values: usize,
}

impl<'a> Parser<'a> {
    fn document(&mut self, wanted: &Wanted) -> Fallible<Option<Json<'a>>> {
        let value = self.value(0, wanted);
        if self.values > MAX_VALUES {
            return Err(format!("the JSON has over {} million values", MAX_VALUES / 1_000_000));
        }
        let is_bare = matches!(value, Some(Json::Null | Json::Boolean(_) | Json::Number(_)));
        let has_ended = !is_bare || self.rest.chars().next().is_none_or(is_space);
        Ok(if has_ended { value } else { None })
    }

    #[inline(always)]
    fn skip_spaces(&mut self) {
        if self.rest.as_bytes().first() <= Some(&b' ') {
            self.rest = self.rest.trim_start_matches(is_space);
        }
    }

    #[inline(always)]
    fn skip(&mut self, word: &str) -> bool {
        self.rest.strip_prefix(word).map(|rest| self.rest = rest).is_some()
    }

    /// The same, after any spaces.
    #[inline(always)]
    fn sign(&mut self, sign: &str) -> bool {
        self.skip_spaces();
        self.skip(sign)
    }

    /// Counts a value, and gives its first byte.
    #[inline(always)]
    fn begin(&mut self, depth: usize) -> Option<u8> {
        self.skip_spaces();
        self.values += 1;
        self.rest.bytes().next().filter(|_| depth <= MAX_DEPTH && self.values <= MAX_VALUES)
    }

    fn value(&mut self, depth: usize, wanted: &Wanted) -> Option<Json<'a>> {
        match self.begin(depth)? {
            b'[' => {
                let mut items = Vec::new();
                self.list("]", |this| {
                    this.value(depth + 1, &Wanted::All).map(|it| items.push(it))
                })?;
                Some(Json::Array(items))
            }
            b'{' => {
                let mut members = Vec::new();
                self.list("}", |this| {
                    let key = this.key()?;
                    let own = match wanted {
                        Wanted::All => Some(wanted),
                        Wanted::Members(all) => all.iter().find(|it| it.0 == key).map(|it| &it.1),
                    };
                    let Some(own) = own else { return this.pass(depth + 1) };
                    this.value(depth + 1, own).map(|value| members.push((key, value)))
                })?;
                Some(Json::Object(members))
            }
            first => self.scalar(first),
        }
    }

    /// Checks a value that is not wanted.
    #[inline(always)]
    fn pass(&mut self, depth: usize) -> Option<()> {
        match self.begin(depth)? {
            first @ (b'[' | b'{') => self.pass_container(first, depth),
            first => self.scalar(first).map(drop),
        }
    }

    fn pass_container(&mut self, first: u8, depth: usize) -> Option<()> {
        match first {
            b'[' => self.list("]", |this| this.pass(depth + 1)),
            _ => self.list("}", |this| this.key().and_then(|_| this.pass(depth + 1))),
        }
    }

    #[inline(always)]
    fn scalar(&mut self, first: u8) -> Option<Json<'a>> {
        Some(match first {
            b'"' | b'\'' => Json::Text(self.string()?),
            b'n' if self.skip("null") => Json::Null,
            b't' if self.skip("true") => Json::Boolean(true),
            b'f' if self.skip("false") => Json::Boolean(false),
            _ => Json::Number(self.number()?),
        })
    }

    /// It passes the colon too.
    #[inline(always)]
    fn key(&mut self) -> Option<Cow<'a, str>> {
        self.string().filter(|_| self.sign(":"))
    }

    #[inline(always)]
    fn list(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.rest = &self.rest[1..];
        let mut is_first = true;
        while !self.sign(end) {
            (std::mem::take(&mut is_first) || self.sign(",")).then_some(())?;
            item(self)?;
        }
        Some(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<&'a str> {
        let digits;
        (digits, self.rest) =
            self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        Some(digits).filter(|digits| !digits.is_empty())
    }

    fn number(&mut self) -> Option<&'a str> {
        let start = self.rest;
        let names = ["NaN", "Infinity", "-Infinity", "+Infinity"];
        let may_be_named = self.infinite && !start.starts_with(|c: char| c.is_ascii_digit());
        if !(may_be_named && names.iter().any(|name| self.skip(name))) {
            self.skip("-");
            self.digits().filter(|digits| *digits == "0" || !digits.starts_with('0'))?;
            if self.skip(".") {
                self.digits()?;
            }
            if self.skip("e") || self.skip("E") {
                let _ = self.skip("+") || self.skip("-");
                self.digits()?;
            }
        }
        Some(&start[..start.len() - self.rest.len()])
    }

    #[inline(always)]
    fn string(&mut self) -> Option<Cow<'a, str>> {
        let quote = if self.sign("\"") { b'"' } else { self.skip("'").then_some(b'\'')? };
        match self.plain(quote)? {
            (plain, true) => Some(plain.into()),
            (plain, false) => self.escaped(plain.into(), quote).map(Cow::Owned),
        }
    }

    /// The text up to the next `quote` or backslash, and whether that is the quote. It passes either.
    #[inline(always)]
    fn plain(&mut self, quote: u8) -> Option<(&'a str, bool)> {
        let end = self.rest.bytes().position(|c| c == quote || c == b'\\')?;
        let (plain, has_ended) = (&self.rest[..end], self.rest.as_bytes()[end] == quote);
        self.rest = &self.rest[end + 1..];
        Some((plain, has_ended))
    }

    /// The rest of a string that has had `text` and then a backslash.
    fn escaped(&mut self, mut text: String, quote: u8) -> Option<String> {
        loop {
            text.push(self.escape()?);
            let (plain, has_ended) = self.plain(quote)?;
            text += plain;
            if has_ended {
                return Some(text);
            }
        }
    }

    /// What follows a backslash.
    fn escape(&mut self) -> Option<char> {
        let unit = |text: &str| {
            u16::from_str_radix(
                text.strip_prefix('u')?.get(..4).filter(|it| !it.starts_with('+'))?,
                16,
            )
            .ok()
        };
        let Some(first) = unit(self.rest) else {
            let letter;
            (letter, self.rest) = self.rest.split_at_checked(1)?;
            return r#""'\/bfnrt"#.find(letter).map(|at| b"\"'\\/\x08\x0C\n\r\t"[at].into());
        };
        let second = self.rest[5..].strip_prefix('\\').and_then(unit);
        // Half a pair alone becomes `?`, as Java makes it in UTF-8.
        let c = char::decode_utf16([first].into_iter().chain(second)).next()?.unwrap_or('?');
        self.rest = &self.rest[c.len_utf16() * 6 - 1..];
        Some(c)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    const PARTS: &[&str] = &[
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        " ",
        "\"",
        "\"a\"",
        "{\"a\":",
        "\\",
        "\\u00e9",
        "\\ud83d\\ude00",
        "\\n",
        "é",
        "-",
        "0",
        "7",
        ".5",
        "e1",
        "true",
        "null",
    ];

    /// Both sides' numbers as doubles, since `-0` and `1e1` are written anew.
    fn evened(value: Value) -> Value {
        match value {
            Value::Number(number) => number.as_f64().map(|x| x + 0.0).into(),
            Value::Array(items) => items.into_iter().map(evened).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(key, it)| (key, evened(it))).collect()
            }
            other => other,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 20_000, ..Default::default() })]

        #[test]
        fn within_json_it_agrees_with_serde(parts in prop::collection::vec(prop::sample::select(PARTS), 0..7)) {
            let text = format!("[{}]", parts.concat());
            let theirs = serde_json::Deserializer::from_str(&text).into_iter::<Value>().next();
            let ours = Json::parse(&text, &Wanted::All).unwrap().and_then(|it| serde_json::from_str(&it.to_json()).ok());
            prop_assert_eq!(ours.map(evened), theirs.and_then(Result::ok).map(evened));
        }
    }
}
