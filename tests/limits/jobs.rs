//! Jobs whose text is vast, or stands for something that is.

use super::check;
use crate::harness::{BINARY, DONE, Scratch, UNUSABLE, finish};

const SOURCE: &str = "CREATE SOURCE s USING stdin;";

/// A SELECT of `a0` and so many more columns, each of which is `next` of the one before it, `$`.
fn building(count: usize, first: &str, next: &str) -> String {
    let column = |n| format!(", {} AS a{}", next.replace('$', &format!("a{n}")), n + 1);
    format!("{SOURCE} SELECT {first} AS a0{} FROM s", String::from_iter((0..count).map(column)))
}

#[test]
fn a_mistake_far_into_a_line_is_shown_with_what_is_near_it() {
    let (long, tabs) = ("é".repeat(70_000), "\t".repeat(70_000));
    for (query, shown) in [
        (format!("SELECT '{long}' AS a, valu, '{long}' AS b FROM s"), "AS a, valu, 'é"),
        (format!("SELECT {tabs}valu FROM s"), "valu FROM s"),
        (format!("SELECT '{long}' + true FROM s"), "SELECT 'é"),
    ] {
        let shown = check(&format!("{SOURCE}\n{query}")).exits(UNUSABLE).says(shown).says("…");
        assert!(shown.stderr.len() < 10_000);
    }
    check(&format!("{SOURCE}\nSELECT '{long}', valu FROM s")).says("[job.sql:2:70012]");
}

#[test]
fn a_type_cannot_grow_without_end() {
    check(&building(8, "value", "struct($ AS x, $ AS y)")).exits(DONE);
    for next in ["struct($ AS x, $ AS y)", "map(value, array($))", "arrays_zip(array($), array($))"]
    {
        check(&building(200, "value", next)).exits(UNUSABLE).says("at most 10000 fields in all");
    }
}

#[test]
fn columns_cannot_double_without_end() {
    let views = (0..40).map(|n| format!("CREATE VIEW v{} AS SELECT *, * FROM v{n};", n + 1));
    let job = format!("{SOURCE} CREATE VIEW v0 AS SELECT * FROM s; {}", String::from_iter(views));
    check(&job).exits(UNUSABLE).says("the job is too large");
}

#[test]
fn planning_computes_no_large_constant() {
    // Each would take 250 MB.
    let columns = (0..400).map(|n| format!("length(value || repeat('x', 250000000 - {n})) c{n}, "));
    check(&format!("{SOURCE} SELECT {} value FROM s", String::from_iter(columns))).exits(DONE);
    check(&building(60, "'ab'", "concat($, $)")).exits(DONE);
    let query = "SELECT length(value || repeat('x', 100000)) AS n FROM input";
    let lengths = Scratch::new().run(&["--sql", query], "a\nbc\n").exits(DONE).stdout;
    assert_eq!(lengths, "{\"n\":100001}\n{\"n\":100002}\n");
}

#[test]
fn what_is_nested_is_parsed_once() {
    let nested = format!("{}'1'{}", "position(".repeat(40), ", value)".repeat(40));
    check(&format!("{SOURCE} SELECT {nested} AS n FROM s")).exits(DONE);
    let chain = format!("{SOURCE} SELECT 1{} FROM s", " DIV 1".repeat(20_000));
    check(&chain).exits(UNUSABLE).says("nested too deeply");
}

#[test]
fn a_file_that_is_no_job_is_refused_in_few_words() {
    let told = check(&"1;2\n".repeat(20_000)).exits(UNUSABLE).stderr;
    assert_eq!(told.matches("error: ").count(), 100);
    let unknown = String::from_iter((0..8000).map(|n| format!("f{n}(value), ")));
    let told = check(&format!("{SOURCE} SELECT {unknown} 1 FROM s")).exits(UNUSABLE).stderr;
    assert_eq!(told.matches("error: the function").count(), 100);
    check(&" ".repeat(5 << 20)).exits(UNUSABLE).says("job.sql is over the limit of 4 MiB");
    let endless = finish(Scratch::new().command(BINARY).args(["check", "/dev/zero"]), b"");
    endless.exits(UNUSABLE).says("over the limit of 4 MiB");
    let name = "a".repeat(500_000);
    check(&format!("{SOURCE} SELECT b{name} FROM (SELECT 1 AS {name} FROM s)")).exits(UNUSABLE);
}
