//! Random changes, cut and interrupted at random, against a naive model.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{comparable, event};
use crate::harness::{DONE, POINTS_OF_FILES, Scratch};

const COLUMNS: &str = "id INT, shop INT, amount INT";
const CHANGES: &str = "USING json OPTIONS (path = 'changes', format = 'debezium-json')";
const IDS: u8 = 40;
const SHOPS: u8 = 4;

/// What is done to the row with some id.
#[derive(Debug, Clone)]
enum Statement {
    Put { shop: u8, amount: Option<i64> },
    Renumber(u8),
    Delete,
}

fn statements(most: usize) -> impl Strategy<Value = Vec<(u8, Statement)>> {
    let put = (0..SHOPS, prop::option::of(-50..50_i64));
    let statement = prop_oneof![
        3 => put.prop_map(|(shop, amount)| Statement::Put { shop, amount }),
        1 => (0..IDS).prop_map(Statement::Renumber),
        2 => Just(Statement::Delete),
    ];
    prop::collection::vec((0..IDS, statement), 1..most)
}

#[derive(Default)]
struct Database(BTreeMap<u8, Value>);

impl Database {
    /// Gives the events that tell of it.
    fn run(&mut self, statements: Vec<(u8, Statement)>) -> String {
        statements.into_iter().filter_map(|(id, statement)| self.execute(id, statement)).collect()
    }

    fn execute(&mut self, id: u8, statement: Statement) -> Option<String> {
        Some(match statement {
            Statement::Put { shop, amount } => {
                let row = json!({"id": id, "shop": shop, "amount": amount});
                match self.0.insert(id, row.clone()) {
                    Some(old) => event("u", old, row),
                    None => event("c", Value::Null, row),
                }
            }
            Statement::Renumber(new) if self.0.contains_key(&new) => return None,
            Statement::Renumber(new) => {
                let old = self.0.remove(&id)?;
                let row = self.0.entry(new).or_insert(old.clone());
                row["id"] = json!(new);
                event("u", old, row.clone())
            }
            Statement::Delete => event("d", self.0.remove(&id)?, Value::Null) + "null\n",
        })
    }

    fn rows_of(&self, shop: u8) -> Vec<Value> {
        self.0.values().filter(|row| row["shop"] == shop).cloned().collect()
    }

    fn totals(&self) -> Vec<Value> {
        let totals = (0..SHOPS).filter(|shop| !self.rows_of(*shop).is_empty()).map(|shop| {
            let rows = self.rows_of(shop);
            let amounts = Vec::from_iter(rows.iter().filter_map(|row| row["amount"].as_i64()));
            let sum = amounts.iter().copied().reduce(|a, b| a + b);
            let mean = sum.map(|sum| (sum as f64 / amounts.len() as f64 * 1024.0).floor());
            json!({"shop": shop, "n": rows.len(), "total": sum, "mean": mean})
        });
        totals.collect()
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7), cases: 6, max_shrink_iters: 20, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_source_gives_the_models_totals_through_any_batches_and_crashes(
        runs in prop::collection::vec((statements(60), prop::sample::select(&POINTS_OF_FILES)), 2..7),
    ) {
        let scratch = Scratch::with_job(&format!(
            "CREATE SOURCE s ({COLUMNS}) {CHANGES};
             CREATE SINK o USING json OPTIONS (path = 'out');
             INSERT INTO o SELECT shop, count(*) AS n, sum(amount) AS total, floor(avg(amount) * 1024) AS mean
             FROM s GROUP BY shop"
        ));
        let mut database = Database::default();
        for (statements, point) in runs {
            scratch.append("changes/a.json", database.run(statements));
            scratch.crash_at(point);
        }
        scratch.once().exits(DONE);
        assert_eq!(comparable(scratch.rows("out")), comparable(database.totals()));
    }

    #[test]
    fn a_running_job_joins_each_record_to_the_models_table_through_any_kills(
        first in statements(200),
        rounds in prop::collection::vec((statements(8), prop::bool::weighted(0.2)), 5..20),
    ) {
        // The index is in memory; moves to disk as the table grows; and is on disk from the first row.
        for max_state in ["1GiB", "8KiB", "1"] {
            follow_the_model(first.clone(), rounds.clone(), max_state);
        }
    }
}

/// Each round has statements, and says whether the job is killed after them.
fn follow_the_model(
    first: Vec<(u8, Statement)>,
    rounds: Vec<(Vec<(u8, Statement)>, bool)>,
    max_state: &str,
) {
    let scratch = Scratch::with_job(&format!(
        "CREATE TABLE t ({COLUMNS}, PRIMARY KEY (id)) {CHANGES};
         CREATE SOURCE asks (round INT, shop INT) USING csv OPTIONS (path = 'in', header = false);
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT * FROM asks LEFT JOIN t USING (shop)"
    ));
    let (mut database, mut expected) = (Database::default(), Vec::new());
    scratch.append("changes/a.json", database.run(first));
    let mut job = scratch.start(&["--max-state", max_state]);
    for (round, (statements, is_killed)) in rounds.into_iter().enumerate() {
        scratch.append("changes/a.json", database.run(statements));
        // One shop has no rows.
        scratch.append(
            "in/asks.csv",
            String::from_iter((0..=SHOPS).map(|it| format!("{round},{it}\n"))),
        );
        if is_killed {
            drop(job);
            job = scratch.start(&["--max-state", max_state]);
        }
        for shop in 0..=SHOPS {
            let mut rows = database.rows_of(shop);
            rows.resize(rows.len().max(1), json!({"shop": shop}));
            rows.iter_mut().for_each(|row| row["round"] = json!(round));
            expected.extend(rows);
        }
        scratch
            .wait_until("the answers", || scratch.column("out", "round").contains(&json!(round)));
    }
    assert_eq!(job.stop(), Some(DONE));
    assert_eq!(comparable(scratch.rows("out")), comparable(expected));
}
