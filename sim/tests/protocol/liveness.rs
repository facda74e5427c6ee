//! Doom, kill and pardon, with the default settings.

use rootcast_engine::{PeerChange::*, PeerState, Settings};
use rootcast_sim::{SimNode, TraceEvent};

use crate::harness::*;

#[test]
fn a_silent_peer_is_doomed_and_killed_in_the_times_of_each_preset() {
    for (settings, doom, kill) in
        [(Settings::lan(), ms(1500), secs(10)), (Settings::wan(), secs(10), secs(60))]
    {
        for phase in 0..20 {
            let mut harness = Harness::with(phase, 2, settings.clone());
            harness.run_for(secs(20) + settings.heartbeat * phase as u32 / 20);
            let crashed_at = harness.now();
            harness.crash(SimNode(1));
            assert!(harness.sees(SimNode(0), SimNode(1), Doomed) - crashed_at <= doom);
            assert_eq!(
                harness.engine(SimNode(0)).unwrap().peer_state(harness.id(SimNode(1))),
                Some(PeerState::Doomed)
            );
            assert!(
                (harness.sees(SimNode(0), SimNode(1), Killed) - crashed_at).abs_diff(kill)
                    <= kill / 10
            );
        }
    }
}

#[test]
fn a_frozen_peer_is_pardoned_whether_doomed_or_killed_and_blames_nobody() {
    for frozen_for in [2, 60] {
        let mut harness = Harness::new(1, 3);
        let scope = topic("t");
        let frozen = harness.others(&scope)[0];
        let publisher = harness.others(&scope)[1];
        harness.subscription(frozen, &scope);
        harness.freeze(frozen);
        harness.publish_steadily(publisher, &scope, secs(frozen_for));
        let thawed_at = harness.now();
        harness.thaw(frozen);
        assert!(harness.sees(publisher, frozen, Pardoned) - thawed_at < ms(100));
        harness.lost_nothing();
        let blames = |event: &TraceEvent| matches!(event, TraceEvent::Peer(node, _, Doomed) if *node == frozen);
        assert_eq!(harness.count(blames), 0);
    }
}

#[test]
fn a_peer_that_leaves_is_seen_to_leave_and_is_never_doomed() {
    let mut harness = Harness::new(1, 3);
    let guest = harness.guest(SimNode(0));
    for peer in [guest, SimNode(1)] {
        harness.leave(peer);
        harness.run_for(secs(60));
        let changes = harness.trace().iter().filter_map(|record| match record.event {
            TraceEvent::Peer(SimNode(0), it, change) if it == peer => Some(change),
            _ => None,
        });
        assert_eq!(Vec::from_iter(changes), [Joined, Left]);
    }
}

#[test]
fn idle_upkeep_is_per_neighbour_and_not_per_topic() {
    let idle_bytes = |topics: usize| {
        let mut harness = Harness::new(1, 8);
        for index in 0..topics {
            harness.subscribe(SimNode(index % 8), topic(&index.to_string())).unwrap();
        }
        harness.run_for(secs(5));
        harness.idle_bytes()
    };
    assert!(idle_bytes(3000) <= idle_bytes(300) * 11 / 10);
}

#[test]
fn a_node_whose_connections_lapsed_in_a_pause_dooms_nobody_for_a_grace_if_none_answers() {
    let mut harness = Harness::new(1, 3);
    harness.run_for(secs(5));
    harness.split(&[SimNode(0)]);
    harness.freeze(SimNode(0));
    harness.run_for(secs(60));
    harness.thaw(SimNode(0));
    let woken = harness.now();
    for peer in [SimNode(1), SimNode(2)] {
        let wait = harness.sees(SimNode(0), peer, Doomed) - woken;
        assert!((secs(3)..secs(3) + Settings::lan().doom_time()).contains(&wait), "{wait:?}");
    }
}

#[test]
fn a_node_whose_connections_lapsed_in_a_pause_dooms_nobody_until_it_has_made_one_anew() {
    let mut harness = Harness::new(1, 3);
    harness.run_for(secs(5));
    // The cut stands for the lapsed connections: no frame waits for it, and none passes at first.
    harness.split(&[SimNode(0)]);
    harness.freeze(SimNode(0));
    harness.run_for(secs(60));
    harness.crash(SimNode(2));
    harness.thaw(SimNode(0));
    let woken = harness.now();
    harness.run_for(secs(2));
    harness.heal_last_cut();
    // From the first answer on, the other peers have the usual time.
    let usual = secs(2) + harness.settings.max_resend_timeout * harness.settings.max_tries;
    let wait = harness.sees(SimNode(0), SimNode(2), Doomed) - woken;
    assert!((usual..usual + ms(200)).contains(&wait), "{wait:?}");
    let blame = TraceEvent::Peer(SimNode(0), SimNode(1), Doomed);
    assert!(harness.trace().iter().all(|record| record.event != blame));
}

#[test]
fn a_path_that_becomes_slower_than_all_tries_is_measured_anew_and_stops_flapping() {
    for_seeds(4, |seed| {
        let mut harness = Harness::new(seed, 4);
        let scope = topic("t");
        harness.subscribe_all(&scope);
        harness.publish_steadily(SimNode(0), &scope, secs(1));
        harness.set_conditions(with_latency(ms(600)));
        harness.publish_steadily(SimNode(0), &scope, secs(30));
        let settled = harness.trace().len();
        harness.publish_steadily(SimNode(0), &scope, secs(20));
        let later = harness.trace()[settled..].iter();
        assert_eq!(later.filter(|it| matches!(it.event, TraceEvent::Peer(.., Doomed))).count(), 0);
        harness.lost_nothing();
    });
}

#[test]
fn greetings_that_always_come_too_late_do_not_pile_up() {
    let mut harness = Harness::new(1, 1);
    let guest = harness.guest(SimNode(0));
    let subscription = harness.subscription(guest, topic("t"));
    harness.set_conditions(with_latency(secs(12)));
    harness.run_for(secs(600));
    harness.tap();
    harness.run_for(secs(60));
    let frames = harness.tap().len();
    assert!(frames <= 60 * 2 * 10, "{frames}");
    harness.set_conditions(with_latency(ms(5)));
    harness.run_for(secs(60));
    harness.publish_steadily(SimNode(0), &topic("t"), secs(1));
    harness.kept_promises();
    assert_eq!(harness.got(subscription).len(), 50);
}
