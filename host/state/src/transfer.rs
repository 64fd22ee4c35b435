//! Takes the state that a rebuild has computed, in a temporary checkpoint, into its job's.

use rusqlite::params_from_iter;
use rusqlite::types::Value;
use wasmhost_core::Result;

use crate::layout::{Layout, sink_of};
use crate::{Commit, Contents};

impl Commit<'_> {
    /// Replaces all that the queries of these `sinks` keep by what they have `rebuilt`. Gives the layout.
    pub fn take_over(&self, sinks: &[String], rebuilt: &Contents) -> Result<Layout> {
        let (mut layout, new) = (self.layout()?, rebuilt.layout()?);
        let is_taken = |name: &str| sinks.iter().any(|sink| sink == name);
        let mut free = layout.ids().max().unwrap_or(0);
        for (name, query) in layout.queries.extract_if(.., |name, _| is_taken(sink_of(name))) {
            self.stores(&query).iter().try_for_each(|store| store.clear())?;
            self.forget_progress(&name)?;
        }
        for (name, mut query) in new.queries.into_iter().filter(|(name, _)| is_taken(sink_of(name)))
        {
            for store in &mut query.stores {
                free += 1;
                self.store(free).copy_from(&rebuilt.store(store.id))?;
                store.id = free;
            }
            for table in ["watermarks", "owed"] {
                self.copy(rebuilt, table, &name)?;
            }
            layout.queries.insert(name, query);
        }
        layout.sinks.extend(new.sinks.into_iter().filter(|(name, _)| is_taken(name)));
        layout.sources = new.sources;
        self.set_layout(&layout).map(|()| layout)
    }

    /// Adds the rows that `table` has for a `query`.
    fn copy(&self, from: &Contents, table: &str, query: &str) -> Result<()> {
        let (source, target) = (from.database(), self.database());
        let mut select = source.prepare(&format!("SELECT * FROM {table} WHERE query = ?"))?;
        let columns = select.column_count();
        let marks = vec!["?"; columns].join(", ");
        let mut insert = target.prepare(&format!("INSERT INTO {table} VALUES ({marks})"))?;
        let mut rows = select.query([query])?;
        while let Some(row) = rows.next()? {
            let values = (0..columns).map(|at| row.get::<_, Value>(at));
            insert.execute(params_from_iter(values.collect::<Result<Vec<_>, _>>()?))?;
        }
        Ok(())
    }
}
