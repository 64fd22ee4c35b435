//! Reads stored rows and new ones as one, so that a new row is stored only once it has its results.

use wasmhost_core::Result;
use wasmhost_state::Cursor;

use crate::operators::buffer::Entry;

pub struct Overlay<'a> {
    pub stored: Cursor<'a>,
    /// In the order of their keys, none of which is stored.
    pub unstored: &'a [Entry<'a>],
}

impl Overlay<'_> {
    /// Forgets the new rows before `key`.
    pub fn pass_to(&mut self, key: &[u8]) {
        self.unstored =
            &self.unstored[self.unstored.iter().take_while(|it| it.key < key).count()..];
    }

    /// As [`Cursor::scan`].
    pub fn scan(
        &mut self,
        first: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let mut unstored = self.unstored[self.count_before(first)..].iter().peekable();
        let mut stored = self.stored.seek(first)?;
        loop {
            let new = unstored.next_if(|it| stored.is_none_or(|(key, _)| it.key < key));
            let Some((key, value)) = new.map(|it| (it.key, it.value)).or(stored) else {
                return Ok(());
            };
            if !visit(key, value)? {
                return Ok(());
            }
            if new.is_none() {
                stored = self.stored.advance()?;
            }
        }
    }

    /// As [`Cursor::scan_back`].
    pub fn scan_back(
        &self,
        end: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let mut unstored = self.unstored[..self.count_before(end)].iter().rev().peekable();
        let mut goes_on = true;
        self.stored.scan_back(end, |key, value| {
            while goes_on && let Some(new) = unstored.next_if(|it| it.key > key) {
                goes_on = visit(new.key, new.value)?;
            }
            goes_on = goes_on && visit(key, value)?;
            Ok(goes_on)
        })?;
        while goes_on && let Some(new) = unstored.next() {
            goes_on = visit(new.key, new.value)?;
        }
        Ok(())
    }

    /// It is usually none.
    fn count_before(&self, key: &[u8]) -> usize {
        match self.unstored.first() {
            Some(first) if first.key < key => self.unstored.partition_point(|it| it.key < key),
            _ => 0,
        }
    }
}
