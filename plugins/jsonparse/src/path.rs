//! Follows a path such as `a.b[0]` into a document.

use std::borrow::Cow;

use crate::Error;
use crate::document::Container;
use crate::value::{Child, Kind, Value};

#[inline(never)]
pub fn follow<'a>(
    mut at: Container<'a, '_>,
    mut path: &str,
) -> Result<Option<Cow<'a, str>>, Error> {
    loop {
        let Some((value, within, rest)) = step(at, path)? else { return Ok(None) };
        if rest.is_empty() {
            return Ok(value.text(at.json));
        } else if !matches!(value.kind, Kind::Object | Kind::Array) {
            return Ok(None);
        }
        (at, path) = (at.enter(value, within), rest.strip_prefix('.').unwrap_or(rest));
        if let Some(value) = at.member(path) {
            return Ok(value.text(at.json));
        }
    }
}

/// A child, all that is within it, and the rest of a path.
type Step<'index, 'path> = (Value, &'index [Child], &'path str);

/// To the child that `path` starts with.
///
/// The longest key wins, so that keys with dots can be reached. Of equal keys the last one wins.
#[inline(always)]
fn step<'i, 'p>(from: Container<'_, 'i>, path: &'p str) -> Result<Option<Step<'i, 'p>>, Error> {
    let (subscript, mut best, mut index) = (subscript(path), None::<Step>, 0);
    from.each_child(
        #[inline(always)]
        |Child { key, value, .. }, within| {
            let rest = match key.kind {
                Kind::PlainString => {
                    (path.split_at_checked(key.end - key.start)).and_then(|(head, rest)| {
                        (is_rest(rest) && key.is(from.json, head)).then_some(rest)
                    })
                }
                Kind::Null => subscript.and_then(|(at, rest)| (at == index).then_some(rest)),
                _ => key.text(from.json).and_then(|text| path.strip_prefix(&*text)),
            };
            index += 1;
            if let Some(rest) = rest
                && is_rest(rest)
                && best.is_none_or(|(.., shortest)| rest.len() <= shortest.len())
            {
                best = Some((value, within, rest));
            }
        },
    )?;
    Ok(best)
}

/// Whether a path can go on like this after a key.
#[inline(always)]
fn is_rest(path: &str) -> bool {
    matches!(path.as_bytes().first(), None | Some(b'.' | b'['))
}

/// Splits a path that starts like `[3]` into the index and the rest.
#[inline(always)]
fn subscript(path: &str) -> Option<(usize, &str)> {
    let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
    Some((index.parse().ok()?, rest))
}
