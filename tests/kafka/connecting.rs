//! Logging in, and brokers that are not there.

use std::fs;

use super::node::{Node, SHARED, fresh_name};
use super::writing::sending;
use crate::harness::{BINARY, DONE, FAILED, Scratch, UNUSABLE, files, finish};

/// Copies one topic to another over TLS, with the password from the environment.
fn secure(input: &str, output: &str, login: &str) -> Scratch {
    let at = format!(
        "kafka.bootstrap.servers = '{}', kafka.security.protocol = 'SASL_SSL', {login}",
        SHARED.secure_address
    );
    Scratch::with_job(&format!(
        "CREATE SOURCE s USING kafka OPTIONS ({at}, subscribe = '{input}');
         CREATE SINK o USING kafka OPTIONS ({at}, topic = '{output}');
         INSERT INTO o SELECT value FROM s"
    ))
}

#[test]
fn tls_works_with_scram_and_plain_and_the_password_is_kept_nowhere() {
    let (input, trust) =
        (SHARED.topic(1), format!("kafka.ssl.ca.location = '{}'", SHARED.certificate().display()));
    SHARED.produce(&input, 0, &["private"]);
    for login in [
        "kafka.sasl.mechanism = 'SCRAM-SHA-512', kafka.sasl.username = 'ada', kafka.sasl.password = '${PASSWORD}'",
        r#"kafka.sasl.mechanism = 'PLAIN', kafka.sasl.jaas.config = 'PlainLoginModule required username="\\141d\\141" password="${PASSWORD}";'"#,
    ] {
        let output = fresh_name();
        let scratch = secure(&input, &output, &format!("{trust}, {login}"));
        let run = |password| {
            finish(
                scratch.job(&["--once"]).env("PASSWORD", password).env("WASMHOST_LOG", "debug"),
                b"",
            )
        };
        let refused =
            run("analytically").exits(UNUSABLE).says("cannot log in").says("uthentication");
        let mut seen = refused.stderr + &run("analytical").exits(DONE).stderr;
        SHARED.assert_values(&output, &["private"]);
        seen.extend(
            files(&scratch.path("ckpt"), |_| true)
                .iter()
                .map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()),
        );
        assert!(!seen.contains("analytical"));
    }
}

#[test]
fn a_certificate_that_is_not_trusted_is_refused() {
    let login = "kafka.sasl.mechanism = 'PLAIN', kafka.sasl.username = 'ada', kafka.sasl.password = 'analytical'";
    secure("a", "b", login).once().exits(UNUSABLE).says("certificate");
}

#[test]
fn a_password_in_an_address_is_refused_and_not_repeated() {
    let from = format!("kafka://ada:hunter2@{}/a", SHARED.address);
    let refused =
        Scratch::new().run(&["--from", &from], "").exits(UNUSABLE).says("kafka.sasl.password");
    assert!(!refused.stderr.contains("hunter2"));
}

#[test]
fn a_missing_topic_is_named_and_not_created() {
    let (scratch, topic) = (Scratch::new(), fresh_name());
    for _ in 0..2 {
        let from = format!("kafka://{}/{topic}", SHARED.address);
        scratch
            .run(&["--from", &from], "")
            .exits(UNUSABLE)
            .says(&format!("has no topic `{topic}`"));
    }
}

#[test]
fn a_broker_that_is_down_is_reported_once_and_waited_for_until_a_signal_or_the_bound() {
    let down = Node::stopped();
    let job = format!(
        "CREATE SOURCE s USING kafka OPTIONS ({}, subscribe = 'a'); SELECT offset FROM s",
        down.option()
    );
    let (waiting, bounded) = (Scratch::with_job(&job), Scratch::with_job(&job));
    let job = waiting.start(&[]);
    bounded.once().exits(FAILED).says(&format!("gave up on Kafka at {}", down.address));
    assert_eq!(job.stop(), Some(DONE));
    let log = waiting.read("log");
    assert_eq!(
        (log.matches("warning").count(), log.matches("Connection refused").count()),
        (1, 1),
        "{log}"
    );
}

#[test]
fn a_broker_that_has_moved_is_found_again_through_the_bootstrap_servers() {
    let (mut node, mut elsewhere) = (Node::stopped(), Node::stopped());
    let at = format!("kafka.bootstrap.servers = '{},{}'", node.address, elsewhere.address);
    node.start();
    let [input, output] = [node.topic(1), node.topic(1)];
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s USING kafka OPTIONS ({at}, subscribe = '{input}');
         CREATE SINK o USING kafka OPTIONS ({at}, topic = '{output}');
         INSERT INTO o SELECT value FROM s"
    ));
    let job = scratch.start(&[]);
    node.produce(&input, 0, &["before"]);
    node.assert_values(&output, &["before"]);

    node.kill();
    scratch.wait_for_log("waiting for Kafka");
    node.trade_address(&mut elsewhere);
    node.start();
    node.produce(&input, 0, &["after"]);
    node.assert_values(&output, &["before", "after"]);
    assert_eq!(job.stop(), Some(DONE));
}

#[test]
fn check_refuses_a_sasl_mechanism_that_is_not_built_in() {
    for mechanism in ["GSSAPI", "AWS_MSK_IAM", "SCRAM-SHA-1"] {
        let scratch = secure("a", "b", &format!("kafka.sasl.mechanism = '{mechanism}'"));
        finish(scratch.command(BINARY).args(["check", "job.sql"]), b"")
            .exits(UNUSABLE)
            .says(&format!("`{mechanism}` is not supported"));
    }
}

#[test]
fn mistakes_in_kafka_options_are_named() {
    let source = |columns: &str, options: &str| {
        let sink = format!(
            "CREATE SINK o USING kafka OPTIONS ({}, topic = 'b'); INSERT INTO o SELECT 1 AS value FROM s",
            SHARED.option()
        );
        Scratch::with_job(&format!(
            "CREATE SOURCE s {columns} USING kafka OPTIONS ({}, {options}); {sink}",
            SHARED.option()
        ))
    };
    for (scratch, cause) in [
        (source("", ""), "exactly one of"),
        (
            source("", "subscribe = 'a', kafka.security.protocol = 'SASL_SSL'"),
            "kafka.sasl.mechanism",
        ),
        (
            source("", "subscribe = 'a', startingOffset = 'latest'"),
            "did you mean `startingOffsets`?",
        ),
        (source("", "subscribe = 'a', kafka.no.such = 1"), "No such configuration property"),
        (source("", "subscribe = 'a', kafka.auto.offset.reset = 'latest'"), "use startingOffsets"),
        (source("", "subscribePattern = '.*'"), "would read what it writes"),
        (source("(n INT)", "subscribe = 'a'"), "they need a `format`"),
        (sending("", "SELECT v AS value FROM s", ""), "needs the option `topic`"),
        (sending("topic = 'b'", "SELECT v AS value, k FROM s", ""), "or send whole rows"),
        (sending("topic = 'b'", "SELECT v AS value, k AS partition FROM s", ""), "must be an INT"),
    ] {
        scratch.once().exits(UNUSABLE).says(cause);
    }
}
