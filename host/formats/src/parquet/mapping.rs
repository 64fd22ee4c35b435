//! The files of a table that has a schema of its own, whose names they need not use.

use std::collections::HashMap;

use ::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use arrow::datatypes::{DataType, Field, Fields};
use wasmhost_core::types;

use super::footer::Footer;
use super::stored::{Group, Stored, lower_case};

/// The columns of a table.
#[derive(Clone)]
pub struct ColumnMapping {
    /// As queries know them.
    pub logical: Fields,
    /// The same, with the names and the ids that files give them and their fields.
    pub physical: Fields,
    /// Only the ids count.
    pub is_by_id: bool,
}

impl ColumnMapping {
    /// Says why its columns cannot be read as `declared`, or that it has none of that name.
    pub fn check(&self, declared: &Field) -> Result<bool, String> {
        Ok(group_of(&self.logical).find(declared, "")?.is_some())
    }

    fn identity(&self, field: &Field) -> Option<String> {
        match self.is_by_id {
            true => field.metadata().get(PARQUET_FIELD_ID_META_KEY).cloned(),
            false => Some(lower_case(field.name())),
        }
    }

    /// The fields are those of the file, and the table's physical and logical ones.
    fn rename_group(&self, group: &mut Group, [decoded, physical, logical]: [&Fields; 3]) {
        let places =
            physical.iter().enumerate().filter_map(|(at, it)| Some((self.identity(it)?, at)));
        let places = HashMap::<_, _>::from_iter(places);
        let mut fields = std::mem::take(&mut group.fields);
        for ((name, stored), own) in fields.iter_mut().zip(decoded) {
            // One that the table has dropped gets a name that no column has.
            name.clear();
            if let Some(&at) = self.identity(own).and_then(|it| places.get(&it)) {
                name.push_str(logical[at].name());
                self.rename(stored, [own, &physical[at], &logical[at]].map(|it| it.data_type()));
            }
        }
        *group = Group::new(fields);
    }

    fn rename(&self, stored: &mut Stored, types: [&DataType; 3]) {
        use DataType::{List, Struct};
        match (stored, types) {
            (Stored::Struct(group), [Struct(a), Struct(b), Struct(c)]) => {
                self.rename_group(group, [a, b, c]);
            }
            (Stored::List(item), [List(a), List(b), List(c)]) => {
                self.rename(item, [a, b, c].map(|it| it.data_type()));
            }
            (Stored::Map(pair), _)
                if let [Some(a), Some(b), Some(c)] = types.map(types::map_parts) =>
            {
                self.rename(&mut pair[0], [a.0, b.0, c.0]);
                self.rename(&mut pair[1], [a.1, b.1, c.1]);
            }
            _ => {}
        }
    }
}

fn group_of(fields: &Fields) -> Group {
    Group::new(fields.iter().map(|it| (it.name().clone(), stored_as(it.data_type()))).collect())
}

fn stored_as(of: &DataType) -> Stored {
    match of {
        DataType::Struct(fields) => Stored::Struct(group_of(fields)),
        DataType::List(item) => Stored::List(stored_as(item.data_type()).into()),
        _ if let Some((key, value)) = types::map_parts(of) => {
            Stored::Map([stored_as(key), stored_as(value)].into())
        }
        _ => Stored::Plain(of.clone()),
    }
}

impl Footer {
    /// With the logical names of the table that the file is part of. It may then lack all columns
    /// that are read, since those may be newer than it is.
    pub fn within(mut self, table: &ColumnMapping) -> Self {
        let decoded = self.metadata.schema().fields();
        table.rename_group(&mut self.stored, [decoded, &table.physical, &table.logical]);
        Self { is_of_a_table: true, ..self }
    }
}
