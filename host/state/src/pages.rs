//! A checksum in every page of the database, which SQLite does not have by itself. Without it, a
//! flipped bit in a total or a position would be read as the truth.
//!
//! It is a layer between SQLite and its files: a page gets its stamp as it is written, and reading
//! one whose stamp is wrong fails. SQLite's own tools can read such a database, but not change it.
//! A stamp vouches for a page's bytes, not for its place or its age: the log does not tell us
//! those.
#![allow(unsafe_code, reason = "SQLite offers such a layer only through its C interface")]

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::path::Path;
use std::ptr::null;
use std::slice;
use std::sync::{Once, OnceLock};

use rusqlite::ffi::{self, sqlite3_file, sqlite3_filename, sqlite3_io_methods, sqlite3_vfs};
use rusqlite::{Connection, OpenFlags, Result};

/// Its name in a checkpoint.
pub const DATABASE: &str = "checkpoint.db";

const NAME: &CStr = c"wasmhost";

/// The end of each page, which SQLite is told to leave alone.
const STAMP_BYTES: usize = 16;

/// Where the header has `user_version`. Its counters are those of changes and of schemas, and the last
/// with the version of the SQLite that wrote it.
const FORMAT_BYTES: Range<usize> = 60..64;
const COUNTER_BYTES: [Range<usize>; 3] = [24..28, 40..44, 92..100];

/// What a file of ours points to. SQLite sees only the first field.
#[repr(C)]
struct Methods {
    ours: sqlite3_io_methods,
    plain: sqlite3_io_methods,
}

/// Those of the database, and those of its log.
static METHODS: [OnceLock<Methods>; 2] = [OnceLock::new(), OnceLock::new()];

/// Opens a database whose pages have stamps, or an empty one.
pub fn open(path: &Path, flags: OpenFlags) -> Result<Connection> {
    static REGISTERED: Once = Once::new();
    // SAFETY: SQLite always has a default VFS, and the copy of it is never freed.
    REGISTERED.call_once(|| unsafe {
        let plain = *ffi::sqlite3_vfs_find(null());
        let ours = sqlite3_vfs { zName: NAME.as_ptr(), xOpen: Some(open_file), ..plain };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(ours)), 0);
    });
    let database = Connection::open_with_flags_and_vfs(path, flags, NAME)?;
    let mut bytes = STAMP_BYTES as c_int;
    // SAFETY: the connection is open, and this request takes a pointer to an int.
    let outcome = unsafe {
        let (request, bytes) = (ffi::SQLITE_FCNTL_RESERVE_BYTES, (&raw mut bytes).cast());
        ffi::sqlite3_file_control(database.handle(), null(), request, bytes)
    };
    match outcome {
        ffi::SQLITE_OK => Ok(database),
        code => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(code), None)),
    }
}

/// SQLite has taken the checksum for its log by the time that we see a page, so a stamp must not
/// change that. It runs over pairs of words as `a += x + b; b += y + a`, and there the last two
/// words of a stamp cancel the first.
fn stamp(sum: u32) -> [u8; STAMP_BYTES] {
    let words = [sum, 0, sum.wrapping_mul(2).wrapping_neg(), sum.wrapping_neg()];
    std::array::from_fn(|at| words[at / 4].to_ne_bytes()[at % 4])
}

/// That of a page. From format 5 on it leaves out the counters in the database's header, which SQLite's
/// `.backup` sets anew.
fn checksum(content: &[u8]) -> u32 {
    let format = content.get(FORMAT_BYTES).filter(|_| content.starts_with(b"SQLite format 3\0"));
    if format.is_none_or(|format| format < &5_u32.to_be_bytes()[..]) {
        return crc32fast::hash(content);
    }
    let mut content = content.to_vec();
    COUNTER_BYTES.into_iter().for_each(|counter| content[counter].fill(0));
    crc32fast::hash(&content)
}

/// Whatever else SQLite reads or writes has a header's length, or a page's and a header's.
fn is_page(length: c_int) -> bool {
    length >= 512 && length.count_ones() == 1
}

// SAFETY, for all that follows: SQLite calls these with an open file and a buffer of the length
// that it gives. Only `open_file` puts our methods in a file, always as part of a `Methods`.

unsafe extern "C" fn open_file(
    vfs: *mut sqlite3_vfs,
    name: sqlite3_filename,
    file: *mut sqlite3_file,
    flags: c_int,
    given_flags: *mut c_int,
) -> c_int {
    unsafe {
        let Some(open) = (*ffi::sqlite3_vfs_find(null())).xOpen else { return ffi::SQLITE_MISUSE };
        let outcome = open(vfs, name, file, flags, given_flags);
        let kinds = [ffi::SQLITE_OPEN_MAIN_DB, ffi::SQLITE_OPEN_WAL];
        let kind = kinds.iter().position(|kind| flags & kind != 0);
        if let (ffi::SQLITE_OK, Some(kind)) = (outcome, kind) {
            let plain = *(*file).pMethods;
            let ours = sqlite3_io_methods {
                xRead: Some(read),
                xWrite: Some(write),
                xDeviceCharacteristics: Some(abilities),
                ..plain
            };
            let methods = METHODS[kind].get_or_init(|| Methods { ours, plain });
            (*file).pMethods = std::ptr::from_ref(methods).cast();
        }
        outcome
    }
}

unsafe fn plain(file: *mut sqlite3_file) -> &'static sqlite3_io_methods {
    unsafe { &(*(*file).pMethods.cast::<Methods>()).plain }
}

unsafe extern "C" fn read(
    file: *mut sqlite3_file,
    buffer: *mut c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    unsafe {
        let Some(read) = plain(file).xRead else { return ffi::SQLITE_MISUSE };
        let outcome = read(file, buffer, length, offset);
        let is_short = outcome == ffi::SQLITE_IOERR_SHORT_READ;
        if !is_page(length) || !(outcome == ffi::SQLITE_OK || is_short) {
            return outcome;
        }
        let page = slice::from_raw_parts(buffer.cast::<u8>(), length as usize);
        let (content, found) = page.split_at(page.len() - STAMP_BYTES);
        let is_new = is_short && offset == 0 && page[0] == 0;
        // A migration's first page is of the older format until it is written.
        let is_whole =
            found == stamp(checksum(content)) || found == stamp(crc32fast::hash(content));
        if is_new || is_whole { outcome } else { ffi::SQLITE_IOERR_DATA }
    }
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    buffer: *const c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    unsafe {
        let Some(write) = plain(file).xWrite else { return ffi::SQLITE_MISUSE };
        if !is_page(length) {
            return write(file, buffer, length, offset);
        }
        let content = slice::from_raw_parts(buffer.cast::<u8>(), length as usize - STAMP_BYTES);
        let page = [content, &stamp(checksum(content))].concat();
        write(file, page.as_ptr().cast(), length, offset)
    }
}

/// Has SQLite read whole pages only, since a part of one cannot be checked.
unsafe extern "C" fn abilities(file: *mut sqlite3_file) -> c_int {
    unsafe {
        let all = plain(file).xDeviceCharacteristics.map_or(0, |abilities| abilities(file));
        all & !ffi::SQLITE_IOCAP_SUBPAGE_READ
    }
}
