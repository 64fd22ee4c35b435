//! The scanner is our own, so serde_json is its judge.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::value::RawValue;
use wasmhost_sdk::Parse;

use super::{Cow, Document, Error, Field};

fn jsonparse<'a>(json: &'a str, path: &str) -> Result<Option<Cow<'a, str>>, Error> {
    super::jsonparse(&Document::parse(json, None)?, path)
}

fn json_fields(json: &str) -> Result<Vec<Field<'_>>, Error> {
    super::json_fields(&Document::parse(json, None)?)
}

fn get(json: &str, path: &str) -> Option<String> {
    jsonparse(json, path).unwrap().map(String::from)
}

#[test]
fn strings_give_their_text_and_other_values_their_json_as_written() {
    let json = r#"{"s":"a\n\u00e9\ud83c\udf4e", "n":1.50, "o":{ "x" : [1, true] }, "z":null}"#;
    assert_eq!(get(json, "s").unwrap(), "a\né🍎");
    assert_eq!(get(json, "n").unwrap(), "1.50");
    assert_eq!(get(json, "o").unwrap(), r#"{ "x" : [1, true] }"#);
    assert_eq!(get(json, "o.x[1]").unwrap(), "true");
    for nothing in ["z", "S", "", "o.x[2]", "o.x[a]", "o.x.y", "s.t", "s[0]", "ox"] {
        assert_eq!(get(json, nothing), None, "{nothing}");
    }
}

#[test]
fn the_longest_key_wins_and_then_the_last() {
    assert_eq!(get(r#"{"a.b":1, "a":{"b":2}}"#, "a.b").unwrap(), "1");
    assert_eq!(get(r#"{"a":1, "a":2}"#, "a").unwrap(), "2");
}

#[test]
fn half_a_surrogate_pair_becomes_the_replacement_character() {
    assert_eq!(get(r#"["\ud83cx\udf4e"]"#, "[0]").unwrap(), "\u{fffd}x\u{fffd}");
}

#[test]
fn damage_after_the_value_is_still_an_error() {
    let error = jsonparse(r#"{"NAME":"Plum", "NUM":"2}"#, "NAME").unwrap_err();
    assert_eq!(error.to_string(), "malformed JSON: expected a closing quote at byte 26");
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(jsonparse(&nested(1000), "a"), Ok(None));
    assert_eq!(jsonparse(&nested(1001), "a"), Err(Error::TooDeep));
}

#[test]
fn any_number_of_members_and_keys_of_any_length_are_told_apart() {
    let key = |n: usize| format!("{0}{n}{0}", "k".repeat(n % 12));
    let members: Vec<_> = (0..1500).map(|n| format!(r#""{}":{n}"#, key(n))).collect();
    for count in [1023, 1024, 1500] {
        let json = format!("{{{}}}", members[..count].join(","));
        let document = Document::parse(&json, None).unwrap();
        for n in (0..1500).step_by(7).chain(1020..1030) {
            let found = super::jsonparse(&document, &key(n)).unwrap();
            assert_eq!(found.map(|it| it.parse().unwrap()), (n < count).then_some(n));
        }
    }
}

#[test]
fn only_an_object_has_fields() {
    assert_eq!(json_fields(" {} "), Ok(vec![]));
    assert_eq!(json_fields("[1]"), Err(Error::NotAnObject));
}

const SPACE: &str = "[ \t\r\n]{0,2}";
const KEY: &str = r#""([abé]|\\u0061){1,2}""#;
const STRING: &str =
    r#""([ !#-\[\]-ÿ🍎]|\\["\\/bfnrt]|\\u[0-9a-cA-C]{4}|\\ud83c\\udf4e){0,20}"|"[a-z]{0,140}""#;
const LITERAL: &str = r"true|false|null|-?(0|[1-9][0-9]{0,3})(\.[0-9]{1,3})?([eE][-+]?[0-9])?";

fn spaced(token: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    (pattern(SPACE), token, pattern(SPACE)).prop_map(|(a, token, b)| a + &token + &b)
}

/// Compiled once, where a bare `&str` strategy would be compiled for every value.
fn pattern(regex: &str) -> impl Strategy<Value = String> + use<> {
    prop::string::string_regex(regex).unwrap()
}

fn documents() -> impl Strategy<Value = String> {
    spaced(prop_oneof![pattern(STRING), pattern(LITERAL)]).prop_recursive(3, 24, 4, |value| {
        let member = (spaced(pattern(KEY)), value.clone()).prop_map(|(k, v)| format!("{k}:{v}"));
        spaced(prop_oneof![
            prop::collection::vec(member, 0..5).prop_map(|all| format!("{{{}}}", all.join(","))),
            prop::collection::vec(value, 0..4).prop_map(|all| format!("[{}]", all.join(","))),
        ])
    })
}

/// Every path into `json` with the value there, and some paths that lead nowhere.
fn expectations(json: &RawValue, path: &str, all: &mut Vec<(String, Option<String>)>) {
    let dot = if path.is_empty() { "" } else { "." };
    let members = serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get());
    let items = serde_json::from_str::<Vec<&RawValue>>(json.get()).unwrap_or_default();
    all.push((format!("{path}{dot}missing"), None));
    all.push((format!("{path}[{}]", items.len()), None));
    let members = members.into_iter().flatten().map(|(key, v)| (format!("{path}{dot}{key}"), v));
    let items = items.into_iter().enumerate().map(|(index, v)| (format!("{path}[{index}]"), v));
    for (path, value) in members.chain(items) {
        all.push((path.clone(), to_sql(value)));
        expectations(value, &path, all);
    }
}

fn to_sql(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_path_gives_what_serde_json_finds(json in documents()) {
        let mut all = Vec::new();
        expectations(serde_json::from_str(&json).unwrap(), "", &mut all);
        let too_large_to_index = format!("[{json}{}]", ",0".repeat(1024));
        for (path, expected) in all {
            prop_assert_eq!(&get(&json, &path), &expected, "at {}", path);
            let dot = if path.starts_with('[') { "" } else { "." };
            prop_assert_eq!(get(&too_large_to_index, &format!("[0]{dot}{path}")), expected);
        }
    }

    #[test]
    fn fields_are_those_that_serde_json_finds(json in documents()) {
        let ours = json_fields(&json).ok().map(|fields| {
            let pairs = fields.into_iter().map(|f| (f.name.into(), f.value.map(String::from)));
            pairs.collect::<BTreeMap<String, _>>()
        });
        let theirs = serde_json::from_str::<BTreeMap<String, &RawValue>>(&json)
            .ok()
            .map(|members| members.into_iter().map(|(key, value)| (key, to_sql(value))).collect());
        prop_assert_eq!(ours, theirs);
    }

    #[test]
    fn a_damaged_document_is_refused_exactly_when_serde_json_refuses_it(
        json in documents(),
        insertion in pattern(r#"[\x00\x0b\x0c\x1f\n "\\,:\[\]{}01.eEu+\-é]"#),
    ) {
        for (at, character) in json.char_indices() {
            let (before, from) = json.split_at(at);
            let after = &from[character.len_utf8()..];
            for pieces in [["", ""], ["", after], [&insertion, from], [&insertion, after]] {
                let damaged = before.to_owned() + &pieces.concat();
                let is_json = serde_json::from_str::<&RawValue>(&damaged).is_ok();
                prop_assert_eq!(jsonparse(&damaged, "a").is_ok(), is_json, "{:?}", damaged);
            }
        }
    }
}
