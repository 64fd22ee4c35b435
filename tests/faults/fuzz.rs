//! Good jobs and good files, changed at random, are run or refused: none causes a panic or an
//! internal error. This uses the unoptimised binary, which also checks for overflow.

use std::collections::HashMap;
use std::fs;
use std::io::Write;

use fastrand::Rng;
use regex::Regex;

use super::scale;
use crate::harness::{
    BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, files, finish, lines, repository,
};

/// How many cases share one process.
const IN_A_RUN: usize = 200;

const ODD_WORDS: &str = "NULL 0 -1 2147483647 -2147483648 9223372036854775807 -9223372036854775808 \
    1e308 0.0000001 99999999999999999999999999999999999999 '' '%' '(' '🍎' '9999-12-31' '-0001-01-01' \
    X'FF' array() map() double('NaN') ( ) , * . [ ] -> DISTINCT OVER AS";

const ODD_BYTES: [&[u8]; 22] = [
    b"\"",
    b"\n",
    b"\r",
    b",",
    b";",
    b"\\",
    b"{",
    b"}",
    b"[",
    b"]",
    b":",
    b"\0",
    b"\xff",
    b"-",
    b"\xef\xbb\xbf",
    b"\xff\xfe",
    b"\xf0\x9f",
    b"\\ud800",
    b"null",
    b"1e999",
    b"''",
    b"99999999999999999999999999999999999999999",
];

/// Makes a few changes to `parts`, with others that `odd` gives.
fn mutate<T: Clone>(
    mut parts: Vec<T>,
    random: &mut Rng,
    odd: impl Fn(&mut Rng) -> Vec<T>,
) -> Vec<T> {
    for _ in 0..[1, 1, 1, 2, 3, 8][random.usize(..6)] {
        let start = random.usize(..=parts.len());
        let end = parts.len().min(start + [0, 1, 1, 1, 1, 2, 5, 40][random.usize(..8)]);
        let new = match random.u8(..8) {
            0 => Vec::new(),
            1 => [&parts[start..end]; 3].concat(),
            _ => odd(random),
        };
        parts.splice(start..end, new);
    }
    parts
}

fn words(sql: &str) -> Vec<&str> {
    static WORD: std::sync::LazyLock<Regex> =
        std::sync::LazyLock::new(|| Regex::new(r"--.*|'[^']*'|[\w.]+|[<>=!|-]+|\S").unwrap());
    WORD.find_iter(sql).map(|it| it.as_str()).filter(|it| !it.starts_with("--")).collect()
}

fn mutate_sql(corpus: &[Vec<&str>], random: &mut Rng) -> String {
    let odd = |random: &mut Rng| {
        let other = random.choice(corpus).unwrap();
        match random.u8(..3) {
            0 => vec![*random.choice(&Vec::from_iter(ODD_WORDS.split(' '))).unwrap()],
            _ => vec![*random.choice(other).unwrap()],
        }
    };
    mutate(random.choice(corpus).unwrap().clone(), random, odd).join(" ")
}

fn spark_file(name: &str) -> String {
    fs::read_to_string(repository("tests/spark").join(name)).unwrap()
}

#[test]
fn a_changed_query_runs_or_is_refused() {
    let sql = |name| {
        lines(&spark_file(name)).into_iter().map(|it| it["sql"].as_str().unwrap().to_owned())
    };
    let expressions = sql("expressions.jsonl").map(|it| format!("SELECT {it} AS v FROM sample"));
    let queries: Vec<_> = expressions.chain(sql("queries.jsonl")).collect();
    let corpus: Vec<_> = queries.iter().map(|query| words(query)).collect();
    let columns: HashMap<String, String> =
        serde_json::from_str(&spark_file("tables.json")).unwrap();
    let declarations = format!(
        "CREATE SOURCE sample ({}) USING json OPTIONS (path = 'sample.json'); \
         CREATE SOURCE sales ({}) USING csv OPTIONS (path = 'sales.csv'); \
         CREATE TABLE shops ({}) USING csv OPTIONS (path = 'shops.csv');\n",
        columns["sample"], columns["sales"], columns["shops"]
    );
    let scratch = Scratch::new();
    ["sample.json", "sales.csv", "shops.csv"]
        .into_iter()
        .for_each(|name| scratch.put(name, spark_file(name)));

    let (mut ran, rounds) = (0, scale(10, 1000));
    for seed in 0..rounds {
        let random = &mut Rng::with_seed(seed);
        let mut queries: Vec<_> = (0..IN_A_RUN).map(|_| mutate_sql(&corpus, random)).collect();
        // Each attempt takes out those that it has found a mistake in.
        while !queries.is_empty() {
            scratch.put("job.sql", declarations.clone() + &queries.join(";\n"));
            let outcome = scratch.run(&["job.sql", "--once", "--log-format", "json"], "");
            if outcome.status.code() != Some(UNUSABLE) {
                assert!(
                    matches!(outcome.status.code(), Some(DONE | SOME_REJECTED)),
                    "{seed}: {}",
                    outcome.stderr
                );
                ran += queries.len();
                break;
            }
            let wrong: Vec<_> =
                lines(&outcome.stderr).iter().filter_map(|it| it["line"].as_u64()).collect();
            let (mut line, before) = (1, queries.len());
            queries.retain(|_| (line += 1, !wrong.contains(&line)).1);
            assert!(queries.len() < before, "{seed}: {}", outcome.stderr);
        }
    }
    println!("{} queries, of which {ran} ran", rounds as usize * IN_A_RUN);
    assert!(ran > 0);
}

#[test]
fn a_changed_job_is_checked_or_refused() {
    let examples = repository("examples");
    let jobs = files(&examples, |name| !name.starts_with('.')).into_iter();
    let jobs = jobs.filter(|file| file.extension() == Some("sql".as_ref()));
    let jobs: Vec<_> = jobs.map(|file| fs::read_to_string(file).unwrap()).collect();
    let corpus: Vec<_> = jobs.iter().map(|job| words(job)).collect();
    let scratch = Scratch::new();
    ["orders", "clicks", "changes"]
        .into_iter()
        .for_each(|it| scratch.copy(&examples.join(it).join("input"), "input"));
    let rounds = scale(100, 5000);
    for seed in 0..rounds {
        let job = mutate_sql(&corpus, &mut Rng::with_seed(seed));
        scratch.put("job.sql", &job);
        let outcome = finish(scratch.command(BINARY).args(["check", "job.sql"]), b"");
        assert!(
            matches!(outcome.status.code(), Some(DONE | UNUSABLE)),
            "{job}\n{}",
            outcome.stderr
        );
    }
    println!("{rounds} jobs");
}

const COLUMNS: &str =
    "id INT, name STRING, price DECIMAL(8, 2), day DATE, at TIMESTAMP, yes BOOLEAN";
const CSV: &str = "id,name,price,day,at,yes\r\n1,\"a, \"\"b\"\"\nc\",1.50,2024-02-29,2024-02-29 13:45:30,true\r\n2,é🍎,,,,\r\n";
const JSON: &str = r#"{"id":1,"name":"a\u00e9\n","price":1.5e1,"day":"2024-02-29","at":"2024-02-29T13:45:30+01:00","yes":true,"more":{"list":[1,null],"map":{"k":0.5}}}"#;

/// The declaration of each kind of source, the name of its files, and a good one.
fn formats() -> Vec<(String, &'static str, Vec<u8>)> {
    let nested = format!("({COLUMNS}, more STRUCT<list: ARRAY<INT>, map: MAP<STRING, DOUBLE>>)");
    let [csv, json] =
        [format!("({COLUMNS}) USING csv OPTIONS ("), format!("{nested} USING json OPTIONS (")];
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(CSV.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{}", CSV.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let changes = |folder| {
        let recorded =
            fs::read_to_string(repository(&format!("tests/debezium/recorded/{folder}/orders.tsv")));
        let recorded = recorded.unwrap();
        recorded
            .lines()
            .take(4)
            .flat_map(|it| [it.rsplit('\t').next().unwrap(), "\n"])
            .collect::<String>()
    };
    let debezium = "(id INT, total DECIMAL(10, 2), placed TIMESTAMP) USING json \
        OPTIONS (format = 'debezium-json', decimalEncoding = 'base64', timestampUnit = 'microseconds',";

    let maker = Scratch::with_job(&format!(
        "CREATE SOURCE s {json} path = 'in'); CREATE SINK o USING parquet OPTIONS (path = 'out', compression = 'none');
         INSERT INTO o SELECT * FROM s"
    ));
    maker.put("in/a.json", format!("{JSON}\n{JSON}\n"));
    maker.once().exits(DONE);
    vec![
        (csv.clone(), "csv", CSV.into()),
        (
            format!("{csv} locale = 'de-DE', escape = '\\\\', multiLine = false,"),
            "csv",
            CSV.replace(',', ";").into(),
        ),
        (csv.clone(), "tsv", utf16),
        (csv, "csv.gz", gzip.finish().unwrap()),
        (json.clone(), "json", format!("{JSON}\n{JSON}\n").into()),
        (json, "json", format!("[\n{JSON},\n{JSON}]").into()),
        ("USING text OPTIONS (".into(), "txt", CSV.into()),
        (debezium.into(), "json", changes("plain").into()),
        (debezium.into(), "json", changes("with-schema").into()),
        (
            format!("{nested} USING parquet OPTIONS ("),
            "parquet",
            fs::read(&maker.visible("out")[0]).unwrap(),
        ),
    ]
}

#[test]
fn a_changed_file_is_read_or_refused_and_costs_no_other_file() {
    let (formats, rounds) = (formats(), scale(1, 25));
    let odd = |random: &mut Rng| match random.bool() {
        true => vec![random.u8(..)],
        false => random.choice(ODD_BYTES).unwrap().to_vec(),
    };
    for (seed, (source, extension, good)) in
        (0..rounds).flat_map(|it| formats.iter().map(move |of| (it, of)))
    {
        let extra = if source.contains("debezium") { "_change_type, " } else { "" };
        let scratch = Scratch::with_job(&format!(
            "CREATE SOURCE s {source} path = 'in'); SELECT {extra}*, _metadata.file_name AS file FROM s"
        ));
        let random = &mut Rng::with_seed(seed);
        for number in 0..IN_A_RUN {
            scratch.put(format!("in/{number}.{extension}"), mutate(good.clone(), random, odd));
        }
        scratch.put(format!("in/good.{extension}"), good);
        let outcome = scratch.once();
        let story = format!("{source} with seed {seed}: {}", outcome.stderr);
        assert!(matches!(outcome.status.code(), Some(DONE | SOME_REJECTED)), "{story}");
        assert!(
            outcome.rows().iter().any(|row| row["file"] == format!("good.{extension}")),
            "{story}"
        );
    }
    println!("{} files", rounds as usize * formats.len() * IN_A_RUN);
}
