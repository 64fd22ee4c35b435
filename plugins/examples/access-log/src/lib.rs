//! The Common and Combined log formats, which Apache and nginx write by default.

use chrono::DateTime;
use wasmhost_sdk::{Timestamp, udf};

/// One line of the log. What the server wrote as `-` is NULL, and its escapes stay as they are.
pub struct Request<'a> {
    pub client: &'a str,
    pub user: Option<&'a str>,
    pub time: Timestamp,
    /// NULL, as is `path`, if the client did not speak HTTP.
    pub method: Option<&'a str>,
    pub path: Option<&'a str>,
    pub status: u16,
    pub bytes: Option<u64>,
    pub referrer: Option<&'a str>,
    pub agent: Option<&'a str>,
}

#[udf]
pub fn parse_access_log(line: &str) -> Result<Request<'_>, &'static str> {
    let (who, rest) = line.split_once(" [").ok_or("no [time]")?;
    let (time, mut rest) = rest.split_once(']').ok_or("no [time]")?;
    let time = DateTime::parse_from_str(time, "%d/%b/%Y:%H:%M:%S %z").map_err(|_| "a bad time")?;
    let request = next_field(&mut rest).and_then(|request| request.split_once(' '));
    let mut who = who.splitn(3, ' ');
    Ok(Request {
        client: who.next().unwrap_or_default(),
        user: who.nth(1).filter(|user| *user != "-"),
        time: Timestamp { micros_since_epoch: time.timestamp_micros() },
        method: request.map(|(method, _)| method),
        path: request.map(|(_, target)| target.rsplit_once(" HTTP/").unwrap_or((target, "")).0),
        status: next_field(&mut rest).and_then(|code| code.parse().ok()).ok_or("no status")?,
        bytes: next_field(&mut rest).map(str::parse).transpose().map_err(|_| "a bad size")?,
        referrer: next_field(&mut rest),
        agent: next_field(&mut rest),
    })
}

/// Takes a word, or all that is between quotes, from the front of `rest`.
fn next_field<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_start();
    let (text, end) = text.strip_prefix('"').map_or((text, ' '), |inside| (inside, '"'));
    let mut is_escaped = false;
    let split = text.split_once(|character| {
        let ends = character == end && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        ends
    });
    let (field, after) = split.unwrap_or((text, ""));
    *rest = after;
    Some(field).filter(|field| !matches!(*field, "" | "-"))
}
