//! Parameters that are parsed from a string, as seldom as can be.

use std::fmt::Display;

use crate::glue::{Argument, Call, reason};

/// What a function takes as `&Self`, and SQL passes as a STRING.
///
/// On the fast path a constant is parsed once for a chunk. A column's value is parsed once for all
/// of the function's calls that differ only in their constants.
///
/// ```
/// use wasmhost_sdk::{Parse, udf};
///
/// pub struct Words<'a>(Vec<&'a str>);
///
/// impl<'a> Parse<'a> for Words<'a> {
///     type Error = &'static str;
///
///     fn parse(text: &'a str, _spare: Option<Self>) -> Result<Self, Self::Error> {
///         Ok(Self(text.split(' ').collect()))
///     }
/// }
///
/// #[udf]
/// pub fn word<'a>(words: &Words<'a>, place: u32) -> Result<&'a str, &'static str> {
///     words.0.get(place as usize).copied().ok_or("too few words")
/// }
///
/// assert_eq!(word(&Words::parse("a b", None)?, 1), Ok("b"));
/// # Ok::<(), &str>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`&{Self}` has no SQL form",
    note = "take it by value, or implement `wasmhost_sdk::Parse` to make it from a STRING"
)]
pub trait Parse<'a>: Sized {
    /// Why a text is refused. It rejects the record.
    type Error: Display;

    /// `spare` is an earlier value that is done with, and whose buffers may serve again.
    fn parse(text: &'a str, spare: Option<Self>) -> Result<Self, Self::Error>;
}

/// An argument, and what has last been parsed of it.
pub struct Parsed<'call, T> {
    argument: &'call Argument,
    /// For a constant one for each variant, and otherwise one. Each has its place in the argument.
    latest: Vec<Option<(usize, T)>>,
}

impl<'call, T: Parse<'call>> Parsed<'call, T> {
    /// Nothing is parsed yet.
    pub fn new(argument: &'call Argument, variants: u32) -> Self {
        Self { argument, latest: (0..variants).map(|_| None).collect() }
    }

    /// This argument's value for `call`.
    #[inline(always)]
    pub fn get(&mut self, call: Call) -> Result<&T, String> {
        let place = self.argument.place(call);
        let latest = &mut self.latest[if self.argument.constant { place } else { 0 }];
        let spare = latest.take_if(|(parsed, _)| *parsed != place).map(|(_, value)| value);
        Ok(match latest {
            Some((_, value)) => value,
            None => {
                let value = T::parse(self.argument.get(call), spare).map_err(reason)?;
                &latest.insert((place, value)).1
            }
        })
    }
}
