//! Which column of the table takes each of the query's, and in what type that is sent.

use arrow::datatypes::{DataType, Field, Schema};
use postgres::Transaction;
use postgres::types::{Kind, Type};
use wasmhost_core::output::is_added;
use wasmhost_core::{Diagnostic, types};

use super::Mode;
use crate::postgres::catalog::{Column, Relation, equal_of};
use crate::postgres::database::Fault;
use crate::postgres::names::{TableName, quoted};

pub struct Layout<'a> {
    pub table: &'a TableName,
    pub mode: &'a Mode,
    /// For each of the query's own columns.
    pub targets: Vec<Target<'a>>,
    /// Whether the table takes the rows just as they are sent.
    pub takes_copy: bool,
}

pub struct Target<'a> {
    pub column: &'a Column,
    /// What the values are converted to first. A nested value becomes a STRING as JSON.
    pub sent: DataType,
}

impl<'a> Layout<'a> {
    /// Refuses a table that cannot take rows of `schema`.
    pub fn new(
        table: &'a TableName,
        relation: &'a Relation,
        schema: &Schema,
        mode: &'a Mode,
    ) -> Result<Self, Diagnostic> {
        let own = schema.fields().iter().filter(|field| !is_added(field));
        let targets =
            own.map(|field| Target::new(table, relation, field)).collect::<Result<Vec<_>, _>>()?;
        let is_given = |column: &Column| targets.iter().any(|it| it.column.name == column.name);
        if let Some(Column { name, .. }) =
            relation.columns.iter().find(|it| it.is_required && !is_given(it))
        {
            return Err(Diagnostic::new(format!(
                "the query lacks `{name}`, which is NOT NULL in {table} and has no default"
            )));
        }
        if *mode == Mode::Replace && relation.is_referenced {
            let problem =
                format!("a foreign key refers to {table}, so its rows cannot be replaced");
            return Err(
                Diagnostic::new(problem).help("give the sink a `PRIMARY KEY (…)` to upsert")
            );
        }
        let takes_copy = relation.takes_copy && targets.iter().all(Target::is_as_stored);
        Ok(Self { table, mode, targets, takes_copy })
    }

    /// Refuses a table on which an upsert cannot find a key.
    pub fn check_key(&self, transaction: &mut Transaction) -> Result<(), Fault> {
        let Mode::Upsert(key) = self.mode else { return Ok(()) };
        let names = Vec::from_iter(key.iter().map(|at| &self.targets[*at].column.name));
        let is_ours = |index: &Vec<String>| {
            index.len() == names.len() && index.iter().all(|it| names.contains(&it))
        };
        if key.is_empty() || Relation::unique_keys(transaction, self.table)?.iter().any(is_ours) {
            return Ok(());
        }
        let (table, columns) =
            (self.table, Vec::from_iter(names.iter().map(|it| quoted(it))).join(", "));
        let diagnostic = Diagnostic::new(format!(
            "{table} has no primary key or unique index on just ({columns})"
        ));
        Err(diagnostic.help(format!("run CREATE UNIQUE INDEX ON {table} ({columns})")).into())
    }
}

impl<'a> Target<'a> {
    fn new(table: &TableName, relation: &'a Relation, field: &Field) -> Result<Self, Diagnostic> {
        let (name, of) = (field.name(), field.data_type());
        let column = relation.column(name).ok_or_else(|| {
            let names = relation.columns.iter().map(|it| it.name.as_str());
            Diagnostic::new(format!("{table} has no column `{name}`")).suggest(name, names)
        })?;
        if column.is_generated {
            return Err(Diagnostic::new(format!("`{name}` is generated in {table}"))
                .help("leave it out of the query"));
        }
        let sent = sent(of, column.of.as_ref(), column.digits()).ok_or_else(|| {
            let (of, declared) = (types::name(of), &column.declared);
            let diagnostic =
                Diagnostic::new(format!("`{name}` is {of}, and is {declared} in {table}"));
            diagnostic.help(format!("CAST it to {}", types::name(&column.sql_type())))
        })?;
        Ok(Self { column, sent })
    }

    /// The name of the type in which it is sent.
    pub fn sent_name(&self) -> String {
        equal_of(&self.sent).map_or_else(String::new, |it| it.name().into())
    }

    fn is_as_stored(&self) -> bool {
        let Column { of, is_enum, .. } = self.column;
        let is_text = *is_enum || of.as_ref().is_some_and(|of| is_text(of) || *of == Type::JSON);
        equal_of(&self.sent) == *of || self.sent == DataType::Utf8 && is_text
    }
}

fn is_text(of: &Type) -> bool {
    [Type::TEXT, Type::VARCHAR, Type::BPCHAR].contains(of)
}

/// The type in which values are sent to a column of the type `to`. `None` if it would round them. The
/// server parses text, and refuses a number that is out of range.
fn sent(of: &DataType, to: Option<&Type>, digits: Option<(i32, i32)>) -> Option<DataType> {
    use DataType::{Decimal128, Float32, Float64, Int8, Int16, Int32, Int64, List, Null, Utf8};
    let Some(to) = to.filter(|_| !matches!(of, Null | Utf8)) else {
        return (!of.is_nested()).then_some(Utf8);
    };
    let scale = if let Decimal128(_, scale) = of {
        Some(i32::from(*scale))
    } else {
        of.is_integer().then_some(0)
    };
    match (of, to) {
        (_, &Type::JSON | &Type::JSONB) if of.is_nested() => Some(Utf8),
        (_, to) if is_text(to) => Some(Utf8),
        (List(item), _)
            if let Kind::Array(to) = to.kind()
                && !item.data_type().is_nested() =>
        {
            sent(item.data_type(), Some(to), digits).map(|item| types::array(&item))
        }
        (Int8 | Int16, &Type::INT2) => Some(Int16),
        (Int8 | Int16 | Int32, &Type::INT4) => Some(Int32),
        (Int8 | Int16 | Int32 | Int64, &Type::INT2 | &Type::INT4 | &Type::INT8) => Some(Int64),
        (Decimal128(_, 0), &Type::INT2 | &Type::INT4 | &Type::INT8) => Some(of.clone()),
        (_, &Type::NUMERIC) => {
            let scale = scale.filter(|scale| digits.is_none_or(|(_, theirs)| *scale <= theirs))?;
            Some(Decimal128(38, scale as i8))
        }
        (Int8 | Int16 | Int32 | Float32 | Decimal128(..=15, _), &Type::FLOAT8) => Some(Float64),
        (_, &Type::TIMESTAMPTZ) if types::is_time(of) => Some(types::timestamp()),
        (_, &Type::TIMESTAMP) if types::is_time(of) => Some(types::TIMESTAMP_NTZ),
        _ => (equal_of(of).as_ref() == Some(to)).then(|| of.clone()),
    }
}

/// The statement that creates a table for rows of `schema`.
pub fn creation(table: &TableName, schema: &Schema, mode: &Mode) -> String {
    let column = |field: &Field| {
        let name = |of: &DataType| match of {
            DataType::Decimal128(precision, scale) => {
                Some(format!("numeric({precision}, {scale})"))
            }
            _ => equal_of(of).filter(|_| !of.is_nested()).map(|it| it.name().into()),
        };
        let of = match field.data_type() {
            DataType::List(item) => name(item.data_type()).map(|item| item + "[]"),
            other => name(other),
        };
        format!("{} {}", quoted(field.name()), of.as_deref().unwrap_or("jsonb"))
    };
    let mut parts =
        Vec::from_iter(schema.fields().iter().filter(|it| !is_added(it)).map(|it| column(it)));
    if let Mode::Upsert(key) = mode
        && !key.is_empty()
    {
        let names = Vec::from_iter(key.iter().map(|at| quoted(schema.field(*at).name())));
        parts.push(format!("PRIMARY KEY ({})", names.join(", ")));
    }
    format!("CREATE TABLE {table} ({})", parts.join(", "))
}
