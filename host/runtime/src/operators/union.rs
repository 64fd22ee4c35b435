//! UNION ALL of branches that read the same records. They go through as one step, so that a record
//! which fails in one branch gives no rows in any.

use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::{Frame, Slot};

use super::context::Context;
use super::pipeline::{Grown, Step, run_steps};

pub fn union(
    branches: &[Vec<Step>],
    frame: &Frame,
    live: &[Slot],
    room: usize,
    context: &mut Context,
) -> Result<Grown> {
    let (mut parts, mut bytes, mut failures) = (Vec::new(), 0, Failures::default());
    for branch in branches {
        let failed = run_steps(branch, frame.clone(), context, &mut |part, _, _| {
            let mut part = part.clone();
            part.retain(live);
            bytes += part.sizes().iter().sum::<usize>();
            parts.extend((bytes <= room).then_some(part));
            Ok(())
        })?;
        failures.absorb(failed, |record| record);
    }
    Ok(if bytes > room {
        Grown::TooLarge(bytes)
    } else {
        Grown::Rows(Frame::merged(&parts, live)?, failures)
    })
}
