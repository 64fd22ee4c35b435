//! Finds the secrets in a job's text, however broken that is, so that diagnostics can quote it.

mod scan;

use std::collections::BTreeSet;
use std::ops::Range;

use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::Span;
use wasmhost_core::declaration::secrets::{
    MASK, credentials, mask_credentials, masked, without_value,
};

use super::lines::Lines;

/// The parts of a job's text that must not be shown.
pub struct Secrets<'a> {
    text: &'a str,
    lines: Lines<'a>,
    /// In order, and apart from each other.
    hidden: Vec<Range<usize>>,
}

impl<'a> Secrets<'a> {
    /// Finds them in `text`, which need not parse.
    pub fn of(text: &'a str) -> Self {
        let lines = Lines::of(text);
        let mut found = scan::hidden(text, &lines);
        found.extend(credentials(text));
        found.sort_by_key(|range| range.start);
        let mut hidden: Vec<Range<usize>> = Vec::new();
        for range in found.into_iter().filter(|range| !range.is_empty()) {
            match hidden.last_mut() {
                Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
                _ => hidden.push(range),
            }
        }
        Self { text, lines, hidden }
    }

    /// The whole text with masks, and where `span` is in that.
    pub fn masked(&self, span: Span) -> (String, Range<usize>) {
        let place = self.lines.range(span);
        let moved = |offset: usize, is_end: bool| {
            let before = self.hidden.iter().take_while(|secret| secret.start < offset);
            before.fold(offset, |at, secret| match secret.end <= offset || is_end {
                true => at + MASK.len() - (secret.end.min(offset) - secret.start),
                false => at - (offset - secret.start),
            })
        };
        (masked(self.text, &self.hidden), moved(place.start, false)..moved(place.end, true))
    }

    /// `diagnostic` without the secrets that it quotes. `environment` gives the value of `${NAME}`.
    pub fn conceal(
        &self,
        diagnostic: &Diagnostic,
        environment: &dyn Fn(&str) -> Option<String>,
    ) -> Diagnostic {
        let place = diagnostic.span.map_or(0..0, |span| self.lines.range(span));
        let mut diagnostic = diagnostic.clone();
        // A token's quote is shown, so a secret may begin just after the place does.
        let is_hidden =
            |it: &Range<usize>| it.start < place.end.max(place.start + 2) && place.start < it.end;
        if let Some((expected, _)) = diagnostic.message.split_once(", found")
            && diagnostic.span.is_some()
            && self.hidden.iter().any(is_hidden)
        {
            diagnostic.message = format!("{expected}, found `{MASK}`");
        }
        let variables = BTreeSet::from_iter(self.quotable_variables(&place));
        for words in [&mut diagnostic.message].into_iter().chain(&mut diagnostic.help) {
            for name in &variables {
                let value = environment(name).unwrap_or_default();
                *words = without_value(words, &value, &format!("${{{name}}}"));
            }
            *words = mask_credentials(words).into_owned();
        }
        diagnostic
    }

    /// The variables at `place`, and those elsewhere whose names say that they are secret. A
    /// message that quotes one of them has its name instead.
    fn quotable_variables(&self, place: &Range<usize>) -> impl Iterator<Item = &'a str> {
        self.text.match_indices("${").filter_map(move |(at, _)| {
            let rest = &self.text[at + 2..];
            let name = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next()?;
            let is_secret = ["PASS", "SECRET", "TOKEN", "KEY"].iter().any(|it| name.contains(it));
            (place.contains(&at) || is_secret).then_some(name)
        })
    }
}

#[cfg(test)]
mod tests {
    use wasmhost_core::declaration::secrets::mask_credentials;

    #[test]
    fn a_login_is_masked_and_what_only_looks_like_one_is_not() {
        assert_eq!(
            mask_credentials("abfss://c@a.net abfss://c:p@a.net"),
            "abfss://c@a.net abfss://c:***@a.net"
        );
        assert_eq!(mask_credentials("at me:a@b@10.0.0.1:80"), "at me:***@10.0.0.1:80");
        assert_eq!(mask_credentials(r#"{"a":"x://t@h?sig=1"}"#), r#"{"a":"x://***@h?sig=***"}"#);
        for text in ["wasi:http/types@0.2.0", "file:///in/a@b", "out/key=1", "to: me@example.com"] {
            assert_eq!(mask_credentials(text), text);
        }
    }
}
