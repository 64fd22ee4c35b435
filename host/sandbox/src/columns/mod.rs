//! The host's side of the `columns` interface. `wit/columns.wit` defines the layout.

mod decode;
mod encode;

use wasmtime::component::{Component, ComponentExportIndex};

use crate::chunk::Chunk;
use crate::guest::Guest;
use crate::interface::Interface;
use crate::{Answers, Fault, Function, LoadError};

type CallParameters<'a> = (u32, u32, u32, &'a [encode::Argument<'a>]);

/// A plugin's `columns` export.
pub(crate) struct FastPath {
    call: ComponentExportIndex,
    wit_names: Vec<String>,
}

/// Why a chunk has to be replayed record by record.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fallback {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("{0}")]
    Malformed(String),
}

impl FastPath {
    pub(crate) fn discover(
        component: &Component,
        guest: &mut Guest,
    ) -> Result<Option<Self>, LoadError> {
        let Some(interface) = Interface::of(component, "columns") else {
            return Ok(None);
        };
        let functions = interface.find::<(), (Vec<String>,)>("functions")?;
        let call = interface.find::<CallParameters, (Vec<decode::Answers>,)>("call")?;
        let (wit_names,) = guest
            .enter(&functions, |function, store| function.typed(&*store)?.call(store, ()))
            .map_err(LoadError::Start)?;
        Ok(Some(Self { call, wit_names }))
    }

    pub(crate) fn number_of(&self, wit_name: &str) -> Option<u32> {
        self.wit_names.iter().position(|name| name == wit_name)?.try_into().ok()
    }

    /// Gives the answers for each variant of the chunk.
    pub(crate) fn call(
        &self,
        guest: &mut Guest,
        number: u32,
        function: &Function,
        Chunk { arguments, rows, variants }: Chunk,
    ) -> Result<Vec<Answers>, Fallback> {
        let buffers: Vec<_> = arguments.iter().map(encode::Buffers::of).collect();
        let (all,): (Vec<decode::Answers>,) = guest.enter(&self.call, |call, store| {
            let arguments: Vec<_> = buffers.iter().map(encode::Buffers::as_argument).collect();
            let parameters: CallParameters =
                (number, rows.try_into()?, variants.try_into()?, &arguments);
            call.typed(&*store)?.call(store, parameters)
        })?;
        if all.len() != variants {
            return Err(Fallback::Malformed("there must be one answer for each variant".into()));
        }
        let validate = |it: decode::Answers| it.validate(&function.returns, rows, guest.settings());
        all.into_iter().map(validate).collect::<Result<_, _>>().map_err(Fallback::Malformed)
    }
}
