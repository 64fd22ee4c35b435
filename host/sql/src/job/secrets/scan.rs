//! Finds what may be secret in a job's text, which need not parse.
//!
//! Among options, only what is plainly harmless is left to be shown: names, signs, and the values
//! of public options. So a secret stays hidden where a quote is missing, and where a stray one has
//! turned strings and words into each other.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};
use wasmhost_core::declaration::secrets::{SECRET_NAMES, is_public};
use wasmhost_functions::syntax::dialect::Spark;
use wasmhost_functions::syntax::tokens::read_tokens;

use crate::job::lines::Lines;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A name or a number.
    Word,
    /// A string, or all that is left where the text stops making tokens.
    Quoted,
    /// Text between `$$` and `$$`.
    Code,
    Comment,
    Sign,
}

struct Lexeme<'a> {
    kind: Kind,
    text: &'a str,
    range: Range<usize>,
}

impl Lexeme<'_> {
    fn is(&self, words: &[&str]) -> bool {
        words.iter().any(|word| word.eq_ignore_ascii_case(self.text))
    }

    fn touches(&self, next: &Self) -> bool {
        self.range.end == next.range.start
    }

    /// Without its quotes, which tell nothing.
    fn inside(&self) -> Range<usize> {
        let Some(quote) = self.text.chars().next().filter(|c| "'\"`".contains(*c)) else {
            return self.range.clone();
        };
        self.range.start + 1..self.range.end - usize::from(self.text[1..].ends_with(quote))
    }

    fn content(&self) -> &str {
        let inside = self.inside();
        &self.text[inside.start - self.range.start..inside.end - self.range.start]
    }

    /// From the end of a match of `pattern` on.
    fn after(&self, pattern: &Option<Regex>) -> Option<Range<usize>> {
        let found = pattern.as_ref()?.find(self.text)?;
        Some(self.range.start + found.end()..self.inside().end)
    }

    /// In the body of a function, the rest of each line that gives a secret's name a string.
    fn secret_strings(&self) -> impl Iterator<Item = Range<usize>> {
        let found = LEAD_IN.iter().flat_map(|pattern| pattern.find_iter(self.text));
        let mut done = 0;
        found.filter_map(move |found| {
            // A line that is hidden already need not be searched again.
            let rest = self.text.get(found.end()..).filter(|_| found.end() >= done)?;
            let line = rest.lines().next()?;
            done = found.end() + line.len();
            line.contains(['\'', '"'])
                .then(|| self.range.start + found.end()..self.range.start + done)
        })
    }
}

const STATEMENTS: &[&str] = &["CREATE", "INSERT", "SELECT", "WITH"];

/// Within a string or a comment, what may be followed by a secret.
static LEAD_IN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(&format!(r#"(?i)\bOPTIONS\s*\(|(?:{SECRET_NAMES})['"`]?(?:\s*[=:]\s*|\s+['"])"#))
        .ok()
});
static SECRET_NAME: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!("(?i)(?:{SECRET_NAMES}|config)$")).ok());

/// The ranges of `text` to hide, in no order.
pub(super) fn hidden(text: &str, lines: &Lines) -> Vec<Range<usize>> {
    let (comments, lexemes) =
        lexemes(text, lines).into_iter().partition::<Vec<_>, _>(|it| it.kind == Kind::Comment);
    let (mut hidden, mut option_lists, mut at) = (Vec::new(), Vec::new(), 0);
    while let Some(lexeme) = lexemes.get(at) {
        let (before, rest) = (&lexemes[..at], &lexemes[at..]);
        at += 1;
        if lexeme.kind == Kind::Code && before.last().is_some_and(|it| it.is(&["AS"])) {
            hidden.extend(lexeme.secret_strings());
            continue;
        }
        let swallowed = lexeme.after(&LEAD_IN);
        let is_plugins =
            lexeme.is(&["PLUGIN"]) && before.last().is_some_and(|it| it.kind == Kind::Word);
        let has_options = match rest {
            [_, next, ..] if is_plugins => next.kind == Kind::Quoted,
            [first, next, ..] if first.is(&["USING"]) => next.kind == Kind::Word,
            [first, next, ..] if first.is(&["OPTIONS"]) => next.is(&["("]),
            // A string that has swallowed the beginning of a list.
            [_, next, ..] => {
                swallowed.is_some() && lexeme.touches(next) && !next.is(&[")", ",", ";"])
            }
            _ => false,
        };
        if has_options {
            // Only a plugin's options follow a string, even if `PLUGIN` is misspelt.
            let follows_file = before.last().is_some_and(|it| it.kind == Kind::Quoted);
            let has_public = !is_plugins && !follows_file;
            let mut list = Options { hidden: &mut hidden, has_public, is_grant: false };
            at += list.scan(&rest[1..], swallowed.is_none());
            let end = lexemes.get(at).map_or(text.len(), |next| next.range.start);
            option_lists.push(lexeme.range.end..end);
        } else if let [.., name, sign] = before
            && sign.is(&["="])
            && lexeme.kind == Kind::Quoted
            && SECRET_NAME.iter().any(|pattern| pattern.is_match(name.content()))
        {
            hidden.push(lexeme.inside());
        }
        hidden.extend(swallowed);
    }
    for comment in comments {
        let list =
            option_lists.get(option_lists.partition_point(|it| it.end < comment.range.start));
        match list.filter(|list| list.start <= comment.range.start) {
            Some(_) => hidden.push(comment.range.start + 2..comment.range.end),
            None => hidden.extend(comment.after(&LEAD_IN)),
        }
    }
    hidden
}

fn lexemes<'a>(text: &'a str, lines: &Lines) -> Vec<Lexeme<'a>> {
    let mut tokens = Vec::new();
    // On an error it keeps the tokens so far.
    let _ = read_tokens(Tokenizer::new(&Spark, text), &mut tokens);
    let (mut lexemes, mut done) = (Vec::new(), 0);
    let mut push = |kind, range: Range<usize>| {
        let text = text[range.clone()].trim_end();
        lexemes.push(Lexeme { kind, text, range: range.start..range.start + text.len() });
    };
    for token in tokens {
        let start = done;
        done = lines.advance(start, token.span);
        let kind = match token.token {
            Token::Whitespace(Whitespace::Space | Whitespace::Tab | Whitespace::Newline) => {
                continue;
            }
            Token::Whitespace(_) => Kind::Comment,
            Token::DollarQuotedString(_) => Kind::Code,
            _ if text[start..done].ends_with(['\'', '"', '`']) => Kind::Quoted,
            Token::Word(_) | Token::Number(..) => Kind::Word,
            _ => Kind::Sign,
        };
        push(kind, start..done);
    }
    if done < text.len() {
        push(Kind::Quoted, done..text.len());
    }
    lexemes
}

/// The rest of a statement that has options.
struct Options<'h> {
    hidden: &'h mut Vec<Range<usize>>,
    /// It is not a plugin's, all of whose settings are secret.
    has_public: bool,
    /// The list at hand is a plugin's `GRANT`, whose values are not.
    is_grant: bool,
}

impl Options<'_> {
    /// Returns how many of `lexemes` belong to it. With `has_head`, they begin ahead of the list.
    fn scan(&mut self, lexemes: &[Lexeme], has_head: bool) -> usize {
        let is_head = |(at, it): &(usize, &Lexeme)| {
            let is_named = *at == 0 || lexemes[at - 1].is(&["SHA256"]);
            let is_quote = it.kind == Kind::Quoted && is_named && it.after(&LEAD_IN).is_none();
            has_head && (it.kind == Kind::Word && !it.is(STATEMENTS) || is_quote)
        };
        let mut at = lexemes.iter().enumerate().take_while(is_head).count();
        while let Some(lexeme) = lexemes.get(at) {
            let (before, rest) = (&lexemes[..at], &lexemes[at..]);
            let previous = before.last();
            let is_glued = previous.is_some_and(|it| it.touches(lexeme) && !it.is(&[";", ")"]));
            let is_value = previous.is_none_or(|it| it.is(&["=", ":"]));
            if lexeme.is(STATEMENTS) && !is_glued && !is_value || ends_statement(before, rest) {
                break;
            } else if lexeme.is(&["("]) {
                self.is_grant = previous.is_some_and(|it| it.is(&["GRANT"]));
                at += 1;
            } else if lexeme.is(&[")", ",", "=", ":", ";"]) || opens_list(rest) && !is_value {
                at += 1;
            } else if lexeme.is(&["SHA256"]) && previous.is_some_and(|it| it.is(&[")"])) {
                at += rest.len().min(2);
            } else if let Some(length) = name_length(rest)
                && !is_value
                && (!is_glued || previous.is_some_and(|it| it.is(&["(", ","])))
            {
                at += length + self.value(&rest[..length], &rest[length..]);
            } else {
                self.hidden.push(lexeme.inside());
                at += 1;
            }
        }
        at
    }

    /// Passes what may be shown of the value of the option `name`, and says how much that is.
    fn value(&mut self, name: &[Lexeme], rest: &[Lexeme]) -> usize {
        let sign = usize::from(rest.first().is_some_and(|it| it.is(&["=", ":"])));
        let is_public = (self.has_public || self.is_grant)
            && is_public(&String::from_iter(name.iter().map(Lexeme::content)));
        let value = match rest.get(sign) {
            Some(value) if value.kind == Kind::Quoted => value,
            _ if is_public => return sign + unquoted_length(&rest[sign..]),
            Some(value) if value.kind == Kind::Word => value,
            _ => return sign,
        };
        let is_variable = (value.content().strip_prefix("${").and_then(|it| it.strip_suffix('}')))
            .is_some_and(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
        let is_whole =
            rest.get(sign + 1).is_some_and(|it| !value.touches(it) || it.is(&[",", ")"]));
        let inside = value.inside();
        if !is_variable && !is_public {
            self.hidden.push(inside);
        } else if !is_whole {
            // Its closing quote may be missing, and then it has swallowed what follows it.
            let swallowed = value.content().find([',', '\n']).map(|at| inside.start + at + 1);
            self.hidden.extend(swallowed.map(|start| start..inside.end));
        }
        self.hidden.extend(value.after(&LEAD_IN));
        sign + 1
    }
}

/// Whether `lexemes` begin with one of a plugin's two lists.
fn opens_list(lexemes: &[Lexeme]) -> bool {
    matches!(lexemes, [word, next, ..] if word.is(&["GRANT", "OPTIONS"]) && next.is(&["("]))
}

/// How many lexemes make a value that lacks its quotes, such as `-1` or `in/orders`.
fn unquoted_length(lexemes: &[Lexeme]) -> usize {
    let is_part = |(at, it): &(usize, &Lexeme)| {
        let is_end = it.kind == Kind::Quoted || it.is(&[",", ")", ";", "="]);
        !is_end && (*at == 0 || lexemes[at - 1].touches(it))
    };
    lexemes.iter().enumerate().take_while(is_part).count()
}

/// A `;` within a secret that lacks its quotes is no end.
fn ends_statement(before: &[Lexeme], rest: &[Lexeme]) -> bool {
    rest[0].is(&[";"]) && before.last().is_some_and(|it| it.is(&[")"]) || before.len() == 1)
}

/// How many lexemes make the option's name that `lexemes` begin with, if they do.
fn name_length(lexemes: &[Lexeme]) -> Option<usize> {
    let is_part = |it: &Lexeme| {
        let is_plain = it.content().chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
        matches!(it.kind, Kind::Word | Kind::Quoted) && is_plain
    };
    let dotted = lexemes
        .chunks(2)
        .take(16)
        .take_while(|it| is_part(&it[0]) && it.last().is_some_and(|it| it.is(&["."])));
    let last = 2 * dotted.count();
    match &lexemes[last..] {
        [part, sign, ..] if is_part(part) && sign.is(&["=", ":"]) => Some(last + 1),
        // As in Spark, the sign may be left out.
        [part, value, end, ..]
            if is_part(part) && matches!(value.kind, Kind::Word | Kind::Quoted) =>
        {
            (!part.touches(value) && end.is(&[",", ")"])).then_some(last + 1)
        }
        [part, ..] if is_public(part.text) => Some(last + 1),
        _ => None,
    }
}
