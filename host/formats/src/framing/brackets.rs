//! Finds where JSON values begin and end, by their brackets alone. Whether one is sound is the
//! parser's to say, so a damaged one must end where the next begins.

use std::ops::Range;

use memchr::{memchr2, memchr2_iter, memchr3, memrchr2};

/// Where the first value begins. The items of an array are values too, and the array itself none.
pub fn start_of_value(bytes: &[u8]) -> Option<usize> {
    bytes.iter().position(|byte| !b",[]".contains(byte) && !byte.is_ascii_whitespace())
}

/// The first value, if it has an end.
pub fn first_value(bytes: &[u8]) -> Option<Range<usize>> {
    let start = start_of_value(bytes)?;
    // For each open bracket, from the innermost, whether it is an object's.
    let (mut at, mut depth, mut are_objects) = (start, 0_usize, 0_u128);
    loop {
        match *bytes.get(at)? {
            b'"' => at = end_of_loose_string(bytes, at)?,
            b'{' if at > start
                && (depth == 0 || are_objects & 1 == 1)
                && follows(bytes, start, at) =>
            {
                return Some(start..end_before(bytes, at));
            }
            open @ (b'{' | b'[') => {
                (depth, are_objects) = (depth + 1, are_objects << 1 | u128::from(open == b'{'));
            }
            b'}' | b']' if depth == 1 => return Some(start..at + 1),
            b'}' | b']' if depth > 1 => (depth, are_objects) = (depth - 1, are_objects >> 1),
            b']' | b',' if depth == 0 => return Some(start..at),
            _ => {}
        }
        at += 1;
    }
}

/// The first value, which has no end, if the lines show where the next one begins.
pub fn broken_value(bytes: &[u8]) -> Option<Range<usize>> {
    let start = start_of_value(bytes)?;
    let mut breaks = memchr2_iter(b'\n', b'\r', &bytes[start..]).map(|at| start + at).peekable();
    let (first_line, depth) = (bytes[start..*breaks.peek()?].trim_ascii(), column(bytes, start));
    let is_indented = |at: usize| {
        bytes[at + 1..].iter().take(depth + 1).position(|it| *it != b' ' && *it != b'\t')
    };
    // Without indentation, what is nested within it would look the same.
    if depth == 0 && first_line == b"{" || first_line.ends_with(b"[") {
        return None;
    }
    let next =
        breaks.filter_map(|at| Some(at + 1 + is_indented(at)?)).find(|at| bytes[*at] == b'{');
    Some(start..end_before(bytes, next?))
}

/// The values of `text`, if it has nothing else and none of them is cut short.
pub fn all_values(text: &[u8]) -> Option<Vec<Range<usize>>> {
    let (mut values, mut at) = (Vec::new(), 0);
    while let Some(value) = first_value(&text[at..]) {
        values.push(at + value.start..at + value.end);
        at += value.end;
    }
    start_of_value(&text[at..]).is_none().then_some(values)
}

/// Whether the brace `at`, where no value can stand, begins the value after the one at `start`.
fn follows(bytes: &[u8], start: usize, at: usize) -> bool {
    let before = bytes[..at].trim_ascii_end();
    match memchr2(b'\n', b'\r', &bytes[before.len()..at]) {
        _ if before.ends_with(b":") => false,
        Some(_) => bytes[start] != b'{' || is_indented_by(bytes, start, column(bytes, at)),
        None => before.ends_with(b","),
    }
}

/// Whether there are at least so many bytes before `at` on its line.
fn is_indented_by(bytes: &[u8], at: usize, least: usize) -> bool {
    at >= least && memchr2(b'\n', b'\r', &bytes[at - least..at]).is_none()
}

fn column(bytes: &[u8], at: usize) -> usize {
    at - memrchr2(b'\n', b'\r', &bytes[..at]).map_or(0, |end| end + 1)
}

/// Where a value ends that is followed by the one `at`.
fn end_before(bytes: &[u8], at: usize) -> usize {
    let before = bytes[..at].trim_ascii_end();
    before.strip_suffix(b",").unwrap_or(before).len()
}

/// As [`end_of_string`], but a quote that nothing fitting follows is stray, and a string that is
/// not closed ends with its line.
#[inline]
fn end_of_loose_string(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += 1 + memchr3(b'"', b'\\', b'\n', json.get(at + 1..)?)?;
        match json[at] {
            b'\n' => return Some(at),
            b'\\' => at += 1,
            _ if b",:]}\r\n".contains(json[at + 1..].iter().find(|it| !b" \t".contains(it))?) => {
                return Some(at);
            }
            _ => {}
        }
    }
}

/// Whether some of `json` is within more than `max` brackets.
pub fn nests_deeper(json: &[u8], max: usize) -> bool {
    if json.len() <= max || memchr2_iter(b'{', b'[', json).nth(max).is_none() {
        return false;
    }
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(byte) = json.get(at).filter(|_| depth <= max) {
        match byte {
            b'"' => at = end_of_string(json, at).unwrap_or(json.len()),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    depth > max
}

/// The quote that closes the string which opens `at`.
pub fn end_of_string(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += 1 + memchr2(b'"', b'\\', json.get(at + 1..)?)?;
        if json[at] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

/// Follows the brackets of a JSON value that is too long to be held, a part at a time.
#[derive(Default)]
pub struct Brackets {
    depth: usize,
    is_quoted: bool,
    is_escaped: bool,
}

impl Brackets {
    /// How many bytes of this part are the value's, if it ends here.
    pub fn close(&mut self, part: &[u8]) -> Option<usize> {
        let last = part.iter().position(|byte| {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.is_quoted = !self.is_quoted,
                _ if self.is_quoted => self.is_escaped = *byte == b'\\',
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth <= 1 => return true,
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            false
        });
        last.map(|last| last + 1)
    }
}
