//! Reads each record by its writer's schema.

use std::collections::HashMap;
use std::sync::OnceLock;

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, Fields};
use wasmhost_core::format::Decoder;
use wasmhost_core::{Diagnostic, Failures, Result};
use wasmhost_formats::same_name;
use wasmhost_functions::protobuf::{Mapping, message_at};
use wasmhost_functions::{avro, protobuf};

use super::schema::Schema;
use super::{Schemas, framing};

/// Reads one part of messages.
pub struct SchemaDecoder {
    schemas: Schemas,
    /// That of the file, or else the subject's latest when the job began.
    reader: OnceLock<Option<Schema>>,
}

/// The records of a chunk that have one writer.
pub(super) struct Group<'a> {
    pub writer: Schema,
    pub rows: Vec<usize>,
    pub datums: Vec<Option<&'a [u8]>>,
}

impl SchemaDecoder {
    /// It asks the registry nothing yet.
    pub fn new(schemas: Schemas) -> Self {
        let reader = schemas.file.clone().map_or_else(OnceLock::new, |file| Some(file).into());
        Self { schemas, reader }
    }

    /// Asks the registry what it can be asked before any record.
    pub fn open(&self) -> Result<()> {
        self.reader().map(drop)
    }

    fn reader(&self) -> Result<Option<&Schema>> {
        if self.reader.get().is_none() {
            _ = self.reader.set(self.schemas.latest()?.map(|(_, schema)| schema));
        }
        Ok(self.reader.get().and_then(Option::as_ref))
    }

    /// The columns of a source that declares none.
    pub fn columns(&self) -> Result<Fields> {
        self.inferred(Schema::columns)
    }

    /// The type of one column for all of a record.
    pub fn sql_type(&self) -> Result<DataType> {
        self.inferred(Schema::sql_type)
    }

    fn inferred<T>(&self, of: fn(&Schema) -> Result<T, String>) -> Result<T> {
        let Schemas { subject, part, .. } = &self.schemas;
        let found = self.reader()?.ok_or_else(|| match subject {
            Some(subject) => format!("the registry has no subject `{subject}`"),
            None => "the topic is not known".into(),
        });
        let unknown = |cause| {
            let diagnostic = Diagnostic::new(format!(
                "the columns cannot be taken from the {}'s schema: {cause}",
                part.name
            ));
            diagnostic
                .help(format!("declare them, or name another schema with `{}`", part.subject))
                .into()
        };
        found.and_then(of).map_err(unknown)
    }

    /// Sorts records by their writers. One whose schema cannot be had fails.
    pub(super) fn groups<'a>(
        &self,
        records: &[Option<&'a [u8]>],
        failures: &mut Failures,
    ) -> Result<Vec<Group<'a>>> {
        let Schemas { language, registry, file, .. } = &self.schemas;
        let Some(registry) = registry else {
            let whole = |writer| Group {
                writer,
                rows: (0..records.len()).collect(),
                datums: records.into(),
            };
            return Ok(file.iter().cloned().map(whole).collect());
        };
        // By their framing. Most records have that of the last.
        let (mut all, mut places, mut last) =
            (Vec::<(_, Vec<_>, Vec<_>)>::new(), HashMap::new(), 0);
        for (row, record) in records.iter().enumerate() {
            let Some(record) = *record else { continue };
            let mut datum = record;
            if let Err(reason) = framing::take(&mut datum, *language, drop) {
                failures.push(row, reason);
                continue;
            }
            let framing = &record[..record.len() - datum.len()];
            if all.get(last).is_none_or(|(own, ..)| *own != framing) {
                last = *places.entry(framing).or_insert(all.len());
                all.extend((last == all.len()).then(|| (framing, Vec::new(), Vec::new())));
            }
            all[last].1.push(row);
            all[last].2.push(Some(datum));
        }
        let mut groups = Vec::new();
        for (mut framing, rows, datums) in all {
            let mut path = Vec::new();
            let Ok(id) = framing::take(&mut framing, *language, |at| path.push(at)) else {
                continue;
            };
            let writer = registry.schema(id)?.and_then(|schema| match schema.of(*language)? {
                Schema::Protobuf(first) => Ok(Schema::Protobuf(
                    message_at(&first.parent_file(), &path).ok_or("it has no such message")?,
                )),
                avro => Ok(avro),
            });
            match writer {
                Ok(writer) => groups.push(Group { writer, rows, datums }),
                Err(cause) => rows
                    .into_iter()
                    .for_each(|row| failures.push(row, format!("its schema {id}: {cause}"))),
            }
        }
        Ok(groups)
    }

    /// All of each record as one column.
    pub fn column(
        &self,
        records: &[Option<&[u8]>],
        to: &Field,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        Ok(self.read(records, &vec![to.clone()].into(), true, failures)?.remove(0))
    }

    fn read(
        &self,
        records: &[Option<&[u8]>],
        columns: &Fields,
        is_one: bool,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let (groups, mut parts) = (self.groups(records, failures)?, Vec::new());
        for Group { writer, rows, datums } in &groups {
            let mut own = Failures::default();
            if !is_one && is_foreign(writer, self.reader()?, columns) {
                let reason = format!("it is a `{}`, which has none of the columns", writer.name());
                (0..rows.len()).for_each(|at| own.push(at, &reason));
            }
            parts.push(read(writer, self.reader()?, datums, columns, is_one, &mut own)?);
            failures.absorb(own, |at| rows[at]);
        }
        if groups.first().is_some_and(|only| only.rows.len() == records.len()) {
            return Ok(parts.remove(0));
        }
        let mut places = vec![(groups.len(), 0); records.len()];
        for (number, group) in groups.iter().enumerate() {
            group.rows.iter().enumerate().for_each(|(at, row)| places[*row] = (number, at));
        }
        parts.push(columns.iter().map(|it| new_null_array(it.data_type(), 1)).collect());
        let merged =
            |at: usize| Ok(interleave(&Vec::from_iter(parts.iter().map(|it| &*it[at])), &places)?);
        (0..columns.len()).map(merged).collect()
    }
}

/// Whether records are of another type than the reader's, and would be NULL in every column.
fn is_foreign(writer: &Schema, reader: Option<&Schema>, columns: &Fields) -> bool {
    let is_column = |name: &String| columns.iter().any(|it| same_name(it.name(), name));
    let fields = || Some(writer.field_names()).filter(|all| !all.is_empty() && !columns.is_empty());
    reader.is_some_and(|it| it.name() != writer.name())
        && fields().is_some_and(|all| !all.iter().any(is_column))
}

/// The one column takes all of a record if it `is_one`.
fn read(
    writer: &Schema,
    reader: Option<&Schema>,
    datums: &[Option<&[u8]>],
    columns: &Fields,
    is_one: bool,
    failures: &mut Failures,
) -> Result<Vec<ArrayRef>> {
    match writer {
        Schema::Avro(writer) => {
            let reader =
                if let Some(Schema::Avro(reader)) = reader { Some(&**reader) } else { None };
            let datums: Vec<_> = failures.map(datums.iter().copied(), |it| Ok(writer.whole(it)?));
            let reading = avro::Reading::new(writer, reader);
            match is_one {
                true => Ok(vec![reading.column(&datums, columns[0].data_type(), failures)?]),
                false => reading.columns(&datums, columns, failures),
            }
        }
        Schema::Protobuf(writer) => {
            let reader =
                if let Some(Schema::Protobuf(reader)) = reader { Some(reader) } else { None };
            // The numbers of another message mean nothing in this one.
            let reader = reader.filter(|reader| reader.name() == writer.name());
            let reading = protobuf::Reading { writer, reader, mapping: Mapping::SOURCES };
            let to =
                if is_one { columns[0].data_type() } else { &DataType::Struct(columns.clone()) };
            let rows = reading.column(datums, to, failures)?;
            Ok(if is_one { vec![rows] } else { rows.as_struct().columns().into() })
        }
    }
}

impl Decoder for SchemaDecoder {
    fn decode(
        &self,
        values: &[Option<&[u8]>],
        _: &[Option<&[u8]>],
        columns: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        self.read(values, columns, false, failures)
    }
}
