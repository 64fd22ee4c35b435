//! `wasmhost test`.

use std::fs;

use crate::docs::with_examples;
use crate::harness::{BINARY, DONE, FAILED, Running, Scratch, UNUSABLE, files, finish};

const JOB: &str = "
    CREATE SOURCE orders (shop INT, qty INT) USING kafka OPTIONS (
      kafka.bootstrap.servers = '${NO_SUCH_BROKER}', subscribe = 't', format = 'avro', schemaRegistryUrl = '${NO_SUCH_URL}');
    CREATE TABLE shops USING postgres OPTIONS (url = '${NO_SUCH_URL}', table = 'shops');
    CREATE SINK totals (PRIMARY KEY (city)) USING postgres OPTIONS (url = '${NO_SUCH_URL}', table = 'totals');
    CREATE SINK copy USING delta OPTIONS (path = 's3://bucket/copy');
    INSERT INTO totals SELECT city, sum(qty) / 2 AS half FROM orders JOIN shops ON id = shop GROUP BY city;
    INSERT INTO copy SELECT qty, _metadata.offset FROM orders WHERE qty >= :least";

fn sampled() -> Scratch {
    let scratch = Scratch::with_job(JOB);
    scratch.put(
        "tests/one/Orders.jsonl",
        r#"{"shop":1,"qty":1} {"shop":1,"qty":3,"_metadata":{"offset":7}} {"shop":2,"qty":5}"#,
    );
    scratch.put("tests/one/shops.jsonl", r#"[{"id":1,"city":"Oslo"},{"id":2}]"#);
    scratch
}

fn test(scratch: &Scratch, more: &[&str]) -> crate::harness::Outcome {
    scratch.call(&[&["test", "job.sql", "--param", "least=3"], more].concat())
}

#[test]
fn a_job_of_services_is_tested_without_any_and_leaves_nothing_behind() {
    let scratch = sampled();
    assert!(test(&scratch, &[]).exits(FAILED).stdout.contains("no rows to compare with"));
    test(&scratch, &["--update"]).exits(DONE);
    assert_eq!(
        scratch.read("tests/one/expected/copy.jsonl"),
        "{\"qty\":3,\"offset\":7}\n{\"qty\":5}\n"
    );
    scratch.put(
        "tests/one/expected/totals.jsonl",
        "\u{feff}{\"half\":2.5,\"city\":null}\r\n\r\n{\"half\":2,\"city\":\"Oslo\"}",
    );
    assert_eq!(test(&scratch, &[]).exits(DONE).stdout, "test one: ok\n");
    assert_eq!(files(&scratch.path(""), |name| name != "tests").len(), 1);
}

#[test]
fn differences_and_rejections_fail_it_and_are_printed() {
    let scratch = sampled();
    scratch.put("tests/one/expected/copy.jsonl", "{\"qty\":5}\n{\"qty\":5}\n");
    scratch.append("tests/one/Orders.jsonl", "\n{\"qty\":\"many\"}\n");
    let printed = test(&scratch, &[]).exits(FAILED).stdout;
    for line in [
        "test one: FAILED",
        "  - {\"qty\":5}",
        "  + {\"qty\":3,",
        "expected/_rejected.jsonl:",
        "many",
    ] {
        assert!(printed.contains(line), "{printed}");
    }
    test(&scratch, &["--update"]).exits(DONE);
    test(&scratch, &["one"]).exits(DONE);
}

#[test]
fn a_misnamed_or_missing_file_does_not_pass_for_a_test() {
    let scratch = sampled();
    test(&scratch, &["two"]).exits(UNUSABLE).says("no test `two`");
    scratch.put("tests/one/expected/total.jsonl", "");
    assert!(test(&scratch, &[]).exits(FAILED).stdout.contains("total.jsonl is named for no sink"));
    scratch.rename("tests/one/Orders.jsonl", "tests/one/order.jsonl");
    test(&scratch, &[]).exits(UNUSABLE).says("did you mean `orders`");
    scratch.rename("tests/one/shops.jsonl", "shops.jsonl");
    test(&scratch, &[]).exits(UNUSABLE).says("add shops.csv");
    scratch.remove("tests");
    test(&scratch, &[]).exits(UNUSABLE).says("there are no tests");
}

#[test]
fn each_example_passes_its_own_tests() {
    let scratch = with_examples();
    let wasmhost = |arguments: &[&str]| {
        let mut command = scratch.with_toolchains(BINARY);
        command.args(arguments);
        command
    };
    finish(&mut wasmhost(&["plugin", "build", "examples/prices/price"]), b"").exits(DONE);
    let mut service = scratch.command("python3");
    let _service =
        Running(service.args(["examples/enrichment/service.py", "address"]).spawn().unwrap());
    let address = || fs::read_to_string(scratch.path("address")).unwrap_or_default();
    scratch.wait_until("the service", || !address().is_empty());
    let jobs = files(&scratch.path("examples"), |_| true).into_iter();
    let jobs = Vec::from_iter(jobs.filter(|file| file.extension().is_some_and(|it| it == "sql")));
    assert!(jobs.len() > 20);
    for job in jobs {
        let mut test = wasmhost(&["test", job.to_str().unwrap()]);
        if job.ends_with("requests/job.sql") {
            test.args(["--plugin", "plugins/examples/access-log"]);
        }
        let outcome = finish(test.env("SERVICE", address()), b"");
        assert!(
            outcome.status.success(),
            "{}: {}{}",
            job.display(),
            outcome.stdout,
            outcome.stderr
        );
    }
}

#[test]
fn decimals_are_compared_in_all_their_digits() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (x DECIMAL(38, 20)) USING csv OPTIONS (path = 'in'); SELECT x FROM s",
    );
    scratch.put("tests/one/s.csv", "x\n1.000000000000000001\n");
    for (last, code) in [(1, DONE), (2, FAILED)] {
        scratch.put(
            "tests/one/expected/select-1.jsonl",
            format!(r#"{{"x":1.00000000000000000{last}}}"#),
        );
        scratch.call(&["test", "job.sql"]).exits(code);
    }
}
