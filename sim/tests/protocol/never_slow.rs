//! Subscriptions that would rather take gaps than hold anyone back.

use rootcast_engine::{Outcome, Settings};
use rootcast_sim::{Choice, Node, Seen};

use crate::stage::*;

fn never_slow() -> Choice {
    Choice { never_slows: true, ..Choice::default() }
}

fn tight() -> Settings {
    Settings { cache_bytes: 1 << 18, ..small() }
}

fn replays(stage: &Stage, node: Node) -> u64 {
    stage.engine(node).unwrap().counters().replays
}

#[test]
fn one_that_does_not_read_costs_nobody_a_wait_and_gets_a_counted_gap() {
    // On another node, and on the publisher's own.
    for node in [Node(1), Node(3)] {
        let mut stage = Stage::with(1, 10, tight());
        let scope = topic("t");
        let (idle, healthy) =
            (stage.choosy(node, &scope, never_slow()), stage.reader(node, &scope));
        assert_eq!(stage.round_trip(Node(3), &scope), (Outcome::Complete, 1));
        stage.set_reading(idle, false);
        assert_eq!(stage.flood(Node(3), &scope, secs(2)), ms(0));
        assert!(stage.longest_silence(healthy) < ms(20));
        assert_eq!(stage.round_trip(Node(3), &scope).0, Outcome::Incomplete);
        assert_eq!(replays(&stage, Node(3)), 0);
        assert!(stage.engine(node).unwrap().counters().cached_bytes <= 1 << 17);

        stage.set_reading(idle, true);
        stage.run_for(secs(1));
        assert_eq!(stage.round_trip(Node(3), &scope), (Outcome::Complete, 1));
        let published = stage.kept_promises().messages.len();
        let missed = (published - stage.got(idle).len()) as u64;
        assert_eq!(stage.news(idle), [Seen::Gap(idle, Some(Node(3)), Some(missed))]);
        assert_eq!(stage.got(healthy).len(), published);
    }
}

#[test]
fn a_slow_one_sets_no_pace_and_is_not_sent_what_it_has_no_room_for() {
    for_seeds(4, |seed| {
        let mut stage = Stage::with(seed, 40, tight());
        let scope = topic("t");
        let (node, publisher) = (Node(7), Node(3));
        let slow = stage.choosy(node, &scope, never_slow());
        stage.round_trip(publisher, &scope);
        for _ in 0..30 {
            stage.set_reading(slow, false);
            assert_eq!(stage.flood(publisher, &scope, ms(100)), ms(0));
            stage.set_reading(slow, true);
        }
        let published = stage.kept_promises().messages.len();
        let missed = stage.news(slow).into_iter().map(|seen| match seen {
            Seen::Gap(_, _, Some(missed)) => missed as usize,
            other => panic!("{other:?}"),
        });
        let got = stage.got(slow).len();
        assert_eq!(got + missed.sum::<usize>(), published);
        assert!(got < published / 2 && replays(&stage, publisher) < got as u64 * 3 / 2);
    });
}

#[test]
fn one_that_is_a_little_behind_catches_up_from_its_own_node_after_the_publisher_has_left() {
    let mut stage = Stage::with(1, 10, small());
    let scope = topic("t");
    let (late, guest) = (stage.choosy(Node(1), &scope, never_slow()), stage.guest(Node(2)));
    stage.set_reading(late, false);
    stage.flood(guest, &scope, ms(200));
    stage.leave(guest);
    stage.wait(secs(1), |it| it.engine(guest).is_none());
    stage.set_reading(late, true);
    stage.lost_nothing();
}

#[test]
fn one_that_begins_in_the_past_spoils_no_receipt() {
    let mut stage = Stage::new(1, 10);
    let scope = topic("t");
    stage.stream(Node(3), &scope, secs(1));
    let reader = stage.choosy(Node(1), &scope, Choice { since: secs(5), ..never_slow() });
    assert_eq!(stage.round_trip(Node(3), &scope), (Outcome::Complete, 1));
    assert_eq!(stage.got(reader).len(), 51);
}
