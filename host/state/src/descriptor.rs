//! What a store holds. A job finds its state by this, so its JSON is part of the checkpoint's format.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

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
    /// What else its entries depend on, such as a join's condition.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    terms: String,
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
    /// The timer of each of a scan's keys that has one.
    ScanTimers,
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
    /// The rows of one side of a join that has no bound in time.
    JoinInput,
    /// What a group has taken for the totals that cannot subtract.
    AggregateInputs,
    /// The first rows of each partition.
    TopRows {
        /// Whether the watermark closes a partition.
        expires: bool,
    },
    /// The rows of each partition, with the results of their window functions.
    WindowRows,
    /// Rows that wait for the watermark.
    WaitingRows,
    /// The versions of each key, for a temporal join.
    Versions,
    /// The rows that a source of database changes has now.
    SourceRows,
    /// What an edge has made of each row that can change.
    Ledger,
    /// The same for the keys that a sink has been given. A job may gain or lose this store.
    WrittenKeys,
}

impl StateKind {
    /// Whether its entries are rows that wait for the watermark, each with a timer. A job counts
    /// them as held, and a drain moves the watermark past them.
    pub fn waits_for_watermark(self) -> bool {
        matches!(
            self,
            Self::Groups(Some(_))
                | Self::JoinRows { .. }
                | Self::TopRows { expires: true }
                | Self::WaitingRows
                | Self::ScanTimers
        )
    }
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
        Self { version: entries::VERSION, kind, keys, values, terms: String::new() }
    }

    /// The same, of entries that depend on these `terms` too.
    pub fn on_terms(self, terms: String) -> Self {
        Self { terms, ..self }
    }

    /// If it holds a plugin's states, their call and their type in WIT.
    pub fn plugin_state(&mut self) -> Option<&mut Column> {
        match self.kind {
            StateKind::PluginAggregate | StateKind::PluginScan => self.values.first_mut(),
            _ => None,
        }
    }

    /// A short name for it, which no change to the wording of messages alters.
    pub fn digest(&self) -> String {
        format!("{:.8x}", Sha256::digest(serde_json::to_vec(self).unwrap_or_default()))
    }

    /// Its parts in words, to show how two differ.
    pub(crate) fn lines(&self) -> Vec<String> {
        let listed = |all: &[Column]| Vec::from_iter(all.iter().map(Column::to_string)).join(", ");
        let (keys, values) = (listed(&self.keys), listed(&self.values));
        let each = if keys.is_empty() { String::new() } else { format!(" for each {keys}") };
        let rows = |what: &str| format!("{what} ({values}){each}");
        let line = match self.kind {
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
            StateKind::ScanTimers => format!("timers{each}"),
            StateKind::DistinctRows { expires: true } => format!("distinct {keys}, which expire"),
            StateKind::DistinctRows { expires: false } => format!("distinct {keys}"),
            StateKind::JoinRows { expiry: Expiry { column, after }, is_outer } => format!(
                "rows of ({values}){each}, held {after} µs past column {} for an {} join",
                column + 1,
                if is_outer { "outer" } else { "inner" }
            ),
            StateKind::JoinInput => rows("joined rows of"),
            StateKind::AggregateInputs => rows("inputs of"),
            StateKind::TopRows { expires: true } => rows("top rows, until closed, of"),
            StateKind::TopRows { expires: false } => rows("top rows of"),
            StateKind::WindowRows => rows("ordered rows of"),
            StateKind::WaitingRows => rows("waiting rows of"),
            StateKind::Versions => rows("versions of"),
            StateKind::SourceRows => rows("current rows of"),
            StateKind::Ledger => rows("changing rows of"),
            StateKind::WrittenKeys => rows("written keys"),
        };
        vec![if self.terms.is_empty() { line } else { format!("{line}, {}", self.terms) }]
    }
}
