//! Has the running versions of the plugins make some calls, for a trial to repeat. Nothing else comes
//! of them.

use std::time::Instant;

use wasmhost_core::{Error, Result};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::Origin;

use super::Batches;
use super::feed::Work;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Page};
use crate::plugins::{Instances, LONGEST_TRIAL};

/// Of each page of groups, since any of them may hang too.
const REHEARSED_GROUPS: usize = 16;

impl Batches<'_> {
    /// Takes the records of a chunk through its queries, and then what those hold back. Without a
    /// chunk, that is what any query holds back. It starts small, since any record may hang.
    pub(super) fn rehearse(&mut self, work: Option<&Work>) -> Result<()> {
        let began = Instant::now();
        // It is never finished.
        let commit = self.checkpoint.begin()?;
        let all = self.queries.dry_graphs(&commit)?;
        let graphs = match work {
            Some(work) => Vec::from_iter(work.queries(self.plan).map(|query| &all[query])),
            None => Vec::from_iter(&all),
        };
        let plugins = &mut Instances::new(&self.swaps.slots).offline();
        let context = &mut Context::new(plugins, &self.tables.lookups);
        context.moment.batch = commit.next_batch()?;
        if let Some(work) = work {
            let records = Frame::parsed(&work.chunk.decode()?)?;
            let (rows, mut done) = (records.rows(), 0);
            while done < rows && began.elapsed() < LONGEST_TRIAL {
                let part = records.slice(done, done.clamp(1, rows - done))?;
                for graph in &graphs {
                    graph
                        .process(Origin::Source(work.source), &part, context, &mut |_, _| Ok(()))?;
                }
                done += part.rows();
            }
        }
        let ended = graphs.iter().try_for_each(|graph| {
            graph.end_batch(BatchEnd::PREVIEW, context, &mut |from, page, context| {
                if began.elapsed() > 2 * LONGEST_TRIAL {
                    return Err(Error::Stopped);
                }
                let first = page.rows.slice(0, page.rows.rows().min(REHEARSED_GROUPS))?;
                graph
                    .run_from(from, Page { rows: first, ..page }, context, &mut |_, _| Ok(()))
                    .map(drop)
            })
        });
        match ended {
            Err(Error::Stopped) if !self.control.is_stopping() => Ok(()),
            ended => ended,
        }
    }
}
