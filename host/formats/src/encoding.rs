//! Text that is not UTF-8.

use std::io::Read;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use wasmhost_core::declaration::OptionReader;

pub const NOT_UTF8: &str = "is not UTF-8; set the option `encoding`, such as to 'windows-1252'";

/// The option `encoding`, unless it is UTF-8.
pub fn encoding(options: &mut OptionReader) -> Option<&'static Encoding> {
    let encoding = options.get("encoding", |label| {
        let encoding = Encoding::for_label_no_replacement(label.as_bytes());
        encoding.ok_or("expected a name such as `UTF-8` or `windows-1252`".into())
    });
    encoding.filter(|encoding| *encoding != encoding_rs::UTF_8)
}

/// `input` as UTF-8. What is already meant to be UTF-8 is left as it is, even if it is not.
pub fn decode(input: impl Read, encoding: Option<&'static Encoding>) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .strip_bom(true)
        .utf8_passthru(true)
        .build(input)
}
