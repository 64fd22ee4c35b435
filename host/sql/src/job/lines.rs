//! From the lines and columns of a job's text to its bytes.

use std::ops::Range;

use wasmhost_core::declaration::{Location, Span};

pub(super) struct Lines<'a> {
    text: &'a str,
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn of(text: &'a str) -> Self {
        let later = text.match_indices('\n').map(|(at, _)| at + 1);
        Self { text, starts: [0].into_iter().chain(later).collect() }
    }

    pub fn range(&self, span: Span) -> Range<usize> {
        let start = self.offset(span.start);
        start..self.offset(span.end).max(start)
    }

    /// The end of `span`, given its `start`. It does not count from the beginning of the line.
    pub fn advance(&self, start: usize, span: Span) -> usize {
        if span.start.line == span.end.line {
            self.skip(start, span.end.column.saturating_sub(span.start.column))
        } else {
            self.offset(span.end)
        }
    }

    fn offset(&self, at: Location) -> usize {
        let start = self.starts.get(at.line.saturating_sub(1) as usize);
        start.map_or(self.text.len(), |start| self.skip(*start, at.column.saturating_sub(1)))
    }

    fn skip(&self, start: usize, characters: u64) -> usize {
        let found = self.text[start..].char_indices().nth(characters as usize);
        found.map_or(self.text.len(), |(at, _)| start + at)
    }
}
