//! A plan is written as one line for each step, with numbers for slots. Its source fills 0 and 1, and
//! its output is 9. A function that begins with `udf` is a plugin's.

use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::{DataType, Schema};
use wasmhost_functions::expr::{Callee, Expr, Form, Logical, Node};

use super::*;
use crate::plan::{Change, Edge, Filter, Operation, Origin, Plan, Query, Step, Target};

fn expr(text: &str) -> Expr {
    if let Ok(slot) = text.parse() {
        return Expr::column(slot, DataType::Utf8);
    }
    let Some((name, arguments)) = text.strip_suffix(')').and_then(|it| it.split_once('(')) else {
        let value = Arc::new(StringArray::from(vec![text]));
        return Expr::constant(value).meaning(Form::Text(text.into()), []);
    };
    let inputs = Vec::from_iter(arguments.split(", ").filter(|it| !it.is_empty()).map(expr));
    let arguments = Vec::from_iter(inputs.iter().map(|input| input.logical.clone()));
    let callee = Callee { plugin: 0, name: name.into(), arity: inputs.len() };
    let (node, form) = match name {
        "uuid" => (Node::Now, Form::Random(name.into(), Vec::new())),
        _ if name.starts_with("udf") => {
            (Node::Plugin(callee.clone()), Form::Plugin(callee, Vec::new()))
        }
        _ => (Node::Call(Arc::new(|it, _| it.array(0))), Form::Function(name.into())),
    };
    Expr::new(node, inputs, DataType::Utf8).meaning(form, arguments)
}

fn step(line: &str) -> Step {
    let operation = match line.split_once(' ').unwrap() {
        ("filter", condition) => {
            let condition = expr(condition);
            Operation::Filter(Filter { condition, purpose: "".into(), is_pinned: false })
        }
        ("explode", slots) => {
            let (array, item) = slots.split_once(" into ").unwrap();
            let [array, item] = [array, item].map(|it| it.parse().unwrap());
            Operation::Explode { array, item, outer: false, noun: "" }
        }
        (slot, value) => Operation::Compute(slot.parse().unwrap(), expr(&value[2..])),
    };
    operation.into()
}

/// One with an edge from the source to the output for each list of steps.
fn graph(edges: &[&[&str]]) -> Graph {
    let edge = |(number, lines): (usize, &&[&str])| Edge {
        from: Origin::Source(0.into()),
        columns: vec![0, 1],
        fields: Default::default(),
        live: Vec::new(),
        ledger: None,
        steps: lines.iter().copied().map(step).collect(),
        to: Target::Output,
        change: Change::Append,
        numbers: vec![number],
    };
    let edges = edges.iter().enumerate().map(edge).collect();
    Graph { edges, operators: Default::default(), output: vec![9], schema: Schema::empty().into() }
}

fn text(logical: &Logical) -> String {
    let arguments = Vec::from_iter(logical.arguments.iter().map(|it| text(it))).join(", ");
    match &logical.form {
        Form::Column(slot) => slot.to_string(),
        Form::Text(text) => text.clone(),
        Form::Function(name) | Form::Random(name, _) => format!("{name}({arguments})"),
        Form::Plugin(callee, _) => format!("{}({arguments})", callee.name),
        other => panic!("{other:?}"),
    }
}

fn lines(steps: &[Step]) -> Vec<String> {
    let line = |Step { operation, shared, .. }: &Step| {
        let value = || text(operation.expr().unwrap().logical.as_ref().unwrap());
        let line = match operation {
            Operation::Compute(slot, _) => format!("{slot} = {}", value()),
            Operation::Filter(_) => format!("filter {}", value()),
            Operation::Explode { array, item, .. } => format!("explode {array} into {item}"),
            Operation::Union(all) => {
                format!("union {:?}", Vec::from_iter(all.iter().map(|it| lines(it))))
            }
            _ => panic!("no test has such a step"),
        };
        if shared.is_some() { line + ", shared" } else { line }
    };
    steps.iter().map(line).collect()
}

#[track_caller]
fn check(rule: impl Fn(&mut Graph), before: &[&str], after: &[&str]) -> Edge {
    let mut graph = graph(&[before]);
    rule(&mut graph);
    assert_eq!(lines(&graph.edges[0].steps), after);
    graph.edges.remove(0)
}

#[test]
fn a_filter_goes_ahead_of_all_that_it_does_not_need() {
    check(
        push_down_filters::apply,
        &["2 = udf(0)", "3 = upper(1)", "explode 2 into 9", "filter test(3)"],
        &["3 = upper(1)", "filter test(3)", "2 = udf(0)", "explode 2 into 9"],
    );
}

#[test]
fn a_filter_stays_behind_an_earlier_one() {
    check(
        push_down_filters::apply,
        &["filter guard(0)", "9 = udf(0)", "filter test(1)"],
        &["filter guard(0)", "filter test(1)", "9 = udf(0)"],
    );
}

#[test]
fn a_filter_on_a_random_value_stays_behind_an_explosion() {
    let steps = ["explode 0 into 2", "9 = uuid()", "filter test(9)"];
    check(push_down_filters::apply, &steps, &steps);
}

#[test]
fn columns_that_nothing_needs_are_neither_computed_nor_parsed() {
    let edge = check(
        |graph| prune_columns::apply(graph, &Slots::default()),
        &["2 = udf(0)", "3 = upper(2)", "4 = lower(1)", "9 = trim(4)"],
        &["4 = lower(1)", "9 = trim(4)"],
    );
    assert_eq!(edge.used_columns(), [false, true]);
    assert_eq!(edge.steps[0].live, [4]);
}

#[test]
fn calls_that_differ_in_their_constants_become_one_up_to_a_filter() {
    let slots = Slots::default();
    (0..10).for_each(|_| _ = slots.next());
    let steps = ["2 = udf(0, a)", "3 = udf(1, b)", "filter udf(0, c)", "9 = udf(0, d)"];
    let after = [&["10 = struct(udf(0, a), udf(0, c))"], &steps[..]].concat();
    let edge = check(|graph| share_calls::apply(graph, &slots), &steps, &after);
    let calls = edge.steps.iter().map(|step| step.operation.expr().unwrap().callees().len());
    assert_eq!(Vec::from_iter(calls), [1, 0, 1, 0, 1]);
}

#[test]
fn the_branches_of_a_union_over_one_source_become_one_step() {
    let mut graph = graph(&[&["9 = upper(0)"], &["9 = lower(1)"]]);
    merge_unions::apply(&mut graph);
    assert_eq!(graph.edges.len(), 1);
    assert_eq!(lines(&graph.edges[0].steps), [r#"union [["9 = upper(0)"], ["9 = lower(1)"]]"#]);
}

/// The steps of each of `queries` once their views are shared.
fn shared(queries: [&[&str]; 2]) -> Vec<Vec<String>> {
    let query = |steps| {
        let (sink_name, text_hash, watermarks, state, views) = Default::default();
        let graph = graph(&[steps]);
        Query { sink: 0.into(), sink_name, text_hash, graph, watermarks, state, views }
    };
    let (uses, sources, tables, lookups, outputs) = Default::default();
    let queries = queries.into_iter().map(query).collect();
    let mut plan = Plan { uses, sources, tables, lookups, queries, outputs };
    share_views(&mut plan);
    plan.queries.iter().map(|query| lines(&query.graph.edges[0].steps)).collect()
}

#[test]
fn queries_share_a_value_whatever_their_slots_and_filters() {
    assert_eq!(
        shared([
            &["2 = udf(0)", "9 = upper(2)"],
            &["filter test(1)", "5 = udf(0)", "9 = upper(1)"]
        ]),
        [
            vec!["2 = udf(0), shared", "9 = upper(2)"],
            vec!["filter test(1)", "5 = udf(0), shared", "9 = upper(1)"]
        ]
    );
}

#[test]
fn after_an_explosion_they_share_only_while_they_filter_alike() {
    let unfiltered = ["explode 0 into 2", "3 = udf(2)", "9 = upper(3)"];
    let filtered = ["explode 0 into 2", "3 = udf(2)", "filter test(3)", "9 = upper(3)"];
    let [first, second] = &shared([&unfiltered, &filtered])[..] else { panic!() };
    assert_eq!(first[1..], ["3 = udf(2), shared", "9 = upper(3)"]);
    assert_eq!(second[1..], ["3 = udf(2), shared", "filter test(3)", "9 = upper(3)"]);
}

#[test]
fn two_random_values_of_one_query_are_not_shared() {
    let steps = ["2 = uuid()", "3 = uuid()", "9 = concat(2, 3)"];
    assert_eq!(shared([&steps, &[]])[0], steps);
}
