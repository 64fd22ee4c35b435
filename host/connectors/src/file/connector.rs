//! `USING csv` and the like: a connector for the files of each format.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use wasmhost_core::connector::{Connector, Context, Handover, Sink, Source, Table, erase};
use wasmhost_core::declaration::{Abilities, Declaration, Kind, OptionReader};
use wasmhost_core::format::{self, Format};
use wasmhost_core::output::Output;
use wasmhost_core::{Diagnostic, Diagnostics, Result};
use wasmhost_formats::{BuiltIn, JSON, MaxRatio, PARQUET, TEXT, input_format};
use wasmhost_objects::is_url;

use super::claims::Claims;
use super::input::Input;
use super::listing::{Selection, format_of};
use super::sink::FileSink;
use super::source::FileSource;
use super::table::FileTable;
use super::table_formats::{self, DELTA};
use crate::live;
use crate::lookup::look_up;
use crate::paths::path_or_url;

pub const BY_NAME: &str = "auto";

pub enum Files {
    Of(Arc<dyn Format>),
    /// A source that is CSV, Parquet, Avro or text, as the name of its oldest file says.
    ByName,
}

/// The job's inputs by their declarations' names, for [`Connector::hand_over`].
type Inputs = HashMap<String, Arc<Input>>;

impl Connector for Files {
    fn name(&self) -> &'static str {
        match self {
            Self::Of(format) => format.name(),
            Self::ByName => BY_NAME,
        }
    }

    fn abilities(&self) -> Abilities {
        let Self::Of(format) = self else {
            return Abilities { source: true, runs_on_spark: true, ..Abilities::default() };
        };
        let format = format.abilities();
        Abilities {
            source: format.reads,
            table: format.reads,
            sink: format.writes,
            is_changelog: format.is_changelog,
            is_durable: true,
            is_typed: format.is_typed,
            runs_on_spark: format.runs_on_spark,
            spark_lacks: format.spark_lacks,
            ..Abilities::default()
        }
    }

    fn source(
        &self,
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Source>> {
        let input = self.input(declared, options, context);
        let source = FileSource::new(input, &context.base, options)?;
        context.shared::<Claims>().check_latest(source.cleans(), options);
        Some(Box::new(source))
    }

    fn table(
        &self,
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Table> {
        let input = self.input(declared, options, context);
        context.shared::<Claims>().check_latest(false, options);
        if !declared.is_changelog() {
            return Some(Table::Whole(Box::new(FileTable::new(input?))));
        }
        let log = FileSource::new(input, &context.base, options)?;
        if log.cleans() {
            options.refuse(Diagnostic::new(
                "a table takes no `cleanSource`: it may need its files again",
            ));
        }
        live::table(declared, Box::new(log))
    }

    fn sink(
        &self,
        output: &Output,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Sink>> {
        let Self::Of(format) = self else { return None };
        let folder = path(options, context);
        if let Some(folder) = &folder {
            options.check(context.shared::<Claims>().check_unread(folder));
        }
        FileSink::new(folder, &**format, output, context.is_replaced, options).map(erase)
    }

    fn placeholder_columns(&self, sink: &Declaration) -> Vec<Field> {
        placeholder_columns(sink)
    }

    fn hand_over(
        &self,
        declared: &Declaration,
        handover: &mut Handover,
        context: &mut Context,
    ) -> Result<(), Diagnostic> {
        hand_over_path(handover, context);
        if declared.kind == Kind::Sink {
            return Ok(());
        }
        let input = context.shared::<Inputs>().get(&declared.to_string());
        input.ok_or_else(|| Diagnostic::new(format!("{declared} is gone")))?.sample(handover)
    }
}

impl Files {
    fn input(
        &self,
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Arc<Input>> {
        let files = Selection::new(path(options, context), options);
        let files = files.and_then(|files| look_up(options, context, || files.connect()));
        let (format, is_text_by_guess) = match self {
            Self::Of(format) => (dialect(format, options, context), false),
            Self::ByName => {
                let guess = files.as_ref().and_then(guess);
                (Arc::new(guess.unwrap_or(TEXT)) as _, guess.is_none())
            }
        };
        let format = input_format(&*format, declared, options);
        let max_ratio = MaxRatio::new(options);
        let (files, format) = files.zip(format)?;
        context.shared::<Claims>().note_read(&files.root, declared.to_string());
        look_up(options, context, || table_formats::check(&files))?;
        let input = || Input::new(files, format, max_ratio, is_text_by_guess, declared);
        let input = Arc::new(look_up(options, context, input)?);
        context.shared::<Inputs>().insert(declared.to_string(), input.clone());
        Some(input)
    }
}

fn guess(files: &Selection) -> Option<BuiltIn> {
    format_of(&files.list().files.first()?.path)
}

/// The format that [`Files::ByName`] would choose for a source, unless that is text.
pub fn format_of_oldest(declared: &Declaration, base: &Path) -> Result<Option<BuiltIn>> {
    // Whatever is wrong with its options is told when it is made.
    let files = OptionReader::read(declared, &mut Diagnostics::default(), |options| {
        Selection::new(options.require("path", |path| path_or_url(base, path)), options)
    });
    Ok(files.map(Selection::connect).transpose()?.as_ref().and_then(guess))
}

/// Those that a sink's `partitionBy` names, and one more.
pub fn placeholder_columns(sink: &Declaration) -> Vec<Field> {
    let partitions = sink.option("partitionBy").into_iter();
    let names = partitions.flat_map(|it| it.value.text.split(',')).map(str::trim);
    names.chain(["value"]).map(|name| Field::new(name, DataType::Utf8, true)).collect()
}

/// `base`, or the dialect of it that the option `format` names.
fn dialect(
    base: &Arc<dyn Format>,
    options: &mut OptionReader,
    context: &Context,
) -> Arc<dyn Format> {
    let mut formats = context.formats(|it| it.reads && it.dialect_of == Some(base.name()));
    if formats.is_empty() {
        return base.clone();
    }
    formats.insert(0, base.clone());
    format::choose(&formats, options).unwrap_or_else(|| base.clone())
}

pub fn path(options: &mut OptionReader, context: &Context) -> Option<PathBuf> {
    options.require("path", |path| path_or_url(&context.base, path))
}

/// Makes of the option `path` one that means the same anywhere.
pub fn hand_over_path(handover: &mut Handover, context: &Context) {
    let path = handover.options.remove("path");
    let path = path.and_then(|path| path_or_url(&context.base, &path).ok());
    handover.path =
        path.and_then(|it| if is_url(&it) { Some(it) } else { std::path::absolute(it).ok() });
}

/// The name of a connector, and its options.
pub type Location<'a> = (&'static str, Vec<(&'static str, &'a str)>);

/// What the path of `--from` or `--to` stands for. The extensions of a sink's give its format.
pub fn parse_path<'a>(kind: Kind, path: &'a str, formats: &[Arc<dyn Format>]) -> Location<'a> {
    let mut options = vec![("path", path)];
    if kind != Kind::Sink {
        return (Files::ByName.name(), options);
    }
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut extensions = Vec::from_iter(name.split('.').skip(1));
    let compression = extensions.pop_if(|last| ["gz", "zst"].contains(last));
    let extension = extensions.pop().unwrap_or_default();
    options.extend((extension == "tsv").then_some(("sep", "\t")));
    options.extend(compression.map(|it| ("compression", if it == "gz" { "gzip" } else { "zstd" })));
    let format = formats.iter().find(|it| it.abilities().extensions.contains(&extension));
    // These are refused by name if there is no connector for them, and not written as JSON.
    let known = [PARQUET.name(), DELTA, "orc", "xlsx"].into_iter().find(|it| *it == extension);
    (format.map(|it| it.name()).or(known).unwrap_or(JSON.name()), options)
}
