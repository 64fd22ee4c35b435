//! Services that are down, and records that a service cannot serve.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::server::{Answer, Server};
use super::{GET, granting, paths};
use crate::harness::{DONE, FAILED, SOME_REJECTED, Scratch};
use crate::listening::Site;

const FORGIVING: &str = "
from urllib.request import urlopen
def get(url: str) -> str:
    try:
        return urlopen(url, timeout=0.1).read().decode()
    except Exception:
        return 'unknown'";

/// Runs a job through an outage of `server`, which `set_down` begins and ends.
fn outlasts(mut server: Server, symptom: &str, set_down: impl Fn(&mut Server, bool)) {
    let scratch = Scratch::calling(FORGIVING, granting(server.address));
    let urls = Vec::from_iter(paths(50).iter().map(|path| server.url(path)));
    let site = Site::start(&scratch, &["--plugin-timeout", "1s"]);
    scratch.put_urls("a", urls[..1].to_vec());
    scratch.wait_for_rows(1);

    set_down(&mut server, true);
    scratch.put_urls("b", urls[1..].to_vec());
    let waiting = format!("waiting for {}", server.address);
    scratch.wait_for_log(&format!("{waiting}: {symptom}"));
    assert_eq!(site.get("/healthz"), (503, format!("{waiting}\n")));

    set_down(&mut server, false);
    scratch.wait_for_rows(50);
    assert_eq!(scratch.replies(), paths(50));
    assert_eq!(site.get("/healthz").0, 200);
    let log = scratch.read("log");
    assert_eq!([&waiting, "is back"].map(|words| log.matches(words).count()), [1, 1], "{log}");
}

fn outlasts_answers(symptom: &str, answer: fn() -> Answer) {
    let is_down = Arc::new(AtomicBool::new(false));
    let server = Server::start({
        let is_down = Arc::clone(&is_down);
        move |request| if is_down.load(SeqCst) { answer() } else { Answer::ok(&request.path) }
    });
    outlasts(server, symptom, |_, down| is_down.store(down, SeqCst));
}

#[test]
fn a_service_that_refuses_connections_holds_the_batch_until_it_is_back() {
    let set_down =
        |server: &mut Server, down| if down { server.go_down() } else { server.come_up() };
    outlasts(Server::echo(), "cannot connect", set_down);
}

#[test]
fn a_service_that_hangs_holds_the_batch() {
    outlasts_answers("no whole reply within 1s", || Answer::Silence);
}

#[test]
fn a_service_that_is_unavailable_holds_the_batch() {
    outlasts_answers("it answers 503", || Answer::status(503));
}

#[test]
fn a_service_that_throttles_holds_the_batch() {
    let throttle = || Answer::With("429 No\r\nRetry-After: 3".into(), String::new());
    outlasts_answers("it answers 429", throttle);
}

#[test]
fn records_that_a_working_service_always_fails_are_rejected() {
    let server = Server::start(|request| match request.path.as_str() {
        "/hang" => Answer::Silence,
        "/502" => Answer::status(502),
        "/500" => Answer::status(500),
        path => Answer::ok(path),
    });
    let scratch = Scratch::calling(GET, granting(server.address));
    scratch.put_urls("a", ["/hang", "/0", "/502", "/500", "/1"].map(|path| server.url(path)));
    let log = scratch.once_with(&["--plugin-timeout", "1s"]).exits(SOME_REJECTED).stderr;
    assert_eq!(scratch.replies(), paths(2));
    for (reason, words) in scratch.refusals().iter().zip(["no whole reply", "502", "500"]) {
        assert!(reason.contains(words), "{reason}");
    }
    assert!(!log.contains("waiting for"), "{log}");
}

#[test]
fn a_stop_ends_the_wait_and_the_next_run_has_the_batch_again() {
    let mut server = Server::echo();
    let scratch = Scratch::calling(FORGIVING, granting(server.address));
    scratch.put_urls("a", paths(50).iter().map(|path| server.url(path)));
    server.go_down();
    let job = scratch.start(&[]);
    scratch.wait_for_log("waiting for");
    let asked = Instant::now();
    assert_eq!(job.stop(), Some(DONE));
    assert!(asked.elapsed() < Duration::from_secs(10));

    server.come_up();
    scratch.once().exits(DONE);
    assert_eq!(scratch.replies(), paths(50));
}

#[test]
fn once_gives_up_on_a_service_that_stays_down_and_rejects_nothing() {
    let server = Server::start(|_| Answer::status(504));
    let scratch = Scratch::calling(FORGIVING, granting(server.address));
    scratch.put_urls("a", paths(50).iter().map(|path| server.url(path)));
    scratch.once().exits(FAILED).says(&format!("gave up on {}: it answers 504", server.address));
    assert_eq!(scratch.status()["sources"]["lines"]["records"].as_u64().unwrap_or(0), 0);
    assert!(scratch.replies().is_empty() && scratch.refusals().is_empty());
}
