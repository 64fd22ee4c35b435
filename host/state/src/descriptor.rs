//! What a store holds. A job finds its state by this, so its JSON is part of the checkpoint's format.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::entries;

/// The name of a store within its query.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Descriptor {
    /// Of the layout of its [`entries`].
    version: u32,
    /// Which operator keeps it.
    pub kind: StateKind,
    /// What tells its entries apart.
    pub(crate) keys: Vec<Column>,
    /// What it holds for each key.
    pub(crate) values: Vec<Column>,
}

/// The kinds of state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateKind {
    /// The accumulators of an aggregate's groups. One of its keys may close them.
    Groups(Option<Expiry>),
    /// The values that a DISTINCT within an aggregate has seen in each group.
    DistinctValues,
    /// The states of a plugin's aggregate, whose type is in WIT.
    PluginAggregate,
    /// The same for a scan.
    PluginScan,
    /// The keys that SELECT DISTINCT has seen.
    DistinctRows {
        /// Whether the watermark lets it forget them.
        expires: bool,
    },
    /// The rows of one side of a join of streams.
    JoinRows {
        /// By one of its values.
        expiry: Expiry,
        /// Whether the join gives rows that have no partner.
        is_outer: bool,
    },
}

/// When an entry can be forgotten: once the watermark is some way past its time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expiry {
    /// The place of the column that has that time. A window's time is its end.
    pub column: usize,
    /// In microseconds.
    pub after: i64,
}

/// A key or a value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// Its expression in terms of the job's sources and tables, in a form that aliases and layout do
    /// not change.
    pub fingerprint: String,
    /// The name of its type.
    pub data_type: String,
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} as {}", self.fingerprint, self.data_type)
    }
}

impl Descriptor {
    /// One of today's version.
    pub fn new(kind: StateKind, keys: Vec<Column>, values: Vec<Column>) -> Self {
        Self { version: entries::VERSION, kind, keys, values }
    }

    /// Its parts in words, to show how two differ.
    pub(crate) fn lines(&self) -> Vec<String> {
        let listed = |all: &[Column]| Vec::from_iter(all.iter().map(Column::to_string)).join(", ");
        let (keys, values) = (listed(&self.keys), listed(&self.values));
        let each = if keys.is_empty() { String::new() } else { format!(" for each {keys}") };
        vec![match self.kind {
            StateKind::Groups(expiry) => {
                let keys = self.keys.iter().map(|key| format!("key {key}"));
                let totals = self.values.iter().map(|total| format!("total {total}"));
                let closing = expiry.map(|it| format!("closed {} µs after the window", it.after));
                return keys.chain(totals).chain(closing).collect();
            }
            StateKind::DistinctValues => format!("distinct {values}{each}"),
            StateKind::PluginAggregate | StateKind::PluginScan => {
                format!("state of {values}{each}")
            }
            StateKind::DistinctRows { expires: true } => format!("distinct {keys}, which expire"),
            StateKind::DistinctRows { expires: false } => format!("distinct {keys}"),
            StateKind::JoinRows { expiry: Expiry { column, after }, is_outer } => format!(
                "rows of ({values}){each}, held {after} µs past column {} for an {} join",
                column + 1,
                if is_outer { "outer" } else { "inner" }
            ),
        }]
    }
}
