//! Files that were put end to end have headers among their records.

use std::ops::Range;

use foldhash::HashSet;

/// A file's header, to know it again.
pub struct Repeats {
    written: Vec<u8>,
    names: HashSet<String>,
    /// Which bytes a name begins with. That rules out nearly every record at once.
    initials: [bool; 256],
}

impl Repeats {
    pub fn new(written: &[u8], names: &[String]) -> Self {
        let mut initials = [false; 256];
        names.iter().filter_map(|it| it.bytes().next()).for_each(|it| initials[it as usize] = true);
        Self { written: written.into(), names: names.iter().cloned().collect(), initials }
    }

    /// Whether a row is the header again, byte for byte.
    #[inline]
    pub fn is_same(&self, row: &[u8]) -> bool {
        let row = row.strip_prefix("\u{feff}".as_bytes()).unwrap_or(row);
        self.written.first() == row.first() && self.written == row
    }

    /// Whether these fields of `text` are the header's names, in any order.
    #[inline]
    pub fn has_names(&self, text: &str, fields: &[Range<usize>]) -> bool {
        let first = fields.first().and_then(|field| text.as_bytes().get(field.start));
        let values = || fields.iter().map(|field| text.get(field.clone()).unwrap_or_default());
        first.is_some_and(|byte| self.initials[*byte as usize])
            && values().all(|value| self.names.contains(value))
            && HashSet::from_iter(values()).len() == self.names.len()
    }
}
