//! Converts the states of one version of a function to those of another.
//!
//! A record may gain optional fields, at any depth, and those start as NULL. Any other change is
//! for the `migrate` of the version that takes over.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use crate::shape::Shape;
use crate::{CallError, Failure, Function, Instance, State, lists};

/// Which way a change of versions goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To a new version, which must keep all that is stored.
    Forward,
    /// To an earlier version, which may drop the optional fields that it does not know.
    Back,
}

/// The converted states, or the place of the first that `migrate` has failed on, and why.
pub type Converted = Result<ArrayRef, (usize, Failure)>;

/// How states reach another type.
struct Route<'a> {
    /// What the host makes of them.
    reshaped: &'a Shape,
    /// What takes them from there, unless they have arrived.
    migrate: Option<&'a Function>,
}

impl State {
    /// The type that its `migrate` takes, spelled as by [`wit`](Self::wit).
    pub fn migrates_from(&self) -> Option<String> {
        Some(self.companions.migrate.as_ref()?.taken()?.to_string())
    }

    /// Whether states of the type `from` can be [converted](Instance::convert) to this one.
    pub fn can_take(&self, from: &Self, direction: Direction) -> bool {
        self.route(&from.shape, direction).is_some()
    }

    /// `migrate` comes before new fields, since the author may want them to start with a value.
    fn route(&self, from: &Shape, direction: Direction) -> Option<Route<'_>> {
        let direct = || Some(Route { reshaped: &self.shape, migrate: None });
        let migrate = self.companions.migrate.as_ref();
        let migrated = || Some(Route { reshaped: migrate?.taken()?, migrate });
        let first = |fits: &dyn Fn(&Shape) -> bool| {
            [direct(), migrated()].into_iter().flatten().find(|route| fits(route.reshaped))
        };
        first(&|to| to == from)
            .or_else(|| first(&|to| extends(to, from)))
            .or_else(|| first(&|to| direction == Direction::Back && extends(from, to)))
    }
}

impl Instance {
    /// Converts `states` of the type `from` to those of its `function`th function, which must be
    /// [able to take them](State::can_take). NULL is no state, and stays so.
    pub fn convert(
        &mut self,
        function: usize,
        from: &State,
        states: &ArrayRef,
        direction: Direction,
    ) -> Result<Converted, CallError> {
        self.with_call(function, |call| {
            let Function { name, state, .. } = call.function;
            let route = state.as_ref().and_then(|state| state.route(&from.shape, direction));
            let Route { reshaped, migrate } =
                route.filter(|_| *states.data_type() == from.data_type).ok_or_else(|| {
                    CallError::Mismatch(format!("{name} cannot take a state of {}", from.shape))
                })?;
            let states = reshape(states, &from.shape, reshaped)?;
            let Some(migrate) = migrate else { return Ok(Ok(states)) };
            let answers = call.companion(migrate, &states, 1)?;
            Ok(answers.failures.into_iter().next().map_or(Ok(answers.values), Err))
        })
    }
}

/// Whether `wide` is `narrow`, but for more optional fields and their order.
fn extends(wide: &Shape, narrow: &Shape) -> bool {
    match (wide, narrow) {
        (Shape::Option(wide), Shape::Option(narrow)) | (Shape::List(wide), Shape::List(narrow)) => {
            extends(wide, narrow)
        }
        // Keys that lost a field could collide.
        (Shape::Map(wide), Shape::Map(narrow)) => {
            wide.fields().first() == narrow.fields().first() && extends(wide, narrow)
        }
        (Shape::Tuple(wide), Shape::Tuple(narrow)) => {
            wide.len() == narrow.len() && wide.iter().zip(narrow).all(|(a, b)| extends(a, b))
        }
        (Shape::Record { names, fields }, Shape::Record { names: known, fields: known_fields }) => {
            let fits = |(name, field): (&String, &Shape)| match place(known, name) {
                Some(at) => extends(field, &known_fields[at]),
                None => field.is_optional(),
            };
            known.iter().all(|name| names.contains(name)) && names.iter().zip(fields).all(fits)
        }
        _ => wide == narrow,
    }
}

fn place(names: &[String], name: &str) -> Option<usize> {
    names.iter().position(|it| it == name)
}

/// One of `from` and `to` [`extends`] the other.
fn reshape(array: &ArrayRef, from: &Shape, to: &Shape) -> Result<ArrayRef, ArrowError> {
    let (from, to, nulls) = (from.required(), to.required(), array.nulls().cloned());
    match (from, to, to.data_type()) {
        _ if from == to => Ok(array.clone()),
        (Shape::List(from) | Shape::Map(from), Shape::List(to) | Shape::Map(to), data_type) => {
            let (offsets, items) = lists::parts(array);
            let offsets = OffsetBuffer::from_lengths(offsets.lengths());
            let items = match &data_type {
                // An entry's fields have other names in Arrow than in WIT.
                DataType::Map(entry, _) => reshape_fields(&items, from, to, entry.data_type())?,
                _ => reshape(&items, from, to)?,
            };
            lists::assemble(&data_type, offsets, items, nulls)
        }
        (_, _, data_type) => reshape_fields(array, from, to, &data_type),
    }
}

/// The same for records or tuples, as an array of `data_type`.
fn reshape_fields(
    array: &ArrayRef,
    from: &Shape,
    to: &Shape,
    data_type: &DataType,
) -> Result<ArrayRef, ArrowError> {
    let (DataType::Struct(fields), Some(old)) = (data_type, array.as_struct_opt()) else {
        return Err(ArrowError::SchemaError(format!("{from} cannot become {to}")));
    };
    let columns = to.fields().iter().enumerate().map(|(at, field)| {
        let source = match (from, to) {
            (Shape::Record { names: known, .. }, Shape::Record { names, .. }) => {
                place(known, &names[at])
            }
            _ => Some(at),
        };
        match source {
            Some(source) => reshape(old.column(source), &from.fields()[source], field),
            None => Ok(new_null_array(&field.data_type(), old.len())),
        }
    });
    let columns = columns.collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, old.nulls().cloned())?))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use wasmtime::component::Val;

    use super::*;
    use crate::values;

    fn state(wit: &str) -> State {
        State::from_wit(wit).unwrap()
    }

    fn value(shape: &Shape, json: &Value) -> Val {
        match shape {
            _ if json.is_null() => Val::Option(None),
            Shape::Option(present) => Val::Option(Some(value(present, json).into())),
            Shape::List(item) | Shape::Map(item) => {
                Val::List(json.as_array().unwrap().iter().map(|it| value(item, it)).collect())
            }
            Shape::Tuple(only) => Val::Tuple(vec![value(&only[0], json)]),
            Shape::Record { names, fields } => {
                let field = |(name, shape): (&String, _)| (name.clone(), value(shape, &json[name]));
                Val::Record(names.iter().zip(fields).map(field).collect())
            }
            _ => Val::S64(json.as_i64().unwrap()),
        }
    }

    fn array(state: &State, all: &[Value]) -> ArrayRef {
        let all = Vec::from_iter(all.iter().map(|it| value(&state.shape, it)));
        values::to_array(&state.data_type, &mut all.iter().map(Some)).unwrap()
    }

    #[test]
    fn optional_fields_are_gained_at_any_depth_and_dropped_only_on_the_way_back() {
        let of = |inner: &str, more: &str| {
            let entry = format!("record {{ map-key: s64, map-value: {inner} }}");
            state(&format!(
                "record {{ {more}a: list<{inner}>, b: list<{entry}>, c: option<tuple<{inner}>> }}"
            ))
        };
        let old = of("record { n: s64 }", "");
        let new = of("record { m: option<f64>, n: s64 }", "z: option<string>, ");
        let values = [
            json!({"a": [{"n": 9}], "b": [{"map-key": 9, "map-value": {"n": 9}}]}),
            json!({"a": [{"n": 1}], "b": [{"map-key": 2, "map-value": {"n": 3}}], "c": {"n": 4}}),
            json!(null),
        ];
        let [before, after] = [&old, &new].map(|it| array(it, &values).slice(1, 2));
        assert_eq!(&reshape(&before, &old.shape, &new.shape).unwrap(), &after);
        assert_eq!(&reshape(&after, &new.shape, &old.shape).unwrap(), &before);
        assert!(new.can_take(&old, Direction::Forward) && old.can_take(&new, Direction::Back));
        assert!(!old.can_take(&new, Direction::Forward));
    }

    #[test]
    fn any_other_change_needs_migrate_in_both_directions() {
        let old = state("record { n: s64, note: option<string> }");
        for new in [
            "s64",
            "record { n: u64, note: option<string> }",
            "record { n: s64, note: string }",
            "record { n: s64, note: option<string>, more: s64 }",
            "record { n: s64, remark: option<string> }",
            "record { note: option<string> }",
        ] {
            for direction in [Direction::Forward, Direction::Back] {
                assert!(!state(new).can_take(&old, direction), "{new}");
            }
        }
    }
}
