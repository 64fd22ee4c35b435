//! `CREATE FUNCTION`, in SQL and in Python.

use serde_json::{Value, json};

use crate::harness::{BINARY, DONE, Outcome, SOME_REJECTED, Scratch, UNUSABLE, finish};

fn run(sql: &str, input: &str) -> Outcome {
    Scratch::new().run(&["--plugin", "strlen.wasm", "--sql", sql], input)
}

/// `wasmhost COMMAND job.sql`, where Python can be built.
fn with_python(scratch: &Scratch, command: &str, input: &str) -> Outcome {
    finish(scratch.with_toolchains(BINARY).args([command, "job.sql"]), input.as_bytes())
}

fn once_with_python(scratch: &Scratch) -> Outcome {
    let arguments = ["run", "job.sql", "--checkpoint", "ckpt", "--once"];
    finish(scratch.with_toolchains(BINARY).args(arguments), b"")
}

#[test]
fn arguments_and_results_are_cast_and_a_bad_one_costs_its_record() {
    let outcome = run(
        "CREATE OR REPLACE TEMPORARY FUNCTION half(n INT COMMENT 'whole') RETURNS TINYINT
           LANGUAGE SQL DETERMINISTIC RETURN half.n / 2;
         CREATE FUNCTION IF NOT EXISTS Label(value STRING, n BIGINT)
           RETURN concat(value, half(n), '/', strlen(value));
         CREATE FUNCTION one() RETURN 1;
         SELECT label(one() + 10, value) AS l, half(NULL) AS h FROM input",
        "7\nx\n1000\n8\n",
    );
    let outcome =
        outcome.exits(SOME_REJECTED).says("label: argument `n`: 'x' is not a valid BIGINT");
    let outcome = outcome.says("half: result: 500.0 is out of range for TINYINT");
    assert_eq!(outcome.rows(), [json!({"l": "113/2"}), json!({"l": "114/2"})]);
}

#[test]
fn an_argument_is_computed_once_and_only_where_the_call_is_reached() {
    let rows = run(
        "CREATE FUNCTION is_steady(s STRING) RETURN s = s AND exists(array(1), i -> s = s);
         CREATE FUNCTION fresh() RETURN uuid();
         CREATE FUNCTION twice(n INT) RETURN n + n;
         CREATE FUNCTION shifted(a ARRAY<INT>, n INT) RETURN transform(a, x -> x + n);
         SELECT is_steady(uuid()) AND is_steady(fresh()) AS steady, fresh() = fresh() AS same,
                CASE WHEN value <> 'x' THEN twice(value) END AS n,
                transform(array(1, 2), x -> shifted(array(x, 10), x * length(value))) AS nested
         FROM input",
        "x\n21\n",
    );
    assert_eq!(
        rows.exits(DONE).rows(),
        [
            json!({"steady": true, "same": false, "nested": [[2, 11], [4, 12]]}),
            json!({"steady": true, "same": false, "n": 42, "nested": [[3, 12], [6, 14]]}),
        ]
    );
}

#[test]
fn a_call_can_be_a_key_and_can_take_an_aggregate() {
    let rows = run(
        "CREATE FUNCTION initial(s STRING) RETURN upper(substring(s, 1, 1));
         CREATE FUNCTION percent(n DOUBLE) RETURN concat(n * 100, '%');
         CREATE FUNCTION fresh() RETURN uuid();
         SELECT initial(trim(value)) AS k, percent(count(*) / 4) AS p,
                max(fresh()) = max(fresh()) AS same
         FROM input GROUP BY initial(trim(value)) ORDER BY k",
        "ab\n Ac\nb\nad\n",
    );
    assert_eq!(
        rows.exits(DONE).rows(),
        [
            json!({"k": "A", "p": "75.0%", "same": false}),
            json!({"k": "B", "p": "25.0%", "same": false})
        ]
    );
}

#[test]
fn each_mistake_is_told_once_and_in_its_place() {
    // `^` marks the place.
    for (functions, call, words) in [
        ("f(s STRING) RETURN ^f(s)", "f(value)", "`f` calls itself"),
        ("f(s STRING) RETURN ^g(s); CREATE FUNCTION g(s STRING) RETURN f(s)", "g(1)", "after"),
        ("f(s STRING) RETURN s || ^value", "f(value)", "sees only its parameters"),
        ("f(s STRING) RETURN ^input_file_name()", "1", "cannot stand in the body"),
        ("f(n INT) RETURN 1 + ^sum(n)", "f(1)", "an aggregate cannot stand in the body"),
        ("f(a ARRAY<INT>) RETURN ^explode(a)", "1", "must be a whole column"),
        ("f() RETURN 1; CREATE FUNCTION ^F() RETURN 2", "f()", "taken by an earlier function"),
        ("^upper(s STRING) RETURN s", "upper(value)", "taken by a built-in function"),
        ("^strlen(s STRING) RETURN s", "1", "taken by a plugin's function"),
        ("^not(s STRING) RETURN s", "1", "a meaning of its own"),
        ("f(s STRING, ^S INT) RETURN s", "f(1, 2)", "parameter `S` is given twice"),
        ("f(s^) RETURN s", "f(1)", "expected the type of `s`"),
        ("f(s STRING) RETURN s", "^f(1, 2)", "`f` cannot take (INT, INT)"),
        ("f(n INT) RETURN n", "^f(array(1))", "argument `n`: ARRAY<INT> cannot be cast to INT"),
        ("^f(n INT) RETURNS DATE RETURN n", "f(1)", "result: INT cannot be cast to DATE"),
        ("f(p STRING) RETURN 'a' RLIKE p", "^f('(')", "("),
        ("f(s STRING) RETURN s", "^f(DISTINCT value)", "not an aggregate"),
        ("f(n INT ^DEFAULT 1) RETURN n", "f()", "DEFAULT is not supported"),
        ("f() RETURNS ^TABLE (n INT) RETURN SELECT 1", "f()", "returns a table"),
        ("f() RETURN ^SELECT 1", "f()", "a query as the body"),
        ("f() RETURNS INT LANGUAGE ^SCALA AS $$ 1 $$", "f()", "`SQL` or `PYTHON`"),
        ("^f() LANGUAGE PYTHON AS $$ return 1 $$", "f()", "needs `RETURNS`"),
    ] {
        let sql = format!("CREATE FUNCTION {functions}; SELECT {call} AS c FROM input");
        let place = format!("--sql:1:{}]", sql.find('^').unwrap() + 1);
        let outcome = run(&sql.replace('^', ""), "").exits(UNUSABLE).says(words).says(&place);
        assert_eq!(outcome.stderr.matches("error: ").count(), 1, "{}", outcome.stderr);
    }
}

#[test]
fn functions_that_spell_out_to_a_vast_expression_are_refused() {
    for (count, body, words) in [(60, "F(n) + F(n)", "1000 calls"), (300, "F(n) + 1", "200 levels")]
    {
        let functions = (1..=count).map(|number| {
            let body = body.replace('F', &format!("f{}", number - 1));
            format!("CREATE FUNCTION f{number}(n INT) RETURN {body};\n")
        });
        let functions = String::from_iter(functions);
        let sql = format!(
            "CREATE FUNCTION f0(n INT) RETURN n; {functions} SELECT f{count}(1) FROM input"
        );
        let outcome = run(&sql, "").exits(UNUSABLE).says(words);
        assert_eq!(outcome.stderr.matches("error: ").count(), 1, "{}", outcome.stderr);
    }
}

const ENDS: &str = "
    CREATE SOURCE s (k STRING, v BIGINT) USING csv OPTIONS (path = 'in', header = false);
    CREATE SINK o USING json OPTIONS (path = 'out', outputMode = 'update');";

#[test]
fn a_checkpoint_takes_a_call_for_its_body() {
    let query = |total: &str| format!("{ENDS} INSERT INTO o SELECT sum({total}) AS n FROM s");
    let with = |body: &str| format!("CREATE FUNCTION f(n BIGINT) RETURN {body}; {}", query("f(v)"));
    let scratch = Scratch::with_job(&query("v * 2"));
    scratch.put("in/1.csv", "a,1\n");
    scratch.once().exits(DONE);

    scratch.put("job.sql", with("n * 2"));
    scratch.put("in/2.csv", "a,10\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "n"), [2, 22]);

    let complaint = |job: String| {
        scratch.put("job.sql", job);
        scratch.once().exits(UNUSABLE).stderr
    };
    assert_eq!(complaint(with("n * 3")), complaint(query("v * 3")));
}

#[test]
fn an_edit_to_a_body_is_an_edit_to_each_of_a_sinks_queries_that_call_it() {
    let job = |function: &str, filter: &str| {
        format!(
            "{function} {ENDS} INSERT INTO o SELECT count(*) AS n FROM s WHERE {filter};
             INSERT INTO o SELECT sum(v) AS n FROM s"
        )
    };
    let inline = |least| job("", &format!("v > {least}"));
    let called = |least| job(&format!("CREATE FUNCTION f(n BIGINT) RETURN n > {least};"), "f(v)");
    let after_edit = |before: String, after: String| {
        let scratch = Scratch::with_job(&before);
        scratch.put("in/1.csv", "a,5\n");
        scratch.once().exits(DONE);
        scratch.put("job.sql", after);
        scratch.put("in/2.csv", "a,7\n");
        (scratch.once().status.code(), scratch.column("out", "n"))
    };
    let edited = after_edit(called(0), called(1));
    assert_eq!(edited, after_edit(inline(0), inline(1)));
    assert_ne!(edited, after_edit(called(0), called(0)));
}

#[test]
fn python_gets_and_gives_every_type() {
    let types = [
        ("BOOLEAN", "true", "True"),
        ("TINYINT", "-128", "-128"),
        ("BIGINT", "9223372036854775807", "9223372036854775807"),
        ("FLOAT", "1.5", "1.5"),
        ("STRING", r#"'é\n\\"'"#, r#"'é\n\\"'"#),
        ("STRING", "NULL", "None"),
        ("BINARY", "X'FF'", r"b'\xff'"),
        ("DATE", "'2024-02-29'", "datetime.date(2024, 2, 29)"),
        ("TIMESTAMP", "0", "datetime.datetime(1970, 1, 1, 0, 0, tzinfo=datetime.timezone.utc)"),
        ("DECIMAL(5, 2)", "1.5", "Decimal('1.50')"),
        ("DECIMAL(38, 0)", "1e30BD", "Decimal('1000000000000000000000000000000')"),
        ("DECIMAL(38, 30)", "1e-30BD", "Decimal('1E-30')"),
        ("ARRAY<INT>", "array(1, NULL)", "[1, None]"),
        ("MAP<INT, DECIMAL(2, 1)>", "map(1, 2, 3, NULL)", "{1: Decimal('2.0'), 3: None}"),
        (
            "ARRAY<STRUCT<`from`: INT, userId: STRING>>",
            "array(named_struct('user_id', 'u', 'from', 1), NULL)",
            "[Row(from=1, userId='u'), None]",
        ),
    ];
    let (mut job, mut columns) = (String::from("CREATE SOURCE s USING stdin;"), Vec::new());
    for (n, (of, value, _)) in types.iter().enumerate() {
        job += &format!(
            "CREATE FUNCTION show{n}(x {of}) RETURNS STRING LANGUAGE PYTHON AS $$ return repr(x) $$;
             CREATE FUNCTION same{n}(x {of}) RETURNS {of} LANGUAGE PYTHON AS $$ return x $$;"
        );
        columns.push(format!("show{n}(same{n}({value}))"));
    }
    job += &format!("SELECT array({}) AS shown FROM s", columns.join(", "));
    let rows = with_python(&Scratch::with_job(&job), "run", "once\n").exits(DONE).rows();
    assert_eq!(rows[0]["shown"], Value::from_iter(types.map(|(.., shown)| shown)));
}

const PYTHON_JOB: &str = r#"CREATE SOURCE s USING stdin;
CREATE FUNCTION Parse(line STRING) RETURNS STRUCT<host: STRING, port: SMALLINT>
LANGUAGE PYTHON AS $$
    import re
    import helpers; from os import path
# It's ${HOME}; no variable is replaced.
    host, port = re.split(":", line)
    if host == "tuple":
        return helpers.NAME, int(port)
    return [] if host == "list" else {"port": int(port), "host": f"${host}"}
$$;
CREATE FUNCTION dict(a STRUCT<port: INT>) RETURNS INT LANGUAGE PYTHON AS $py$ n = a.port
    return n + a["port"] + len("$$") $py$;
CREATE FUNCTION both_ways(line STRING) RETURN concat(parse(line).host, dict(parse(line)));
SELECT both_ways(value) AS v FROM s"#;

#[test]
fn a_python_error_names_the_function_and_the_line_of_the_job() {
    let scratch = Scratch::with_job(&PYTHON_JOB.replace('\n', "\r\n"));
    scratch.put("packages/helpers.py", "NAME = 'helped'");
    let mut command = scratch.with_toolchains(BINARY);
    command.env("PYTHONPATH", scratch.path("packages")).args(["run", "job.sql"]);
    let outcome = finish(&mut command, b"a:1\nb\nlist:1\nc:99999\ntuple:2\n")
        .exits(SOME_REJECTED)
        .says("parse: ValueError: not enough values to unpack (expected 2, got 1) (job.sql:7)")
        .says("parse: returned list where its type hint says STRUCT (job.sql:3)")
        .says("parse: result: 99999 is out of range for SMALLINT");
    assert_eq!(outcome.rows(), [json!({"v": "$a4"}), json!({"v": "helped6"})]);
}

#[test]
fn check_finds_what_is_wrong_with_a_python_body() {
    let scratch = Scratch::with_job(
        "CREATE FUNCTION a() RETURNS INT LANGUAGE PYTHON AS $$ password = 'hunter2'
           return 1 + $$;
         CREATE FUNCTION b() RETURNS INT LANGUAGE PYTHON AS $$
           import nowhere
           return 1 $$;
         CREATE FUNCTION c() RETURNS INT LANGUAGE PYTHON AS $$ token = 1 + 1 $$;
         CREATE SOURCE s USING stdin; SELECT a() + b() + c() AS n FROM s",
    );
    let outcome = with_python(&scratch, "check", "")
        .exits(UNUSABLE)
        .says("`a` cannot be used: SyntaxError: invalid syntax (job.sql:2)")
        .says("`b` cannot be used: ModuleNotFoundError: No module named 'nowhere' (job.sql:4)")
        .says("`c` cannot be used: SyntaxError: the body has no `return` (job.sql:6)")
        .says("$$ password = ***\n")
        .says("$$ token = 1 + 1 $$");
    assert_eq!(outcome.stderr.matches("error: ").count(), 3, "{}", outcome.stderr);
}

#[test]
fn a_restart_runs_the_edited_python_body_even_if_a_swap_would_not() {
    let job = |body: &str| {
        format!(
            "CREATE FUNCTION f(n BIGINT) RETURNS BIGINT LANGUAGE PYTHON AS $$ {body} $$;
             {ENDS} INSERT INTO o SELECT sum(f(v)) AS n FROM s"
        )
    };
    let scratch = Scratch::with_job(&job("return n"));
    scratch.put("in/1.csv", "a,1\n");
    once_with_python(&scratch).exits(DONE);
    scratch.put("job.sql", job("return n * 100"));
    scratch.put("in/2.csv", "a,2\n");
    once_with_python(&scratch).exits(DONE);
    assert_eq!(scratch.column("out", "n"), [1, 201]);
    scratch.put("job.sql", job("raise KeyError(n)"));
    scratch.put("in/3.csv", "a,3\n");
    once_with_python(&scratch).exits(SOME_REJECTED);
    assert_eq!(scratch.column("ckpt/rejected", "reason"), ["f: KeyError: 3 (job.sql:1)"]);
}

#[test]
fn functions_are_refused_for_spark_before_any_build() {
    let scratch = Scratch::with_job(&format!(
        "CREATE FUNCTION f() RETURN 1; CREATE PLUGIN 'clean.py';
         CREATE FUNCTION g() RETURNS INT LANGUAGE PYTHON AS $$ return 1 $$;
         {ENDS} INSERT INTO o SELECT f() + g() AS n FROM s"
    ));
    scratch.put("clean.py", "not Python");
    scratch
        .once_with(&["--master", "local"])
        .exits(UNUSABLE)
        .says("`f`, a CREATE FUNCTION in SQL, is not supported with --master")
        .says("`g`, a CREATE FUNCTION in Python, is not supported with --master");
}
