//! The connectors and formats that jobs may name.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use wasmhost_core::connector::Connector;
use wasmhost_core::declaration::{Declaration, Kind, Name, ONE_ROW, RESCUED_COLUMN, Setting};
use wasmhost_core::format::Format;
use wasmhost_core::output::Output;
use wasmhost_core::{Diagnostic, Result};
use wasmhost_formats::{BINARY_FILE, BUILT_IN, PARQUET, same_name};

use crate::file::table_formats::{DELTA, is_delta};
use crate::paths::path_or_url;
use crate::{file, noop, one_row, printing, statsd, stdin};

/// The connectors and formats that jobs may name. The default has all that are built in.
#[derive(Clone)]
pub struct Registry {
    connectors: Vec<Arc<dyn Connector>>,
    pub(crate) formats: Vec<Arc<dyn Format>>,
    /// The connectors that this build lacks. Each is named as its Cargo feature is.
    absent: Vec<&'static str>,
}

impl Default for Registry {
    fn default() -> Self {
        let mut registry = Self { connectors: Vec::new(), formats: Vec::new(), absent: Vec::new() };
        for format in BUILT_IN {
            if cfg!(not(feature = "parquet")) && format.name() == PARQUET.name() {
                registry.absent.push(format.name());
            } else {
                registry.add_format(format);
            }
        }
        #[cfg(feature = "kafka")]
        registry
            .add_connector(crate::kafka::Kafka)
            .add_format(crate::kafka::PROTOBUF)
            .add_format(crate::kafka::DEBEZIUM_AVRO);
        #[cfg(not(feature = "kafka"))]
        registry.absent.push("kafka");
        #[cfg(feature = "delta")]
        registry.add_connector(crate::delta::Delta);
        #[cfg(not(feature = "delta"))]
        registry.absent.push(DELTA);
        #[cfg(feature = "postgres")]
        registry.add_connector(crate::postgres::Postgres);
        #[cfg(not(feature = "postgres"))]
        registry.absent.push("postgres");
        registry.add_connector(file::Files::Of(Arc::new(BINARY_FILE)));
        registry.add_connector(file::Files::ByName);
        registry.add_connector(stdin::StandardInput);
        registry.add_connector(one_row::OneRow::default());
        registry.add_connector(statsd::Statsd);
        registry.add_connector(noop::Noop);
        registry.add_connector(printing::Console);
        registry.add_connector(printing::StandardOutput);
        registry
    }
}

impl Registry {
    /// Lets `USING` name `connector`. It replaces any other of that name.
    pub fn add_connector(&mut self, connector: impl Connector) -> &mut Self {
        self.connectors.retain(|other| other.name() != connector.name());
        self.connectors.push(Arc::new(connector));
        self
    }

    /// Lets the option `format` name `format`, and `USING` too if it has files. It replaces any
    /// other of that name.
    pub fn add_format(&mut self, format: impl Format) -> &mut Self {
        let format = Arc::new(format);
        self.formats.retain(|other| other.name() != format.name());
        self.formats.push(format.clone());
        if !format.abilities().extensions.is_empty() {
            self.add_connector(file::Files::Of(format));
        }
        self
    }

    /// Fills in the `abilities` of a declaration, which planning and connecting rely on, and adds the
    /// column that its `rescuedDataColumn` names.
    pub fn resolve(&self, declared: &mut Declaration) {
        let connector = self.connector(&declared.connector.key());
        declared.abilities = connector.map(|it| it.abilities()).unwrap_or_default();
        let format = declared.option("format").and_then(|it| self.format(&it.value.key()));
        declared.abilities.is_changelog |= format.is_some_and(|it| it.abilities().is_changelog);
        if let Some((option, columns)) =
            declared.option(RESCUED_COLUMN).zip(declared.columns.as_ref())
            && !columns.fields().iter().any(|it| same_name(it.name(), &option.value.text))
        {
            let rescued = Field::new(&option.value.text, DataType::Utf8, true).into();
            declared.columns =
                Some(Schema::new([&columns.fields()[..], &[rescued]].concat()).into());
        }
    }

    /// The source or the sink that a URL or a path stands for, as in `--from` and `--to`. It looks
    /// whether there is a Delta table.
    pub fn declare(&self, kind: Kind, name: Name, location: &str) -> Result<Declaration> {
        let place = path_or_url("".as_ref(), location);
        let (connector, options) = match self.parse_url(kind, location) {
            Some(parsed) => parsed,
            None if place.map_or(Ok(false), |it| is_delta(&it))? => {
                (DELTA, vec![("path", location)])
            }
            None => file::parse_path(kind, location, self.formats.as_slice()),
        };
        let mut declared = Declaration::new(kind, name, Name::new(connector));
        declared.options = options.into_iter().map(|(key, it)| Setting::new(key, it)).collect();
        self.resolve(&mut declared);
        Ok(declared)
    }

    /// Gives a sink that [`declare`](Self::declare) made a `format`, if its rows need one.
    pub fn choose_format(&self, Output { declaration: sink, schema, .. }: &mut Output) {
        let connector = self.connector(&sink.connector.key());
        let format = connector.and_then(|connector| connector.default_format(schema));
        sink.options.extend(format.map(|format| Setting::new("format", format)));
    }

    fn parse_url<'a>(&self, kind: Kind, url: &'a str) -> Option<file::Location<'a>> {
        let (scheme, address) = url.split_once("://")?;
        if let Some(absent) = self.absent.iter().find(|name| **name == scheme) {
            return Some((absent, Vec::new()));
        }
        // A password ahead of the host stays whole, so that it can be masked.
        let login = address.rfind('@').unwrap_or(0);
        let (host, path) = match address[login..].find('/') {
            Some(slash) => (&address[..login + slash], Some(&address[login + slash + 1..])),
            None => (address, None),
        };
        let connector = self.connector(scheme)?;
        Some((connector.name(), connector.url_options(kind, host, path)?))
    }

    pub(crate) fn connector(&self, name: &str) -> Option<&Arc<dyn Connector>> {
        self.connectors.iter().find(|connector| connector.name() == name)
    }

    pub(crate) fn format(&self, name: &str) -> Option<&Arc<dyn Format>> {
        self.formats.iter().find(|format| format.name() == name)
    }

    /// The connector that `declared` names, if it can be declared as that kind.
    pub(crate) fn choose(&self, declared: &Declaration) -> Result<Arc<dyn Connector>, Diagnostic> {
        let able = self.connectors.iter().filter(|connector| match declared.kind {
            Kind::Source => connector.abilities().source,
            Kind::Table => connector.abilities().table,
            Kind::Sink => connector.abilities().sink,
        });
        let name = &declared.connector;
        if let Some(connector) = able.clone().find(|connector| connector.name() == name.key()) {
            return Ok(connector.clone());
        }
        let what = format!("`USING {name}` for {declared}");
        let diagnostic = match self.absent.iter().find(|absent| **absent == name.key()) {
            Some(feature) => Diagnostic::new(format!(
                "{what} is not supported: this build lacks the Cargo feature `{feature}`"
            )),
            None if name.key() == "jdbc" => Diagnostic::unsupported(what)
                .help("for PostgreSQL write `USING postgres OPTIONS (url = '…', table = '…')`"),
            None => Diagnostic::unsupported(what)
                .suggest(&name.text, able.map(|it| it.name()).filter(|it| *it != ONE_ROW)),
        };
        Err(diagnostic.at(name.span))
    }
}
