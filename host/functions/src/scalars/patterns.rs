//! Functions that take a pattern of LIKE, or one of Java's regular expressions.

use std::ops::Range;

use arrow::datatypes::DataType;
use wasmhost_core::lists::{Lists, entries};
use wasmhost_core::types;

use super::maps;
use super::strings::{byte_at, length};
use crate::builtins::{Builtin, builtins};
use crate::expr::{Expr, TimeLimit};
use crate::literal::constant_text;
use crate::per_row::{Compiled, Defaults, Fallible, Texts, collect, per_row, room_for};
use crate::regex::{MAX_PATTERN_BYTES, Regex};
use crate::search::{Match, span};
use crate::{Bound, because};

pub const ALL: &[Builtin] = builtins! {
    /// `text LIKE pattern`: `%` is any text and `_` any character.
    "like(text, pattern)" => Scalar(|args| like(args, false));
    /// The same, in any letter case.
    "ilike(text, pattern)" => Scalar(|args| like(args, true));
    /// `text RLIKE regex`: whether there is a match anywhere.
    "rlike(text, regex)" or "regexp" or "regexp_like" => Scalar(rlike);
    /// A group of the first match: by default the first, and with 0 all of it. Empty if there is
    /// none.
    "regexp_extract(text, regex[, group])" => Scalar(|args| per_row(args.or(2, 1), |text: &str, regex: &Regex, n: i32| {
        regex.search(text).matches().next().map_or(Ok(String::new()), |found| group(&found?, n).map(String::from))
    }));
    /// The same for every match.
    "regexp_extract_all(text, regex[, group])" => Scalar(|args| per_row(args.or(2, 1), extract_all));
    /// The first match, or NULL.
    "regexp_substr(text, regex)" => Scalar(|args| per_row(args, |text: &str, regex: &Regex| {
        let part = |span: Range<usize>| (!span.is_empty()).then(|| text[span].to_owned());
        regex.search(text).spans().next().map(|found| found.map(part))
    }));
    /// The position of the first match, or 0.
    "regexp_instr(text, regex)" => Scalar(|args| per_row(args, |text: &str, regex: &Regex| -> Fallible<i32> {
        regex.search(text).spans().next().map_or(Ok(0), |span| Ok(length(&text[..span?.start]) + 1))
    }));
    /// How many matches there are.
    "regexp_count(text, regex)" => Scalar(|args| per_row(args, |text: &str, regex: &Regex| {
        regex.search(text).spans().try_fold(0, |count, found| found.map(|_| count + 1))
    }));
    /// With `new` for each match from a position on. `$1` in it is the first group.
    "regexp_replace(text, regex, new[, position])" => Scalar(|args| per_row(args.or(3, 1), replace));
    /// The parts between matches, or at most `limit` of them.
    "split(text, regex[, limit])" => Scalar(|args| per_row(args.or(2, -1), split));
    /// The map of pairs such as `a:1,b:2`. The two separators are regular expressions.
    "str_to_map(text[, between[, within]])" => Scalar(str_to_map);
};

/// A pattern of LIKE whose escape is the backslash.
struct Like(regex::Regex);

impl Compiled for Like {
    fn compile(pattern: &str) -> Fallible<Self> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(TOO_LONG.into());
        }
        // Without an anchor, the search can skip to a part of the pattern.
        let inner = pattern.trim_start_matches('%');
        let mut regex = String::from(if inner.len() < pattern.len() { "(?s)" } else { "(?s)^" });
        let (mut rest, mut end) = (inner.chars(), "$");
        while let Some(c) = rest.next() {
            regex += &match c {
                '%' if rest.as_str().is_empty() => {
                    end = "";
                    break;
                }
                '%' => ".*".into(),
                '_' => ".".into(),
                '\\' => regex::escape(
                    &rest.next().filter(|c| "%_\\".contains(*c)).ok_or(STRAY_ESCAPE)?.to_string(),
                ),
                _ => regex::escape(&c.to_string()),
            };
        }
        regex::Regex::new(&(regex + end)).map(Self).map_err(|_| TOO_LONG.into())
    }
}

const TOO_LONG: &str = "the pattern is too long";
const STRAY_ESCAPE: &str = "in LIKE, an escape must precede `%`, `_` or another";

/// Takes the text, the pattern, and perhaps the character of ESCAPE.
pub(super) fn like(mut arguments: Vec<Expr>, any_case: bool) -> Bound {
    if let [_, pattern, escape] = arguments.as_mut_slice() {
        let escape = constant_text(escape).and_then(|escape| escape.parse().ok());
        let escape = escape.ok_or_else(|| because("ESCAPE takes one character"))?;
        *pattern = per_row(vec![pattern.clone()], move |it: &str| with_backslashes(it, escape))?;
        arguments.pop();
    }
    if any_case {
        let lower = |argument| per_row(vec![argument], str::to_lowercase);
        arguments = arguments.into_iter().map(lower).collect::<Bound<_>>()?;
    }
    per_row(arguments, |text: &str, pattern: &Like| pattern.0.is_match(text))
}

fn with_backslashes(pattern: &str, escape: char) -> Fallible<String> {
    let (mut out, mut rest) = (String::new(), pattern.chars());
    while let Some(first) = rest.next() {
        let escaped = || rest.next().filter(|c| ['%', '_', escape].contains(c)).ok_or(STRAY_ESCAPE);
        let c = (first == escape).then(escaped).unwrap_or(Ok(first))?;
        out.extend((c == '\\' || first == escape && "%_".contains(c)).then_some('\\'));
        out.push(c);
    }
    Ok(out)
}

pub(super) fn rlike(arguments: Vec<Expr>) -> Bound {
    per_row(arguments, |text: &str, regex: &Regex| regex.search(text).is_match())
}

fn group<'t>(found: &Match<'t>, number: i32) -> Fallible<&'t str> {
    match usize::try_from(number).ok().filter(|number| *number < found.len()) {
        Some(number) => Ok(found.get(number).map_or("", |group| group.text)),
        None => Err(format!("the regular expression has no group {number}")),
    }
}

fn extract_all(text: &str, regex: &Regex, number: i32) -> Fallible<Texts> {
    let mut parts = Texts::with_capacity(0);
    for found in regex.search(text).matches() {
        parts.push(group(&found?, number)?)?;
    }
    Ok(parts)
}

fn replace(whole: &str, regex: &Regex, new: &str, position: i32) -> Fallible<String> {
    if position < 1 {
        return Err("the position must be at least 1".into());
    }
    let (kept, text) = whole.split_at(byte_at(whole, position as usize - 1));
    let (mut out, mut done) = (kept.to_owned(), 0);
    let search = regex.search(text);
    if position > 1 && text.is_empty() {
        return Ok(out);
    } else if new.contains(['$', '\\']) {
        for found in search.matches() {
            let found = found?;
            out += &text[std::mem::replace(&mut done, span(&found).end)..span(&found).start];
            expand(new, regex, &found, &mut out)?;
        }
    } else {
        for span in search.spans() {
            let span = span?;
            out.extend([&text[std::mem::replace(&mut done, span.end)..span.start], new]);
            room_for(out.len())?;
        }
    }
    Ok(out + &text[done..])
}

/// Appends `new`, with the groups that it names. A backslash makes the next character plain.
fn expand(mut new: &str, regex: &Regex, found: &Match, out: &mut String) -> Fallible<()> {
    let stray = || String::from("the replacement has a stray `$` or backslash");
    while let Some(at) = new.find(['$', '\\']) {
        *out += &new[..at];
        let rest = &new[at + 1..];
        let (part, used) = if new[at..].starts_with('\\') {
            let plain = &rest[..rest.chars().next().ok_or_else(stray)?.len_utf8()];
            (plain, plain.len())
        } else if let Some((name, _)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'))
        {
            if !regex.has_group(name) {
                return Err(format!("the regular expression has no group `{name:.80}`"));
            }
            (found.name(name).map_or("", |group| group.text), name.len() + 2)
        } else {
            // It takes as many digits as make the number of a group, and at least one.
            let digits = rest.bytes().take(4).take_while(u8::is_ascii_digit).count();
            let numbers =
                (1..=digits).rev().filter_map(|used| Some((rest[..used].parse().ok()?, used)));
            let mut numbers =
                numbers.filter(|(number, used)| *used == 1 || *number < found.len() as i32);
            let (number, used) = numbers.next().ok_or_else(stray)?;
            (group(found, number)?, used)
        };
        room_for(out.len() + part.len())?;
        *out += part;
        new = &rest[used..];
    }
    *out += new;
    room_for(out.len())
}

fn split(text: &str, regex: &Regex, limit: i32) -> Fallible<Texts> {
    let (mut parts, mut done) = (Texts::with_capacity(text.len()), 0);
    for between in regex.search(text).spans() {
        let between = between?;
        if parts.len() as i32 + 1 == limit || regex.is_empty() && between.end == text.len() {
            break;
        }
        // A match of nothing at the very start makes no part.
        if between.end > 0 {
            parts.push(&text[std::mem::replace(&mut done, between.end)..between.start])?;
        }
    }
    parts.push(&text[done..])?;
    Ok(parts)
}

fn str_to_map(arguments: Vec<Expr>) -> Bound {
    // Each pair gives three strings: its key, its value, and whether it has one.
    let triples = |text: &str, between: &Regex, within: &Regex| -> Fallible<Texts> {
        let (mut all, _limit) = (Texts::with_capacity(text.len()), TimeLimit::start(text.len(), 0));
        for pair in split(text, between, -1)?.iter() {
            let parts = split(pair, within, 2)?;
            let [key, value] = [0, 1].map(|at| parts.iter().nth(at));
            for part in [key, value, value.and(Some("yes"))] {
                all.push(part.unwrap_or_default())?;
            }
        }
        Ok(all)
    };
    let map = types::map(&DataType::Utf8, &DataType::Utf8);
    Ok(per_row(arguments.or(1, ",").or(2, ":"), triples)?.map(map, |triples, failures| {
        let lists = Lists::of(triples)?;
        let (count, text) = (lists.items.len() / 3, |at| super::strings::value(&lists.items, at));
        let keys = collect(count, failures, &mut |pair| Ok(text(pair * 3).map(String::from)))?;
        let values = collect(count, failures, &mut |pair| {
            let has_value = text(pair * 3 + 2) != Some("");
            Ok(if has_value { text(pair * 3 + 1).map(String::from) } else { None })
        })?;
        let rows = lists.rows().map(|items| items.map(|items| items.start / 3..items.end / 3));
        maps::checked(Lists::gather(&entries(keys, values)?, rows)?, failures)
    }))
}
