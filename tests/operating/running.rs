//! `wasmhost rebuild` on a job that is running.

use std::sync::atomic::{AtomicBool, Ordering};

use super::job;
use crate::harness::{DONE, Scratch, UNUSABLE};

fn by_rate() -> String {
    let rated = "FROM s JOIN rates USING (day)";
    let queries = [
        &format!("SELECT qty * rate AS qty {rated}"),
        "SELECT qty FROM s",
        &format!("SELECT sum(qty * rate) AS qty {rated}"),
    ];
    "CREATE TABLE rates (day STRING, rate INT) USING csv OPTIONS (path = 'rates.csv', header = false);".to_owned() + &job(&queries)
}

#[test]
fn it_catches_up_with_a_job_whose_input_goes_on_and_nothing_is_lost_or_repeated() {
    let scratch = Scratch::with_job(&by_rate());
    scratch.put("rates.csv", "mon,1\n");
    scratch.put("in/first.csv", String::from_iter((1..=100_000).map(|n| format!("mon,{n}\n"))));
    let running = scratch.start(&[]);
    scratch.wait_for_rows(100_000);
    scratch.put("rates.csv", "mon,-1\n");
    let is_done = AtomicBool::new(false);
    let last = std::thread::scope(|scope| {
        let feeder = scope.spawn(|| {
            let mut last = 100_000;
            while !is_done.load(Ordering::Relaxed) {
                last += 1;
                scratch.append("in/more.csv", format!("mon,{last}\n"));
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            last
        });
        let outcome = scratch.rebuild(&["--sink", "q"]);
        is_done.store(true, Ordering::Relaxed);
        outcome.exits(DONE).says("the job is running");
        feeder.join().unwrap() + 1
    });
    scratch.append("in/more.csv", format!("mon,{last}\n"));
    scratch.wait_for_rows(last as usize);
    assert_eq!(running.stop(), Some(DONE));
    assert!(scratch.numbers("out", "qty").into_iter().eq(-last..0));
    assert!(scratch.numbers("out1", "qty").into_iter().eq(1..=last));
    assert_eq!(scratch.numbers("out2", "qty"), [-last * (last + 1) / 2]);
    scratch.once().exits(DONE).says("read 0 records");
}

#[test]
fn a_request_that_is_refused_leaves_the_job_running() {
    let scratch = Scratch::with_job(&by_rate());
    scratch.put("rates.csv", "mon,1\n");
    scratch.put("in/1.csv", "mon,1\n");
    let running = scratch.start(&[]);
    scratch.wait_for_rows(1);
    scratch.rebuild(&["--where", "qty = 1"]).exits(UNUSABLE).says("not partitioned");
    scratch.rename("in/1.csv", "1.csv");
    scratch.rebuild(&[]).exits(UNUSABLE).says("input is gone");
    scratch.put("job.sql", by_rate().replace("qty * rate", "qty + rate"));
    scratch.rebuild(&[]).exits(UNUSABLE).says("another text");
    scratch.put("in/2.csv", "mon,2\n");
    scratch.wait_for_rows(2);
    assert_eq!((running.stop(), scratch.numbers("out", "qty")), (Some(DONE), vec![1, 2]));
}

#[test]
fn it_reads_on_in_a_corrected_file() {
    let scratch = Scratch::with_job(&job(&["SELECT qty FROM s"]));
    scratch.put("in/1.csv", "mon,1\nmon,2\n");
    let running = scratch.start(&[]);
    scratch.wait_for_rows(2);
    scratch.put("in/1.csv", "mon,1\nmon,20\n");
    scratch.wait_until("the refusal", || scratch.read("log").contains("corrected copy"));
    scratch.rebuild(&[]).exits(DONE);
    scratch.append("in/1.csv", "mon,4\n");
    scratch.wait_for_rows(3);
    running.stop();
    assert_eq!(scratch.numbers("out", "qty"), [1, 4, 20]);
}
