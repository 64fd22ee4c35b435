//! The direction of a key in ORDER BY or WITHIN GROUP.

use std::cmp::Ordering;

/// How one key sorts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Direction {
    /// `DESC`.
    pub descending: bool,
    /// `NULLS FIRST`.
    pub nulls_first: bool,
}

impl Direction {
    /// As it follows its key in SQL. Fingerprints hold this text, so it must not change.
    pub fn sql(self) -> &'static str {
        match (self.descending, self.nulls_first) {
            (false, true) => "ASC NULLS FIRST",
            (false, false) => "ASC NULLS LAST",
            (true, true) => "DESC NULLS FIRST",
            (true, false) => "DESC NULLS LAST",
        }
    }

    /// The one whose [`sql`](Self::sql) this is.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [(false, true), (false, false), (true, true), (true, false)];
        let all = all.map(|(descending, nulls_first)| Self { descending, nulls_first });
        all.into_iter().find(|it| it.sql() == name)
    }

    /// Compares two packed values.
    pub(crate) fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        let is_reversed = if a == [0] || b == [0] { !self.nulls_first } else { self.descending };
        if is_reversed { b.cmp(a) } else { a.cmp(b) }
    }
}
