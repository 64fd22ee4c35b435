//! Writes the component of the loops, in WebAssembly's text format.
//!
//! It imports each function as `f0`, `f1` and so on. A record or an enum in an import must be imported
//! itself, so a second component exports those, as `t0`, `t1` and so on.

use super::exported::Exported;
use super::layout::{self, Arguments, HEADER_BYTES, Prototype, Results};
use super::{BASE, label};
use crate::shape::{DATE_FIELD, DECIMAL_FIELDS, Shape, TIMESTAMP_FIELD};

/// The canonical ABI passes more than these through memory.
const MAX_FLAT_PARAMETERS: usize = 16;
const MAX_FLAT_RESULTS: usize = 1;

const OPTIONS: &str = "(memory $memory) (realloc $realloc)";

pub(super) struct Text {
    pub(super) types: String,
    pub(super) type_count: usize,
    pub(super) loops: String,
}

pub(super) fn components(functions: &[Exported]) -> Text {
    let mut named = NamedTypes::default();
    let loops = functions.iter().enumerate().map(|(number, function)| {
        let Exported { interface, name, prototype } = function;
        let (ty, module) = (named.function(prototype), module(prototype));
        let label = label(interface.as_deref(), name);
        format!(
            r#"(import "f{number}" (func $f{number} {ty}))
            (core func $call{number} (canon lower (func $f{number}) {OPTIONS}))
            (core module $module{number} {module})
            (core instance $loop{number} (instantiate $module{number}
              (with "heap" (instance $heap))
              (with "plugin" (instance (export "call" (func $call{number}))))))
            (func (export "{label}") (param "batch" (list u8)) (param "rows" u32) (result (list u8))
              (canon lift (core func $loop{number} "loop") {OPTIONS}))
            "#
        )
    });
    let (loops, allocator) = (loops.collect::<String>(), include_str!("allocator.wat"));
    let each_type = |naming: fn(usize) -> String| {
        let definitions = named.0.iter().enumerate();
        String::from_iter(definitions.map(|(n, it)| format!("(type $d{n} {it}) {}\n", naming(n))))
    };
    let exports = each_type(|n| format!(r#"(export $t{n} "t{n}" (type $d{n}))"#));
    let imports = each_type(|n| format!(r#"(import "t{n}" (type $t{n} (eq $d{n})))"#));
    Text {
        types: format!("(component {exports})"),
        type_count: named.0.len(),
        loops: format!("(component {imports} {allocator} {loops})"),
    }
}

/// The definitions of records and enums, each after those that it uses. The names in them have been
/// validated, so they hold no quote.
#[derive(Default)]
struct NamedTypes(Vec<String>);

impl NamedTypes {
    fn function(&mut self, Prototype { parameters, value, error }: &Prototype) -> String {
        let parameters =
            parameters.iter().map(|(name, it)| format!(r#"(param "{name}" {}) "#, self.of(it)));
        let (parameters, value) = (parameters.collect::<String>(), self.of(value));
        match error {
            Some(error) => {
                format!("{parameters}(result (result {value} (error {})))", self.of(error))
            }
            None => format!("{parameters}(result {value})"),
        }
    }

    fn of(&mut self, shape: &Shape) -> String {
        match shape {
            Shape::Bytes => "(list u8)".into(),
            Shape::List(item) | Shape::Map(item) => format!("(list {})", self.of(item)),
            Shape::Option(value) => format!("(option {})", self.of(value)),
            Shape::Tuple(fields) => {
                format!("(tuple {})", Vec::from_iter(fields.iter().map(|it| self.of(it))).join(" "))
            }
            Shape::Enum(cases) => self.name(format!(r#"(enum "{}")"#, cases.join(r#"" ""#))),
            Shape::Record { names, fields } => self.record(names, fields),
            Shape::Date => self.record(&[DATE_FIELD], &[Shape::S32]),
            Shape::Timestamp => self.record(&[TIMESTAMP_FIELD], &[Shape::S64]),
            Shape::Decimal => self.record(&DECIMAL_FIELDS, &[Shape::U64, Shape::S64]),
            primitive => primitive.to_string(),
        }
    }

    fn record(&mut self, names: &[impl AsRef<str>], fields: &[Shape]) -> String {
        let fields = names.iter().zip(fields);
        let fields =
            fields.map(|(name, it)| format!(r#" (field "{}" {})"#, name.as_ref(), self.of(it)));
        let definition = format!("(record{})", fields.collect::<String>());
        self.name(definition)
    }

    fn name(&mut self, definition: String) -> String {
        self.0.push(definition);
        format!("$t{}", self.0.len() - 1)
    }
}

/// One of the numbers that a value is passed as.
struct Flat {
    ty: &'static str,
    /// How the name of its load ends, if it is narrower in memory.
    narrowing: &'static str,
    offset: usize,
}

fn flatten(shape: &Shape, offset: usize, all: &mut Vec<Flat>) {
    let mut push = |ty, narrowing, at| all.push(Flat { ty, narrowing, offset: offset + at });
    match (shape, layout::size(shape)) {
        (Shape::Option(value), _) => {
            push("i32", "8_u", 0);
            flatten(value, offset + layout::alignment(value), all);
        }
        (Shape::Record { fields, .. } | Shape::Tuple(fields), _) => {
            let places = fields.iter().zip(layout::offsets(fields));
            places.for_each(|(field, at)| flatten(field, offset + at, all));
        }
        (Shape::String | Shape::Bytes | Shape::List(_) | Shape::Map(_), _) => {
            [0, 4].into_iter().for_each(|at| push("i32", "", at));
        }
        (Shape::Decimal, _) => [0, 8].into_iter().for_each(|at| push("i64", "", at)),
        (Shape::F32, _) => push("f32", "", 0),
        (Shape::F64, _) => push("f64", "", 0),
        (Shape::S8, _) => push("i32", "8_s", 0),
        (Shape::S16, _) => push("i32", "16_s", 0),
        (_, 1) => push("i32", "8_u", 0),
        (_, 2) => push("i32", "16_u", 0),
        (_, 4) => push("i32", "", 0),
        _ => push("i64", "", 0),
    }
}

/// A module whose `loop` takes a batch, and returns the rows of results with all that they point to.
fn module(prototype: &Prototype) -> String {
    let (Arguments { stride, .. }, Results { stride: result_stride, .. }) =
        (prototype.arguments(), prototype.results());
    let ((ty, call), chain) = (call(prototype), chain(prototype));
    let note_failure = match prototype.error {
        Some(_) => "(local.set $failed (i32.load8_u (local.get $result)))",
        None => "",
    };
    format!(
        r#"(import "heap" "memory" (memory 1))
        (import "heap" "top" (global $top (mut i32)))
        (import "heap" "realloc" (func $realloc (param i32 i32 i32 i32) (result i32)))
        (import "plugin" "call" (func $call {ty}))
        (func (export "loop") (param $row i32) (param i32) (param $rows i32) (result i32)
          (local $first i32) (local $result i32) (local $failed i32)
          (local.set $first (local.tee $result (call $realloc (i32.const 0) (i32.const 0)
            (i32.const 8) (i32.mul (local.get $rows) (i32.const {result_stride})))))
          (loop $rows
            (block $skip {chain} {call} {note_failure})
            (local.set $row (i32.add (local.get $row) (i32.const {stride})))
            (local.set $result (i32.add (local.get $result) (i32.const {result_stride})))
            (br_if $rows (local.tee $rows (i32.sub (local.get $rows) (i32.const 1)))))
          (i32.store (i32.const 0) (local.get $first))
          (i32.store (i32.const 4) (i32.sub (global.get $top) (local.get $first)))
          (global.set $top (i32.const {BASE}))
          (i32.const 0))"#
    )
}

/// The function's core type, and the code that calls it for `$row` and leaves all at `$result`.
fn call(prototype: &Prototype) -> (String, String) {
    let (mut parameters, mut results) = (Vec::new(), Vec::new());
    for ((_, shape), offset) in prototype.parameters.iter().zip(prototype.arguments().offsets) {
        flatten(shape, offset, &mut parameters);
    }
    flatten(&prototype.value, 0, &mut results);
    let load = |Flat { ty, narrowing, offset }: &Flat| {
        (*ty, format!("({ty}.load{narrowing} offset={offset} (local.get $row))"))
    };
    let (types, arguments): (Vec<_>, String) = if parameters.len() <= MAX_FLAT_PARAMETERS {
        parameters.iter().map(load).unzip()
    } else {
        (vec!["i32"], format!("(i32.add (local.get $row) (i32.const {HEADER_BYTES}))"))
    };
    let types = types.join(" ");
    if results.len() > MAX_FLAT_RESULTS || prototype.error.is_some() {
        return (
            format!("(param {types} i32)"),
            format!("(call $call {arguments} (local.get $result))"),
        );
    }
    // Its row has room for the whole number, and a narrower one is the first bytes of that.
    let ty = results[0].ty;
    let code = format!("({ty}.store (local.get $result) (call $call {arguments}))");
    (format!("(param {types}) (result {ty})"), code)
}

/// If the function may be `step` or `scan`, the code that gives a row the state from the row before
/// it. After a failure, the rest of a run is skipped.
fn chain(prototype: &Prototype) -> String {
    let Some((_, option @ Shape::Option(state))) = prototype.parameters.first() else {
        return String::new();
    };
    let (offset, size) = if prototype.value == **state {
        (layout::alignment(state), layout::size(state))
    } else if prototype.value.fields().first() == Some(option) {
        (0, layout::size(option))
    } else {
        return String::new();
    };
    let Results { stride, value } = prototype.results();
    let (to, back) = (HEADER_BYTES + offset, stride - value);
    format!(
        "(if (i32.load8_u (local.get $row)) (then
          (br_if $skip (local.get $failed))
          (i32.store8 offset={HEADER_BYTES} (local.get $row) (i32.const 1))
          (memory.copy (i32.add (local.get $row) (i32.const {to}))
            (i32.sub (local.get $result) (i32.const {back})) (i32.const {size}))))"
    )
}
