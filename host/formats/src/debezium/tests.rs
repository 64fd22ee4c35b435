use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Schema};
use serde_json::{Value, json};
use wasmhost_core::Diagnostics;
use wasmhost_core::declaration::Name;

use super::*;

/// What a source of one column makes of `events`.
fn read(primary_key: &[&str], events: &[Value]) -> (Vec<ArrayRef>, Vec<(usize, String)>) {
    let mut declared = Declaration::new(Kind::Source, Name::new("s"), Name::new("json"));
    declared.columns = Some(Schema::new(vec![Field::new("id", DataType::Int32, true)]).into());
    declared.primary_key = primary_key.iter().map(|it| Name::new(*it)).collect();
    let make = |options: &mut OptionReader| Some(Parser::new(&declared, options));
    let parser = OptionReader::read(&declared, &mut Diagnostics::default(), make).unwrap();
    let texts = Vec::from_iter(events.iter().map(Value::to_string));
    let texts = Vec::from_iter(texts.iter().map(|it| Some(it.as_str())));
    let mut failures = Failures::default();
    (parser.read(&texts, &[], &mut failures).unwrap(), failures.into_sorted())
}

fn identities(events: &[Value]) -> Vec<Option<Vec<u8>>> {
    let (columns, _) = read(&[], events);
    columns[2].as_binary::<i32>().iter().map(|it| it.map(Vec::from)).collect()
}

#[test]
fn only_a_copy_of_an_event_shares_its_identity() {
    let event = |op, note, lsn, sent| {
        let row = json!({"id": 1, "note": note});
        json!({"op": op, "before": row, "after": row, "source": {"lsn": lsn}, "ts_ns": sent})
    };
    let mut all = identities(&[
        event("c", "a", 7, 1),
        event("c", "a", 7, 2),
        event("c", "a", 8, 1),
        event("c", "b", 7, 1),
        event("d", "a", 7, 1),
        // Equal rows of one snapshot.
        event("r", "a", 7, 1),
        event("r", "a", 7, 2),
    ]);
    assert_eq!(all[0], all[1]);
    all.sort();
    all.dedup();
    assert_eq!(all.iter().flatten().count(), 6);
    assert_eq!(identities(&[json!({"op": "c", "after": {"id": 1}})]), [None]);
}

#[test]
fn an_identity_is_as_checkpoints_have_stored_it() {
    let event = json!({"op": "c", "after": {"id": 1}, "source": {"lsn": 258}});
    let stored =
        [[0, 0, 0, 0, 0, 0, 0, 1, 2].as_slice(), &0xdf90_3e44_6cc7_e201_u64.to_be_bytes()].concat();
    assert_eq!(identities(&[event]), [Some(stored)]);
}

#[test]
fn a_keyed_source_rejects_a_delete_that_tells_another_index() {
    let delete = |id| {
        let before = json!({"id": id, "email": "bo@a.test"});
        json!({"op": "d", "before": before, "source": {"connector": "postgresql"}})
    };
    let (_, failures) = read(&["id"], &[delete(1), delete(0)]);
    assert_eq!(failures, [(1, wasmhost_core::connector::HIDDEN_KEY.into())]);
}
