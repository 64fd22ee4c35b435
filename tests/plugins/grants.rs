//! The `GRANT` of `CREATE PLUGIN`, as a job writes it.

use crate::harness::{BINARY, DONE, Outcome, Scratch, UNUSABLE, finish};

fn check(clauses: &str, flags: &[&str]) -> Outcome {
    let scratch = Scratch::with_job(&format!(
        "CREATE PLUGIN 'strlen.wasm' {clauses};
         CREATE SOURCE lines USING text OPTIONS (path = 'data');
         SELECT strlen(value) FROM lines"
    ));
    scratch.put("data/a", "a\n");
    finish(scratch.command(BINARY).args(["check", "job.sql"]).args(flags), b"")
}

#[test]
fn check_shows_what_is_granted() {
    let shown = check("GRANT (concurrency = 8, Files = 'data', hosts = 'a.example.org')", &[]);
    let shown = shown.exits(DONE).stdout;
    assert!(shown.contains("plugin strlen.wasm is granted files = 'data', hosts = 'a.example.org"));
    assert!(!check("", &[]).exits(DONE).stdout.contains("granted"));
}

#[test]
fn a_grant_that_cannot_be_given_is_refused_at_its_place() {
    for (grants, words) in [
        ("file = 'data'", "did you mean `files`?"),
        ("files = 'gone'", "cannot read the folder gone"),
        ("files = 'data/a'", "cannot read the folder data/a"),
        ("files = 'data', files = 'data'", "grant `files` is given twice"),
        ("concurrency = 0", "expected a whole number above 0"),
    ] {
        check(&format!("GRANT ({grants})"), &[]).exits(UNUSABLE).says(words);
    }
}

#[test]
fn a_diagnostic_shows_the_grants_and_hides_the_settings_on_either_side() {
    let (options, grant) = ("OPTIONS (files = 'hunter2')", "GRANT (files = 'gone')");
    for clauses in [format!("{options} {grant}"), format!("{grant} {options}")] {
        let told = check(&clauses, &[]).exits(UNUSABLE).says(grant).stderr;
        assert!(!told.contains("hunter2"), "{told}");
    }
}

#[test]
fn spark_refuses_a_grant_of_hosts_by_name() {
    let refused = check("GRANT (hosts = '127.0.0.1:1')", &["--master", "local"]);
    refused.exits(UNUSABLE).says("a GRANT of hosts is not");
}
