//! Faults at random places of one step in a job's story, up to three in a row. Then a restart must give exactly the result of a
//! run that met none. Only a damaged checkpoint may be refused instead, with nothing changed.
//!
//! `WASMHOST_TRIAL=17` repeats one trial.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::disk::Disk;
use super::reader::written;
use super::workload::{OF_A_LAKE, OF_STATE, REBUILD, Step, Story};
use super::{binary, scale, trials};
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

/// What a step does when nothing goes wrong.
struct Uninterrupted {
    lines: Vec<String>,
    /// Those, and any that it has replaced.
    visible: Vec<String>,
    calls: String,
    time: Duration,
}

struct Trial<'a> {
    disk: Disk,
    random: Rng,
    step: &'a Step,
    usual: &'a Uninterrupted,
    struck: Vec<Fault>,
    /// For the message of a failure.
    story: String,
}

/// The command of a `step`, bound to meet a fault of this kind at that call.
fn job(disk: &mut Disk, step: &Step, kind: &str, at: usize) -> Command {
    let mut command = disk.job.command(&binary());
    command.args(step.command).args(["job.sql", "--checkpoint", "ckpt"]).env("OUT", "out");
    disk.arm(&mut command, kind, at);
    command
}

/// Takes a `step` that meets no fault.
fn take(disk: &mut Disk, step: &Step, story: &str) {
    (step.prepare)(&disk.job);
    let Outcome { status, stderr: log, .. } = finish(&mut job(disk, step, "none", 0), b"");
    assert!(matches!(status.code(), Some(DONE | SOME_REJECTED)), "{story} {status}\n{log}");
}

impl Trial<'_> {
    /// Gives the faults that struck the step at this `place`, and whether the restart was refused.
    fn run(seed: u64, of: &Story, place: usize, all: &[Uninterrupted]) -> (Vec<Fault>, bool) {
        let (mut disk, step, usual) = (Disk::new((of.set_up)()), &of.steps[place], &all[place]);
        let (random, story) = (Rng::with_seed(seed), format!("trial {seed}, {}:", step.name));
        of.steps[..place].iter().for_each(|earlier| take(&mut disk, earlier, &story));
        (step.prepare)(&disk.job);
        let mut trial = Trial { disk, random, step, usual, struck: Vec::new(), story };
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
        if let Some(next) = of.steps.get(place + 1).filter(|_| !is_refused) {
            take(&mut trial.disk, next, &trial.story);
            assert_eq!(written(&trial.disk.job), all[place + 1].lines, "{}", trial.story);
        }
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
        let mut command = job(&mut self.disk, self.step, kind, at);
        let outcome = match fault {
            KillAtATime | ClosedPipe => {
                interrupt(&mut command, fault, self.usual.time.mul_f64(share))
            }
            _ => finish(&mut command, b""),
        };
        let (story, log) = (&self.story, &outcome.stderr);
        let has_finished = matches!(outcome.status.code(), Some(DONE | SOME_REJECTED));
        match outcome.status.code() {
            // SIGTERM ends a rebuild at once.
            None if fault == StopWithASlowSink && self.step.command == REBUILD => {}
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
        let mut due = self.usual.visible.iter();
        let mut lasting =
            written(&self.disk.job).into_iter().filter(|it| !it.starts_with("out/changing"));
        let stray = lasting.find(|line| !due.any(|it| it == line));
        assert_eq!(stray, None, "{story}");
    }

    fn restart(&mut self) -> bool {
        let (before, story) = (written(&self.disk.job), &self.story);
        let database = |disk: &Disk| {
            let read = |ending| fs::read(disk.job.path(format!("ckpt/checkpoint.{ending}")));
            ["db", "db-wal"].map(|ending| read(ending).unwrap_or_default())
        };
        let found = database(&self.disk);
        let Outcome { status, stderr: log, .. } =
            finish(&mut job(&mut self.disk, self.step, "none", 0), b"");
        let is_refused = status.code() == Some(UNUSABLE) && self.struck.contains(&Damage);
        if is_refused {
            assert!(log.contains("checkpoint"), "{story}\n{log}");
            assert_eq!(written(&self.disk.job), before, "{story}\n{log}");
            // SQLite removes a log that has no database.
            let is_kept = found[0].is_empty() || found == database(&self.disk);
            let is_harmed = story.contains("of checkpoint.db") && log.contains("damaged");
            assert!(is_kept || !is_harmed, "{story}\n{log}");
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

fn uninterrupted(story: &Story) -> Vec<Uninterrupted> {
    let mut disk = Disk::new((story.set_up)());
    let usual = |step: &Step| {
        let (mut visible, began) = (written(&disk.job), Instant::now());
        take(&mut disk, step, step.name);
        let (time, lines) = (began.elapsed(), written(&disk.job));
        visible.retain(|old| !lines.contains(old));
        visible.extend_from_slice(&lines);
        visible.sort();
        Uninterrupted { time, lines, visible, calls: disk.calls() }
    };
    story.steps.iter().map(usual).collect()
}

/// Strikes each of the `places` in turn.
fn campaign(story: &Story, places: usize, faults: u64) {
    // The first run compiles the plugins, which is not part of the usual time.
    uninterrupted(story);
    let (usual, refusals) = (uninterrupted(story), AtomicU64::new(0));
    trials(2, faults, &[KillAtACall, PowerCut, FullDisk, FailedSync, Damage], |seed| {
        let (faults, is_refused) = Trial::run(seed, story, seed as usize % places, &usual);
        refusals.fetch_add(is_refused.into(), Ordering::Relaxed);
        faults
    });
    println!("{refusals:?} restarts were refused");
}

#[test]
fn after_any_faults_every_kind_of_state_gives_the_uninterrupted_result_or_changes_nothing() {
    campaign(&OF_STATE, 1, scale(100, 30_000));
}

#[test]
fn so_do_rolling_files_delta_tables_retractions_swaps_and_rebuilds() {
    campaign(&OF_A_LAKE, OF_A_LAKE.steps.len() - 1, scale(50, 15_000));
}
