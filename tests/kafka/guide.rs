//! The guides, followed as a learner would. That to Kafka has two terminals, and one topic.
//!
//! A `console` block runs in the second terminal, to its end. A `console running` block shows the
//! first: it may begin with the command of a job, gives what the job has printed since the block
//! before, and may end with `^C`.

use std::fs::{self, File};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use super::node::SHARED;
use crate::docs::{follow, shell, transcript, with_examples};
use crate::harness::{DONE, Running, finish, repository};
use crate::server::Server;

#[test]
fn the_guide_prints_what_it_shows() {
    let page = fs::read_to_string(repository("docs/kafka-guide.md"))
        .unwrap()
        .replace("localhost:9092", &SHARED.address);
    let (scratch, mut job, mut expected, mut jobs) = (with_examples(), None, String::new(), 0);
    let command = |line: &str| {
        let mut shell = shell(&scratch, line);
        shell.env("KAFKA", &SHARED.address);
        shell
    };
    for block in page.split("```console").skip(1).filter_map(|rest| rest.split("```").next()) {
        let Some(shown) = block.strip_prefix(" running\n") else {
            for (line, output) in transcript(&format!("```console{block}```")) {
                let prints = || finish(&mut command(line), b"").exits(DONE).stdout == output;
                // Only what merely reads may be repeated until the job has caught up.
                if line.contains(" -C") {
                    scratch.wait_until(line, prints)
                } else {
                    assert!(prints(), "{line}")
                }
            }
            continue;
        };
        for line in shown.lines() {
            if let Some(line) = line.strip_prefix("$ ") {
                let log = File::create(scratch.path("log")).unwrap();
                job = Some(Running(command(&format!("exec {line}")).stdout(log).spawn().unwrap()));
                (expected, jobs) = (String::new(), jobs + 1);
            } else if line != "^C" {
                expected += &format!("{line}\n");
            }
        }
        let has_printed = || scratch.read("log").starts_with(expected.trim_end());
        scratch.wait_until(&expected, has_printed);
        if let Some(mut job) = job.take_if(|_| shown.ends_with("^C\n")) {
            kill_process(Pid::from_child(&job.0), Signal::INT).unwrap();
            assert_eq!(job.0.wait().unwrap().code(), Some(DONE));
        }
    }
    assert_eq!(jobs, 6);
}

#[test]
fn the_dashboard_guide_prints_what_it_shows() {
    let [registry, postgres] = ["kafka/registry", "clients/postgres"].map(Server::start);
    let url = format!("postgresql://test@{}/postgres", postgres.address);
    postgres.wait_until(|| {
        Command::new("pg_isready").args(["-q", "-d", &url]).status().unwrap().success()
    });
    let exports = format!(
        "export KAFKA={} REGISTRY=http://{}/apis/ccompat/v6 POSTGRES={url};",
        SHARED.address, registry.address
    );
    assert!(follow(&repository("docs/dashboard-guide.md"), &exports) > 5);
}
