//! `--master`: hands a checked job to Spark Structured Streaming, through the Python package.

mod driver;
mod tools;

use std::time::Duration;

use tracing::info;
use wasmhost_engine::spark::{Translated, not_on_spark};
use wasmhost_engine::{Diagnostics, Engine, Job, Result};

use crate::arguments::Listening;
use crate::report::Exit;
use crate::signals;

pub fn run(engine: &Engine, job: &Job, master: &str, listening: &Listening) -> Result<Exit> {
    let control = signals::listen()?;
    let mut translated = translate(engine, job, master, listening)?;
    let python = tools::python()?;
    if translated.lacks_a_header() {
        info!("waiting for a first file of CSV, to learn its header");
    }
    while translated.lacks_a_header() {
        control.pause(Duration::from_secs(1));
        if control.is_stopping() {
            return Ok(Exit::Done);
        }
        if !translated.still_lacks_a_header() {
            translated = translate(engine, job, master, listening)?;
        }
    }
    driver::run(&python, &translated.spec, &control)
}

/// As [`Engine::translate`], and refuses `--listen` too.
pub fn translate(
    engine: &Engine,
    job: &Job,
    master: &str,
    listening: &Listening,
) -> Result<Translated> {
    let mut refusals = Diagnostics::default();
    if listening.listen.is_some() {
        refusals.push(not_on_spark("--listen"));
    }
    engine.translate(job, master, refusals)
}
