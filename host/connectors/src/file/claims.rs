//! Keeps a job from reading what it writes, and from cleaning away what it has yet to read.

use std::path::{Path, PathBuf};

use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::OptionReader;

use super::listing::{real, would_list};

/// The paths that one job reads.
#[derive(Default)]
pub struct Claims(Vec<Claim>);

struct Claim {
    path: PathBuf,
    /// Who reads it, as messages say.
    reader: String,
    /// Its files are taken away once they are read.
    is_cleaned: bool,
    /// Its hidden files are read too.
    is_granted: bool,
}

impl Claim {
    fn covers(&self, folder: &Path) -> bool {
        let is_within =
            || real(folder).zip(real(&self.path)).is_some_and(|(a, b)| a.starts_with(b));
        would_list(&self.path, folder) || self.is_granted && is_within()
    }
}

impl Claims {
    pub fn note_read(&mut self, path: &Path, reader: String) {
        self.0.push(Claim { path: path.into(), reader, is_cleaned: false, is_granted: false });
    }

    pub fn note_granted(&mut self, folder: &Path, reader: String) {
        self.0.push(Claim { path: folder.into(), reader, is_cleaned: false, is_granted: true });
    }

    /// Refuses a folder that is to be written to, if its files would be read.
    pub fn check_unread(&self, folder: &Path) -> Result<(), Diagnostic> {
        let Some(Claim { reader, .. }) = self.0.iter().find(|it| it.covers(folder)) else {
            return Ok(());
        };
        let folder = folder.display();
        Err(Diagnostic::new(format!("{reader} would read what the job writes to {folder}"))
            .help("write to a folder outside its path"))
    }

    /// Refuses the latest path if it shares files with another, and one of the two is cleaned.
    pub(super) fn check_latest(&mut self, is_cleaned: bool, options: &mut OptionReader) {
        let Some((latest, earlier)) = self.0.split_last_mut() else { return };
        latest.is_cleaned |= is_cleaned;
        for other in earlier {
            if (latest.is_cleaned || other.is_cleaned)
                && (would_list(&latest.path, &other.path) || would_list(&other.path, &latest.path))
            {
                let diagnostic = Diagnostic::new(format!(
                    "{} and {} share files, which `cleanSource` would take from one of them",
                    other.reader, latest.reader
                ));
                options.refuse(diagnostic.help("let both queries read one source"));
            }
        }
    }
}
