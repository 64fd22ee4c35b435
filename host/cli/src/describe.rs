//! `wasmhost describe`.

use wasmhost_engine::{Engine, Result};

use crate::arguments::operating::Describe;
use crate::log::printable;
use crate::report::{Exit, print};

pub fn describe(engine: &Engine, Describe { from, options }: &Describe) -> Result<Exit> {
    print(&printable(&engine.describe(from, options)?)).map(|()| Exit::Done)
}
