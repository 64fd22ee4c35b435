//! Reads a type as a checkpoint spells it, for when the version that stored it is not at hand.

use crate::State;
use crate::shape::Shape;

/// Deeper than any type of WIT.
const MAX_DEPTH: usize = 128;

const PLAIN: [Shape; 16] = [
    Shape::Bool,
    Shape::S8,
    Shape::U8,
    Shape::S16,
    Shape::U16,
    Shape::S32,
    Shape::U32,
    Shape::S64,
    Shape::U64,
    Shape::F32,
    Shape::F64,
    Shape::Char,
    Shape::String,
    Shape::Date,
    Shape::Timestamp,
    Shape::Decimal,
];

impl State {
    /// The reverse of [`wit`](Self::wit). It serves only as a type to convert from.
    pub fn from_wit(wit: &str) -> Option<Self> {
        let mut rest = Rest(wit);
        let shape = rest.shape(0)?;
        rest.0.is_empty().then(|| Self::new(shape, false))
    }
}

/// What is left to read.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn shape(&mut self, depth: usize) -> Option<Shape> {
        let part = |rest: &mut Self| if depth < MAX_DEPTH { rest.shape(depth + 1) } else { None };
        Some(if self.skip("list<") {
            Shape::list(self.items(">", part)?.pop()?)
        } else if self.skip("option<") {
            Shape::Option(Box::new(self.items(">", part)?.pop()?))
        } else if self.skip("tuple<") {
            Shape::Tuple(self.items(">", part)?)
        } else if self.skip("enum { ") {
            Shape::Enum(self.items(" }", |rest| Some(rest.until(&[", ", " }"]).to_owned()))?)
        } else if self.skip("record { ") {
            let fields = self.items(" }", |rest| {
                let name = rest.until(&[": "]).to_owned();
                rest.skip(": ").then_some(name).zip(part(rest))
            });
            let (names, fields) = fields?.into_iter().unzip();
            Shape::Record { names, fields }
        } else {
            PLAIN.into_iter().find(|shape| self.skip(&shape.to_string()))?
        })
    }

    /// One or more, with commas between them, and then `end`.
    fn items<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.skip(", ") {
            items.push(item(self)?);
        }
        self.skip(end).then_some(items)
    }

    fn skip(&mut self, text: &str) -> bool {
        self.0.strip_prefix(text).map(|rest| self.0 = rest).is_some()
    }

    /// The text before the first of `ends`.
    fn until(&mut self, ends: &[&str]) -> &'a str {
        let length = ends.iter().filter_map(|end| self.0.find(end)).min();
        let (text, rest) = self.0.split_at(length.unwrap_or(self.0.len()));
        self.0 = rest;
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_as_it_was_spelled() {
        let plain = PLAIN.map(|shape| shape.to_string()).join(", ");
        let wit = format!(
            "record {{ all-plain: tuple<{plain}>, list: list<option<list<u8>>>, \
             mood: enum {{ good, not so good }} }}"
        );
        assert_eq!(State::from_wit(&wit).unwrap().wit(), wit);
        for cut in 0..wit.len() {
            assert!(State::from_wit(&wit[..cut]).is_none());
        }
        assert!(State::from_wit(&"list<".repeat(100_000)).is_none());
    }
}
