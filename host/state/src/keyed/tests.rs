use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

/// Many share a prefix, and some are prefixes of others.
fn any_key(random: &mut Rng) -> Vec<u8> {
    let length = random.usize(..8);
    let long = vec![7; [0, 0, 9, 200][random.usize(..4)]];
    long.into_iter().chain((0..length).map(|_| [0, 1, 2, 255][random.usize(..4)])).collect()
}

/// As in real stores, a key's time follows from the key.
fn expiry(key: &[u8]) -> i64 {
    key.iter().map(|byte| i64::from(*byte)).sum::<i64>() % 100 - 50
}

fn any_changes(random: &mut Rng) -> BTreeMap<Vec<u8>, Option<Vec<u8>>> {
    let count = [3, 300, 9000][random.usize(..3)];
    let change = |_| {
        let length = if random.usize(..500) == 0 { 9000 } else { random.usize(..20) };
        (any_key(random), (random.u8(..4) > 0).then(|| vec![random.u8(..); length]))
    };
    (0..count).map(change).collect()
}

fn apply(model: &mut Model, changes: BTreeMap<Vec<u8>, Option<Vec<u8>>>) {
    for (key, value) in changes {
        match value {
            Some(value) => model.insert(key, value),
            None => model.remove(&key),
        };
    }
}

fn check_reads(store: &Store, model: &Model, random: &mut Rng) {
    let (mut cursor, mut all) = (store.cursor(), Model::new());
    cursor.scan(&[], |key, value| Ok(all.insert(key.into(), value.into()).is_none())).unwrap();
    assert!(all == *model && store.count().unwrap() == model.len() as u64);
    for _ in 0..50 {
        let key = any_key(random);
        let mut later = model.range(key.clone()..).map(|(key, value)| (&**key, &**value));
        assert_eq!(cursor.seek(&key).unwrap(), later.next());
        if random.bool() {
            assert_eq!(cursor.advance().unwrap(), later.next());
        }
        let before = model.range(..key.clone()).next_back();
        assert_eq!(cursor.last_before(&key).unwrap().as_ref().map(|(k, v)| (k, v)), before);
        let mut earlier = model.range(..key.clone()).rev().take(300);
        let is_next = |key: &[u8], value: &[u8]| {
            let next = earlier.next().map(|(key, value)| (&**key, &**value));
            Ok(next.inspect(|next| assert_eq!(*next, (key, value))).is_some())
        };
        cursor.scan_back(&key, is_next).unwrap();
        assert_eq!(earlier.next(), None);
    }
}

#[test]
fn a_store_behaves_as_a_sorted_map() {
    for seed in 0..6 {
        let (random, mut model) = (&mut Rng::with_seed(seed), Model::new());
        let store = Store::scratch(&Pool::new((1 + seed as usize % 2).try_into().unwrap()));
        let store = store.unwrap();
        for _ in 0..8 {
            let edits = any_changes(random);
            let changes = edits.iter().map(|(key, value)| Change {
                key,
                value: value.as_deref(),
                expires: Some(expiry(key)),
            });
            if random.bool() {
                store.put(changes);
            } else {
                store.write(&Vec::from_iter(changes)).unwrap();
            }
            apply(&mut model, edits);
            let keys = Vec::from_iter((0..200).map(|_| any_key(random)));
            let values = store.get(&Vec::from_iter(keys.iter().map(Vec::as_slice))).unwrap();
            assert!(values.iter().eq(keys.iter().map(|it| model.get(it).map(Vec::as_slice))));

            if random.bool() {
                store.expire(-45).unwrap();
                model.retain(|key, _| expiry(key) > -45);
            }
            let (watermark, mut taken) = (random.i64(-60..-20), Vec::new());
            while let Some(page) = store.take_expired(watermark, 100).unwrap() {
                taken.extend(page.iter().map(|(key, value)| (key.to_vec(), value.to_vec())));
            }
            let mut due = Vec::from_iter(model.extract_if(.., |it, _| expiry(it) <= watermark));
            due.sort_by_key(|(key, _)| expiry(key));
            assert!(taken == due, "seed {seed}");

            store.flush().unwrap();
            let prefix = [random.u8(..3), random.u8(..3)];
            store.delete_prefix(&prefix).and_then(|()| store.flush()).unwrap();
            model.retain(|key, _| !key.starts_with(&prefix));
            check_reads(&store, &model, random);
        }
    }
}

/// A store whose sieve has some memory, and its database.
fn sifted(sieves: &Sieves) -> (Store, Arc<Mutex<Connection>>) {
    let database = Connection::open_in_memory().unwrap();
    database.execute_batch(&format!("{SCHEMA} BEGIN")).unwrap();
    let (database, pool) = (Arc::new(Mutex::new(database)), Pool::new(2.try_into().unwrap()));
    sieves.allow(1 << 20);
    (Store::new(&database, 1, sieves.of(1), &pool), database)
}

fn write(store: &Store, model: &mut Model, changes: BTreeMap<Vec<u8>, Option<Vec<u8>>>) {
    let all = changes.iter().map(|(key, it)| Change { key, value: it.as_deref(), expires: None });
    store.write(&Vec::from_iter(all)).unwrap();
    apply(model, changes);
}

/// Some are new, some replace a value, and a few delete one.
fn scattered(random: &mut Rng) -> BTreeMap<Vec<u8>, Option<Vec<u8>>> {
    let change = |_| {
        let key = Vec::from_iter((0..8).map(|_| [0, 1, 2, 255][random.usize(..4)]));
        (key, (random.u8(..20) > 0).then(|| vec![random.u8(..); 20]))
    };
    (0..200).map(change).collect()
}

#[test]
fn scattered_keys_go_to_few_runs_that_read_as_one_map_while_they_are_merged() {
    let (random, mut model) = (&mut Rng::with_seed(1), Model::new());
    let ((store, _), mut most_runs, mut has_sifted) = (sifted(&Sieves::default()), 0, false);
    for round in 0..150 {
        write(&store, &mut model, scattered(random));
        let keys = Vec::from_iter(scattered(random).into_keys().take([5, 200][round % 2]));
        let values = store.get(&Vec::from_iter(keys.iter().map(Vec::as_slice))).unwrap();
        assert!(values.iter().eq(keys.iter().map(|it| model.get(it).map(Vec::as_slice))));
        most_runs = most_runs.max(store.runs.all().unwrap().len());
        has_sifted |= store.runs.sieve.has_filter();
        if round % 10 == 0 {
            check_reads(&store, &model, random);
        }
    }
    assert!((4..16).contains(&most_runs) && has_sifted, "{most_runs} runs");

    let copy = Store::scratch(&Pool::inline()).unwrap();
    copy.copy_from(&store).unwrap();
    check_reads(&copy, &model, random);
}

#[test]
fn a_scan_misses_no_key_that_a_merge_moves_meanwhile() {
    let (random, mut model) = (&mut Rng::with_seed(2), Model::new());
    let store = Store::scratch(&Pool::inline()).unwrap();
    (0..20).for_each(|_| write(&store, &mut model, scattered(random)));
    let (before, mut seen) = (model.clone(), Vec::new());
    let mut visit = |key: &[u8], _: &[u8]| {
        seen.push(key.to_vec());
        if seen.len() % 100 == 0 {
            let mut added = scattered(random);
            added.retain(|_, value| value.is_some());
            write(&store, &mut model, added);
        }
        Ok(true)
    };
    store.cursor().scan(&[], &mut visit).unwrap();
    assert!(seen.is_sorted_by(|a, b| a < b));
    assert!(before.keys().all(|key| seen.binary_search(key).is_ok()));
}

#[test]
fn a_store_that_is_emptied_leaves_no_block() {
    let (random, mut model) = (&mut Rng::with_seed(3), Model::new());
    let (store, database) = sifted(&Sieves::default());
    (0..40).for_each(|_| write(&store, &mut model, scattered(random)));
    store.clear().unwrap();
    let count = "SELECT count(*) FROM blocks";
    assert_eq!(database.lock().unwrap().query_one(count, [], |row| row.get(0)), Ok(0));
}
