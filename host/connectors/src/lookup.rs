//! What a connector must ask a service while the job is planned, such as the columns of a source.

use wasmhost_core::connector::Context;
use wasmhost_core::declaration::OptionReader;
use wasmhost_core::{Error, Result};

/// Gives what `ask` finds, or notes why there is nothing. A failure that is no mistake in the job is left
/// for [`Connectors::check_inputs`](crate::Connectors::check_inputs), and nothing more is asked after it,
/// so that one outage is waited for once.
pub fn look_up<T>(
    options: &mut OptionReader,
    context: &mut Context,
    ask: impl FnOnce() -> Result<T>,
) -> Option<T> {
    if context.shared::<Option<Error>>().is_some() {
        return None;
    }
    match ask() {
        Ok(value) => return Some(value),
        Err(Error::Unusable(all)) => all.into_iter().for_each(|it| options.refuse(it)),
        Err(failure) => *context.shared() = Some(failure),
    }
    None
}
