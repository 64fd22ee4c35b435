//! Takes one JSON object apart into the text of its values.

use std::collections::HashMap;
use std::fmt;

use arrow::datatypes::Fields;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::format::same_name;

const EXPECTED: &str = "a JSON object";

pub fn unless_null(value: &RawValue) -> Option<&str> {
    Some(value.get()).filter(|text| *text != "null")
}

/// Every member of an object, in order. A key that is repeated has its last value.
#[derive(Default)]
pub struct Entries<'de>(pub Vec<(String, Option<&'de str>)>);

impl<'de: 'a, 'a> Deserialize<'de> for Entries<'a> {
    fn deserialize<D: Deserializer<'de>>(object: D) -> Result<Self, D::Error> {
        object.deserialize_map(Entries::default())
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        let mut places = HashMap::new();
        while let Some((key, value)) = object.next_entry::<String, &RawValue>()? {
            let place = *places.entry(key.clone()).or_insert(self.0.len());
            match self.0.get_mut(place) {
                Some((_, earlier)) => *earlier = unless_null(value),
                None => self.0.push((key, unless_null(value))),
            }
        }
        Ok(self)
    }
}

/// Notes the text of each wanted field of one object.
pub struct Object<'a, 'de> {
    pub fields: &'a Fields,
    pub texts: &'a mut [Vec<Option<&'de str>>],
    pub row: usize,
}

impl<'de> Visitor<'de> for Object<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key_seed(Key(self.fields))? {
            match key {
                // A key in other letters does not displace a value that the field has.
                Some((field, exact)) if exact || self.texts[field][self.row].is_none() => {
                    self.texts[field][self.row] = unless_null(object.next_value()?);
                }
                _ => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// Finds the field that a key names, and says whether in the same letter case.
struct Key<'a>(&'a Fields);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = Option<(usize, bool)>;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<Self::Value, D::Error> {
        key.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = Option<(usize, bool)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        let exact = self.0.iter().position(|field| field.name() == key);
        let any_case = || self.0.iter().position(|field| same_name(field.name(), key));
        Ok(exact.or_else(any_case).map(|field| (field, exact.is_some())))
    }
}
