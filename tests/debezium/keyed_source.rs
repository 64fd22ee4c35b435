//! Changes as a source that has a primary key.

use super::{Recording, assert_is_the_databases, events};
use crate::harness::{DONE, Scratch};

#[test]
fn each_recording_gives_the_databases_rows_also_when_it_is_sent_again() {
    for recording in Recording::all() {
        let scratch = Scratch::with_job(&format!(
            "{}; CREATE SINK o USING json OPTIONS (path = 'out', outputMode = 'complete');
             INSERT INTO o SELECT {} FROM t",
            recording.declared_as("SOURCE"),
            recording.selected
        ));
        for log in [events(recording.form, recording.table).concat(), recording.with_repeats()] {
            scratch.append("changes/a.json", log);
            scratch.once().exits(DONE);
            assert_is_the_databases(scratch.rows("out"), recording.table);
        }
    }
}

#[test]
fn a_change_that_was_uncommitted_during_the_snapshot_is_applied_despite_its_lower_lsn() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE t (id INT PRIMARY KEY, stock INT)
         USING json OPTIONS (path = 'changes', format = 'debezium-json');
         CREATE SINK o USING json OPTIONS (path = 'out', outputMode = 'complete');
         INSERT INTO o SELECT * FROM t WHERE id = 1",
    );
    // The incremental snapshot that comes later would mend the row.
    scratch.put("changes/a.json", events("plain", "bins")[..3].concat());
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "stock"), [11]);
}
