//! `wasmhost plugin call`: one function, once.

use tracing::error;
use wasmhost_engine::plugin::{self, Settings};
use wasmhost_engine::{Engine, Result};

use crate::arguments::plugin::Call;
use crate::report::{Exit, print};

pub fn call(engine: &Engine, call: &Call) -> Result<Exit> {
    let wasm = engine.read_plugin(&call.file)?;
    let settings = Settings::from_iter(call.options.clone());
    let grants = plugin::grants(&call.grants)?;
    let plugin =
        engine.load_plugin(&call.file, &wasm, settings.clone(), grants, call.limits.into())?;
    let answer = plugin::call(&plugin, &call.function, &call.arguments, call.json)?;
    settings.warn_of_unread(plugin.name());
    match answer {
        Ok(json) => print(&json).map(|()| Exit::Done),
        Err(reason) => {
            error!("{reason}");
            Ok(Exit::SomeRejected)
        }
    }
}
