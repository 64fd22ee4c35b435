//! The host's side of the `described` interface. `wit/described.wit` defines the layout.

mod decode;
mod description;
mod encode;

use wasmtime::component::{Component, ComponentExportIndex, ComponentType, Lift, Lower};

pub(crate) use self::description::exports;
use crate::batch::{Batch, Reply, Setback};
use crate::guest::{Guest, Started};
use crate::interface::Interface;
use crate::{Failure, LoadError};

/// A plugin's `described` export.
#[derive(Clone)]
pub(crate) struct Described {
    /// Runs the source's top level, and gives the description of its functions.
    pub(crate) start: ComponentExportIndex,
    apply: ComponentExportIndex,
    fold: ComponentExportIndex,
}

#[derive(Default, ComponentType, Lift, Lower)]
#[component(record)]
struct Buffers {
    data: Vec<Vec<u8>>,
    text: Vec<String>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
struct Answers {
    values: Buffers,
    failures: Vec<FailedRow>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
struct FailedRow {
    row: u32,
    reason: String,
}

type Answered = (Result<Answers, String>,);
type Apply = (u32, u32, Vec<bool>, Buffers);
type Fold = (u32, u32, Vec<u8>, Vec<bool>, Buffers);

impl Described {
    pub(crate) fn discover(component: &Component) -> Result<Option<Self>, LoadError> {
        let Some(interface) = Interface::of(component, "described") else { return Ok(None) };
        Ok(Some(Self {
            start: interface.find::<(), Started>("start")?,
            apply: interface.find::<Apply, Answered>("apply")?,
            fold: interface.find::<Fold, Answered>("fold")?,
        }))
    }

    pub(crate) fn call(&self, guest: &mut Guest, batch: &Batch) -> Result<Reply, Setback> {
        let (constants, arguments) = encode::arguments(batch)?;
        let (routine, rows) = (batch.routine.number, batch.rows as u32);
        let (answered,): Answered = match &batch.runs {
            None => guest.enter(&self.apply, |apply, store| {
                apply.typed::<Apply, _>(&*store)?.call(store, (routine, rows, constants, arguments))
            }),
            Some(runs) => guest.enter(&self.fold, |fold, store| {
                let runs = encode::lengths(runs.lengths.iter().copied());
                let parameters = (routine, rows, runs, constants, arguments);
                fold.typed::<Fold, _>(&*store)?.call(store, parameters)
            }),
        }?;
        let refused = |reason| Failure::refused(reason, guest.settings());
        let Answers { values, failures } = answered.map_err(|it| Setback::Argument(refused(it)))?;
        let failures = failures.into_iter().map(|it| (it.row as usize, refused(it.reason)));
        let mut reader = decode::Reader::new(values, guest.limits());
        let reply = batch
            .reply(failures.collect(), |shape, good| reader.array(shape, good.count_set_bits()))?;
        reader.finish()?;
        Ok(reply)
    }
}
