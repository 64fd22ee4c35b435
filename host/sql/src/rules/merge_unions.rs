//! Makes one edge of those that have the same ends, as the branches of a UNION over one source do.

use crate::plan::{Graph, Operation};

pub fn apply(graph: &mut Graph) {
    let mut rest = std::mem::take(&mut graph.edges);
    while !rest.is_empty() {
        let mut edge = rest.remove(0);
        let twins = rest.extract_if(.., |it| (it.from, it.to) == (edge.from, edge.to));
        let (numbers, mut branches): (Vec<_>, Vec<_>) =
            twins.map(|it| (it.numbers, it.steps)).unzip();
        edge.numbers.extend(numbers.concat());
        if !branches.is_empty() {
            branches.insert(0, edge.steps);
            edge.steps = vec![Operation::Union(branches).into()];
        }
        graph.edges.push(edge);
    }
}
