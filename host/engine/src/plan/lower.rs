//! From DataFusion's logical plan to a flow of our own operators.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field};
use datafusion_common::{DFSchema, JoinType};
use datafusion_expr::utils::grouping_set_to_exprlist;
use datafusion_expr::{Expr as Logical, LogicalPlan, logical_plan};

use super::call::{Call, Callee};
use super::catalog::{Catalog, Content};
use super::flow::{Flow, Origin, Slots, Term};
use super::scans::{Scanned, add_scans, has_scan};
use super::scope::{Scope, as_call};
use crate::Mistake;
use crate::expr::Expr;
use crate::job::{Name, Span};
use crate::operators::aggregate::Aggregate;
use crate::operators::frame::Slot;
use crate::operators::join::{Join, JoinKind, TableSide};
use crate::operators::pipeline::Operation;
use crate::operators::stateful::Stateful;
use crate::spark::{compare, types};

type Lowered<T = Flow> = Result<T, Mistake>;

/// Lowers `plan`, and adds the table's side of each of its joins to `lookups`.
pub fn lower(plan: &LogicalPlan, catalog: &Catalog, lookups: &mut Vec<TableSide>) -> Lowered {
    let mut input = |plan: &LogicalPlan| lower(plan, catalog, lookups);
    match plan {
        LogicalPlan::TableScan(scan) => {
            let relation = catalog.relation(&Name::new(scan.table_name.table()))?;
            let scan = |origin| Ok(Flow::scan(origin, &relation.name.key(), &relation.schema));
            match &relation.content {
                Content::Source(source) => scan(Origin::Source(*source)),
                Content::Table(table) => scan(Origin::Table(*table)),
                Content::View(plan) => input(plan),
            }
        }
        LogicalPlan::SubqueryAlias(alias) => input(&alias.input),
        LogicalPlan::Projection(projection) => project(input(&projection.input)?, projection),
        LogicalPlan::Filter(filter) => {
            let mut flow = input(&filter.input)?;
            for condition in conjuncts(&filter.predicate) {
                let condition = Scope::of(&flow, filter.input.schema()).condition(condition)?;
                flow.filter(condition);
            }
            Ok(flow)
        }
        LogicalPlan::Join(plan) => {
            let (left, right) = (input(&plan.left)?, input(&plan.right)?);
            join(left, right, plan, lookups)
        }
        LogicalPlan::Aggregate(plan) => aggregate(input(&plan.input)?, plan),
        other => Err(Mistake::unsupported(format!("`{}`", other.display()))),
    }
}

/// The conditions that AND joins.
fn conjuncts(condition: &Logical) -> Vec<&Logical> {
    match as_call(condition) {
        Some((call, parts)) if call.name == "AND" => parts.iter().flat_map(conjuncts).collect(),
        _ => vec![condition],
    }
}

fn project(mut flow: Flow, projection: &logical_plan::Projection) -> Lowered {
    let (mut columns, mut explode) = (vec![0; projection.expr.len()], None);
    let (schema, mut scanned) = (projection.input.schema(), Scanned::new());
    // Scans come last, so that a record which fails in another column has changed no state.
    let mut exprs: Vec<_> = projection.expr.iter().enumerate().collect();
    exprs.sort_by_key(|(_, expr)| has_scan(expr));
    for (place, expr) in exprs {
        add_scans(expr, &mut flow, schema, &mut scanned)?;
        let scope = Scope::of(&flow, schema).with(&scanned);
        let Some((call @ Call { callee: Callee::Explode { outer }, .. }, arguments)) =
            as_call(expr)
        else {
            let term = scope.term(expr)?;
            columns[place] = flow.slots.define(term);
            continue;
        };
        let (mut arguments, meaning) = scope.arguments(call, arguments)?;
        let item = flow.slots.reserve(&call.item_type(arguments.clone())?, &meaning);
        let array = flow.slots.define(Term { expr: arguments.remove(0), meaning: String::new() });
        if explode.replace(Operation::Explode { array, item, outer: *outer }).is_some() {
            return Err(Mistake::new("a SELECT can explode only one array").at(call.span));
        }
        columns[place] = item;
    }
    explode.into_iter().for_each(|explode| flow.multiply(explode));
    flow.columns = columns;
    Ok(flow)
}

fn join(
    left: Flow,
    right: Flow,
    plan: &logical_plan::Join,
    lookups: &mut Vec<TableSide>,
) -> Lowered {
    let kind = match plan.join_type {
        JoinType::Inner => JoinKind::Inner,
        JoinType::Left => JoinKind::Left,
        JoinType::LeftSemi => JoinKind::Semi,
        JoinType::LeftAnti => JoinKind::Anti,
        other => return Err(Mistake::unsupported(format!("a {other} join"))),
    };
    let (left, right) = ((left, plan.left.schema()), (right, plan.right.schema()));
    let (table, stream_first) = match (&left.0.origin, &right.0.origin) {
        (Origin::Table(_), Origin::Table(_)) => {
            return Err(
                Mistake::unsupported("joining two tables").help("join each of them to the source")
            );
        }
        (_, Origin::Table(table)) => (*table, true),
        (Origin::Table(table), _) if kind == JoinKind::Inner => (*table, false),
        (Origin::Table(_), _) => {
            return Err(Mistake::new("the source must be on the left of this join"));
        }
        _ => {
            return Err(Mistake::unsupported("joining two streams")
                .help("declare one side with CREATE TABLE"));
        }
    };
    let ((mut stream, stream_schema), (mut side, side_schema)) =
        if stream_first { (left, right) } else { (right, left) };

    let (equalities, conditions) = split_condition(plan, stream_schema, side_schema);
    if equalities.is_empty() {
        let mistake = Mistake::new("a join needs `=` between the source and the table");
        return Err(mistake.help("add one to ON, with AND"));
    }
    let (mut keys, mut side_columns, mut looked_up) = (Vec::new(), Vec::new(), Vec::new());
    for (of_stream, of_side) in equalities {
        let Term { expr: a, meaning } = Scope::of(&stream, stream_schema).term(of_stream)?;
        looked_up.push(meaning);
        let b = Scope::of(&side, side_schema).term(of_side)?.expr;
        let pair =
            Call::operator("=", Span::empty())?.explained(vec![a, b], compare::comparable)?;
        for (expr, (flow, slots)) in
            pair.into_iter().zip([(&mut stream, &mut keys), (&mut side, &mut side_columns)])
        {
            slots.push(flow.slots.define(Term { expr, meaning: String::new() }));
        }
    }

    looked_up.sort();
    let bring = |slot: &Slot| {
        let Term { expr, meaning } = side.slots.read(*slot);
        stream.slots.reserve(&expr.data_type, &format!("{meaning}[{}]", looked_up.join(", ")))
    };
    let columns: Vec<Slot> = side.columns.iter().map(bring).collect();
    side_columns.extend(&side.columns);
    lookups.push(TableSide { table, keys: keys.len(), pipeline: side.finish_with(side_columns).1 });

    let (a, b) =
        if stream_first { (&stream.columns, &columns) } else { (&columns, &stream.columns) };
    let (both, schema) =
        ([a.as_slice(), b].concat(), plan.left.schema().join(plan.right.schema())?);
    let scope = Scope::new(&schema, &both, &stream.slots);
    let conditions =
        conditions.iter().map(|expr| scope.condition(expr)).collect::<Lowered<Vec<_>>>()?;
    let all = Call::operator("AND", Span::empty())?;
    let condition = (!conditions.is_empty()).then(|| all.bind(conditions)).transpose()?;

    stream.multiply(Operation::Join(Join {
        kind,
        lookup: lookups.len() - 1,
        keys,
        columns,
        condition,
    }));
    if matches!(kind, JoinKind::Inner | JoinKind::Left) {
        stream.columns = both;
    }
    Ok(stream)
}

/// The pairs that a join equates, the stream's first in each, and its other conditions.
fn split_condition<'a>(
    plan: &'a logical_plan::Join,
    stream: &DFSchema,
    table: &DFSchema,
) -> (Vec<(&'a Logical, &'a Logical)>, Vec<&'a Logical>) {
    let within = |expr: &Logical, side: &DFSchema| {
        expr.any_column_refs()
            && expr.column_refs().into_iter().all(|column| side.has_column(column))
    };
    let across = |a: &'a Logical, b: &'a Logical| {
        [(a, b), (b, a)].into_iter().find(|(a, b)| within(a, stream) && within(b, table))
    };
    let (mut equalities, mut others) = (Vec::new(), Vec::new());
    for condition in plan.filter.iter().flat_map(conjuncts) {
        match as_call(condition) {
            Some((call, [a, b]))
                if call.name == "="
                    && let Some(pair) = across(a, b) =>
            {
                equalities.push(pair)
            }
            _ => others.push(condition),
        }
    }
    (equalities, others)
}

/// Keys and totals are kept in the order of their meanings, so the order of SELECT may change.
fn aggregate(mut before: Flow, plan: &logical_plan::Aggregate) -> Lowered {
    let source = match before.origin {
        Origin::Source(source) => source,
        Origin::Table(_) => return Err(Mistake::unsupported("an aggregate over a table")),
        Origin::Groups { .. } => {
            return Err(Mistake::unsupported("an aggregate over an aggregate"));
        }
    };
    let (mut after, mut columns) = (Slots::default(), Vec::new());

    let mut keys = BTreeMap::new();
    for key in grouping_set_to_exprlist(&plan.group_expr)? {
        let Term { expr, meaning } = Scope::of(&before, plan.input.schema()).term(key)?;
        let (_, slot) = keys.entry(meaning.clone()).or_insert_with(|| {
            let slot = after.reserve(&expr.data_type, &meaning);
            (before.slots.define(Term { expr: compare::canonical(expr), meaning }), slot)
        });
        columns.push(*slot);
    }

    let (mut totals, mut folds) = (BTreeMap::new(), BTreeMap::new());
    for expr in &plan.aggr_expr {
        let Logical::AggregateFunction(function) = expr else { continue };
        let Some(call) = function.func.inner().downcast_ref::<Call>() else { continue };
        let (mut arguments, mut meanings) = (Vec::new(), Vec::new());
        for argument in &function.params.args {
            let term = Scope::of(&before, plan.input.schema()).term(argument)?;
            let slot = before.slots.define(term);
            let Term { expr, meaning } = before.slots.read(slot);
            arguments.push(expr);
            meanings.push(meaning);
        }
        if let Callee::Plugin(callee) = &call.callee {
            let arguments = call.explained(arguments, |arguments| callee.coerce(arguments))?;
            let meaning = call.meaning(&meanings);
            let (.., state) = folds.entry(meaning.clone()).or_insert_with(|| {
                let fold = Stateful::new(callee.clone(), meaning.clone());
                let define = |expr| before.slots.define(Term { expr, meaning: String::new() });
                let state = after.reserve(&fold.state_type, &format!("state of {meaning}"));
                (fold, arguments.into_iter().map(define).collect::<Vec<_>>(), state)
            });
            let expr = Expr::plugin(callee, vec![after.read(*state).expr]);
            columns.push(after.define(Term { expr, meaning }));
            continue;
        }
        let expr = call.bind_aggregate(arguments, &mut |total, input| {
            let meaning = format!("{}({})", total.name(), meanings.join(", "));
            let kept_as = total.data_type(&input.data_type);
            let (.., slot) =
                totals.entry((meaning.clone(), types::name(&kept_as))).or_insert_with(|| {
                    let slot = after.reserve(&kept_as, &meaning);
                    (total, before.slots.define(Term { expr: input, meaning }), slot)
                });
            after.read(*slot).expr
        })?;
        columns.push(after.define(Term { expr, meaning: call.meaning(&meanings) }));
    }

    let type_of = |slot: &Slot| -> DataType { before.slots.read(*slot).expr.data_type };
    let key_fields =
        keys.iter().map(|(meaning, (slot, _))| Field::new(meaning, type_of(slot), true)).collect();
    let kept = totals
        .iter()
        .map(|((meaning, _), (total, slot, _))| (meaning.clone(), *total, type_of(slot)));
    let kept: Vec<_> = kept.collect();
    let (mut fed, mut filled): (Vec<_>, Vec<_>) =
        keys.into_values().chain(totals.into_values().map(|(_, a, b)| (a, b))).unzip();
    let folds = folds.into_values().map(|(fold, arguments, state)| {
        fed.extend(arguments);
        filled.push(state);
        fold
    });
    let aggregate = Aggregate::new(key_fields, &kept, folds.collect());
    let aggregate = aggregate.map_err(|error| Mistake::new(error.to_string()))?.into();
    let pipeline = before.finish_with(fed).1.into();
    let mut flow = Flow::new(Origin::Groups { source, pipeline, aggregate }, after, filled);
    flow.columns = columns;
    Ok(flow)
}
