//! Joins writes that follow each other in a file.
//!
//! SQLite makes two system calls for each page of its log, and one more to move that into the
//! database. A large commit waits for those on one thread.

use std::ffi::c_int;

use rusqlite::ffi::SQLITE_OK;

/// SQLite's own layer cannot write 128 KiB at once.
const MAX_BYTES: usize = 120 << 10;

/// Writes some bytes at an offset, and gives SQLite's code for the outcome.
pub type Write<'a> = &'a dyn Fn(&[u8], i64) -> c_int;

#[derive(Default)]
pub struct WriteBuffer {
    bytes: Vec<u8>,
    offset: i64,
}

impl WriteBuffer {
    /// Takes the bytes that `parts` have end to end, which are at most a page.
    pub fn add(&mut self, parts: &[&[u8]], offset: i64, write: Write) -> c_int {
        let length = self.bytes.len() + parts.iter().map(|part| part.len()).sum::<usize>();
        if offset != self.offset + self.bytes.len() as i64 || length > MAX_BYTES {
            match self.flush(write) {
                SQLITE_OK => self.offset = offset,
                failure => return failure,
            }
        }
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        SQLITE_OK
    }

    /// Flushes it if a read up to `end` could tell that it was not.
    pub fn flush_before(&mut self, end: i64, write: Write) -> c_int {
        if self.offset < end { self.flush(write) } else { SQLITE_OK }
    }

    /// What cannot be written stays, so that no later sync succeeds without it.
    pub fn flush(&mut self, write: Write) -> c_int {
        let outcome =
            if self.bytes.is_empty() { SQLITE_OK } else { write(&self.bytes, self.offset) };
        if outcome == SQLITE_OK {
            self.bytes.clear();
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use rusqlite::ffi::SQLITE_FULL;

    use super::*;

    #[test]
    fn a_file_has_each_accepted_write_when_it_is_read_though_some_flushes_fail() {
        let (random, file) =
            (RefCell::new(fastrand::Rng::with_seed(1)), RefCell::new(vec![0; 1 << 20]));
        let number = |end: usize| random.borrow_mut().usize(..end);
        let write = |bytes: &[u8], offset: i64| {
            assert!(bytes.len() < 128 << 10);
            let length = if number(5) == 0 { number(bytes.len()) } else { bytes.len() };
            file.borrow_mut()[offset as usize..][..length].copy_from_slice(&bytes[..length]);
            if length == bytes.len() { SQLITE_OK } else { SQLITE_FULL }
        };
        let (mut buffer, mut expected, mut end) = (WriteBuffer::default(), vec![0; 1 << 20], 0);
        for round in 0..5000 {
            let page = vec![round as u8; [24, 4096, 65536][number(3)]];
            let follows = number(8) > 0 && end + page.len() < expected.len();
            let offset = if follows { end } else { number(expected.len() - page.len()) };
            if buffer.add(&[&page[..8], &page[8..]], offset as i64, &write) == SQLITE_OK {
                end = offset + page.len();
                expected[offset..end].copy_from_slice(&page);
            }
            let read = number(expected.len());
            if number(9) == 0 && buffer.flush_before(read as i64, &write) == SQLITE_OK {
                assert!(file.borrow()[..read] == expected[..read]);
            }
        }
    }
}
