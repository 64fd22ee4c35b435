//! Functions that take a pattern, which must be a constant.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, ListBuilder, StringBuilder};
use arrow::datatypes::DataType;
use regex::Regex;

use super::constant_text;
use super::strings::text;
use crate::expr::Expr;
use crate::spark::{Bound, Unfit, exactly};

pub(super) fn like(arguments: Vec<Expr>, any_case: bool) -> Bound {
    let [value, pattern] = exactly(arguments)?;
    let fold = move |text: &str| if any_case { text.to_lowercase() } else { text.to_owned() };
    let pattern = fold(constant(&pattern)?);
    let (mut regex, mut rest) = (String::from("(?s)^"), pattern.chars());
    while let Some(c) = rest.next() {
        regex += &match c {
            '%' => ".*".into(),
            '_' => ".".into(),
            '\\' => match rest.next() {
                Some(c @ ('%' | '_' | '\\')) => regex::escape(&c.to_string()),
                _ => return Err(because("a backslash in LIKE must precede `%`, `_` or another")),
            },
            _ => regex::escape(&c.to_string()),
        };
    }
    let regex = compile(&(regex + "$"))?;
    Ok(text(value)?.map(DataType::Boolean, move |texts, _| {
        let matches = |text: &str| regex.is_match(&fold(text));
        Ok(Arc::new(BooleanArray::from_unary(texts.as_string::<i32>(), matches)))
    }))
}

pub(super) fn split(arguments: Vec<Expr>) -> Bound {
    let [value, pattern] = exactly(arguments)?;
    let regex = compile(&from_java(constant(&pattern)?)?)?;
    if regex.is_match("") {
        return Err(because("splitting on a pattern that matches nothing at all is not supported"));
    }
    Ok(text(value)?.map(DataType::new_list(DataType::Utf8, true), move |texts, _| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        for text in texts.as_string::<i32>() {
            lists.append_option(text.map(|text| regex.split(text).map(Some)));
        }
        Ok(Arc::new(lists.finish()))
    }))
}

/// Rewrites what Java's regular expressions mean differently, and refuses what it cannot.
fn from_java(pattern: &str) -> Bound<String> {
    let refuse =
        |part: &str| because(&format!("`{part}` in a regular expression is not supported"));
    let (mut regex, mut rest, mut depth) = (String::new(), pattern.chars(), 0_u32);
    while let Some(c) = rest.next() {
        let ahead = rest.as_str();
        regex += &match c {
            '\\' => match rest.next().ok_or_else(|| refuse("\\"))? {
                'd' => "[0-9]".into(),
                'D' => "[^0-9]".into(),
                's' => "[[:space:]]".into(),
                'S' => "[[:^space:]]".into(),
                'w' => "[[:word:]]".into(),
                'W' => "[[:^word:]]".into(),
                c @ ('n' | 'r' | 't' | 'f' | 'u' | 'x') => format!("\\{c}"),
                c if c.is_ascii_alphanumeric() => return Err(refuse(&format!("\\{c}"))),
                c => regex::escape(&c.to_string()),
            },
            '[' if depth > 0 && ahead.starts_with(':') => return Err(refuse("[:")),
            '[' | ']' => {
                depth = if c == '[' { depth + 1 } else { depth.saturating_sub(1) };
                c.into()
            }
            '-' | '~' if depth > 0 && ahead.starts_with(c) => {
                return Err(refuse(&format!("{c}{c}")));
            }
            _ if depth > 0 => c.into(),
            '.' => r"[^\n\r\x{85}\x{2028}\x{2029}]".into(),
            '$' => return Err(refuse("$")),
            '(' if ahead.starts_with('?') && !ahead.starts_with("?:") => return Err(refuse("(?")),
            '*' | '+' | '?' | '}' if ahead.starts_with('+') => {
                return Err(refuse(&format!("{c}+")));
            }
            _ => c.into(),
        };
    }
    Ok(regex)
}

fn constant(pattern: &Expr) -> Bound<&str> {
    constant_text(pattern).ok_or_else(|| because("the pattern must be a constant string"))
}

fn compile(regex: &str) -> Bound<Regex> {
    Regex::new(regex).map_err(|error| {
        let error = error.to_string();
        let cause = error.rsplit("error: ").next().unwrap_or_default();
        because(&format!("the pattern cannot be used: {cause}"))
    })
}

fn because(reason: &str) -> Unfit {
    Unfit::Because(reason.into())
}
