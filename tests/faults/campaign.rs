//! Faults at random places, up to three in a row. Then a restart must give exactly the result of a
//! run that met none. Only a damaged checkpoint may be refused instead, with nothing changed.
//!
//! `WASMHOST_TRIAL=17` repeats one trial.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::disk::Disk;
use super::workload::{add_input, set_up, written};
use super::{binary, scale};
use crate::harness::{DONE, FAILED, Outcome, SOME_REJECTED, UNUSABLE, finish};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillAtACall,
    KillAtATime,
    PowerCut,
    FullDisk,
    FailedWrite,
    FailedSync,
    FailedRename,
    ReadOnlyOutput,
    StopWithASlowSink,
    ClosedPipe,
    Damage,
}

use Fault::*;

const WHILE_RUNNING: [Fault; 12] = [
    KillAtACall,
    KillAtATime,
    PowerCut,
    PowerCut,
    PowerCut,
    FullDisk,
    FailedWrite,
    FailedSync,
    FailedRename,
    ReadOnlyOutput,
    StopWithASlowSink,
    ClosedPipe,
];

/// What the job does when nothing goes wrong.
struct Uninterrupted {
    lines: Vec<String>,
    calls: String,
    time: Duration,
}

struct Trial<'a> {
    disk: Disk,
    random: Rng,
    usual: &'a Uninterrupted,
    struck: Vec<Fault>,
    /// For the message of a failure.
    story: String,
}

fn disk() -> Disk {
    let job = set_up();
    add_input(&job, "in", 0..3);
    Disk::new(job)
}

/// The job, bound to meet a fault of this kind at that call.
fn job(disk: &mut Disk, kind: &str, at: usize) -> Command {
    let mut command = disk.job.command(&binary());
    command.args(["run", "job.sql", "--checkpoint", "ckpt", "--once"]);
    disk.arm(&mut command, kind, at);
    command
}

impl Trial<'_> {
    /// Gives the faults that struck, and whether the restart was refused.
    fn run(seed: u64, usual: &Uninterrupted) -> (Vec<Fault>, bool) {
        let (random, story) = (Rng::with_seed(seed), format!("trial {seed}:"));
        let mut trial = Trial { disk: disk(), random, usual, struck: Vec::new(), story };
        for round in 1..=trial.random.usize(1..=3) {
            let fault = WHILE_RUNNING[trial.random.usize(..WHILE_RUNNING.len())];
            // Less is left to do after each, so it must strike sooner.
            let share = trial.random.f64() / (round * round) as f64;
            trial.strike(fault, share);
        }
        if trial.random.u8(..4) == 0
            && let Some(harm) = trial.disk.damage(&mut trial.random)
        {
            trial.story += &format!(" {harm}");
            trial.struck.push(Damage);
        }
        let is_refused = trial.restart();
        (trial.struck, is_refused)
    }

    /// Runs the job into `fault` at this `share` of a whole run.
    fn strike(&mut self, fault: Fault, share: f64) {
        let (kind, calls, cause) = match fault {
            KillAtACall | PowerCut => ("kill", "wsrcu", ""),
            KillAtATime => ("none", "", ""),
            FullDisk => {
                ("full", "wsrcu", "No space left|disk is full|disk I/O error|unable to open")
            }
            FailedWrite => ("write", "w", "Input/output error|disk I/O error"),
            FailedSync => ("sync", "s", "Input/output error|disk I/O error"),
            FailedRename => ("rename", "r", "Input/output error"),
            ReadOnlyOutput => ("readonly", "wsrcu", "Read-only file system"),
            StopWithASlowSink => ("slow", "wsrcu", ""),
            ClosedPipe | Damage => ("none", "", "standard output was closed"),
        };
        let at =
            1 + (self.usual.calls.matches(|it| calls.contains(it)).count() as f64 * share) as usize;
        self.story += &format!(" {fault:?} at {at};");
        let mut command = job(&mut self.disk, kind, at);
        let outcome = match fault {
            KillAtATime | ClosedPipe => {
                interrupt(&mut command, fault, self.usual.time.mul_f64(share))
            }
            _ => finish(&mut command, b""),
        };
        let (story, log) = (&self.story, &outcome.stderr);
        let has_finished = matches!(outcome.status.code(), Some(DONE | SOME_REJECTED));
        match outcome.status.code() {
            None => assert!(kind == "kill" || fault == KillAtATime, "{story} {}", outcome.status),
            Some(FAILED) => {
                let is_told =
                    !cause.is_empty() && cause.split('|').any(|words| log.contains(words));
                assert!(is_told, "{story} it stopped for another cause:\n{log}");
            }
            _ => assert!(has_finished, "{story} {}\n{log}", outcome.status),
        }
        if self.disk.has_struck() || !has_finished {
            self.struck.push(fault);
        }
        if fault == PowerCut {
            self.disk.lose_power(&mut self.random);
        }
        // A reader never sees a line in part, or more often than it is to be there in the end.
        let mut due = self.usual.lines.iter();
        let stray = written(&self.disk.job).into_iter().find(|line| !due.any(|it| it == line));
        assert_eq!(stray, None, "{story}");
    }

    fn restart(&mut self) -> bool {
        let (before, story) = (written(&self.disk.job), &self.story);
        let database = |disk: &Disk| {
            let read = |ending| fs::read(disk.job.path(format!("ckpt/checkpoint.{ending}")));
            ["db", "db-wal"].map(|ending| read(ending).unwrap_or_default())
        };
        let found = database(&self.disk);
        let Outcome { status, stderr: log, .. } = finish(&mut job(&mut self.disk, "none", 0), b"");
        let is_refused = status.code() == Some(UNUSABLE) && self.struck.contains(&Damage);
        if is_refused {
            assert!(log.contains("checkpoint"), "{story}\n{log}");
            assert_eq!(written(&self.disk.job), before, "{story}\n{log}");
            // SQLite removes a log that has no database.
            let is_kept = found[0].is_empty() || found == database(&self.disk);
            assert!(is_kept || !log.contains("damaged"), "{story}\n{log}");
        } else {
            assert!(matches!(status.code(), Some(DONE | SOME_REJECTED)), "{story} {status}\n{log}");
            let (lines, due) = (written(&self.disk.job), &self.usual.lines);
            let difference = lines.iter().zip(due).find(|(line, due)| line != due);
            assert!(lines == *due, "{story} {difference:?}\n{log}");
        }
        is_refused
    }
}

/// Kills the job after some time, or stops reading what it prints.
fn interrupt(command: &mut Command, fault: Fault, after: Duration) -> Outcome {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    thread::sleep(if fault == ClosedPipe { after / 2 } else { after });
    if fault == ClosedPipe {
        drop(child.stdout.take())
    } else {
        child.kill().unwrap()
    }
    let mut stderr = String::new();
    child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
    Outcome { status: child.wait().unwrap(), stdout: String::new(), stderr }
}

fn uninterrupted() -> Uninterrupted {
    // The first run compiles the plugin, which is not part of the usual time.
    finish(&mut job(&mut disk(), "none", 0), b"").exits(SOME_REJECTED);
    let (mut disk, began) = (disk(), Instant::now());
    finish(&mut job(&mut disk, "none", 0), b"").exits(SOME_REJECTED);
    Uninterrupted { time: began.elapsed(), lines: written(&disk.job), calls: disk.calls() }
}

#[test]
fn after_any_faults_a_restart_gives_the_uninterrupted_result_or_changes_nothing() {
    let usual = &uninterrupted();
    if let Ok(seed) = std::env::var("WASMHOST_TRIAL") {
        return println!("{:?}", Trial::run(seed.parse().unwrap(), usual));
    }
    let (seeds, refusals, counts) =
        (AtomicU64::new(0), AtomicU64::new(0), Mutex::new(BTreeMap::new()));
    let total = || counts.lock().unwrap().values().sum::<u64>();
    let work = || {
        while total() < scale(150, 10_000) {
            let (faults, is_refused) = Trial::run(seeds.fetch_add(1, Ordering::Relaxed), usual);
            refusals.fetch_add(is_refused.into(), Ordering::Relaxed);
            faults.into_iter().for_each(|it| *counts.lock().unwrap().entry(it).or_insert(0) += 1);
        }
    };
    thread::scope(|scope| [(); 2].map(|()| scope.spawn(work)).map(|it| it.join().unwrap()));
    println!("{} faults in {seeds:?} trials; {refusals:?} restarts were refused", total());
    println!("{:#?}", counts.lock().unwrap());
    let counts = counts.into_inner().unwrap();
    assert!(
        [KillAtACall, PowerCut, FullDisk, FailedSync, Damage]
            .iter()
            .all(|it| counts.contains_key(it))
    );
}
