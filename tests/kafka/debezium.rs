//! Database changes in topics.

use futures_executor::block_on;
use rdkafka::admin::AdminOptions;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::json;

use super::node::{PATIENCE, SHARED, send};
use crate::debezium::{
    ASKING, FORMS, MEMBERS, ORDERS, PRODUCTS, TOTALS, assert_is_the_databases, messages,
    without_times,
};
use crate::harness::{DONE, FAILED, SOME_REJECTED, Scratch};

const FORMAT: &str = FORMS[0].1;

/// Sends each to its key's partition.
fn produce(topic: &str, messages: &[(String, String)]) {
    let records = messages.iter().map(|(key, value)| {
        let [key, payload] = [key, value].map(|it| Some(it.as_str()).filter(|it| *it != "null"));
        BaseRecord { key, payload, ..BaseRecord::to(topic) }
    });
    send(&SHARED.client(&[("enable.idempotence", "true")]), records);
}

fn declare(what: &str, columns: &str, topic: &str, options: &str) -> String {
    let at = SHARED.option();
    format!(
        "CREATE {what} ({columns}) USING kafka OPTIONS ({at}, subscribe = '{topic}', {options})"
    )
}

fn asking(columns: &str, topic: &str, options: &str) -> String {
    format!("{}; {ASKING}; SELECT * FROM asked", declare("TABLE t", columns, topic, options))
}

fn age_out(topic: &str) {
    let mut all = TopicPartitionList::new();
    all.add_partition_offset(topic, 0, Offset::End).unwrap();
    block_on(SHARED.admin().delete_records(&all, &AdminOptions::new())).unwrap();
}

#[test]
fn recorded_changes_in_several_partitions_give_the_databases_totals_and_rows() {
    for (form, options) in FORMS {
        let [orders, products] = [SHARED.topic(3), SHARED.topic(3)];
        let totals = Scratch::with_job(&format!(
            "{}; {TOTALS}",
            declare("SOURCE s", ORDERS, &orders, options)
        ));
        let rows = Scratch::with_job(&asking(PRODUCTS, &products, without_times(options)));
        for (scratch, topic, name) in [(&totals, &orders, "orders"), (&rows, &products, "products")]
        {
            for some in messages(form, name).chunks(6) {
                produce(topic, some);
                scratch.once().exits(DONE);
            }
        }
        assert_is_the_databases(totals.rows("out"), "totals");
        rows.append("in/asks.txt", "?\n");
        assert_is_the_databases(rows.once().exits(DONE).rows(), "products");
    }
}

#[test]
fn the_key_of_a_message_tells_whether_a_delete_holds_more_than_that() {
    let topic = SHARED.topic(1);
    let delete = |shop| {
        let before = json!({"id": 1, "shop": shop, "items": null, "total": null});
        let value = json!({"op": "d", "before": before, "source": {"connector": "postgresql"}});
        (json!({"id": 1}).to_string(), value.to_string())
    };
    produce(&topic, &[delete(None), delete(Some("north"))]);
    let source = declare("SOURCE s", "shop STRING", &topic, FORMAT);
    let scratch = Scratch::with_job(&format!("{source}; SELECT _change_type, shop FROM s"));
    let outcome = scratch.once().exits(SOME_REJECTED).says("REPLICA IDENTITY FULL");
    assert_eq!(outcome.rows(), [json!({"_change_type": "delete", "shop": "north"})]);
}

#[test]
fn a_tombstone_with_a_made_up_key_takes_no_row() {
    let topic = SHARED.topic(1);
    produce(&topic, &messages("plain", "members"));
    let keyed_by = |key| asking(&format!("{MEMBERS}, PRIMARY KEY ({key})"), &topic, FORMAT);
    let scratch = Scratch::with_job(&keyed_by("id"));
    scratch.append("in/asks.txt", "?\n");
    let rows = scratch.once().exits(SOME_REJECTED).says("USING INDEX").rows();
    assert!(rows.iter().any(|row| row["id"] == 0));
    scratch.put("job.sql", keyed_by("email"));
    scratch.append("in/asks.txt", "?\n");
    assert_is_the_databases(scratch.once().exits(DONE).rows(), "members");
}

#[test]
fn a_table_outlives_the_changes_that_it_has_read_and_stops_for_those_that_it_has_not() {
    let (topic, mut all) = (SHARED.topic(1), messages("with-schema", "products"));
    // As compaction leaves them, the deletes are only tombstones.
    all.retain(|(_, value)| !value.contains(r#""op":"d""#));
    let scratch = Scratch::with_job(&asking(PRODUCTS, &topic, FORMAT));
    produce(&topic, &all);
    scratch.once().exits(DONE);
    age_out(&topic);
    scratch.append("in/asks.txt", "?\n");
    assert_is_the_databases(scratch.once().exits(DONE).rows(), "products");

    Scratch::with_job(&scratch.read("job.sql"))
        .once()
        .exits(FAILED)
        .says("offsets 0 to 11 are gone");
    produce(&topic, &all[..1]);
    age_out(&topic);
    scratch.once().exits(FAILED).says("offsets 12 to 12 are gone");
}

#[test]
fn a_running_job_has_all_that_was_committed_before_each_record_through_kills() {
    let topic = SHARED.topic(2);
    let scratch = Scratch::with_job(&format!(
        "{}; CREATE SOURCE asks (id INT) USING csv OPTIONS (path = 'in', header = false);
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT round FROM asks LEFT JOIN t USING (id)",
        declare("TABLE t", "id INT PRIMARY KEY, round INT", &topic, FORMAT)
    ));
    let producer: BaseProducer = SHARED.client(&[("transactional.id", &topic)]);
    producer.init_transactions(PATIENCE).unwrap();
    let mut job = None;
    for round in 0..8 {
        let ids = if round == 0 { 0..20_000 } else { 19_990..20_000 };
        let change = |id| json!({"op": "u", "after": {"id": id, "round": round}}).to_string();
        let changes = Vec::from_iter(ids.map(|id: i32| (id % 2, change(id))));
        let records =
            changes.iter().map(|(to, it)| BaseRecord::to(&topic).partition(*to).payload(it));
        producer.begin_transaction().unwrap();
        send(&producer, records);
        producer.commit_transaction(PATIENCE).unwrap();
        SHARED.await_committed(&topic, 20_000 + 10 * round);

        scratch.append("in/asks.csv", "19998\n19999\n");
        if round % 3 == 0 {
            drop(job.take());
            job = Some(scratch.start(&[]));
        }
        scratch.wait_for_rows(2 * round + 2);
    }
    assert_eq!(scratch.column("out", "round"), Vec::from_iter((0..16).map(|row| row / 2)));
    assert_eq!(job.unwrap().stop(), Some(DONE));
}
