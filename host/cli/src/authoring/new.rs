//! `wasmhost plugin new`: a source that runs as it is.

use tracing::{info, warn};
use wasmhost_engine::{Diagnostic, Result};
use wasmhost_toolchains::{Language, Made};

use crate::arguments::plugin::New;
use crate::toolchains::diagnostic;

pub fn new(New { path, lang, wit }: &New) -> Result<()> {
    let shown = path.display();
    let language = match (Language::of_file(path), lang.map(Language::from)) {
        (Some(named), given) if *wit || given.is_some_and(|given| given != named) => {
            let message =
                format!("{shown} names one file in {named:?}, which the flags contradict");
            return Err(Diagnostic::new(message).help("name a folder, or leave them out").into());
        }
        (named, given) => named.or(given).unwrap_or(Language::Rust),
    };
    let Made { files, unprepared } =
        wasmhost_toolchains::new(path, language, *wit).map_err(diagnostic)?;
    let with = if files.is_empty() { String::new() } else { format!(" with {}", files.join(", ")) };
    info!("made {shown}{with}; next: wasmhost run --plugin {shown}");
    unprepared.inspect(|cause| warn!("{cause}"));
    Ok(())
}
