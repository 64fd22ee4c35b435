//! What this process lends the engine.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use signal_hook::consts::{SIGINT, SIGTERM};
use wasmhost_engine::connector::Registry;
use wasmhost_engine::plugin::{CacheFolder, Compiler};
use wasmhost_engine::{Engine, Writer};

use crate::log;
use crate::terminal::Aside;
use crate::toolchains::Installed;

const COMPILER_FLAG: &str = "--serve-as-compiler";

/// The engine of every command.
pub fn engine() -> Engine {
    let output = match io::stdout() {
        stdout if stdout.is_terminal() => Writer::terminal(Aside(stdout)),
        stdout => Writer::new(stdout),
    };
    // This very program, even if an upgrade has since replaced its file.
    let compiler =
        Compiler { program: "/proc/self/exe".into(), arguments: vec![COMPILER_FLAG.into()] };
    Engine {
        registry: Registry::default(),
        output,
        rejected: Writer::new(Aside(io::stderr())),
        cache: CacheFolder::user_root(),
        compiler: Some(compiler),
        toolchains: Some(Arc::new(Installed)),
        progress: Some(Arc::new(log::announce)),
    }
}

/// Compiles one plugin and exits, if an [`engine`] has started this process for that.
pub fn serve_if_compiler() {
    if std::env::args_os().skip(1).eq([COMPILER_FLAG]) {
        for signal in [SIGINT, SIGTERM] {
            let _ = signal_hook::flag::register(signal, Arc::default());
        }
        Compiler::serve();
    }
}
