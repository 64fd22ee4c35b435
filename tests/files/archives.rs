//! gzip and zstd.

use serde_json::json;

use super::{copy_job, copying, gzip, zstd};
use crate::harness::{DONE, SOME_REJECTED, Scratch, finish};

const IDS: &str = "(id INT) USING csv OPTIONS (path = 'in')";

#[test]
fn an_archive_gives_nothing_until_it_is_whole_and_then_each_record_once() {
    let text: String =
        ["id".into()].into_iter().chain((1..=500).map(|n| format!("\n{n}"))).collect();
    for (name, whole) in [("in/a.csv.gz", gzip(&text)), ("in/a.CSV.ZST", zstd(&text))] {
        let scratch = copying(IDS);
        for length in [3, whole.len() / 2, whole.len() - 1] {
            scratch.put(name, &whole[..length]);
            scratch.once().exits(SOME_REJECTED).says(name).says("cut short");
        }
        assert!(scratch.rows("out").is_empty());
        scratch.put(name, &whole);
        scratch.once().exits(DONE);
        // An upload of it that breaks off does not make it a stranger.
        scratch.put(name, &whole[..whole.len() / 2]);
        scratch.once().exits(SOME_REJECTED);
        scratch.put(name, &whole);
        scratch.once().exits(DONE);
        assert_eq!(scratch.column("out", "id"), (1..=500).collect::<Vec<_>>());
    }
}

#[test]
fn an_archive_with_a_wrong_checksum_gives_no_record() {
    let (scratch, mut damaged) = (copying(IDS), gzip("id\n1\n"));
    let checksum = damaged.len() - 8;
    damaged[checksum] ^= 1;
    scratch.put("in/a.csv.gz", damaged);
    scratch.put("in/b.csv.zst", "id\n2\n");
    scratch.once().exits(SOME_REJECTED).says("not gzip, or is damaged").says("not zstd");
    assert!(scratch.rows("out").is_empty());
}

#[test]
fn an_archive_that_is_not_named_as_one_is_refused_until_the_option_says_so() {
    for (name, packed) in [("gzip", gzip("id\n1\n")), ("zstd", zstd("id\n1\n"))] {
        let (scratch, option) = (copying(IDS), format!("compression = '{name}'"));
        scratch.put("in/data", packed);
        scratch.once().exits(SOME_REJECTED).says(&option);
        scratch.put("job.sql", copy_job(&IDS.replace("'in'", &format!("'in', {option}"))));
        scratch.once().exits(DONE);
        assert_eq!(scratch.column("out", "id"), [1]);
    }
}

#[test]
fn a_bomb_is_refused_and_other_files_go_on() {
    let scratch = copying(IDS);
    scratch.put("in/bomb.csv.zst", zstd(vec![b'\n'; 8 << 20]).repeat(1000));
    scratch.put("in/b.csv", "id\n2\n");
    scratch.once().exits(SOME_REJECTED).says("maxCompressionRatio");
    assert_eq!(scratch.column("out", "id"), [2]);
}

#[test]
fn to_and_from_go_by_the_names() {
    let scratch = Scratch::new();
    for (to, begins) in [
        ("a.csv.gz", &b"\x1f\x8b"[..]),
        ("a.tsv.zst", b"\x28\xb5\x2f\xfd"),
        ("a.parquet", b"PAR1"),
        ("a.txt", b"one, two\n"),
    ] {
        scratch.run(&["--to", to], "one, two\n").exits(DONE);
        assert!(std::fs::read(&scratch.visible(to)[0]).unwrap().starts_with(begins), "{to}");
        let back = scratch.run(&["--from", to, "--once"], "").exits(DONE);
        assert_eq!(back.rows(), [json!({"value": "one, two"})]);
    }
}

#[test]
fn a_complete_table_is_one_file_when_its_compression_changes() {
    let job = |compression: &str| {
        format!(
            "CREATE SOURCE s {IDS};
             CREATE SINK o USING json OPTIONS (path = 'out', compression = '{compression}');
             INSERT INTO o SELECT count(*) AS n FROM s"
        )
    };
    let scratch = Scratch::with_job(&job("gzip"));
    scratch.put("in/a.csv", "id\n1\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.visible("out"), [scratch.path("out/part-00000.json.gz")]);
    scratch.put("job.sql", job("none"));
    scratch.put("in/b.csv", "id\n2\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.rows("out"), [json!({"n": 2})]);
}

#[test]
fn far_more_partitions_than_files_may_be_open_are_written_in_every_format() {
    for sink in ["parquet OPTIONS (", "json OPTIONS (compression = 'zstd',", "csv OPTIONS ("] {
        let scratch = Scratch::with_job(&format!(
            "CREATE SOURCE s {IDS};
             CREATE SINK o USING {sink} path = 'out', partitionBy = 'k');
             INSERT INTO o SELECT id, id % 300 AS k FROM s"
        ));
        // Each file is a chunk, so every partition is come back to.
        for (name, ids) in [("in/a.csv", 0..300), ("in/b.csv", 300..600)] {
            scratch.put(name, ids.fold("id\n".to_owned(), |text, id| text + &format!("{id}\n")));
        }
        let script = r#"ulimit -n 64 && exec "$0" run job.sql --once"#;
        finish(scratch.command("sh").args(["-c", script, crate::harness::BINARY]), b"").exits(DONE);
        scratch.put(
            "back.sql",
            format!(
                "CREATE SOURCE s (id INT, k INT) USING {} OPTIONS (path = 'out');
                 SELECT count(*) AS n, sum(id) AS total FROM s WHERE k = id % 300",
                sink.split(' ').next().unwrap()
            ),
        );
        let back = scratch.run(&["back.sql", "--once"], "").exits(DONE);
        assert_eq!(back.rows(), [json!({"n": 600, "total": 179_700})]);
    }
}
