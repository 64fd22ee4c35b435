//! A program's own connector and format, as docs/extending.md shows them.
#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use wasmhost_connectors::{Connectors, Registry};
use wasmhost_core::connector::{CommitId, Connector, Opening, Poll, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::declaration::{
    Abilities, Declaration, Kind, Name, OptionReader, OutputMode, Setting,
};
use wasmhost_core::format::{Decoder, Format, FormatAbilities, RecordEncoder};
use wasmhost_core::output::Output;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Diagnostics, Failures, Result};

/// One STRING column, which is written as `key=value`.
struct Pairs;

/// The key, with its `=`.
struct Prefix(String);

impl Prefix {
    fn new(options: &mut OptionReader) -> Option<Self> {
        options.require("key", |key| Ok(Self(format!("{key}="))))
    }
}

impl Format for Pairs {
    fn name(&self) -> &'static str {
        "pairs"
    }

    fn abilities(&self) -> FormatAbilities {
        FormatAbilities { reads: true, writes: true, extensions: &["kv"], ..FormatAbilities::NONE }
    }

    fn decoder(
        &self,
        _: &Declaration,
        _: &Schema,
        options: &mut OptionReader,
    ) -> Option<Arc<dyn Decoder>> {
        Some(Arc::new(Prefix::new(options)?))
    }

    fn encoder(&self, _: &Schema, options: &mut OptionReader) -> Option<Box<dyn RecordEncoder>> {
        Some(Box::new(Prefix::new(options)?))
    }
}

impl Decoder for Prefix {
    fn decode(
        &self,
        values: &[Option<&[u8]>],
        _: &[Option<&[u8]>],
        _: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let column: StringArray = failures.map(values.iter().copied(), |record| {
            let value = str::from_utf8(record).ok().and_then(|text| text.strip_prefix(&self.0));
            value.ok_or("it has another key".into())
        });
        Ok(vec![Arc::new(column)])
    }
}

impl RecordEncoder for Prefix {
    fn encode(&self, rows: &RecordBatch, _: &mut Failures) -> Result<BinaryArray> {
        let values = rows.column(0).as_string::<i32>().iter();
        Ok(values.map(|value| Some(format!("{}{}", self.0, value?))).collect())
    }
}

fn columns() -> SchemaRef {
    Schema::new(vec![Field::new("value", DataType::Utf8, true)]).into()
}

#[test]
fn files_in_a_registered_format_are_written_and_read_and_a_bad_record_fails_alone() {
    let folder = tempfile::tempdir().unwrap();
    let mut registry = Registry::default();
    registry.add_format(Pairs);
    let connectors = || Connectors::new(&registry, folder.path(), "job");
    let diagnostics = &mut Diagnostics::default();
    let watch = Watch { once: true, control: Control::default() };

    let mut declaration = registry.declare(Kind::Sink, Name::new("o"), "out.kv").unwrap();
    declaration.options.push(Setting::new("key", "fruit"));
    let output = Output {
        declaration: declaration.clone(),
        schema: columns(),
        is_key: vec![false],
        key: None,
        mode: OutputMode::Append,
        limit: None,
        mixed_column: None,
    };
    let mut sink = connectors().sink(&output, diagnostics).unwrap();
    let pool = &Pool::inline();
    sink.open(&Opening {
        watch: &watch,
        folder: "".into(),
        start_over: false,
        last: None,
        staged: None,
        held: None,
        pool,
    })
    .unwrap();
    sink.discard().unwrap();
    let rows = RecordBatch::try_new(columns(), vec![Arc::new(StringArray::from(vec!["fig"]))]);
    let batch = CommitId::new(0);
    for part in sink.encoder().encode(&rows.unwrap(), &mut Failures::default()).unwrap() {
        sink.write(&batch, part).unwrap();
    }
    let staged = sink.stage(&batch).unwrap().unwrap();
    sink.publish(&batch, &staged).unwrap();
    let file = folder.path().join(format!("out.kv/part-{batch}.kv"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "fruit=fig\n");

    fs::write(&file, "nut=pecan\nfruit=fig\n").unwrap();
    let declared = Declaration { kind: Kind::Source, columns: Some(columns()), ..declaration };
    let mut source = connectors().source(&declared, diagnostics).unwrap();
    source.open(Default::default(), &watch).unwrap();
    while source.poll().unwrap() != Poll::Ready {}
    let decoded = source.next_chunk().unwrap().unwrap().chunk.decode().unwrap();
    assert_eq!(decoded.rows.column(0).as_string::<i32>().value(1), "fig");
    assert_eq!(decoded.failures.into_sorted(), [(0, "it has another key".into())]);
    assert!(diagnostics.is_empty());
}

/// It claims to be a source, and makes none.
struct Hollow;

impl Connector for Hollow {
    fn name(&self) -> &'static str {
        "hollow"
    }

    fn abilities(&self) -> Abilities {
        Abilities { source: true, ..Abilities::default() }
    }
}

fn refusal(registry: &Registry, kind: Kind, connector: &str) -> String {
    let declared = Declaration::new(kind, Name::new("x"), Name::new(connector));
    let mut connectors = Connectors::new(registry, Path::new(""), "job");
    let mut diagnostics = Diagnostics::default();
    match kind {
        Kind::Source => assert!(connectors.source(&declared, &mut diagnostics).is_none()),
        _ => connectors.check_unwritten(&declared, &mut diagnostics),
    }
    diagnostics.finish().unwrap_err().to_string()
}

#[test]
fn a_connector_is_refused_for_what_it_cannot_make() {
    let mut registry = Registry::default();
    registry.add_connector(Hollow);
    let of = |kind| refusal(&registry, kind, "hollow");
    assert_eq!(of(Kind::Sink), "`USING hollow` for sink `x` is not supported");
    assert_eq!(of(Kind::Source), "`USING hollow` cannot make source `x`");
}

#[test]
fn a_connector_that_the_build_lacks_is_refused_with_its_feature() {
    for (name, is_built) in
        [("kafka", cfg!(feature = "kafka")), ("parquet", cfg!(feature = "parquet"))]
    {
        let refusal = refusal(&Registry::default(), Kind::Source, name);
        let names_feature =
            refusal.contains(&format!("this build lacks the Cargo feature `{name}`"));
        assert_eq!(names_feature, !is_built, "{refusal}");
    }
}
