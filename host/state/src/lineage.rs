//! Tells which query of a job is which query of its earlier runs, so that a rejected record finds
//! its way back to the one that rejected it.
//!
//! A query is known by its sink, and among several there, by a number. That follows its text, so
//! queries can be added, removed and moved. One whose text was edited is known by elimination.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// What tells a query from the others.
#[derive(Debug, Clone)]
pub struct QueryText {
    /// The name of its sink.
    pub sink: String,
    /// A hash of its text.
    pub hash: String,
    /// The name of its state, if it keeps any.
    pub state: Option<String>,
    /// The sources that it reads.
    pub sources: BTreeSet<String>,
}

/// Every query that has run on a checkpoint. Those of the last run come first, in their order.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Lineage(Vec<Member>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Member {
    sink: String,
    number: usize,
    text_hash: String,
    is_gone: bool,
}

impl Lineage {
    /// The sink and the hash of each query of the last run.
    pub fn last_run(self) -> Vec<(String, String)> {
        self.0.into_iter().filter(|it| !it.is_gone).map(|it| (it.sink, it.text_hash)).collect()
    }

    /// Takes in the queries of a new run, and gives each one's number among those of its sink.
    pub fn follow(&mut self, queries: &[QueryText]) -> Vec<usize> {
        let mut others = std::mem::take(&mut self.0);
        let same_text = queries.iter().map(|query| {
            others.extract_if(.., |it| it.sink == query.sink && it.text_hash == query.hash).next()
        });
        let mut found: Vec<_> = same_text.collect();
        for (at, query) in queries.iter().enumerate() {
            if found[at].is_some() {
                continue;
            }
            let sink = query.sink.as_str();
            let unknown =
                queries.iter().zip(&found).filter(|(it, found)| it.sink == sink && found.is_none());
            let is_missed = |it: &Member| it.sink == sink && !it.is_gone;
            // With more or fewer new texts than old ones, there is no telling which became which.
            let is_edit = unknown.count() == others.iter().filter(|it| is_missed(it)).count();
            let edited = others.extract_if(.., |it| is_edit && is_missed(it)).next();
            if edited.is_none() {
                others.iter_mut().filter(|it| it.sink == sink).for_each(|it| it.is_gone = true);
            }
            let taken = found.iter().flatten().chain(&others).filter(|it| it.sink == sink);
            let number =
                edited.map_or(taken.map(|it| it.number).max().unwrap_or(0) + 1, |it| it.number);
            let (sink, text_hash) = (sink.into(), query.hash.clone());
            found[at] = Some(Member { sink, number, text_hash, is_gone: false });
        }
        let present = found.into_iter().flatten().map(|it| Member { is_gone: false, ..it });
        self.0 =
            present.chain(others.into_iter().map(|it| Member { is_gone: true, ..it })).collect();
        self.0[..queries.len()].iter().map(|member| member.number).collect()
    }
}
