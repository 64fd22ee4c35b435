//! Takes one JSON object apart into the text of its values.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;

use arrow::datatypes::Fields;
use foldhash::HashMap;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use wasmhost_core::declaration::UnreadFields;

use crate::columns::places_by;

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
        let mut places = HashMap::default();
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
    pub keys: &'a Keys<'a>,
    pub texts: &'a mut [Vec<Option<&'de str>>],
    pub row: usize,
}

/// Gives whether it has keys, and none of them is wanted.
impl<'de> Visitor<'de> for Object<'_, 'de> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<bool, A::Error> {
        let (mut has_wanted, mut has_other) = (false, false);
        self.keys.expected.set(0);
        while let Some(key) = object.next_key_seed(self.keys)? {
            (has_wanted, has_other) = (has_wanted || key.is_some(), has_other || key.is_none());
            match key {
                // A key in other letters does not displace a value that the field has.
                Some((field, exact)) if exact || self.texts[field][self.row].is_none() => {
                    self.texts[field][self.row] = unless_null(object.next_value()?);
                }
                _ => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(has_other && !has_wanted)
    }
}

/// Finds the field that a key names, and says whether in the same letter case.
pub struct Keys<'a> {
    fields: &'a Fields,
    /// The field after the last one that was found, since keys mostly come in the declared order.
    expected: Cell<usize>,
    /// What was found for each key that has been met.
    known: RefCell<HashMap<String, Found>>,
    /// The fields by their names in lower case.
    places: OnceCell<HashMap<String, Vec<usize>>>,
}

pub type Found = Option<(usize, bool)>;

impl<'a> Keys<'a> {
    pub fn new(fields: &'a Fields) -> Self {
        Self { fields, expected: Cell::new(0), known: RefCell::default(), places: OnceCell::new() }
    }

    /// Notes the keys that it has met and that name no field.
    pub fn report(&self, unread: &UnreadFields) {
        unread.note(
            self.known.borrow().iter().filter(|(_, found)| found.is_none()).map(|(key, _)| key),
        );
    }

    pub fn find(&self, key: &str) -> Found {
        if let Some(found) = self.known.borrow().get(key) {
            return *found;
        }
        let places = self
            .places
            .get_or_init(|| places_by(self.fields.iter().map(|field| field.name().to_lowercase())));
        let found = places.get(&key.to_lowercase()).map(|alike| {
            let exact = alike.iter().find(|place| self.fields[**place].name() == key);
            (*exact.unwrap_or(&alike[0]), exact.is_some())
        });
        self.known.borrow_mut().insert(key.into(), found);
        found
    }
}

impl<'de> DeserializeSeed<'de> for &Keys<'_> {
    type Value = Found;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<Found, D::Error> {
        key.deserialize_str(self)
    }
}

impl Visitor<'_> for &Keys<'_> {
    type Value = Found;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    #[inline]
    fn visit_str<E>(self, key: &str) -> Result<Found, E> {
        let expected = self.expected.get();
        let is_expected = self.fields.get(expected).is_some_and(|field| field.name() == key);
        let found = if is_expected { Some((expected, true)) } else { self.find(key) };
        self.expected.set(found.map_or(expected, |(field, _)| field + 1));
        Ok(found)
    }
}
