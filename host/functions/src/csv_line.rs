//! One record of CSV, as Spark's functions split and join it.
//!
//! The `csv` crate, which reads files, follows RFC 4180. Spark does not: it keeps the quotes of a
//! malformed field, lets an escape before a plain character stand, and ends no record at a line break.

/// The characters that have a meaning.
#[derive(Debug, Clone, Copy)]
pub(super) struct Dialect {
    pub separator: char,
    pub quote: char,
    pub escape: char,
}

impl Dialect {
    /// Gives each field of `line` to `take`. One that is empty and has no quotes is `None`.
    pub fn split(self, line: &str, mut take: impl FnMut(Option<&str>)) -> Result<(), String> {
        let mut rest = Some(line).filter(|line| !line.is_empty());
        while let Some(text) = rest {
            let after = match text.strip_prefix(self.quote).filter(|inner| !inner.is_empty()) {
                Some(inner) => {
                    let (value, after) = self.quoted(inner).ok_or_else(|| {
                        format!("'{line:.80}' has stray quotes, which from_csv cannot read")
                    })?;
                    take(Some(&value));
                    after
                }
                None => {
                    let (value, after) = self.bare(text);
                    take(Some(value).filter(|value| !value.is_empty()));
                    after
                }
            };
            rest = after.strip_prefix(self.separator);
        }
        Ok(())
    }

    /// What comes before the next separator, and the rest.
    fn bare(self, text: &str) -> (&str, &str) {
        text.split_at(text.find(self.separator).unwrap_or(text.len()))
    }

    /// The value of a field whose opening quote has been read, and what follows the field. `None` if
    /// it is so malformed that Spark would add or lose quotes.
    fn quoted(self, text: &str) -> Option<(String, &str)> {
        let Self { quote, escape, .. } = self;
        let (mut value, mut chars) = (String::new(), text.chars());
        while let Some(c) = chars.next() {
            let rest = chars.as_str();
            if c == escape && (rest.starts_with([quote, escape]) || rest.is_empty()) {
                value.extend(chars.next());
            } else if c != quote || rest.starts_with(quote) {
                value.push(c);
            } else {
                let (stray, after) = self.bare(rest);
                let word = stray.trim_start_matches(|c| c <= ' ');
                if word.starts_with([quote, escape])
                    || word.contains(quote) && (word != stray || escape == quote)
                {
                    return None;
                } else if !word.is_empty() {
                    value = format!("{quote}{value}{quote}{stray}");
                }
                return Some((value, after));
            }
        }
        Some((value, ""))
    }

    /// Appends `text` without the white space around it, in quotes if it needs them or `is_quoted`.
    pub fn write(self, text: &str, is_quoted: bool, out: &mut String) {
        let Self { separator, quote, escape } = self;
        // Spark looks for what needs quotes before it trims the end.
        let text = text.trim_start_matches(|c| c <= ' ');
        let value = text.trim_end_matches(|c| c <= ' ');
        if !is_quoted && !text.contains([separator, quote, '\r', '\n']) {
            return out.push_str(value);
        }
        out.push(quote);
        for c in value.chars() {
            out.extend((c == quote || c == escape).then_some(escape));
            out.push(c);
        }
        out.push(quote);
    }
}
