//! The sides of joins that read several tables, or `VALUES`. Each is made anew, in memory, whenever one
//! of its tables has changed.

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use tracing::warn;
use wasmhost_core::Result;
use wasmhost_sql::plan::{Origin, TableSide};
use wasmhost_state::Checkpoint;

use super::Tables;
use super::index::{self, LeftOut};
use crate::dataflow::lookup::Lookup;
use crate::plugins::Instances;

impl Tables<'_> {
    pub(super) fn refresh_combined(
        &mut self,
        plugins: &mut Instances,
        checkpoint: &Checkpoint,
    ) -> Result<()> {
        let all = self.plan.lookups.iter_enumerated();
        for (id, side) in all.filter(|(_, side)| side.only_table().is_none()) {
            let mut whole = self.whole.iter().filter(|it| side.tables.contains(&it.table));
            let live = self.live.iter().filter(|it| side.tables.contains(&it.table));
            let version = whole.clone().map(|it| it.version).chain(live.map(|it| it.version)).sum();
            if self.versions.insert(id, version) != Some(version) {
                let (lookup, left_out) = self.combine(side, plugins, checkpoint)?;
                self.lookups[id] = lookup;
                left_out
                    .iter()
                    .for_each(|it| warn!("a join of tables leaves out rows: {}", it.reason));
                self.refused_rows += u64::from(left_out.is_some());
            }
            self.lookups[id].stale = whole.find_map(|it| it.stale.clone());
        }
        Ok(())
    }

    pub(super) fn combine(
        &self,
        side: &TableSide,
        plugins: &mut Instances,
        checkpoint: &Checkpoint,
    ) -> Result<(Lookup, Option<LeftOut>)> {
        let one = RecordBatchOptions::new().with_row_count(Some(1));
        let mut inputs = vec![(
            Origin::Unit,
            RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &one)?,
        )];
        for whole in self.whole.iter().filter(|it| side.tables.contains(&it.table)) {
            inputs.extend(whole.rows.clone().map(|rows| (Origin::Table(whole.table), rows)));
        }
        for live in self.live.iter().filter(|it| side.tables.contains(&it.table)) {
            inputs.push((Origin::Table(live.table), live.all_rows(checkpoint)?));
        }
        let inputs = Vec::from_iter(inputs.iter().map(|(origin, rows)| (*origin, rows)));
        index::build(side, &inputs, plugins, &self.pool)
            .map(|(index, left_out)| (index.into(), left_out))
    }
}
