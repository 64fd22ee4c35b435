//! Where records come from and where rows go.
//!
//! | Connector | As | Guarantee |
//! |---|---|---|
//! | The four formats of files | source, table | Each record is read once, whatever crashes. |
//! | The same | sink | Each row is written once, and files appear whole. |
//! | `kafka` | source | Each record is read once, whatever crashes. |
//! | `kafka` | sink | Each row is sent once, as `read_committed` consumers see it. |
//! | Any with `debezium-json` | table | Each change is applied once, whatever crashes. |
//! | `stdin` | source | At most once: what was read cannot be read again. |
//! | `console`, `stdout` | sink | At least once: a batch that did not commit is printed again. |
//! | `statsd` | sink | Sent at least once, over UDP, which may lose it. |
//!
//! `format` turns bytes into rows and back, and knows nothing of files. `file` finds, opens and
//! tracks files. `kafka`, `stdin`, `statsd` and `printing` are the other connectors, and `live`
//! makes a table of a database's changes. `handover` describes any of them to Spark. `paths` and
//! `table_formats` refuse what only looks like a local folder of files.

mod file;
mod grid;
mod handover;
mod kafka;
mod live;
mod paths;
mod place;
mod presumed;
mod printing;
mod statsd;
mod stdin;
mod table_formats;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use wasmhost_core::connector::{Log, Sink, Source, Table};
use wasmhost_core::declaration::{self, Declaration, OptionReader, STANDARD_INPUT};
use wasmhost_core::output::{Output, STANDARD_OUTPUT};
use wasmhost_core::{Diagnostic, Diagnostics};
pub use wasmhost_formats::json::{from_json, to_json};
use wasmhost_formats::{Format, MaxRatio, debezium};

use crate::file::{FileSink, FileSource, FileTable, Input, Selection};
pub use crate::handover::{Handover, check_for_spark};
pub use crate::kafka::is_message;
use crate::kafka::{KafkaSink, KafkaSource, Subscription};
pub use crate::paths::local_path;
pub use crate::place::ReadPosition;
pub use crate::presumed::{presumed_columns, presumed_output};

/// The connector of a source that is CSV, Parquet or text, as the names of its files say.
pub const BY_NAME: &str = "auto";

/// The connectors for files.
const FORMATS: [&str; 4] = ["csv", "json", "text", "parquet"];

/// The connector for topics.
pub const KAFKA: &str = "kafka";

/// The connector for gauges.
pub const STATSD: &str = "statsd";

const CONSOLE: &str = "console";

/// Whether a sink's readers take each row to replace the last one with its key.
pub fn is_keyed(sink: &Declaration) -> bool {
    [KAFKA, STATSD].contains(&sink.connector.key().as_str())
}

/// Whether a sink writes to standard output.
pub fn prints(sink: &Declaration) -> bool {
    [CONSOLE, STANDARD_OUTPUT].contains(&sink.connector.key().as_str())
}

/// Whether a sink keeps what it is given, so that its job needs a checkpoint.
pub fn is_durable(sink: &Declaration) -> bool {
    !prints(sink) && sink.connector.key() != STATSD
}

/// Makes the connectors that a job declares. They read options and headers, and change nothing.
#[derive(Debug, Default)]
pub struct Connectors {
    base: PathBuf,
    job: String,
    /// The paths that are read, each with the declaration that reads it.
    read: Vec<(PathBuf, String)>,
    /// The places among those of the paths whose files are taken away once they are read.
    cleaned: Vec<usize>,
    reads_stdin: bool,
    /// The brokers and topics that are read, and the brokers and ids that are written as.
    subscriptions: Vec<(String, Subscription)>,
    producers: HashSet<(String, String)>,
}

impl Connectors {
    /// The job's paths are relative to `base`, and Kafka knows it by the name `job`.
    pub fn new(base: &Path, job: &str) -> Self {
        Self { base: base.into(), job: job.into(), ..Self::default() }
    }

    /// A source. What is wrong with it is noted in `diagnostics`.
    pub fn source(
        &mut self,
        declared: &Declaration,
        diagnostics: &mut Diagnostics,
    ) -> Option<Box<dyn Source>> {
        let connector = diagnostics.check(choose(declared, &[KAFKA, BY_NAME, STANDARD_INPUT]))?;
        diagnostics.check(live::check_key(declared));
        OptionReader::read(declared, diagnostics, |options| -> Option<Box<dyn Source>> {
            if connector == KAFKA {
                let source = KafkaSource::new(&self.job, declared, options)?;
                self.subscriptions.push(source.reads());
                return Some(Box::new(source));
            }
            if connector != STANDARD_INPUT {
                let input = self.input(connector, declared, options);
                let source = FileSource::new(input, &self.base, options)?;
                self.cleaned.extend(source.cleans().then(|| self.read.len() - 1));
                self.check_unshared(options);
                return Some(Box::new(source));
            }
            if std::mem::replace(&mut self.reads_stdin, true) {
                options.refuse(Diagnostic::new("only one source can read standard input"));
            }
            Some(Box::new(stdin::Stdin::new(declared, options)?))
        })
    }

    /// A table. What is wrong with it is noted in `diagnostics`.
    pub fn table(
        &mut self,
        declared: &Declaration,
        diagnostics: &mut Diagnostics,
    ) -> Option<Table> {
        let connector = diagnostics.check(choose(declared, &[KAFKA]))?;
        diagnostics.check(live::check_key(declared));
        if connector == KAFKA && !declared.is_changelog() {
            let diagnostic =
                Diagnostic::new(format!("{declared} needs format = '{}'", debezium::NAME));
            let help =
                "a topic is a table only if it holds a database's changes; else CREATE SOURCE";
            diagnostics.push(diagnostic.at(declared.name.span).help(help));
            return None;
        }
        OptionReader::read(declared, diagnostics, |options| {
            if connector == KAFKA {
                return live::table(declared, self.topic_log(declared, options)?);
            }
            let input = self.input(connector, declared, options);
            self.check_unshared(options);
            if !declared.is_changelog() {
                return Some(Table::Whole(Box::new(FileTable::new(input?))));
            }
            let log = FileSource::new(input, &self.base, options)?;
            if log.cleans() {
                options.refuse(Diagnostic::new(
                    "a table takes no `cleanSource`: it may need its files again",
                ));
            }
            live::table(declared, Box::new(log))
        })
    }

    fn topic_log(
        &mut self,
        declared: &Declaration,
        options: &mut OptionReader,
    ) -> Option<Box<dyn Log>> {
        let source = KafkaSource::new(&self.job, declared, options)?;
        let (servers, subscription) = source.reads();
        if subscription.named().len() != 1 {
            options.refuse(Diagnostic::new("a table follows one topic, which `subscribe` names"));
        }
        self.subscriptions.push((servers, subscription));
        Some(Box::new(source))
    }

    /// A sink, once all sources and tables are made. What is wrong with it is noted in `diagnostics`.
    pub fn sink(
        &mut self,
        output: &Output,
        diagnostics: &mut Diagnostics,
    ) -> Option<Box<dyn Sink>> {
        let declared = &output.declaration;
        let connector =
            diagnostics.check(choose(declared, &[KAFKA, STATSD, CONSOLE, STANDARD_OUTPUT]))?;
        // The others write any value as text.
        let is_typed = [KAFKA, STATSD, "parquet"].contains(&connector);
        if let Some(column) = output.mixed_column.as_ref().filter(|_| is_typed) {
            let diagnostic = Diagnostic::new(format!(
                "`{column}` must have one type in every INSERT into {declared}"
            ));
            diagnostics.push(diagnostic.at(declared.name.span).help("CAST it where it differs"));
        }
        OptionReader::read(declared, diagnostics, |options| -> Option<Box<dyn Sink>> {
            match connector {
                CONSOLE => Some(Box::new(printing::console(output, options))),
                STANDARD_OUTPUT => Some(Box::new(printing::standard_output(output))),
                STATSD => Some(Box::new(statsd::Statsd::new(output, options)?)),
                KAFKA => {
                    let sink = KafkaSink::new(&self.job, output, options)?;
                    self.claim(&sink).map_err(|diagnostic| options.refuse(diagnostic)).ok()?;
                    Some(Box::new(sink))
                }
                format => {
                    let folder = self.path(options);
                    if let Some(Err(diagnostic)) =
                        folder.as_deref().map(|folder| self.check_unread(folder))
                    {
                        options.refuse(diagnostic);
                    }
                    Some(Box::new(FileSink::new(folder, format, output, options)?))
                }
            }
        })
    }

    /// Notes that something other than a source or a table reads all of `folder`.
    pub fn note_read(&mut self, folder: &Path, reader: String) {
        self.read.push((folder.to_owned(), reader));
    }

    /// Refuses a folder that the job is to write to, if the job would read what it writes there.
    pub fn check_unread(&self, folder: &Path) -> Result<(), Diagnostic> {
        match self.read.iter().find(|(path, _)| file::would_list(path, folder)) {
            Some((_, reader)) => {
                let diagnostic = Diagnostic::new(format!(
                    "{reader} would read what the job writes to {}",
                    folder.display()
                ));
                Err(diagnostic.help("write to a folder outside its path"))
            }
            None => Ok(()),
        }
    }

    /// Refuses the latest path that is read if it shares files with another, and one of the two
    /// takes them away.
    fn check_unshared(&self, options: &mut OptionReader) {
        let Some(((path, reader), earlier)) = self.read.split_last() else { return };
        for (place, (other_path, other)) in earlier.iter().enumerate() {
            let is_cleaned = self.cleaned.iter().any(|at| [place, earlier.len()].contains(at));
            if is_cleaned
                && (file::would_list(path, other_path) || file::would_list(other_path, path))
            {
                let diagnostic = Diagnostic::new(format!(
                    "{other} and {reader} share files, which `cleanSource` would take from \
                     one of them"
                ));
                options.refuse(diagnostic.help("let both queries read one source"));
            }
        }
    }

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

    fn input(
        &mut self,
        format: &str,
        declared: &Declaration,
        options: &mut OptionReader,
    ) -> Option<Input> {
        let files = Selection::new(self.path(options), options);
        let guess = files.as_ref().filter(|_| format == BY_NAME).map(file::format_by_name);
        let formats = declaration::format(&["json", debezium::NAME]);
        let dialect = (format == "json").then(|| options.get("format", formats)).flatten();
        let format = Format::new(dialect.or(guess).unwrap_or(format), declared, options);
        let (max_ratio, files) = (MaxRatio::new(options), files?);
        self.read.push((files.root.clone(), declared.to_string()));
        table_formats::check(&files)
            .and_then(|()| Input::new(files, format, max_ratio, guess == Some("text"), declared))
            .map_err(|diagnostic| options.refuse(diagnostic))
            .ok()
    }

    fn path(&self, options: &mut OptionReader) -> Option<PathBuf> {
        options.require("path", |path| local_path(&self.base, path))
    }
}

/// The declared connector, if it is for files or one of `others`.
fn choose(declared: &Declaration, others: &[&'static str]) -> Result<&'static str, Diagnostic> {
    let (name, connectors) = (&declared.connector, [&FORMATS, others].concat());
    connectors.iter().copied().find(|connector| *connector == name.key()).ok_or_else(|| {
        let diagnostic = Diagnostic::unsupported(format!("`USING {name}` for {declared}"));
        diagnostic.at(name.span).suggest(&name.text, connectors.iter().copied())
    })
}
