//! A SELECT under construction. It nests itself whenever a clause needs what an earlier one has made.

use std::collections::BTreeMap;

use wasmhost_functions::expr::Slot;

use super::printer::not_on_spark;
use crate::bind::Planned;

/// `SELECT *, added FROM from WHERE filters`.
#[derive(Clone, Default)]
pub struct Select {
    /// With its lateral views.
    from: String,
    filters: Vec<String>,
    /// Each with its name.
    added: Vec<(String, String)>,
    /// The name of the column in each slot.
    pub columns: BTreeMap<Slot, String>,
    /// What tells a row's record. A table has none.
    pub record: Option<String>,
    /// The columns of lateral views, by their expressions and the guards of those.
    pub moved: BTreeMap<(String, Vec<String>), String>,
    /// Those that its rows have yet to pass. They are made together, since each round leaves the JVM.
    pub checks: Vec<Check>,
}

#[derive(Clone)]
pub struct Check {
    /// What tells it from all others of the statement.
    pub site: String,
    /// Gives why a row is to be rejected, or NULL.
    pub reason: String,
}

impl Select {
    /// All rows of `query`, whose columns are yet to be told.
    pub fn of(query: &str) -> Self {
        Self { from: format!("({query})"), ..Self::default() }
    }

    /// The name of the column in `slot`, which any clause may use from now on.
    pub fn column(&mut self, slot: Slot) -> Option<String> {
        let name = self.columns.get(&slot)?.clone();
        Some(self.visible(name))
    }

    /// The same for all of `slots`, which it must have.
    pub fn names(&mut self, slots: impl IntoIterator<Item = Slot>) -> Planned<Vec<String>> {
        let name = |slot| self.column(slot).ok_or_else(|| not_on_spark("a column of this query"));
        slots.into_iter().map(name).collect()
    }

    /// Adds a column, which is not [visible](Self::visible) yet.
    pub fn add(&mut self, name: &str, sql: String) {
        self.added.push((name.into(), sql));
    }

    /// Lets any clause use the column of this `name`.
    pub fn visible(&mut self, name: String) -> String {
        if self.added.iter().any(|(added, _)| *added == name) {
            self.nest("");
        }
        name
    }

    /// Rejects the rows that fail a check.
    fn settle(&mut self) {
        let checks = std::mem::take(&mut self.checks);
        let (Some(record), Some(Check { site, .. })) = (&self.record, checks.first()) else {
            return;
        };
        let reason = first_reason(&checks);
        // Spark moves no later filter ahead of one that may vary, so none can hide a bad record.
        let record =
            format!("if({reason} IS NOT NULL AND spark_partition_id() >= 0, {record}, NULL)");
        self.nest("");
        self.filters.push(format!("wasmhost_keep('{site}', {record}, {reason})"));
        self.nest("");
    }

    pub fn filter(&mut self, condition: String) {
        self.settle();
        self.filters.push(condition);
    }

    /// Adds `LATERAL VIEW view`, which only the rows that have passed all filters reach.
    pub fn lateral_view(&mut self, view: &str) {
        self.settle();
        if !self.filters.is_empty() {
            self.nest("");
        }
        self.from += &format!(" LATERAL VIEW {view}");
    }

    /// Has all that it is so far, and then `clauses`, stand in FROM.
    pub fn nest(&mut self, clauses: &str) {
        if !clauses.is_empty() {
            self.settle();
        }
        let added = self.added.drain(..).map(|(name, sql)| format!(", {sql} AS {name}"));
        let items = format!("*{}", String::from_iter(added));
        self.from = format!("({}{clauses})", self.unchecked(&items));
        self.filters.clear();
    }

    /// Joins it to `other`. The `condition` may use the columns of both.
    pub fn join(&mut self, kind: &str, mut other: Self, condition: &str) {
        for side in [&mut *self, &mut other] {
            side.settle();
            side.nest("");
        }
        self.from += &format!(" {kind} JOIN {} ON {condition}", other.from);
        self.nest("");
    }

    /// A query of these `items`, which may use only visible columns.
    pub fn text(&mut self, items: &str) -> String {
        self.settle();
        self.unchecked(items)
    }

    fn unchecked(&self, items: &str) -> String {
        let Self { from, filters, .. } = self;
        match filters.join(" AND ").as_str() {
            "" => format!("SELECT {items} FROM {from}"),
            condition => format!("SELECT {items} FROM {from} WHERE {condition}"),
        }
    }
}

/// Gives the reason of the first of `checks` that a row fails, or NULL.
pub fn first_reason(checks: &[Check]) -> String {
    format!("coalesce({})", Vec::from_iter(checks.iter().map(|it| it.reason.as_str())).join(", "))
}
