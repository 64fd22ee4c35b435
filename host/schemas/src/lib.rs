//! Keys and values in Avro or Protobuf, whose schemas are in a `registry` or in a file.
//!
//! A registry's `framing` puts the id of a schema before each. The `decoder` reads a record by that
//! schema, which for `debezium` gives a change. The `encoder` registers its own.
//!
//! Kafka's connector uses it, and so does the Python package, for the same messages on Spark.

mod debezium;
mod decoder;
mod encoder;
mod framing;
pub mod http;
mod registry;
mod schema;

use std::path::PathBuf;
use std::sync::Arc;

use wasmhost_core::declaration::OptionReader;
use wasmhost_core::format::{Format, FormatAbilities};
use wasmhost_core::{Diagnostic, Result};
use wasmhost_functions::wire::full_name;

pub use self::debezium::DebeziumAvro;
pub use self::decoder::SchemaDecoder;
pub use self::encoder::SchemaEncoder;
pub use self::framing::{Unframed, unframed, with_header};
pub use self::registry::Registry;
use self::registry::URL;
pub use self::schema::Language;
use self::schema::Schema;

/// Gives the file that an option names, or says why it cannot.
pub type Locate<'a> = &'a dyn Fn(&str) -> Result<PathBuf, String>;

/// A format that only messages can be in.
#[derive(Clone, Copy)]
pub struct MessageFormat(&'static str, FormatAbilities);

const WITH_SCHEMAS: FormatAbilities =
    FormatAbilities { reads: true, in_messages: true, has_schemas: true, ..FormatAbilities::NONE };

/// `protobuf`.
pub const PROTOBUF: MessageFormat = MessageFormat(
    "protobuf",
    FormatAbilities { writes: true, runs_on_spark: true, ..WITH_SCHEMAS },
);
/// `debezium-avro`.
pub const DEBEZIUM_AVRO: MessageFormat =
    MessageFormat("debezium-avro", FormatAbilities { is_changelog: true, ..WITH_SCHEMAS });

impl Format for MessageFormat {
    fn name(&self) -> &'static str {
        self.0
    }

    fn abilities(&self) -> FormatAbilities {
        self.1
    }
}

/// The key or the value of a message, by the names of its options.
#[derive(Clone, Copy)]
pub struct Part {
    /// `key` or `value`.
    pub name: &'static str,
    file: &'static str,
    message: &'static str,
    subject: &'static str,
}

/// The value of a message.
pub const VALUE: Part =
    Part { name: "value", file: "schemaFile", message: "messageName", subject: "subject" };
/// Its key.
pub const KEY: Part =
    Part { name: "key", file: "keySchemaFile", message: "keyMessageName", subject: "keySubject" };

/// What the option `keyFormat` names.
#[derive(Clone, Copy)]
pub enum KeyFormat {
    /// `string`.
    Text,
    /// `json`.
    Json,
    /// `avro` or `protobuf`.
    Schemas(Language),
}

impl KeyFormat {
    /// `None` if the option is absent or wrong.
    pub fn chosen(options: &mut OptionReader) -> Option<Self> {
        let choices = [
            ("avro", Self::Schemas(Language::Avro)),
            ("protobuf", Self::Schemas(Language::Protobuf)),
            ("json", Self::Json),
            ("string", Self::Text),
        ];
        options.get("keyFormat", wasmhost_core::declaration::one_of(&choices))
    }
}

/// Where the schemas of one part are.
pub struct Schemas {
    language: Language,
    /// With one, messages are framed.
    registry: Option<Arc<Registry>>,
    file: Option<Schema>,
    subject: Option<String>,
    /// That of a message of Protobuf, unless it is the first of its file.
    message: Option<String>,
    part: Part,
}

impl Schemas {
    /// `registry` is the one that the options name, unless those are wrong.
    pub fn new(
        language: Language,
        part: Part,
        topic: Option<&str>,
        registry: Option<&Arc<Registry>>,
        locate: Locate,
        options: &mut OptionReader,
    ) -> Option<Self> {
        let message = (language == Language::Protobuf)
            .then(|| options.get(part.message, full_name))
            .flatten();
        let file = options.get(part.file, |path| {
            Schema::read(language, &locate(path)?)?.named(message.as_deref())
        });
        let subject = options.get(part.subject, |name| Ok(name.into()));
        let subject = subject.or_else(|| topic.map(|topic| format!("{topic}-{}", part.name)));
        let given = options.count_of(&[URL, part.file]);
        if given == 0 {
            options.refuse(Diagnostic::new(format!(
                "a {} in {language} needs `{URL}` or `{}`",
                part.name, part.file
            )));
        }
        let is_sound =
            given > 0 && given == usize::from(registry.is_some()) + usize::from(file.is_some());
        is_sound.then(|| Self {
            language,
            registry: registry.cloned(),
            file,
            subject,
            message,
            part,
        })
    }

    /// The latest version of the subject, if there is one.
    fn latest(&self) -> Result<Option<(u32, Schema)>> {
        let Some((registry, subject)) = self.registry.as_ref().zip(self.subject.as_ref()) else {
            return Ok(None);
        };
        let Some((id, schema)) = registry.latest(subject)? else { return Ok(None) };
        let schema = schema.and_then(|it| it.of(self.language)?.named(self.message.as_deref()));
        let unusable =
            |cause| Diagnostic::new(format!("the schema of subject `{subject}`: {cause}"));
        Ok(Some((id, schema.map_err(unusable)?)))
    }
}
