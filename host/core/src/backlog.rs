//! How far a source is behind.

/// Input that a source knows of and has not yet given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backlog {
    /// Bytes of files, as they are stored.
    Bytes(u64),
    /// Records of topics, counted by their offsets.
    Records(u64),
}
