//! Columns that are named as keywords are.

use serde_json::Value;

use crate::harness::{DONE, Scratch};

/// Spark takes each of these for a column in each of the queries.
const KEYWORDS: &str = "value top returning format sample cube rollup any some exists struct \
    array trim interval lambda date key order end member from with on current_date";

const QUERIES: &str = "
    SELECT K AS a, n K2, (K) AS b, K < 9 AS c, n = K AS d, abs(K) AS e, input.K AS f FROM input;
    SELECT sum(CASE K WHEN 7 THEN 5 END) AS a, count_if(NOT K IN (2)) AS b, count(DISTINCT K) AS c,
           count_if(NOT K LIKE 'a%') AS d FROM input GROUP BY K;
    SELECT transform(array(int(n)), K -> K + 1) AS a FROM input WHERE NOT K = 1;
    SELECT a FROM (SELECT n AS a, n AS K FROM input) WHERE K = 3";

fn rows(name: &str) -> Vec<Value> {
    let each = QUERIES.replace("K2", "m").replace("LIKE", "like").replace('K', name);
    let input = format!("{name},n\n7,3\n");
    let run = |query| Scratch::new().run(&["--option", "format=csv", "--sql", query], &input);
    each.split(';').flat_map(|query| run(query).exits(DONE).rows()).collect()
}

#[test]
fn a_column_may_have_the_name_of_a_keyword() {
    let expected = rows("plain");
    assert_eq!(expected.len(), 4);
    for keyword in KEYWORDS.split(' ') {
        assert_eq!(rows(keyword), expected, "{keyword}");
    }
}

#[test]
fn a_keyword_beside_such_a_column_stays_one() {
    let query = "SELECT DISTINCT like(`end`, 'a') AS a, NOT end IS NULL AS b,
                   end IS DISTINCT FROM 'a' AS c, NOT exists(array(1), x -> x > 1) AS d,
                   trim(BOTH FROM end) e, 1 view, 2 member FROM input";
    let outcome = Scratch::new().run(&["--option", "format=csv", "--sql", query], "end\na\n");
    assert_eq!(
        outcome.exits(DONE).stdout,
        "{\"a\":true,\"b\":true,\"c\":false,\"d\":true,\"e\":\"a\",\"view\":1,\"member\":2}\n"
    );
}

#[test]
fn group_by_all_means_a_column_of_that_name_if_there_is_one() {
    let query = "SELECT count(*) AS n FROM input GROUP BY all ORDER BY n";
    let outcome = Scratch::new().run(&["--option", "format=csv", "--sql", query], "all\na\nb\na\n");
    assert_eq!(outcome.exits(DONE).rows().pop().unwrap()["n"], 2);
}
