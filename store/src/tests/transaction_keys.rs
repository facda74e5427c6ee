//! `Transaction::keys` merges a round's writes with those of recent rounds, and with the database.

use std::{collections::BTreeSet, sync::Arc};

use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

use crate::{
    database::{Folder, Opened, Operation},
    platform::RealPlatform,
    records::{Entry, EntryId, EntryPayload},
    service::{ReadState, RecentWrites, Round, RoundStart},
    simulation::Random,
};

/// Few and short, so that they collide and are prefixes of each other.
fn random_key(random: &mut Random) -> Vec<u8> {
    (0..random.random_range(0..4)).map(|_| [0, 1, 255][random.random_range(0..3)]).collect()
}

#[test]
fn a_transaction_lists_the_keys_that_a_map_would() {
    let (path, platform) = (tempfile::tempdir().unwrap(), Arc::new(RealPlatform));
    let opened = Folder::lock(path.path(), platform.clone()).unwrap().open("main");
    let Ok(Opened::Whole(mut database)) = opened else { panic!("an empty folder does not open") };
    let (mut random, mut model) = (Random::seed_from_u64(0), BTreeSet::new());
    let (mut recent, mut deferred) = (RecentWrites::none(0), Vec::new());
    for index in 0..200 {
        let start = RoundStart {
            platform: platform.clone(),
            instant: Instant::now(),
            clock: 0..=0,
            epoch: 0,
            room: 0,
            removal_room: 0,
        };
        let mut round = Round::new(database.readers().view().unwrap(), recent, start);
        let share_of_puts = random.random();
        for _ in 0..random.random_range(0..40) {
            // The services on both sides must not show through.
            let (service, key) = (random.random_range(1..=3), random_key(&mut random));
            if random.random_bool(share_of_puts) {
                round.of_service(service).put(&key, "value");
                model.insert((service, key));
            } else {
                round.of_service(service).delete(&key);
                model.remove(&(service, key));
            }
            let range = random_key(&mut random)..random_key(&mut random);
            let limit = [0, 1, 2, 5, usize::MAX][random.random_range(0..5)];
            let expected = model.iter().filter(|it| it.0 == 2 && range.contains(&it.1));
            let expected = Vec::from_iter(expected.take(limit).map(|(_, key)| key.clone()));
            let keys = round.of_service(2).keys(&range.start[..]..&range.end[..], limit).unwrap();
            assert_eq!(keys, expected, "{limit} of {range:?} in round {index}");
        }
        let change;
        (change, _, recent) = round.finish();
        if !change.writes.is_empty() {
            let payload = EntryPayload::Change(change);
            deferred.push(Entry { id: EntryId { term: 1, index }, payload });
        }
        if random.random_bool(0.3) {
            let written = deferred.drain(..random.random_range(0..=deferred.len()));
            database.execute([&Operation::Apply(written.collect())].into_iter()).unwrap();
        }
    }
}
