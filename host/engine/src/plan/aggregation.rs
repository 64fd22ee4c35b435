//! An aggregate under construction: the keys and the totals that a SELECT has asked for.
//!
//! They are kept in the order of their meanings, so the order of SELECT may change between runs.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::Field;

use super::bind::explained;
use super::flow::{Flow, Origin, Slots, Term};
use super::query::Planner;
use super::{Input, Planned};
use crate::Mistake;
use crate::expr::{Expr, Node, PluginFunction};
use crate::operators::aggregate::{Aggregate, DistinctValues, group_key};
use crate::operators::frame::Slot;
use crate::operators::stateful::Stateful;
use crate::operators::totals::Total;
use crate::spark::compare::{canonical, packed};
use crate::spark::{self, Keeper, types};

pub struct Aggregation {
    slots: Slots,
    /// What is to be computed before the aggregate.
    ahead: Vec<(Slot, Expr)>,
    keys: BTreeMap<String, Kept>,
    /// By meaning and type. Each has the meaning of its distinct values, if it takes only those.
    totals: BTreeMap<(String, String), (Kept, Total, Option<String>)>,
    distinct: BTreeMap<String, Expr>,
    /// Plugins' aggregates, with their arguments and the slots of their states.
    folds: BTreeMap<String, (Stateful, Vec<Expr>, Slot)>,
    /// How many calls of aggregates there have been.
    pub calls: usize,
}

/// What rows bring in, and where groups have it.
struct Kept {
    input: Expr,
    slot: Slot,
}

impl Kept {
    fn read(&self) -> Expr {
        Expr::column(self.slot, self.input.data_type.clone())
    }
}

/// A call of an aggregate, with what stands around its arguments.
pub struct Call<'a> {
    aggregation: &'a mut Aggregation,
    pub arguments: Vec<Term>,
    filter: Option<Term>,
    is_distinct: bool,
}

impl Aggregation {
    pub fn new(slots: &Slots) -> Self {
        let (ahead, keys, totals, distinct, folds, calls) = Default::default();
        Self { slots: slots.clone(), ahead, keys, totals, distinct, folds, calls }
    }

    pub fn is_needed(&self) -> bool {
        self.calls > 0 || !self.keys.is_empty()
    }

    /// Gives the key as groups have it.
    pub fn add_key(&mut self, Term { expr, meaning }: Term) -> Planned<Term> {
        let input = explained("GROUP BY", vec![expr], |mut one| canonical(one.remove(0)))?;
        let kept =
            self.keys.entry(meaning.clone()).or_insert(Kept { input, slot: self.slots.next() });
        Ok(Term { expr: kept.read(), meaning })
    }

    /// The key that means this, as groups have it.
    pub fn key(&self, meaning: &str) -> Option<Expr> {
        self.keys.get(meaning).map(Kept::read)
    }

    /// The slots that groups fill, in order.
    pub fn filled(&self) -> Vec<Slot> {
        let kept = self.keys.values().chain(self.totals.values().map(|(kept, ..)| kept));
        kept.map(|kept| kept.slot).chain(self.folds.values().map(|(.., slot)| *slot)).collect()
    }

    /// The arguments are computed once, and only for the rows that pass the filter.
    pub fn call(
        &mut self,
        arguments: Vec<Term>,
        filter: Option<Term>,
        is_distinct: bool,
    ) -> Call<'_> {
        self.calls += 1;
        let filter = filter.map(|it| Term { expr: self.once(it.expr), ..it });
        let argument = |Term { expr, meaning }| match expr.as_constant() {
            Some(_) => Term { expr, meaning },
            None => Term { expr: self.once(only_if(filter.as_ref(), expr)), meaning },
        };
        let arguments = arguments.into_iter().map(argument).collect();
        Call { aggregation: self, arguments, filter, is_distinct }
    }

    fn once(&mut self, expr: Expr) -> Expr {
        let (slot, column) = self.slots.reserve(&expr.data_type);
        self.ahead.push((slot, expr));
        column
    }

    /// Ends `before` in this aggregate, and gives the flow of its groups.
    pub fn finish(self, mut before: Flow, planner: &mut Planner) -> Planned {
        match before.origin() {
            Origin::Source(_) => {}
            Origin::Table(_) => return Err(Mistake::unsupported("an aggregate over a table")),
            Origin::Groups(_) => {
                return Err(Mistake::unsupported("an aggregate over an aggregate"));
            }
        }
        let number = planner.aggregates.len();
        let mut after = Flow::new(Origin::Groups(number), self.filled(), &self.slots);
        after.group_key = Some(group_key(self.keys.values().map(Kept::read).collect()));

        let field =
            |meaning: &String, kept: &Kept| Field::new(meaning, kept.input.data_type.clone(), true);
        let keys = self.keys.iter().map(|(meaning, kept)| field(meaning, kept)).collect();
        let totals = self
            .totals
            .iter()
            .map(|((meaning, _), (kept, total, _))| (field(meaning, kept), total.clone()));
        let distinct = self.distinct.keys().map(|meaning| {
            let takers = self
                .totals
                .values()
                .enumerate()
                .filter(|(_, (.., of))| of.as_ref() == Some(meaning));
            DistinctValues {
                meaning: planner.stores.claim(meaning.clone()),
                totals: takers.map(|(at, _)| at).collect(),
            }
        });
        let (totals, distinct) = (totals.collect(), distinct.collect());

        let kept = self.keys.into_values().chain(self.totals.into_values().map(|(kept, ..)| kept));
        let mut fed: Vec<Expr> =
            kept.map(|kept| kept.input).chain(self.distinct.into_values()).collect();
        let folds = self.folds.into_values().map(|(fold, arguments, _)| {
            fed.extend(arguments);
            Stateful { meaning: planner.stores.claim(fold.meaning), ..fold }
        });
        let aggregate = Aggregate::new(keys, totals, distinct, folds.collect());
        planner.aggregates.push(aggregate);

        self.ahead.into_iter().for_each(|(slot, expr)| before.postpone(slot, expr));
        let input = |(origin, pipeline)| Input { origin, pipeline, aggregate: Some(number) };
        planner.inputs.extend(before.finish_with(fed).into_iter().map(input));
        Ok(after)
    }
}

/// `value`, but NULL in the rows that do not pass `filter`.
fn only_if(filter: Option<&Term>, value: Expr) -> Expr {
    let Some(filter) = filter else { return value };
    let data_type = value.data_type.clone();
    Expr {
        node: Node::Case,
        inputs: vec![filter.expr.clone(), value, Expr::null(&data_type)],
        data_type,
    }
}

impl Call<'_> {
    pub fn exprs(&self) -> Vec<Expr> {
        self.arguments.iter().map(|argument| argument.expr.clone()).collect()
    }

    /// What the call would mean if it were one of `name`.
    pub fn meaning(&self, name: &str) -> String {
        let arguments: Vec<_> = self.arguments.iter().map(|it| it.meaning.as_str()).collect();
        let filter =
            self.filter.as_ref().map(|filter| format!(" FILTER (WHERE {})", filter.meaning));
        let distinct = if self.is_distinct { "DISTINCT " } else { "" };
        format!("{name}({distinct}{}){}", arguments.join(", "), filter.unwrap_or_default())
    }

    /// Keeps the state of a plugin's aggregate, which is given `arguments`, and gives its result.
    pub fn fold(&mut self, callee: &PluginFunction, meaning: &str, arguments: Vec<Expr>) -> Expr {
        let arguments = arguments.into_iter().map(|it| only_if(self.filter.as_ref(), it)).collect();
        let Aggregation { folds, slots, .. } = &mut *self.aggregation;
        let fold = Stateful::new(callee.clone(), meaning.into());
        let (fold, _, state) =
            folds.entry(meaning.into()).or_insert((fold, arguments, slots.next()));
        Expr::plugin(callee, vec![Expr::column(*state, fold.state_type.clone())])
    }

    /// Notes the values that DISTINCT tells apart, and gives their meaning.
    fn distinct_values(&mut self) -> spark::Bound<String> {
        let values = spark::structure(self.exprs().into_iter().map(|it| ("", it)))?;
        let meaning = format!(
            "{} as ({})",
            self.meaning("values"),
            types::listed(self.exprs().iter().map(|it| &it.data_type))
        );
        let values = only_if(self.filter.as_ref(), packed(canonical(values)?));
        self.aggregation.distinct.insert(meaning.clone(), values);
        Ok(meaning)
    }
}

impl Keeper for Call<'_> {
    fn keep(&mut self, name: &str, total: Total, input: Expr) -> spark::Bound {
        let distinct = self.is_distinct.then(|| self.distinct_values()).transpose()?;
        let id =
            (Term::new(input.clone(), self.meaning(name)).meaning, types::name(&input.data_type));
        let kept = Kept {
            input: only_if(self.filter.as_ref(), input),
            slot: self.aggregation.slots.next(),
        };
        Ok(self.aggregation.totals.entry(id).or_insert((kept, total, distinct)).0.read())
    }

    fn values_end_at(&mut self, count: usize) {
        self.arguments.truncate(count);
    }
}

/// The first slot that one of `exprs` reads and that is not `available`, nor filled by an earlier one.
pub fn first_missing<'a>(
    exprs: impl Iterator<Item = (Option<Slot>, &'a Expr)>,
    available: Vec<Slot>,
) -> Option<Slot> {
    let mut available = BTreeSet::from_iter(available);
    let mut missing = exprs.map(|(slot, expr)| {
        let mut read = BTreeSet::new();
        expr.reads(&mut read);
        available.extend(slot);
        read.difference(&available).next().copied()
    });
    missing.find_map(|slot| slot)
}
