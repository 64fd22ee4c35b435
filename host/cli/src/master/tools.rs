//! Finds the Python that is to drive Spark, and names all that is missing for it.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use wasmhost_engine::{Diagnostic, Diagnostics, Result};

/// Prints those of its arguments that name no module. It imports none, which would take seconds.
const PROBE: &str = "import importlib.util as u, sys
print(*(name for name in sys.argv[1:] if not u.find_spec(name)))";

pub fn python() -> Result<PathBuf> {
    let given = env::var_os("PYSPARK_PYTHON").filter(|python| !python.is_empty());
    let (python, mut diagnostics) =
        (PathBuf::from(given.unwrap_or("python3".into())), Diagnostics::default());
    let shown = python.display();
    // With -P, a folder here that is called `wasmhost` does not pass for the package.
    let probe = Command::new(&python)
        .args(["-P", "-c", PROBE, "pyspark", "pyarrow", "wasmhost"])
        .stdin(Stdio::null())
        .output();
    match probe.ok().filter(|output| output.status.success()) {
        None => diagnostics.push(
            Diagnostic::new(format!(
                "--master needs Python 3.11 or later, and `{shown}` is not that"
            ))
            .help("run `apt-get install python3-venv`, or name another in PYSPARK_PYTHON"),
        ),
        Some(output) => {
            for module in String::from_utf8_lossy(&output.stdout).split_whitespace() {
                let help = match module {
                    "wasmhost" => {
                        format!("in wasmhost's sources, run `{shown} -m pip install ./host/spark`")
                    }
                    "pyspark" => format!("run `{shown} -m pip install 'pyspark>=4.1,<5'`"),
                    _ => format!("run `{shown} -m pip install {module}`"),
                };
                let message =
                    format!("--master needs the Python package `{module}`, which `{shown}` lacks");
                diagnostics.push(Diagnostic::new(message).help(help));
            }
        }
    }
    if !has_java() {
        diagnostics.push(
            Diagnostic::new("--master needs Java 17 or later, in JAVA_HOME or else on the PATH")
                .help("run `apt-get install default-jre-headless`"),
        );
    }
    diagnostics.finish().map(|()| python)
}

/// It looks where Spark's launcher does.
fn has_java() -> bool {
    match env::var_os("JAVA_HOME").filter(|home| !home.is_empty()) {
        Some(home) => PathBuf::from(home).join("bin/java").is_file(),
        None => env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .any(|it| it.join("java").is_file()),
    }
}
