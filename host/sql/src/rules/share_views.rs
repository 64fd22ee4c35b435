//! Has a view that several queries use computed once.
//!
//! Each query has its own copy of a view, with its own filters pushed in and its own columns pruned,
//! so that it rejects only the records that it cannot do without. This rule finds the steps of those
//! copies that compute the same value, and numbers them alike. Whichever runs first then leaves its
//! values to the others. Equal sides of tables become one lookup.

use std::collections::HashMap;
use std::sync::Arc;

use typed_index_collections::TiVec;
use wasmhost_functions::expr::{Expr, Form, Logical, Slot};

use crate::plan::{
    Edge, Graph, JoinKind, LookupId, Operation, Operator, Origin, Plan, Sort, SortKey, Step,
    TableSide,
};

/// Stands for one [`Lineage`].
type Id = usize;

/// How some rows, or a column of them, have come about. It has no slots, which differ among queries.
#[derive(PartialEq, Eq, Hash)]
enum Lineage {
    Stored(Origin),
    /// Rows, and a condition.
    Filtered(Id, Id),
    /// Rows, an array, and whether an empty one gives a row.
    Exploded(Id, Id, bool),
    /// Rows, a lookup and a condition.
    Joined(Id, JoinKind, LookupId, Id),
    /// Rows, and a sort that has ids for slots.
    Sorted(Id, Sort),
    /// The column at this place among those that such rows bring.
    Brought(Id, usize),
    /// The column at this place of a lookup, before it is joined.
    Indexed(LookupId, usize),
    /// An expression that has ids for slots.
    Value(Logical),
    /// One that may vary, in these rows, which its query has had so many times before.
    Drawn(Id, Logical, usize),
    /// A value in some rows.
    Computed(Id, Id),
    /// Equal to nothing else.
    Unknown(usize),
}

/// What is known at one point of an edge.
#[derive(Clone)]
struct Point {
    rows: Id,
    /// Until a record may have several rows, a filter leaves it all of them or none.
    is_multiplied: bool,
    /// After an operator, rows are no longer those of a chunk's records.
    is_of_chunk: bool,
    columns: HashMap<Slot, Id>,
}

#[derive(Default)]
struct Numbering {
    ids: HashMap<Lineage, Id>,
    /// How many steps compute each.
    uses: HashMap<Id, usize>,
    /// How often the query at hand has had each expression that may vary.
    draws: HashMap<Logical, usize>,
    /// The new id of each lookup.
    lookups: TiVec<LookupId, LookupId>,
}

pub fn apply(plan: &mut Plan) {
    let mut numbering = Numbering::default();
    plan.lookups = numbering.merge_lookups(std::mem::take(&mut plan.lookups));
    for query in &mut plan.queries {
        numbering.draws.clear();
        for edge in &mut query.graph.edges {
            let mut point = numbering.start(edge);
            numbering.walk(&mut edge.steps, &mut point);
        }
    }
    let edges = plan.queries.iter_mut().flat_map(|query| &mut query.graph.edges);
    edges.for_each(|edge| numbering.keep_repeated(&mut edge.steps));
}

impl Numbering {
    fn id(&mut self, lineage: Lineage) -> Id {
        let next = self.ids.len();
        *self.ids.entry(lineage).or_insert(next)
    }

    fn unknown(&mut self) -> Id {
        self.id(Lineage::Unknown(self.ids.len()))
    }

    fn merge_lookups(&mut self, sides: TiVec<LookupId, TableSide>) -> TiVec<LookupId, TableSide> {
        let mut merged = TiVec::new();
        let mut ids = HashMap::new();
        for side in sides {
            let columns = self.side(&side.graph).unwrap_or_else(|| vec![self.unknown()]);
            let id = ids
                .entry((side.keys, side.has_range, columns))
                .or_insert_with(|| merged.push_and_get_key(side));
            self.lookups.push(*id);
        }
        merged
    }

    /// The columns and the rows that the side of a table gives, if it reads that table once.
    fn side(&mut self, graph: &Graph) -> Option<Vec<Id>> {
        let first =
            graph.edges.first().filter(|_| graph.edges.len() == graph.operators.len() + 1)?;
        let mut point = Point { is_multiplied: true, ..self.start(first) };
        self.draws.clear();
        for edge in graph.path(first) {
            self.walk(&mut edge.steps.clone(), &mut point);
            let sort = match graph.target(edge) {
                None => continue,
                Some(Operator::Sort(sort)) => sort,
                Some(_) => return None,
            };
            let keys =
                sort.keys.iter().map(|it| SortKey { slot: self.column(it.slot, &point), ..*it });
            let sort = Sort { keys: keys.collect(), ..*sort };
            point.rows = self.id(Lineage::Sorted(point.rows, sort));
        }
        let columns = graph.output.iter().map(|slot| self.column(*slot, &point));
        Some(columns.chain([point.rows]).collect())
    }

    fn start(&mut self, edge: &Edge) -> Point {
        let rows = match edge.from {
            Origin::Operator(_) => self.unknown(),
            stored => self.id(Lineage::Stored(stored)),
        };
        let columns = edge.columns.iter().enumerate();
        let columns = columns.map(|(place, slot)| (*slot, self.id(Lineage::Brought(rows, place))));
        let is_of_chunk = matches!(edge.from, Origin::Source(_));
        Point { rows, is_multiplied: false, is_of_chunk, columns: columns.collect() }
    }

    fn walk(&mut self, steps: &mut [Step], point: &mut Point) {
        for Step { operation, shared, .. } in steps {
            match operation {
                Operation::Compute(slot, expr) => {
                    let value = self.value(expr.logical.as_ref(), point);
                    point.columns.insert(*slot, value);
                    *shared = self.note_use(expr, value, point);
                }
                Operation::Filter(filter) if filter.is_pinned => {}
                Operation::Filter(filter) => {
                    let condition = self.value(filter.condition.logical.as_ref(), point);
                    *shared = self.note_use(&filter.condition, condition, point);
                    if point.is_multiplied {
                        point.rows = self.id(Lineage::Filtered(point.rows, condition));
                    }
                }
                Operation::Explode { array, item, outer, .. } => {
                    let array = self.column(*array, point);
                    self.multiply(Lineage::Exploded(point.rows, array, *outer), &[*item], point);
                }
                Operation::Join(join) => {
                    join.lookup = self.lookups[join.lookup];
                    for (place, slot) in join.columns.iter().enumerate() {
                        point.columns.insert(*slot, self.id(Lineage::Indexed(join.lookup, place)));
                    }
                    // Each query tests its pairs for itself.
                    let on = match &join.condition {
                        Some(condition) if condition.may_vary() => self.unknown(),
                        _ => self.value(join.on.as_ref(), point),
                    };
                    let joined = Lineage::Joined(point.rows, join.kind, join.lookup, on);
                    let brought =
                        Vec::from_iter(join.columns.iter().copied().chain(join.kind.mark()));
                    self.multiply(joined, &brought, point);
                }
                Operation::Watermark(assigner) => {
                    let times = self.column(assigner.input, point);
                    point.columns.insert(assigner.output, times);
                }
                Operation::Union(branches) => {
                    branches.iter_mut().for_each(|branch| self.walk(branch, &mut point.clone()));
                    (point.rows, point.is_multiplied) = (self.unknown(), true);
                }
            }
        }
    }

    fn multiply(&mut self, rows: Lineage, brought: &[Slot], point: &mut Point) {
        (point.rows, point.is_multiplied) = (self.id(rows), true);
        for (place, slot) in brought.iter().enumerate() {
            point.columns.insert(*slot, self.id(Lineage::Brought(point.rows, place)));
        }
    }

    fn column(&mut self, slot: Slot, point: &Point) -> Id {
        point.columns.get(&slot).copied().unwrap_or_else(|| self.unknown())
    }

    fn value(&mut self, logical: Option<&Arc<Logical>>, point: &Point) -> Id {
        let Some(logical) = logical else { return self.unknown() };
        let value = logical.with_slots(&mut |slot| self.column(slot, point));
        match value.form {
            Form::Column(id) => id,
            _ if value.may_vary() => {
                let draws = self.draws.entry(value.clone()).or_default();
                let before = std::mem::replace(draws, *draws + 1);
                self.id(Lineage::Drawn(point.rows, value, before))
            }
            _ => self.id(Lineage::Value(value)),
        }
    }

    /// The number of a step that computes `expr`, unless that takes no work.
    fn note_use(&mut self, expr: &Expr, value: Id, point: &Point) -> Option<Id> {
        if expr.is_at_hand() || !point.is_of_chunk {
            return None;
        }
        let id = self.id(Lineage::Computed(point.rows, value));
        *self.uses.entry(id).or_default() += 1;
        Some(id)
    }

    fn keep_repeated(&self, steps: &mut [Step]) {
        for Step { operation, shared, .. } in steps {
            shared.take_if(|id| self.uses[id] == 1);
            if let Operation::Union(branches) = operation {
                branches.iter_mut().for_each(|branch| self.keep_repeated(branch));
            }
        }
    }
}
