//! A value of Parquet is read as its writer meant it, or not at all. The files in `foreign/` are
//! those of real Spark, DuckDB and pyarrow.

use std::fs;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date64Array, Decimal128Array, Float64Array, Int32Array, Int64Array, ListArray,
    StructArray, Time32SecondArray, TimestampMicrosecondArray, TimestampSecondArray,
};
use arrow::datatypes::{DataType, Float64Type};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::data_type::ByteArrayType;
use serde_json::{Value, json};

use super::parquet::{by_hand, file, source};
use super::{copy_job, copying};
use crate::harness::{DONE, Outcome, SOME_REJECTED, Scratch, repository};

const UNDECLARED: &str = "USING parquet OPTIONS (path = 'in')";

fn foreign(name: &str) -> Vec<u8> {
    fs::read(repository(&format!("tests/files/foreign/{name}.parquet"))).unwrap()
}

fn read(source: &str, bytes: Vec<u8>) -> (Scratch, Outcome) {
    let scratch = copying(source);
    scratch.put("in/a.parquet", bytes);
    let outcome = scratch.once();
    (scratch, outcome)
}

fn rows(source: &str, bytes: Vec<u8>) -> Vec<Value> {
    let (scratch, outcome) = read(source, bytes);
    outcome.exits(DONE);
    scratch.rows("out")
}

fn refuses(source: &str, bytes: Vec<u8>, cause: &str) {
    let (scratch, outcome) = read(source, bytes);
    outcome.exits(SOME_REJECTED).says(cause);
    assert!(scratch.rows("out").is_empty());
}

fn decimals(values: &[i128], precision: u8, scale: i8) -> ArrayRef {
    let values = Decimal128Array::from(values.to_vec());
    Arc::new(values.with_precision_and_scale(precision, scale).unwrap())
}

#[test]
fn old_dates_are_those_that_spark_was_given_in_either_of_its_calendars() {
    let expected = ["0001-01-01", "1000-03-01", "1582-10-04", "1582-10-15", "1900-01-02"].map(
        |d| json!({"d": d, "t": format!("{d}T13:00:00.000Z"), "n": format!("{d}T00:00:00.000Z")}),
    );
    for name in ["corrected", "legacy", "legacy-int96-only", "legacy-micros"] {
        assert_eq!(rows(UNDECLARED, foreign(&format!("spark-{name}"))), expected, "{name}");
    }

    let (scratch, outcome) = read(UNDECLARED, foreign("spark-legacy-oslo"));
    outcome.exits(SOME_REJECTED).says("legacy calendar and the zone Europe/Oslo");
    assert_eq!(scratch.column("out", "t"), ["1900-01-02T12:00:00.000Z"]);
}

#[test]
fn a_time_without_a_zone_has_none_in_parquet_either() {
    let clocks = rows(&source("n TIMESTAMP_NTZ"), foreign("spark-legacy"));
    assert_eq!(clocks[1], json!({"n": "1000-03-01T00:00:00.000"}));

    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s {}; CREATE SINK o USING parquet OPTIONS (path = 'out');
         INSERT INTO o SELECT n, t FROM s",
        source("n TIMESTAMP_NTZ, t TIMESTAMP")
    ));
    scratch.put("in/a.parquet", foreign("spark-corrected"));
    scratch.once().exits(DONE);
    let written = fs::File::open(scratch.path("out").join(&scratch.visible("out")[0])).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(written).unwrap();
    let has_zone =
        |at| matches!(reader.schema().field(at).data_type(), DataType::Timestamp(_, Some(_)));
    assert_eq!([0, 1].map(has_zone), [false, true]);
}

#[test]
fn intervals_durations_and_uuids_are_text() {
    let spark = json!({
        "a": "INTERVAL '-1 02:03:04.5' DAY TO SECOND",
        "b": "INTERVAL '26:03' HOUR TO MINUTE",
        "c": ["INTERVAL '1-2' YEAR TO MONTH"],
        "d": {"1": {"m": "INTERVAL '14' MONTH"}},
    });
    let pyarrow = json!({
        "s": "INTERVAL '0 00:01:30' DAY TO SECOND",
        "ns": ["INTERVAL '-0 00:00:00.000000001' DAY TO SECOND"],
    });
    let duckdb = json!({
        "i": "1 years 2 months 3 days 600 hours 4.5 seconds",
        "t": "24:00:00",
        "u": ["00112233-4455-6677-8899-aabbccddeeff"],
    });
    for (name, row) in
        [("spark-intervals", spark), ("pyarrow-durations", pyarrow), ("duckdb", duckdb)]
    {
        assert_eq!(rows(UNDECLARED, foreign(name)), [row]);
    }
    refuses(&source("s BIGINT"), foreign("pyarrow-durations"), "`s` is an interval or a duration");
    let bytes = rows(&source("u ARRAY<BINARY>"), foreign("duckdb"));
    assert_eq!(bytes, [json!({"u": ["ABEiM0RVZneImaq7zN3u/w=="]})]);
}

#[test]
fn times_that_only_arrows_schema_tells_of_are_not_numbers() {
    let columns: [(_, ArrayRef); 3] = [
        ("at", Arc::new(TimestampSecondArray::from(vec![61]))),
        ("day", Arc::new(Date64Array::from(vec![86_400_000]))),
        ("time", Arc::new(Time32SecondArray::from(vec![61]))),
    ];
    let row = json!({"at": "1970-01-01T00:01:01.000Z", "day": "1970-01-02", "time": "00:01:01"});
    assert_eq!(rows(UNDECLARED, file(columns)), [row]);
}

#[test]
fn an_enum_is_text() {
    let bytes = by_hand("message m { required binary e (ENUM); }", |writer| {
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&["RED".into()], None, None).unwrap();
        column.close().and_then(|()| group.close()).unwrap();
    });
    assert_eq!(rows(UNDECLARED, bytes), [json!({"e": "RED"})]);
}

#[test]
fn a_variant_is_refused_unless_it_is_left_out() {
    for name in ["spark-variant", "duckdb-variant"] {
        refuses(UNDECLARED, foreign(name), "`v` is VARIANT");
        refuses(&source("v STRUCT<value: BINARY>"), foreign(name), "`v` is VARIANT");
        assert_eq!(rows(&source("id INT"), foreign(name)), [json!({"id": 1})]);
    }
}

#[test]
fn names_that_differ_only_in_case_are_refused_unless_they_are_left_out() {
    let one: ArrayRef = Arc::new(Int32Array::from(vec![1]));
    let twins = [("id", one.clone()), ("ID", one.clone()), ("n", one)];
    let nested = file([("s", Arc::new(StructArray::try_from(twins.to_vec()).unwrap()))]);
    refuses(UNDECLARED, file(twins.clone()), "both `id` and `ID`");
    refuses(&source("Id INT"), file(twins.clone()), "both `id` and `ID`");
    refuses(UNDECLARED, nested.clone(), "both `s.id` and `s.ID`");
    assert_eq!(rows(&source("N INT"), file(twins)), [json!({"N": 1})]);
    assert_eq!(rows(&source("s STRUCT<n: INT>"), nested), [json!({"s": {"n": 1}})]);
}

#[test]
fn nanoseconds_are_rejected_unless_they_are_read_as_text() {
    let texts = [
        "1970-01-01 00:00:00.000001",
        "1969-12-31 23:59:59.999999999",
        "1970-01-01 00:00:01.50000001",
    ];
    for name in ["pyarrow-nanos", "pyarrow-int96"] {
        let (scratch, outcome) = read(UNDECLARED, foreign(name));
        outcome.exits(SOME_REJECTED).says("nanoseconds");
        assert_eq!(scratch.column("out", "t"), ["1970-01-01T00:00:00.000001Z"]);
        assert_eq!(rows(&source("t STRING"), foreign(name)), texts.map(|t| json!({"t": t})));
    }
}

/// Columns whose last value alone does not fit a narrow type. With each, that type, what it makes
/// of the others, and a type that holds the last.
fn narrowed() -> Vec<(ArrayRef, &'static str, Value, &'static str)> {
    let doubles = |values: &[f64]| Arc::new(Float64Array::from(values.to_vec())) as ArrayRef;
    let longs = |values: &[i64]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
    let times = Arc::new(TimestampMicrosecondArray::from(vec![Some(0), None, Some(1)]));
    let lists = [0.5, 0.123456789].map(|item| Some([Some(item)]));
    let lists = Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists));
    vec![
        (times, "DATE", json!(["1970-01-01", null]), "TIMESTAMP"),
        (decimals(&[15_000, 49], 5, 4), "DECIMAL(3,2)", json!([1.5]), "DECIMAL(6,4)"),
        (decimals(&[1999, 10_i128.pow(19) + 1], 38, 2), "DOUBLE", json!([19.99]), "STRING"),
        (decimals(&[700, 750], 3, 2), "INT", json!([7]), "DOUBLE"),
        (doubles(&[1.5, f64::NAN, 0.123456789]), "FLOAT", json!([1.5, "NaN"]), "DOUBLE"),
        (doubles(&[-0.0, 1e300]), "FLOAT", json!([-0.0]), "DOUBLE"),
        (doubles(&[0.1, -0.0, 0.125]), "DECIMAL(9,2)", json!([0.1, 0.0]), "DOUBLE"),
        (doubles(&[f64::NAN]), "DECIMAL(9,2)", json!([]), "DOUBLE"),
        (doubles(&[1e18, i64::MAX as f64]), "BIGINT", json!([10_i64.pow(18)]), "DOUBLE"),
        (longs(&[1 << 53, (1 << 53) + 1]), "DOUBLE", json!([2_f64.powi(53)]), "BIGINT"),
        (longs(&[i64::MAX]), "DOUBLE", json!([]), "BIGINT"),
        (longs(&[3, (1 << 24) + 1]), "FLOAT", json!([3.0]), "DOUBLE"),
        (lists, "ARRAY<FLOAT>", json!([[0.5]]), "ARRAY<DOUBLE>"),
    ]
}

#[test]
fn a_value_that_its_column_would_round_is_rejected() {
    for (values, narrow, others, wide) in narrowed() {
        let bytes = file([("v", values)]);
        let (scratch, outcome) = read(&source(&format!("v {narrow}")), bytes.clone());
        outcome.exits(SOME_REJECTED).says("column `v`");
        assert_eq!(json!(scratch.column("out", "v")), others, "{narrow}");
        read(&source(&format!("v {wide}")), bytes).1.exits(DONE);
    }
}

#[test]
fn a_later_file_is_not_narrowed_to_the_columns_of_the_first() {
    let scratch = copying(UNDECLARED);
    scratch.put("in/a.parquet", file([("p", decimals(&[150], 3, 2))]));
    scratch.put("in/b.parquet", file([("p", decimals(&[49, 2500], 4, 4))]));
    scratch.once().exits(SOME_REJECTED).says("b.parquet:1: column `p`: DECIMAL(3,2) would change");
    assert_eq!(scratch.column("out", "p"), [1.5, 0.25]);
}

#[test]
fn a_retry_rounds_no_more_than_the_first_reading() {
    let columns =
        narrowed().into_iter().map(|(it, narrow, _, wide)| (file([("v", it)]), narrow, wide));
    let nanos = (foreign("pyarrow-nanos"), "t TIMESTAMP".into(), "t STRING".into());
    let all =
        columns.map(|(bytes, narrow, wide)| (bytes, format!("v {narrow}"), format!("v {wide}")));
    for (bytes, narrow, wide) in all.chain([nanos]) {
        let (scratch, _) = read(&source(&narrow), bytes.clone());
        scratch.retry(&[]).exits(SOME_REJECTED).says("0 recovered");

        scratch.visible("out").iter().for_each(|file| fs::remove_file(file).unwrap());
        scratch.put("job.sql", copy_job(&source(&wide)));
        scratch.retry(&[]).exits(DONE);
        assert_eq!(scratch.rows("out").last(), rows(&source(&wide), bytes).last(), "{wide}");
    }
}
