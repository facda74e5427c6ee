//! What filters and labels save on the wire.

use std::time::Duration;

use rootcast_engine::{Outcome::Complete, Scope};
use rootcast_sim::{Conditions, Draft, Filter, Marking, Node};

use crate::stage::*;

/// What all nodes send for 2,000 messages of 1 KiB, so many at a time and so far apart.
fn cost(filter: Option<Filter>, together: u32, pause: Duration) -> usize {
    let (mut stage, scope) = (Stage::new(1, 3), topic("t"));
    let nodes = stage.others(&scope);
    filter.map(|filter| stage.choosy(nodes[0], &scope, filter));
    stage.tap();
    for first in (0..2000).step_by(together as usize) {
        let draft =
            |number| Draft { marking: Marking::about(number % 100), ..Draft::new(&scope, KIB) };
        stage.post_together(nodes[1], (first..first + together).map(draft)).unwrap();
        stage.run_for(pause);
    }
    stage.run_for(ms(200));
    let bytes = stage.wire_bytes();
    stage.kept_promises();
    bytes
}

#[test]
fn a_filter_that_passes_one_in_a_hundred_costs_a_twentieth_and_no_subscriber_less() {
    for (together, pause) in [(500, ms(20)), (1, ms(5)), (1, ms(1)), (1, ms(1) / 10)] {
        let filters = [Some(Filter::All), Some(only([7])), None];
        let [all, few, none] = filters.map(|filter| cost(filter, together, pause));
        println!("{together} every {pause:?}: {all}, {few} and {none} bytes");
        assert!(few * 100 <= all * 5 && none * 100 <= all * 3);
    }
}

#[test]
fn skips_are_not_held_while_a_receipt_is_awaited_and_delay_no_message() {
    let (mut stage, scope) = (Stage::new(1, 3), topic("t"));
    let nodes = stage.others(&scope);
    let reader = stage.choosy(nodes[0], &scope, only([7]));
    stage.round_trip(nodes[1], &scope);
    (0..3).for_each(|_| _ = stage.post_about(nodes[1], &scope, 0));
    let (began, wanted) = (stage.now(), stage.post_about(nodes[1], &scope, 7));
    stage.run_for(ms(2));
    assert_eq!(stage.got(reader), [(began + ms(2), wanted)]);

    stage.hurry(nodes[1]);
    let (began, rejected) = (stage.now(), stage.post_about(nodes[1], &scope, 0));
    assert_eq!((stage.receipt(rejected), stage.now() - began), ((Complete, 0), ms(4)));
}

/// How many frames spell a topic's name while some messages are published on it.
fn spellings(stage: &mut Stage, publisher: Node, scope: &Scope) -> usize {
    stage.tap();
    stage.stream(publisher, scope, ms(200));
    let name = scope.to_string().into_bytes();
    let frames =
        stage.tap().into_iter().map(|it| [&it.transmit.head[..], &it.transmit.body].concat());
    frames.filter(|frame| frame.windows(name.len()).any(|part| part == name)).count()
}

#[test]
fn a_topics_name_crosses_a_link_once_and_again_when_either_end_may_have_forgotten_it() {
    let (mut stage, scope) = (Stage::new(1, 4), topic("plant/seven/temperature"));
    let nodes = stage.others(&Scope::Under("plant/".into()));
    let (subscriber, publisher) = (nodes[0], nodes[1]);
    stage.reader(subscriber, patterns("plant/**"));
    assert_eq!([(); 2].map(|()| spellings(&mut stage, publisher, &scope)), [2, 0]);

    stage.split(&[subscriber]);
    stage.stream(publisher, &scope, secs(12));
    stage.heal();
    stage.stream(publisher, &scope, secs(12));
    assert_eq!(spellings(&mut stage, publisher, &scope), 0);

    stage.restart(subscriber, &[publisher]);
    stage.wait(secs(5), |it| it.is_ready(subscriber));
    stage.reader(subscriber, patterns("plant/**"));
    assert_eq!([(); 2].map(|()| spellings(&mut stage, publisher, &scope)), [1, 0]);

    stage.run_for(secs(100));
    assert_eq!([(); 2].map(|()| spellings(&mut stage, publisher, &scope)), [2, 0]);
    stage.lost_nothing();
}

#[test]
fn a_number_that_a_former_run_gave_a_topic_is_not_taken_for_the_new_runs() {
    for_seeds(20, |seed| {
        let (mut stage, topics) = (Stage::new(seed, 1), ["a", "b"].map(topic));
        topics.iter().for_each(|scope| _ = stage.reader(Node(0), scope));
        let guest = stage.guest(Node(0));
        topics.iter().for_each(|scope| _ = stage.round_trip(guest, scope));
        stage.leave(guest);
        stage.wait(secs(5), |it| it.engine(guest).is_none());
        stage.restart(guest, &[Node(0)]);
        stage.wait(secs(5), |it| it.is_ready(guest));
        stage.set_conditions(Conditions { loss: 0.2, ..Conditions::PERFECT });
        (0..3).for_each(|_| _ = stage.publish(guest, &topics[1], 8).unwrap());
        stage.run_for(secs(1));
        stage.set_conditions(Conditions::PERFECT);
        stage.kept_promises();
    });
}
