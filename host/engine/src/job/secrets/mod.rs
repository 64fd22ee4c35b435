//! Keeps secrets out of messages.
//!
//! An option's value counts as secret unless its name is known to be harmless, since the name may
//! be misspelt. `scan` finds such values in a job's text, however broken that is.

mod scan;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::Lines;
use crate::Diagnostic;

/// What is shown in place of a secret.
pub const MASK: &str = "***";

/// A shorter value turns up everywhere, and masking it would give it away.
const MIN_SECRET_BYTES: usize = 4;

/// The options whose values may be shown.
const PUBLIC_OPTIONS: &str = "address assign cleanSource comment compression dateFormat \
    decimalEncoding delimiter delivery encoding enforceSchema escape escapeFormulas failOnDataLoss \
    format header ignoreNullFields includeHeaders locale maxCompressionRatio maxFilesPerTrigger \
    maxNestingDepth maxOffsetsPerTrigger maxRecordBytes multiLine nullPadding nullValue numRows \
    onReplace outputMode partitionBy path pathGlobFilter prefix quote replicaIdentity sep skipRows \
    sourceArchiveDir startingOffsets startingOffsetsByTimestamp startingTimestamp subscribe \
    subscribePattern timestampFormat timestampUnit timeZone topic truncate";
/// The same for `kafka.*`, by their last words.
const PUBLIC_PROPERTIES: &str = "acks algorithm bytes codec commit crcs debug id idempotence \
    kbytes level location mechanism mechanisms messages ms partitioner protocol rack reset retries \
    servers size strategy type verification";

/// The ends of the names that secrets go by.
const SECRET_NAMES: &str = "password|passwd|passphrase|pwd|secret|token|credentials?|jaas.config";

/// Whether the value of a connector's option may be shown.
pub(super) fn is_public(option: &str) -> bool {
    let (list, word) = match option.split_once('.') {
        Some((first, rest)) if first.eq_ignore_ascii_case("kafka") => {
            (PUBLIC_PROPERTIES, rest.rsplit('.').next().unwrap_or(rest))
        }
        parts => (PUBLIC_OPTIONS, parts.map_or(option, |(first, _)| first)),
    };
    list.split(' ').any(|public| public.eq_ignore_ascii_case(word))
}

/// `text` without the logins of its URLs and addresses, and without the likes of `?token=…`.
pub fn mask_credentials(text: &str) -> Cow<'_, str> {
    match credentials(text).as_slice() {
        [] => text.into(),
        found => masked(text, found).into(),
    }
}

/// None of them holds a double quote or a backslash, so a line of JSON stays one without them.
fn credentials(text: &str) -> Vec<Range<usize>> {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let in_url = r#"://(?:[^\s"'\\/:@]*:([^\s"\\]+)|([^\s"'\\/]+))@"#;
        // What follows the `@` is a host, and not a version as in `wasi:io/poll@0.2.0`.
        let in_address = r#"[a-z0-9]:([^\s"'\\/][^\s"\\]*)@(?:[a-z\[]|(?:[0-9]+\.){3})"#;
        let named =
            format!(r#"(?:{SECRET_NAMES}|[?&][a-z_-]*(?:key|sig|signature))=([^\s"'\\&]+)"#);
        Regex::new(&format!("(?i){in_url}|{in_address}|{named}")).ok()
    });
    if !text.contains(['@', '=']) {
        return Vec::new();
    }
    let found = PATTERN.iter().flat_map(|pattern| pattern.captures_iter(text));
    found.filter_map(|groups| Some(groups.iter().flatten().nth(1)?.range())).collect()
}

fn masked(text: &str, secrets: &[Range<usize>]) -> String {
    let (mut shown, mut done) = (String::new(), 0);
    for secret in secrets {
        shown.extend([&text[done..secret.start], MASK]);
        done = secret.end;
    }
    shown + &text[done..]
}

/// `message` with `instead` wherever it quotes `value`, which is not within a longer word.
pub(super) fn without_value(message: &str, value: &str, instead: &str) -> String {
    if value.len() < MIN_SECRET_BYTES {
        return message.into();
    }
    let (mut shown, mut done) = (String::new(), 0);
    for (at, _) in message.match_indices(value) {
        let (before, after) = (&message[..at], &message[at + value.len()..]);
        if !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric) {
            shown.extend([&message[done..at], instead]);
            done = at + value.len();
        }
    }
    shown + &message[done..]
}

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
    pub fn masked(&self, span: super::Span) -> (String, Range<usize>) {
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
    use super::mask_credentials;

    #[test]
    fn a_login_is_masked_and_what_only_looks_like_one_is_not() {
        assert_eq!(mask_credentials("at me:a@b@10.0.0.1:80"), "at me:***@10.0.0.1:80");
        assert_eq!(mask_credentials(r#"{"a":"x://t@h?sig=1"}"#), r#"{"a":"x://***@h?sig=***"}"#);
        for text in ["wasi:http/types@0.2.0", "file:///in/a@b", "out/key=1", "to: me@example.com"] {
            assert_eq!(mask_credentials(text), text);
        }
    }
}
