//! Versions of a small plugin that differ in the type of their state.
//!
//! Each has a scan `tally(n)`, which gives its key's sum so far, and an aggregate `total(n)`. Their
//! results are the same in every version, unless a state has been converted wrongly or not at all.

/// How a version keeps a sum.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kept {
    /// `s64`.
    Number,
    /// `record { tenths: s64 }`, which is ten times the sum.
    Record,
    /// The same with `note: option<s64>` too.
    Wider,
}

impl Kept {
    fn wit(self) -> &'static str {
        match self {
            Self::Number => "s64",
            Self::Record => r#"(record (field "tenths" s64))"#,
            Self::Wider => r#"(record (field "tenths" s64) (field "note" (option s64)))"#,
        }
    }

    /// As the parameters of a core function, of which the first is `name`.
    fn parameters(self, name: &str) -> String {
        let note = if self == Self::Wider { "(param i32 i64)" } else { "" };
        format!("(param {name} i64) {note}")
    }

    /// The sum in the parameter `name`.
    fn sum(self, name: &str) -> String {
        format!("(i64.div_s (local.get {name}) (i64.const {}))", self.scale())
    }

    fn scale(self) -> i64 {
        if self == Self::Number { 1 } else { 10 }
    }
}

/// A version with a state that is `kept` so, and perhaps a `migrate` from an `old` one.
pub fn tallies(kept: Kept, old: Option<Kept>) -> Vec<u8> {
    tallies_failing_on(i64::MIN, kept, old)
}

/// The same, but `migrate` says `unlucky` to this sum.
pub fn tallies_failing_on(unlucky: i64, kept: Kept, old: Option<Kept>) -> Vec<u8> {
    let (wit, scale, from) = (kept.wit(), kept.scale(), old.unwrap_or(kept));
    let [(a, sum_a), (b, sum_b)] = ["$a", "$b"].map(|it| (kept.parameters(it), kept.sum(it)));
    let (old_wit, old_parameters, old_sum) = (from.wit(), from.parameters("$a"), from.sum("$a"));
    let result_offset = if kept == Kept::Wider { 32 } else { 16 };
    let lift = |name: &str, ty: &str| {
        format!(
            r#"(func ${name} {ty} (canon lift (core func $i "{name}") (memory (core memory $i "memory"))))"#
        )
    };
    let gives_state = "(result (result $state (error string)))";
    let takes_row = r#"(param "state" (option $state)) (param "n" s64)"#;
    let lifted = [
        lift("scan", &format!("{takes_row} (result (tuple (option $state) s64))")),
        lift("step", &format!("{takes_row} {gives_state}")),
        lift("merge", &format!(r#"(param "a" $state) (param "b" $state) {gives_state}"#)),
        lift("finish", r#"(param "state" $state) (result s64)"#),
        lift("migrate", &format!(r#"(param "old" $old) {gives_state}"#)),
    ];
    let migrate =
        old.map_or("", |_| r#"(export "old" (type $old)) (export "migrate" (func $migrate))"#);
    let text = format!(
        r#"(component
             (core module $m
               (memory (export "memory") 1)
               (data (i32.const 16) "\01\00\00\00\00\00\00\00" "\20\00\00\00" "\07\00\00\00" "unlucky")
               (data (i32.const 128) "\01")
               (func $ok (param $sum i64) (result i32)
                 (i64.store (i32.const 72) (i64.mul (local.get $sum) (i64.const {scale})))
                 (i32.const 64))
               (func (export "scan") (param i32) {a} (param $n i64) (result i32)
                 (local.set $n (i64.add {sum_a} (local.get $n)))
                 (i64.store (i32.const 136) (i64.mul (local.get $n) (i64.const {scale})))
                 (i64.store offset={result_offset} (i32.const 128) (local.get $n))
                 (i32.const 128))
               (func (export "step") (param i32) {a} (param $n i64) (result i32)
                 (call $ok (i64.add {sum_a} (local.get $n))))
               (func (export "merge") {a} {b} (result i32) (call $ok (i64.add {sum_a} {sum_b})))
               (func (export "finish") {a} (result i64) {sum_a})
               (func (export "migrate") {old_parameters} (result i32)
                 (select (i32.const 16) (call $ok {old_sum}) (i64.eq {old_sum} (i64.const {unlucky})))))
             (core instance $i (instantiate $m))
             (type $state {wit})
             (type $old {old_wit})
             {}
             (instance $tally (export "state" (type $state)) (export "scan" (func $scan)) {migrate})
             (instance $total (export "state" (type $state)) (export "step" (func $step))
               (export "merge" (func $merge)) (export "finish" (func $finish)) {migrate})
             (export "tally" (instance $tally))
             (export "total" (instance $total)))"#,
        lifted.concat()
    );
    wat::parse_str(text).unwrap()
}
