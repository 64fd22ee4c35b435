//! The paths of `get_json_object`, with the ways in which Spark gathers what `[*]` finds.

use super::{Json, Wanted};
use crate::per_row::{Compiled, Fallible};

/// Below this all is kept, so that a path of any length nests little.
const MAX_WANTED_DEPTH: usize = 32;

pub struct Path {
    /// `None` if it is malformed. It then finds nothing.
    steps: Option<Vec<Step>>,
    wanted: Wanted,
}

enum Step {
    Key(String),
    Index(usize),
    Each,
}

/// How what is found is to be given.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// A string without its quotes.
    Bare,
    /// As JSON, and with what `[*]` finds in an array even if it is alone.
    Quoted,
    /// An array as its items.
    Flat,
}

impl Compiled for Path {
    fn compile(path: &str) -> Fallible<Self> {
        let steps = path.strip_prefix('$').and_then(steps);
        let keys = steps.iter().flatten().take(MAX_WANTED_DEPTH).map_while(|step| match step {
            Step::Key(key) => Some(key.clone()),
            _ => None,
        });
        let within = |inner, key| Wanted::Members(vec![(key, inner)]);
        Ok(Self { wanted: Vec::from_iter(keys).into_iter().rfold(Wanted::All, within), steps })
    }
}

fn steps(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = if let Some(named) = rest.strip_prefix('.') {
            let (key, after) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
            (Step::Key(Some(key).filter(|key| !["", "*"].contains(key))?.into()), after)
        } else if let Some(named) = rest.strip_prefix("['") {
            named.split_once("']").map(|(key, after)| (Step::Key(key.into()), after))?
        } else {
            match rest.strip_prefix('[')?.split_once(']')? {
                ("*", after) => (Step::Each, after),
                (index, after) => (Step::Index(index.parse().ok()?), after),
            }
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

impl Path {
    /// What it leads to in the document `text`.
    pub fn find(&self, text: &str) -> Fallible<Option<String>> {
        let (document, mut found) = (Json::parse(text, &self.wanted)?, Vec::new());
        let both = document.zip(self.steps.as_ref());
        let has_led = both.is_some_and(|(it, steps)| follow(&it, steps, Form::Bare, &mut found));
        let text = || <[_; 1]>::try_from(found).map_or_else(|all| all.join(" "), |[only]| only);
        Ok(has_led.then(text))
    }
}

/// Adds to `out` the text of what `steps` lead to. Says whether they led anywhere.
fn follow(value: &Json, steps: &[Step], form: Form, out: &mut Vec<String>) -> bool {
    let each = |items: &[Json], steps, form, out: &mut Vec<String>| {
        items.iter().filter(|item| follow(item, steps, form, out)).count()
    };
    let in_array = |items, steps, form| {
        let mut found = Vec::new();
        (each(items, steps, form, &mut found), found.join(","))
    };
    match (value, steps) {
        (Json::Array(items), []) if form == Form::Flat => each(items, steps, form, out) > 0,
        (_, []) => {
            out.push(if form == Form::Bare { value.text().into_owned() } else { value.to_json() });
            true
        }
        (Json::Object(members), [Step::Key(key), rest @ ..]) => {
            members.iter().any(|(name, value)| {
                name == key && !matches!(value, Json::Null) && follow(value, rest, form, out)
            })
        }
        (Json::Array(items), [Step::Index(index), rest @ ..]) => {
            let form = if matches!(rest, [Step::Each, ..]) { Form::Quoted } else { form };
            items.get(*index).is_some_and(|item| follow(item, rest, form, out))
        }
        (Json::Array(items), [Step::Each, rest @ ..]) => {
            let ((count, found), always_an_array) = match (rest, form) {
                ([Step::Each, rest @ ..], _) => (in_array(items, rest, Form::Flat), true),
                (_, Form::Flat) => (in_array(items, rest, Form::Flat), false),
                _ => (in_array(items, rest, Form::Quoted), form == Form::Quoted),
            };
            if always_an_array || count > 1 {
                out.push(format!("[{found}]"));
            } else if count == 1 {
                out.push(found);
            }
            count > 0
        }
        _ => false,
    }
}
