//! Makes one edge of those that have the same ends, as the branches of a UNION over one source do.

use crate::plan::{Graph, Operation};

pub fn apply(graph: &mut Graph) {
    let mut rest = std::mem::take(&mut graph.edges);
    while !rest.is_empty() {
        let mut edge = rest.remove(0);
        let twins = rest.extract_if(.., |it| (it.from, it.to) == (edge.from, edge.to));
        let mut branches = Vec::from_iter(twins.map(|twin| twin.steps));
        if !branches.is_empty() {
            branches.insert(0, edge.steps);
            edge.steps = vec![Operation::Union(branches).into()];
        }
        graph.edges.push(edge);
    }
}
