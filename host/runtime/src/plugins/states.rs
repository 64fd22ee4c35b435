//! Whether one version of a plugin can take over the states of another.

use arrow::array::ArrayRef;
use wasmhost_sandbox::{Direction, Function, Instance, Plugin, State};

/// Whether `new` can take over what the functions in `uses` have stored under the `running` version.
pub(crate) fn check_states(
    uses: &[Function],
    running: &Plugin,
    new: &Plugin,
    direction: Direction,
) -> Result<(), String> {
    uses.iter().try_for_each(|used| {
        let both = running.function(&used.name).zip(new.function(&used.name));
        // Any other difference is one of signatures.
        let Some(((_, old), (_, new))) = both.filter(|(old, new)| old.1.kind() == new.1.kind())
        else {
            return Ok(());
        };
        if old.has_timers() != new.has_timers() {
            let change = if new.has_timers() { "gains" } else { "loses" };
            return Err(format!(
                "`{}` {change} its timers, which takes `wasmhost rebuild`",
                new.name
            ));
        }
        old.state.iter().try_for_each(|stored| check_state(stored, new, direction))
    })
}

/// Whether `new` can take over `stored` states.
pub(crate) fn check_state(
    stored: &State,
    new: &Function,
    direction: Direction,
) -> Result<(), String> {
    let Some(state) = new.state.as_ref().filter(|it| !it.can_take(stored, direction)) else {
        return Ok(());
    };
    let migrate = match state.migrates_from() {
        Some(taken) => format!("its `migrate` takes {taken}"),
        None => "it has no `migrate`".into(),
    };
    let (name, is, was) = (&new.name, state.wit(), stored.wit());
    Err(format!("the state of `{name}` is {is}, but {was} is stored, and {migrate}"))
}

/// A sampled state of the type `from`, as `function` takes it. `None` if it cannot be converted,
/// which is for the migration to report, since that knows the key.
pub(super) fn for_trial(
    instance: &mut Instance,
    function: &str,
    from: &State,
    state: &ArrayRef,
) -> Option<ArrayRef> {
    let (number, _) = instance.plugin().function(function)?;
    instance.convert(number, from, state, Direction::Back).ok()?.ok()
}
