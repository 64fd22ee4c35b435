//! The `kafka.*` options as Kafka's Java client takes them, which is the one that Spark has.

use wasmhost_core::Diagnostics;
use wasmhost_core::declaration::{Declaration, OptionReader};

use super::properties::Properties;

/// Those that mean the same to both clients.
const SHARED: [&str; 10] = [
    "acks",
    "batch.size",
    "bootstrap.servers",
    "client.id",
    "compression.type",
    "group.id",
    "isolation.level",
    "linger.ms",
    "sasl.mechanism",
    "security.protocol",
];

/// librdkafka's name, and then Java's.
const RENAMED: [(&str, &str); 3] = [
    ("message.max.bytes", "max.request.size"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("ssl.ca.location", "ssl.truststore.location"),
];

const LOGIN: [&str; 3] = ["sasl.jaas.config", "sasl.password", "sasl.username"];

/// Whether an option, without its `kafka.`, can be passed on.
pub fn knows(name: &str) -> bool {
    SHARED.contains(&name) || LOGIN.contains(&name) || RENAMED.iter().any(|(ours, _)| *ours == name)
}

/// The `kafka.*` options of `declared`, under Java's names.
pub fn options(declared: &Declaration) -> Vec<(String, String)> {
    let properties = OptionReader::read(declared, &mut Diagnostics::default(), Properties::new);
    let Some(properties) = properties else { return Vec::new() };
    let mut options = Vec::new();
    for (ours, theirs) in SHARED.map(|name| (name, name)).into_iter().chain(RENAMED) {
        let Some(mut value) = properties.get(ours).map(String::from) else { continue };
        match theirs {
            "security.protocol" | "sasl.mechanism" => value = value.to_uppercase(),
            "ssl.truststore.location" => {
                value = std::path::absolute(&value).map_or(value, |it| it.display().to_string());
                options.push(("ssl.truststore.type", "PEM".into()));
            }
            _ => {}
        }
        options.push((theirs, value));
    }
    if let Some((user, password)) =
        properties.get("sasl.username").zip(properties.get("sasl.password"))
    {
        let is_plain = options.contains(&("sasl.mechanism", "PLAIN".into()));
        let module = if is_plain { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
        let [user, password] = [user, password]
            .map(|text| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
        let login = format!(
            "org.apache.kafka.common.security.{module} required username=\"{user}\" \
             password=\"{password}\";"
        );
        options.push(("sasl.jaas.config", login));
    }
    options.into_iter().map(|(name, value)| (format!("kafka.{name}"), value)).collect()
}
