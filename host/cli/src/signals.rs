//! Lets SIGINT and SIGTERM stop a job.

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use wasmhost_engine::{Control, Error, Result};

/// The first signal lets the batch under way commit. A second one ends the process at once, which
/// is as safe as any crash.
pub fn listen() -> Result<Control> {
    let failed = |cause| Error::caused("cannot listen for signals", cause);
    let (mut signals, control) =
        (Signals::new([SIGINT, SIGTERM]).map_err(failed)?, Control::default());
    let stopper = control.clone();
    let listen = move || {
        for signal in signals.forever() {
            if stopper.is_stopping() {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            stopper.stop();
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(listen).map_err(failed)?;
    Ok(control)
}
