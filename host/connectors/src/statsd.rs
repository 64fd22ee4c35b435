//! StatsD as a sink: each number in a row is a gauge, named by the row's keys and its column.
//!
//! It sends before the commit, so a crash can repeat a batch, which leaves a gauge as it was.

use std::fmt::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type};
use wasmhost_core::connector::{
    CommitId, Connector, Context, Encoder, Opening, Refused, Sink, SinkStatus, Staged, erase,
};
use wasmhost_core::declaration::{Abilities, Declaration, Kind, OptionReader};
use wasmhost_core::output::{Output, is_added};
use wasmhost_core::{Diagnostic, Error, Failures, Result, types};
use wasmhost_functions::print::{Style, printer};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8125";

/// A datagram of this size crosses Ethernet unfragmented.
const DATAGRAM_BYTES: usize = 1432;

type Datagram = Vec<u8>;

pub struct Statsd;

struct StatsdSink {
    address: String,
    gauges: Arc<Gauges>,
    target: Option<(UdpSocket, SocketAddr)>,
}

struct Gauges {
    /// Empty, or with its dot.
    prefix: String,
    /// The columns whose values are part of each name.
    labels: Vec<usize>,
    /// The columns that are gauges, each with the end of its name.
    numbers: Vec<(usize, String)>,
}

impl Connector for Statsd {
    fn name(&self) -> &'static str {
        "statsd"
    }

    fn abilities(&self) -> Abilities {
        Abilities { sink: true, is_keyed: true, is_typed: true, ..Abilities::default() }
    }

    fn sink(
        &self,
        output: &Output,
        options: &mut OptionReader,
        _: &mut Context,
    ) -> Option<Box<dyn Sink>> {
        let address = options.get("address", address).unwrap_or(DEFAULT_ADDRESS.into());
        let own = format!("{}.", plain(&output.declaration.name.text));
        let prefix = options.get("prefix", prefix).unwrap_or(own);
        let gauges = options.check(Gauges::new(prefix, output))?;
        Some(erase(StatsdSink { address, gauges: gauges.into(), target: None }))
    }

    fn placeholder_columns(&self, _: &Declaration) -> Vec<Field> {
        vec![Field::new("value", DataType::Int64, true)]
    }

    fn url_options<'a>(
        &self,
        kind: Kind,
        host: &'a str,
        path: Option<&'a str>,
    ) -> Option<Vec<(&'static str, &'a str)>> {
        let prefix = path.unwrap_or("wasmhost");
        (kind == Kind::Sink).then(|| vec![("address", host), ("prefix", prefix)])
    }
}

fn address(text: &str) -> Result<String, String> {
    let port = text.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    port.map(|_| text.into()).ok_or("expected HOST:PORT, such as localhost:8125".into())
}

fn prefix(text: &str) -> Result<String, String> {
    match text {
        "" => Ok(String::new()),
        _ if text.split('.').all(|part| !part.is_empty() && plain(part) == part) => {
            Ok(format!("{text}."))
        }
        _ => Err("expected letters, digits, `_` and `-`, with dots between them".into()),
    }
}

/// A name that the job's author has chosen, with `_` for what StatsD would not take.
fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// Appends a value as one part of a name. No two values give the same part, so no record can end
/// the line, or pass for another group.
fn escape(value: Option<&[u8]>, name: &mut String) {
    match value {
        None => name.push_str("_null"),
        Some([]) => name.push_str("_empty"),
        Some(bytes) => bytes.iter().for_each(|&byte| match byte {
            b'_' => name.push_str("__"),
            _ if byte.is_ascii_alphanumeric() || byte == b'-' => name.push(byte.into()),
            _ => _ = write!(name, "_{byte:02X}"),
        }),
    }
}

impl Gauges {
    fn new(prefix: String, output: &Output) -> Result<Self, Diagnostic> {
        let mut gauges = Self { prefix, labels: Vec::new(), numbers: Vec::new() };
        let fields = output.schema.fields().iter().filter(|field| !is_added(field));
        for (at, (field, is_key)) in fields.zip(&output.is_key).enumerate() {
            match (field.data_type(), plain(field.name())) {
                (of, name) if of.is_numeric() && !is_key => {
                    if gauges.numbers.iter().any(|(_, other)| *other == name) {
                        let diagnostic =
                            Diagnostic::new(format!("two gauges would be called `{name}`"));
                        return Err(diagnostic.help("rename one with AS"));
                    }
                    gauges.numbers.push((at, name));
                }
                (of, _) if of.is_nested() || matches!(of, DataType::Timestamp(..)) => {
                    let (name, of) = (field.name(), types::name(of));
                    let diagnostic =
                        Diagnostic::new(format!("`{name}` is {of}, which cannot name a gauge"));
                    return Err(
                        diagnostic.help("leave it out; StatsD notes the time of each value itself")
                    );
                }
                _ => gauges.labels.push(at),
            }
        }
        if gauges.numbers.is_empty() {
            return Err(Diagnostic::new(
                "a StatsD sink needs a column of numbers that is not a key",
            ));
        }
        Ok(gauges)
    }
}

impl Encoder<Datagram> for Gauges {
    fn encode(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Vec<Datagram>> {
        let label = |at: &usize| {
            Ok((rows.column(*at).logical_nulls(), printer(rows.column(*at), Style::Cast)?))
        };
        let labels = self.labels.iter().map(label).collect::<Result<Vec<_>>>()?;
        let numbers = self.numbers.iter().map(|(at, _)| cast(rows.column(*at), &DataType::Float64));
        let numbers = numbers.collect::<Result<Vec<_>, _>>()?;

        let (mut datagrams, mut text) = (Vec::new(), Vec::new());
        for row in 0..rows.num_rows() {
            let mut stem = self.prefix.clone();
            for (nulls, print) in &labels {
                text.clear();
                let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                escape(is_valid.then(|| print(row, &mut text)).map(|()| &text[..]), &mut stem);
                stem.push('.');
            }
            for ((_, name), values) in self.numbers.iter().zip(&numbers) {
                let values = values.as_primitive::<Float64Type>();
                match values.is_valid(row).then(|| gauge(&stem, name, values.value(row))) {
                    Some(Ok(lines)) => pack(&lines, &mut datagrams),
                    Some(Err(reason)) => failures.push(row, reason),
                    None => {}
                }
            }
        }
        Ok(datagrams)
    }
}

fn gauge(stem: &str, name: &str, value: f64) -> Result<String, String> {
    // To StatsD a number with a sign is a change to the gauge, so that must be 0 first.
    let lines = match value < 0.0 {
        true => format!("{stem}{name}:0|g\n{stem}{name}:{value}|g"),
        false => format!("{stem}{name}:{}|g", value.abs()),
    };
    if !value.is_finite() {
        Err(format!("`{name}` is {value}, which a gauge cannot be"))
    } else if lines.len() > DATAGRAM_BYTES {
        Err(format!("the name of its gauge is too long for a datagram of {DATAGRAM_BYTES} bytes"))
    } else {
        Ok(lines)
    }
}

fn pack(lines: &str, datagrams: &mut Vec<Datagram>) {
    match datagrams.last_mut().filter(|last| last.len() + lines.len() < DATAGRAM_BYTES) {
        Some(last) => last.extend([b"\n", lines.as_bytes()].concat()),
        None => datagrams.push(lines.into()),
    }
}

impl Sink<Datagram> for StatsdSink {
    fn encoder(&self) -> Arc<dyn Encoder<Datagram>> {
        self.gauges.clone()
    }

    fn peek(&self) -> Result<SinkStatus> {
        Ok(SinkStatus::Unmarked)
    }

    fn open(&mut self, _: &Opening) -> Result<SinkStatus> {
        let connect = || {
            // Servers mostly listen on IPv4 alone, and nothing would tell us that one does.
            let found = self.address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
            let target = found.ok_or(std::io::ErrorKind::NotFound)?;
            let socket = match target {
                SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)),
                SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)),
            };
            socket.map(|socket| (socket, target))
        };
        let unknown = |cause: std::io::Error| {
            Error::caused(format_args!("cannot find StatsD at {}", self.address), cause)
        };
        self.target = Some(connect().map_err(unknown)?);
        Ok(SinkStatus::Unmarked)
    }

    fn discard(&mut self) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, _: &CommitId, datagram: Datagram) -> Result<()> {
        let Some((socket, to)) = &self.target else { return Ok(()) };
        socket.send_to(&datagram, to).map(drop).map_err(|cause| {
            Error::caused(format_args!("cannot send to StatsD at {}", self.address), cause)
        })
    }

    fn stage(&mut self, _: &CommitId) -> Result<Option<Staged>> {
        Ok(None)
    }

    fn publish(&mut self, _: &CommitId, _: &Staged) -> Result<Option<Refused>> {
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn escaped(value: &Option<String>) -> String {
        let mut name = String::new();
        escape(value.as_deref().map(str::as_bytes), &mut name);
        name
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_value_is_one_harmless_part_of_a_name_that_no_other_value_has(
            values in prop::collection::hash_set(prop::option::of("([_ .:|\n2E0é]|null|empty){0,3}"), 1..60),
        ) {
            let names: std::collections::HashSet<_> = values.iter().map(escaped).collect();
            prop_assert_eq!(names.len(), values.len());
            prop_assert!(names.iter().all(|name| !name.is_empty() && plain(name) == *name));
        }
    }
}
