//! Opens the files of a source or a table, each at the place where its reading left off.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{Field, SchemaRef};
use encoding_rs::Encoding;
use serde_json::{Map, Value};
use wasmhost_engine::job::{Declaration, Span};
use wasmhost_engine::spark::cast::cast;
use wasmhost_engine::{Failures, Mistake};

use super::hive;
use super::listing::{Found, Stamp, extension, is_csv, list};
use crate::format::csv::{HEAD_BYTES, Head};
use crate::format::{
    Cursor, Cut, Format, Framing, Layout, Parser, Splitter, Syntax, decode, json, same_name,
    strings,
};

/// Files that would read as garbage, by their extensions.
const UNSUPPORTED: [&str; 12] =
    ["gz", "zst", "bz2", "xz", "zip", "snappy", "lz4", "parquet", "avro", "orc", "xlsx", "xls"];

/// Where a rejected record has the values of its file's folders.
pub(super) const FOLDERS: &str = "folders";

/// A path, and how the files there are read.
pub struct Input {
    pub root: PathBuf,
    pub schema: SchemaRef,
    pub(super) format: Format,
    /// Nobody has said that the files are text, so one that is named as CSV is not taken for it.
    is_text_by_guess: bool,
}

/// The text of a file from some place on.
pub type Text = Box<dyn Read + Send>;

/// A file that is being read.
pub struct Reader {
    pub layout: Arc<Layout>,
    pub splitter: Splitter<Text>,
}

/// A file that reads only for as long as it is the one that was listed, or has grown from it.
struct Listed(File, Stamp);

impl Read for Listed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, listed) = self;
        let (length, now) = (file.read(buffer)?, Stamp::of(&file.metadata()?));
        let has_grown = now.identity == listed.identity && now.size > listed.size;
        if has_grown || now.looks_like(*listed) {
            Ok(length)
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }
}

impl Reader {
    /// The next block. The file's end ends a record only if it is `settled`, and still is.
    pub fn cut(&mut self, file: &Found, settled: bool) -> Result<Cut, Trouble> {
        match self.splitter.cut(false)? {
            Cut::Unended
                if settled && !Stamp::of(&file.path.metadata()?).looks_like(file.stamp) =>
            {
                Err(Trouble::Changed)
            }
            Cut::Unended if settled => Ok(self.splitter.cut(true)?),
            cut => Ok(cut),
        }
    }
}

/// Why a file cannot be read now.
#[derive(Debug)]
pub enum Trouble {
    /// It is no longer as it was listed.
    Changed,
    /// There is too little of it to tell how it is laid out.
    Incomplete,
    Refused(String),
}

impl From<io::Error> for Trouble {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::NotFound => Self::Changed,
            _ => Self::Refused(format!("cannot read it: {cause}")),
        }
    }
}

impl Input {
    pub fn new(
        root: PathBuf,
        format: Format,
        is_text_by_guess: bool,
        declared: &Declaration,
    ) -> Result<Self, Mistake> {
        let problem = match root.metadata() {
            Ok(metadata) if metadata.is_dir() || metadata.is_file() => None,
            Ok(_) => Some("it is neither a file nor a folder".into()),
            Err(cause) => Some(cause.to_string()),
        };
        if let Some(problem) = problem {
            let mistake =
                Mistake::new(format!("{declared} cannot read {}: {problem}", root.display()));
            let is_in_a_job_file = declared.name.span != Span::empty();
            return Err(if is_in_a_job_file {
                mistake.help("a path is relative to the job file")
            } else {
                mistake
            });
        }
        let columns = format.columns(declared.columns.as_ref())?;
        let mut input = Self { root, schema: strings([]), format, is_text_by_guess };
        input.schema = columns.map_or_else(|| input.columns_from_header(), Ok)?;
        Ok(input)
    }

    /// The header and the folders of the oldest file that has one, as STRING columns.
    fn columns_from_header(&self) -> Result<SchemaRef, Mistake> {
        let from = |file: &Found| {
            let Syntax::Csv(options) = &self.format.syntax else { return None };
            let head = Self::head(file, self.format.encoding).ok()?;
            let mut names = Head::new(&head, head.len() < HEAD_BYTES, options).names()?;
            names.extend(hive::values(&file.relative).into_iter().map(|(key, _)| key));
            let is_first =
                |at: &usize| !names[..*at].iter().any(|earlier| same_name(earlier, &names[*at]));
            Some(strings((0..names.len()).filter(is_first).map(|at| names[at].clone())))
        };
        list(&self.root).files.iter().find_map(from).ok_or_else(|| {
            Mistake::new(format!(
                "{} has no CSV header to take the columns from",
                self.root.display()
            ))
            .help("put a file there first, or declare the columns in a job file")
        })
    }

    /// The text of a file from `offset` on, as far as it went when it was listed.
    pub fn text(
        found: &Found,
        encoding: Option<&'static Encoding>,
        offset: u64,
    ) -> Result<Text, Trouble> {
        if let Some(extension) =
            extension(&found.path).filter(|extension| UNSUPPORTED.contains(&extension.as_str()))
        {
            return Err(Trouble::Refused(format!(".{extension} files are not supported")));
        }
        let mut file = File::open(&found.path)?;
        let mut start = Vec::new();
        (&file).take(3).read_to_end(&mut start)?;
        let bom = Encoding::for_bom(&start);
        // Only text that is stored as it is read has offsets to seek to.
        if encoding.is_none() && bom.is_none_or(|(bom, _)| bom == encoding_rs::UTF_8) {
            let offset = offset + bom.map_or(0, |(_, length)| length as u64);
            file.seek(SeekFrom::Start(offset))?;
            return Ok(Box::new(
                Listed(file, found.stamp).take(found.stamp.size.saturating_sub(offset)),
            ));
        }
        file.rewind()?;
        let mut text = decode(Listed(file, found.stamp).take(found.stamp.size), encoding);
        io::copy(&mut (&mut text).take(offset), &mut io::sink())?;
        Ok(Box::new(text))
    }

    /// The place before a file's first byte.
    pub fn beginning(&self) -> Cursor {
        Cursor { encoding: self.format.encoding, ..Cursor::default() }
    }

    /// Opens a file to read on from `cursor`. `settled` says that its writer has finished.
    pub fn open(&self, found: &Found, cursor: Cursor, settled: bool) -> Result<Reader, Trouble> {
        let (layout, start) = self.layout(found, cursor.encoding, settled)?;
        let (text, header) = (
            Self::text(found, cursor.encoding, cursor.taken.length)?,
            (start as u64).saturating_sub(cursor.taken.length),
        );
        let mut splitter = Splitter::new(text, cursor, layout.framing, layout.most_record_bytes);
        splitter.pass(header as usize)?;
        Ok(Reader { layout: Arc::new(layout), splitter })
    }

    /// The checksum of a file's first record, if it has one that can be found.
    pub fn first_record(&self, found: &Found, cursor: Cursor, settled: bool) -> Option<u32> {
        let mut reader = self.open(found, cursor, settled).ok()?;
        while reader.splitter.cursor.first.is_none()
            && matches!(reader.cut(found, settled), Ok(Cut::Block(_)))
        {}
        reader.splitter.cursor.first
    }

    fn head(found: &Found, encoding: Option<&'static Encoding>) -> Result<Vec<u8>, Trouble> {
        let mut head = Vec::new();
        Self::text(found, encoding, 0)?.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        Ok(head)
    }

    /// How a file is laid out, and where its records begin.
    fn layout(
        &self,
        found: &Found,
        encoding: Option<&'static Encoding>,
        settled: bool,
    ) -> Result<(Layout, usize), Trouble> {
        let folders = hive::values(&found.relative);
        let (constants, mut context) =
            (self.constants(&folders).map_err(Trouble::Refused)?, Map::new());
        if !folders.is_empty() {
            context.insert(FOLDERS.into(), folders.into_iter().collect());
        }
        let (parser, framing, start) = match &self.format.syntax {
            Syntax::Text if self.is_text_by_guess && is_csv(&found.path) => {
                return Err(Trouble::Refused(
                    "it is CSV, but no CSV file was the oldest here when the job began; \
                     pass --option format=csv or format=text"
                        .into(),
                ));
            }
            Syntax::Text => (Parser::Text, Framing::Lines, 0),
            Syntax::Json => {
                let head = Self::head(found, encoding)?;
                let (framing, start) = json::framing(&head, settled || head.len() == HEAD_BYTES)
                    .ok_or(Trouble::Incomplete)?;
                (Parser::Json, framing, start)
            }
            Syntax::Csv(options) => {
                let bytes = Self::head(found, encoding)?;
                let may_grow = !settled && bytes.len() < HEAD_BYTES;
                let head = Head::new(&bytes, settled && bytes.len() < HEAD_BYTES, options);
                if bytes.len() < HEAD_BYTES && bytes.iter().all(|byte| b" \t\r\n,;".contains(byte))
                {
                    return Err(Trouble::Incomplete);
                }
                // So far there may be only a title, with the header still to come.
                let reading = head.read(&self.supplied(&constants)).map_err(|cause| {
                    if may_grow { Trouble::Incomplete } else { Trouble::Refused(cause) }
                })?;
                let separator = reading.parser.separator;
                if let Ok(Value::Object(first_row)) = serde_json::to_value(reading.first_row) {
                    context.extend(first_row);
                }
                (Parser::Csv(reading.parser), Framing::Csv { separator }, reading.start)
            }
        };
        let (name, schema, most_record_bytes) =
            (found.path.display().to_string(), self.schema.clone(), self.format.most_record_bytes);
        Ok((
            Layout {
                name,
                schema,
                framing,
                parser,
                constants,
                most_record_bytes,
                context: context.into(),
                is_decoded: encoding.is_some(),
            },
            start,
        ))
    }

    /// For each column, the value that these folders give it.
    pub(super) fn constants(
        &self,
        folders: &[(String, Option<String>)],
    ) -> Result<Vec<Option<ArrayRef>>, String> {
        let constants = self.schema.fields().iter().map(|field| folder_value(folders, field));
        let mut constants = constants.collect::<Result<Vec<_>, _>>()?;
        if let Syntax::Text = self.format.syntax {
            constants[0] = None;
        }
        Ok(constants)
    }

    /// The name of each column, and whether the file must supply it.
    pub(super) fn supplied(&self, constants: &[Option<ArrayRef>]) -> Vec<(&str, bool)> {
        let columns = self.schema.fields().iter().zip(constants);
        columns.map(|(field, folder)| (field.name().as_str(), folder.is_none())).collect()
    }
}

/// The value that a file's folders give a column, if they give it one. The innermost wins.
fn folder_value(
    folders: &[(String, Option<String>)],
    column: &Field,
) -> Result<Option<ArrayRef>, String> {
    let Some((key, value)) = folders.iter().rfind(|(key, _)| same_name(key, column.name())) else {
        return Ok(None);
    };
    let refuse = |cause: String| format!("its folder's `{key}`: {cause}");
    if column.data_type().is_nested() {
        return Err(refuse("a folder cannot give an ARRAY or a STRUCT".into()));
    }
    let (text, mut failures): (ArrayRef, _) =
        (Arc::new(StringArray::from(vec![value.clone()])), Failures::default());
    let value = cast(&text, column.data_type(), &mut failures)
        .map_err(|cause| refuse(cause.to_string()))?;
    failures.into_sorted().pop().map_or(Ok(Some(value)), |(_, cause)| Err(refuse(cause)))
}
