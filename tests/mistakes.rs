//! A job that cannot be run is refused before anything is read or written, with the cause.

use crate::harness::{DONE, Outcome, Scratch, UNUSABLE, finish};

const JOB: &str = "\
CREATE SOURCE orders (id INT, shop STRING) USING csv OPTIONS (path = 'in');
CREATE TABLE shops (shop STRING, city STRING) USING csv OPTIONS (path = 'shops.csv');
CREATE SINK o USING json OPTIONS (path = 'out');
INSERT INTO o SELECT id FROM orders;
";

#[track_caller]
fn refused(job: &str, more: &[&str]) -> Outcome {
    let scratch = Scratch::with_job(job);
    scratch.put("shops.csv", "shop,city\na,Oslo\n");
    scratch.put("in/a.csv", "id,shop\n1,a\n");
    let outcome = scratch.once_with(more);
    assert_eq!(outcome.status.code(), Some(UNUSABLE), "{job}\n{}", outcome.stderr);
    assert!(!scratch.path("out").exists() && !scratch.path("ckpt").exists());
    outcome
}

#[test]
fn a_mistake_is_shown_in_place_with_the_nearest_name() {
    let expected = "\
error: there is no column `shp`
   ╭─[job.sql:4:28]
 4 │ INSERT INTO o SELECT upper(shp) FROM orders;
   ·                            ───
   ╰────
help: did you mean `shop`?
";
    assert_eq!(refused(&JOB.replace("SELECT id", "SELECT upper(shp)"), &[]).stderr, expected);
}

#[test]
fn mistakes_in_declarations_are_named() {
    for (old, new, cause) in [
        ("path = 'in'", "pth = 'in'", "did you mean `path`?"),
        ("'in'", "'elsewhere'", "cannot read elsewhere"),
        ("'in'", "'hdfs://node/in'", "hdfs:// is not supported"),
        ("'in'", "'${NOT_SET_ANYWHERE}'", "`NOT_SET_ANYWHERE` is not set"),
        ("'in'", "'in', header = 'maybe'", "expected `true` or `false`"),
        ("'in'", "'in', PATH = 'in'", "given twice"),
        ("'in'", "'.'", "would read what the job writes"),
        ("'shops.csv'", "'shop.csv'", "table `shops` cannot read shop.csv"),
        ("'out'", "'out', outputMod = 'append'", "did you mean `outputMode`?"),
        ("'out'", "'out', outputMode = 'complete'", "has no aggregate"),
        ("'out'", "'out', partitionBy = 'day'", "has no column `day`"),
        ("USING json", "USING orc", "`USING orc` for sink `o` is not supported"),
        ("id INT", "id UUID", "the type UUID is not supported"),
        ("id INT", "id ARRAY<INT>", "CSV cannot hold"),
        ("TABLE shops", "TABLE Orders", "`Orders` is taken"),
        ("INTO o", "INTO p", "there is no sink `p`"),
        ("'in');", "'in')", "statements end with `;`"),
        ("INSERT INTO o SELECT id FROM orders;", "", "has no query"),
    ] {
        refused(&JOB.replace(old, new), &[]).says(cause);
    }
}

#[test]
fn queries_that_are_wrong_or_unsupported_are_named() {
    for (query, cause) in [
        ("SELECT id FROM order", "did you mean `orders`?"),
        ("SELECT uper(shop) FROM orders", "did you mean `upper`?"),
        ("SELECT id + true FROM orders", "`+` cannot take (INT, BOOLEAN)"),
        ("SELECT id FROM orders WHERE id", "must be BOOLEAN"),
        ("SELECT id, count(*) FROM orders GROUP BY shop", "GROUP BY"),
        ("SELECT id FROM orders WHERE sum(id) > 1", "WHERE"),
        ("SELECT shop FROM orders JOIN shops ON orders.shop = shops.shop", "more than one column"),
        (
            "SELECT * FROM orders JOIN shops ON orders.shop = shops.shop",
            "two columns are called `shop`",
        ),
        ("SELECT id FROM shops LEFT JOIN orders USING (shop)", "with CREATE SOURCE"),
        ("SELECT id FROM orders FULL JOIN shops USING (shop)", "with CREATE SOURCE"),
        ("SELECT id FROM orders NATURAL JOIN shops", "NATURAL JOIN"),
        ("SELECT city FROM shops", "only a table"),
        ("SELECT 1 + explode(array(id)) FROM orders", "whole column"),
        ("SELECT upper(DISTINCT shop) FROM orders", "not an aggregate"),
        ("SELECT sum(max(id)) FROM orders", "another aggregate"),
        ("SELECT count(*) FROM orders GROUP BY map(id, id)", "MAP cannot"),
        ("SELECT soundex(shop) FROM orders", "`soundex` is unknown or not supported"),
        ("SELECT INTERVAL 1 HOUR FROM orders", "writing an interval"),
        ("SELECT date_format(shop, 'YYYY') FROM orders", "the year is `y`"),
        ("SELECT from_json(shop, 'a NUMBER') FROM orders", "the schema cannot be used"),
        ("SELECT id FROM orders ORDER BY id", "ORDER BY"),
        ("SELECT id FROM orders LIMIT 1", "LIMIT"),
        ("SELECT id FROM orders TABLESAMPLE (5 PERCENT)", "TABLESAMPLE"),
        ("SELECT grouping(id) FROM orders GROUP BY id", "needs GROUP BY with ROLLUP"),
        ("SELECT rank() FROM orders", "needs OVER"),
        ("SELECT lag(id) OVER () FROM orders", "needs ORDER BY"),
        ("SELECT id FROM orders WHERE rank() OVER (ORDER BY id) = 1", "QUALIFY"),
        ("SELECT count(DISTINCT id) OVER () FROM orders", "DISTINCT with OVER"),
        ("SELECT sum(id) OVER w FROM orders", "no window `w`"),
        ("SELECT sum(id) OVER (ORDER BY id, shop RANGE 1 PRECEDING) FROM orders", "one key"),
        ("SELECT sum(id) OVER (ORDER BY id ROWS id PRECEDING) FROM orders", "a constant"),
        ("SELECT id FROM orders, (VALUES (1), (2, 3)) t", "equally many"),
        ("SELECT id FROM orders UNION ALL SELECT id, shop FROM orders", "has 1 columns"),
        ("SELECT id FROM orders UNION ALL SELECT 1 FROM shops", "both be streams"),
        ("SELECT id FROM orders EXCEPT SELECT id FROM orders", "EXCEPT"),
        ("SELECT id FROM orders WHERE shop IN (SELECT * FROM shops)", "one column, not 2"),
        ("SELECT split(shop, '(?x)a') FROM orders", "the flag `x` is not supported"),
        ("SELECT 'open FROM orders", "unterminated"),
    ] {
        refused(&JOB.replace("SELECT id FROM orders", query), &[]).says(cause);
    }
}

#[test]
fn what_the_readme_lists_as_not_supported_is_refused_by_name() {
    let topic = "USING kafka OPTIONS (kafka.bootstrap.servers = 'localhost:1', subscribe = 't'";
    for (old, new, name) in [
        ("'out'", "'dbfs:/out'", "dbfs://"),
        ("'in'", "'sftp://host/in'", "sftp://"),
        ("'in'", "'hdfs://node/in'", "hdfs://"),
        ("'shops.csv'", "'https://example.com/shops.csv'", "https://"),
        ("USING json", "USING orc", "`USING orc` for sink `o`"),
        ("USING json", "USING hudi", "`USING hudi` for sink `o`"),
        ("USING json", "USING iceberg", "`USING iceberg` for sink `o`"),
        ("city STRING) USING csv", "city STRING) USING jdbc", "`USING jdbc` for table `shops`"),
        ("USING csv OPTIONS (path = 'in'", &format!("{topic}, format = 'thrift'"), "`thrift`"),
        ("SELECT id", "SELECT from_xml(shop, '')", "`from_xml` is unknown or"),
    ] {
        refused(&JOB.replace(old, new), &[]).says(name).says(" not supported");
    }
    let scratch = Scratch::new();
    scratch.put("a.orc", "Obj");
    scratch.run(&["--from", "a.orc"], "").exits(UNUSABLE).says(".orc files are not supported");
}

#[test]
fn a_plugin_that_cannot_be_used_is_named() {
    refused(JOB, &["--plugin", "missing.wasm"]).says("cannot read plugin missing.wasm");
    refused(JOB, &["--plugin", "shops.csv"]).says("cannot load plugin shops.csv");
    let job = JOB.replace("SELECT id", "SELECT jsonparse(shop)");
    refused(&job, &["--plugin", "jsonparse.wasm"]).says("it takes (STRING, STRING)");
}

#[test]
fn a_value_from_the_environment_is_used_and_never_shown() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (n INT) USING csv OPTIONS (path = '${FOLDER:-in}', header = '${SECRET}'); SELECT * FROM s",
    );
    scratch.put("in/a.csv", "7\n");
    let run = |secret: &str| finish(scratch.job(&["--once"]).env("SECRET", secret), b"");
    assert!(!run("hunter2").exits(UNUSABLE).stderr.contains("hunter2"));
    assert_eq!(run("false").exits(DONE).stdout, "{\"n\":7}\n");
}

#[test]
fn a_query_of_any_size_runs_or_is_refused() {
    let selecting = |expr: String| JOB.replace("SELECT id", &format!("SELECT {expr} AS v"));
    refused(&selecting(format!("{}id{}", "(".repeat(5000), ")".repeat(5000))), &[])
        .says("nested too deeply");
    refused(&selecting(format!("id{}", " + 1".repeat(20_000))), &[]).says("levels deep");
    refused(&selecting(format!("id{}", " + 1".repeat(30_000))), &[]).says("at most 50000");
    refused(&selecting(format!("{}id{}", "nullif(".repeat(22), ", 0)".repeat(22))), &[])
        .says("too large");
    let views = (1..40).map(|n| {
        format!("CREATE VIEW v{n} AS SELECT * FROM v{0} UNION ALL SELECT * FROM v{0};", n - 1)
    });
    refused(
        &format!("{JOB} CREATE VIEW v0 AS SELECT id FROM orders; {}", views.collect::<String>()),
        &[],
    )
    .says("spelled out");
    let query = format!(
        "SELECT value{} AS n FROM input WHERE false{}",
        " + 1".repeat(190),
        " OR value = 7".repeat(3000)
    );
    assert_eq!(
        Scratch::new().run(&["--sql", &query], "7\n8\n").exits(DONE).stdout,
        "{\"n\":197}\n"
    );
}

#[test]
fn what_would_be_ignored_is_refused() {
    let parquet = JOB.replace("USING json", "USING parquet");
    refused(&format!("{parquet} INSERT INTO o SELECT shop AS id FROM orders"), &[])
        .says("`id` must have one type in every INSERT");
    for (column, cause) in [
        ("explode(DISTINCT array(id))", "is not supported"),
        ("explode(array(id)) OVER ()", "is not supported"),
        ("transform(array(id), *, x -> x)", "a named argument of `transform`"),
    ] {
        refused(&JOB.replace("SELECT id", &format!("SELECT {column}")), &[]).says(cause);
    }
    refused(&JOB.replace("'in'", r"'in', quote = '\t', sep = '\\t'"), &[]).says("the quote");
    let twice = ["--option", "format=csv", "--option", "FORMAT=text"];
    Scratch::new().run(&twice, "").exits(UNUSABLE).says("option `FORMAT` is given twice");
}
