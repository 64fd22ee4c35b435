//! Many calls at once.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use super::server::{Answer, Server};
use super::{GET, granting, paths};
use crate::harness::{DONE, Scratch};

#[test]
fn all_workers_together_have_as_many_calls_in_flight_as_granted_and_rows_keep_their_order() {
    let (in_flight, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let server = Server::start({
        let most = Arc::clone(&most);
        move |request| {
            most.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
            // However slowly guests start, the first requests are there to meet the last.
            let longest = if most.load(SeqCst) < 5 { 500 } else { 20 };
            thread::sleep(Duration::from_millis(fastrand::u64(longest / 2..longest)));
            in_flight.fetch_sub(1, SeqCst);
            Answer::ok(&request.path)
        }
    });
    let grants = format!("GRANT (hosts = '{}', concurrency = 5)", server.address);
    let scratch = Scratch::calling(GET, grants);
    for (file, paths) in paths(120).chunks(20).enumerate() {
        scratch.put_urls(&file.to_string(), paths.iter().map(|path| server.url(path)));
    }
    scratch.once_with(&["--threads", "3"]).exits(DONE);
    assert_eq!(scratch.replies(), paths(120));
    assert_eq!((most.load(SeqCst), server.connections(), server.requests().len()), (5, 5, 120));
}

#[test]
fn the_time_limit_is_for_one_record_and_not_for_all_of_them() {
    let server = Server::start(|request| {
        thread::sleep(Duration::from_millis(100));
        Answer::ok(&request.path)
    });
    let source = "
from urllib.request import urlopen
class Get:
    def step(self, all: str | None, url: str) -> str:
        return (all or '') + urlopen(url).read().decode()
    def merge(self, earlier: str, later: str) -> str:
        return earlier + later
    def finish(self, all: str) -> str:
        return all";
    let scratch = Scratch::calling(source, granting(server.address));
    scratch.put_urls("a", paths(16).iter().map(|path| server.url(path)));
    scratch.once_with(&["--plugin-timeout", "1s"]).exits(DONE);
    assert_eq!((scratch.replies(), server.requests().len()), (vec![paths(16).concat().into()], 16));
}

#[test]
fn a_crash_repeats_calls_and_no_results() {
    let server = Server::echo();
    let scratch = Scratch::calling(GET, granting(server.address));
    scratch.put_urls("a", paths(10).iter().map(|path| server.url(path)));
    scratch.crash_at("staged");
    scratch.once().exits(DONE);
    assert_eq!(scratch.replies(), paths(10));
    assert_eq!(server.requests().len(), 20);
}
