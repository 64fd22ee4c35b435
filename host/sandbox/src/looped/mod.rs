//! The generated loop, which calls a plain export for a batch of rows without leaving Wasm.
//!
//! Entering a component from the host costs ten times what a call from a sibling component does. So
//! before a plugin is compiled it is wrapped (`wrap`), together with a component that has a loop for
//! each of its functions (`text`). The host lays out a batch as the canonical ABI would (`layout`,
//! `write`), the loop passes each row on, and the host takes the results from its memory (`read`).
//!
//! The plain export stays the reference: if a loop faults, its chunk goes there record by record.

mod exported;
mod layout;
mod read;
mod text;
mod wrap;
mod write;

use arrow::buffer::BooleanBuffer;
use wasmtime::component::types::ComponentFunc;
use wasmtime::component::{Component, ComponentExportIndex, Type};

use self::layout::{Prototype, Results};
pub(crate) use self::wrap::wrap;
use crate::batch::{Batch, Reply, Setback};
use crate::guest::Guest;
use crate::shape::Shape;
use crate::{Failure, values};

/// Compiled plugins are cached under it, so it must change whenever the generated code does.
pub(crate) const VERSION: u32 = 1;

/// The export of a wrapped plugin that has its loops. The plugin's own are under `PLUGIN`.
const LOOPS: &str = "wasmhost:wrapped/loops";

/// Where in the loops' memory a batch begins. Below that is what a loop returns.
const BASE: usize = 8;

/// The name of the loop for `function`, which may be inside an `interface`.
fn label(interface: Option<&str>, function: &str) -> String {
    let path = format!("{}#{function}", interface.unwrap_or_default());
    path.bytes().fold("f".into(), |label: String, byte| label + &format!("{byte:02x}"))
}

pub(crate) struct Loop {
    export: ComponentExportIndex,
    prototype: Prototype,
}

impl Loop {
    pub(crate) fn find(
        component: &Component,
        interface: Option<&str>,
        function: &str,
        ty: &ComponentFunc,
    ) -> Option<Self> {
        let loops = component.get_export_index(None, LOOPS)?;
        let export = component.get_export_index(Some(&loops), label(interface, function))?;
        let shape = |ty: &Type| Shape::of(ty).ok();
        let parameters = ty.params().map(|(name, ty)| Some((name.to_owned(), shape(&ty)?)));
        let (value, error) = match ty.results().next()? {
            Type::Result(result) => (shape(&result.ok()?)?, Some(shape(&result.err()?)?)),
            value => (shape(&value)?, None),
        };
        let prototype = Prototype { parameters: parameters.collect::<Option<_>>()?, value, error };
        Some(Self { export, prototype })
    }

    pub(crate) fn call(&self, guest: &mut Guest, batch: &Batch) -> Result<Reply, Setback> {
        let image = write::image(&self.prototype, batch);
        let (memory,): (Vec<u8>,) = guest.enter(&self.export, |call, store| {
            call.typed::<(&[u8], u32), _>(&*store)?.call(store, (&image, batch.rows as u32))
        })?;
        let reader = read::Reader { memory: &memory, address: BASE + image.len() };
        let Results { stride, value } = self.prototype.results();
        let lengths = batch.runs.as_ref().map_or(vec![1; batch.rows], |runs| runs.lengths.clone());
        let (mut runs, mut start) = (Vec::with_capacity(lengths.len()), 0);
        for length in lengths {
            runs.push(start..start + length);
            start += length;
        }

        let mut failures = Vec::new();
        if let Some(shape) = &self.prototype.error {
            let has_failed = |row: &usize| memory.get(row * stride) != Some(&0);
            let rows = Vec::from_iter(runs.iter().filter_map(|run| run.clone().find(has_failed)));
            let errors = reader
                .array(shape, &Vec::from_iter(rows.iter().map(|row| row * stride + value)))?;
            failures.extend(rows.into_iter().enumerate().map(|(index, row)| {
                let reason = values::describe(&values::from_array(shape, &errors, index));
                (row, Failure::refused(reason, guest.settings()))
            }));
        }

        // A scan gives its state and its result as a tuple.
        let is_scan = batch.runs.is_some() && batch.routine.result.is_some();
        let parts = if is_scan {
            self.prototype.value.fields()
        } else {
            std::slice::from_ref(&self.prototype.value)
        };
        let offsets = layout::offsets(parts);
        let read = |part: usize, rows: &mut dyn Iterator<Item = usize>| {
            let places = rows.map(|row| row * stride + value + offsets[part]);
            reader.array(&parts[part], &Vec::from_iter(places))
        };
        let mut is_states = batch.runs.is_some();
        let reply =
            batch.reply(failures, |_, good: &BooleanBuffer| match std::mem::take(&mut is_states) {
                true => read(0, &mut good.set_indices().map(|run| runs[run].end - 1)),
                false => read(parts.len() - 1, &mut good.set_indices()),
            });
        Ok(Reply { copied_bytes: image.len() + memory.len(), ..reply? })
    }
}
