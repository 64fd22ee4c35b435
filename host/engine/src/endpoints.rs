//! A source and a sink that are given by their addresses, and not declared in SQL.
//!
//! Paths and options go straight into declarations and never through SQL, so they stay text.

use std::fs::File;
use std::io::stdin;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use arrow::datatypes::{DataType, SchemaRef};
use wasmhost_connectors::Registry;
use wasmhost_core::declaration::{Declaration, Kind, Name, STANDARD_INPUT, Setting};
use wasmhost_core::output::STANDARD_OUTPUT;
use wasmhost_core::{Diagnostic, Result};
use wasmhost_sandbox as sandbox;
use wasmhost_sandbox::Plugin;
use wasmhost_sql::job::{Job as Script, distinct};
use wasmhost_sql::quoted_name;

const SOURCE: &str = "input";
const SINK: &str = "output";

/// The source and the sink of [`Job::between`](crate::Job::between).
#[derive(Clone, Default)]
pub struct Endpoints {
    /// The file, folder or `kafka://HOST:PORT/TOPIC` to read. By default, standard input.
    pub from: Option<String>,
    /// The folder, `kafka://HOST:PORT/TOPIC` or `statsd://HOST:PORT` to write to. A folder's
    /// extension gives its format. By default, [`Engine::output`](crate::Engine::output).
    pub to: Option<String>,
    /// The options of the source. `delivery` and `kafka.*` serve the sink as well.
    pub options: Vec<(String, String)>,
}

impl Endpoints {
    /// The source, and the sink if it is not standard output.
    pub(crate) fn declarations(&self, registry: &Registry) -> Result<Vec<Declaration>> {
        let check_once = |all: &[Setting]| distinct("option", all.iter().map(|it| &it.key));
        let options = Vec::from_iter(self.options.iter().map(|(key, it)| Setting::new(key, it)));
        check_once(&options)?;
        let mut source = match path(&self.from) {
            Some(from) => registry.declare(Kind::Source, Name::new(SOURCE), from)?,
            None => Declaration::new(Kind::Source, Name::new(SOURCE), Name::new(STANDARD_INPUT)),
        };
        let sink = path(&self.to).map(|to| registry.declare(Kind::Sink, Name::new(SINK), to));
        let mut sink = sink.transpose()?;
        let reads_files = source.option("path").is_some();
        for setting in options {
            let key = setting.key.key();
            // The properties of a broker's client, such as `kafka.acks`, go to each end that has one.
            let is_property_of =
                |end: &Declaration| key.starts_with(&format!("{}.", end.connector));
            if let Some(sink) = &mut sink
                && sink.abilities.has_messages
                && (is_property_of(sink) || key == "delivery")
            {
                sink.options.push(setting.clone());
                if !is_property_of(&source) {
                    continue;
                }
            }
            if key == "format" && reads_files {
                source.connector = setting.value;
            } else {
                source.options.push(setting);
            }
        }
        let all = Vec::from_iter([source].into_iter().chain(sink));
        // `from` and `to` give options too.
        all.iter().try_for_each(|it| check_once(&it.options))?;
        Ok(all)
    }

    /// Whether `sink` is the one that `to` declares.
    pub(crate) fn is_to(&self, sink: &Declaration) -> bool {
        path(&self.to).is_some() && sink.name.text == SINK
    }

    /// Sends the job's bare queries to `to`, if there is one.
    pub(crate) fn redirect(&self, script: &mut Script) {
        if path(&self.to).is_some() {
            script.statements.iter_mut().for_each(|statement| statement.redirect(&Name::new(SINK)));
        }
    }

    /// A name for the job of this `from` and `to`, which no other pair shares.
    pub(crate) fn name(&self) -> String {
        // `./in/` and `in` are the same job.
        let tidy = |endpoint, stream| {
            Path::new(path(endpoint).unwrap_or(stream))
                .components()
                .filter(|part| part.as_os_str() != ".")
                .collect::<PathBuf>()
        };
        let (from, to) = (tidy(&self.from, STANDARD_INPUT), tidy(&self.to, STANDARD_OUTPUT));
        let last = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            String::from_iter(name.chars().take(24))
        };
        let both = format!("{}\0{}", from.display(), to.display());
        format!("{}-to-{}-{:08x}", last(&from), last(&to), crc32fast::hash(both.as_bytes()))
    }
}

/// The path that an endpoint names. `-` is the standard stream.
fn path(endpoint: &Option<String>) -> Option<&str> {
    endpoint.as_deref().filter(|path| *path != "-")
}

/// The first plugin function that takes one string, on each record. A list that it returns is
/// spread to rows, and a record to columns. With no plugin, the records themselves.
pub fn default_query(
    script: &Script,
    plugins: &[Plugin],
    input: Option<&SchemaRef>,
) -> Result<String> {
    let Some(input) = input.filter(|_| !plugins.is_empty()) else {
        let is_topic = |kind| script.declared(kind).any(|it| it.abilities.has_messages);
        let columns = match (is_topic(Kind::Source), is_topic(Kind::Sink)) {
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
    let column = match &input.fields()[..] {
        [only] => only.name(),
        _ => input
            .field_with_name("value")
            .map_err(|_| Diagnostic::new("the input has no column `value`").help(&help))?
            .name(),
    };

    let name = quoted_name(&function.name);
    let (call, item) = match (format!("{name}({})", quoted_name(column)), &function.returns) {
        (call, DataType::List(item)) => (format!("explode({call})"), item.data_type()),
        other => other,
    };
    let rows = format!("SELECT {call} AS {name} FROM {SOURCE}");
    let DataType::Struct(fields) = item else { return Ok(rows) };
    let columns: Vec<_> =
        fields.iter().map(|field| format!("{name}.{}", quoted_name(field.name()))).collect();
    Ok(format!("SELECT {} FROM ({rows})", columns.join(", ")))
}

pub fn stdin_is_a_file() -> bool {
    let metadata =
        stdin().as_fd().try_clone_to_owned().and_then(|input| File::from(input).metadata());
    metadata.is_ok_and(|metadata| metadata.is_file())
}
