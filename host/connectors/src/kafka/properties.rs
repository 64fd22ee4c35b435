//! The `kafka.*` options, which go to librdkafka.

use std::sync::Arc;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::OptionReader;

use super::jaas;
use super::oauth::{self, Issuer};

/// Exactly once depends on how these are set.
const OURS: [&str; 4] = [
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.partition.eof",
    "delivery.report.only.error",
];

const MECHANISMS: [&str; 4] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", OAUTH];
const OAUTH: &str = "OAUTHBEARER";

/// They may hold passwords, so there is no way to print them.
#[derive(Clone)]
pub struct Properties {
    pub servers: String,
    given: Vec<(String, String)>,
    issuer: Option<Arc<Issuer>>,
}

/// What one client is made with.
pub struct Config {
    pub native: ClientConfig,
    pub issuer: Option<Arc<Issuer>>,
}

impl Properties {
    pub fn new(options: &mut OptionReader) -> Option<Self> {
        let servers = options.require("kafka.bootstrap.servers", |servers| match servers.trim() {
            "" => Err("it is empty".into()),
            servers if servers.contains('@') => {
                Err("a user and a password go in kafka.sasl.username and kafka.sasl.password"
                    .into())
            }
            servers => Ok(servers.to_owned()),
        });
        let given = options.all_under("kafka.", translate).concat();
        let mut properties = Self { servers: servers?, given, issuer: None };
        let is_sasl = properties
            .get("security.protocol")
            .is_some_and(|protocol| protocol.to_lowercase().starts_with("sasl"));
        if is_sasl && options.count_of(&["kafka.sasl.mechanism", "kafka.sasl.mechanisms"]) == 0 {
            let known = MECHANISMS.join(", ");
            options.refuse(Diagnostic::new(format!("SASL needs kafka.sasl.mechanism: {known}")));
        }
        if properties.get("sasl.mechanism").or(properties.get("sasl.mechanisms")) == Some(OAUTH) {
            let issuer = Issuer::new(|name| properties.get(name)).map_err(Diagnostic::new);
            properties.issuer = options.check(issuer).map(Arc::new);
        }
        Some(properties)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.given.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.get(name)?.parse().ok()
    }

    /// The most bytes that a message may have, to be sent.
    pub fn max_message_bytes(&self) -> usize {
        self.number("message.max.bytes").unwrap_or(1_000_000)
    }

    /// The settings of one client: `defaults`, then the user's, then `fixed`.
    pub fn config(&self, defaults: &[(&str, &str)], fixed: &[(&str, &str)]) -> Config {
        let common = [("client.id", "wasmhost"), ("reconnect.backoff.max.ms", "2000")];
        // Each of these belongs to one client alone, which gives it among the fixed ones.
        let given =
            self.given.iter().filter(|(key, _)| key != "group.id" && key != "transactional.id");
        let given = given.filter(|(key, _)| !oauth::PROPERTIES.contains(&key.as_str()));
        let given = given.map(|(key, value)| (key.as_str(), value.as_str()));
        let all = common
            .into_iter()
            .chain(defaults.iter().copied())
            .chain(given)
            .chain(fixed.iter().copied());
        let mut config: ClientConfig =
            all.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        config.set_log_level(if self.get("debug").is_some() {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Error
        });
        Config { native: config, issuer: self.issuer.clone() }
    }
}

/// One option as librdkafka's properties, each checked.
fn translate(name: &str, value: &str) -> Result<Vec<(String, String)>, String> {
    if OURS.contains(&name) {
        return Err("wasmhost sets it; to choose where a job starts, use startingOffsets".into());
    }
    if oauth::PROPERTIES.contains(&name) {
        return Ok(vec![(name.into(), value.into())]);
    }
    if name == "sasl.jaas.config" {
        return jaas::login(value).ok_or(
            "expected username=\"…\" and password=\"…\" in it, or clientId and clientSecret".into(),
        );
    }
    if name == "sasl.login.callback.handler.class"
        && value.ends_with(".OAuthBearerLoginCallbackHandler")
    {
        return Ok(Vec::new());
    }
    if name == "sasl.mechanism" || name == "sasl.mechanisms" {
        // librdkafka takes any name, and judges it only when it is to connect.
        let known = MECHANISMS.into_iter().find(|known| known.eq_ignore_ascii_case(value));
        return known.map(|known| vec![(name.into(), known.into())]).ok_or_else(|| {
            format!("`{value}` is not supported; the mechanisms are {}", MECHANISMS.join(", "))
        });
    }
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(vec![(name.into(), value.into())]),
        Err(KafkaError::ClientConfig(_, problem, ..)) => {
            Err(problem.replace(&format!("\"{value}\""), "given"))
        }
        Err(_) => Err("it cannot be passed to librdkafka".into()),
    }
}
