use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wasmhost_core::Failures;

use super::*;
use crate::syntax::types::data_type;

const EVERYTHING: &str = r#"{"type": "record", "name": "a.R", "fields": [
    {"name": "u", "type": ["null", "int", "string", {"type": "enum", "name": "E", "symbols": ["x", "y"]}]},
    {"name": "l", "type": {"type": "array", "items": ["boolean", "null"]}},
    {"name": "m", "type": {"type": "map", "values": "a.E"}},
    {"name": "d", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}},
    {"name": "t", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "f", "type": {"type": "fixed", "name": "F", "size": 1}}]}"#;

fn read(schema: &Schema, datums: &[&[u8]], to: &DataType) -> (ArrayRef, Vec<(usize, String)>) {
    let mut failures = Failures::default();
    let datums: Vec<_> =
        failures.map(datums.iter().copied().map(Some), |mut it| Ok(schema.take(&mut it)?));
    (Reading::new(schema, None).column(&datums, to, &mut failures).unwrap(), failures.into_sorted())
}

#[test]
fn a_few_bytes_cannot_claim_much_time_or_memory() {
    let mut endless = Vec::new();
    put_long(i64::MAX, &mut endless);
    let nulls = Schema::parse(r#"{"type": "array", "items": "null"}"#, &[]).unwrap();
    assert!(nulls.whole(&endless).unwrap_err().contains("too many"));

    let own =
        r#"{"type": "record", "name": "R", "fields": [{"name": "r", "type": "R", "default": {}}]}"#;
    let own = Schema::parse(own, &[]).unwrap();
    assert!(own.whole(&[]).unwrap_err().contains("too deeply"));
    assert_eq!(own.root().default_of(&own.root().fields()[0]), None);

    let levels = (1..60).map(|n| {
        let half = |name| format!(r#"{{"name": "{name}", "type": "T{}"}}"#, n - 1);
        format!(r#"{{"type": "record", "name": "T{n}", "fields": [{}, {}]}}"#, half("a"), half("b"))
    });
    let all = Vec::from_iter(
        [r#"{"type": "fixed", "name": "T0", "size": 0}"#.to_owned()].into_iter().chain(levels),
    );
    let vast = Schema::parse(r#""T59""#, &Vec::from_iter(all.iter().map(String::as_str))).unwrap();
    assert!(vast.whole(&[]).is_err() && vast.sql_type(None).is_err());
}

#[test]
fn a_recursive_record_is_read_as_deep_as_it_is_declared() {
    let list = r#"{"type": "record", "name": "L", "fields": [
        {"name": "n", "type": "int"}, {"name": "next", "type": ["null", "L"]}]}"#;
    let to = data_type("N BIGINT, next STRUCT<n: INT, next: STRING>").unwrap();
    let (rows, failures) = read(&Schema::parse(list, &[]).unwrap(), &[&[2, 2, 4, 2, 6, 0]], &to);
    let rest = rows.as_struct().column(1).as_struct().column(1).as_string::<i32>().value(0);
    assert_eq!((rest, failures), (r#"{"n":3,"next":null}"#, Vec::new()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_bytes_fail_alone_or_are_written_back_to_the_same_value(
        datums in prop::collection::vec(prop::collection::vec(prop_oneof![9 => 0..5_u8, 1 => any::<u8>()], 0..24), 1..200),
    ) {
        let schema = Schema::parse(EVERYTHING, &[]).unwrap();
        let (to, datums) = (schema.sql_type(None).unwrap(), Vec::from_iter(datums.iter().map(Vec::as_slice)));
        let (rows, failures) = read(&schema, &datums, &to);
        for (row, datum) in datums.iter().enumerate() {
            let (alone, own) = read(&schema, &[datum], &to);
            prop_assert_eq!(own.is_empty(), failures.iter().all(|(at, _)| *at != row));
            if own.is_empty() {
                prop_assert_eq!(&rows.slice(row, 1), &alone);
                let written = schema.write(&alone, &[], &mut Failures::default()).unwrap();
                prop_assert_eq!(&read(&schema, &[written.value(0)], &to).0, &alone);
            }
        }
    }
}
