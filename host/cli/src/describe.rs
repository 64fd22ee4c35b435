//! `wasmhost describe`.

use wasmhost_engine::{Engine, Result};

use crate::arguments::operating::Describe;
use crate::report::{Exit, print};

pub fn describe(engine: &Engine, Describe { from, options }: &Describe) -> Result<Exit> {
    // A name from the input must not reach the terminal as a command.
    let is_unsafe = |c: char| c.is_control() && c != '\n';
    print(&engine.describe(from, options)?.replace(is_unsafe, " ")).map(|()| Exit::Done)
}
