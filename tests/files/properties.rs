//! What we write we read back, and no cut of the input changes the result.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{copying, gzip, zstd};
use crate::harness::{DONE, Scratch, sorted};

const FLAT: &str = "s STRING, b BOOLEAN, n BIGINT, x DOUBLE, p DECIMAL(9,2), bytes BINARY, d DATE, \
    ts TIMESTAMP, clock TIMESTAMP_NTZ";
const NESTED: &str = ", a ARRAY<STRUCT<s: STRING>>, m MAP<STRING, ARRAY<DATE>>";

/// A format, and the options that both its sink and its source have.
const FORMS: [(&str, &str); 9] = [
    ("csv", ""),
    ("csv", r"sep = ';', escape = '\\', nullValue = 'NULL', encoding = 'UTF-16BE'"),
    ("csv", "sep = '|', quote = '~', header = false"),
    ("json", ""),
    ("json", "timestampFormat = 'dd/MM/yyyy HH:mm:ss.SSSSSS', dateFormat = 'd MMM yyyy'"),
    ("csv", "timestampNTZFormat = 'd/M/yyyy HH:mm:ss.SSSSSS'"),
    ("text", ""),
    ("text", "encoding = 'gb18030'"),
    ("parquet", ""),
];

/// It is not empty and no formula, which CSV changes on purpose.
const TEXT: &str = "[a,;|~\"\\\\ \t\r\né🍎\u{1}]{1,6}";

fn date() -> impl Strategy<Value = String> + Clone {
    (1..=9999, 1..=12, 1..=28)
        .prop_map(|(year, month, day)| format!("{year:04}-{month:02}-{day:02}"))
}

/// Some rows have values in nearly every column, and some in nearly none.
fn row() -> impl Strategy<Value = Value> {
    let number = any::<f64>().prop_map(Value::from);
    let number = prop_oneof![number, Just(json!("NaN")), Just(json!("-Infinity"))];
    let flat =
        (TEXT, any::<(bool, i64)>(), number, -99_999..99_999, "(/wA=|AAAA)", date(), 0..999_999);
    let items = prop::collection::vec(prop::option::of(prop::option::of(TEXT)), 0..3);
    let entries = prop::collection::btree_map(
        TEXT,
        prop::option::of(prop::collection::vec(date(), 0..3)),
        0..3,
    );
    let gaps = prop_oneof![Just(0), Just(!0), Just(!1), any::<u16>()];
    (flat, items, entries, gaps).prop_map(
        |((s, (b, n), x, cents, bytes, d, micros), a, m, gaps)| {
            let a: Vec<_> = a.iter().map(|item| item.as_ref().map(|s| json!({"s": s}))).collect();
            let (p, ts) = (f64::from(cents) / 100.0, format!("{d}T23:59:59.{micros:06}Z"));
            let values = json!([s, b, n, x, p, bytes, d, ts, ts.trim_end_matches('Z'), a, m]);
            let names = ["s", "b", "n", "x", "p", "bytes", "d", "ts", "clock", "a", "m"]
                .into_iter()
                .enumerate();
            names
                .filter(|(at, _)| gaps >> at & 1 == 0)
                .map(|(at, name)| (name, values[at].clone()))
                .collect()
        },
    )
}

/// The rows as they are printed before they are written, and after they are read back.
fn there_and_back(
    rows: &[Value],
    (format, options): (&str, &str),
    compression: &str,
) -> [String; 2] {
    let (columns, query) = match format {
        "csv" => (FLAT.into(), "* FROM s"),
        "text" => {
            ("s STRING".into(), r"s FROM s WHERE NOT (contains(s, '\n') OR contains(s, '\r'))")
        }
        _ => (FLAT.to_owned() + NESTED, "* FROM s"),
    };
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s ({columns}) USING json OPTIONS (path = 'in');
         CREATE SINK o USING {format} OPTIONS (path = 'out', compression = '{compression}', {options});
         INSERT INTO o SELECT {query}; SELECT {query}"
    ));
    for (part, rows) in rows.chunks(16).enumerate() {
        // An object that has keys must have one of the columns.
        let mut rows = rows.to_vec();
        rows.iter_mut().for_each(|row| row["s"] = row["s"].take());
        scratch.put(format!("in/{part}.json"), json!(rows).to_string());
    }
    let there = scratch.once().exits(DONE).stdout;
    // Dated long ago, so that the reader does not wait for an archive to settle.
    scratch.copy(&scratch.path("out"), "copy");
    let source =
        format!("CREATE SOURCE s ({columns}) USING {format} OPTIONS (path = 'copy', {options})");
    scratch.put("back.sql", source + "; SELECT * FROM s");
    [there, scratch.run(&["back.sql", "--once"], "").exits(DONE).stdout]
}

/// One record of `format`, with its end. A few are bad, and a few long enough to fill a chunk.
fn record(format: &str, id: usize, (text, kind): &(String, u8)) -> String {
    let text = text.repeat(if *kind == 0 { 30_000 } else { 1 });
    let id = if *kind == 1 { format!("x{id}") } else { id.to_string() };
    match format {
        "csv" => format!("{id},\"{}\"\r\n", text.replace('"', "\"\"")),
        _ => format!("{}\n", json!({"id": id, "s": text})),
    }
}

fn result(scratch: &Scratch) -> [Vec<Value>; 2] {
    [scratch.rows("out"), scratch.column("ckpt/rejected", "record")].map(sorted)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 3, max_shrink_iters: 0, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn what_is_written_reads_back_the_same(rows in prop::collection::vec(row(), 60)) {
        for form in FORMS {
            let snappy = (form.0 == "parquet").then_some("snappy");
            for compression in ["none", "gzip", "zstd"].into_iter().chain(snappy) {
                let [there, back] = there_and_back(&rows, form, compression);
                prop_assert!(!there.is_empty());
                prop_assert_eq!(back, there, "{:?}, {}", form, compression);
            }
        }
    }

    #[test]
    fn any_cut_into_files_batches_and_chunks_gives_the_same_result(
        records in prop::collection::vec((TEXT, 0..12_u8), 40),
        // How many records come next, whether in a new file, and whether a run follows them.
        cuts in prop::collection::vec((1..8_usize, prop::option::of(0..3_usize), any::<bool>()), 40),
    ) {
        for (format, header) in [("csv", "id,s\r\n"), ("json", "")] {
            let source = format!("(id INT, s STRING) USING {format} OPTIONS (path = 'in', maxFilesPerTrigger = 2)");
            let lines: Vec<_> = records.iter().enumerate().map(|(id, it)| record(format, id, it)).collect();
            let [whole, cut] = [(); 2].map(|()| copying(&source));
            whole.put("in/all", header.to_owned() + &lines.concat());
            whole.once_with(&["--threads", "1"]);

            let (mut rest, mut file) = (lines.as_slice(), None);
            for (part, &(count, packing, runs)) in cuts.iter().enumerate() {
                let mut text = rest.split_off(..count.min(rest.len())).unwrap().concat();
                if text.is_empty() {
                    break;
                }
                if file.is_none() || packing.is_some_and(|_| part % 2 == 0) {
                    (file, text) = (Some((part, packing.unwrap_or(0))), header.to_owned() + &text);
                }
                // An archive grows by another one after it.
                match file.unwrap() {
                    (name, 0) => cut.append(format!("in/{name}"), text),
                    (name, 1) => cut.append(format!("in/{name}.gz"), gzip(text)),
                    (name, _) => cut.append(format!("in/{name}.zst"), zstd(text)),
                }
                if runs {
                    cut.once();
                }
            }
            cut.once_with(&["--threads", "3"]);
            let [rows, rejected] = result(&whole);
            prop_assert_eq!(rows.len() + rejected.len(), records.len());
            prop_assert!(result(&cut) == [rows, rejected], "{}", format);
        }
    }
}
