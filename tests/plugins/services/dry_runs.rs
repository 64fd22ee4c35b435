//! Trials and `plugin diff` call no service unless they are asked to.

use super::server::Server;
use super::{GET, granting, paths};
use crate::harness::{DONE, Scratch};

/// It marks its requests, and would hide that one has failed.
const MARKED: &str = "
from urllib.request import urlopen
def get(url: str) -> str:
    try:
        return urlopen(url + '?new').read().decode() if url else 'nothing'
    except BaseException:
        raise ValueError('no answer')";

/// How many requests `server` has had once `MARKED` has taken over from `GET`, after ten records.
fn requests_by_a_swap(server: &Server, grants: String) -> usize {
    let scratch = Scratch::calling(GET, grants);
    scratch.put_urls("a", paths(10).iter().map(|path| server.url(path)));
    let _job = scratch.start(&[]);
    scratch.wait_for_rows(10);
    scratch.build_python(MARKED);
    scratch.wait_for_log("runs from batch");
    let requests = server.requests().len();
    scratch.put_urls("b", [server.url("/10")]);
    scratch.wait_for_rows(11);
    assert_eq!(scratch.replies()[10], "/10?new");
    requests
}

#[test]
fn a_trial_sends_nothing_and_does_not_hold_that_against_a_version() {
    let server = Server::echo();
    assert_eq!(requests_by_a_swap(&server, granting(server.address)), 10);
}

#[test]
fn a_trial_makes_calls_if_the_grant_says_so() {
    let server = Server::echo();
    let grants = format!("GRANT (hosts = '{}', trialCalls = true)", server.address);
    assert!(requests_by_a_swap(&server, grants) > 10);
}

#[test]
fn a_trial_at_a_start_sends_nothing_and_refuses_a_version_that_calls_another_host() {
    let (server, other) = (Server::echo(), Server::echo());
    let scratch = Scratch::calling(GET, granting(server.address));
    scratch.put_urls("a", [server.url("/0")]);
    scratch.once().exits(DONE);
    scratch.build_python(&GET.replace("(url)", &format!("('{}')", other.url("/"))));
    scratch.put_urls("b", [server.url("/1")]);
    scratch.once().exits(DONE).says("refused version").says("the sandbox denies");
    assert_eq!(scratch.replies(), paths(2));
    assert_eq!((server.requests().len(), other.connections()), (2, 0));
}

#[test]
fn diff_counts_the_records_that_need_a_service_and_compares_them_with_calls() {
    let server = Server::echo();
    let scratch = Scratch::calling(GET, granting(server.address));
    scratch.put("new.py", MARKED);
    scratch.put_urls("a", [server.url("/0"), String::new(), server.url("/1")]);
    let diff = |more: &[&str]| {
        scratch.plugin(&[&["diff", "p.wasm", "new.py", "job.sql"], more].concat()).exits(DONE)
    };
    diff(&[]).says("differences: 1 of 3 records").says("could not compare 2 records");
    assert_eq!(server.connections(), 0);
    diff(&["--calls"]).says("differences: 3 of 3 records");
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn a_trial_that_may_make_calls_does_not_wait_for_a_service_that_is_down() {
    let (server, mut dead) = (Server::echo(), Server::echo());
    dead.go_down();
    let hosts = format!("{}, {}", server.address, dead.address);
    let scratch = Scratch::calling(GET, format!("GRANT (hosts = '{hosts}', trialCalls = true)"));
    scratch.put_urls("a", [server.url("/0")]);
    let _job = scratch.start(&[]);
    scratch.wait_for_rows(1);
    scratch.build_python(&GET.replace("(url)", &format!("('{}')", dead.url("/"))));
    scratch.wait_for_log("runs from batch");
    assert!(!scratch.read("log").contains("waiting for"));
}
