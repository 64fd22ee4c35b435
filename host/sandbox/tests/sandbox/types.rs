//! What each WIT type means in Arrow, on both paths.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, ListArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Int32Type, TimeUnit};
use wasmhost_sandbox::{Argument, CallError};

use crate::harness::{ALL_PATHS, answers, ints, longs, number_of, strings};

fn expect(function: &str, columns: &[ArrayRef], expected: &[&str]) {
    for plugin in &*ALL_PATHS {
        assert_eq!(answers(plugin, function, columns), expected);
    }
}

fn record(fields: &[(&str, DataType)]) -> DataType {
    DataType::Struct(fields.iter().map(|(name, ty)| Field::new(*name, ty.clone(), true)).collect())
}

#[test]
fn each_wit_type_has_its_arrow_type() {
    use DataType::*;
    let plugin = &ALL_PATHS[0];
    let returns = |name| plugin.functions()[number_of(plugin, name)].returns.clone();
    let list = |item| DataType::new_list(item, true);
    let timestamp = Timestamp(TimeUnit::Microsecond, Some("+00:00".into()));
    assert_eq!(returns("same_times"), record(&[("_1", Date32), ("_2", timestamp)]));
    assert_eq!(
        returns("same_parcel"),
        record(&[
            ("label_text", Utf8),
            ("type", Utf8),
            ("contents", list(record(&[("_1", Utf8), ("_2", Boolean)]))),
            ("stamps", list(Binary)),
        ])
    );
    let Struct(numbers) = returns("same_numbers") else { panic!("a record is a struct") };
    assert_eq!(
        Vec::from_iter(numbers.iter().map(|field| field.data_type().clone())),
        [Int32, Int32, Int32, Int32, Int32, Int64, Int64, Int64, Float32, Float64]
    );
}

#[test]
fn null_gives_null_without_a_call_unless_the_parameter_is_an_option() {
    let text = Arc::new(StringArray::from(vec![None, Some("ab"), Some("ab"), Some("ab"), None]));
    let place = Arc::new(Int32Array::from(vec![Some(0), None, Some(1), Some(2), Some(999)]));
    expect(
        "nth_char",
        &[text, place, Arc::new(StringArray::new_null(5))],
        &["NULL", "NULL", "{_1: b, _2: [false, true]}", r#"! "ab" has no character 2"#, "NULL"],
    );
}

#[test]
fn a_number_out_of_range_either_way_fails_its_row() {
    expect(
        "twice",
        &[longs(&[-1, 21, i64::MAX])],
        &[
            "! argument `n`: -1 is out of range for u64",
            "42",
            "! result: 18446744073709551614 is out of range for BIGINT",
        ],
    );
}

#[test]
fn a_string_must_be_one_character_or_a_known_case() {
    expect(
        "same_char",
        &[strings(&["🍎", "ab"])],
        &["🍎", r#"! argument `value`: "ab" is not one character"#],
    );
    expect(
        "same_colour",
        &[strings(&["sea-green", "blue"])],
        &["sea-green", r#"! argument `value`: "blue" is not one of red, sea-green"#],
    );
}

#[test]
fn a_misfit_inside_a_list_fails_the_row_that_holds_it() {
    let inner = [vec![Some(1)], vec![Some(2), None], vec![], vec![Some(40_000)]].map(Some);
    let inner = ListArray::from_iter_primitive::<Int32Type, _, _>(inner);
    let item = Field::new_list_field(DataType::new_list(DataType::Int32, true), true);
    let offsets = OffsetBuffer::from_lengths([1, 0, 1, 2]);
    expect(
        "same_matrix",
        &[Arc::new(ListArray::new(item.into(), offsets, Arc::new(inner), None))],
        &[
            "[[1]]",
            "[]",
            "! argument `value`: holds a NULL where its type has no option",
            "! argument `value`: 40000 is out of range for s16",
        ],
    );
}

#[test]
fn a_long_reason_is_cut_short() {
    let text = "\u{10ffff}".repeat(255);
    let columns = [strings(&[&text]), ints(&[255]), Arc::new(StringArray::new_null(1))];
    for plugin in &*ALL_PATHS {
        let reason = &answers(plugin, "nth_char", &columns)[0];
        assert!(reason.len() < 1100 && reason.ends_with('…'), "{reason}");
    }
}

#[test]
fn a_call_that_contradicts_the_signature_is_the_hosts_error() {
    let plugin = &ALL_PATHS[0];
    let twice = number_of(plugin, "twice");
    for (function, arguments) in [
        (999, vec![]),
        (twice, vec![]),
        (twice, vec![Argument::Column(ints(&[1, 2]))]),
        (twice, vec![Argument::Column(longs(&[1]))]),
        (twice, vec![Argument::Constant(longs(&[1, 2]))]),
    ] {
        let outcome = plugin.instance().call(function, &arguments, 2);
        assert!(matches!(outcome, Err(CallError::Mismatch(_))), "{outcome:?}");
    }
}
