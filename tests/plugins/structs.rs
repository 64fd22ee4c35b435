//! How the fields of a STRUCT argument find those of its parameter.

use serde_json::json;

use super::toolchains::specimen;
use crate::harness::{BINARY, DONE, Outcome, Scratch, UNUSABLE, finish};

/// All of a parcel but its `label_text` and its `type`.
const REST: &str = "'contents', array(named_struct('_2', true, '_1', 'tea')), 'stamps', array()";

fn select(columns: &str) -> Outcome {
    let query = format!("SELECT {columns} FROM input");
    Scratch::new().run(&["--plugin", specimen("rust"), "--sql", &query], "red\n")
}

#[test]
fn fields_are_taken_by_name_in_any_order_and_spelling() {
    let parcel = format!("named_struct('TYPE', value, 'extra', 1, {REST}, 'labelText', 'x')");
    let rows = select(&format!(
        "same_parcel({parcel}) AS p, same_parcel(if(value = 'red', NULL, {parcel})) AS none"
    ));
    let contents = json!([{"_1": "tea", "_2": true}]);
    assert_eq!(
        rows.exits(DONE).rows(),
        [json!({"p": {"label_text": "x", "type": "red", "contents": contents, "stamps": []}})]
    );
}

#[test]
fn fields_are_found_within_maps_and_for_the_jobs_own_functions() {
    let sql = "CREATE FUNCTION f(m MAP<STRING, ARRAY<STRUCT<a_b: INT, ab: INT>>>) RETURN m;
        SELECT f(map(value, array(named_struct('ab', 2, 'c', 3, 'A_B', 1), NULL))) AS m FROM input";
    assert_eq!(
        Scratch::new().run(&["--sql", sql], "k\n").exits(DONE).rows(),
        [json!({"m": {"k": [{"a_b": 1, "ab": 2}, null]}})]
    );
}

#[test]
fn other_names_go_by_position_unless_a_field_would_take_anothers_place() {
    let rows =
        select(&format!("same_parcel(named_struct('a', 'x', 'b', value, {REST})).type AS t"));
    assert_eq!(rows.exits(DONE).rows(), [json!({"t": "red"})]);
    for (fields, words) in [
        ("'type', value, 'label', 'x'", "by position its `type` would be taken for `label_text`"),
        ("'type', value", "has no field `label_text`"),
        ("'type', value, 'label_text', 'x', 'Type', 'y'", "it is unclear which field"),
    ] {
        select(&format!("same_parcel(named_struct({fields}, {REST}))")).exits(UNUSABLE).says(words);
    }
}

#[test]
fn spark_is_given_only_the_calls_that_it_makes_in_the_same_way() {
    let check = |call: &str| {
        let scratch = Scratch::with_job(&format!(
            "CREATE SOURCE s (d DATE, t TIMESTAMP) USING csv OPTIONS (path = 'in');
             CREATE SINK o USING json OPTIONS (path = 'out');
             INSERT INTO o SELECT {call} AS c FROM s"
        ));
        let arguments = ["check", "job.sql", "--master", "local", "--plugin", specimen("rust")];
        finish(scratch.command(BINARY).args(arguments), b"")
    };
    check("same_times(struct(d, t))").exits(DONE);
    for (call, words) in [
        ("same_times(struct(t AS _2, d AS _1))", "a STRUCT that `same_times` takes by name"),
        ("negate(1.5)", "`negate`, a plugin's function with DECIMAL or MAP"),
        ("negate_all(map('a', 1))", "`negate_all`, a plugin's function with DECIMAL or MAP"),
    ] {
        check(call).exits(UNUSABLE).says(words).says("not supported with --master");
    }
}
