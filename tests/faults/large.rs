//! Large output, which is synced while it is still being written.

use super::disk::Disk;
use crate::harness::{DONE, FAILED, Scratch, finish};

const LINES: usize = 50;

/// The system tells of a failed write only once, so the sync at the end of the batch would succeed.
#[test]
fn a_sync_that_fails_during_a_batch_fails_the_batch() {
    let mut failed_on_output = 0;
    for sync in 1.. {
        let mut disk = Disk::new(Scratch::with_job(
            "CREATE SOURCE s USING text OPTIONS (path = 'in');
             CREATE SINK o USING json OPTIONS (path = 'out');
             INSERT INTO o SELECT * FROM s",
        ));
        disk.job.put("in/a.txt", ("x".repeat(100_000) + "\n").repeat(LINES));
        let mut command = disk.job.job(&["--once"]);
        disk.arm(&mut command, "sync", sync);
        let outcome = finish(&mut command, b"");
        if !disk.has_struck() {
            break;
        } else if outcome.stderr.contains(".draft") {
            outcome.exits(FAILED);
            assert!(disk.job.visible("out").is_empty());
            disk.job.once().exits(DONE);
            assert_eq!(disk.job.rows("out").len(), LINES);
            failed_on_output += 1;
        }
    }
    assert_eq!(failed_on_output, 2, "once as the file grew, and once when it was whole");
}
