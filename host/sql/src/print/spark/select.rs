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
    pub checked: BTreeMap<(String, Vec<String>), String>,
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

    pub fn filter(&mut self, condition: String) {
        self.filters.push(condition);
    }

    /// Adds `LATERAL VIEW view`, which only the rows that have passed all filters reach.
    pub fn lateral_view(&mut self, view: &str) {
        if !self.filters.is_empty() {
            self.nest("");
        }
        self.from += &format!(" LATERAL VIEW {view}");
    }

    /// Has all that it is so far, and then `clauses`, stand in FROM.
    pub fn nest(&mut self, clauses: &str) {
        let added = self.added.drain(..).map(|(name, sql)| format!(", {sql} AS {name}"));
        let items = format!("*{}", String::from_iter(added));
        self.from = format!("({}{clauses})", self.text(&items));
        self.filters.clear();
    }

    /// Joins it to `other`. The `condition` may use the columns of both.
    pub fn join(&mut self, kind: &str, mut other: Self, condition: &str) {
        self.nest("");
        other.nest("");
        self.from += &format!(" {kind} JOIN {} ON {condition}", other.from);
        self.nest("");
    }

    /// A query of these `items`, which may use only visible columns.
    pub fn text(&self, items: &str) -> String {
        let Self { from, filters, .. } = self;
        match filters.join(" AND ").as_str() {
            "" => format!("SELECT {items} FROM {from}"),
            condition => format!("SELECT {items} FROM {from} WHERE {condition}"),
        }
    }
}
