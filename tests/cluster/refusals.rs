//! What Spark cannot do in the same way, and what is missing for it, is named before the start.

use crate::harness::{FAILED, Scratch, UNUSABLE, finish};

const JOB: &str = "
    CREATE PLUGIN 'strlen.wasm';
    CREATE SOURCE s (k STRING, n INT) USING csv OPTIONS (path = 'in');
    CREATE SINK o USING json OPTIONS (path = 'out');
    INSERT INTO o SELECT k FROM s";

#[test]
fn what_spark_cannot_do_is_refused_by_name() {
    let kafka =
        "kafka OPTIONS (kafka.bootstrap.servers = '127.0.0.1:1', topic = 't', format = 'json',";
    for (old, new, name) in [
        ("SELECT k", "SELECT sum(DISTINCT n)", "DISTINCT within an aggregate"),
        ("SELECT k", "SELECT transform(array(k), x -> strlen(x))", "in a lambda"),
        ("SELECT k", "SELECT max(k) AS k FROM s UNION ALL SELECT min(k)", "a UNION of aggregates"),
        ("SELECT k", "SELECT k FROM s; INSERT INTO o SELECT k", "a second INSERT"),
        ("SELECT k", "SELECT lag(k) OVER (ORDER BY n) AS k", "OVER"),
        ("FROM s", "FROM s QUALIFY rank() OVER (ORDER BY n) = 1", "OVER"),
        ("FROM s", "FROM s ORDER BY n LIMIT 1", "LIMIT"),
        ("FROM s", "FROM s GROUP BY ROLLUP (k)", "ROLLUP"),
        ("FROM s", "FROM s LEFT JOIN s t USING (k)", "no bound in time"),
        ("FROM s", "FROM s WHERE n > (SELECT avg(n) FROM s)", "a subquery"),
        ("FROM s", "FROM s JOIN (VALUES (1)) t(n) USING (n)", "VALUES"),
        ("FROM s", "FROM (SELECT max(k) AS k FROM s GROUP BY n) GROUP BY k", "over an aggregate"),
        ("SINK o", "SINK o (PRIMARY KEY (k))", "PRIMARY KEY"),
        (
            "json OPTIONS (path = 'out');\n    INSERT INTO o SELECT k FROM s",
            "delta OPTIONS (path = 'out', outputMode = 'update');
             INSERT INTO o SELECT k, count(*) AS n FROM s GROUP BY k",
            "update mode for `delta`",
        ),
        ("'in'", "'in', cleanSource = 'delete'", "the option `cleanSource`"),
        ("'in'", "'in', idleTimeout = '1 second'", "the option `idleTimeout`"),
        ("'in'", "'in', skipRows = 1", "the option `skipRows`"),
        ("'in'", "'in', compression = 'gzip'", "`compression = 'gzip'`"),
        ("'in'", "'in', timestampFormat = 'epochMillis'", "epochMillis"),
        ("csv OPTIONS (", "binaryFile OPTIONS (", "`binaryfile`"),
        ("csv OPTIONS (", "text OPTIONS (wholetext = true, ", "the option `wholetext`"),
        ("json OPTIONS (", "text OPTIONS (lineSep = ';', ", "the option `lineSep`"),
        ("n INT", "n TIMESTAMP_NTZ", "TIMESTAMP_NTZ in the column `n`"),
        ("SELECT k", "SELECT to_timestamp_ntz(k) AS t", "TIMESTAMP_NTZ in the column `t`"),
        ("SELECT k", "SELECT input_file_name()", "`input_file_name`"),
        ("csv OPTIONS (path = 'in'", "stdin OPTIONS (format = 'csv'", "`stdin`"),
        (
            "json OPTIONS (path = 'out'",
            &format!("{kafka} kafka.acks = 'all'"),
            "delivery = 'at-least-once'",
        ),
        ("json OPTIONS (path = 'out'", &format!("{kafka} kafka.debug = 'all'"), "`kafka.debug`"),
    ] {
        let scratch = Scratch::with_job(&JOB.replace(old, new));
        scratch.once_with(&["--master", "local"]).exits(UNUSABLE).says(name).says("with --master");
        assert!(!scratch.path("ckpt").exists() && !scratch.path("out").exists());
    }
    let messages = format!("{} subscribe = 't'", kafka.replace("topic = 't', ", ""));
    let job = JOB.replace("csv OPTIONS (path = 'in'", &messages);
    Scratch::with_job(&job.replace("SELECT k", "SELECT _metadata.offset"))
        .once_with(&["--master", "local"])
        .exits(UNUSABLE)
        .says("`_metadata` of a Kafka source is not supported with --master");
    let scratch = Scratch::with_job(JOB);
    scratch.put("in/a.csv", "Sales\nk,n\na,1\n");
    let outcome = scratch.once_with(&["--master", "local", "--max-rejected", "0"]).exits(UNUSABLE);
    outcome.says("--max-rejected is not supported").says("a title above the header");
    scratch.once_with(&["--master", "local", "--drain"]).exits(UNUSABLE).says("--drain is not");
    let manual = scratch.once_with(&["--master", "local", "--swap", "manual"]);
    manual.exits(UNUSABLE).says("--swap manual is not");
}

#[test]
fn each_missing_tool_is_named_with_its_command() {
    let scratch = Scratch::with_job(JOB);
    finish(scratch.command("python3").args(["-m", "venv", "--without-pip", "bare"]), b"").exits(0);
    let lacking = |python: &str| {
        let mut job = scratch.job(&["--master", "local"]);
        finish(job.env("PYSPARK_PYTHON", python).env("JAVA_HOME", "bare"), b"").exits(UNUSABLE)
    };
    lacking("bare/bin/python")
        .says("bare/bin/python -m pip install 'pyspark")
        .says("bare/bin/python -m pip install ./host/spark")
        .says("apt-get install default-jre-headless");
    lacking("nowhere/python").says("needs Python 3.11");
}

#[test]
fn a_master_that_is_not_there_is_named_at_once() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let scratch = Scratch::with_job(JOB);
    finish(&mut scratch.job_on(&format!("spark://{closed}"), &["--once"]), b"")
        .exits(FAILED)
        .says("cannot reach Spark's master");
}
