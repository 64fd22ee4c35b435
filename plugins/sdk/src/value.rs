//! How a Rust type crosses the boundary, on either path.

use crate::glue::{Builder, Column};

/// A type with a SQL form.
pub trait Value {
    /// How many columns it takes on the fast path.
    const COLUMNS: usize = 1;
}

/// A type that a function can take, borrowing from the call's memory for `'call`.
pub trait Input<'call>: Value {
    /// Reads one row. This type's columns are the first of `columns`.
    fn read(columns: &'call [Column], row: usize) -> Self;
}

/// A type that a function can return.
pub trait Output: Value {
    /// Appends one row. This type's columns are the first of `columns`.
    fn write(&self, columns: &mut [Builder]);
    /// Appends a row that only holds the place of a `None` or an error.
    fn pad(columns: &mut [Builder]);
}

/// `Plain` is the type that wit-bindgen uses in the plain export. It is a parameter, since each
/// plugin has types of its own for the entries of a map.
pub trait FromPlain<'call, Plain> {
    /// Converts an argument of the plain export.
    fn from_plain(plain: &'call Plain) -> Self;
}

/// The reverse of [`FromPlain`].
pub trait ToPlain<Plain> {
    /// Converts a result for the plain export.
    fn to_plain(&self) -> Plain;
}

/// Every value but `u8`, since `Vec<u8>` is BINARY and not an ARRAY.
pub trait Item {}
