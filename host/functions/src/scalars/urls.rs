//! Functions on URLs. As in Java, parts are given as they were written, and nothing is mended.

use std::net::Ipv4Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::conversions::or_null;
use crate::Bound;
use crate::builtins::{Builtin, builtins};
use crate::expr::Expr;
use crate::per_row::{Fallible, per_row};

pub const ALL: &[Builtin] = builtins! {
    /// Its `PROTOCOL`, `AUTHORITY`, `USERINFO`, `HOST`, `PATH`, `QUERY`, `FILE` or `REF`; or with a
    /// key, that value of its `QUERY`.
    "parse_url(url, part[, key])" => Scalar(parse_url);
    /// The same, but NULL for what is not a URL.
    "try_parse_url(url, part[, key])" => Scalar(|args| or_null(args, parse_url));
    /// As a form sends it.
    "url_encode(text)" => Scalar(|args| per_row(args, |text: &str| {
        utf8_percent_encode(text, ESCAPED).to_string().replace(' ', "+")
    }));
    /// What a form has sent.
    "url_decode(text)" => Scalar(|args| per_row(args, decode));
    /// The same, but NULL for a stray `%`.
    "try_url_decode(text)" => Scalar(|args| per_row(args, |text: &str| decode(text).ok()));
};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b' ').remove(b'*').remove(b'-').remove(b'_').remove(b'.');

fn has_stray_percent(text: &str) -> bool {
    let is_code = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    !text.split('%').skip(1).all(is_code)
}

fn decode(text: &str) -> Fallible<String> {
    if has_stray_percent(text) {
        return Err(format!("'{text:.80}' has a stray `%`"));
    }
    Ok(percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into())
}

fn parse_url(arguments: Vec<Expr>) -> Bound {
    if arguments.len() < 3 {
        return per_row(arguments, part);
    }
    per_row(arguments, |url: &str, wanted: &str, key: &str| -> Fallible<Option<String>> {
        let query = if wanted == "QUERY" { part(url, wanted)? } else { None };
        let value = |pair: &str| Some(pair.strip_prefix(key)?.strip_prefix('=')?.to_owned());
        Ok(query.and_then(|query| query.split('&').find_map(value)))
    })
}

fn part(url: &str, wanted: &str) -> Fallible<Option<String>> {
    let (rest, fragment) = cut(url, '#');
    let scheme = rest.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '?']));
    let (scheme, file) = scheme.map_or((None, rest), |(scheme, rest)| (Some(scheme), rest));
    let (authority, file) = match file.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
        None => ("", file),
    };
    // One such as `mailto:` has no parts after its scheme.
    let is_opaque = scheme.is_some_and(|scheme| !url[scheme.len()..].starts_with(":/"));
    let (path, query) = cut(file, '?');

    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
            && !["", "//"].contains(&&rest[scheme.len() + 1..])
    };
    if url.contains(|c: char| c.is_whitespace() || c.is_control() || "\"<>\\^`{|}".contains(c))
        || has_stray_percent(url)
        || !scheme.is_none_or(is_scheme)
        || !is_opaque && path.contains(['[', ']'])
        || fragment.is_some_and(|fragment| fragment.contains('#'))
    {
        return Err(format!("'{url:.80}' is not a URL"));
    }
    let (user, server) = authority.split_once('@').map_or((None, authority), |(a, b)| (Some(a), b));
    let part = match wanted {
        "PROTOCOL" => scheme,
        "REF" => fragment,
        _ if is_opaque => None,
        "AUTHORITY" => Some(authority).filter(|authority| !authority.is_empty()),
        "USERINFO" => host(server).and(user),
        "HOST" => host(server),
        "PATH" => Some(path),
        "QUERY" => query,
        "FILE" => Some(file),
        _ => None,
    };
    Ok(part.map(String::from))
}

fn cut(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// The host of `host:port`, if it is an address or a name by RFC 2396.
fn host(server: &str) -> Option<&str> {
    let has_port = |(_, port): &(&str, &str)| port.bytes().all(|c| c.is_ascii_digit());
    let host = server.rsplit_once(':').filter(has_port).map_or(server, |(host, _)| host);
    let is_label = |label: &str| {
        label.trim_matches('-') == label
            && !label.is_empty()
            && label.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')
    };
    let name = host.strip_suffix('.').unwrap_or(host);
    let is_name = name.split('.').all(is_label)
        && name
            .rsplit_once('.')
            .is_none_or(|(_, last)| last.starts_with(|c: char| c.is_ascii_alphabetic()));
    let is_address =
        host.parse::<Ipv4Addr>().is_ok() || host.starts_with('[') && host.ends_with(']');
    (is_name || is_address).then_some(host)
}
