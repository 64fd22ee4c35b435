//! The host believes nothing that comes back on the fast path.

use wasmhost_sandbox::{LoadError, Sandbox};

use crate::harness::{TIGHT, answers, ints, load, load_in, logged, module};

/// What a guest answers for a chunk of two rows, whatever it is asked.
#[derive(Clone, Copy, Debug)]
struct Reply {
    variants: i32,
    columns: i32,
    validity: &'static [u8],
    offsets: &'static [i32],
    text: &'static [u8],
    failed_rows: &'static [i32],
}

const SOUND: Reply = Reply {
    variants: 1,
    columns: 1,
    validity: &[],
    offsets: &[0, 1, 3],
    text: "aé".as_bytes(),
    failed_rows: &[],
};

impl Reply {
    /// A guest whose plain export returns "f", or 8 as a number.
    fn guest(self, result_type: &str) -> Vec<u8> {
        let bytes = |bytes: &[u8]| String::from_iter(bytes.iter().map(|b| format!("\\{b:02x}")));
        let words =
            |words: &[i32]| String::from_iter(words.iter().map(|w| bytes(&w.to_le_bytes())));
        let [validity, offsets, text, failures] =
            [self.validity.len(), self.offsets.len(), self.text.len(), self.failed_rows.len()]
                .map(|length| length as i32);
        let failed = Vec::from_iter(self.failed_rows.iter().flat_map(|&row| [row, 0, 1]));
        let wit = format!(
            "package test:reply;
             world reply {{
               export f: func(n: s32) -> {result_type};
               export wasmhost:plugin/columns@0.1.0;
             }}"
        );
        let wat = format!(
            r#"(module
                 (memory (export "memory") 1)
                 (data (i32.const 0) "f")
                 (data (i32.const 8) "{name_and_names}")
                 (data (i32.const 32) "{answers}")
                 (data (i32.const 100) "{column}")
                 (data (i32.const 200) "{validity}")
                 (data (i32.const 300) "{offsets}")
                 (data (i32.const 400) "{text}")
                 (data (i32.const 500) "{failed}")
                 (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024))
                 (func (export "f") (param i32) (result i32) (i32.const 8))
                 (func (export "wasmhost:plugin/columns@0.1.0#functions") (result i32) (i32.const 16))
                 (func (export "wasmhost:plugin/columns@0.1.0#call")
                   (param i32 i32 i32 i32 i32) (result i32) (i32.const 24)))"#,
            name_and_names = words(&[0, 1, 8, 1, 32, self.variants]),
            answers = words(&[100, self.columns, 500, failures]),
            column = words(&[200, validity, 300, offsets, 400, text, 400, text]),
            validity = bytes(self.validity),
            offsets = words(self.offsets),
            text = bytes(self.text),
            failed = words(&failed),
        );
        module(&wit, &wat)
    }

    fn answers(self, result_type: &str) -> Vec<String> {
        answers(&load(&self.guest(result_type), TIGHT), "f", &[ints(&[1, 2])])
    }
}

#[test]
fn buffers_laid_out_as_documented_are_accepted() {
    assert_eq!(SOUND.answers("string"), ["a", "é"]);
    assert_eq!(Reply { failed_rows: &[1], ..SOUND }.answers("string"), ["a", "! f"]);
    assert_eq!(Reply { text: &[1, 0, 0, 0, 0, 1, 0, 0], ..SOUND }.answers("s32"), ["1", "256"]);
}

#[test]
fn malformed_buffers_send_the_chunk_through_the_plain_export() {
    for reply in [
        Reply { variants: 0, ..SOUND },
        Reply { variants: 2, ..SOUND },
        Reply { columns: 0, ..SOUND },
        Reply { columns: 2, ..SOUND },
        Reply { columns: i32::MAX, ..SOUND },
        Reply { validity: &[3, 0], ..SOUND },
        Reply { offsets: &[], ..SOUND },
        Reply { offsets: &[0, 3], ..SOUND },
        Reply { offsets: &[1, 1, 3], ..SOUND },
        Reply { offsets: &[0, 1, 4], ..SOUND },
        Reply { offsets: &[0, 1, -1], ..SOUND },
        Reply { offsets: &[0, -1, 3], ..SOUND },
        Reply { offsets: &[0, 9, 3], ..SOUND },
        Reply { offsets: &[0, 2, 3], ..SOUND },
        Reply { text: b"a\xff\xff", ..SOUND },
        Reply { failed_rows: &[2], ..SOUND },
        Reply { failed_rows: &[1, 0], ..SOUND },
        Reply { failed_rows: &[1, 1], ..SOUND },
    ] {
        assert_eq!(reply.answers("string"), ["f", "f"], "{reply:?}");
    }
}

#[test]
fn the_log_names_the_rule_that_was_broken() {
    let log = logged(|| assert_eq!(SOUND.answers("s32"), ["8", "8"]));
    assert!(
        log.contains("f returned malformed columns (`data` has 3 bytes instead of 8)"),
        "{log}"
    );
}

#[test]
fn a_value_that_the_type_cannot_hold_fails_its_row() {
    assert_eq!(
        Reply { validity: &[0b01], ..SOUND }.answers("string"),
        ["a", "! result: holds a NULL where its type has no option"]
    );
    assert_eq!(
        Reply { text: &[1, 0, 0, 0, 0, 1, 0, 0], ..SOUND }.answers("u8"),
        ["1", "! result: 256 is out of range for u8"]
    );
}

#[test]
fn a_columns_export_of_another_type_is_refused_at_load() {
    let wat =
        r#"(component (instance $none) (export "wasmhost:plugin/columns@0.1.0" (instance $none)))"#;
    let loaded = load_in(&Sandbox::new(TIGHT, None).unwrap(), &wat::parse_str(wat).unwrap());
    assert!(matches!(loaded, Err(LoadError::Interface("columns", _))), "{loaded:?}");
}
