//! The unions of a query, as they were written.
//!
//! In a graph each branch has a copy of the steps after its union. Spark must have those once, or it
//! would keep a watermark for each branch, and go by the earliest.

use std::collections::HashSet;

use crate::plan::{Edge, Graph, Operation, Step, Target};

/// Some rows, and the steps that they go through.
pub struct Branch<'a> {
    pub start: Start<'a>,
    pub steps: Vec<&'a Step>,
}

pub enum Start<'a> {
    /// Where this edge starts.
    Of(&'a Edge),
    Union(Vec<Branch<'a>>),
}

impl<'a> Branch<'a> {
    /// All that ends at `target`.
    pub fn to(target: Target, graph: &'a Graph) -> Self {
        let mut all = Vec::new();
        for edge in graph.edges_into(target) {
            let branch = |steps| Self { start: Start::Of(edge), steps };
            match edge.steps.split_first() {
                Some((Step { operation: Operation::Union(branches), .. }, rest)) => {
                    let each = branches.iter().map(|own| branch(own.iter().chain(rest).collect()));
                    all.extend(edge.numbers.iter().zip(each));
                }
                _ => all.push((&edge.numbers[0], branch(edge.steps.iter().collect()))),
            }
        }
        all.sort_by_key(|(number, _)| **number);
        Self::unite(all.into_iter().map(|(_, branch)| branch).collect())
    }

    fn unite(mut branches: Vec<Self>) -> Self {
        if branches.len() == 1 {
            return branches.remove(0);
        }
        let common = branches.iter().map(Self::numbers).reduce(|a, b| &a & &b).unwrap_or_default();
        let is_common = |step: &mut &Step| step.number.is_some_and(|it| common.contains(&it));
        let mut steps = Vec::new();
        for branch in &mut branches {
            steps = branch.steps.extract_if(.., is_common).collect();
        }
        // Neighbours that still have a step in common are a union within this one.
        let (count, mut groups) = (branches.len(), Vec::<Vec<Self>>::new());
        for branch in branches {
            match groups.last_mut() {
                Some(group)
                    if group.len() + 1 < count
                        && !group[0].numbers().is_disjoint(&branch.numbers()) =>
                {
                    group.push(branch);
                }
                _ => groups.push(vec![branch]),
            }
        }
        Self { start: Start::Union(groups.into_iter().map(Self::unite).collect()), steps }
    }

    fn numbers(&self) -> HashSet<usize> {
        self.steps.iter().filter_map(|step| step.number).collect()
    }
}
