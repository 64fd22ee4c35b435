//! Finds the format and the columns of a source in the first of its records.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use tracing::warn;
use wasmhost_core::connector::{Chunk, Decoded, Poll, Source, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::declaration::{Declaration, Name, Setting};
use wasmhost_core::format::Format;
use wasmhost_core::{Diagnostic, Diagnostics, Error, Result};
use wasmhost_formats::infer::Members;
use wasmhost_formats::{JSON, TEXT, strings};

use crate::file::provenance::recalled_folders;
use crate::file::{BY_NAME, format_of_oldest};
use crate::job::Connectors;

/// A sample ends at the first of these.
const MAX_RECORDS: usize = 100_000;
const MAX_BYTES: usize = 32 << 20;
const MAX_SLEEP: Duration = Duration::from_millis(50);

impl Connectors {
    /// `declared`, which has no columns, with those that its input shows and the format that reads them.
    /// A topic that is not JSON is left as it is.
    pub fn infer(&self, mut declared: Declaration) -> Result<Declaration> {
        let is_chosen = declared.connector.text != BY_NAME;
        if !is_chosen {
            let format = format_of_oldest(&declared, self.base())?.unwrap_or(TEXT);
            declared.connector = Name::new(format.name());
        }
        let format = match declared.abilities.has_messages {
            true => declared.option("format").map_or(TEXT.name().into(), |it| it.value.key()),
            false => declared.connector.key(),
        };
        let is_text = format == TEXT.name() && (!is_chosen || declared.abilities.has_messages);
        if is_text || format == JSON.name() {
            if let Some(json) = self.as_json(&declared)? {
                return Ok(json);
            } else if !is_text {
                return Err(Diagnostic::new(format!(
                    "{declared} has no JSON object to take the columns from"
                ))
                .into());
            }
        }
        let mut source = self.open_apart(&declared)?;
        declared.columns = match format.as_str() {
            _ if is_text && declared.abilities.has_messages => None,
            "csv" => Some(typed(&mut *source)?),
            _ => Some(source.schema()),
        };
        Ok(declared)
    }

    /// Warns if a source would reject some of its first records.
    pub fn try_out(&self, declared: &Declaration) -> Result<()> {
        let (mut records, mut rejected, mut first) = (0, 0, None);
        sample(&mut *self.open_apart(declared)?, |chunk| {
            let Decoded { rows, failures } = chunk.decode()?;
            let failures = failures.into_sorted();
            (records, rejected) = (records + rows.num_rows(), rejected + failures.len());
            first = first.take().or(failures.into_iter().next());
            Ok(rows.num_rows())
        })?;
        if let Some((_, reason)) = first {
            warn!(
                "this source rejects {rejected} of its first {records} records, as for: {reason}"
            );
        }
        Ok(())
    }

    /// `None` unless at least half of its records are objects.
    fn as_json(&self, declared: &Declaration) -> Result<Option<Declaration>> {
        // Any column will do, since only the records' own text is wanted.
        let mut json = Declaration { columns: Some(strings(["value".into()])), ..declared.clone() };
        match declared.abilities.has_messages {
            true if declared.option("format").is_some() => {}
            true => json.options.push(Setting::new("format", JSON.name())),
            false => json.connector = Name::new(JSON.name()),
        }
        let (mut members, mut folders) = (Members::default(), Members::default());
        let (mut objects, mut others) = (0, 0);
        sample(&mut *self.open_apart(&json)?, |chunk| {
            let count = chunk.decode()?.rows.num_rows();
            for record in chunk.originals(&Vec::from_iter(0..count)) {
                let is_object = members.see_json(&String::from_utf8_lossy(&record.bytes));
                *(if is_object { &mut objects } else { &mut others }) +=
                    usize::from(!record.bytes.is_empty());
                for (name, value) in recalled_folders(&record) {
                    folders.entry(&name).see_text(value.as_deref().unwrap_or_default());
                }
            }
            Ok(count)
        })?;
        let mut fields = members.fields().to_vec();
        let is_new = |name: &str| !fields.iter().any(|it| it.name().eq_ignore_ascii_case(name));
        let folders =
            Vec::from_iter(folders.fields().iter().filter(|it| is_new(it.name())).cloned());
        fields.extend(folders);
        json.columns = Some(Schema::new(fields.clone()).into());
        Ok((objects >= others && !fields.is_empty()).then_some(json))
    }

    /// A source that claims nothing for the job.
    fn open_apart(&self, declared: &Declaration) -> Result<Box<dyn Source>> {
        let (mut apart, mut diagnostics) = (self.apart(), Diagnostics::default());
        let source = apart.source(declared, &mut diagnostics);
        apart.check_inputs().and(diagnostics.finish())?;
        source.ok_or_else(|| Error::Internal("a source was not made".into()))
    }
}

/// The columns of a source that gives all as text, with the types that this has.
fn typed(source: &mut dyn Source) -> Result<SchemaRef> {
    let mut columns = Members::default();
    source.schema().fields().iter().for_each(|field| _ = columns.entry(field.name()));
    sample(source, |chunk| {
        let decoded = chunk.decode()?;
        let (rows, is_sound) = (&decoded.rows, decoded.failures.survivors(decoded.rows.num_rows()));
        for (field, values) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            if *values.data_type() == DataType::Utf8 {
                let (inferred, texts) =
                    (columns.entry(field.name()), values.as_string::<i32>().iter());
                let texts = texts
                    .zip(is_sound.values())
                    .filter_map(|(text, is_sound)| text.filter(|_| is_sound));
                texts.for_each(|text| inferred.see_text(text));
            }
        }
        Ok(rows.num_rows())
    })?;
    Ok(Schema::new(columns.fields()).into())
}

/// Shows `visit` the first chunks of a source. It says how many records each has.
fn sample(
    source: &mut dyn Source,
    mut visit: impl FnMut(&dyn Chunk) -> Result<usize>,
) -> Result<()> {
    let (control, mut records, mut bytes) = (Control::default(), 0, 0);
    source.open(BTreeMap::new(), &Watch { once: true, control: control.clone() })?;
    source.poll()?;
    while records < MAX_RECORDS && bytes < MAX_BYTES {
        if let Some(taken) = source.next_chunk()? {
            (records, bytes) = (records + visit(&*taken.chunk)?, bytes + taken.chunk.size());
            continue;
        }
        match source.poll()? {
            Poll::Ready => {}
            Poll::Idle(wait) => control.sleep(wait.min(MAX_SLEEP)),
            Poll::Ended => break,
        }
    }
    match source.progress()?.refusals.pop().filter(|_| records == 0) {
        Some(refusal) => Err(Diagnostic::new(refusal).into()),
        None => Ok(()),
    }
}
