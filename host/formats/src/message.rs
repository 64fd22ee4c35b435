//! The records in a message's value: all of it, the items of a JSON array, or its lines.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use memchr::memchr2;
use wasmhost_core::format::Decoder;
use wasmhost_core::{Failures, Result};

use crate::framing::Framing;
use crate::framing::brackets::{first_value, start_of_value};
use crate::layout::Parser;

impl Decoder for Parser {
    fn decode(
        &self,
        values: &[Option<&[u8]>],
        keys: &[Option<&[u8]>],
        columns: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let texts: Vec<_> = failures.map(values.iter().copied(), |value| self.one_record(value));
        match self {
            Self::Debezium(parser) => parser.read(&texts, keys, failures),
            _ => self.read(texts, columns, &[], failures),
        }
    }

    fn split(&self, value: &[u8], max: usize) -> Option<Vec<Range<usize>>> {
        split(self, value, max)
    }
}

fn split(parser: &Parser, value: &[u8], max: usize) -> Option<Vec<Range<usize>>> {
    let text = value.trim_ascii();
    let has_lines = || memchr2(b'\n', b'\r', text).is_some();
    let framing = match parser {
        // An array that is cut short is rejected whole, or nothing might show that items are lost.
        Parser::Json(_) if text.starts_with(b"[") => {
            return text.ends_with(b"]").then(|| values(value, max));
        }
        Parser::Json(json) if has_lines() && first_value(text) != Some(0..text.len()) => {
            json.framing(text, true)?
        }
        Parser::Csv(csv) if has_lines() => Framing::Csv(csv.dialect),
        _ => return None,
    };
    let records = match framing.is_by_line() {
        true => framing.records(value).take(max).collect(),
        false => values(value, max),
    };
    (!records.is_empty()).then_some(records)
}

/// The JSON values in `value`, without the commas and the brackets of arrays between them.
fn values(value: &[u8], max: usize) -> Vec<Range<usize>> {
    let all = Framing::JsonValues { in_array: true }.records(value);
    let trim = |it: Range<usize>| Some(it.start + start_of_value(&value[it.clone()])?..it.end);
    all.filter_map(trim).take(max).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::json;

    fn records(value: &str) -> Vec<&str> {
        let ranges = split(&Parser::Json(json::Parser::default()), value.as_bytes(), usize::MAX);
        ranges.map_or(vec![value], |all| all.into_iter().map(|it| value[it].trim()).collect())
    }

    #[test]
    fn what_is_broken_takes_no_sound_record_with_it_and_makes_none_up() {
        for (value, expected) in [
            (r#" [{"n":1}, {"n":oops}, 3] "#, &[r#"{"n":1}"#, r#"{"n":oops}"#, "3"][..]),
            ("{\"n\":1}\r\n{\"n\":\n\n{\"n\":3}\n", &[r#"{"n":1}"#, r#"{"n":"#, r#"{"n":3}"#]),
            ("[{},{}]\n[]\n[{\"n\":3}]", &["{}", "{}", r#"{"n":3}"#]),
            ("[ ]", &[]),
        ] {
            assert_eq!(records(value), expected);
        }
        for one in ["{\"a\":1,\n\"b\":2}", "[{\"n\":1},", "[\n{\"n\":1}\n", "{\n\"a\":\n{}", ""] {
            assert_eq!(records(one), [one]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn objects_are_found_however_they_are_put_together(
            texts in prop::collection::vec("[\\[\\]{}\",\\\\ é\n]{0,6}", 1..5),
        ) {
            let objects = Vec::from_iter(texts.iter().map(|it| serde_json::json!({ it: [it] })));
            let array = serde_json::Value::from(objects.clone());
            let lines: String = objects.iter().map(|object| format!("{object}\n")).collect();
            let indented: String = objects.iter().map(|object| format!("{object:#}\n")).collect();
            for value in [format!("{array}"), format!("{array:#}"), lines, indented] {
                let found = records(&value).into_iter().map(|it| serde_json::from_str(it).unwrap());
                prop_assert_eq!(&found.collect::<Vec<serde_json::Value>>(), &objects);
            }
        }
    }
}
