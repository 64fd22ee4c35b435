//! The places of a plan's parts. Each indexes only the vectors that have one item for each such part.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(usize);

        impl $name {
            /// Its place, counted from 0.
            pub fn index(self) -> usize {
                self.0
            }
        }

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    )*};
}

ids! {
    /// One of a job's sources, in the order of their declarations.
    SourceId,
    /// One of a job's tables, in the order of their declarations.
    TableId,
    /// One of a job's queries, in the order of its text.
    QueryId,
    /// One of the sinks that a job writes to, in the order of their first queries.
    SinkId,
    /// The table's side of one or more of a job's lookup joins.
    LookupId,
}
