//! A guest for tests: every type in both directions, and every way to misbehave.

#![cfg(target_family = "wasm")]

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use wasmhost_sdk::{Date, Decimal, Timestamp, udf};

enum Colour {
    Red,
    SeaGreen,
}

struct Numbers {
    tiny: i8,
    byte: u8,
    short: i16,
    word: u16,
    int: i32,
    count: u32,
    long: i64,
    huge: u64,
    float: f32,
    double: f64,
}

struct Parcel<'a> {
    label_text: &'a str,
    r#type: Option<Colour>,
    contents: Vec<Option<(Cow<'a, str>, bool)>>,
    stamps: Vec<Vec<u8>>,
}

#[udf]
fn same_flag(value: bool) -> bool {
    value
}

#[udf]
fn same_numbers(value: Numbers) -> Numbers {
    value
}

#[udf]
fn same_text(value: Option<String>) -> Option<String> {
    value
}

#[udf]
fn same_char(value: char) -> char {
    value
}

#[udf]
fn same_colour(value: Colour) -> Colour {
    value
}

#[udf]
fn same_bytes(value: &[u8]) -> &[u8] {
    value
}

#[udf]
fn same_times(value: (Date, Option<Timestamp>)) -> (Date, Option<Timestamp>) {
    value
}

#[udf]
fn same_matrix(value: Vec<Vec<i16>>) -> Vec<Vec<i16>> {
    value
}

#[udf]
fn same_parcel(value: Option<Parcel<'_>>) -> Option<Parcel<'_>> {
    value
}

#[udf]
fn count_chars(text: &str) -> u32 {
    text.chars().count() as u32
}

#[udf]
fn nth_char(text: &str, place: u8, fallback: Option<char>) -> Result<(char, Vec<bool>), String> {
    let found = text.chars().nth(place.into()).or(fallback);
    let found = found.ok_or_else(|| format!("\"{text}\" has no character {place}"))?;
    Ok((found, text.chars().map(|character| character == found).collect()))
}

#[udf]
fn twice(n: u64) -> u64 {
    n.wrapping_mul(2)
}

#[udf]
fn negate(amount: Decimal) -> Decimal {
    Decimal { unscaled: -amount.unscaled }
}

#[udf]
fn negate_all(balances: BTreeMap<&str, Option<Decimal>>) -> HashMap<&str, Option<Decimal>> {
    balances.into_iter().map(|(name, amount)| (name, amount.map(negate))).collect()
}

#[udf]
fn repeat(text: &str, times: u32) -> String {
    text.repeat(times as usize)
}

#[udf]
fn setting(name: &str) -> Option<String> {
    wasmhost_sdk::setting(name)
}

/// How often this instance has been asked.
#[udf]
fn calls() -> u32 {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    CALLS.fetch_add(1, Ordering::Relaxed) + 1
}

/// Does as it is told, and then returns the order.
#[udf]
fn obey(order: &str) -> Cow<'_, str> {
    if let Some(path) = order.strip_prefix("read ") {
        let content = wasmhost_sdk::read_file(path).unwrap_or_else(|cause| panic!("{cause}"));
        return String::from_utf8_lossy(&content).into_owned().into();
    }
    match order {
        "panic" => panic!("told to"),
        "spin" => while black_box(true) {},
        "recurse" => _ = descend(),
        "hoard" => drop(black_box(vec![1_u8; 1 << 30])),
        "leak" => drop(black_box(vec![1_u8; 1 << 20].leak())),
        "chatter" => (0..1000).for_each(|line| wasmhost_sdk::log(&format!("line {line}"))),
        _ => {}
    }
    order.into()
}

fn descend() -> u8 {
    let frame = black_box([1; 1024]);
    if black_box(true) { descend() + black_box(&frame)[0] } else { 0 }
}

#[udf]
mod joined {
    pub fn step(state: Option<String>, part: &str) -> Result<String, &'static str> {
        if part == "bad" { Err("a bad part") } else { Ok(state.unwrap_or_default() + part) }
    }

    pub fn merge(earlier: String, later: &str) -> String {
        earlier + later
    }

    pub fn finish(state: &str) -> &str {
        state
    }
}

#[udf]
mod running {
    pub fn scan(sum: Option<u64>, n: u64) -> (Option<u64>, u64) {
        let sum = sum.unwrap_or(0).wrapping_add(n);
        ((n != 0).then_some(sum), sum)
    }
}
