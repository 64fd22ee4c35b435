//! Rejects the rows that a table does not allow, and makes parts of the others.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::is_not_null;
use arrow::datatypes::{DataType, Field, Schema};
use delta_kernel::snapshot::Snapshot;
use wasmhost_core::connector::Encoder;
use wasmhost_core::output::is_added;
use wasmhost_core::{Error, Failures, Result};

use super::fit::{Wanted, max_length};
use super::layout::Layout;
use crate::delta::columns::Columns;
use crate::rolling::FilePart;
use crate::store::Store;
use crate::upserts;

/// The last column of a file of changes: whether the row is a delete. No table has such a name.
pub const IS_DELETE: &str = "(is delete)";

/// It learns of its table once that has been created or extended, before the first batch.
#[derive(Default)]
pub struct DeltaEncoder(OnceLock<Table>);

struct Table {
    layout: Layout,
    /// For each column.
    rules: Vec<Rule>,
    /// The physical names of the key's columns.
    key: Option<Vec<String>>,
}

struct Rule {
    is_nullable: bool,
    max_length: Option<usize>,
}

impl DeltaEncoder {
    /// The table must fit what is `wanted`, so that it has no column of a type that SQL lacks.
    pub fn set_table(&self, snapshot: &Snapshot, store: &Store, wanted: &Wanted) {
        self.0.get_or_init(|| {
            let (columns, schema) = (Columns::of(snapshot), snapshot.schema());
            let rules = schema.fields().map(|column| Rule {
                is_nullable: column.is_nullable(),
                max_length: max_length(column).unwrap_or(None),
            });
            let name = |at: &usize| columns.physical_name(wanted.columns[*at].name()).cloned();
            let key = wanted.key.as_ref().map(|key| key.iter().filter_map(name).collect());
            Table { layout: Layout::new(columns, store), rules: rules.collect(), key }
        });
    }

    fn table(&self) -> Result<&Table> {
        self.0.get().ok_or_else(|| Error::Internal("a sink has no table yet".into()))
    }

    pub fn physical_key(&self) -> Result<Option<Vec<String>>> {
        Ok(self.table()?.key.clone())
    }
}

impl Encoder<FilePart> for DeltaEncoder {
    fn encode(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Vec<FilePart>> {
        let (table, fields) = (self.table()?, rows.schema_ref().fields());
        let deletes = match upserts::deletes(rows) {
            Some(kinds) => is_not_null(kinds)?,
            None => BooleanArray::from(vec![false; rows.num_rows()]),
        };
        let own = Vec::from_iter((0..fields.len()).filter(|at| !is_added(&fields[*at])));
        let rows = table.layout.conform(&rows.project(&own)?, failures)?;
        table.enforce_rules(&rows, &deletes, failures);
        // Changes get their folders only after the commit, but then no row can be rejected.
        let routes = table.layout.routes(&rows, failures)?;
        if table.key.is_none() {
            return Ok(vec![FilePart::Rows(table.layout.contents(&rows)?, routes)]);
        }
        let (mut fields, mut columns) =
            (rows.schema_ref().fields().to_vec(), rows.columns().to_vec());
        fields.push(Field::new(IS_DELETE, DataType::Boolean, true).into());
        columns.push(Arc::new(deletes));
        let changes = RecordBatch::try_new(Schema::new(fields).into(), columns)?;
        Ok(vec![FilePart::Rows(changes, Vec::new())])
    }
}

impl Table {
    fn enforce_rules(&self, rows: &RecordBatch, deletes: &BooleanArray, failures: &mut Failures) {
        let names = self.layout.columns.mapping.logical.iter().map(|field| field.name());
        for ((rule, values), name) in self.rules.iter().zip(rows.columns()).zip(names) {
            if !rule.is_nullable && values.null_count() > 0 {
                for row in
                    (0..values.len()).filter(|row| values.is_null(*row) && !deletes.value(*row))
                {
                    failures
                        .push(row, format!("its `{name}` is NULL, and the table says NOT NULL"));
                }
            }
            if let Some((max, texts)) = rule.max_length.zip(values.as_string_opt::<i32>()) {
                let is_long = |text: Option<&str>| text.is_some_and(|it| it.chars().count() > max);
                for (row, _) in texts.iter().enumerate().filter(|(_, text)| is_long(*text)) {
                    failures.push(
                        row,
                        format!("its `{name}` is too long for the table's VARCHAR({max})"),
                    );
                }
            }
        }
    }
}
