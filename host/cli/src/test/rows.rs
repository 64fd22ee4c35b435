//! Rows as the files in `expected/` have them: a JSON object on each line, in any order.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use wasmhost_engine::{Diagnostic, IoContext, Result};

/// Of each kind of difference, so many rows are shown.
const MAX_SHOWN: usize = 20;

/// That of a sink's rows. A bare SELECT's is `select-1.jsonl`.
pub fn file_name(sink: &str) -> String {
    let name = sink.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    format!("{}.jsonl", name.trim_start_matches(['-', '_']).trim_end_matches('-'))
}

/// What a test says of each rejected record. Its position would depend on where the test lies.
pub fn rejections(lines: &[String]) -> Result<Vec<String>> {
    let short = |line: &String| {
        let line: Value = serde_json::from_str(line)?;
        Ok(json!({"source": line["source"], "record": line["record"], "reason": line["reason"]})
            .to_string())
    };
    lines.iter().map(short).collect()
}

/// There are none if there is no file.
pub fn read(path: &Path) -> Result<Vec<String>> {
    let bytes = match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        bytes => bytes.doing("read", path)?,
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let rows = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>();
    let unreadable =
        |cause| Diagnostic::new(format!("{} is not JSON Lines: {cause}", path.display()));
    Ok(rows
        .map(|row| row.map(|row| row.get().into()))
        .collect::<Result<_, _>>()
        .map_err(unreadable)?)
}

/// They are sorted, so that a change to the file shows only what differs.
pub fn write(path: &Path, rows: &[String]) -> Result<()> {
    let mut lines = Vec::from_iter(rows.iter().map(|row| format!("{row}\n")));
    lines.sort();
    fs::write(path, lines.concat()).doing("write", path)
}

/// The `expected` rows that are lacking, each with a minus, and those that are too many, with a plus.
pub fn differences(expected: &[String], given: &[String]) -> Result<Vec<String>> {
    let mut unmatched = BTreeMap::<_, Vec<_>>::new();
    for row in expected {
        unmatched.entry(fingerprint(row)?).or_default().push(row);
    }
    let mut extra = Vec::new();
    for row in given {
        let twins = unmatched.get_mut(&fingerprint(row)?);
        extra.extend(twins.and_then(Vec::pop).is_none().then_some(row));
    }
    let shown = |(sign, mut rows): (char, Vec<&String>)| {
        rows.sort();
        let more = rows
            .len()
            .checked_sub(MAX_SHOWN + 1)
            .map(|more| format!("{sign} and {} more", more + 1));
        Vec::from_iter(rows.iter().take(MAX_SHOWN).map(|row| format!("{sign} {row}")).chain(more))
    };
    Ok([('-', unmatched.into_values().flatten().collect()), ('+', extra)].map(shown).concat())
}

/// The same for all ways to write a row: the order of keys, a NULL that is left out, and `2.0` for `2`.
fn fingerprint(json: &str) -> Result<String> {
    Ok(match json.bytes().next() {
        Some(b'{') => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
            let present = members.into_iter().filter(|(_, value)| value.get() != "null");
            let each =
                present.map(|(key, value)| Ok(format!("{key:?}:{},", fingerprint(value.get())?)));
            format!("{{{}}}", each.collect::<Result<String>>()?)
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json)?;
            let each = items.iter().map(|item| Ok(fingerprint(item.get())? + ","));
            format!("[{}]", each.collect::<Result<String>>()?)
        }
        Some(b'"') => format!("{:?}", serde_json::from_str::<String>(json)?),
        // A DECIMAL has more digits than a DOUBLE would keep.
        _ if json.contains(['e', 'E'])
            && let Ok(number) = json.parse::<f64>() =>
        {
            number.to_string()
        }
        _ if json.contains('.') => json.trim_end_matches('0').trim_end_matches('.').into(),
        _ => json.into(),
    })
}
