//! Functions on text. Positions count characters, from 1.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::kernels::comparison;
use arrow::datatypes::DataType;
use wasmhost_core::lists::Lists;
use wasmhost_core::types;

use super::{arrays, at_least, volatile};
use crate::builtins::{Builtin, builtins};
use crate::coercion::coerce;
use crate::compare::{Test, tested};
use crate::expr::{Expr, TimeLimit};
use crate::literal::constant_text;
use crate::per_row::{Defaults, Fallible, collect, per_row, room_for};
use crate::search::find;
use crate::{Bound, Unfit, because, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// Its characters, or the bytes of a BINARY.
    "length(text)" or "char_length" or "character_length" or "len" => Scalar(|args| match is_binary(&args) {
        true => per_row(args, |bytes: &[u8]| bytes.len() as i32),
        false => per_row(args, length),
    });
    /// Its bytes.
    "octet_length(text)" => Scalar(|args| per_row(as_bytes(args)?, |bytes: &[u8]| bytes.len() as i32));
    /// Its bits.
    "bit_length(text)" => Scalar(|args| per_row(as_bytes(args)?, |bytes: &[u8]| (bytes.len() * 8) as i32));
    /// In lower case.
    "lower(text)" or "lcase" => Scalar(|args| per_row(args, str::to_lowercase));
    /// In upper case.
    "upper(text)" or "ucase" => Scalar(|args| per_row(args, str::to_uppercase));
    /// In lower case, with a capital at the start and after each space.
    "initcap(text)" => Scalar(|args| per_row(args, initcap));
    /// Without spaces, or these characters, at either end. `trim(LEADING 'x' FROM text)` works too.
    "trim([characters, ]text)" => Scalar(|args| trim(reversed(args), true, true));
    /// The same, at its start.
    "ltrim([characters, ]text)" => Scalar(|args| trim(reversed(args), true, false));
    /// The same, at its end.
    "rtrim([characters, ]text)" => Scalar(|args| trim(reversed(args), false, true));
    /// `trim`, with the text first.
    "btrim(text[, characters])" => Scalar(|args| trim(args, true, true));
    /// Cut to this length, or filled up to it at its start.
    "lpad(text, length[, filler])" => Scalar(|args| pad(args, true));
    /// Cut to this length, or filled up to it at its end.
    "rpad(text, length[, filler])" => Scalar(|args| pad(args, false));
    /// Its first `n` characters.
    "left(text, n)" => Scalar(|args| per_row(args, |text: &str, n: i32| substring(text, 1, n).to_owned()));
    /// Its last `n` characters.
    "right(text, n)" => Scalar(|args| per_row(args, |text: &str, n: i32| substring(text, -n.max(0), n).to_owned()));
    /// From a position, which counts from 1, or back from the end if it is negative.
    "substring(text, position[, length])" or "substr" => Scalar(|args| match is_binary(&args) {
        true => per_row(args.or(2, i32::MAX), |bytes: &[u8], position: i32, length: i32| {
            let part = part(position, length, || bytes.len());
            bytes[part.start.min(bytes.len())..part.end.min(bytes.len())].to_vec()
        }),
        false => per_row(args.or(2, i32::MAX), |text: &str, position: i32, length: i32| {
            substring(text, position, length).to_owned()
        }),
    });
    /// All before the `n`th delimiter, or if `n` is negative, after the `n`th from the end.
    "substring_index(text, delimiter, n)" => Scalar(|args| per_row(args, substring_index));
    /// The `n`th part, from 1, or back from the end if `n` is negative. Empty if there is none.
    "split_part(text, delimiter, n)" => Scalar(|args| per_row(args, split_part));
    /// The position of `part`, or 0.
    "instr(text, part)" => Scalar(|args| per_row(args, |text: &str, part: &str| locate(part, text, Some(1))));
    /// The same, from `start` on. `position(part IN text)` works too.
    "locate(part, text[, start])" or "position" => Scalar(|args| per_row(args.or(2, 1), locate));
    /// The place of `item` in a list with commas, from 1, or 0.
    "find_in_set(item, list)" => Scalar(|args| per_row(args, |item: &str, list: &str| {
        list.split(',').position(|it| it == item).map_or(0, |place| place as i32 + 1)
    }));
    /// Whether `part` is in it.
    "contains(text, part)" => Scalar(contains);
    /// Whether it starts with `part`.
    "startswith(text, part)" => Scalar(|args| test(comparison::starts_with, args));
    /// Whether it ends with `part`.
    "endswith(text, part)" => Scalar(|args| test(comparison::ends_with, args));
    /// With `new`, or nothing, for each `old`.
    "replace(text, old[, new])" => Scalar(replace);
    /// With each character of `from` replaced by the one at its place in `to`, or dropped.
    "translate(text, from, to)" => Scalar(|args| per_row(args, translate));
    /// With `new` in place of the characters from a position. `PLACING … FROM … FOR …` works too.
    "overlay(text, new, position[, length])" => Scalar(|args| per_row(args.or(3, -1), overlay));
    /// With `X` for capitals, `x` for other letters and `n` for digits, or these. NULL keeps a
    /// kind.
    "mask(text[, upper[, lower[, digit[, other]]]])" => Scalar(mask);
    /// Strings, BINARY values or arrays, end to end. NULL if any is.
    "concat(a, …)" => Scalar(concat);
    /// Strings and arrays of strings, with a separator between them. It passes over NULLs.
    "concat_ws(separator, a, …)" => Scalar(concat_ws);
    /// `n` times over.
    "repeat(text, n)" => Scalar(|args| per_row(args, repeat));
    /// `n` spaces.
    "space(n)" => Scalar(|args| per_row(args, |n: i32| repeat(" ", n)));
    /// A string or an array, backwards.
    "reverse(text)" => Scalar(|args| match exactly(args)? {
        [array @ Expr { data_type: DataType::List(_), .. }] => Ok(arrays::reverse(array)),
        [text] => per_row(vec![text], |text: &str| text.chars().rev().collect::<String>()),
    });
    /// The code of its first character, or 0.
    "ascii(text)" => Scalar(|args| per_row(args, |text: &str| text.chars().next().map_or(0, |c| c as i32)));
    /// The character whose code is `n % 256`.
    "chr(n)" or "char" => Scalar(|args| per_row(args, |n: i64| String::from_iter((n >= 0).then_some(char::from(n as u8)))));
    /// How many characters must be added, dropped or changed to make one of the other.
    "levenshtein(a, b)" => Scalar(|args| per_row(args, |a: &str, b: &str| {
        let steps = a.len().checked_mul(b.len()).filter(|steps| *steps <= 1 << 30);
        steps.map(|_| strsim::levenshtein(a, b) as i32).ok_or("the texts are too long to compare".to_owned())
    }));
    /// A random UUID.
    "uuid()" => Random(|args| exactly(args).map(|[]| {
        volatile().map(DataType::Utf8, |rows, failures| {
            collect(rows.len(), failures, &mut |_| Ok(Some(uuid::Uuid::new_v4().to_string())))
        })
    }));
};

/// Room for so many bytes spares most results any growing.
const USUAL_BYTES: usize = 128;

pub(super) fn text(argument: Expr) -> Bound {
    coerce(argument, &DataType::Utf8)
}

fn texts(arguments: Vec<Expr>) -> Bound<Vec<Expr>> {
    arguments.into_iter().map(text).collect()
}

fn is_binary(arguments: &[Expr]) -> bool {
    arguments.first().is_some_and(|first| first.data_type == DataType::Binary)
}

fn as_bytes(arguments: Vec<Expr>) -> Bound<Vec<Expr>> {
    if is_binary(&arguments) { Ok(arguments) } else { texts(arguments) }
}

fn reversed(mut arguments: Vec<Expr>) -> Vec<Expr> {
    arguments.reverse();
    arguments
}

pub(super) fn length(text: &str) -> i32 {
    text.chars().count() as i32
}

/// Where the character at this place begins, counting from 0. The end if there is none.
pub(super) fn byte_at(text: &str, place: usize) -> usize {
    match text.as_bytes().get(..place) {
        None => text.len(),
        Some(before) if before.is_ascii() => place,
        Some(_) => text.char_indices().nth(place).map_or(text.len(), |(byte, _)| byte),
    }
}

/// The parts of `text` between delimiters. An empty delimiter is nowhere.
fn parts<'a>(text: &'a str, delimiter: &'a str) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = if delimiter.is_empty() { None } else { find(text, delimiter) };
        rest = end.map(|end| &text[end + delimiter.len()..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

/// The places, from 0, that `substring` takes. Position 0 is taken as 1.
fn part(position: i32, length: i32, size: impl Fn() -> usize) -> Range<usize> {
    let start = match i64::from(position) {
        back @ ..0 => size() as i64 + back,
        forward => (forward - 1).max(0),
    };
    start.max(0) as usize..(start + i64::from(length.max(0))).max(0) as usize
}

fn substring(text: &str, position: i32, length: i32) -> &str {
    let part = part(position, length, || text.chars().count());
    let rest = &text[byte_at(text, part.start)..];
    &rest[..byte_at(rest, part.len())]
}

fn initcap(text: &str) -> String {
    let (mut out, mut starts_word) = (String::with_capacity(text.len()), true);
    for c in text.to_lowercase().chars() {
        match c {
            _ if !starts_word => out.push(c),
            // The letters that are two in one have a form with one capital.
            'ǆ' | 'ǉ' | 'ǌ' | 'ǳ' => out.extend(char::from_u32(u32::from(c) - 1)),
            _ => {
                let mut capitals = c.to_uppercase();
                out.extend(
                    capitals.next().into_iter().chain(capitals.flat_map(char::to_lowercase)),
                );
            }
        }
        starts_word = c == ' ';
    }
    out
}

/// Finds characters among some, in a time that does not grow with their number.
enum Alphabet<'a> {
    Short(&'a str),
    Long(HashMap<char, usize>),
}

impl<'a> Alphabet<'a> {
    fn new(characters: &'a str) -> Self {
        if characters.len() <= 256 {
            return Self::Short(characters);
        }
        let mut places = HashMap::new();
        characters.chars().enumerate().for_each(|(at, c)| _ = places.entry(c).or_insert(at));
        Self::Long(places)
    }

    /// The first place of `c`.
    fn place(&self, c: char) -> Option<usize> {
        match self {
            Self::Short(characters) => characters.chars().position(|it| it == c),
            Self::Long(places) => places.get(&c).copied(),
        }
    }
}

fn translate(text: &str, from: &str, to: &str) -> String {
    let (from, to) = (Alphabet::new(from), Vec::from_iter(to.chars()));
    text.chars().filter_map(|c| from.place(c).map_or(Some(c), |at| to.get(at).copied())).collect()
}

fn trim(arguments: Vec<Expr>, start: bool, end: bool) -> Bound {
    per_row(arguments.or(1, " "), move |text: &str, characters: &str| {
        let characters = Alphabet::new(characters);
        let text = text.trim_start_matches(|c| start && characters.place(c).is_some());
        text.trim_end_matches(|c| end && characters.place(c).is_some()).to_owned()
    })
}

fn pad(arguments: Vec<Expr>, before: bool) -> Bound {
    if is_binary(&arguments) {
        return Err(Unfit::Types);
    }
    per_row(arguments.or(2, " "), move |text: &str, size: i32, filler: &str| -> Fallible<String> {
        let (text, missing) =
            (substring(text, 1, size), (size.max(0) - length(text)).max(0) as usize);
        room_for(missing * filler.len() / filler.chars().count().max(1))?;
        let filler: String = filler.chars().cycle().take(missing).collect();
        Ok(if before { filler + text } else { text.to_owned() + &filler })
    })
}

fn substring_index(text: &str, delimiter: &str, n: i32) -> Fallible<String> {
    let (Some(first), Some(last)) = (delimiter.chars().next(), delimiter.chars().next_back())
    else {
        return Ok(String::new());
    };
    // As in Spark, delimiters may overlap, so a long one can be compared at every place.
    let (mut rest, mut part, _limit) = (text, "", TimeLimit::start(text.len(), 0));
    for _ in 0..n.unsigned_abs() {
        TimeLimit::step(delimiter.len()).map_err(|cause| format!("`substring_index` {cause}"))?;
        let found = if n > 0 { find(rest, delimiter) } else { rest.rfind(delimiter) };
        let Some(at) = found else { return Ok(text.into()) };
        (part, rest) = if n > 0 {
            (&text[..text.len() - rest.len() + at], &rest[at + first.len_utf8()..])
        } else {
            let end = at + delimiter.len();
            (&text[end..], &rest[..end - last.len_utf8()])
        };
    }
    Ok(part.into())
}

fn split_part(text: &str, delimiter: &str, n: i32) -> Fallible<String> {
    let parts = || parts(text, delimiter);
    let place = match n {
        0 => return Err("parts count from 1, or back from -1".into()),
        1.. => Some(n as usize - 1),
        _ => parts().count().checked_sub(n.unsigned_abs() as usize),
    };
    Ok(place.and_then(|place| parts().nth(place)).unwrap_or_default().into())
}

fn locate(part: &str, text: &str, start: Option<i32>) -> i32 {
    let Some(start @ 1..) = start else { return 0 };
    let from = if part.is_empty() { 0 } else { byte_at(text, start as usize - 1) };
    find(&text[from..], part).map_or(0, |at| length(&text[..from + at]) + 1)
}

fn test(test: Test, arguments: Vec<Expr>) -> Bound {
    Ok(tested(test, texts(exactly::<2>(arguments)?.into())?))
}

/// Arrow's kernel cannot be stopped, as a lambda must be that searches one text for each item.
fn contains(arguments: Vec<Expr>) -> Bound {
    let pair = texts(exactly::<2>(arguments)?.into())?;
    Ok(Expr::call(pair, DataType::Boolean, |inputs, failures| {
        let ((text, 0), (parts, step)) = (inputs.shared(0), inputs.shared(1)) else {
            return Ok(Arc::new(comparison::contains(&*inputs.datum(0), &*inputs.datum(1))?));
        };
        collect(inputs.rows, failures, &mut |row| {
            Ok(value(text, 0).zip(value(parts, row * step)).map(|(text, part)| text.contains(part)))
        })
    }))
}

pub(super) fn replace(arguments: Vec<Expr>) -> Bound {
    per_row(arguments.or(2, ""), |text: &str, old: &str, new: &str| join(parts(text, old), new))
}

fn overlay(text: &str, new: &str, position: i32, replaced: i32) -> String {
    let replaced = if replaced < 0 { length(new) } else { replaced };
    let after = substring(text, position.wrapping_add(replaced), i32::MAX);
    [substring(text, 1, position.wrapping_sub(1)), new, after].concat()
}

fn mask(arguments: Vec<Expr>) -> Bound {
    let mut arguments = at_least(1, arguments)?;
    let mut masks = [Some('X'), Some('x'), Some('n'), None];
    for (given, mask) in arguments.drain(1..arguments.len().min(5)).zip(&mut masks) {
        *mask = match constant_text(&given) {
            Some(text) if length(text) == 1 => text.chars().next(),
            None if given.data_type.is_null() => None,
            _ => return Err(because("`mask` takes constants of one character, or NULL")),
        };
    }
    let kinds: [fn(char) -> bool; 3] = [char::is_uppercase, char::is_lowercase, char::is_numeric];
    let masked = move |c| masks[kinds.iter().position(|is| is(c)).unwrap_or(3)].unwrap_or(c);
    per_row(arguments, move |text: &str| text.chars().map(masked).collect::<String>())
}

fn repeat(text: &str, n: i32) -> Fallible<String> {
    room_for(text.len() * n.max(0) as usize).map(|()| text.repeat(n.max(0) as usize))
}

/// `parts` with `separator` between them.
pub(super) fn join<'a>(
    parts: impl Iterator<Item = &'a str>,
    separator: &'a str,
) -> Fallible<String> {
    let mut joined = String::with_capacity(USUAL_BYTES);
    for (at, part) in parts.enumerate() {
        let separator = if at == 0 { "" } else { separator };
        room_for(joined.len() + separator.len() + part.len())?;
        joined.extend([separator, part]);
    }
    Ok(joined)
}

pub(super) fn value(texts: &ArrayRef, row: usize) -> Option<&str> {
    texts.is_valid(row).then(|| texts.as_string::<i32>().value(row))
}

pub(super) fn concat(arguments: Vec<Expr>) -> Bound {
    if arguments.iter().any(|argument| argument.data_type.is_nested()) {
        return arrays::concat(arguments);
    }
    if is_binary(&arguments) && arguments.iter().all(|it| it.data_type == DataType::Binary) {
        return Ok(Expr::call(arguments, DataType::Binary, |inputs, failures| {
            let columns = inputs.arrays()?;
            collect(inputs.rows, failures, &mut |row| {
                if columns.iter().any(|column| column.is_null(row)) {
                    return Ok(None);
                }
                let parts =
                    Vec::from_iter(columns.iter().map(|it| it.as_binary::<i32>().value(row)));
                room_for(parts.iter().map(|part| part.len()).sum()).map(|()| Some(parts.concat()))
            })
        }));
    }
    Ok(Expr::call(texts(arguments)?, DataType::Utf8, |inputs, failures| {
        let columns = (0..inputs.values().len()).map(|at| inputs.shared(at));
        let columns = Vec::from_iter(columns.map(|(it, step)| (it.as_string::<i32>(), step)));
        collect(inputs.rows, failures, &mut |row| {
            let is_complete = columns.iter().all(|(texts, step)| texts.is_valid(row * step));
            let parts = columns.iter().map(|(texts, step)| texts.value(row * step));
            is_complete.then(|| join(parts, "")).transpose()
        })
    }))
}

fn concat_ws(arguments: Vec<Expr>) -> Bound {
    let mut parts = at_least(1, arguments)?.into_iter();
    let separator = parts.next().map(text);
    let lists = parts.map(|part| match part.data_type {
        DataType::List(_) => coerce(part, &types::array(&DataType::Utf8)),
        _ => text(part),
    });
    let inputs = separator.into_iter().chain(lists).collect::<Bound<_>>()?;
    Ok(Expr::call(inputs, DataType::Utf8, |inputs, failures| {
        let columns = inputs.arrays()?;
        let as_lists = |column: &ArrayRef| match column.data_type() {
            DataType::List(_) => Lists::of(column),
            _ => {
                let offsets = OffsetBuffer::from_repeated_length(1, column.len());
                Ok(Lists { offsets, items: column.clone(), nulls: None })
            }
        };
        let lists = columns[1..].iter().map(as_lists).collect::<Result<Vec<_>, _>>()?;
        collect(inputs.rows, failures, &mut |row| {
            let parts = lists.iter().flat_map(|list| {
                list.row(row).unwrap_or_default().filter_map(|item| value(&list.items, item))
            });
            value(&columns[0], row).map(|separator| join(parts, separator)).transpose()
        })
    }))
}
