//! A document that has been checked once, and can then be asked for any number of values.

use wasmhost_sdk::Parse;

use crate::scan::{self, Error};
use crate::value::{Child, Kind, Value};

/// Any more are found by scanning again, so that memory does not grow with a document.
const MOST_CHILDREN: usize = 1024;

/// Well-formed JSON.
pub struct Document<'a> {
    pub(crate) json: &'a str,
    pub(crate) kind: Kind,
    /// The first that the scanner has shown.
    children: Vec<Child>,
}

impl<'a> Parse<'a> for Document<'a> {
    type Error = Error;

    #[inline(always)]
    fn parse(json: &'a str, spare: Option<Self>) -> Result<Self, Error> {
        let mut children = spare.map(|spare| spare.children).unwrap_or_default();
        let kind = index(json, &mut children)?;
        Ok(Self { json, kind, children })
    }
}

/// By itself, since a larger function would keep its variables in memory and not in registers.
#[inline(never)]
fn index(json: &str, children: &mut Vec<Child>) -> Result<Kind, Error> {
    children.clear();
    scan::document(json, &mut |child| {
        if children.len() < MOST_CHILDREN {
            children.push(child);
        }
    })
}

/// An object or an array, or else something that has no children.
#[derive(Clone, Copy)]
pub struct Container<'a, 'index> {
    /// What the positions of its children count in.
    pub json: &'a str,
    /// Of its children.
    depth: usize,
    /// All that is within it. `None` if it is the whole of `json`, and must be scanned again.
    within: Option<&'index [Child]>,
}

impl<'a> Document<'a> {
    #[inline(always)]
    pub(crate) fn root(&self) -> Container<'a, '_> {
        let within = (self.children.len() < MOST_CHILDREN).then_some(&*self.children);
        Container { json: self.json, depth: 1, within }
    }
}

impl<'a, 'index> Container<'a, 'index> {
    /// Shows `visit` each child, and all that is within that.
    #[inline(always)]
    pub fn each_child(self, mut visit: impl FnMut(Child, &'index [Child])) -> Result<(), Error> {
        let Some(within) = self.within else { return each_by_scanning(self.json, &mut visit) };
        let mut first = 0;
        for (place, child) in within.iter().enumerate() {
            if child.depth == self.depth {
                visit(*child, &within[first..place]);
                first = place + 1;
            }
        }
        Ok(())
    }

    /// One of its children, which is an object or an array.
    #[inline(always)]
    pub fn enter(self, child: Value, within: &'index [Child]) -> Self {
        match self.within {
            Some(_) => Self { json: self.json, depth: self.depth + 1, within: Some(within) },
            None => Self { json: child.written(self.json), ..self },
        }
    }

    /// The last member that has this key, if it has one and that is known without scanning again.
    #[inline(always)]
    pub fn member(self, key: &str) -> Option<Value> {
        for child in self.within?.iter().rev() {
            if child.depth == self.depth && child.key.is(self.json, key) {
                return Some(child.value);
            }
        }
        None
    }
}

#[inline(never)]
fn each_by_scanning<'a>(
    json: &str,
    visit: &mut dyn FnMut(Child, &'a [Child]),
) -> Result<(), Error> {
    let outermost = &mut |child: Child| {
        if child.depth == 1 {
            visit(child, &[]);
        }
    };
    scan::document(json, outermost).map(drop)
}
