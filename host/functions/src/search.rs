//! A regular expression at work on one text, within a limit of time.
//!
//! fancy-regex counts its steps back, but one step may scan the whole text, as a look-ahead does.
//! It has no way to be stopped. It does ask for the text before each step, so that is where the
//! time is checked, and from where the search is unwound.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};

use fancy_regex::{Captures, Input};
use memchr::{memchr, memchr_iter, memmem};
use wasmhost_core::Error;

use crate::expr::TimeLimit;
use crate::per_row::Fallible;

pub(super) struct Search<'a> {
    regex: &'a fancy_regex::Regex,
    /// All that it matches, if that is one text.
    literal: Option<&'a str>,
    haystack: Haystack<'a>,
    _limit: TimeLimit,
}

pub(super) type Match<'t> = Captures<'t, Haystack<'t>>;

impl<'a> Search<'a> {
    pub fn new(regex: &'a fancy_regex::Regex, literal: Option<&'a str>, text: &'a str) -> Self {
        Self { regex, literal, haystack: Haystack(text), _limit: TimeLimit::start(text.len(), 0) }
    }

    pub fn is_match(&self) -> Fallible<bool> {
        within_limits(|| self.regex.is_match(&self.haystack))
    }

    pub fn matches(&self) -> impl Iterator<Item = Fallible<Match<'_>>> {
        self.each(|start| self.regex.captures_from_pos(&self.haystack, start), span)
    }

    /// Where the matches are, which is far quicker to find than their groups.
    pub fn spans(&self) -> impl Iterator<Item = Fallible<Range<usize>>> {
        let next = |start| match self.literal {
            Some(part) => {
                let found = find(&self.haystack.0[start..], part);
                Ok(found.map(|at| start + at..start + at + part.len()))
            }
            None => Ok(self.regex.find_from_pos(&self.haystack, start)?.map(|it| it.range)),
        };
        self.each(next, Range::clone)
    }

    /// As in Java, an empty match may come right after another.
    fn each<T>(
        &self,
        find: impl Fn(usize) -> fancy_regex::Result<Option<T>>,
        span: impl Fn(&T) -> Range<usize>,
    ) -> impl Iterator<Item = Fallible<T>> {
        let (mut from, text) = (Some(0), self.haystack.0);
        std::iter::from_fn(move || {
            let start = from.take()?;
            let found = within_limits(|| find(start)).transpose()?;
            from = found.as_ref().ok().map(&span).and_then(|span| match span.is_empty() {
                true => Some(span.end + text[span.end..].chars().next()?.len_utf8()),
                false => Some(span.end),
            });
            Some(found)
        })
    }
}

/// As `str::find`, which takes longer to prepare than to search a short text.
pub(super) fn find(text: &str, part: &str) -> Option<usize> {
    match (text.as_bytes(), part.as_bytes()) {
        (text, [only]) => memchr(*only, text),
        (text, part @ [first, ..]) if part.len() <= 8 => {
            memchr_iter(*first, text).find(|at| text[*at..].starts_with(part))
        }
        (text, part) => memmem::find(text, part),
    }
}

/// Where in its text a match is.
pub(super) fn span(found: &Match) -> Range<usize> {
    found.get(0).map_or(0..0, |whole| whole.range)
}

/// A search that is unwound leaves nothing behind, since each resets the scratch space first.
fn within_limits<T>(search: impl FnOnce() -> fancy_regex::Result<T>) -> Fallible<T> {
    match panic::catch_unwind(AssertUnwindSafe(search)).map_err(|it| it.downcast::<Error>()) {
        Ok(found) => found.map_err(|_| "the regular expression takes too many steps".into()),
        Err(Ok(cause)) => Err(format!("the regular expression {cause}")),
        Err(Err(other)) => panic::resume_unwind(other),
    }
}

pub(super) struct Haystack<'a>(&'a str);

/// What a group has matched.
pub(super) struct Group<'t> {
    pub text: &'t str,
    range: Range<usize>,
}

impl Input for Haystack<'_> {
    type Match<'t>
        = Group<'t>
    where
        Self: 't;

    #[inline]
    fn as_bytes(&self) -> &[u8] {
        if let Err(cause) = TimeLimit::step(self.0.len()) {
            // Unlike a panic, this prints nothing.
            panic::resume_unwind(Box::new(cause));
        }
        self.0.as_bytes()
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn is_char_boundary(&self, at: usize) -> bool {
        self.0.is_char_boundary(at)
    }

    fn is_ascii(&self) -> bool {
        self.0.is_ascii()
    }

    fn prev_codepoint_ix(&self, at: usize) -> usize {
        self.0.prev_codepoint_ix(at)
    }

    fn make_match(&self, start: usize, end: usize) -> Group<'_> {
        Group { text: &self.0[start..end], range: start..end }
    }

    fn advance_position(&self, at: usize) -> usize {
        self.0.advance_position(at)
    }
}
