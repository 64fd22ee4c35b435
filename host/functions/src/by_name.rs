//! Matches the fields of a STRUCT with those that a function wants, by their names.

use std::collections::BTreeSet;
use std::mem::discriminant;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_empty_array};
use arrow::datatypes::{DataType, Field, Fields};
use wasmhost_core::lists::Lists;
use wasmhost_core::{Failures, Result, types};

use crate::expr::Expr;
use crate::{Bound, because};

/// How to bring the fields within a value into the order of another type.
#[derive(Debug, PartialEq)]
pub enum Projection {
    /// By position they are where they belong.
    Identity,
    /// Of the items of an ARRAY, or the entries of a MAP.
    Items(Box<Projection>),
    /// For each field that is wanted, its place in the value.
    Fields(Vec<(usize, Projection)>),
}

impl Projection {
    /// Types that do not fit each other at all are left for a cast to refuse.
    pub fn between(from: &DataType, to: &DataType) -> Bound<Self> {
        if from == to || discriminant(from) != discriminant(to) {
            return Ok(Self::Identity);
        }
        if let (DataType::Struct(from), DataType::Struct(to)) = (from, to) {
            return Self::of_fields(from, to);
        }
        let Some((from, to)) = types::item(from).zip(types::item(to)) else {
            return Ok(Self::Identity);
        };
        Ok(match Self::between(&from, &to)? {
            Self::Identity => Self::Identity,
            each => Self::Items(each.into()),
        })
    }

    fn of_fields(from: &Fields, to: &Fields) -> Bound<Self> {
        let mut picks = Vec::new();
        for (place, wanted) in places(from, to)?.into_iter().zip(to) {
            picks.push((place, Self::between(from[place].data_type(), wanted.data_type())?));
        }
        let is_in_place = |(at, (place, inner)): (usize, &(usize, Self))| {
            at == *place && *inner == Self::Identity
        };
        let is_identity = from.len() == to.len() && picks.iter().enumerate().all(is_in_place);
        Ok(if is_identity { Self::Identity } else { Self::Fields(picks) })
    }

    /// `value` with its fields in that order. They keep their names and types.
    pub fn apply(self, value: Expr) -> Bound {
        if self == Self::Identity {
            return Ok(value);
        }
        let sample = self.project(&new_empty_array(&value.data_type), &mut Failures::default());
        let data_type = sample.map_err(|cause| because(cause.to_string()))?.data_type().clone();
        Ok(value.map(data_type, move |values, failures| self.project(values, failures)))
    }

    fn project(&self, values: &ArrayRef, failures: &mut Failures) -> Result<ArrayRef> {
        match self {
            Self::Identity => Ok(values.clone()),
            Self::Items(each) => Lists::of(values)?
                .map(failures, |items, failures| each.project(items, failures))?
                .into_column(values.data_type(), failures),
            Self::Fields(picks) => {
                let structs = values.as_struct();
                let (mut fields, mut columns) = (Vec::new(), Vec::new());
                for (place, inner) in picks {
                    let column = inner.project(structs.column(*place), failures)?;
                    let name = structs.fields()[*place].name();
                    fields.push(Field::new(name, column.data_type().clone(), true));
                    columns.push(column);
                }
                let nulls = structs.nulls().cloned();
                Ok(Arc::new(StructArray::try_new(fields.into(), columns, nulls)?))
            }
        }
    }
}

/// For each field of `to`, the place of the field of `from` that is to fill it.
fn places(from: &Fields, to: &Fields) -> Bound<Vec<usize>> {
    let given = types::name(&DataType::Struct(from.clone()));
    let [from, to] = [from, to].map(|fields| Vec::from_iter(fields.iter().map(|it| Key::of(it))));
    let found = Vec::from_iter(to.iter().map(|wanted| namesakes(wanted, &from, &to)));
    let Some(missing) = found.iter().position(Vec::is_empty).map(|at| to[at].name) else {
        let mut taken = BTreeSet::new();
        let only = |(places, wanted): (&Vec<usize>, &Key)| match places[..] {
            [place] if taken.insert(place) => Ok(place),
            _ => Err(because(format!("it is unclear which field of {given} is `{}`", wanted.name))),
        };
        return found.iter().zip(&to).map(only).collect();
    };
    if from.len() != to.len() {
        return Err(because(format!(
            "{given} has no field `{missing}`, and not the {} fields to be taken by position",
            to.len()
        )));
    }
    match found.iter().enumerate().find(|(at, places)| !places.is_empty() && !places.contains(at)) {
        Some((_, places)) => Err(because(format!(
            "{given} has no field `{missing}`, and by position its `{}` would be taken for `{}`",
            from[places[0]].name, to[places[0]].name
        ))),
        None => Ok((0..to.len()).collect()),
    }
}

/// The places in `from` of the fields that are called as `wanted` is, in the closest spelling.
fn namesakes(wanted: &Key, from: &[Key], to: &[Key]) -> Vec<usize> {
    let those =
        |test: &dyn Fn(&Key) -> bool| Vec::from_iter((0..from.len()).filter(|at| test(&from[*at])));
    let exact = those(&|it| it.lower == wanted.lower);
    if !exact.is_empty() {
        return exact;
    }
    those(&|it| it.bare == wanted.bare && to.iter().all(|other| other.lower != it.lower))
}

/// A field's name, and the forms in which it is compared.
struct Key<'a> {
    name: &'a str,
    lower: String,
    /// Without underscores too, so that `userId` is `user_id`.
    bare: String,
}

impl<'a> Key<'a> {
    fn of(field: &'a Field) -> Self {
        let lower = field.name().to_lowercase();
        Self { name: field.name(), bare: lower.replace('_', ""), lower }
    }
}
