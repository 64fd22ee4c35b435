//! `wasmhost completions` and `wasmhost man`, which are made from the command line's definition.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use wasmhost_engine::{IoContext, Result};

use crate::arguments::Arguments;
use crate::report::{Exit, print};

pub fn completions(shell: Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "wasmhost", &mut script);
    print(String::from_utf8_lossy(&script).trim_end()).map(|()| Exit::Done)
}

pub fn man(folder: &Path) -> Result<Exit> {
    std::fs::create_dir_all(folder).doing("create", folder)?;
    clap_mangen::generate_to(Arguments::command(), folder).doing("write to", folder)?;
    Ok(Exit::Done)
}
