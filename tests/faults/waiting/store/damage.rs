//! A replica's files are damaged, or wiped.

use std::{collections::BTreeMap, fs, path::Path};

use super::cluster::StoreCluster;

fn files_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let files = entries.filter(|it| it.path().is_file() && it.file_name() != "reserve");
    files.map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap())).collect()
}

/// Applies `damage` to each file whose name has this ending, and returns what the database then holds.
fn damage_files(folder: &Path, ending: &str, damage: impl Fn(&mut Vec<u8>)) -> Vec<u8> {
    for (name, mut bytes) in files_in(folder).into_iter().filter(|it| it.0.ends_with(ending)) {
        damage(&mut bytes);
        fs::write(folder.join(name), bytes).unwrap();
    }
    files_in(folder).into_iter().find(|it| it.0.ends_with(".db")).unwrap().1
}

#[track_caller]
fn assert_set_aside(folder: &Path, database: &[u8]) {
    let entries = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let mut kept = entries.filter(|it| it.is_dir()).flat_map(|it| files_in(&it).into_values());
    assert!(kept.any(|bytes| bytes == database), "the damaged database was changed or deleted");
}

#[test]
fn each_replica_in_turn_is_damaged_and_mended_from_the_others() {
    let mut store = StoreCluster::new();
    let flip_payloads: fn(&mut Vec<u8>) = |bytes| {
        let starts = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"batch-"));
        Vec::from_iter(starts).into_iter().for_each(|at| bytes[at] ^= 1);
    };
    let cases = [
        (".db", flip_payloads),
        ("-wal", |it| it.truncate(it.len() / 2)),
        ("", |it| it.fill(0xa5)),
    ];
    for (replica, (ending, damage)) in cases.into_iter().enumerate() {
        store.append();
        // Only a crash leaves a write-ahead log.
        if ending == "-wal" {
            store.kill(&[replica])
        } else {
            store.stop(replica)
        }
        let data = store.replicas[replica].data();
        let database = damage_files(&data, ending, damage);
        store.start(&[replica]);
        store.process(replica).wait_for_warning("damaged");
        assert_set_aside(&data, &database);
        if !ending.is_empty() {
            store.settle([0, 1, 2]);
        }
    }
    // The last has lost its key too, so the store cannot tell that its former self is gone for good.
    assert!(files_in(&store.replicas[2].data()).keys().any(|it| it.starts_with("key.set-aside-")));
    store.retire_unreachable();
    store.read_back();
}

#[test]
fn a_damaged_replica_neither_votes_nor_touches_its_files_while_there_is_no_leader() {
    let mut store = StoreCluster::new();
    let [leader, damaged, stale] = store.settle([0, 1, 2]);
    store.stop(stale);
    store.append();
    store.stop(damaged);
    store.kill(&[leader]);
    let data = store.replicas[damaged].data();
    let database = damage_files(&data, ".db", |bytes| bytes.truncate(bytes.len() / 2));
    let before = files_in(&data);
    [damaged, stale].into_iter().for_each(|replica| store.launch(replica, "--replicas 3"));
    store.process(damaged).wait_for_warning("damaged");
    store.assert_unavailable();
    assert!(files_in(&data) == before, "its files have changed");

    store.start(&[leader]);
    store.settle([0, 1, 2]);
    store.process(damaged).wait_for_note("ready ");
    assert_set_aside(&data, &database);
    store.read_back();
}

#[test]
fn a_wiped_replica_of_an_idle_store_catches_up_and_founds_nothing() {
    let mut store = StoreCluster::new();
    let [leader, ..] = store.settle([0, 1, 2]);
    store.kill(&[leader]);
    fs::remove_dir_all(store.replicas[leader].data()).unwrap();
    // With this flag it would need nobody else to found a store.
    store.launch(leader, "--replicas 1");
    store.process(leader).wait_for_note("ready ");
    store.retire_unreachable();
    store.read_back();
}

#[test]
fn a_wiped_replica_gives_no_vote_to_one_that_was_down() {
    let mut store = StoreCluster::new();
    let [leader, wiped, stale] = store.settle([0, 1, 2]);
    store.stop(stale);
    store.append();
    store.kill(&[leader, wiped]);
    // Its key stays, so that it comes back as the very node that was a voter.
    let data = store.replicas[wiped].data();
    for name in files_in(&data).into_keys().filter(|name| name != "key") {
        fs::remove_file(data.join(name)).unwrap();
    }
    [wiped, stale].into_iter().for_each(|replica| store.launch(replica, "--replicas 3"));
    store.assert_unavailable();
    store.start(&[leader]);
    store.read_back();
}
