//! Converts the stored states of a plugin's functions for the version that takes over.
//!
//! The checkpoint's layout has the type of each store, and is changed in the same commit as the
//! states and the version. So a crash leaves all three old, or all three new.

use std::collections::BTreeSet;
use std::sync::Arc;

use tracing::info;
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::packed::Packed;
use wasmhost_core::{Diagnostic, Error, Result};
use wasmhost_sandbox::{Direction, Function, Instance, Plugin, State};
use wasmhost_sql::plan::{KeptStates, Plan, Query};
use wasmhost_state::{Change, Commit, Contents, Entries, Layout, Store, advise_rebuild};

use crate::dataflow::PAGE;
use crate::operators::plugin_state::{describe_key, unpack_states};
use crate::plugins::{PluginSlot, call_error, check_state};

const MAX_PAGE_BYTES: usize = 4 << 20;

/// The plan's layout, but with the types that plugins' states are `stored` in. A start adopts that,
/// and then converts them. It refuses a job whose plugins cannot take them over.
pub fn layout_as_stored(plan: &Plan, stored: &Contents, rebuilt: &[String]) -> Result<Layout> {
    let (mut layout, types) = (plan.layout(), stored.plugin_state_types()?);
    for query in others(plan, rebuilt) {
        let Some(own) = layout.queries.get_mut(query.state_name()) else { continue };
        let columns = own.stores.iter_mut().filter_map(|it| it.descriptor.plugin_state());
        for (kept, column) in query.graph.kept_states().iter().zip(columns) {
            if let Some(wit) = types.get(&column.fingerprint).filter(|it| **it != column.data_type)
            {
                convertible(wit, kept, &kept.call.function.function, Direction::Forward)
                    .map_err(|reason| cannot_start(reason, [query]))?;
                column.data_type.clone_from(wit);
            }
        }
    }
    Ok(layout)
}

/// Converts the states for the versions that a run begins with. Those may be files that no swap has
/// brought in, as under `--force-plugins`, so there is no other version to go on with.
pub fn migrate_at_start(
    plan: &Plan,
    slots: &[Arc<PluginSlot>],
    rebuilt: &[String],
    commit: &Commit,
) -> Result<()> {
    for (index, slot) in slots.iter().enumerate() {
        let is_own = |kept: &KeptStates| kept.call.function.plugin == index;
        let queries = others(plan, rebuilt).filter(|it| it.graph.kept_states().iter().any(is_own));
        migrate(queries.clone(), index, &slot.running(), Direction::Forward, commit)?
            .map_err(|reason| cannot_start(reason, queries))?;
    }
    Ok(())
}

/// The queries of the sinks that are not to be `rebuilt`.
fn others<'a>(plan: &'a Plan, rebuilt: &'a [String]) -> impl Iterator<Item = &'a Query> + Clone {
    plan.queries.iter().filter(|query| !rebuilt.contains(&query.sink_name))
}

fn cannot_start<'a>(reason: String, queries: impl IntoIterator<Item = &'a Query>) -> Diagnostic {
    let sinks = BTreeSet::from_iter(queries.into_iter().map(|query| &query.sink_name));
    Diagnostic::new(format!("a plugin no longer fits the checkpoint: {reason}")).help(format!(
        "put the last version back, or give this one a `migrate` that takes every stored state; or {}",
        advise_rebuild(sinks)
    ))
}

/// Converts what these `queries` keep of the `index`th plugin for its `new` version, or says why it
/// cannot. After a refusal `commit` must not be finished.
pub fn migrate<'a>(
    queries: impl Iterator<Item = &'a Query>,
    index: usize,
    new: &Plugin,
    direction: Direction,
    commit: &Commit,
) -> Result<Result<(), String>> {
    let (mut layout, mut instance) = (commit.layout()?, new.instance());
    for query in queries {
        let Some(own) = layout.queries.get_mut(query.state_name()) else { continue };
        let stores = commit.stores(own).into_iter().zip(&mut own.stores);
        let stores = stores.filter_map(|(store, it)| Some((store, it.descriptor.plugin_state()?)));
        let all = query.graph.kept_states().into_iter().zip(stores);
        for (kept, (store, column)) in all.filter(|(it, _)| it.call.function.plugin == index) {
            let name = &kept.call.function.function.name;
            let Some((number, function @ Function { state: Some(state), .. })) = new.function(name)
            else {
                return Err(Error::Internal(format!("`{name}` has lost its state")));
            };
            if column.data_type == state.wit() {
                continue;
            }
            let from = match convertible(&column.data_type, &kept, function, direction) {
                Ok(from) => from,
                Err(reason) => return Ok(Err(reason)),
            };
            info!("converting the states of {} to {}", column.fingerprint, state.wit());
            let conversion = Conversion { kept: &kept, number, from, direction };
            if let Err(reason) = conversion.run(&store, &mut instance)? {
                return Ok(Err(reason));
            }
            column.data_type = state.wit();
        }
    }
    commit.set_layout(&layout).map(Ok)
}

/// The type that is spelled `wit`, if `new` can take over the states that are `kept` in it.
fn convertible(
    wit: &str,
    kept: &KeptStates,
    new: &Function,
    direction: Direction,
) -> Result<State, String> {
    let name = &new.name;
    if kept.are_copied {
        return Err(format!(
            "the state of `{name}` cannot change its type, since a later step of the query keeps \
             copies of it; compute `{name}` in a subquery to allow that from then on"
        ));
    }
    let unreadable = || format!("the stored state of `{name}`, {wit}, cannot be converted");
    let stored = State::from_wit(wit).ok_or_else(unreadable)?;
    check_state(&stored, new, direction).map(|()| stored)
}

/// That of one store.
struct Conversion<'a> {
    kept: &'a KeptStates<'a>,
    /// The function's place in the new version.
    number: usize,
    from: State,
    direction: Direction,
}

impl Conversion<'_> {
    fn run(&self, store: &Store, instance: &mut Instance) -> Result<Result<(), String>> {
        let mut first = Vec::new();
        loop {
            let page = read_page(store, &first)?;
            let Some(last) = page.keys.iter().last() else { return Ok(Ok(())) };
            first = [last, &[0]].concat();
            let old = unpack_states(page.values.iter().collect(), &self.from.data_type)?;
            let new = instance.convert(self.number, &self.from, &old, self.direction);
            let new = match new.map_err(call_error)? {
                Ok(new) => Packed::new(&[new], old.len())?,
                Err((row, failure)) => {
                    let name = &self.kept.call.function.function.name;
                    let key = describe_key(page.keys.get(row), &self.kept.keys)?;
                    return Ok(Err(format!("`migrate` of `{name}` fails for {key}: {failure}")));
                }
            };
            let changes = page.keys.iter().zip(new.iter()).map(|(key, it)| Change::set(key, it));
            store.write(&Vec::from_iter(changes))?;
            FailurePoint::Migrated.pass();
        }
    }
}

/// Some entries, from the key `first` on.
fn read_page(store: &Store, first: &[u8]) -> Result<Entries> {
    let mut page = Entries::default();
    store.cursor().scan(first, |key, state| {
        page.push(key, state);
        Ok(page.keys.len() < PAGE && page.values.size() < MAX_PAGE_BYTES)
    })?;
    Ok(page)
}
