//! The text of a job, and the texts and bytes that functions take apart.

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray};
use serde_json::Value;
use wasmhost_core::declaration::Kind;
use wasmhost_core::{Diagnostics, Failures, Result};
use wasmhost_functions::expr::{Argument, Callee, Environment, Frame, Moment};
use wasmhost_sql::Ends;
use wasmhost_sql::job::Job as Script;
use wasmhost_sql::plan::{Operation, Origin, Plan};

use crate::{Target, among_tests, choose, files, unless_refused, validate};

fn spark_file(name: &str) -> String {
    fs::read_to_string(among_tests("spark").join(name)).unwrap()
}

/// The declarations that Spark's cases need, and the row of their first source.
static SAMPLE: LazyLock<(String, RecordBatch)> = LazyLock::new(|| {
    let columns: HashMap<String, String> =
        serde_json::from_str(&spark_file("tables.json")).unwrap();
    let declare =
        |kind, name: &str| format!("CREATE {kind} {name} ({}) USING json;", columns[name]);
    let all = [declare("SOURCE", "sample"), declare("SOURCE", "sales"), declare("TABLE", "shops")];
    let source = format!("({}) USING json OPTIONS (", columns["sample"]);
    (all.concat(), files::read(&source, "a", spark_file("sample.json").as_bytes()).unwrap())
});

/// It makes no connector, so whatever the text names is never reached.
pub const SQL: Target = Target {
    seeds: || {
        let sql = |line: &str| {
            serde_json::from_str::<Value>(line).unwrap()["sql"].as_str().unwrap().to_owned()
        };
        let expressions = spark_file("expressions.jsonl") + &spark_file("serialized.jsonl");
        let expressions = expressions.lines().map(|it| format!("SELECT {} FROM sample", sql(it)));
        let expressions = expressions.map(|it| it.replace("DESCRIPTORS", "'shop.proto'"));
        let examples = fs::read_dir(among_tests("../examples")).unwrap();
        let jobs = examples.flat_map(|it| fs::read_to_string(it.unwrap().path().join("job.sql")));
        expressions
            .chain(spark_file("queries.jsonl").lines().map(sql))
            .chain(jobs)
            .map(Into::into)
            .collect()
    },
    run: |input| {
        let (declarations, row) = &*SAMPLE;
        if let Some(plan) = plan(&format!("{declarations}{}", String::from_utf8_lossy(input))) {
            evaluate(&plan, row);
        }
    },
};

/// Each with good values of the texts `a` and `b`. `bytes` is `a` as it came.
const CALLS: [(&str, &[u8], &str); 15] = [
    ("int(a), double(a), CAST(a AS DECIMAL(38, 9)), boolean(a)", b" -12.5e1", ""),
    ("date(a), timestamp(a), CAST(a AS TIMESTAMP_NTZ)", b"2024-02-29T13:45:30.25 Europe/Oslo", ""),
    ("to_number(a, 'S$9,999.99'), to_number(a, '000D00PR')", b"-$1,234.5", ""),
    (
        "to_timestamp(a, b), date_format(now(), b)",
        b"Thu 29 Feb 2024 1:45 PM +0100",
        "EEE d MMM yyyy h:mm a Z",
    ),
    ("from_utc_timestamp(now(), a)", b"GMT+5:30", ""),
    (
        "regexp_extract(a, b, 0), regexp_replace(a, b, a), split(a, b)",
        b"a1 b$1",
        r"(?i)([\p{L}&&[^c]]+)(?=\d)\Q1\E",
    ),
    ("a LIKE b, a ILIKE b", b"a%c", r"_\%%"),
    (
        "get_json_object(a, b), json_array_length(a)",
        br#"{"a":[1,{"b c":"\u00e9"}]}"#,
        "$.a[*]['b c']",
    ),
    (
        "from_json(a, 'a ARRAY<DOUBLE>, b MAP<STRING, DATE>')",
        br#"{"a":[1e2],"b":{"k":"2024-02-29"}}"#,
        "",
    ),
    ("from_csv(a, 'a INT, b STRING, c TIMESTAMP')", br#"1,"a,\"b",2024-02-29"#, ""),
    (
        "parse_url(a, 'QUERY', b), parse_url(a, 'HOST'), url_decode(a)",
        b"https://u@[::1]:8/p?k=%C3%A9#f",
        "k",
    ),
    ("unbase64(a), unhex(a), conv(a, 16, -2), decode(bytes, 'UTF-16')", b"c2Ff", ""),
    (
        r#"from_avro(bytes, '{"type":"record","name":"r","fields":[{"name":"s","type":["null","string"]},
           {"name":"m","type":{"type":"map","values":{"type":"array","items":"long"}}},
           {"name":"d","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}]}')"#,
        b"\x02\x02a\x02\x02k\x02\x0e\0\0\x02\x07",
        "",
    ),
    (
        "from_protobuf(bytes, 'Order', 'shop.proto')",
        b"\x08\x07\x12\x01a\x2a\x02\x03\x04\x3a\0\x42\x02\x08\x01",
        "",
    ),
    (
        "from_protobuf(bytes, 'Tree', 'shop.proto', map('recursive.fields.max.depth', '3'))",
        b"\x08\x01\x12\x02\x08\x02",
        "",
    ),
];

static PLANS: LazyLock<[Plan; CALLS.len()]> = LazyLock::new(|| {
    let source = "CREATE SOURCE s (a STRING, b STRING, bytes BINARY) USING json";
    CALLS.map(|(calls, ..)| plan(&format!("{source}; SELECT {calls} FROM s")).expect(calls))
});

const BETWEEN: u8 = 0xfe;

pub const FUNCTIONS: Target = Target {
    seeds: || {
        CALLS
            .iter()
            .zip(0..)
            .map(|((_, a, b), it)| [&[it], *a, &[BETWEEN], b.as_bytes()].concat())
            .collect()
    },
    run: |input| {
        let (plan, rest) = choose(&*PLANS, input);
        let mut parts = rest.rsplitn(2, |byte| *byte == BETWEEN);
        let [b, a] = [(); 2].map(|()| parts.next().unwrap_or_default());
        let text =
            |bytes| Arc::new(StringArray::from(vec![&*String::from_utf8_lossy(bytes)])) as ArrayRef;
        let columns =
            [("a", text(a)), ("b", text(b)), ("bytes", Arc::new(BinaryArray::from_vec(vec![a])))];
        evaluate(plan, &RecordBatch::try_from_iter(columns).unwrap());
    },
};

fn plan(text: &str) -> Option<Plan> {
    let mut diagnostics = Diagnostics::default();
    let script = unless_refused(Script::parse(text, &|_| None, &mut diagnostics))?;
    let columns = |kind| Vec::from_iter(script.declared(kind).map(|it| it.columns.clone()));
    let ends = Ends {
        sources: &columns(Kind::Source),
        tables: &columns(Kind::Table),
        is_keyed: |_| false,
        lacks_plugins: false,
        has_only_totals: false,
        base: &among_tests("spark"),
    };
    let plan = unless_refused(Plan::new(&script, &ends, &[], &mut diagnostics))?;
    diagnostics.is_empty().then(|| plan.outline())?;
    Some(plan)
}

/// Computes the first steps that `row` meets as the record of the first source.
fn evaluate(plan: &Plan, row: &RecordBatch) {
    let edges = plan.queries.iter().flat_map(|query| &query.graph.edges);
    for edge in edges.filter(|edge| edge.from == Origin::Source(0.into())) {
        let mut frame = Frame::new(row).placed(&edge.columns);
        for step in &edge.steps {
            let Operation::Compute(slot, expr) = &step.operation else { break };
            let column = expr.evaluate(&frame, &mut NoPlugins, &mut Failures::default());
            let Some(column) = unless_refused(column) else { break };
            validate(&column);
            frame.set(*slot, column);
        }
    }
}

struct NoPlugins;

impl Environment for NoPlugins {
    fn call(
        &mut self,
        _: &Callee,
        _: &[&[Argument]],
        _: usize,
        _: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        unreachable!("the plan has no plugins")
    }

    fn moment(&self) -> Moment {
        Moment { micros: 1_709_214_330_250_000, ..Moment::now(0) }
    }

    fn watermark(&self) -> i64 {
        0
    }
}
