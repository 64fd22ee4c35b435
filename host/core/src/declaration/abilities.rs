//! What a connector says of itself.

use super::OutputMode;

/// What a connector can be declared as, and how a job must treat it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Abilities {
    /// `CREATE SOURCE` can use it.
    pub source: bool,
    /// `CREATE TABLE` can use it.
    pub table: bool,
    /// `CREATE SINK` can use it.
    pub sink: bool,
    /// Its records are messages, whose `_metadata` has their key, offset and so on.
    pub has_messages: bool,
    /// Its records are changes to a table (CDC). A changelog `format` makes this true too.
    pub is_changelog: bool,
    /// Its source reads standard input.
    pub reads_stdin: bool,
    /// Its sink writes to standard output.
    pub prints: bool,
    /// Its sink keeps what it is given, so the job needs a checkpoint.
    pub is_durable: bool,
    /// Its sink's readers take each row to replace the last one with its key, so an aggregate
    /// writes updates by default.
    pub is_keyed: bool,
    /// Its sink needs each column to have one type in all queries that write to it.
    pub is_typed: bool,
    /// The Python package has an equal of it for `--master`.
    pub runs_on_spark: bool,
    /// The options and values, in lower case, that its equal on Spark lacks.
    pub spark_lacks: &'static [(&'static str, &'static str)],
    /// The modes in which that cannot write.
    pub spark_lacks_modes: &'static [OutputMode],
}
