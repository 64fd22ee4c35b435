//! The plugins in `plugins/examples` do what they say.

use serde_json::{Value, json};

use crate::harness::{DONE, Scratch};

struct Example(Scratch, &'static str);

impl Example {
    fn build(name: &'static str) -> Self {
        let scratch = Scratch::new();
        scratch.copy_sources(&format!("plugins/examples/{name}"), name);
        scratch.plugin(&["build", name]).exits(DONE);
        Self(scratch, name)
    }

    /// The rows of a query on these lines.
    fn query(&self, query: &str, lines: &str) -> Vec<Value> {
        let file = format!("{0}/{0}.wasm", self.1);
        self.0.run(&["--plugin", &file, "--once", "--sql", query], lines).rows()
    }

    /// The function's result, or the message that rejects the record.
    fn call(&self, arguments: &[&str]) -> Value {
        let file = format!("{0}/{0}.wasm", self.1);
        let outcome = self.0.plugin(&[&["call", &file], arguments].concat());
        outcome.rows().pop().unwrap_or(outcome.stderr.trim_end().into())
    }
}

#[test]
fn mask_gives_each_address_a_pseudonym_under_its_key() {
    let mask = Example::build("mask");
    let masked = |text, key| mask.call(&["mask_emails", text, "--option", key]);
    assert_eq!(
        masked(
            "From 'Ada@Example.org' to ada@example.org, o'né+1@mail.example.org. @home",
            "key=k"
        ),
        "From '348da1b5be80b40c@example.org' to 348da1b5be80b40c@example.org, 308f2895a551eed5@mail.example.org. @home"
    );
    assert_ne!(masked("ada@example.org", "key=k"), masked("ada@example.org", "key=other"));
    assert_eq!(
        masked("a@b.c", "kye=k"),
        "warning: mask/mask.wasm has not asked for its setting `kye`; it found no `key`\n\
         error: mask_emails: the setting `key` is missing"
    );
    let long = "a".repeat(100_000);
    assert_eq!(masked(&long, "key=k"), long);
}

#[test]
fn access_log_reads_both_of_the_usual_formats() {
    let log = Example::build("access-log");
    let parsed = |line| log.call(&["parse_access_log", line]);
    assert_eq!(
        parsed(
            r#"192.0.2.1 - ada [29/Feb/2024:01:02:03 +0100] "GET /a b?c=\" HTTP/1.1" 200 512 "-" "curl/8.5""#
        ),
        json!({"client": "192.0.2.1", "user": "ada", "time": "2024-02-29T00:02:03.000Z",
            "method": "GET", "path": r#"/a b?c=\""#, "status": 200, "bytes": 512, "agent": "curl/8.5"})
    );
    assert_eq!(
        parsed(r#"::1 - - [01/Jan/2024:00:00:00 +0000] "\x16\x03" 400 -"#),
        json!({"client": "::1", "time": "2024-01-01T00:00:00.000Z", "status": 400})
    );
    assert_eq!(parsed("hello"), "error: parse_access_log: no [time]");
}

#[test]
fn normalize_url_gives_a_page_one_spelling() {
    let urls = Example::build("normalize-url");
    for (url, normal) in [
        (
            "HTTP://u:p@Example.ORG:80/a/./b/../C?z=1&utm_x=y&a=2&a=1#top",
            "http://example.org/a/C?a=2&a=1&z=1",
        ),
        ("https://example.org:80?", "https://example.org:80/"),
        ("https://[::1]:443/%C3%A9%2Fx/", "https://[::1]/%C3%A9%2Fx/"),
        ("example.org/a", "error: normalize_url: not an absolute URL"),
    ] {
        assert_eq!(urls.call(&["normalize_url", url]), normal);
    }
}

#[test]
fn user_agent_tells_browsers_from_those_that_they_name() {
    let agents = Example::build("user-agent");
    for (header, client) in [
        (
            "Mozilla/5.0 (Windows NT 10.0) Chrome/120.0.0.0 Safari/537.36 Edg/121.0",
            json!({"browser": "Edge", "version": 121, "system": "Windows", "device": "desktop"}),
        ),
        (
            "Mozilla/5.0 (iPhone; like Mac OS X) Version/17.1 Mobile/15E148 Safari/604.1",
            json!({"browser": "Safari", "version": 17, "system": "iOS", "device": "phone"}),
        ),
        ("Mozilla/5.0 (compatible; Googlebot/2.1)", json!({"device": "bot"})),
        ("", json!({"device": "unknown"})),
    ] {
        assert_eq!(agents.call(&["parse_user_agent", header]), client);
    }
}

#[test]
fn cards_masks_only_numbers_that_pass_the_check() {
    let cards = Example::build("cards");
    for (text, masked) in [
        ("é 4111 1111 1111 1111 123.", "é **** **** **** 1111 123."),
        ("no. 7 3782-822463-10005", "no. 7 ****-******-*0005"),
        ("4111111111111112 and 555-0100", "4111111111111112 and 555-0100"),
        ("", ""),
    ] {
        assert_eq!(cards.call(&["mask_cards", text]), masked);
    }
}

#[test]
fn top_k_finds_the_frequent_among_more_values_than_it_can_count() {
    let top = Example::build("top-k");
    let query = "SELECT top_k(value, 2) AS top FROM input";
    let counted = json!([{"value": "b", "count": 3}, {"value": "a", "count": 1}]);
    assert_eq!(top.query(query, "b\nc\nb\na\nb\n"), [json!({"top": counted})]);

    let lines = (0..3000).map(|n| format!("{}\n", ["x", "x", "y", &n.to_string()][n % 4]));
    let found = &top.query(query, &lines.collect::<String>())[0]["top"];
    assert_eq!([&found[0]["value"], &found[1]["value"]], ["x", "y"]);
    assert!((1500 - 3000 / 16..=1500).contains(&found[0]["count"].as_u64().unwrap()));
}

#[test]
fn spikes_scores_a_value_against_its_own_keys_past() {
    let query = "SELECT value FROM (SELECT value, spike_score(substring(value, 2))
        OVER (PARTITION BY substring(value, 1, 1)) AS score FROM input) WHERE abs(score) > 4";
    let lines = "a10\nb500\na11\nb510\n".repeat(4) + "aNaN\nb505\na505\n";
    assert_eq!(Example::build("spikes").query(query, &lines), [json!({"value": "a505"})]);
}
