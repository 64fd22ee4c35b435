//! A store that is down is waited for, and one that will never work is named.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::proxy::{Fate, Proxy, THROTTLE};
use super::{COPY, Lake};
use crate::harness::{DONE, FAILED, Outcome, SOME_REJECTED, UNUSABLE, finish};

#[test]
fn a_running_job_waits_out_an_outage_and_can_be_stopped_in_one() {
    for fate in [Fate::Drop, THROTTLE] {
        let is_down = Arc::new(AtomicBool::new(false));
        let its = is_down.clone();
        let proxy =
            Proxy::start(move |_| if its.load(Ordering::Relaxed) { fate } else { Fate::Pass });
        let mut lake = Lake::new(COPY);
        lake.address.clone_from(&proxy.address);
        lake.feed(0..2);
        let job = lake.start();
        lake.wait_for_rows(2);
        is_down.store(true, Ordering::Relaxed);
        lake.feed(2..4);
        lake.scratch.wait_for_log("waiting for s3://lake");
        is_down.store(false, Ordering::Relaxed);
        lake.wait_for_rows(4);
        is_down.store(true, Ordering::Relaxed);
        assert_eq!((job.stop(), lake.numbers()), (Some(DONE), Vec::from_iter(0..4)));
    }
}

#[test]
fn a_start_gives_up_on_a_store_that_stays_down_with_the_code_for_trying_again() {
    let mut lake = Lake::new(COPY);
    lake.address = "127.0.0.1:1".into();
    lake.call("run job.sql").exits(FAILED).says("gave up after").says("Connection refused");
}

#[test]
fn a_wrong_key_or_a_missing_bucket_is_named_and_no_secret_is_shown() {
    let lake = Lake::new("");
    for flag in ["--from", "--to", "--checkpoint", "--plugin"] {
        let run = |url: &str, variables: &[(&str, &str)]| {
            let mut command = lake.command(&format!("run --once {flag} {url}/x"));
            command.env("WASMHOST_LOG", "trace").envs(variables.iter().copied());
            let refused = finish(&mut command, b"").exits(UNUSABLE);
            assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
            refused
        };
        run("s3://absent", &[]).says("there is no such bucket");
        run("${LAKE}", &[("AWS_SECRET_ACCESS_KEY", "hunter2")]).says("check the credentials");
        run("${LAKE}", &[("AWS_SESSION_TOKEN", "hunter2")]).says("check the credentials");
        run("${LAKE}", &[("AWS_ALLOW_HTTP", "false")]).says("AWS_ALLOW_HTTP=true");
        run("${LAKE}", &[("AWS_SESSION_TOKEN", "hunter2\n")]).says("check the variables");
        run("s3://me:hunter2@lake", &[]).says("environment variables");
    }
}

impl Lake {
    /// Runs once, while the requests that have `words` in their first line are refused.
    fn once_refusing(&mut self, words: &'static str, status: u16, code: &'static str) -> Outcome {
        let fate = move |line: &str| {
            if line.contains(words) { Fate::Refuse(status, code) } else { Fate::Pass }
        };
        let direct = std::mem::replace(&mut self.address, Proxy::start(fate).address);
        let outcome = self.once();
        self.address = direct;
        outcome
    }
}

#[test]
fn an_object_that_the_store_withholds_costs_only_itself_but_an_expired_key_stops_the_job() {
    for (status, code, exit, numbers) in [
        (403, "AccessDenied", SOME_REJECTED, &[1][..]),
        (404, "NoSuchKey", SOME_REJECTED, &[1]),
        (400, "ExpiredToken", FAILED, &[]),
    ] {
        let mut lake = Lake::new(COPY);
        lake.feed(0..1);
        lake.feed(1..2);
        lake.once_refusing("in/00000000", status, code).exits(exit).says("in/00000000");
        assert_eq!(lake.numbers(), numbers);
        lake.once().exits(DONE);
        assert_eq!(lake.numbers(), [0, 1]);
    }
}

#[test]
fn a_table_is_not_loaded_without_an_object_that_the_store_withholds() {
    let table = "CREATE TABLE t (n BIGINT) USING csv OPTIONS (path = '${LAKE}/t');";
    let mut lake = Lake::new(&format!("{table} {COPY} LEFT JOIN t USING (n)"));
    lake.store.put_all(&["t/a.csv".into(), "t/b.csv".into()], "n\n1\n");
    lake.once_refusing("t/b.csv", 404, "NoSuchKey").exits(UNUSABLE).says("does not give it");
}

#[test]
fn a_copy_into_place_that_is_refused_loses_nothing() {
    for (status, code) in [(409, "InvalidBucketState"), (404, "NoSuchKey")] {
        let mut lake = Lake::new(COPY);
        lake.feed(0..2);
        lake.once_refusing("out/part-", status, code).exits(FAILED);
        lake.once().exits(DONE);
        assert_eq!(lake.numbers(), [0, 1]);
    }
}
