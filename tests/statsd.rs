//! The StatsD sink.

use std::net::UdpSocket;
use std::time::Duration;

use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE};

struct Server(UdpSocket);

impl Server {
    fn new() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        Self(socket)
    }

    /// A job that sends it this query of `s (k, n, v)`.
    fn job(&self, query: &str) -> Scratch {
        Scratch::with_job(&format!(
            "CREATE SOURCE s (k STRING, n INT, v DOUBLE) USING json OPTIONS (path = 'in');
             CREATE SINK shop USING statsd OPTIONS (address = '{}');
             INSERT INTO shop {query}",
            self.0.local_addr().unwrap()
        ))
    }

    /// All lines that it has been sent since the last call.
    fn lines(&self) -> Vec<String> {
        self.0.send_to(b"end", self.0.local_addr().unwrap()).unwrap();
        let (mut lines, mut buffer) = (Vec::new(), [0; 2000]);
        loop {
            let length = self.0.recv(&mut buffer).unwrap();
            assert!(length <= 1432);
            match str::from_utf8(&buffer[..length]).unwrap() {
                "end" => return lines,
                text => lines.extend(text.lines().map(String::from)),
            }
        }
    }
}

#[test]
fn each_changed_aggregate_is_a_gauge_and_a_number_that_is_a_key_names_it() {
    let server = Server::new();
    let scratch =
        server.job("SELECT k, n, sum(v) AS total, count(*) AS sales FROM s GROUP BY k, n");
    scratch.put("in/1.json", "{\"k\":\"a\",\"n\":1,\"v\":2.5}\n{\"k\":\"b\",\"n\":2}\n");
    scratch.once().exits(DONE);
    assert_eq!(
        server.lines(),
        ["shop.a.1.total:2.5|g", "shop.a.1.sales:1|g", "shop.b.2.sales:1|g"]
    );
    scratch.put("in/2.json", "{\"k\":\"a\",\"n\":1,\"v\":-4}\n");
    scratch.once().exits(DONE);
    assert_eq!(
        server.lines(),
        ["shop.a.1.total:0|g", "shop.a.1.total:-1.5|g", "shop.a.1.sales:2|g"]
    );
}

#[test]
fn a_name_from_data_cannot_add_a_metric_or_take_that_of_another() {
    let server = Server::new();
    let scratch = server.job("SELECT k, v FROM s");
    let record =
        |k: Option<&str>, v: &str| format!("{{\"k\":{},\"v\":{v}}}\n", serde_json::json!(k));
    let names = [
        Some("a:1|c\nadmin"),
        Some("a.b"),
        Some("a_2Eb"),
        Some(""),
        None,
        Some(&*"x".repeat(2000)),
    ]
    .map(|it| record(it, "1"));
    scratch.put("in/1.json", names.concat() + &record(Some("a"), "\"NaN\""));
    scratch.once().exits(SOME_REJECTED);
    let expected = ["a_3A1_7Cc_0Aadmin", "a_2Eb", "a__2Eb", "_empty", "_null"];
    assert_eq!(server.lines(), expected.map(|name| format!("shop.{name}.v:1|g")));
    assert_eq!(scratch.rows("ckpt/rejected").len(), 2);
}

#[test]
fn a_number_that_is_made_of_keys_names_its_gauge_even_in_a_union() {
    let server = Server::new();
    let scratch = server.job(
        "SELECT n + 1 AS next, count(*) AS sales FROM s GROUP BY n
         UNION ALL SELECT 0, count(*) * 10 FROM s",
    );
    scratch.put("in/1.json", "{\"n\":7}\n");
    scratch.once().exits(DONE);
    assert_eq!(server.lines(), ["shop.8.sales:1|g", "shop.0.sales:10|g"]);
}

#[test]
fn many_gauges_are_cut_into_datagrams_between_lines() {
    let server = Server::new();
    let scratch = server
        .job("SELECT concat('k', i) AS k, i FROM s LATERAL VIEW explode(sequence(1, n)) t AS i");
    scratch.put("in/1.json", "{\"n\":500}\n");
    scratch.once().exits(DONE);
    assert_eq!(server.lines(), Vec::from_iter((1..=500).map(|n| format!("shop.k{n}.i:{n}|g"))));
}

#[test]
fn rows_that_make_no_gauges_are_refused() {
    for (query, cause) in [
        ("SELECT n FROM s GROUP BY n", "needs a column of numbers"),
        ("SELECT array(k) AS a, v FROM s", "`a` is ARRAY<STRING>"),
        ("SELECT v AS `a b`, n AS a_b FROM s", "two gauges would be called `a_b`"),
    ] {
        Server::new().job(query).once().exits(UNUSABLE).says(cause);
    }
}
