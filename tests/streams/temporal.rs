//! FOR SYSTEM_TIME AS OF.

use serde_json::json;
use wasmhost_state::StateKind;

use super::{OUT, WATERMARK, text, with_text};
use crate::harness::{DONE, Scratch, UNUSABLE, sorted};

/// `b` has the versions of `k`.
fn job(query: &str) -> Scratch {
    let keyed = "CREATE SOURCE b (PRIMARY KEY (k), ";
    with_text(&text(WATERMARK, OUT, query).replace("CREATE SOURCE b (", keyed))
}

#[test]
fn each_row_gets_the_version_of_its_time_however_the_input_is_cut() {
    let scratch = job(
        "SELECT a.id, p.v FROM a LEFT JOIN b FOR SYSTEM_TIME AS OF a.ts AS p ON a.k = p.k AND p.v % 5 > 0",
    );
    let (mut random, mut all) = (fastrand::Rng::with_seed(7), [Vec::new(), Vec::new()]);
    for cut in 0..5 {
        for (source, rows) in ["a", "b"].into_iter().zip(&mut all) {
            let row = |id| (id, random.i32(0..3), id + random.i32(0..9));
            let new = Vec::from_iter(
                (40 * cut..40 * cut + 40).step_by(if source == "a" { 1 } else { 6 }).map(row),
            );
            let lines = new.iter().map(|(id, k, time)| format!("{id},{k},{id},{time}\n"));
            scratch.put(format!("{source}/{cut}.csv"), String::from_iter(lines));
            rows.extend(new);
        }
        scratch.once().exits(DONE);
    }
    assert!(scratch.stored(|kind| kind == StateKind::Versions).len() < 10);
    scratch.once_with(&["--drain"]).exits(DONE);
    let [rows, versions] = &all;
    let joined = |&(id, k, time): &(i32, i32, i32)| {
        let version = versions.iter().filter(|it| it.1 == k && it.2 <= time).max_by_key(|it| it.2);
        version
            .filter(|it| it.0 % 5 > 0)
            .map_or(json!({"id": id}), |it| json!({"id": id, "v": it.0}))
    };
    assert_eq!(sorted(scratch.rows("out")), sorted(rows.iter().map(joined).collect()));
}

#[test]
fn a_database_gives_versions_and_a_delete_ends_its_key() {
    let query = "SELECT a.id, c.v FROM a JOIN c FOR SYSTEM_TIME AS OF a.ts ON a.k = c.id";
    let timed = "ts TIMESTAMP, WATERMARK FOR ts AS ts, PRIMARY KEY";
    let scratch = with_text(&text(WATERMARK, OUT, query).replace("PRIMARY KEY", timed));
    let version = |id: i32, v: i32, second: i32| json!({"op": "u", "after": {"id": id, "v": v, "ts": format!("1970-01-01T00:00:{second}Z")}});
    let events = [
        version(1, 5, 10),
        version(1, 6, 20),
        version(2, 0, 30),
        json!({"op": "d", "before": {"id": 1}}),
    ];
    scratch.put("c/1.json", String::from_iter(events.map(|it| format!("{it}\n"))));
    scratch.put("a/1.csv", "1,1,0,9\n2,1,0,10\n3,1,0,25\n4,1,0,31\n");
    scratch.once_with(&["--drain"]).exits(DONE);
    assert_eq!(scratch.rows("out"), [json!({"id": 2, "v": 5}), json!({"id": 3, "v": 6})]);
}

#[test]
fn what_it_needs_is_named() {
    for (from, cause) in [
        ("a JOIN b FOR SYSTEM_TIME AS OF a.ts ON a.v = b.v", "the whole PRIMARY KEY"),
        ("a JOIN b FOR SYSTEM_TIME AS OF a.id USING (k)", "a column that has a WATERMARK"),
        ("a JOIN c FOR SYSTEM_TIME AS OF a.ts USING (k)", "a PRIMARY KEY and a WATERMARK"),
        ("a FULL JOIN b FOR SYSTEM_TIME AS OF a.ts USING (k)", "full temporal join"),
        ("b FOR SYSTEM_TIME AS OF ts", "must follow JOIN"),
        ("a JOIN b FOR SYSTEM_TIME AS OF", "error"),
    ] {
        job(&format!("SELECT 1 FROM {from}")).once().exits(UNUSABLE).says(cause);
    }
}
