//! Doom, kill and pardon, with the default settings.

use rootcast_engine::{PeerChange::*, PeerState, Settings};
use rootcast_sim::{Node, Seen};

use crate::stage::*;

#[test]
fn a_silent_peer_is_doomed_and_killed_in_the_times_of_each_preset() {
    for (settings, doom, kill) in
        [(Settings::lan(), ms(1500), secs(10)), (Settings::wan(), secs(10), secs(60))]
    {
        for phase in 0..20 {
            let mut stage = Stage::with(phase, 2, settings.clone());
            stage.run_for(secs(20) + settings.heartbeat * phase as u32 / 20);
            let crashed_at = stage.now();
            stage.crash(Node(1));
            assert!(stage.sees(Node(0), Node(1), Doomed) - crashed_at <= doom);
            assert_eq!(
                stage.engine(Node(0)).unwrap().peer_state(stage.id(Node(1))),
                Some(PeerState::Doomed)
            );
            assert!(
                (stage.sees(Node(0), Node(1), Killed) - crashed_at).abs_diff(kill) <= kill / 10
            );
        }
    }
}

#[test]
fn a_frozen_peer_is_pardoned_whether_doomed_or_killed_and_blames_nobody() {
    for frozen_for in [2, 60] {
        let mut stage = Stage::new(1, 3);
        let scope = topic("t");
        let frozen = stage.others(&scope)[0];
        let publisher = stage.others(&scope)[1];
        stage.reader(frozen, &scope);
        stage.freeze(frozen);
        stage.stream(publisher, &scope, secs(frozen_for));
        let thawed_at = stage.now();
        stage.thaw(frozen);
        assert!(stage.sees(publisher, frozen, Pardoned) - thawed_at < ms(100));
        stage.lost_nothing();
        let blames = |seen: &Seen| matches!(seen, Seen::Peer(node, _, Doomed) if *node == frozen);
        assert!(!stage.trace().iter().any(|record| blames(&record.seen)));
    }
}

#[test]
fn a_peer_that_leaves_is_seen_to_leave_and_is_never_doomed() {
    let mut stage = Stage::new(1, 3);
    let guest = stage.guest(Node(0));
    for peer in [guest, Node(1)] {
        stage.leave(peer);
        stage.run_for(secs(60));
        let changes = stage.trace().iter().filter_map(|record| match record.seen {
            Seen::Peer(Node(0), it, change) if it == peer => Some(change),
            _ => None,
        });
        assert_eq!(Vec::from_iter(changes), [Joined, Left]);
    }
}

#[test]
fn idle_upkeep_is_per_neighbour_and_not_per_topic() {
    let idle_bytes = |topics: usize| {
        let mut stage = Stage::new(1, 8);
        for index in 0..topics {
            stage.subscribe(Node(index % 8), topic(&index.to_string())).unwrap();
        }
        stage.run_for(secs(5));
        stage.idle_bytes()
    };
    assert!(idle_bytes(3000) <= idle_bytes(300) * 11 / 10);
}

#[test]
fn a_node_whose_connections_lapsed_in_a_pause_has_a_grace_to_make_them_anew() {
    let mut stage = Stage::new(1, 3);
    stage.run_for(secs(5));
    // The cut stands for the lapsed connections: no frame waits for it, and none passes at first.
    stage.split(&[Node(0)]);
    stage.freeze(Node(0));
    stage.run_for(secs(60));
    stage.crash(Node(2));
    stage.thaw(Node(0));
    let woken = stage.now();
    stage.run_for(secs(2));
    stage.heal();
    let wait = stage.sees(Node(0), Node(2), Doomed) - woken;
    assert!((secs(3)..secs(3) + Settings::lan().doom_time()).contains(&wait), "{wait:?}");
    let blame = Seen::Peer(Node(0), Node(1), Doomed);
    assert!(stage.trace().iter().all(|record| record.seen != blame));
}

#[test]
fn a_path_that_becomes_slower_than_all_tries_is_measured_anew_and_stops_flapping() {
    for_seeds(4, |seed| {
        let mut stage = Stage::new(seed, 4);
        let scope = topic("t");
        stage.nodes().for_each(|node| _ = stage.reader(node, &scope));
        stage.stream(Node(0), &scope, secs(1));
        stage.set_conditions(with_latency(ms(600)));
        stage.stream(Node(0), &scope, secs(30));
        let settled = stage.trace().len();
        stage.stream(Node(0), &scope, secs(20));
        let later = stage.trace()[settled..].iter();
        assert_eq!(later.filter(|it| matches!(it.seen, Seen::Peer(.., Doomed))).count(), 0);
        stage.lost_nothing();
    });
}

#[test]
fn greetings_that_always_come_too_late_do_not_pile_up() {
    let mut stage = Stage::new(1, 1);
    let guest = stage.guest(Node(0));
    let reader = stage.reader(guest, topic("t"));
    stage.set_conditions(with_latency(secs(12)));
    stage.run_for(secs(600));
    stage.tap();
    stage.run_for(secs(60));
    let frames = stage.tap().len();
    assert!(frames <= 60 * 2 * 10, "{frames}");
    stage.set_conditions(with_latency(ms(5)));
    stage.run_for(secs(60));
    stage.stream(Node(0), &topic("t"), secs(1));
    stage.kept_promises();
    assert_eq!(stage.got(reader).len(), 50);
}
