//! No message quotes a secret.

use super::check;
use crate::harness::{BINARY, Scratch, UNUSABLE, finish};

const SECRET: &str = "hunter2";

/// Its last statement has a mistake, so that it reaches no broker.
const JOB: &str = r#"CREATE VIEW v AS SELECT 'a' AS b FROM t; -- kafka.sasl.password = 'hunter2'
CREATE PLUGIN 'p.wasm' OPTIONS (path = 'hunter2', salt "hunter2");
CREATE SOURCE s USING kafka OPTIONS (subscribe = 't', kafka.sasl.password = 'hunter2', -- or hunter2
  'kafka.sasl.jaas.config' = 'Module required
    username="me" password="hunter2";', kafka.ssl.key.pem '${PEM:-hunter2}', pw = "hunter2");
CREATE SINK o USING json OPTIONS (path = 'https://me:hunter2@example.com/a');
INSERT INTO o SELECT b FROM v"#;

/// Checks `job` with the log in both formats, and gives the text.
#[track_caller]
fn told(job: &str, arguments: &[&str]) -> String {
    let scratch = Scratch::with_job(job);
    let [text, json] = ["text", "json"].map(|format| {
        let mut command = scratch.command(BINARY);
        command.args(["--log-format", format, "check"]).args(arguments);
        let outcome = finish(command.env("PASSWORD", SECRET).env("OTHER", SECRET), b"");
        outcome.stdout + &outcome.stderr
    });
    assert!(!text.contains(SECRET) && !json.contains(SECRET), "{job}\n{text}\n{json}");
    text
}

#[test]
fn a_secret_is_masked_and_the_rest_of_its_line_is_shown() {
    let job = "CREATE SOURCE s USING kafka OPTIONS (kafka.bootstrap.servers = 'a:1',
kafka.sasl.password = 'hunter2', subscribe = 't', formt = '${NONE:-json}');
SELECT 1 FROM s";
    let expected = "\
error: source `s` has no option `formt`
   ╭─[job.sql:2:51]
 2 │ kafka.sasl.password = '***', subscribe = 't', formt = '***');
   ·                                               ─────
   ╰────
help: did you mean `format`?
";
    assert_eq!(check(job).exits(UNUSABLE).stderr, expected);
}

#[test]
fn a_mistake_among_options_is_told_without_their_secrets() {
    for (options, shown) in [
        ("kafka.sasl.pasword = 'hunter2'", "kafka.sasl.pasword = '***'"),
        ("kafka.sasl.password = hunter2", "found `***`"),
        ("kafka.sasl.password = a;hunter2 hunter2@b", "expected a value in quotes"),
        ("kafka.sasl.password: 'hunter2'", "found `:`"),
        ("kafka.sasl.password = 'it's hunter2'", "unterminated"),
        ("kafka.sasl.password = 'a'hunter2'b'", "found `***`"),
        ("kafka.sasl.password = 'a${hunter2!}'", "must hold the name of a variable"),
        ("kafka.sasl.password = '${UNSET}'", "password = '${UNSET}'"),
        ("kafka.sasl.jaas.config = 'M user='me' password='hunter2';'", "found `***`"),
        ("kafka.sasl.jaas.config = 'M\nhunter2\n'", "expected username="),
        ("kafka.sasl.oauthbearer.method = 'hunter2'", "kafka.sasl.oauthbearer.method"),
        ("subscribe = 't' pw = 'hunter2'", "found `pw`"),
        ("subscribe = 't, pw = 'hunter2'", "subscribe = 't,***"),
        ("maxOffsetsPerTrigger = -1, pw = -hunter2", "maxOffsetsPerTrigger = -1, pw = ***"),
        ("'hunter2'", "expected a value"),
        ("format = '${OTHER}'", "`${OTHER}` is not supported"),
        ("format = 'thrift', pw = 'hunter2'", "`thrift` is not supported"),
        ("kafka.bootstrap.servers = 'me:hunter2@a:1'", "'me:***@a:1'"),
    ] {
        let job = format!("CREATE SOURCE s USING kafka OPTIONS ({options}); SELECT 1 FROM s");
        let told = told(&job, &["job.sql"]);
        assert!(told.contains(shown), "{told}");
    }
}

#[test]
fn a_string_that_lacks_its_quote_is_shown_where_it_begins() {
    let told = told(&JOB.replace("subscribe = 't'", "subscribe = 't"), &["job.sql"]);
    assert!(told.contains("unterminated") && told.contains("[job.sql:3:50]"), "{told}");
}

#[test]
fn no_slip_of_one_character_shows_a_secret() {
    // On one line, every snippet has every secret that is near.
    let one_line = JOB.replace("-- or hunter2", "").replace("--", "/*").replacen('\n', " */ ", 1);
    for job in [JOB, &one_line.replace('\n', " ")] {
        for (at, _) in job.match_indices(['\'', '"', '(', ')', ',', ';', '=']) {
            told(&[&job[..at], &job[at + 1..]].concat(), &["job.sql"]);
        }
    }
}

#[test]
fn the_command_line_and_the_environment_keep_their_secrets() {
    let kafka = "--from=kafka://127.0.0.1:1/t";
    for arguments in [
        &["--option", "kafka.sasl.password:hunter2"][..],
        &["--option", "a=b", "c=d", "password=hunter2"],
        &["--option", "pasword=hunter2"],
        &[kafka, "--option", "kafka.sasl.oauthbearer.method=hunter2"],
        &["--from", "kafka://me:hunter2@127.0.0.1:1/t"],
        &["--from", "kafka://me:a/hunter2@127.0.0.1:1/t"],
        &["--from", "sftp://me:hunter2@example.com/in"],
        &["--sql", "CREATE TABLE t USING csv OPTIONS (path = 's3://a/b?sig=hunter2')"],
        &["--to", "statsd://me:hunter2@127.0.0.1:1"],
        &["--plugin", "https://hunter2@example.com/p.wasm"],
        &["--threads", "https://me:hunter2@example.com"],
        &["--sql", "CREATE PLUGIN 'strlen.wasm' OPTIONS (a = 'hunter2'); SELECT 1 FROM input"],
        &["--sql", "CREATE TABLE t USING csv OPTIONS (path = '${PASSWORD}'); SELECT 1 FROM input"],
        &["--sql", "SELECT 1 FROM input WHERE value = 'https://me:hunter2@example.com'"],
    ] {
        assert!(!told("", arguments).is_empty());
    }
}
