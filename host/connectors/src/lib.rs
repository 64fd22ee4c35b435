//! Where records come from and where rows go.
//!
//! | Connector | As | Guarantee |
//! |---|---|---|
//! | `csv`, `json`, `text` | source, table | Each record is read once, whatever crashes. |
//! | `csv`, `json` | sink | Each row is written once, and files appear whole. |
//! | `kafka` | source | Each record is read once, whatever crashes. |
//! | `kafka` | sink | Each row is sent once, as `read_committed` consumers see it. |
//! | `stdin` | source | At most once: what was read cannot be read again. |
//! | `console`, `stdout` | sink | At least once: a batch that did not commit is printed again. |
//!
//! `format` turns bytes into rows and back, and knows nothing of files. `file` finds and tracks
//! files, and knows nothing of what is in them.

mod file;
mod format;
mod grid;
mod kafka;
mod place;
mod printing;
mod stdin;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use wasmhost_engine::connector::{Sink, Source, Table};
use wasmhost_engine::job::{Declaration, OptionReader};
use wasmhost_engine::plan::{Output, STANDARD_OUTPUT};
use wasmhost_engine::{Mistake, Mistakes};

use crate::file::{FileSink, FileSource, FileTable, Input};
use crate::format::Format;
pub use crate::format::json::{from_json, to_json};
pub use crate::kafka::is_message;
use crate::kafka::{KafkaSink, KafkaSource, Subscription};

pub use crate::place::Place;

/// The connector of the source that reads standard input.
pub const STANDARD_INPUT: &str = "stdin";

/// The connector of a source that is CSV or text, as the names of its files say.
pub const BY_NAME: &str = "auto";

/// The connector for topics.
pub const KAFKA: &str = "kafka";

/// Whether a sink's readers take each row to replace the last one with its key.
pub fn is_keyed(sink: &Declaration) -> bool {
    sink.connector.key() == KAFKA
}

/// Whether a sink keeps what it is given, so that its job needs a checkpoint.
pub fn is_durable(sink: &Declaration) -> bool {
    !["console", STANDARD_OUTPUT].contains(&sink.connector.key().as_str())
}

/// Makes the connectors that a job declares. They read options and headers, and change nothing.
#[derive(Debug, Default)]
pub struct Connectors {
    base: PathBuf,
    job: String,
    /// The paths that are read, each with the declaration that reads it.
    read: Vec<(PathBuf, String)>,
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

    /// A source. What is wrong with it is noted in `mistakes`.
    pub fn source(
        &mut self,
        declared: &Declaration,
        mistakes: &mut Mistakes,
    ) -> Option<Box<dyn Source>> {
        let connector = mistakes
            .check(choose(declared, &["csv", "json", "text", KAFKA, BY_NAME, STANDARD_INPUT]))?;
        OptionReader::read(declared, mistakes, |options| -> Option<Box<dyn Source>> {
            if connector == KAFKA {
                let source = KafkaSource::new(&self.job, declared, options)?;
                self.subscriptions.push(source.reads());
                return Some(Box::new(source));
            }
            if connector != STANDARD_INPUT {
                let input = self.input(connector, declared, options);
                return Some(Box::new(FileSource::new(input, options)?));
            }
            if std::mem::replace(&mut self.reads_stdin, true) {
                options.refuse(Mistake::new("only one source can read standard input"));
            }
            Some(Box::new(stdin::Stdin::new(declared, options)?))
        })
    }

    /// A table. What is wrong with it is noted in `mistakes`.
    pub fn table(
        &mut self,
        declared: &Declaration,
        mistakes: &mut Mistakes,
    ) -> Option<Box<dyn Table>> {
        let connector = mistakes.check(choose(declared, &["csv", "json", "text"]))?;
        OptionReader::read(declared, mistakes, |options| -> Option<Box<dyn Table>> {
            Some(Box::new(FileTable::new(self.input(connector, declared, options)?)))
        })
    }

    /// A sink, once all sources and tables are made. What is wrong with it is noted in `mistakes`.
    pub fn sink(&mut self, output: &Output, mistakes: &mut Mistakes) -> Option<Box<dyn Sink>> {
        let declared = &output.declaration;
        let connector = mistakes
            .check(choose(declared, &["csv", "json", KAFKA, "console", STANDARD_OUTPUT]))?;
        OptionReader::read(declared, mistakes, |options| -> Option<Box<dyn Sink>> {
            match connector {
                "console" => Some(Box::new(printing::console(output, options))),
                STANDARD_OUTPUT => Some(Box::new(printing::standard_output(output))),
                KAFKA => {
                    let sink = KafkaSink::new(&self.job, output, options)?;
                    self.claim(&sink).map_err(|mistake| options.refuse(mistake)).ok()?;
                    Some(Box::new(sink))
                }
                format => {
                    let folder = self.path(options);
                    if let Some(Err(mistake)) =
                        folder.as_deref().map(|folder| self.check_unread(folder))
                    {
                        options.refuse(mistake);
                    }
                    Some(Box::new(FileSink::new(folder, format, output, options)?))
                }
            }
        })
    }

    /// Refuses a folder that the job is to write to, if the job would read what it writes there.
    pub fn check_unread(&self, folder: &Path) -> Result<(), Mistake> {
        match self.read.iter().find(|(path, _)| file::would_list(path, folder)) {
            Some((_, reader)) => {
                let mistake = Mistake::new(format!(
                    "{reader} would read what the job writes to {}",
                    folder.display()
                ));
                Err(mistake.help("write to a folder outside its path"))
            }
            None => Ok(()),
        }
    }

    fn claim(&mut self, sink: &KafkaSink) -> Result<(), Mistake> {
        let (servers, topic, id) = sink.writes();
        let is_read = |topic: &&str| {
            self.subscriptions.iter().any(|(at, reads)| at == servers && reads.includes(topic))
        };
        if let Some(topic) = topic.filter(is_read) {
            return Err(Mistake::new(format!(
                "the job would read what it writes to topic `{topic}`"
            )));
        }
        if !self.producers.insert((servers.into(), id.into())) {
            let mistake =
                Mistake::new(format!("two sinks would write as `{id}`, and fence each other"));
            return Err(mistake.help("let both queries INSERT INTO one sink"));
        }
        Ok(())
    }

    fn input(
        &mut self,
        format: &str,
        declared: &Declaration,
        options: &mut OptionReader,
    ) -> Option<Input> {
        let path = self.path(options);
        let is_guess = format == BY_NAME;
        let is_csv = is_guess && path.as_deref().is_some_and(file::holds_csv);
        let format = Format::new(if is_csv { "csv" } else { format }, options);
        self.read.push((path.clone()?, declared.to_string()));
        Input::new(path?, format, is_guess && !is_csv, declared)
            .map_err(|mistake| options.refuse(mistake))
            .ok()
    }

    fn path(&self, options: &mut OptionReader) -> Option<PathBuf> {
        options.require("path", |path| match path.split_once("://") {
            Some(("file", local)) => Ok(local.into()),
            Some((scheme, _)) => Err(format!("{scheme}:// is not supported, only local paths are")),
            None if path.is_empty() => Err("it is empty".into()),
            None => Ok(self.base.join(path)),
        })
    }
}

fn choose(declared: &Declaration, connectors: &[&'static str]) -> Result<&'static str, Mistake> {
    let name = &declared.connector;
    connectors.iter().copied().find(|connector| *connector == name.key()).ok_or_else(|| {
        let mistake = Mistake::unsupported(format!("`USING {name}` for {declared}"));
        mistake.at(name.span).suggest(&name.text, connectors.iter().copied())
    })
}
