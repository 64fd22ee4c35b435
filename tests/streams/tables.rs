//! Joins by a range, and tables that are joined or grouped among themselves.

use serde_json::json;

use super::{OUT, table, text, with_text};
use crate::harness::{DONE, Scratch, sorted};

fn job(query: &str) -> Scratch {
    with_text(&format!(
        "CREATE TABLE ranges (k INT, low INT, high INT) USING csv OPTIONS (path = 'ranges.csv', header = false);
         CREATE TABLE names (id INT, name STRING, PRIMARY KEY (id)) USING json OPTIONS (path = 'c', format = 'debezium-json');
         {}",
        text("", OUT, query)
    ))
}

#[test]
fn a_range_finds_the_rows_that_a_look_at_each_would() {
    let mut random = fastrand::Rng::with_seed(20);
    let range = |_| {
        let (low, longest) = (random.i32(0..100), if random.bool() { 4 } else { 60 });
        (random.i32(0..3), low, low + random.i32(-1..longest))
    };
    let ranges = Vec::from_iter((0..200).map(range));
    for (on, has_key) in
        [("v >= low AND v < high", false), ("a.k = r.k AND high > v AND low <= v", true)]
    {
        let scratch = job(&format!("SELECT v, low, high FROM a JOIN ranges r ON {on}"));
        let lines = ranges.iter().map(|(k, low, high)| format!("{k},{low},{high}\n"));
        scratch.put("ranges.csv", String::from_iter(lines) + "1,,50\n1,50,\n");
        scratch.put(
            "a/1.csv",
            String::from_iter((-2..170).map(|v| format!("0,1,{v},0\n"))) + "0,1,,0\n",
        );
        let pairs = ranges.iter().filter(|it| !has_key || it.0 == 1);
        let pairs = pairs.flat_map(|&(_, low, high)| {
            (low..high).map(move |v| json!({"v": v, "low": low, "high": high}))
        });
        assert!(table(&scratch) == sorted(pairs.collect()), "{on}");
    }
}

#[test]
fn a_join_of_tables_follows_each_of_them() {
    let scratch = job(
        "SELECT name, n FROM a JOIN (SELECT k, name, count(*) AS n FROM ranges JOIN names ON k = id GROUP BY k, name) USING (k)",
    );
    let name = |name: &str| json!({"op": "u", "after": {"id": 1, "name": name}}).to_string() + "\n";
    scratch.put("ranges.csv", "1,0,0\n");
    scratch.put("c/1.json", name("old"));
    let running = scratch.start(&[]);
    for (cut, (file, content)) in [
        ("a/_folder", String::new()),
        ("c/2.json", name("new")),
        ("ranges.csv", "1,0,0\n1,1,1\n".into()),
    ]
    .into_iter()
    .enumerate()
    {
        scratch.put(file, content);
        scratch.put(format!("a/{cut}.csv"), "0,1,0,0\n");
        scratch.wait_for_rows(cut + 1);
    }
    assert_eq!(running.stop(), Some(DONE));
    assert_eq!(scratch.column("out", "name"), ["old", "new", "new"]);
    assert_eq!(scratch.column("out", "n"), [1, 1, 2]);
}
