//! `wasmhost plugin diff`: where two versions of a plugin differ on the same records.

use serde_json::to_string as quoted;
use tracing::{info, warn};
use wasmhost_engine::arrow::array::{Array, StructArray};
use wasmhost_engine::diff::{Comparison, Difference, FIRST_SELECT, Outcome, Scope, to_json};
use wasmhost_engine::{Engine, Job, Result, counted};

use crate::arguments::plugin::Diff;
use crate::report::{Exit, print};
use crate::signals;

pub fn diff(engine: &Engine, job: &Job, arguments: &Diff) -> Result<Exit> {
    let Diff { old, new, limit, calls, exit_code, .. } = arguments;
    let control = signals::listen()?;
    let scope = Scope { limit: *limit, has_calls: *calls };
    let Comparison { records, differing_records, uncompared_records, differing_groups, times } =
        engine.diff(job, [old, new], scope, &control, |difference| print(&json(&difference)?))?;
    let groups =
        (differing_groups > 0).then(|| format!(", and {}", counted(differing_groups, "group")));
    info!(
        "differences: {differing_records} of {}{}",
        counted(records, "record"),
        groups.unwrap_or_default()
    );
    if uncompared_records > 0 {
        let uncompared = counted(uncompared_records, "record");
        warn!("could not compare {uncompared} without calling a service; --calls allows that");
    }
    for (file, time) in [old, new].into_iter().zip(times).filter(|_| records > 0) {
        info!("{}: {:.1} ns a record", file.display(), time.as_nanos() as f64 / records as f64);
    }
    // A comparison that was cut short has not shown that there are none.
    let may_differ =
        differing_records + differing_groups + uncompared_records > 0 || control.is_stopping();
    Ok(if *exit_code && may_differ { Exit::Failed } else { Exit::Done })
}

fn json(Difference { original, query, outcomes }: &Difference) -> Result<String> {
    let [old, new] = outcomes.map(|outcome| -> Result<String> {
        match outcome {
            None => Ok("[]".to_owned()),
            Some(Outcome::Rejected(reason)) => Ok(format!(r#"{{"rejected":{}}}"#, quoted(reason)?)),
            Some(Outcome::Rows(rows)) => {
                let rows = StructArray::from(rows.clone());
                let rows = (0..rows.len()).map(|row| to_json(&rows, row));
                Ok(format!("[{}]", rows.collect::<Result<Vec<_>>>()?.join(",")))
            }
        }
    });
    let (position, record) =
        (quoted(&original.position)?, quoted(&String::from_utf8_lossy(&original.bytes))?);
    // A bare SELECT has no name worth showing.
    let query = if *query == FIRST_SELECT {
        String::new()
    } else {
        format!(r#""query":{},"#, quoted(query)?)
    };
    Ok(format!(
        r#"{{"position":{position},"record":{record},{query}"old":{},"new":{}}}"#,
        old?, new?
    ))
}
