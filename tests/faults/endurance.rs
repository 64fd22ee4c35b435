//! A job that runs for a very long time holds no more than a young one.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::{binary, scale};
use crate::harness::{DONE, Running, Scratch, files};

const JOB: &str = "
    CREATE PLUGIN 'jsonparse.wasm';
    CREATE SOURCE log USING text OPTIONS (path = 'in');
    CREATE VIEW events WATERMARK FOR at AS at - INTERVAL 10 SECONDS AS
    SELECT n, timestamp_seconds(n) AS at FROM (SELECT CAST(jsonparse(value, 'n') AS INT) AS n FROM log);
    CREATE SINK totals USING json OPTIONS (path = 'out');
    INSERT INTO totals SELECT n % 2 AS odd, count(*) AS records FROM events GROUP BY 1;
    SELECT count(*) AS in_window FROM events GROUP BY window(at, '10 seconds');
    SELECT a.n AS paired FROM events a JOIN events b ON a.n = b.n AND a.at = b.at;
    SELECT DISTINCT ON (n) WITHIN WATERMARK n FROM events";

#[derive(Debug, Clone, Copy)]
struct Footprint {
    memory_kib: u64,
    open_files: usize,
    threads: usize,
    checkpoint_kib: u64,
}

/// The least of a few looks, since a batch may be under way.
fn footprint(scratch: &Scratch, job: &Running) -> Footprint {
    let process = format!("/proc/{}", job.0.id());
    let count = |folder: &str| {
        let looks = (0..20).map(|_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            fs::read_dir(format!("{process}/{folder}")).unwrap().count()
        });
        looks.min().unwrap()
    };
    let (open_files, threads) = (count("fd"), count("task"));
    let status = fs::read_to_string(format!("{process}/status")).unwrap();
    let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    let sizes =
        files(&scratch.path("ckpt"), |_| true).into_iter().map(|it| it.metadata().unwrap().len());
    Footprint {
        memory_kib: memory.trim_end_matches("kB").trim().parse().unwrap(),
        open_files,
        threads,
        checkpoint_kib: sizes.sum::<u64>() >> 10,
    }
}

#[test]
fn many_small_batches_leave_memory_open_files_and_the_checkpoint_flat() {
    let (scratch, batches) = (Scratch::with_job(JOB), scale(600, 1_000_000));
    let mut log = File::create(scratch.path("in/log")).unwrap();
    let mut command = scratch.command(&binary());
    command.args(["run", "job.sql", "--checkpoint", "ckpt", "--listen", "0"]);
    let mut job = Running(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut printed = BufReader::new(job.0.stdout.take().unwrap()).lines().map(Result::unwrap);

    // A shorter file is checked from its beginning each time that it grows, which is slow.
    log.write_all(&vec![b' '; 4 << 20]).unwrap();
    let mut footprints = Vec::new();
    for n in 1..=batches {
        let record = format!("{{\"n\":{n}}}");
        log.write_all(format!("{record}\n").as_bytes()).unwrap();
        assert!(printed.any(|line| line == record));
        if n % (batches / 5) == 0 {
            let now = footprint(&scratch, &job);
            println!("after {n} batches: {now:?}");
            footprints.push(now);
        }
    }
    assert_eq!(job.stop(), Some(DONE));
    assert_eq!(scratch.column("out", "records"), [batches / 2; 2]);
    assert!(scratch.status()["batches"].as_u64() >= Some(batches));

    let (young, old) = (footprints[0], footprints[4]);
    assert_eq!((old.open_files, old.threads), (young.open_files, young.threads));
    assert!(old.memory_kib < young.memory_kib + (8 << 10), "{footprints:?}");
    assert!(old.checkpoint_kib < young.checkpoint_kib + 64, "{footprints:?}");
}
