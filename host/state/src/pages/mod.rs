//! A layer between SQLite and its files. A page gets its `stamp` as it is written, and reading one whose
//! stamp is wrong fails. Writes may wait in a `write_buffer` until anything else is asked of their file.
#![allow(unsafe_code, reason = "SQLite offers such a layer only through its C interface")]

mod stamp;
mod write_buffer;

use std::ffi::{CStr, c_int, c_void};
use std::path::Path;
use std::ptr::null;
use std::slice;
use std::sync::{Once, OnceLock};

use rusqlite::ffi::{
    self, SQLITE_OK, sqlite3_file, sqlite3_filename, sqlite3_io_methods, sqlite3_vfs,
};
use rusqlite::{Connection, OpenFlags, Result};

use self::stamp::{STAMP_BYTES, is_whole, stamp_for};
use self::write_buffer::WriteBuffer;

/// Its name in a checkpoint.
pub const DATABASE: &str = "checkpoint.db";

const UNBUFFERED: &CStr = c"wasmhost";
const BUFFERED: &CStr = c"wasmhost-buffered";

/// What a file of ours points to. SQLite sees only the first field.
#[repr(C)]
struct Methods {
    ours: sqlite3_io_methods,
    plain: sqlite3_io_methods,
    /// Where a file has its [`Appendix`].
    appendix_at: usize,
}

/// What a file of ours has after SQLite's own fields.
struct Appendix {
    buffer: WriteBuffer,
    is_buffered: bool,
}

/// Those of the database, and those of its log.
static METHODS: [OnceLock<Methods>; 2] = [OnceLock::new(), OnceLock::new()];

/// Opens a database whose pages have stamps, or an empty one.
pub fn open(path: &Path, flags: OpenFlags) -> Result<Connection> {
    open_with(path, flags, UNBUFFERED)
}

/// The same for a connection that syncs each commit. Only that has a commit reach its file before
/// other processes hear of it.
pub fn open_buffered(path: &Path) -> Result<Connection> {
    open_with(path, OpenFlags::default(), BUFFERED)
}

fn open_with(path: &Path, flags: OpenFlags, layer: &CStr) -> Result<Connection> {
    static REGISTERED: Once = Once::new();
    // SAFETY: SQLite always has a default VFS, and the copies of it are never freed.
    REGISTERED.call_once(|| unsafe {
        let plain = *ffi::sqlite3_vfs_find(null());
        let size = (appendix_at(&plain) + size_of::<Appendix>()) as c_int;
        for name in [UNBUFFERED, BUFFERED] {
            let ours = sqlite3_vfs {
                zName: name.as_ptr(),
                szOsFile: size,
                xOpen: Some(open_file),
                ..plain
            };
            ffi::sqlite3_vfs_register(Box::leak(Box::new(ours)), 0);
        }
    });
    let database = Connection::open_with_flags_and_vfs(path, flags, layer)?;
    let mut bytes = STAMP_BYTES as c_int;
    // SAFETY: the connection is open, and this request takes a pointer to an int.
    let outcome = unsafe {
        let (request, bytes) = (ffi::SQLITE_FCNTL_RESERVE_BYTES, (&raw mut bytes).cast());
        ffi::sqlite3_file_control(database.handle(), null(), request, bytes)
    };
    match outcome {
        SQLITE_OK => Ok(database),
        code => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(code), None)),
    }
}

/// SQLite aligns a file to 8 bytes.
fn appendix_at(plain: &sqlite3_vfs) -> usize {
    const { assert!(align_of::<Appendix>() <= 8) };
    (plain.szOsFile as usize).next_multiple_of(8)
}

/// Whatever else SQLite reads or writes has a header's length, or a page's and a header's.
fn is_page(length: c_int) -> bool {
    length >= 512 && length.count_ones() == 1
}

// SAFETY, for all that follows: SQLite calls these with an open file, from one thread at a time, and with
// a buffer of the length that it gives. Only `open_file` puts our methods in a file, always as part of
// a `Methods` and together with an `Appendix`, which lasts until `close`.

unsafe extern "C" fn open_file(
    vfs: *mut sqlite3_vfs,
    name: sqlite3_filename,
    file: *mut sqlite3_file,
    flags: c_int,
    given_flags: *mut c_int,
) -> c_int {
    unsafe {
        let plain_vfs = *ffi::sqlite3_vfs_find(null());
        let Some(open) = plain_vfs.xOpen else { return ffi::SQLITE_MISUSE };
        let outcome = open(vfs, name, file, flags, given_flags);
        let kinds = [ffi::SQLITE_OPEN_MAIN_DB, ffi::SQLITE_OPEN_WAL];
        let kind = kinds.iter().position(|kind| flags & kind != 0);
        if let (SQLITE_OK, Some(kind)) = (outcome, kind) {
            let plain = *(*file).pMethods;
            let ours = sqlite3_io_methods {
                xClose: Some(close),
                xRead: Some(read),
                xWrite: Some(write),
                xTruncate: Some(truncate),
                xSync: Some(sync),
                xFileSize: Some(file_size),
                xFileControl: Some(control),
                xDeviceCharacteristics: Some(abilities),
                ..plain
            };
            let appendix_at = appendix_at(&plain_vfs);
            let methods = METHODS[kind].get_or_init(|| Methods { ours, plain, appendix_at });
            (*file).pMethods = std::ptr::from_ref(methods).cast();
            let is_buffered = CStr::from_ptr((*vfs).zName) == BUFFERED;
            appendix(file).write(Appendix { buffer: WriteBuffer::default(), is_buffered });
        }
        outcome
    }
}

unsafe fn plain(file: *mut sqlite3_file) -> &'static sqlite3_io_methods {
    unsafe { &(*(*file).pMethods.cast::<Methods>()).plain }
}

unsafe fn appendix(file: *mut sqlite3_file) -> *mut Appendix {
    unsafe { file.byte_add((*(*file).pMethods.cast::<Methods>()).appendix_at).cast() }
}

unsafe fn writer(file: *mut sqlite3_file) -> impl Fn(&[u8], i64) -> c_int {
    move |bytes, offset| unsafe {
        let Some(write) = plain(file).xWrite else { return ffi::SQLITE_MISUSE };
        write(file, bytes.as_ptr().cast(), bytes.len() as c_int, offset)
    }
}

/// Writes what is buffered, and unless that fails, calls one of SQLite's own methods.
unsafe fn flushed<Method>(
    file: *mut sqlite3_file,
    method: Option<Method>,
    call: impl FnOnce(Method) -> c_int,
) -> c_int {
    match unsafe { (*appendix(file)).buffer.flush(&writer(file)) } {
        SQLITE_OK => method.map_or(ffi::SQLITE_MISUSE, call),
        failure => failure,
    }
}

unsafe extern "C" fn read(
    file: *mut sqlite3_file,
    buffer: *mut c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    unsafe {
        let Some(read) = plain(file).xRead else { return ffi::SQLITE_MISUSE };
        let end = offset + i64::from(length);
        let outcome = match (*appendix(file)).buffer.flush_before(end, &writer(file)) {
            SQLITE_OK => read(file, buffer, length, offset),
            failure => failure,
        };
        let is_short = outcome == ffi::SQLITE_IOERR_SHORT_READ;
        if !is_page(length) || !(outcome == SQLITE_OK || is_short) {
            return outcome;
        }
        let page = slice::from_raw_parts(buffer.cast::<u8>(), length as usize);
        let is_new = is_short && offset == 0 && page[0] == 0;
        if is_new || is_whole(page) { outcome } else { ffi::SQLITE_IOERR_DATA }
    }
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    bytes: *const c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    unsafe {
        let (Appendix { buffer, is_buffered }, write) = (&mut *appendix(file), writer(file));
        let bytes = slice::from_raw_parts(bytes.cast::<u8>(), length as usize);
        let content = &bytes[..bytes.len() - if is_page(length) { STAMP_BYTES } else { 0 }];
        let stamp = is_page(length).then(|| stamp_for(content));
        let parts = [content, stamp.as_slice().as_flattened()];
        if *is_buffered {
            buffer.add(&parts, offset, &write)
        } else {
            write(&parts.concat(), offset)
        }
    }
}

unsafe extern "C" fn truncate(file: *mut sqlite3_file, size: i64) -> c_int {
    unsafe { flushed(file, plain(file).xTruncate, |truncate| truncate(file, size)) }
}

unsafe extern "C" fn sync(file: *mut sqlite3_file, flags: c_int) -> c_int {
    unsafe { flushed(file, plain(file).xSync, |sync| sync(file, flags)) }
}

unsafe extern "C" fn file_size(file: *mut sqlite3_file, size: *mut i64) -> c_int {
    unsafe { flushed(file, plain(file).xFileSize, |file_size| file_size(file, size)) }
}

/// SQLite calls this once it has moved part of its log into the database, which it does not sync.
unsafe extern "C" fn control(file: *mut sqlite3_file, request: c_int, value: *mut c_void) -> c_int {
    unsafe { flushed(file, plain(file).xFileControl, |control| control(file, request, value)) }
}

unsafe extern "C" fn close(file: *mut sqlite3_file) -> c_int {
    unsafe {
        let written = appendix(file).read().buffer.flush(&writer(file));
        let closed = plain(file).xClose.map_or(ffi::SQLITE_MISUSE, |close| close(file));
        if written == SQLITE_OK { closed } else { written }
    }
}

/// Has SQLite read whole pages only, since a part of one cannot be checked.
unsafe extern "C" fn abilities(file: *mut sqlite3_file) -> c_int {
    unsafe {
        let all = plain(file).xDeviceCharacteristics.map_or(0, |abilities| abilities(file));
        all & !ffi::SQLITE_IOCAP_SUBPAGE_READ
    }
}
