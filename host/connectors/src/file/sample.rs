//! What the oldest file shows of all, for Spark, which cannot judge each file by itself.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use wasmhost_core::Diagnostic;
use wasmhost_core::connector::Handover;
use wasmhost_formats::{Finality, Syntax, Trouble};
use wasmhost_sql::not_on_spark;

use super::input::Input;
use super::listing::Found;

impl Input {
    /// Tells Spark the format of the files, and for CSV how they are laid out.
    pub fn sample(&self, handover: &mut Handover) -> Result<(), Diagnostic> {
        handover.connector = self.format.name.into();
        for file in self.files.list().files.iter().filter(|file| file.stamp.size > 0) {
            match self.arrangement(file) {
                Ok(found) => {
                    handover.arrangement = found;
                    return Ok(());
                }
                Err(Trouble::Refused(cause)) => {
                    return Err(Diagnostic::new(format!("{}: {cause}", file.path.display())));
                }
                Err(Trouble::Changed | Trouble::Incomplete) => {}
            }
        }
        handover.lacks_a_file = matches!(self.format.syntax, Syntax::Csv(_));
        Ok(())
    }

    fn arrangement(&self, file: &Found) -> Result<Option<serde_json::Value>, Trouble> {
        let refuse = |what| Err(Trouble::Refused(not_on_spark(what).message));
        if matches!(self.format.syntax, Syntax::Parquet { .. } | Syntax::Avro) {
            return Ok(None);
        }
        let mut start = Vec::new();
        self.files.open(file)?.take(3).read_to_end(&mut start)?;
        if Encoding::for_bom(&start).is_some_and(|(encoding, _)| encoding != UTF_8) {
            return refuse("UTF-16");
        }
        self.check_name(file)?;
        let (origin, head) = (self.origin(file).map_err(Trouble::Refused)?, self.head(file, None)?);
        let layout = self.format.layout(origin, &head, Finality::Final, false)?;
        if layout.is_multi_line_json() {
            refuse("JSON other than one object on each line")
        } else if layout.remarks.title.is_some() {
            refuse("a title above the header")
        } else {
            Ok(layout.arrangement())
        }
    }
}
