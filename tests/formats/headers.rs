//! Which line of CSV is the header, and which column a name in it means.

use serde_json::{Value, json};

use super::declared;
use crate::harness::{DONE, Outcome, SOME_REJECTED, Scratch, UNUSABLE};

/// Prints one file without declared columns.
fn inferred(content: &str, options: &[&str]) -> Outcome {
    let scratch = Scratch::new();
    scratch.put("a.csv", content);
    let options = options.iter().flat_map(|option| ["--option", option]);
    scratch.run(&Vec::from_iter(["--from", "a.csv", "--once"].into_iter().chain(options)), "")
}

#[test]
fn the_first_line_is_the_header_whatever_separators_the_records_hold() {
    for (content, first) in [
        ("id;price\n1;2,50\n2;3,75\n", json!({"id": "1", "price": "2,50"})),
        ("id;price\n\n1;2,50\n2;3,75\n", json!({"id": "1", "price": "2,50"})),
        ("id,ua\n1,\"a (X; Y; Z)\"\n2,\"b (X; Y; Z)\"\n", json!({"id": "1", "ua": "a (X; Y; Z)"})),
        ("id\ttext\n1\ta, b, c\n2\td, 5, 6\n", json!({"id": "1", "text": "a, b, c"})),
        ("id|tags\n1|a;b\n2|c;d\n", json!({"id": "1", "tags": "a;b"})),
        ("email\na@x\n\"\"\n", json!({"email": "a@x"})),
        ("Full name\nAnn Lee\nBo Ng\n", json!({"Full name": "Ann Lee"})),
        ("#id,name\nx,y\nz,w\n", json!({"#id": "x", "name": "y"})),
        (",name\n0,a\n1,b\n", json!({"_c0": "0", "name": "a"})),
        ("a,b,\nx,y,z\nu,v,w\n", json!({"a": "x", "b": "y", "_c2": "z"})),
        ("a,b,\nx,n/a,z\nu,5,\n", json!({"a": "x", "b": "n/a", "_c2": "z"})),
        ("a,A,b\n1,2,3\n4,5,6\n", json!({"a0": "1", "A1": "2", "b": "3"})),
    ] {
        let outcome = inferred(content, &[]).exits(DONE);
        assert_eq!((outcome.rows().len(), &outcome.rows()[0]), (2, &first), "{content}");
        assert!(!outcome.stderr.contains("skipped"), "{content}");
    }
}

#[test]
fn a_plain_title_is_skipped_and_logged() {
    let notes = "# a note, and more\n".repeat(200);
    for title in [
        "Report\n",
        "Sales, first half\n\n",
        "Sales report,,\n,,\n",
        "sep=,\n",
        "\"Source\",\"Yearly\",\n\n\"Updated\",\"2024-05-02\",\n\n",
        &notes,
    ] {
        let content = format!("{title}id,name,n\n1,Ann,7\n");
        let outcome = inferred(&content, &[]).exits(DONE).says("skipped the title");
        assert_eq!(outcome.rows(), [json!({"id": "1", "name": "Ann", "n": "7"})], "{title}");
        let outcome = declared("id INT, n INT", "csv", "", &content).exits(DONE);
        assert_eq!(outcome.says("skipped the title").rows(), [json!({"id": 1, "n": 7})]);
    }
    assert_eq!(inferred("Sales of 2024\n\nid\n1\n", &[]).exits(DONE).rows(), [json!({"id": "1"})]);
}

#[test]
fn a_line_that_may_be_a_title_is_refused_and_either_advice_works() {
    for content in [
        "tags\na;b\nc;d\n",
        "Sales, 2024\n\nid,n\n1,2\n",
        "Staff list\n\nname\nAnn\n",
        "Sales, March\nid,n\n1,2\n",
        "gene,ctrl\nA1,x,y\nB2,1,2\n",
        "name,qty\nAnn,1\n\nname,qty,n\nx,1,2\ny,1,2\ny,1,2\n",
    ] {
        let refusal = inferred(content, &[]).exits(UNUSABLE).says("skipRows = 0").stderr;
        assert!(refusal.contains(&content[..4]), "{refusal}");
    }
    let rows = |content, option| json!(inferred(content, &[option]).exits(DONE).rows());
    assert_eq!(rows("tags\na;b\nc;d\n", "skipRows=0"), json!([{"tags": "a;b"}, {"tags": "c;d"}]));
    assert_eq!(rows("tags\na;b\nc;d\n", "skipRows=1"), json!([{"a": "c", "b": "d"}]));
    assert_eq!(rows("Sales, 2024\n\nid,n\n1,2\n", "skipRows=2"), json!([{"id": "1", "n": "2"}]));
    inferred("a;price, EUR\n1;2,50\n", &[]).exits(UNUSABLE).says("set `sep`");
    assert_eq!(
        inferred("sep=;\na;b, c\n1;2,50\n", &[]).rows(),
        [json!({"a": "1", "b, c": "2,50"})]
    );
    let untitled = declared("id INT", "csv", "header = true, skipRows = 1", "id\n4\n5\n");
    assert_eq!(untitled.exits(DONE).rows(), [json!({"id": 4}), json!({"id": 5})]);
}

#[test]
fn what_a_sink_writes_of_one_column_reads_back() {
    let scratch = Scratch::new();
    scratch.run(&["--to", "out.csv"], "a;b\nc;d\n\ne|f\n").exits(DONE);
    let back = scratch.run(&["--from", "out.csv", "--once"], "").exits(DONE);
    let values = Vec::from_iter(back.rows().iter().map(|row| row["value"].clone()));
    assert_eq!(json!(values), json!(["a;b", "c;d", null, "e|f"]));
}

#[test]
fn declared_columns_are_found_by_their_words_and_an_older_file_may_lack_one() {
    let rows = |columns, options, content| -> Value {
        json!(declared(columns, "csv", options, content).exits(DONE).rows())
    };
    let words = rows("order_id INT, price DOUBLE", "", "Price,Order-Id,price %\n2.5,1,9\n");
    assert_eq!(words, json!([{"order_id": 1, "price": 2.5}]));
    assert_eq!(rows("a1 INT", "", "a,a\n1,2\n"), json!([{"a1": 2}]));
    let stale = rows("id INT, v INT", "header = true, enforceSchema = true", "id,x,v\n1,2\n");
    assert_eq!(stale, json!([{"id": 1, "v": 2}]));
    assert_eq!(rows("id INT, v INT", "header = true", "id,\n1,2\n"), json!([{"id": 1, "v": 2}]));
    let titled = rows("id INT, v INT", "header = true", "Report,\nno,sum\n1,2\n");
    assert_eq!(titled, json!([{"id": 1, "v": 2}]));
    let commented = rows("a STRING, b INT", "comment = '#'", "a,b\n# m,\"kg\nx,2\n");
    assert_eq!(commented, json!([{"a": "x", "b": 2}]));
    let older = declared("id INT, n INT, v STRING", "csv", "", "v;id\na;1\n").exits(DONE);
    assert_eq!(older.says("has no `n`").rows(), [json!({"id": 1, "v": "a"})]);
}

#[test]
fn only_an_older_file_of_a_table_may_lack_a_column() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s USING stdin;
         CREATE TABLE t (id STRING, name STRING) USING csv OPTIONS (path = 'in');
         SELECT id, name FROM s JOIN t ON value = id",
    );
    scratch.put("in/a.csv", "id\n1\n");
    scratch.run(&["job.sql"], "1\n").exits(UNUSABLE).says("lacks `name`");
    scratch.put("in/b.csv", "id,name\n2,two\n");
    let rows = scratch.run(&["job.sql"], "1\n2\n").exits(DONE).rows();
    assert_eq!(rows, [json!({"id": "1"}), json!({"id": "2", "name": "two"})]);
}

#[test]
fn a_refusal_shows_the_header_and_advises_no_position_that_would_shift_a_column() {
    for (content, advises_position) in [
        ("id,v,colour\n1,a,red\n", true),
        ("v,id,colour\na,1,red\n", false),
        ("id,x,v,colour\n1,0,a,red\n", false),
        ("id,v,v,color\n1,a,b,red\n", false),
        (",v\n0,a\n", false),
    ] {
        let outcome = declared("id INT, v STRING, color STRING", "csv", "", content);
        let log = outcome.exits(SOME_REJECTED).says(content.lines().next().unwrap()).stderr;
        assert_eq!(log.contains("header = true") || log.contains("enforce"), advises_position);
    }
}

#[test]
fn files_that_were_put_end_to_end_give_their_records_alone() {
    let outcome = inferred("id,v\n1,a\n\u{feff}id,v\n2,b\n", &[]).exits(DONE).says("repeat");
    assert_eq!(outcome.rows(), [json!({"id": "1", "v": "a"}), json!({"id": "2", "v": "b"})]);
    inferred("id,v\n1,a\nv,id\nb,2\n", &[]).exits(SOME_REJECTED).says("another header");
    let wider = declared("v STRING, n INT, m INT", "csv", "", "v,n\na,1\nv,n,m\nb,2,3\n");
    assert_eq!(wider.exits(SOME_REJECTED).says("`v,n` or with `v,n,m`").stdout, "");
}

#[test]
fn a_column_that_a_later_file_adds_is_named_once() {
    for extension in ["csv", "parquet"] {
        let scratch = Scratch::new();
        for (name, query) in
            [("a", "1 AS id"), ("k=1/b", "2 AS id, 0 AS fee"), ("c", "3 id, 0 fee")]
        {
            let (to, query) =
                (format!("made/{name}.{extension}"), format!("SELECT {query} FROM input"));
            scratch.run(&["--to", &to, "--sql", &query], "x\n").exits(DONE);
            scratch.put(
                format!("in/{name}.{extension}"),
                std::fs::read(&scratch.visible(&to)[0]).unwrap(),
            );
        }
        let outcome = scratch.run(&["--from", "in", "--once"], "").exits(DONE).says("also has `k`");
        assert_eq!(
            (outcome.rows().len(), outcome.stderr.matches("also has `fee`").count()),
            (3, 1)
        );
    }
}
