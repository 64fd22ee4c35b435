//! A query under construction: the steps so far, and what each slot holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use sha2::{Digest, Sha256};

use crate::Mistake;
use crate::expr::{Expr, Node};
use crate::operators::aggregate::{Aggregate, group_key};
use crate::operators::frame::Slot;
use crate::operators::pipeline::{Operation, Pipeline, Step};

/// Views that build on each other can spell out to any length. A longer meaning is kept as a hash.
const LONGEST_MEANING: usize = 2000;

/// An expression, and what it means in terms of the job's sources and tables.
#[derive(Clone)]
pub struct Term {
    pub expr: Expr,
    pub meaning: String,
}

/// Where the rows of a flow come from.
pub enum Origin {
    Source(usize),
    Table(usize),
    /// The groups of an aggregate, which `pipeline` feeds from a source.
    Groups {
        source: usize,
        pipeline: Box<Pipeline>,
        aggregate: Box<Aggregate>,
    },
}

/// The source that a query reads, its steps from there, and any aggregate with the steps after it.
pub type Finished = (usize, Pipeline, Option<(Aggregate, Pipeline)>);

pub struct Flow {
    pub origin: Origin,
    /// The slots that the origin fills.
    pub input: Vec<Slot>,
    /// The slots of the columns that the logical plan has at this point.
    pub columns: Vec<Slot>,
    pub slots: Slots,
    operations: Vec<Operation>,
}

/// What each slot holds, and how to compute those that no step has needed yet.
///
/// Computing late lets a filter drop rows first, so that a column which only makes sense for the
/// rows that pass, and would fail on the others, works as it does in Spark.
#[derive(Default)]
pub struct Slots {
    terms: Vec<Term>,
    postponed: Vec<(Slot, Expr)>,
}

impl Slots {
    /// A slot that the origin or a step will fill. Equal meanings must be equal values, so a second
    /// explosion of one array, or a second join to one table, is numbered.
    pub fn reserve(&mut self, data_type: &DataType, meaning: &str) -> Slot {
        let is_free = |name: &String| self.terms.iter().all(|term| term.meaning != *name);
        let numbered = (2..).map(|number| shortened(format!("{meaning} #{number}")));
        let distinct = [shortened(meaning.into())].into_iter().chain(numbered).find(is_free);
        self.push(data_type, distinct.unwrap_or_default())
    }

    fn push(&mut self, data_type: &DataType, meaning: String) -> Slot {
        let slot = self.terms.len();
        self.terms.push(Term { expr: Expr::column(slot, data_type.clone()), meaning });
        slot
    }

    /// A slot that holds the value of `term`.
    pub fn define(&mut self, term: Term) -> Slot {
        if let Node::Column(slot) = term.expr.node
            && self.terms[slot].meaning == term.meaning
        {
            return slot;
        }
        let slot = self.push(&term.expr.data_type, shortened(term.meaning));
        self.postponed.push((slot, term.expr));
        slot
    }

    /// The term that reads a slot.
    pub fn read(&self, slot: Slot) -> Term {
        self.terms[slot].clone()
    }
}

fn shortened(meaning: String) -> String {
    if meaning.len() > LONGEST_MEANING {
        format!("sha256:{:x}", Sha256::digest(&meaning))
    } else {
        meaning
    }
}

impl Flow {
    pub fn new(origin: Origin, slots: Slots, input: Vec<Slot>) -> Self {
        Self { origin, columns: input.clone(), input, slots, operations: Vec::new() }
    }

    /// All rows of a source or a table.
    pub fn scan(origin: Origin, name: &str, schema: &Schema) -> Self {
        let mut slots = Slots::default();
        let reserve = |field: &Arc<Field>| {
            slots.reserve(field.data_type(), &format!("{name}.{}", field.name().to_lowercase()))
        };
        let input = schema.fields().iter().map(reserve).collect();
        Self::new(origin, slots, input)
    }

    /// Filters as early as it can, as Spark does: ahead of all that the condition does not need,
    /// but never ahead of an earlier filter, which may be its guard, or of a scan.
    pub fn filter(&mut self, condition: Expr) {
        let (mut needed, mut ahead, mut behind) = (BTreeSet::new(), Vec::new(), Vec::new());
        condition.reads(&mut needed);
        ahead.push(Operation::Filter(condition));
        for (slot, expr) in std::mem::take(&mut self.slots.postponed).into_iter().rev() {
            if needed.contains(&slot) {
                expr.reads(&mut needed);
                ahead.push(Operation::Compute(slot, expr));
            } else {
                self.slots.postponed.insert(0, (slot, expr));
            }
        }
        while let Some(operation) = self.operations.pop_if(|operation| match operation {
            Operation::Compute(..) => true,
            Operation::Filter(_) | Operation::Scan(_) => false,
            Operation::Explode { item, .. } => !needed.contains(item),
            Operation::Join(join) => !join.columns.iter().any(|slot| needed.contains(slot)),
        }) {
            match &operation {
                Operation::Compute(slot, expr) if needed.contains(slot) => {
                    expr.reads(&mut needed);
                    ahead.push(operation);
                }
                _ => behind.push(operation),
            }
        }
        self.operations.extend(behind.into_iter().chain(ahead).rev());
    }

    /// Adds a step that may repeat rows or change a state. All else is computed first, so that it is
    /// computed once, and fails before that.
    pub fn multiply(&mut self, operation: Operation) {
        self.compute_postponed();
        self.operations.push(operation);
    }

    fn compute_postponed(&mut self) {
        let due = self.slots.postponed.drain(..);
        self.operations.extend(due.map(|(slot, expr)| Operation::Compute(slot, expr)));
    }

    /// Adds a column that tells each row's group, if it has groups.
    pub fn add_group_key(&mut self) -> bool {
        let Origin::Groups { aggregate, .. } = &self.origin else { return false };
        let keys =
            self.input[..aggregate.keys.len()].iter().map(|slot| self.slots.read(*slot).expr);
        let expr = group_key(keys.collect());
        self.columns.push(self.slots.define(Term { expr, meaning: String::new() }));
        true
    }

    /// Its columns, under these names.
    pub fn schema(&self, names: &[String]) -> SchemaRef {
        let types = self.columns.iter().map(|slot| self.slots.read(*slot).expr.data_type);
        let fields = names.iter().zip(types).map(|(name, of)| Field::new(name, of, true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// The steps that its columns need, and no others.
    pub fn finish(mut self, names: &[String]) -> (Origin, Pipeline) {
        self.compute_postponed();
        let schema = self.schema(names);
        let (mut steps, mut live) = (Vec::new(), BTreeSet::from_iter(self.columns.clone()));
        for operation in self.operations.into_iter().rev() {
            let after = live.iter().copied().collect();
            match &operation {
                Operation::Compute(slot, _) if !live.remove(slot) => continue,
                Operation::Compute(_, expr) | Operation::Filter(expr) => expr.reads(&mut live),
                Operation::Scan(scan) if !live.remove(&scan.result) => continue,
                Operation::Scan(scan) => live.extend(scan.keys.iter().chain(&scan.arguments)),
                Operation::Explode { array, .. } => live.extend([array]),
                Operation::Join(join) => {
                    live.extend(&join.keys);
                    join.condition.iter().for_each(|condition| condition.reads(&mut live));
                }
            }
            steps.push(Step { operation, live: after });
        }
        steps.reverse();
        (self.origin, Pipeline { input: self.input, steps, output: self.columns, schema })
    }

    /// As [`finish`](Self::finish), for rows that nobody sees the names of.
    pub fn finish_with(mut self, columns: Vec<Slot>) -> (Origin, Pipeline) {
        let names = vec![String::new(); columns.len()];
        self.columns = columns;
        self.finish(&names)
    }

    pub fn into_query(self, names: &[String]) -> Result<Finished, Mistake> {
        match self.finish(names) {
            (Origin::Source(source), pipeline) => Ok((source, pipeline, None)),
            (Origin::Groups { source, pipeline: before, aggregate }, pipeline) => {
                Ok((source, *before, Some((*aggregate, pipeline))))
            }
            (Origin::Table(_), _) => Err(Mistake::new("this query reads only a table")
                .help("a table is for joins; declare it with CREATE SOURCE to stream its rows")),
        }
    }
}
