//! Files as people save them, and as we write them.

mod damage;
mod headers;
mod values;

use serde_json::{Value, json};

use crate::harness::{DONE, Outcome, SOME_REJECTED, Scratch, sorted};

const CLEAN: &str = "id,name,amount\n1,Zoë,1.5\n2,Ann,2000\n";
const LINES: &str =
    "{\"id\":1,\"name\":\"Zoë\",\"amount\":1.5}\n{\"id\":2,\"name\":\"Ann\",\"amount\":2000}\n";

fn clean_rows() -> [Value; 2] {
    [
        json!({"id": 1, "name": "Zoë", "amount": 1.5}),
        json!({"id": 2, "name": "Ann", "amount": 2000.0}),
    ]
}

fn read(format: &str, options: &str, content: impl AsRef<[u8]>) -> Outcome {
    declared("id INT, name STRING, amount DOUBLE", format, options, content)
}

/// Prints one file, with rejected records going to standard error.
fn declared(columns: &str, format: &str, options: &str, content: impl AsRef<[u8]>) -> Outcome {
    let source =
        format!("CREATE SOURCE s ({columns}) USING {format} OPTIONS (path = 'in', {options})");
    let scratch = Scratch::with_job(&format!("{source}; SELECT * FROM s"));
    scratch.put("in/data", content);
    scratch.run(&["job.sql", "--once"], "")
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| c as u8).collect()
}

#[test]
fn csv_as_people_save_it_gives_the_clean_result() {
    let semicolons = CLEAN.replace(',', ";");
    let forms: [(&str, Vec<u8>); 28] = [
        ("", format!("\u{feff}{CLEAN}").into()),
        ("", utf16(CLEAN)),
        ("", CLEAN.replace('\n', "\r\n").into()),
        ("", CLEAN.replace('\n', "\r").into()),
        ("", CLEAN.trim_end().into()),
        ("", CLEAN.replace(',', "\t").into()),
        ("", CLEAN.replace(',', "|").into()),
        ("", semicolons.clone().into()),
        ("", CLEAN.replace(',', ", ").replace("Ann", "\"Ann\"").into()),
        ("", CLEAN.replace("\n1,", "\n1.0,").into()),
        (
            "",
            format!("sep=;\n{}", semicolons.replace("1.5", "1,5").replace("2000", "2.000,00"))
                .into(),
        ),
        ("", format!("Sales, first \"half\"\n,,\n{}\n,,\n", CLEAN.replace("\n2", "\n\n2")).into()),
        ("", " AMOUNT ,note,Name,id,\n 1.5 ,\"a\nb\",\"Zoë\",1,\n2e3,,Ann, 2,,\n".into()),
        ("header = true", CLEAN.replace("id,name,amount", "no,name,sum").into()),
        ("header = false", CLEAN.replace("id,name,amount\n", "").into()),
        ("header = false", semicolons.replace("id;name;amount\n", "").into()),
        ("header = true, enforceSchema = true", CLEAN.replace("id,name", "name,id").into()),
        ("encoding = 'windows-1252'", latin1(CLEAN)),
        ("locale = 'de-DE'", semicolons.replace("1.5", "1,5").replace("2000", "2.000").into()),
        ("locale = 'en-US'", CLEAN.replace("2000", "\"2,000\"").into()),
        ("", CLEAN.replace("id,name,amount", "\"id\", \"name\", \"amount\"").into()),
        ("encoding = 'UTF-16LE'", utf16(CLEAN)[2..].into()),
        ("", semicolons.replace("2000", "2\u{a0}000,0").into()),
        ("quote = '~'", CLEAN.replace("Ann", "~Ann~").into()),
        ("quote = ''", "id,name,amount,note\n1,Zoë,1.5,\"a\n2,Ann,2000,b\"\n".into()),
        ("multiLine = false", CLEAN.replace("Ann", "\"Ann\"").into()),
        ("multiLine = true", "id,name,amount,note\n1,Zoë,1.5,\"a\nb\"\n2,Ann,2000,\n".into()),
        ("sep = '#'", CLEAN.replace(',', "#").into()),
    ];
    for (options, content) in forms {
        let outcome = read("csv", options, &content);
        assert_eq!(
            outcome.rows(),
            clean_rows(),
            "{}\n{}",
            String::from_utf8_lossy(&content),
            outcome.stderr
        );
        outcome.exits(DONE);
    }
}

#[test]
fn csv_that_could_mean_two_things_names_the_option_that_settles_it() {
    let forms: [(&str, Vec<u8>, &str); 14] = [
        ("", "a,b,c\n1,Zoë,1\nid,name,amount\n2,Ann,2\n".into(), "look like records"),
        ("header = false", "1;Ng, Zoë;1,5\n".into(), "`sep`"),
        ("", "1,Zoë,1\nid,name,amount\n2,Ann,2\n".into(), "skipRows = 1"),
        ("", "id,name,amount\n1,\"a \\\"b\\\"\",1.5\n".into(), "`escape`"),
        ("", utf16(CLEAN)[2..].into(), "`encoding`"),
        ("", latin1("id,näme,amount\n1,Ann,1.5\n"), "`encoding`"),
        ("", "1,Zoë,1.5\n".into(), "header = false"),
        ("", "no,name,sum\n1,Zoë,1.5\n".into(), "header = true"),
        ("header = true", "name,no,sum\nZoë,1,1.5\n".into(), "`name` in another place"),
        ("header = true", "a,b\n1,Zoë\n".into(), "2 columns where 3"),
        ("", "id,name,amount,ID\n1,Zoë,1.5,7\n".into(), "twice"),
        ("", "id;name;amount\n1;Zoë;1.500\n".into(), "`locale`"),
        ("", "id,name,amount\n1,Zoë,\"1,500\"\n".into(), "`locale`"),
        ("", latin1("id,name,amount\n1,Zoë,1.5\n"), "`encoding`"),
    ];
    for (options, content, cause) in forms {
        assert_eq!(read("csv", options, content).exits(SOME_REJECTED).says(cause).stdout, "");
    }
}

#[test]
fn json_as_people_save_it_gives_the_clean_result() {
    let pretty = |value: &Value| serde_json::to_string_pretty(value).unwrap();
    let forms: [Vec<u8>; 6] = [
        format!("\u{feff}{}", LINES.replace('\n', "\r\n\r\n")).into(),
        utf16(LINES),
        pretty(&json!(clean_rows())).into(),
        json!(clean_rows()).to_string().into(),
        clean_rows().iter().map(pretty).collect::<Vec<_>>().join("\n").into(),
        LINES.replace("\"id\":1", "\"x\":[{}],\"ID\":\"1\"").replace('ë', "\\u00eb").into(),
    ];
    for content in forms {
        assert_eq!(read("json", "", content).exits(DONE).rows(), clean_rows());
    }
}

#[test]
fn a_bad_record_costs_only_itself() {
    let json =
        ["{\"id\": 3, \"name\": \"cut", "{\"id\": \"three\"}", "[1]", &"[".repeat(9999), "{} 7"]
            .map(|bad| ("json", LINES, bad.to_owned()));
    let csv = ["3,Cy", "3,Cy,1,surplus", "three,Cy,1"].map(|bad| ("csv", CLEAN, bad.to_owned()));
    for (format, clean, bad) in json.into_iter().chain(csv) {
        let (first, last) = clean.trim_end().rsplit_once('\n').unwrap();
        let outcome = read(format, "", format!("{first}\n{bad}\n{last}\n"))
            .exits(SOME_REJECTED)
            .says("rejected 1 record");
        assert_eq!(outcome.rows(), clean_rows(), "{bad}");
    }
}

#[test]
fn a_file_that_is_cut_short_is_not_taken_for_a_shorter_one() {
    let outcome = read("json", "", json!(clean_rows()).to_string().trim_end_matches(']'))
        .exits(SOME_REJECTED);
    assert_eq!(outcome.says("cut short").rows(), clean_rows());
}

#[test]
fn a_date_is_read_only_if_it_begins_with_its_year() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (day DATE) USING csv OPTIONS (path = 'in'); SELECT * FROM s",
    );
    scratch.put("in/a.csv", "day\n2024-02-29\n2024/2/29\n45351\n2024\n03/04/2024\n");
    let outcome = scratch.once().exits(SOME_REJECTED).says("rejected 3 records");
    assert_eq!(outcome.rows(), vec![json!({"day": "2024-02-29"}); 2]);
}

#[test]
fn nested_json_fills_arrays_and_structs() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (at STRUCT<Lat: DOUBLE, tags: ARRAY<INT>>, raw STRING) USING json OPTIONS (path = 'in');
         SELECT at.lat, explode(at.tags) AS tag, raw FROM s",
    );
    scratch.put("in/a.json", "{\"at\": {\"lat\": 1.5, \"tags\": [7, null]}, \"raw\": {\"a\": 1}}\n{\"at\": {\"tags\": [8, true]}}\n{}\n");
    let rows = scratch.once().exits(SOME_REJECTED).says("field `at`: field `tags`: 'true'").rows();
    assert_eq!(
        rows,
        [
            json!({"lat": 1.5, "tag": 7, "raw": "{\"a\": 1}"}),
            json!({"lat": 1.5, "raw": "{\"a\": 1}"})
        ]
    );
}

#[test]
fn any_value_names_one_folder_inside_the_output_and_reads_back() {
    let source = "CREATE SOURCE s (id INT, name STRING) USING json OPTIONS (path = 'in');";
    let scratch = Scratch::with_job(&format!(
        "{source} CREATE SINK o USING json OPTIONS (path = 'out', partitionBy = 'name'); INSERT INTO o SELECT * FROM s"
    ));
    let names = ["a/b", "../../up", "x=y:50%", "é\0\n", "draft.tmp"].map(str::to_owned);
    // More folders than a sink keeps files open.
    let names = names.into_iter().chain((0..100).map(|n| n.to_string()));
    let rows: Vec<Value> =
        names.map(|name| json!({"id": 1, "name": name})).chain([json!({"id": 1})]).collect();
    scratch.put("in/a.json", json!(rows).to_string());
    scratch.put("in/b.json", json!({"id": 2, "name": "long".repeat(70)}).to_string());
    scratch.once().exits(SOME_REJECTED).says("too long for the name of a folder");
    for folder in
        ["a%2Fb", "..%2F..%2Fup", "x%3Dy%3A50%25", "é%00%0A", "__HIVE_DEFAULT_PARTITION__"]
    {
        assert_eq!(scratch.rows(&format!("out/name={folder}")), [json!({"id": 1})]);
    }
    scratch.put("back.sql", source.replace("'in'", "'out'") + "SELECT * FROM s");
    assert_eq!(sorted(scratch.run(&["back.sql", "--once"], "").exits(DONE).rows()), sorted(rows));
}

#[test]
fn a_row_that_its_partition_cannot_hold_costs_its_own_record() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (k INT, text STRING) USING json OPTIONS (path = 'in');
         CREATE SINK o USING text OPTIONS (path = 'out', partitionBy = 'k');
         INSERT INTO o SELECT * FROM s",
    );
    let rows = [(1, "a"), (2, "b"), (1, "c"), (2, "d\nd"), (2, "e"), (1, "f")];
    scratch
        .put("in/a.json", json!(rows.map(|(k, text)| json!({"k": k, "text": text}))).to_string());
    scratch.once().exits(SOME_REJECTED).says("it has a line break");
    let written = scratch.visible("out").into_iter().map(|file| scratch.read(file));
    assert_eq!(Vec::from_iter(written), ["a\nc\nf\n", "b\ne\n"]);
}

#[test]
fn lines_of_any_length_are_the_same_whatever_ends_them() {
    let lines = Vec::from_iter((0..300).map(|n| "é".repeat(n / 2) + &"x".repeat(n % 2)));
    for end in ["\n", "\r\n", "\r"] {
        let scratch = Scratch::with_job(
            "CREATE SOURCE s USING text OPTIONS (path = 'in');
             CREATE SINK o USING json OPTIONS (path = 'out');
             INSERT INTO o SELECT value, 1 DIV (octet_length(value) - 201) AS n FROM s",
        );
        scratch.put("in/a.txt", lines.join(end) + end);
        scratch.once().exits(SOME_REJECTED);
        assert_eq!(scratch.column("out", "value"), [&lines[..201], &lines[202..]].concat());
        assert_eq!(scratch.column("ckpt/rejected", "record"), lines[201..202]);
        assert_eq!(scratch.column("ckpt/rejected", "position"), ["in/a.txt:202"]);
    }
}

#[test]
fn csv_output_is_quoted_and_holds_no_formula() {
    let scratch = Scratch::new();
    let texts = "a,\"b\"\n=1+1\n-cmd|x\n@SUM(A1)\n-1.5e3\n+47 (22) 555-0100\n@ada\n";
    let arguments =
        ["--to", "out.csv", "--sql", "SELECT value, -1 AS n, NULL AS nothing FROM input"];
    scratch.run(&arguments, texts).exits(DONE).says("escapeFormulas");
    assert_eq!(
        scratch.read(&scratch.visible("out.csv")[0]),
        "value,n,nothing\n\"a,\"\"b\"\"\",-1,\n'=1+1,-1,\n'-cmd|x,-1,\n'@SUM(A1),-1,\n-1.5e3,-1,\n+47 (22) 555-0100,-1,\n@ada,-1,\n"
    );
}
