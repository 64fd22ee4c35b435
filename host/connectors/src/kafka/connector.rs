//! `USING kafka`.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, Schema};
use wasmhost_core::Diagnostic;
use wasmhost_core::connector::{Connector, Context, Handover, Sink, Source, Table, erase};
use wasmhost_core::declaration::{Abilities, Declaration, Kind, OptionReader};
use wasmhost_core::format::Format;
use wasmhost_core::output::Output;
use wasmhost_formats::{DEBEZIUM, JSON, same_name};
use wasmhost_sql::not_on_spark;

use super::java;
use super::sink::{KafkaSink, is_message};
use super::source::{KafkaSource, Subscription};
use crate::live;

pub struct Kafka;

/// What one job does with Kafka.
#[derive(Default)]
struct Claims {
    /// The brokers, and the topics that are read there.
    subscriptions: Vec<(String, Subscription)>,
    /// The brokers, and a transactional id that is used there.
    producers: HashSet<(String, String)>,
}

impl Connector for Kafka {
    fn name(&self) -> &'static str {
        "kafka"
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            source: true,
            table: true,
            sink: true,
            has_messages: true,
            is_durable: true,
            is_keyed: true,
            is_typed: true,
            runs_on_spark: true,
            ..Abilities::default()
        }
    }

    fn source(
        &self,
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Source>> {
        let source = KafkaSource::new(declared, options, context)?;
        context.shared::<Claims>().subscriptions.push(source.reads());
        Some(Box::new(source))
    }

    fn table(
        &self,
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Table> {
        if !declared.is_changelog() {
            let needs = format!("{declared} needs format = '{}'", DEBEZIUM.name());
            let help =
                "a topic is a table only if it holds a database's changes; else CREATE SOURCE";
            options.abandon(Diagnostic::new(needs).help(help));
            return None;
        }
        let source = KafkaSource::new(declared, options, context)?;
        let (servers, subscription) = source.reads();
        if subscription.named().len() != 1 {
            options.refuse(Diagnostic::new("a table follows one topic, which `subscribe` names"));
        }
        context.shared::<Claims>().subscriptions.push((servers, subscription));
        live::table(declared, Box::new(source))
    }

    fn sink(
        &self,
        output: &Output,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Sink>> {
        let sink = KafkaSink::new(output, options, context)?;
        options.check(context.shared::<Claims>().claim(&sink))?;
        Some(erase(sink))
    }

    fn placeholder_columns(&self, _: &Declaration) -> Vec<Field> {
        ["value", "topic"].map(|name| Field::new(name, DataType::Utf8, true)).into()
    }

    fn url_options<'a>(
        &self,
        kind: Kind,
        host: &'a str,
        path: Option<&'a str>,
    ) -> Option<Vec<(&'static str, &'a str)>> {
        let topic = if kind == Kind::Sink { "topic" } else { "subscribe" };
        Some(vec![("kafka.bootstrap.servers", host), (topic, path.unwrap_or_default())])
    }

    fn default_format(&self, columns: &Schema) -> Option<&'static str> {
        (!is_message(columns)).then(|| JSON.name())
    }

    fn spark_knows(&self, option: &str) -> bool {
        !option.starts_with("ending") && option.strip_prefix("kafka.").is_none_or(java::knows)
    }

    fn hand_over(
        &self,
        declared: &Declaration,
        handover: &mut Handover,
        context: &mut Context,
    ) -> Result<(), Diagnostic> {
        let is = |option, value| declared.option(option).is_some_and(|it| it.value.key() == value);
        if declared.kind == Kind::Sink && !is("delivery", "at-least-once") {
            let help = "Spark's sink repeats rows after a failure; to accept that, set delivery = 'at-least-once'";
            return Err(not_on_spark("exactly-once delivery to Kafka").help(help));
        }
        if is("format", JSON.name()) && declared.option("schemaRegistryUrl").is_some() {
            return Err(not_on_spark("JSON with a `schemaRegistryUrl`"));
        }
        for option in ["schemafile", "schemaregistrycafile"] {
            let Some(text) = handover.options.get_mut(option) else { continue };
            let path = crate::local_path(&context.base, &text).map_err(Diagnostic::new)?;
            *text = std::path::absolute(&path).unwrap_or(path).display().to_string();
        }
        // The subject of a source's schemas is named after its first topic.
        let subscription = OptionReader::read(declared, &mut Default::default(), Subscription::new);
        let topic = subscription.iter().flat_map(Subscription::named).next();
        handover.options.extend(topic.map(|topic| ("topic".into(), topic)));
        handover.options.retain(|key, _| !key.starts_with("kafka."));
        handover.options.extend(java::options(declared));
        let is_a_date = |(key, value): (&String, &String)| match key.as_str() {
            "startingtimestamp" => value.parse::<i64>().is_err(),
            "startingoffsetsbytimestamp" => {
                serde_json::from_str::<HashMap<String, HashMap<i32, i64>>>(value).is_err()
            }
            _ => false,
        };
        if handover.options.iter().any(is_a_date) {
            return Err(
                not_on_spark("a starting time as a date").help("give milliseconds since 1970")
            );
        }
        let sets_parts = declared.kind == Kind::Sink && declared.option("format").is_none();
        if sets_parts && handover.columns.iter().any(|(name, _)| same_name(name, "timestamp")) {
            let diagnostic = not_on_spark("setting a message's `timestamp`");
            return Err(diagnostic.help("leave that column out"));
        }
        Ok(())
    }
}

impl Claims {
    fn claim(&mut self, sink: &KafkaSink) -> Result<(), Diagnostic> {
        let (servers, topic, id) = sink.writes();
        let is_read = |topic: &&str| {
            self.subscriptions.iter().any(|(at, reads)| at == servers && reads.includes(topic))
        };
        if let Some(topic) = topic.filter(is_read) {
            return Err(Diagnostic::new(format!(
                "the job would read what it writes to topic `{topic}`"
            )));
        }
        if !self.producers.insert((servers.into(), id.into())) {
            let diagnostic =
                Diagnostic::new(format!("two sinks would write as `{id}`, and fence each other"));
            return Err(diagnostic.help("let both queries INSERT INTO one sink"));
        }
        Ok(())
    }
}
