//! Bytes that show whether they are whole, for caches and for the compiler's pipe.

/// Bytes whose checksum was right.
pub(crate) struct Whole(pub(crate) Vec<u8>);

/// What is to follow `bytes`. It covers their `name` too, so that they do not pass for others.
pub(crate) fn trailer(name: &str, bytes: &[u8]) -> [u8; 4] {
    let mut crc = crc32fast::Hasher::new();
    crc.update(name.as_bytes());
    crc.update(bytes);
    crc.finalize().to_le_bytes()
}

/// Takes off the [`trailer`]. `None` if the bytes are damaged or cut short.
pub(crate) fn verify(name: &str, mut bytes: Vec<u8>) -> Option<Whole> {
    let found = bytes.split_off(bytes.len().checked_sub(size_of::<u32>())?);
    (found == trailer(name, &bytes)).then_some(Whole(bytes))
}
