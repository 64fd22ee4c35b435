//! Java's regular expressions. Each is rewritten for fancy-regex, whose syntax is much the same but
//! whose `\d`, `.`, `$` and letter case are not.

use std::fmt::Write;

use fancy_regex::RegexBuilder;

use crate::per_row::{Compiled, Fallible};
use crate::search::Search;

/// A search that needs to go back more often than this fails its row.
const MAX_BACKTRACKS: usize = 30_000_000;
pub(super) const MAX_PATTERN_BYTES: usize = 1 << 20;
const MAX_CLASS_DEPTH: usize = 32;

const LINE_ENDS: &str = "\n\r\u{85}\u{2028}\u{2029}";

pub(super) struct Regex {
    general: fancy_regex::Regex,
    /// For a text with no line end at its end, if the pattern has `$`. That is then no look-ahead, so
    /// the search need not backtrack.
    unended: Option<fancy_regex::Regex>,
    /// The one text that it matches, as most patterns of `split` do.
    literal: Option<String>,
}

impl Compiled for Regex {
    fn compile(pattern: &str) -> Fallible<Self> {
        let refuse =
            |cause| format!("the regular expression '{pattern:.80}' cannot be used: {cause}");
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(refuse(format!("it has over {} MiB", MAX_PATTERN_BYTES >> 20)));
        }
        let rewritten =
            Rewriter { rest: pattern, flags: Flags::default() }.whole().map_err(refuse)?;
        let build = |pattern: &str| {
            let built = RegexBuilder::new(pattern).backtrack_limit(MAX_BACKTRACKS).build();
            built.map_err(|error| match error {
                // Its place is one in the rewritten pattern.
                fancy_regex::Error::ParseError(_, cause) => refuse(cause.to_string()),
                other => refuse(other.to_string()),
            })
        };
        let unended = Some(rewritten.replace(&end_of_text(), r"\z")).filter(|it| *it != rewritten);
        Ok(Self {
            general: build(&rewritten)?,
            unended: unended.and_then(|it| build(&it).ok()),
            literal: literal(pattern),
        })
    }
}

impl Regex {
    pub fn search<'a>(&'a self, text: &'a str) -> Search<'a> {
        let ends_line = || text.ends_with(|last| LINE_ENDS.chars().any(|end| end == last));
        let regex = self.unended.as_ref().filter(|_| !ends_line()).unwrap_or(&self.general);
        Search::new(regex, self.literal.as_deref(), text)
    }

    pub fn has_group(&self, name: &str) -> bool {
        self.general.capture_names().any(|known| known == Some(name))
    }

    pub fn is_empty(&self) -> bool {
        self.general.as_str().is_empty()
    }
}

/// What `pattern` matches, if that is one text which is not empty.
fn literal(pattern: &str) -> Option<String> {
    let (mut rest, mut text) = (pattern.chars(), String::new());
    while let Some(c) = rest.next() {
        text.push(match c {
            '\\' => rest.next().filter(char::is_ascii_punctuation)?,
            '.' | '^' | '$' | '|' | '*' | '+' | '?' | '(' | ')' | '[' | '{' => return None,
            _ => c,
        });
    }
    Some(text).filter(|text| !text.is_empty())
}

#[derive(Default, Clone, Copy)]
struct Flags {
    any_case: bool,
    /// Without this, only ASCII letters have another case.
    unicode_case: bool,
    multiline: bool,
    dot_all: bool,
}

/// What a backslash, or a plain character, stands for.
enum Atom {
    Char(char),
    /// This class, which may stand within another.
    Class(String),
}

struct Rewriter<'a> {
    rest: &'a str,
    flags: Flags,
}

impl<'a> Rewriter<'a> {
    fn whole(mut self) -> Fallible<String> {
        let (mut out, mut outer_flags) = (String::new(), Vec::new());
        while let Some(c) = self.next() {
            let Flags { multiline, dot_all, .. } = self.flags;
            out += &match c {
                '(' => {
                    let flags = self.flags;
                    self.group()?.inspect(|_| outer_flags.push(flags)).unwrap_or_default()
                }
                ')' => {
                    self.flags = outer_flags.pop().ok_or("it has a stray `)`")?;
                    c.into()
                }
                '[' => self.class(0).map(|class| self.folded(class))?,
                '{' => match self.until('}')? {
                    count if count.starts_with(|c: char| c.is_ascii_digit()) => {
                        format!("{{{count}}}")
                    }
                    _ => return Err("it has a stray `{`".into()),
                },
                '.' if dot_all => "(?s:.)".into(),
                '.' => format!("[^{LINE_ENDS}]"),
                '^' if multiline => format!(r"(?:(?:\A|(?<=[{LINE_ENDS}]))(?!(?<=\r)\n|\z))"),
                '$' if multiline => format!(r"(?:(?=[{LINE_ENDS}]|\z)(?!(?<=\r)\n))"),
                '$' => end_of_text(),
                '^' | '|' | '*' | '+' | '?' => c.into(),
                '\\' => self.escape()?,
                _ => self.literal(c),
            };
        }
        Ok(out)
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> Fallible<&'a str> {
        let before;
        (before, self.rest) = self.rest.split_once(end).ok_or(format!("it lacks a `{end}`"))?;
        Ok(before)
    }

    /// What follows `(`. Nothing opens if it only sets flags.
    fn group(&mut self) -> Fallible<Option<String>> {
        if let Some(kind) = ["?=", "?!", "?>", "?<=", "?<!"].iter().find(|kind| self.skip(kind)) {
            return Ok(Some(format!("({kind}")));
        } else if self.skip("?<") {
            return Ok(Some(format!("(?<{}>", self.until('>')?)));
        } else if !self.skip("?") {
            return Ok(Some("(".into()));
        }
        let mut on = true;
        loop {
            match self.next().ok_or("it lacks a `)`")? {
                'i' => self.flags.any_case = on,
                'u' => self.flags.unicode_case = on,
                'm' => self.flags.multiline = on,
                's' => self.flags.dot_all = on,
                '-' => on = false,
                ':' => return Ok(Some("(?:".into())),
                ')' => return Ok(None),
                other => return Err(format!("the flag `{other}` is not supported")),
            }
        }
    }

    /// What follows a backslash outside a class.
    fn escape(&mut self) -> Fallible<String> {
        let before = self.rest;
        let again =
            |group: &str, any_case| format!("(?{}:\\k<{group}>)", if any_case { "i" } else { "" });
        Ok(match self.next() {
            Some(c @ ('A' | 'z' | 'b' | 'B')) => format!("\\{c}"),
            Some('Z') => end_of_text(),
            Some('R') => format!(r"(?:\r\n|[\x0B\x0C{LINE_ENDS}])"),
            Some(digit @ '1'..='9') => again(&digit.to_string(), self.flags.any_case),
            Some('k') if self.skip("<") => again(self.until('>')?, self.flags.any_case),
            Some('Q') => {
                let quoted;
                (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                quoted.chars().map(|c| self.literal(c)).collect()
            }
            _ => {
                self.rest = before;
                match self.escaped_atom()? {
                    Atom::Char(c) => self.literal(c),
                    Atom::Class(class) => self.folded(class),
                }
            }
        })
    }

    fn escaped_atom(&mut self) -> Fallible<Atom> {
        let letter = self.next().ok_or("it ends with a backslash")?;
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".into(),
            's' => "[:space:]".into(),
            'w' => "[:word:]".into(),
            'h' => r" \t\xA0\x{1680}\x{180E}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}".into(),
            'v' => format!(r"\x0B\x0C{LINE_ENDS}"),
            'p' if self.skip("{") => self.until('}').and_then(|name| self.property(name))?,
            'p' => format!(r"\p{{{}}}", self.next().unwrap_or_default()),
            _ => {
                let unknown = || format!("`\\{letter}` is not supported");
                return self.escaped_char(letter).map(Atom::Char).ok_or_else(unknown);
            }
        };
        Ok(Atom::Class(format!("[{}{members}]", if letter.is_uppercase() { "^" } else { "" })))
    }

    fn property(&self, name: &str) -> Fallible<String> {
        Ok(match name {
            "Lower" | "Upper" if self.flags.any_case => "[:alpha:]".into(),
            "Lower" | "Upper" | "ASCII" | "Alpha" | "Digit" | "Alnum" | "Punct" | "Graph"
            | "Print" | "Blank" | "Cntrl" | "XDigit" | "Space" => {
                format!("[:{}:]", name.to_lowercase())
            }
            _ if let Some(property) = name.strip_prefix("Is") => format!(r"\p{{{property}}}"),
            _ if name.len() <= 2 => format!(r"\p{{{name}}}"),
            _ => return Err(format!("`\\p{{{name}}}` is not supported")),
        })
    }

    fn escaped_char(&mut self, letter: char) -> Option<char> {
        let (digits, radix) = match letter {
            'x' if self.skip("{") => (self.until('}').ok()?, 16),
            'x' => (self.take(2)?, 16),
            'u' => (self.take(4)?, 16),
            '0' => {
                let most = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
                (self.take(self.rest.chars().take(most).take_while(|c| c.is_digit(8)).count())?, 8)
            }
            _ if !letter.is_ascii_alphanumeric() => return Some(letter),
            _ => return "tnrfae".find(letter).map(|at| b"\t\n\r\x0C\x07\x1B"[at].into()),
        };
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(bytes)?;
        Some(taken)
    }

    /// What follows `[`.
    fn class(&mut self, depth: usize) -> Fallible<String> {
        let mut out = String::from(if self.skip("^") { "[^" } else { "[" });
        let opening = out.len();
        while out.len() == opening || !self.skip("]") {
            if depth < MAX_CLASS_DEPTH && self.skip("[") {
                out += &self.class(depth + 1)?;
            } else if self.skip("&&") {
                out += "&&";
            } else {
                out += &match self.member()? {
                    Atom::Class(class) => class,
                    Atom::Char(first) if !self.rest.starts_with("-]") && self.skip("-") => {
                        let Atom::Char(last) = self.member()? else {
                            return Err("a range must end with a character".into());
                        };
                        self.range(first, last)
                    }
                    Atom::Char(only) => self.range(only, only),
                };
            }
        }
        Ok(out + "]")
    }

    fn member(&mut self) -> Fallible<Atom> {
        match self.next().ok_or("it lacks a `]`")? {
            '\\' => self.escaped_atom(),
            c => Ok(Atom::Char(c)),
        }
    }

    /// Members of a class: these characters, and if case is ignored, their ASCII twins.
    fn range(&self, first: char, last: char) -> String {
        let mut out = format!(r"\x{{{:X}}}-\x{{{:X}}}", u32::from(first), u32::from(last));
        let letters =
            (first..=last.min('z')).filter(|c| self.flags.any_case && c.is_ascii_alphabetic());
        letters.for_each(|c| _ = out.write_char((c as u8 ^ 0x20).into()));
        out
    }

    fn literal(&self, c: char) -> String {
        match self.flags.any_case {
            true => self.folded(format!("[{}]", self.range(c, c))),
            false => format!(r"\x{{{:X}}}", u32::from(c)),
        }
    }

    fn folded(&self, class: String) -> String {
        if self.flags.any_case && self.flags.unicode_case { format!("(?i:{class})") } else { class }
    }
}

/// The end, or the place before a last line end.
fn end_of_text() -> String {
    format!(r"(?=(?:\r\n|[{LINE_ENDS}])?\z)")
}
