//! A schema registry, by Confluent's API.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;
use wasmhost_core::connector::Watch;
use wasmhost_core::declaration::OptionReader;
use wasmhost_core::outage::wait_out;
use wasmhost_core::{Diagnostic, Error, Result, lock};
use wasmhost_functions::protobuf::{FileDescriptor, definition, is_built_in};

use super::Locate;
use super::framing::SchemaId;
use super::http::{self, Http};
use super::schema::{Language, Schema};

pub const URL: &str = "schemaRegistryUrl";

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const GUIDS: &str = "guids";
/// The most schemas that one may refer to, directly or not.
const MAX_REFERENCES: usize = 1000;

/// A schema, or why it cannot be used.
type Parsed = Result<Schema, String>;

/// A client of one, which remembers the schemas that it has been given.
pub struct Registry {
    /// Without its login.
    url: Url,
    login: Option<(String, Option<String>)>,
    http: Http,
    watch: OnceLock<Watch>,
    /// What has worked once and fails later may be the registry's fault, and is waited for.
    has_answered: AtomicBool,
    known: Mutex<HashMap<SchemaId, Schema>>,
}

/// A schema as a registry takes and gives it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    schema: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    references: Option<Vec<Reference>>,
    #[serde(skip_serializing)]
    id: u32,
    #[serde(skip_serializing)]
    version: i32,
}

#[derive(Serialize, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Complaint {
    error_code: u32,
    message: String,
}

impl Registry {
    /// The one that the options name, if they do. It asks nothing yet.
    pub fn new(locate: Locate, options: &mut OptionReader) -> Option<Arc<Self>> {
        let url = options.get(URL, http::url);
        let [user, password] = ["schemaRegistryUser", "schemaRegistryPassword"]
            .map(|it| options.get(it, |it| Ok(it.to_owned())));
        let http = options.get("schemaRegistryCaFile", |it| Http::trusting(&locate(it)?));
        let mut url = url?;
        let decoded = |text: &str| {
            percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
        };
        let user = user.or_else(|| Some(decoded(url.username())).filter(|it| !it.is_empty()));
        let password = password.or_else(|| url.password().map(decoded));
        _ = (url.set_username(""), url.set_password(None));
        let (http, (watch, has_answered, known)) = (http.unwrap_or_default(), Default::default());
        let login = user.map(|user| (user, password));
        Some(Arc::new(Self { url, login, http, watch, has_answered, known }))
    }

    /// From now on an outage is waited for as the job waits.
    pub fn watch(&self, watch: &Watch) {
        self.watch.get_or_init(|| watch.clone());
    }

    pub(crate) fn schema(&self, id: SchemaId) -> Result<Parsed> {
        // Other workers wait here, since they will want the same schema.
        let mut known = lock(&self.known);
        if let Some(schema) = known.get(&id) {
            return Ok(Ok(schema.clone()));
        }
        let entry = match id {
            SchemaId::Number(number) if number > i32::MAX as u32 => None,
            SchemaId::Number(_) => self.ask(&["schemas", "ids", &id.to_string()], None)?,
            SchemaId::Guid(_) => {
                // One that knows no GUIDs answers as a proxy with no registry behind it does. So an
                // outage is waited for by a question that every registry knows.
                self.ask::<Entry>(&["schemas", "ids", &i32::MAX.to_string()], None)?;
                self.ask(&["schemas", GUIDS, &id.to_string()], None)?
            }
        };
        let Some(entry) = entry else { return Ok(Err("the registry does not have it".into())) };
        Ok(self.parse(entry)?.inspect(|schema| _ = known.insert(id, schema.clone())))
    }

    /// The id and the schema of a subject's last version, if there is such a subject.
    pub(crate) fn latest(&self, subject: &str) -> Result<Option<(u32, Parsed)>> {
        let entry: Option<Entry> = self.ask(&["subjects", subject, "versions", "latest"], None)?;
        entry.map(|entry| Ok((entry.id, self.parse(entry)?))).transpose()
    }

    fn parse(&self, entry: Entry) -> Result<Parsed> {
        let name = entry.schema_type.clone().unwrap_or(Language::Avro.schema_type());
        let Some(language) =
            [Language::Avro, Language::Protobuf].into_iter().find(|it| it.schema_type() == name)
        else {
            return Ok(Err(format!("it is of the type {name:.20}")));
        };
        let mut references = Vec::new();
        self.gather(entry.references, &mut references, &mut Vec::new())?;
        Ok(Schema::parse(language, &entry.schema, references))
    }

    /// Adds the name and the text of each of `references`, after those that it refers to.
    fn gather(
        &self,
        references: Option<Vec<Reference>>,
        found: &mut Vec<(String, String)>,
        seen: &mut Vec<String>,
    ) -> Result<()> {
        for Reference { name, subject, version } in references.into_iter().flatten() {
            if !seen.contains(&name)
                && seen.len() < MAX_REFERENCES
                && !name.starts_with("google/protobuf/")
            {
                seen.push(name.clone());
                let path = ["subjects", &subject, "versions", &version.to_string()];
                if let Some(Entry { schema, references, .. }) = self.ask(&path, None)? {
                    self.gather(references, found, seen)?;
                    found.push((name, schema));
                }
            }
        }
        Ok(())
    }

    /// Gives the id of a schema, which it adds to `subject` unless that has it. A file of Protobuf may
    /// have `imports`, each of which is a subject of its own.
    pub(crate) fn register(
        &self,
        subject: &str,
        language: Language,
        text: &str,
        imports: &[FileDescriptor],
    ) -> Result<u32> {
        let entry = self.entry(language, text, imports)?;
        self.post(&["subjects", subject, "versions"], &entry).map(|it| it.id)
    }

    fn entry(&self, language: Language, text: &str, imports: &[FileDescriptor]) -> Result<Entry> {
        let references = imports.iter().filter(|file| !is_built_in(file.name())).map(|file| {
            let (name, imports) = (file.name(), Vec::from_iter(file.dependencies()));
            let entry = self.entry(language, &definition(file), &imports)?;
            self.post(&["subjects", name, "versions"], &entry)?;
            let version = self.post(&["subjects", name], &entry)?.version;
            Ok(Reference { name: name.into(), subject: name.into(), version })
        });
        let references =
            Some(references.collect::<Result<Vec<_>>>()?).filter(|all| !all.is_empty());
        Ok(Entry {
            schema: text.into(),
            schema_type: Some(language.schema_type()),
            references,
            ..Entry::default()
        })
    }

    fn post(&self, path: &[&str], entry: &Entry) -> Result<Entry> {
        let answer = self.ask(path, Some(serde_json::to_string(entry)?))?;
        answer.ok_or_else(|| Error::Failed(format!("{self} has no /{}", path.join("/"))))
    }

    /// `None` if there is no such subject, version or schema.
    fn ask<T: DeserializeOwned>(&self, path: &[&str], body: Option<String>) -> Result<Option<T>> {
        let mut url = self.url.clone();
        url.path_segments_mut().iter_mut().for_each(|all| _ = all.pop_if_empty().extend(path));
        let what = format!("{self}: /{}", path.join("/"));
        wait_out(&self.to_string(), self.watch.get(), || {
            let has_answered = self.has_answered.load(Ordering::Relaxed);
            let (status, answer) = self
                .http
                .send(|it| self.request(it, url.clone(), body.clone()))
                .map_err(|cause| match http::is_untrusted(&cause) && !has_answered {
                    true => refusal(&what, &cause, "give its authority in schemaRegistryCaFile"),
                    false => Error::transient(&what, cause),
                })?;
            let Complaint { error_code, message } =
                serde_json::from_slice(&answer).unwrap_or_default();
            let is_absent = status == StatusCode::NOT_FOUND
                && ((40401..=40499).contains(&error_code) || path.starts_with(&["schemas", GUIDS]));
            let found = status.is_success().then(|| serde_json::from_slice(&answer).ok()).flatten();
            if found.is_some() || is_absent {
                self.has_answered.store(true, Ordering::Relaxed);
                return Ok(found);
            }
            let cause = format!("it answers {status} {message:.500}");
            Err(match status.as_u16() {
                _ if http::is_outage(status) => Error::transient(&what, cause),
                _ if body.is_none() && has_answered => Error::transient(&what, cause),
                401 | 403 => {
                    refusal(&what, &cause, "check schemaRegistryUser and schemaRegistryPassword")
                }
                409 | 422 => refusal(
                    &what,
                    &cause,
                    "fit the columns to the subject, or set useLatestVersion = true",
                ),
                _ => refusal(
                    &what,
                    &cause,
                    "the URL must be that of Confluent's API, with any path before it",
                ),
            })
        })
    }

    fn request(&self, client: &Client, url: Url, body: Option<String>) -> RequestBuilder {
        let request = match body {
            Some(body) => client.post(url).header(CONTENT_TYPE, MEDIA_TYPE).body(body),
            None => client.get(url),
        };
        self.login
            .iter()
            .fold(request, |it, (user, password)| it.basic_auth(user, password.as_ref()))
    }
}

fn refusal(what: &str, cause: &str, help: &str) -> Error {
    Diagnostic::new(format!("{what}: {}", cause.trim_end())).help(help).into()
}

impl std::fmt::Display for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the schema registry at {}", self.url.origin().ascii_serialization())
    }
}
