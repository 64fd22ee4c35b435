//! What is served, and to whom.

use std::io::Write;
use std::net::TcpStream;

use super::Site;
use crate::changes::guests::{JOB, PLUGIN, plain, sha256, stamp};
use crate::harness::{DONE, Scratch, UNUSABLE};

const COPY: &str = "
    CREATE SOURCE s (n INT) USING csv OPTIONS (path = 'in', header = false, maxFilesPerTrigger = 1);
    CREATE SINK `o \"1\"` USING json OPTIONS (path = 'out');
    INSERT INTO `o \"1\"` SELECT n FROM s";

#[test]
fn metrics_count_records_and_show_the_lag_until_it_is_gone() {
    let scratch = Scratch::with_job(COPY);
    scratch.put("in/1.csv", "1\n2\nthree\n");
    scratch.put("in/2.csv", "4\n5\n");
    let site = Site::start(&scratch, &["--trigger", "1h"]);
    site.await_metric(&scratch, r#"records_out_total{sink="o \"1\""}"#, 2.0);
    site.await_metric(&scratch, r#"lag_bytes{source="s"}"#, 4.0);
    assert_eq!(site.metric(r#"records_in_total{source="s"}"#), Some(3.0));
    assert_eq!(site.metric(r#"records_rejected_total{source="s"}"#), Some(1.0));
    assert_eq!(site.metric("batches_total"), Some(1.0));
    assert!(site.metric("last_batch_seconds") > Some(0.0));
    assert_eq!(site.get("/healthz"), (200, "ok\n".into()));
    assert!(site.get("/metrics").1.contains("# TYPE wasmhost_records_in_total counter"));
    assert_eq!(site.job.stop(), Some(DONE));

    scratch.put("log", "");
    let site = Site::start(&scratch, &[]);
    site.await_metric(&scratch, r#"records_in_total{source="s"}"#, 2.0);
    site.await_metric(&scratch, r#"lag_bytes{source="s"}"#, 0.0);
}

#[test]
fn metrics_show_the_watermark_and_the_size_of_state() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (k INT, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 10 SECONDS)
           USING csv OPTIONS (path = 'in', header = false);
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT a.k FROM s a JOIN s b ON a.k = b.k AND a.at = b.at",
    );
    scratch.put("in/1.csv", "1,1970-01-01 00:01:40\n");
    let site = Site::start(&scratch, &[]);
    site.await_metric(&scratch, r#"watermark_timestamp_seconds{query="o"}"#, 90.0);
    for place in ["disk", "memory"] {
        assert!(site.metric(&format!("state_bytes{{place=\"{place}\"}}")) > Some(0.0));
    }
}

#[test]
fn metrics_follow_a_plugin_through_its_faults_and_a_swap() {
    let scratch = Scratch::with_job(JOB);
    let is = |n| format!("(i64.eq (local.get $n) (i64.const {n}))");
    let first =
        stamp(1, &format!("(if (result i32) {} (then unreachable) (else {}))", is(2), is(3)));
    scratch.put("p.wasm", &first);
    scratch.feed(5);
    let site = Site::start(&scratch, &PLUGIN);
    site.await_metric(&scratch, r#"plugin_faults_total{kind="trap",plugin="p.wasm"}"#, 1.0);
    assert_eq!(site.metric(r#"plugin_errors_total{plugin="p.wasm"}"#), Some(1.0));
    assert!(site.metric(r#"plugin_seconds_total{plugin="p.wasm"}"#) > Some(0.0));

    let version =
        |wasm: &[u8]| format!("plugin_info{{plugin=\"p.wasm\",sha256=\"{}\"}}", sha256(wasm));
    assert_eq!(site.metric(&version(&first)), Some(1.0));
    scratch.put("p.wasm", plain(2));
    site.await_metric(&scratch, &version(&plain(2)), 1.0);
    assert_eq!(site.metric(&version(&first)), None);
}

#[test]
fn a_job_is_starting_until_its_table_is_written() {
    let scratch = Scratch::with_job(&format!(
        "CREATE TABLE t (n INT) USING csv OPTIONS (path = 't.csv', header = false); \
         {COPY} JOIN t USING (n)"
    ));
    let mut table = std::fs::File::create(scratch.path("t.csv")).unwrap();
    table.write_all(b"1\n").unwrap();
    let site = Site::start(&scratch, &[]);
    let mut looks = 0;
    scratch.wait_until("many looks after the checkpoint is open", || {
        table.write_all(b"1\n").unwrap();
        assert_eq!(site.get("/healthz"), (503, "starting\n".into()));
        looks += usize::from(scratch.path("ckpt/staged").exists());
        looks == 30
    });
    drop(table);
    site.await_metric(&scratch, "healthy", 1.0);
}

#[test]
fn a_bare_port_is_for_this_machine_and_only_our_own_names_are_answered() {
    let scratch = Scratch::with_job(COPY);
    let site = Site::start(&scratch, &["--listen-name", "jobs.example.com"]);
    assert!(site.address.starts_with("127.0.0.1:"));
    for (host, status) in [
        ("localhost:80", 200),
        ("[::1]:80", 200),
        ("worker-1", 200),
        ("Jobs.Example.com:443", 200),
        ("other.example", 403),
        ("127.0.0.1.other.example", 403),
        ("localhost.other.example:80", 403),
    ] {
        assert_eq!(["GET /", "GET /metrics"].map(|it| site.ask(it, host).0), [status; 2], "{host}");
    }
    assert_eq!(site.ask("POST /", "localhost").0, 405);
    assert_eq!(site.get("/../job.sql").0, 404);

    let other = Scratch::with_job(COPY);
    other.once_with(&["--listen", &site.address]).exits(UNUSABLE).says("cannot listen on");
    assert!(!other.path("ckpt").exists());
}

#[test]
fn clients_that_hang_or_talk_nonsense_hold_up_neither_the_job_nor_the_next_client() {
    let scratch = Scratch::with_job(COPY);
    let site = Site::start(&scratch, &[]);
    let connect = |_| TcpStream::connect(&site.address).unwrap();
    let mut idle: Vec<_> = (0..100).map(connect).collect();
    _ = idle[99].write_all(&[0xFF; 100_000]);
    scratch.put("in/1.csv", "1\n");
    site.await_metric(&scratch, r#"records_in_total{source="s"}"#, 1.0);
    assert!(std::fs::read_dir(format!("/proc/{}/fd", site.job.0.id())).unwrap().count() < 70);
}

#[test]
fn the_page_has_the_rows_the_state_and_the_watermark_of_each_operator() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (k STRING, at TIMESTAMP, WATERMARK FOR at AS at) USING csv OPTIONS (path = 'in', header = false);
         SELECT count(*) FROM (SELECT DISTINCT k, at FROM s) GROUP BY window(at, '1 hour')",
    );
    scratch.put("in/1.csv", "a,2024-03-01 09:00\na,2024-03-01 09:00\nb,2024-03-01 09:00\n");
    let site = Site::start(&scratch, &[]);
    let steps = [
        "drop repeats</span><small>3 rows in</small>",
        "<small>2 rows in</small><small>1 in its state</small><small>watermark <time>2024-03-01 09:00:00",
    ];
    scratch.wait_until("the figures", || steps.iter().all(|step| site.get("/").1.contains(step)));
}

#[test]
fn beyond_loopback_a_probe_and_a_scraper_are_answered_under_any_name() {
    let scratch = Scratch::with_job(COPY);
    let site = Site::start_at(&scratch, "0.0.0.0:0", &[]);
    site.await_metric(&scratch, "healthy", 1.0);
    let answers =
        ["GET /healthz", "GET /metrics", "GET /"].map(|it| site.ask(it, "job.prod.svc").0);
    assert_eq!(answers, [200, 200, 403]);
}
