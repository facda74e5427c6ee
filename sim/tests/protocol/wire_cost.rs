//! What filters and topic aliases save on the wire.

use std::time::Duration;

use rootcast_engine::{ReceiptOutcome::Complete, Scope};
use rootcast_sim::{NetworkConditions, SimNode, SubjectFilter};

use crate::harness::*;

/// What all nodes send for 2,000 messages of 1 KiB, so many at a time and so far apart.
fn cost(filter: Option<SubjectFilter>, together: u32, pause: Duration) -> usize {
    let (mut harness, scope) = (Harness::new(1, 3), topic("t"));
    let nodes = harness.others(&scope);
    filter.map(|filter| harness.subscription_with(nodes[0], &scope, filter));
    harness.tap();
    for first in (0..2000).step_by(together as usize) {
        let message_spec = |number| about(number % 100, &scope, KIB);
        harness
            .publish_together_with(nodes[1], (first..first + together).map(message_spec))
            .unwrap();
        harness.run_for(pause);
    }
    harness.run_for(ms(200));
    let bytes = harness.wire_bytes();
    harness.kept_promises();
    bytes
}

#[test]
fn a_filter_that_passes_one_in_a_hundred_costs_a_twentieth_and_no_subscriber_less() {
    for (together, pause) in [(500, ms(20)), (1, ms(5)), (1, ms(1)), (1, ms(1) / 10)] {
        let filters = [Some(SubjectFilter::All), Some(only([7])), None];
        let [all, few, none] = filters.map(|filter| cost(filter, together, pause));
        println!("{together} every {pause:?}: {all}, {few} and {none} bytes");
        assert!(few * 100 <= all * 5 && none * 100 <= all * 3);
    }
}

#[test]
fn skips_are_not_held_while_a_receipt_is_awaited_and_delay_no_message() {
    let (mut harness, scope) = (Harness::new(1, 3), topic("t"));
    let nodes = harness.others(&scope);
    let subscription = harness.subscription_with(nodes[0], &scope, only([7]));
    harness.round_trip(nodes[1], &scope);
    (0..3).for_each(|_| _ = harness.publish_about(nodes[1], &scope, 0));
    let (began, wanted) = (harness.now(), harness.publish_about(nodes[1], &scope, 7));
    harness.run_for(ms(2));
    assert_eq!(harness.got(subscription), [(began + ms(2), wanted)]);

    harness.expedite_receipts(nodes[1]);
    let (began, rejected) = (harness.now(), harness.publish_about(nodes[1], &scope, 0));
    assert_eq!((harness.receipt(rejected), harness.now() - began), ((Complete, 0), ms(4)));
}

/// How many frames define a topic's alias while some messages are published on it.
fn alias_definitions(harness: &mut Harness, publisher: SimNode, scope: &Scope) -> usize {
    harness.tap();
    harness.publish_steadily(publisher, scope, ms(200));
    let name = scope.to_string().into_bytes();
    let frames =
        harness.tap().into_iter().map(|it| [&it.transmit.head[..], &it.transmit.body].concat());
    frames.filter(|frame| frame.windows(name.len()).any(|part| part == name)).count()
}

#[test]
fn a_topics_name_crosses_a_link_once_and_again_when_either_end_may_have_forgotten_it() {
    let (mut harness, scope) = (Harness::new(1, 4), topic("plant/seven/temperature"));
    let nodes = harness.others(&Scope::Under("plant/".into()));
    let (subscriber, publisher) = (nodes[0], nodes[1]);
    harness.subscription(subscriber, patterns("plant/**"));
    assert_eq!([(); 2].map(|()| alias_definitions(&mut harness, publisher, &scope)), [2, 0]);

    harness.split(&[subscriber]);
    harness.publish_steadily(publisher, &scope, secs(12));
    harness.heal_last_cut();
    harness.publish_steadily(publisher, &scope, secs(12));
    assert_eq!(alias_definitions(&mut harness, publisher, &scope), 0);

    harness.restart(subscriber, &[publisher]);
    harness.wait(secs(5), |it| it.is_ready(subscriber));
    harness.subscription(subscriber, patterns("plant/**"));
    assert_eq!([(); 2].map(|()| alias_definitions(&mut harness, publisher, &scope)), [1, 0]);

    harness.run_for(secs(100));
    assert_eq!([(); 2].map(|()| alias_definitions(&mut harness, publisher, &scope)), [2, 0]);
    harness.lost_nothing();
}

#[test]
fn an_alias_from_an_earlier_incarnation_is_not_taken_for_the_new_ones() {
    for_seeds(20, |seed| {
        let (mut harness, topics) = (Harness::new(seed, 1), ["a", "b"].map(topic));
        topics.iter().for_each(|scope| _ = harness.subscription(SimNode(0), scope));
        let guest = harness.guest(SimNode(0));
        topics.iter().for_each(|scope| _ = harness.round_trip(guest, scope));
        harness.leave(guest);
        harness.wait(secs(5), |it| it.engine(guest).is_none());
        harness.restart(guest, &[SimNode(0)]);
        harness.wait(secs(5), |it| it.is_ready(guest));
        harness.set_conditions(lossy(0.2));
        (0..3).for_each(|_| _ = harness.publish(guest, &topics[1], 8).unwrap());
        harness.run_for(secs(1));
        harness.set_conditions(NetworkConditions::PERFECT);
        harness.kept_promises();
    });
}
