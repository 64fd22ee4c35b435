//! A job without a file, made of `--from`, `--to`, `--sql` and `--option`.
//!
//! Paths and options go straight into declarations and never through SQL, so they stay text.

use std::collections::HashSet;
use std::fs::File;
use std::io::stdin;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use arrow::datatypes::{DataType, SchemaRef};
use wasmhost_connectors::{BY_NAME, KAFKA, STATSD, is_durable, is_message};
use wasmhost_core::declaration::{Declaration, Kind, Name, STANDARD_INPUT, Setting};
use wasmhost_core::output::{Output, STANDARD_OUTPUT};
use wasmhost_core::{Diagnostic, Result};
use wasmhost_sandbox as sandbox;
use wasmhost_sandbox::Plugin;
use wasmhost_sql::job::Job;

use crate::arguments::Run;

const SOURCE: &str = "input";
const SINK: &str = "output";
const SERVERS: &str = "kafka.bootstrap.servers";

/// The path that `--from` or `--to` names. `-` is the standard stream.
pub fn path(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|path| *path != "-")
}

/// The brokers and the topic of `kafka://HOST:PORT/TOPIC`.
fn topic(path: &str) -> Option<(&str, &str)> {
    let address = path.strip_prefix("kafka://")?;
    Some(split_address(address).unwrap_or((address, "")))
}

/// The host and the path. A password ahead of the host stays whole, so that it can be masked.
fn split_address(address: &str) -> Option<(&str, &str)> {
    let host = address.rfind('@').unwrap_or(0);
    let slash = host + address[host..].find('/')?;
    Some((&address[..slash], &address[slash + 1..]))
}

/// The source, and the sink if it is not standard output.
pub fn declarations(arguments: &Run) -> Result<Vec<Declaration>, Diagnostic> {
    check_once(arguments.options.iter().map(|(key, _)| key))?;
    let (from, to) = (path(&arguments.from), path(&arguments.to));
    let options = arguments.options.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let (reads_kafka, writes_kafka) =
        (from.and_then(topic).is_some(), to.and_then(topic).is_some());
    let is_kafkas = |key: &str| key.to_lowercase().starts_with("kafka.");
    let is_sinks =
        |key: &str| writes_kafka && (is_kafkas(key) || key.eq_ignore_ascii_case("delivery"));
    let for_source =
        options.clone().filter(|(key, _)| !is_sinks(key) || reads_kafka && is_kafkas(key));
    let sink = to.map(|to| sink(to, options.filter(|(key, _)| is_sinks(key)).collect()));
    let all = Vec::from_iter([source(from, for_source.collect())].into_iter().chain(sink));
    // `--from` and `--to` give options too.
    all.iter().try_for_each(|it| check_once(it.options.iter().map(|it| &it.key.text)))?;
    Ok(all)
}

fn check_once<'a>(mut keys: impl Iterator<Item = &'a String>) -> Result<(), Diagnostic> {
    let mut seen = HashSet::new();
    let again = keys.find(|key| !seen.insert(key.to_lowercase()));
    again.map_or(Ok(()), |key| Err(Diagnostic::new(format!("option `{key}` is given twice"))))
}

fn source(from: Option<&str>, mut options: Vec<(&str, &str)>) -> Declaration {
    let Some(from) = from else { return declare(Kind::Source, SOURCE, STANDARD_INPUT, options) };
    if let Some((servers, topic)) = topic(from) {
        let address = [(SERVERS, servers), ("subscribe", topic)];
        return declare(Kind::Source, SOURCE, KAFKA, address.into_iter().chain(options));
    }
    let format = options.extract_if(.., |(key, _)| key.eq_ignore_ascii_case("format")).last();
    let format = format.map_or(BY_NAME, |(_, format)| format);
    declare(Kind::Source, SOURCE, format, [("path", from)].into_iter().chain(options))
}

fn sink(to: &str, kafka_options: Vec<(&str, &str)>) -> Declaration {
    if let Some((servers, topic)) = topic(to) {
        let address = [(SERVERS, servers), ("topic", topic)];
        return declare(Kind::Sink, SINK, KAFKA, address.into_iter().chain(kafka_options));
    }
    if let Some(address) = to.strip_prefix("statsd://") {
        let (address, prefix) = split_address(address).unwrap_or((address, "wasmhost"));
        return declare(Kind::Sink, SINK, STATSD, [("address", address), ("prefix", prefix)]);
    }
    let name = Path::new(to).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut extensions = name.split('.').skip(1).collect::<Vec<_>>();
    let compression = match extensions.pop_if(|last| ["gz", "zst"].contains(last)) {
        Some("gz") => Some(("compression", "gzip")),
        packed => packed.and(Some(("compression", "zstd"))),
    };
    let (format, separator) = match extensions.pop().unwrap_or_default() {
        "tsv" => ("csv", Some(("sep", "\t"))),
        "txt" => ("text", None),
        // Those that there is no connector for are then refused by name.
        format @ ("csv" | "parquet" | "avro" | "orc" | "xlsx") => (format, None),
        _ => ("json", None),
    };
    declare(
        Kind::Sink,
        SINK,
        format,
        [("path", to)].into_iter().chain(separator).chain(compression),
    )
}

/// Whether the job has a `--to` that keeps what it is given.
pub fn has_durable_sink(job: &Job, arguments: &Run) -> bool {
    job.declared(Kind::Sink).any(|sink| is_to(sink, arguments) && is_durable(sink))
}

/// Sends rows that are no messages as they stand to `--to` as JSON, since it takes no options.
pub fn choose_format(outputs: &mut [Output], arguments: &Run) {
    for Output { declaration: sink, schema, .. } in outputs {
        if is_to(sink, arguments) && sink.connector.key() == KAFKA && !is_message(schema) {
            sink.options.push(Setting { key: Name::new("format"), value: Name::new("json") });
        }
    }
}

fn is_to(sink: &Declaration, arguments: &Run) -> bool {
    path(&arguments.to).is_some() && sink.name.text == SINK
}

fn declare<'a>(
    kind: Kind,
    name: &str,
    connector: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Declaration {
    let options = options
        .into_iter()
        .map(|(key, value)| Setting { key: Name::new(key), value: Name::new(value) });
    let mut declaration = Declaration::new(kind, Name::new(name), Name::new(connector));
    declaration.options = options.collect();
    declaration
}

/// Sends the job's bare queries to `--to`, if there is one.
pub fn redirect(job: &mut Job, arguments: &Run) {
    if path(&arguments.to).is_some() {
        job.statements.iter_mut().for_each(|statement| statement.redirect(&Name::new(SINK)));
    }
}

/// The first plugin function that takes one string, on each record. A list that it returns is
/// spread to rows, and a record to columns. With no plugin, the records themselves.
pub fn default_query(
    arguments: &Run,
    plugins: &[Plugin],
    input: Option<&SchemaRef>,
) -> Result<String> {
    let Some(input) = input.filter(|_| !plugins.is_empty()) else {
        let is_topic = |flag| path(flag).and_then(topic).is_some();
        let columns = match (is_topic(&arguments.from), is_topic(&arguments.to)) {
            (true, true) => "key, value",
            (true, false) => "CAST(key AS STRING), CAST(value AS STRING), * EXCEPT (key, value)",
            (false, _) => "*",
        };
        return Ok(format!("SELECT {columns} FROM {SOURCE}"));
    };
    let help = format!(
        "say what to call with --sql, as in --sql 'SELECT f({}) FROM {SOURCE}'",
        input.field(0).name()
    );
    let functions = plugins.iter().flat_map(Plugin::functions);
    let mut functions = functions.filter(|function| function.kind() == sandbox::Kind::Scalar);
    let function = functions
        .find(|function| function.parameters.iter().map(|p| &p.data_type).eq([&DataType::Utf8]));
    let function =
        function.ok_or_else(|| match plugins.iter().flat_map(Plugin::unusable).next() {
            Some(it) => Diagnostic::new(format!("`{}` cannot be called: {}", it.name, it.reason)),
            None => Diagnostic::new("no function of the plugins takes one string").help(&help),
        })?;
    let column = match input.fields().as_ref() {
        [only] => only.name(),
        _ => input
            .field_with_name("value")
            .map_err(|_| Diagnostic::new("the input has no column `value`").help(&help))?
            .name(),
    };

    let quoted = |name: &str| format!("`{}`", name.replace('`', "``"));
    let name = quoted(&function.name);
    let (call, item) = match (format!("{name}({})", quoted(column)), &function.returns) {
        (call, DataType::List(item)) => (format!("explode({call})"), item.data_type()),
        other => other,
    };
    let rows = format!("SELECT {call} AS {name} FROM {SOURCE}");
    let DataType::Struct(fields) = item else { return Ok(rows) };
    let columns: Vec<_> =
        fields.iter().map(|field| format!("{name}.{}", quoted(field.name()))).collect();
    Ok(format!("SELECT {} FROM ({rows})", columns.join(", ")))
}

/// A name for the job of this `--from` and `--to`, which no other pair shares.
pub fn name(arguments: &Run) -> String {
    // `./in/` and `in` are the same job.
    let tidy = |flag, stream| {
        Path::new(path(flag).unwrap_or(stream))
            .components()
            .filter(|part| part.as_os_str() != ".")
            .collect::<PathBuf>()
    };
    let (from, to) = (tidy(&arguments.from, STANDARD_INPUT), tidy(&arguments.to, STANDARD_OUTPUT));
    let last = |path: &Path| {
        path.file_name().unwrap_or_default().to_string_lossy().chars().take(24).collect::<String>()
    };
    let both = format!("{}\0{}", from.display(), to.display());
    format!("{}-to-{}-{:08x}", last(&from), last(&to), crc32fast::hash(both.as_bytes()))
}

pub fn stdin_is_a_file() -> bool {
    let metadata =
        stdin().as_fd().try_clone_to_owned().and_then(|input| File::from(input).metadata());
    metadata.is_ok_and(|metadata| metadata.is_file())
}
