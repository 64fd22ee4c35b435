//! Sliding windows by panes.
//!
//! A row is in many sliding windows, but in only one pane. If nothing but a key of GROUP BY depends on
//! the window, rows are added up by pane first, and only the totals are repeated for each window.

use std::collections::BTreeSet;

use wasmhost_functions::builtins::Kind;
use wasmhost_functions::expr::{Expr, Form, Slot};
use wasmhost_functions::{last_end, window_length};

use super::Planned;
use super::binder::{builtin_kind, explained};
use super::flow::{Flow, Term};
use super::later::reads;
use crate::plan::Slides;

pub struct Panes {
    /// That of the window.
    pub fingerprint: String,
    slide: i64,
    count: i64,
    /// Where a row has its window.
    item: Slot,
    /// What is to fill the slots of its array of windows, and of the end of its last.
    replacements: Vec<(Slot, Expr)>,
}

impl Panes {
    /// For the call of `window` with these `arguments`, if that slides by a whole part of its length.
    /// `slots` are those of its `windows`, of each of those, and of the end of the last.
    pub fn new(
        fingerprint: &str,
        arguments: &[Term],
        windows: &Expr,
        [array, item, end]: [Slot; 3],
    ) -> Planned<Option<Self>> {
        let length = |at: usize| window_length(arguments.get(at)?.expr.clone());
        let Some((size, slide)) =
            length(1).zip(length(2)).filter(|(size, slide)| size > slide && size % slide == 0)
        else {
            return Ok(None);
        };
        let Some(Kind::Window(window)) = builtin_kind("window") else { return Ok(None) };
        let mut arguments = Vec::from_iter(arguments.iter().map(|it| it.expr.clone()));
        arguments[1] = arguments[2].clone();
        let pane = explained("window", arguments, window)?;
        let pane = pane.meaning(Form::Implicit("pane"), [windows.logical.clone()]);
        let last = last_end(Expr::column(array, pane.data_type.clone()), size - slide);
        let replacements = vec![(array, pane), (end, last)];
        Ok(Some(Self {
            fingerprint: fingerprint.into(),
            slide,
            count: size / slide,
            item,
            replacements,
        }))
    }

    /// Has the rows of `flow` come with their panes for the `key`th key, unless its steps or one of the
    /// `others` need their windows. `ahead` is computed for those.
    pub fn apply<'a>(
        self,
        flow: &mut Flow,
        key: usize,
        ahead: &[(Slot, Expr)],
        others: impl Iterator<Item = &'a Expr>,
    ) -> Option<Slides> {
        let mut of_window = BTreeSet::from([self.item]);
        flow.spread(&mut of_window);
        for (slot, expr) in ahead {
            of_window.extend((!reads([expr]).is_disjoint(&of_window)).then_some(slot));
        }
        if !reads(others).is_disjoint(&of_window) {
            return None;
        }
        self.replacements.into_iter().for_each(|(slot, expr)| flow.recompute(slot, expr));
        Some(Slides { key, slide: self.slide, count: self.count })
    }
}
