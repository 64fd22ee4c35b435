//! Passes guests' words to `tracing`, without letting them flood it.

use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use crate::error::shorten;
use crate::locks::lock;

const WINDOW: Duration = Duration::from_secs(10);
const LINES_PER_WINDOW: u64 = 100;
const MAX_LINE_BYTES: usize = 1024;

/// The log of one plugin. Its instances share the allowance, so a restart does not renew it.
pub(crate) struct Log {
    plugin: String,
    window: Mutex<Window>,
    warned: Once,
}

struct Window {
    opened: Instant,
    lines: u64,
}

impl Log {
    pub(crate) fn new(plugin: &str) -> Self {
        let window = Mutex::new(Window { opened: Instant::now(), lines: 0 });
        Self { plugin: plugin.to_owned(), window, warned: Once::new() }
    }

    /// Logs a guest's words.
    pub(crate) fn print(&self, text: &str) {
        for line in text.lines().filter(|line| !line.is_empty()).take_while(|_| self.admit()) {
            tracing::info!(plugin = self.plugin, "{}: {}", self.plugin, tame(line));
        }
    }

    /// Logs the host's complaint about a guest.
    pub(crate) fn warn(&self, complaint: std::fmt::Arguments) {
        if self.admit() {
            tracing::warn!(
                plugin = self.plugin,
                "{}: {}",
                self.plugin,
                tame(&complaint.to_string())
            );
        }
    }

    /// As [`warn`](Self::warn), unless this has been called before.
    pub(crate) fn warn_once(&self, complaint: std::fmt::Arguments) {
        self.warned.call_once(|| self.warn(complaint));
    }

    fn admit(&self) -> bool {
        let mut window = lock(&self.window);
        if window.opened.elapsed() >= WINDOW {
            *window = Window { opened: Instant::now(), lines: 0 };
        }
        window.lines += 1;
        if window.lines == LINES_PER_WINDOW + 1 {
            tracing::warn!(
                "{}: printed over {LINES_PER_WINDOW} lines in {WINDOW:?}; dropping the rest",
                self.plugin
            );
        }
        window.lines <= LINES_PER_WINDOW
    }
}

/// Control characters would reach the terminal of whoever reads the log.
fn tame(line: &str) -> String {
    shorten(line, MAX_LINE_BYTES).replace(char::is_control, " ")
}
