//! Parquet as other programs write it.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
    TimestampNanosecondArray, UInt64Array,
};
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use super::{copy_job, copying};
use crate::harness::{DONE, SOME_REJECTED, Scratch};

pub fn file<const N: usize>(columns: [(&str, ArrayRef); N]) -> Vec<u8> {
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(30_000)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

fn ids(ids: impl IntoIterator<Item = i64>) -> Vec<u8> {
    file([("id", Arc::new(Int64Array::from_iter_values(ids)))])
}

/// A file of this schema, with one row group that `fill` writes.
pub fn by_hand(schema: &str, fill: impl FnOnce(&mut SerializedFileWriter<Vec<u8>>)) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    fill(&mut writer);
    writer.into_inner().unwrap()
}

pub fn source(columns: &str) -> String {
    format!("({columns}) USING parquet OPTIONS (path = 'in')")
}

#[test]
fn from_takes_the_columns_of_the_file_and_its_folders() {
    let scratch = Scratch::new();
    let columns: [(_, ArrayRef); 3] = [
        ("big", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("at", Arc::new(TimestampNanosecondArray::from(vec![-1000]))),
        (
            "name",
            Arc::new(DictionaryArray::new(
                Int32Array::from(vec![0]),
                Arc::new(StringArray::from(vec!["é"])),
            )),
        ),
    ];
    scratch.put("in/day=mon/a.parquet", file(columns));
    let expected =
        json!({"big": u64::MAX, "at": "1969-12-31T23:59:59.999999Z", "name": "é", "day": "mon"});
    assert_eq!(scratch.run(&["--from", "in", "--once"], "").exits(DONE).rows(), [expected]);
}

#[test]
fn sparks_timestamps_reach_the_year_9999() {
    let scratch = copying(&source("at TIMESTAMP"));
    let bytes = by_hand("message m { required int96 at; }", |writer| {
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let julian_day = Int96::from(vec![0, 0, 5_373_484]);
        column.typed::<Int96Type>().write_batch(&[julian_day], None, None).unwrap();
        column.close().and_then(|()| group.close()).unwrap();
    });
    scratch.put("in/a.parquet", bytes);
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "at"), ["9999-12-31T00:00:00.000Z"]);
}

#[test]
fn a_value_that_its_declared_type_would_change_is_rejected_and_can_be_retried() {
    let scratch = copying(&source("N INT, absent STRING"));
    scratch.put(
        "in/a.parquet",
        file([("n", Arc::new(Float64Array::from(vec![7.0, 7.5, -0.0, 3e9])))]),
    );
    scratch.once().exits(SOME_REJECTED).says("a.parquet:2: column `N`: it is not a whole number");
    scratch.put("job.sql", copy_job(&source("N DOUBLE, absent STRING")));
    scratch.retry(&[]).exits(DONE);
    assert_eq!(json!(scratch.column("out", "N")), json!([7, 0, 7.5, 3e9]));
}

#[test]
fn a_file_that_does_not_fit_or_is_not_whole_is_named_and_others_go_on() {
    let (scratch, whole) = (copying(&source("id INT")), ids([1, 2]));
    let deep = format!(
        "message m {{ {} optional int32 id; {} }}",
        "optional group g {".repeat(300),
        "}".repeat(300)
    );
    scratch.put("in/cut.parquet", &whole[..whole.len() - 1]);
    scratch.put("in/deep.parquet", by_hand(&deep, |_| {}));
    scratch.put("in/text.parquet", file([("id", Arc::new(StringArray::from(vec!["3"])))]));
    scratch.put("in/other.parquet", file([("no", Arc::new(Int32Array::from(vec![4])))]));
    scratch.put("in/good.parquet", ids([5]));
    let outcome = scratch.once().exits(SOME_REJECTED).says("cut short").says("maxNestingDepth");
    outcome.says("`id` is STRING").says("it has no `id`").says("4 files");
    scratch.put("in/cut.parquet", &whole);
    scratch.put("in/good.parquet", ids([5]));
    scratch.once().says("3 files");
    scratch.put("in/good.parquet", ids([5, 6]));
    scratch.once().says("onReplace");
    assert_eq!(scratch.column("out", "id"), [5, 1, 2]);
}

#[test]
fn no_damage_to_a_file_stops_the_job() {
    let scratch = copying(&source("id BIGINT, name STRING"));
    let names = StringArray::from(vec![Some("a"), None, Some("b")]);
    let whole =
        file([("id", Arc::new(Int64Array::from(vec![1, 2, 3]))), ("name", Arc::new(names))]);
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x55;
        scratch.put(format!("in/{at}.parquet"), damaged);
    }
    scratch.once().exits(SOME_REJECTED).says("damaged");
}

#[test]
fn a_row_over_the_size_limit_costs_only_itself() {
    let scratch = copying("USING parquet OPTIONS (path = 'in', maxRecordBytes = '1KiB')");
    let texts = StringArray::from(vec!["a".into(), "b".repeat(2000), "c".into()]);
    scratch.put("in/a.parquet", file([("s", Arc::new(texts))]));
    scratch.once().exits(SOME_REJECTED).says("a.parquet:2: it is longer than maxRecordBytes");
    assert_eq!(scratch.column("out", "s"), ["a", "c"]);
}

#[test]
fn a_job_that_stops_within_a_file_goes_on_from_that_row() {
    let scratch = copying(&source("id BIGINT"));
    scratch.put("in/a.parquet", ids(0..400_000));
    let job = scratch.start(&["--threads", "1"]);
    let staged = scratch.path("out/.wasmhost-sink/staged");
    scratch.wait_until("a batch to be under way", || {
        staged.read_dir().is_ok_and(|files| files.count() > 0) || !scratch.visible("out").is_empty()
    });
    assert_eq!(job.stop(), Some(DONE));
    scratch.put("in/b.parquet", ids(400_000..400_010));
    scratch.crash_at("written");
    scratch.once().exits(DONE);
    let found: String = scratch.visible("out").iter().map(|file| scratch.read(file)).collect();
    assert!(found == (0..400_010).map(|id| format!("{{\"id\":{id}}}\n")).collect::<String>());
}

fn selecting(columns: &str) -> String {
    copy_job(&source("id BIGINT, name STRING, small INT")).replace('*', columns)
}

fn named(rows: i64, name: &str) -> Vec<u8> {
    let names = StringArray::from_iter_values((0..rows).map(|id| format!("{name} {id}")));
    file([("id", Arc::new(Int64Array::from_iter_values(0..rows))), ("name", Arc::new(names))])
}

#[test]
fn a_rejected_row_keeps_the_columns_that_no_query_used() {
    let scratch = Scratch::with_job(&selecting("10 DIV ((id + 1) % 23000) AS share"));
    scratch.put("in/a.parquet", named(70_000, "a rather long name of the row with the number"));
    scratch.once().exits(SOME_REJECTED).says("000: division by zero");
    assert_eq!(scratch.rows("out").len(), 69_997);

    scratch.put("job.sql", selecting("right(name, 5) AS name"));
    scratch.retry(&[]).exits(DONE);
    let names = scratch.column("out", "name").into_iter().filter(|name| name.is_string());
    assert_eq!(Vec::from_iter(names), ["22999", "45999", "68999"]);
}

#[test]
fn a_column_that_no_query_uses_is_still_held_to_its_declared_type() {
    let scratch = Scratch::with_job(&selecting("id"));
    let numbers = |all: [i64; 2]| Arc::new(Int64Array::from_iter_values(all));
    scratch.put("in/a.parquet", file([("id", numbers([1, 2])), ("small", numbers([3, 1 << 40]))]));
    scratch.once().exits(SOME_REJECTED).says("a.parquet:2: column `small`");
    assert_eq!(scratch.column("out", "id"), [1]);
}

#[test]
fn a_file_is_known_again_by_all_of_its_first_row_whichever_columns_are_used() {
    let scratch = Scratch::with_job(&selecting("id, name"));
    scratch.put("in/a.parquet", named(1, "old"));
    scratch.once().exits(DONE);
    scratch.put("job.sql", selecting("id"));
    scratch.put("in/a.parquet", named(2, "old"));
    scratch.once().says("onReplace");
    scratch.put("in/a.parquet", named(3, "new"));
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "id"), [0, 0, 1, 2]);
}

#[test]
fn a_table_may_be_parquet() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s USING stdin; CREATE TABLE t USING parquet OPTIONS (path = 'in');
         SELECT id FROM s JOIN t ON id = value",
    );
    scratch.put("in/a.parquet", ids([1, 2]));
    assert_eq!(scratch.run(&["job.sql"], "2\n3\n").exits(DONE).rows(), [json!({"id": 2})]);
}
