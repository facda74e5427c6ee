//! Directed cases on the simulated cluster.

use std::sync::Arc;

use super::{
    caller::{Caller, LEDGER},
    history::History,
    registers::{Action, Outcome, registers},
};
use crate::{
    ErrorKind, ReplicaExit,
    database::{self, Folder, Opened, Operation},
    platform::RealPlatform,
    records::{Entry, EntryId, EntryPayload},
    simulation::{
        Cluster, DamageKind, DiskFill, Stop, StoreFile, contents_of, damage_long_values, is_whole,
        settle,
    },
};

/// A store whose ledger has 1, 2 and 3, and so is in a blob.
fn founded(voters: u8) -> (Cluster, Caller) {
    founded_with_seed(1, voters)
}

fn founded_with_seed(seed: u64, voters: u8) -> (Cluster, Caller) {
    let mut cluster = Cluster::new(seed, registers);
    for _ in 0..voters {
        let host = cluster.add_host(voters);
        cluster.start(host);
    }
    let caller = Caller::new(&mut cluster, &History::default());
    (1..=3).for_each(|number| append(&mut cluster, &caller, number));
    settle(&mut cluster, voters);
    (cluster, caller)
}

/// The hosts, with the leader first.
fn by_role<const N: usize>(cluster: &mut Cluster) -> [usize; N] {
    cluster.look();
    std::array::from_fn(|offset| (cluster.leader().unwrap() + offset) % N)
}

#[track_caller]
fn append(cluster: &mut Cluster, caller: &Caller, number: u32) {
    let outcome = caller.call(cluster, LEDGER, Action::Append(number));
    assert_eq!(outcome, Outcome::Found((1..number).collect()));
}

#[track_caller]
fn assert_ledger_ends_in(cluster: &mut Cluster, caller: &Caller, last: u32) {
    assert_eq!(caller.call(cluster, LEDGER, Action::Read), Outcome::Found((1..=last).collect()));
}

/// The write is to another register than the ledger, since it may take effect later.
#[track_caller]
fn assert_no_answer(cluster: &mut Cluster, caller: &Caller) {
    for action in [Action::Read, Action::ReadLater, Action::Write(9)] {
        let caller = caller.clone();
        let call = cluster.spawn(async move { caller.try_call(LEDGER + 1, action, 80).await });
        assert_eq!(cluster.finish("the call has timed out", call), None, "{action:?}");
    }
}

#[test]
fn racing_founders_found_one_store() {
    for seed in 0..10 {
        let mut cluster = Cluster::new(seed, registers);
        (cluster.links.max_delay, cluster.links.loss) = (2 * seed, 0.03);
        for _ in 0..5 {
            let host = cluster.add_host(3);
            cluster.start(host);
            cluster.run_ticks(seed % 5 * 3);
        }
        cluster.run(40);
        (cluster.links.max_delay, cluster.links.loss) = (1, 0.0);
        settle(&mut cluster, 3);
    }
}

#[test]
fn a_store_forms_although_its_founder_is_wiped_before_its_first_election_ends() {
    let mut cluster = Cluster::new(1, registers);
    for _ in 0..3 {
        let host = cluster.add_host(3);
        cluster.start(host);
    }
    let mut with_id = Vec::new();
    while with_id.len() < 2 {
        assert!(cluster.now() < 100, "no store is founded");
        cluster.run_ticks(1);
        cluster.look();
        let new = (0..3).filter(|it| !cluster.hosts[*it].is_empty() && !with_id.contains(it));
        with_id.extend(Vec::from_iter(new));
    }
    cluster.wipe(with_id[0]);
    cluster.start(with_id[0]);
    settle(&mut cluster, 3);
}

#[test]
fn an_empty_member_that_is_cut_off_founds_nothing() {
    let (mut cluster, caller) = founded(3);
    let newcomers = [cluster.add_host(3), cluster.add_host(0)];
    cluster.isolate(&newcomers);
    newcomers.into_iter().for_each(|host| cluster.start(host));
    cluster.run(200);
    cluster.look();
    assert!(newcomers.iter().all(|host| cluster.hosts[*host].is_empty()));

    cluster.links.mend();
    settle(&mut cluster, 3);
    assert_ledger_ends_in(&mut cluster, &caller, 3);
}

#[test]
fn a_wiped_replica_of_an_idle_store_votes_again_without_waiting_a_minute() {
    let (mut cluster, caller) = founded(3);
    for host in by_role::<3>(&mut cluster) {
        let began = cluster.now();
        cluster.wipe(host);
        cluster.start(host);
        cluster.run_until("it votes again", |cluster| is_whole(cluster, 3));
        assert!(cluster.now() - began < 60, "it took {} heartbeats", cluster.now() - began);
    }
    assert_ledger_ends_in(&mut cluster, &caller, 3);
    settle(&mut cluster, 3);
}

#[test]
fn a_wiped_replica_has_no_vote_while_another_is_down() {
    let (mut cluster, caller) = founded(3);
    let [leader, wiped, behind] = by_role(&mut cluster);
    cluster.stop(behind, Stop::Crash);
    append(&mut cluster, &caller, 4);
    cluster.stop(leader, Stop::Crash);
    cluster.wipe(wiped);
    [wiped, behind].into_iter().for_each(|host| cluster.start(host));
    assert_no_answer(&mut cluster, &caller);

    cluster.start(leader);
    assert_ledger_ends_in(&mut cluster, &caller, 4);
    settle(&mut cluster, 3);
}

#[test]
fn a_leader_without_a_majority_answers_nothing() {
    let (mut cluster, caller) = founded(3);
    let [_, followers @ ..] = by_role::<3>(&mut cluster);
    followers.into_iter().for_each(|host| cluster.stop(host, Stop::PowerLoss));
    assert_no_answer(&mut cluster, &caller);

    cluster.start(followers[0]);
    append(&mut cluster, &caller, 4);
}

#[test]
fn a_leader_that_reaches_only_a_minority_gives_way() {
    let (mut cluster, caller) = founded(5);
    let [leader, _, down, others @ ..] = by_role::<5>(&mut cluster);
    cluster.stop(down, Stop::Crash);
    for other in others {
        cluster.links.cut(leader, other);
        cluster.links.cut(other, leader);
    }
    append(&mut cluster, &caller, 4);
}

#[test]
fn a_leader_whose_disk_hangs_hands_over() {
    let (mut cluster, caller) = founded(3);
    let [hung, ..] = by_role::<3>(&mut cluster);
    cluster.hosts[hung].machine().disk_ticks = 1 << 28;
    append(&mut cluster, &caller, 4);
    assert_ne!(by_role::<3>(&mut cluster)[0], hung, "it has answered what its disk lacks");
    assert_ledger_ends_in(&mut cluster, &caller, 4);
}

#[test]
fn one_wrong_clock_does_not_move_the_time_of_the_store() {
    const HOUR: i64 = 3_600_000;
    for (role, skew) in [(0, 9000 * HOUR), (0, -9000 * HOUR), (1, 9000 * HOUR)] {
        let (mut cluster, caller) = founded(3);
        let hosts = by_role::<3>(&mut cluster);
        let time = |cluster: &Cluster| cluster.hosts[0].records.as_ref().unwrap().applied.time;
        let before = time(&cluster);
        cluster.hosts[hosts[role]].machine().skew = skew;
        cluster.run(2);
        append(&mut cluster, &caller, 4);
        settle(&mut cluster, 3);
        let passed = (time(&cluster) - before).cast_signed();
        assert!((1..HOUR).contains(&passed), "{passed} ms with a skew of {skew}");
    }
}

#[test]
fn replicas_that_all_restart_on_new_nodes_find_each_other() {
    let (mut cluster, caller) = founded(3);
    for host in 0..3 {
        cluster.stop(host, Stop::PowerLoss);
        cluster.hosts[host].node = cluster.new_node_id();
        cluster.start(host);
    }
    append(&mut cluster, &caller, 4);
    settle(&mut cluster, 3);
}

#[test]
fn a_spare_replaces_a_voter_after_a_minute_and_that_returns_as_a_learner() {
    let (mut cluster, caller) = founded(3);
    let [_, absent, _] = by_role(&mut cluster);
    let spare = cluster.add_host(0);
    cluster.start(spare);
    cluster.stop(absent, Stop::Crash);
    let votes = |cluster: &mut Cluster, host| {
        cluster.look();
        cluster.membership().is_voter(cluster.replica_on(host).unwrap())
    };
    cluster.run(115);
    assert!(votes(&mut cluster, absent) && !votes(&mut cluster, spare));
    cluster.run(35);
    assert!(!votes(&mut cluster, absent) && votes(&mut cluster, spare));

    append(&mut cluster, &caller, 4);
    settle(&mut cluster, 3);
    cluster.start(absent);
    settle(&mut cluster, 3);
    assert!(!votes(&mut cluster, absent));
    assert_eq!(cluster.hosts[absent].machine().snapshots_installed, 1);
}

#[test]
fn a_voter_that_is_behind_the_log_gets_a_snapshot_in_place_of_its_own_entries() {
    // This seed has the smallest disks.
    let (mut cluster, caller) = founded_with_seed(0, 3);
    let [behind, others @ ..] = by_role::<3>(&mut cluster);
    let stranded = Caller::new(&mut cluster, &History::default());
    stranded.call(&mut cluster, LEDGER, Action::Read);
    cluster.isolate(&[behind, stranded.client.address]);
    let write = cluster.spawn(async move { stranded.try_call(LEDGER, Action::Write(99), 5).await });
    assert_eq!(cluster.finish("the write has timed out", write), None);
    (4..=24).for_each(|number| append(&mut cluster, &caller, number));
    for fill in [DiskFill::PastMargin, DiskFill::Empty] {
        others.iter().for_each(|host| cluster.hosts[*host].machine().fill = fill);
        cluster.run(30);
    }

    cluster.links.mend();
    settle(&mut cluster, 3);
    assert_eq!(cluster.hosts[behind].machine().snapshots_installed, 1);
    assert_ledger_ends_in(&mut cluster, &caller, 24);
}

#[test]
fn a_removed_replica_exits_whether_it_leads_follows_or_was_down() {
    let (mut cluster, caller) = founded(5);
    let remove = |cluster: &mut Cluster, host: usize| {
        let call = cluster.spawn(caller.client.clone().remove(cluster.hosts[host].node));
        cluster.finish("the removal is answered", call).map_err(|(kind, _)| kind)
    };
    let [leader, down, second, third, last] = by_role(&mut cluster);
    cluster.stop(down, Stop::Crash);
    for host in [down, leader, second, third] {
        assert_eq!(remove(&mut cluster, host), Ok(()));
        cluster.start(host);
        cluster.run_until("it has exited", |cluster| !cluster.hosts[host].is_running());
        assert_eq!(cluster.hosts[host].exit, Some(Ok(ReplicaExit::Removed)));
    }
    assert_eq!(remove(&mut cluster, last), Err(ErrorKind::Conflict));
    append(&mut cluster, &caller, 4);
    settle(&mut cluster, 1);
}

#[test]
fn a_removal_is_refused_if_the_store_would_depend_on_a_full_replica_that_is_behind() {
    let (mut cluster, caller) = founded(3);
    let [_, full, other] = by_role(&mut cluster);
    cluster.hosts[full].machine().fill = DiskFill::Exhausted;
    append(&mut cluster, &caller, 4);
    let removal = cluster.spawn(caller.client.clone().remove(cluster.hosts[other].node));
    let refusal = cluster.finish("the removal is answered", removal).unwrap_err();
    assert_eq!(refusal.0, ErrorKind::Conflict);
    append(&mut cluster, &caller, 5);
}

#[test]
fn a_sole_damaged_replica_fails_with_its_files_untouched() {
    for file in StoreFile::ALL {
        for kind in [DamageKind::KeepOnlyHeader, DamageKind::Delete] {
            let (mut cluster, caller) = founded(1);
            append(&mut cluster, &caller, 4);
            if file == StoreFile::Database {
                // Until then, the write-ahead log has a later copy of every page.
                cluster.hosts[0].shut_down();
                cluster.run_until("it has stopped", |cluster| !cluster.hosts[0].is_running());
            }
            cluster.stop(0, Stop::Crash);
            let folder = cluster.hosts[0].folder.clone();
            file.damage(&folder, kind, &mut cluster.random);
            let files = contents_of(&folder);
            cluster.start(0);
            cluster.run_until("it has exited", |cluster| !cluster.hosts[0].is_running());
            let error = cluster.hosts[0].exit.clone().unwrap().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Damaged, "{kind:?} of {file:?}: {error}");
            assert!(contents_of(&folder) == files, "{kind:?} of {file:?}");
            assert!(cluster.hosts[0].set_aside().is_empty());
        }
    }
}

#[test]
fn recovering_a_sole_replica_replaces_its_lost_sync_mark() {
    let (mut cluster, caller) = founded(1);
    cluster.stop(0, Stop::Crash);
    let folder = cluster.hosts[0].folder.clone();
    StoreFile::Mark.damage(&folder, DamageKind::Delete, &mut cluster.random);
    database::recover(&folder, Arc::new(RealPlatform)).unwrap();
    cluster.start(0);
    assert_ledger_ends_in(&mut cluster, &caller, 3);
}

#[test]
fn a_replica_that_has_lost_its_log_and_its_sync_mark_has_no_vote() {
    let (mut cluster, caller) = founded(3);
    let [leader, damaged, behind] = by_role(&mut cluster);
    cluster.stop(behind, Stop::Crash);
    append(&mut cluster, &caller, 4);
    [leader, damaged].into_iter().for_each(|host| cluster.stop(host, Stop::Crash));
    let folder = cluster.hosts[damaged].folder.clone();
    for file in [StoreFile::WriteAheadLog, StoreFile::Mark] {
        file.damage(&folder, DamageKind::Delete, &mut cluster.random);
    }
    let files = contents_of(&folder);
    [damaged, behind].into_iter().for_each(|host| cluster.start(host));
    assert_no_answer(&mut cluster, &caller);
    assert!(contents_of(&folder) == files, "no leader has answered yet");

    cluster.start(leader);
    assert_ledger_ends_in(&mut cluster, &caller, 4);
    settle(&mut cluster, 3);
    assert_eq!(cluster.hosts[damaged].set_aside().len(), 1);
}

#[test]
fn a_leader_that_reads_a_damaged_value_is_repaired_from_the_others() {
    let (mut cluster, caller) = founded(3);
    let [leader, ..] = by_role::<3>(&mut cluster);
    damage_long_values(&cluster.hosts[leader].folder);
    // This makes the readers drop what they have cached.
    caller.call(&mut cluster, LEDGER + 1, Action::Write(1));
    assert_ledger_ends_in(&mut cluster, &caller, 3);
    cluster.run_until("it has set its files aside", |it| it.hosts[leader].set_aside().len() == 1);
    settle(&mut cluster, 3);
}

#[test]
fn replicas_with_full_disks_restart_and_refuse_writes_but_take_deletes() {
    for voters in [1, 3] {
        let (mut cluster, caller) = founded(voters);
        for host in 0..voters.into() {
            cluster.hosts[host].machine().fill = DiskFill::Brim;
            cluster.stop(host, Stop::Crash);
            cluster.start(host);
        }
        assert_eq!(caller.call(&mut cluster, LEDGER, Action::Append(4)), Outcome::Full);
        let deleted = caller.call(&mut cluster, LEDGER, Action::Delete);
        assert_eq!(deleted, Outcome::Found(vec![1, 2, 3]));
        settle(&mut cluster, voters);

        cluster.hosts.iter().for_each(|host| host.machine().fill = DiskFill::Empty);
        cluster.run(2);
        append(&mut cluster, &caller, 1);
    }
}

#[test]
fn a_write_that_meets_suddenly_full_followers_does_not_block_deletes() {
    let (mut cluster, caller) = founded(3);
    let [_, followers @ ..] = by_role::<3>(&mut cluster);
    let writer = caller.clone();
    let write = cluster.spawn(async move { writer.try_call(LEDGER, Action::Append(4), 50).await });
    cluster.run_ticks(2);
    followers.into_iter().for_each(|host| cluster.hosts[host].machine().fill = DiskFill::Brim);
    assert_eq!(cluster.finish("the write ends", write), Some(Outcome::Found(vec![1, 2, 3])));
    assert_eq!(caller.call(&mut cluster, LEDGER, Action::Append(5)), Outcome::Full);
    assert_eq!(caller.call(&mut cluster, LEDGER, Action::Delete), Outcome::Found(vec![1, 2, 3, 4]));
}

#[test]
fn a_backup_of_a_running_replica_restores_the_store_for_its_clients() {
    let (mut cluster, caller) = founded(3);
    let [leader, ..] = by_role::<3>(&mut cluster);
    (4..=6).for_each(|number| append(&mut cluster, &caller, number));
    let restored = cluster.add_host(0);
    let [from, to] = [leader, restored].map(|host| cluster.hosts[host].folder.clone());
    database::backup(&from, &to, Arc::new(RealPlatform), &mut |_, it| Some(it)).unwrap();
    append(&mut cluster, &caller, 7);
    (0..3).for_each(|host| cluster.wipe(host));

    cluster.start(restored);
    assert_ledger_ends_in(&mut cluster, &caller, 6);
    (0..2).for_each(|host| cluster.start(host));
    append(&mut cluster, &caller, 7);
    settle(&mut cluster, 3);
}

#[test]
fn a_backup_is_ready_for_a_write_ahead_log_and_is_refused_if_an_entry_is_missing() {
    let (mut cluster, _) = founded(1);
    cluster.stop(0, Stop::Crash);
    let (from, [whole, lacking]) =
        (cluster.hosts[0].folder.clone(), [(); 2].map(|()| cluster.new_folder()));
    database::backup(&from, &whole, Arc::new(RealPlatform), &mut |_, it| Some(it)).unwrap();
    // These two bytes of SQLite's header say which journal it has.
    assert_eq!(std::fs::read(whole.join("store-1.db")).unwrap()[18..20], [2, 2]);

    let opened = Folder::lock(&from, Arc::new(RealPlatform)).unwrap().open("main");
    let Ok(Opened::Whole(mut source)) = opened else { panic!("it does not open") };
    let last = source.log().last.unwrap();
    let after_a_hole =
        Entry { id: EntryId { index: last.index + 2, ..last }, payload: EntryPayload::Blank };
    source.execute([&Operation::Append(vec![after_a_hole])].into_iter()).unwrap();
    let error = database::backup(&from, &lacking, Arc::new(RealPlatform), &mut |_, it| Some(it))
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Damaged);
}

#[test]
fn old_replicas_that_return_to_a_recovered_store_set_their_files_aside() {
    let (mut cluster, caller) = founded(3);
    let [old @ .., survivor] = by_role::<3>(&mut cluster);
    cluster.stop(survivor, Stop::Crash);
    caller.call(&mut cluster, LEDGER, Action::Append(99));
    old.into_iter().for_each(|host| cluster.stop(host, Stop::Crash));
    database::recover(&cluster.hosts[survivor].folder, Arc::new(RealPlatform)).unwrap();
    cluster.start(survivor);
    append(&mut cluster, &caller, 4);

    // They are a majority of the old epoch, and elect a leader before they meet the survivor.
    cluster.isolate(&old);
    old.into_iter().for_each(|host| cluster.start(host));
    cluster.run(50);
    cluster.links.mend();
    append(&mut cluster, &caller, 5);
    settle(&mut cluster, 3);
    assert_ledger_ends_in(&mut cluster, &caller, 5);
    assert!(old.iter().all(|host| cluster.hosts[*host].set_aside().len() == 1));
}

#[test]
fn a_recovered_replica_that_has_lost_its_log_does_not_recover_again() {
    let (mut cluster, caller) = founded(3);
    (0..3).for_each(|host| cluster.stop(host, Stop::Crash));
    let folder = cluster.hosts[0].folder.clone();
    database::recover(&folder, Arc::new(RealPlatform)).unwrap();
    (0..3).for_each(|host| cluster.start(host));
    cluster.run_until("the new epoch has three voters", |cluster| {
        is_whole(cluster, 3) && cluster.hosts[1].set_aside().len() == 1
    });
    append(&mut cluster, &caller, 4);

    cluster.stop(0, Stop::Crash);
    StoreFile::WriteAheadLog.damage(&folder, DamageKind::Delete, &mut cluster.random);
    cluster.start(0);
    settle(&mut cluster, 3);
    assert_ledger_ends_in(&mut cluster, &caller, 4);
}
