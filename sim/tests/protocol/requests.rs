//! Requests, and what a publisher may learn of its audience.

use rootcast_engine::{Census, Listening, Reach, Role, Settings, Topic};
use rootcast_sim::{Choice, Conditions, Filter, Marking, Node, Reply, Request, Seen};

use crate::stage::*;

fn name() -> Topic {
    Topic::new("a/b").unwrap()
}

fn responder(filter: Filter) -> Choice {
    Choice { role: Role::Responder { group: None }, ..filter.into() }
}

fn send(stage: &mut Stage, node: Node, subject: u32, reach: Reach) -> Request {
    stage.request(node, &name(), Marking::about(subject), reach).unwrap()
}

fn replies(stage: &mut Stage, request: Request) -> Vec<Reply> {
    stage.wait_for(secs(60), |seen| (*seen == Seen::Finished(request)).then_some(()));
    let replies = stage.trace().iter().filter_map(|record| match record.seen {
        Seen::Answered(answered, reply) if answered == request => Some(reply),
        _ => None,
    });
    let mut replies = Vec::from_iter(replies);
    replies.sort_unstable();
    replies
}

fn ask(stage: &mut Stage, node: Node, subject: u32, reach: Reach) -> Vec<Reply> {
    let request = send(stage, node, subject, reach);
    replies(stage, request)
}

#[test]
fn a_request_reaches_the_one_responder_that_matches_and_no_subscriber() {
    let mut stage = Stage::new(1, 8);
    let reader = stage.reader(Node(4), topic("a/b"));
    stage.choosy(Node(1), topic("a/b"), responder(only([1])));
    stage.choosy(Node(2), patterns("a/*"), responder(only([2])));
    stage.choosy(Node(3), patterns("**"), Choice { fails: true, ..responder(only([3])) });
    for asker in [Node(1), stage.guest(Node(0))] {
        let all = [1, 2, 3, 4].map(|subject| ask(&mut stage, asker, subject, Reach::One)).concat();
        let [one, two, three] = [1, 2, 3].map(Node);
        assert_eq!(all, [Reply::Done(one), Reply::Done(two), Reply::Failed(three), Reply::Nobody]);
    }
    stage.kept_promises();
    assert_eq!(stage.got(reader), []);
}

#[test]
fn nobody_is_told_at_once_and_several_after_a_round_trip_and_no_handler_runs() {
    let mut stage = Stage::new(1, 8);
    assert_eq!(ask(&mut stage, Node(0), 0, Reach::One), [Reply::Nobody]);
    let both = [1, 2].map(|node| stage.choosy(Node(node), topic("a/b"), responder(only([1]))));
    let began = stage.now();
    assert_eq!(ask(&mut stage, Node(0), 0, Reach::All), [Reply::Nobody]);
    assert_eq!(stage.now(), began);
    // The first request makes the paths to the responders and back.
    for asker in [Node(1), Node(0)] {
        assert_eq!(ask(&mut stage, asker, 1, Reach::One), [Reply::Several(2)]);
    }
    let began = stage.now();
    assert_eq!(ask(&mut stage, Node(0), 1, Reach::One), [Reply::Several(2)]);
    assert_eq!(stage.now() - began, ms(2));
    stage.kept_promises();
    assert_eq!(both.map(|it| stage.taken(it).len()), [0, 0]);
}

#[test]
fn a_request_that_matches_several_delays_no_later_one() {
    let mut stage = Stage::new(1, 8);
    stage.choosy(Node(1), topic("a/b"), responder(only([1, 2])));
    stage.choosy(Node(2), topic("a/b"), responder(only([1])));
    let time_of_a_request = |stage: &mut Stage| {
        let began = stage.now();
        assert_eq!(ask(stage, Node(0), 2, Reach::One), [Reply::Done(Node(1))]);
        stage.now() - began
    };
    time_of_a_request(&mut stage);
    let alone = time_of_a_request(&mut stage);
    send(&mut stage, Node(0), 1, Reach::One);
    assert_eq!(time_of_a_request(&mut stage), alone);
}

#[test]
fn a_crashed_responder_does_not_count_beside_the_one_that_replaces_it() {
    for_seeds(10, |seed| {
        let mut stage = Stage::new(seed, 8);
        let crashed = stage.guest(Node(1));
        stage.choosy(crashed, topic("a/b"), responder(Filter::All));
        stage.crash(crashed);
        let successor = stage.guest(Node(2));
        stage.choosy(successor, topic("a/b"), responder(Filter::All));
        assert_eq!(ask(&mut stage, Node(0), 0, Reach::One), [Reply::Done(successor)]);
        stage.kept_promises();
    });
}

#[test]
fn a_subscriber_that_asks_again_after_a_long_pause_does_not_go_by_what_it_heard_before() {
    let mut stage = Stage::with(1, 4, Settings { retention_age: secs(20), ..Settings::lan() });
    stage.nodes().for_each(|node| _ = stage.reader(node, patterns("**")));
    stage.nodes().for_each(|node| _ = stage.reader(node, patterns("a/**")));
    stage.nodes().for_each(|node| _ = stage.reader(node, topic("a/b")));
    stage.choosy(Node(1), topic("a/b"), responder(Filter::All));
    for node in stage.nodes().chain(stage.nodes()) {
        assert_eq!(ask(&mut stage, node, 0, Reach::One), [Reply::Done(Node(1))]);
        stage.run_for(secs(25));
    }
}

#[test]
fn a_round_trip_to_a_known_responder_is_two_hops() {
    let mut stage = Stage::new(1, 20);
    stage.choosy(Node(1), topic("a/b"), responder(Filter::All));
    ask(&mut stage, Node(2), 0, Reach::One);
    let began = stage.now();
    assert_eq!(ask(&mut stage, Node(2), 0, Reach::One), [Reply::Done(Node(1))]);
    assert_eq!(stage.now() - began, ms(2));
}

#[test]
fn many_requests_in_flight_are_each_handled_once_whatever_is_lost_or_repeated() {
    for_seeds(5, |seed| {
        let mut stage = Stage::with(seed, 6, Settings { max_in_flight: 16, ..Settings::lan() });
        let choice = Choice { effort: ms(20), ..responder(Filter::All) };
        let handler = stage.choosy(Node(1), topic("a/b"), choice);
        stage.set_conditions(Conditions { loss: 0.15, repeat: 0.2, ..with_latency(ms(2)) });
        for request in Vec::from_iter((0..200).map(|_| send(&mut stage, Node(2), 0, Reach::One))) {
            assert_eq!(replies(&mut stage, request), [Reply::Done(Node(1))]);
        }
        stage.kept_promises();
        assert_eq!(stage.taken(handler).len(), 200);
    });
}

#[test]
fn a_handler_that_takes_minutes_is_waited_for() {
    let mut stage = Stage::new(1, 3);
    stage.choosy(Node(1), topic("a/b"), Choice { effort: secs(200), ..responder(Filter::All) });
    let request = send(&mut stage, Node(2), 0, Reach::One);
    stage.run_for(secs(199));
    assert_eq!(replies(&mut stage, request), [Reply::Done(Node(1))]);
}

#[test]
fn a_broadcast_has_one_answer_of_each_party_and_ends_when_a_responder_dies() {
    for_seeds(8, |seed| {
        let mut stage = Stage::new(seed, 8);
        let group = Role::Responder { group: Some("g".into()) };
        stage.choosy(Node(1), topic("a/b"), responder(Filter::All));
        stage.choosy(Node(2), topic("a/b"), Choice { effort: secs(5), ..responder(Filter::All) });
        (0..2).for_each(|_| _ = stage.choosy(Node(3), topic("a/b"), group.clone()));
        let request = send(&mut stage, Node(4), 0, Reach::All);
        stage.run_for(secs(1));
        stage.crash(Node(2));
        let (began, told) = (stage.now(), replies(&mut stage, request));
        assert_eq!(told, [Reply::Done(Node(1)), Reply::Done(Node(3)), Reply::Lost(Node(2))]);
        assert!(stage.now() - began < secs(8), "{:?}", stage.now() - began);
        stage.kept_promises();
    });
}

#[test]
fn a_responder_that_leaves_first_answers_what_it_has_taken() {
    let mut stage = Stage::new(1, 4);
    stage.choosy(Node(1), topic("a/b"), Choice { effort: secs(2), ..responder(Filter::All) });
    let request = send(&mut stage, Node(2), 0, Reach::One);
    stage.run_for(secs(1));
    stage.leave(Node(1));
    assert_eq!(ask(&mut stage, Node(2), 0, Reach::One), [Reply::Nobody]);
    assert_eq!(replies(&mut stage, request), [Reply::Done(Node(1))]);
}

#[test]
fn an_advertiser_knows_who_is_listening_as_soon_as_they_are() {
    let mut stage = Stage::new(1, 8);
    let node = stage.guest(Node(0));
    let listening = |stage: &mut Stage| {
        let word = stage.call(node, |engine, now| engine.listening(now, &name())).unwrap();
        word.map(|Listening { has_subscribers, has_responders }| (has_subscribers, has_responders))
    };
    stage.call(node, |engine, now| engine.advertise(now, &name())).unwrap();
    assert_eq!(listening(&mut stage), None);
    stage.run_for(secs(300));
    assert!(stage.trace().iter().any(|record| record.seen == Seen::Word(node)));
    assert_eq!(listening(&mut stage), Some((false, false)));

    stage.reader(Node(3), patterns("a/c/*"));
    stage.reader(Node(3), patterns("*/c"));
    stage.choosy(Node(1), topic("a/b"), responder(Filter::All));
    assert_eq!(listening(&mut stage), Some((false, true)));
    let reader = stage.reader(Node(2), patterns("*/b"));
    assert_eq!(listening(&mut stage), Some((true, true)));
    stage.unsubscribe(reader);
    stage.run_for(ms(50));
    assert_eq!(listening(&mut stage), Some((false, true)));

    stage.call(node, |engine, now| engine.withdraw(now, &name()));
    stage.run_for(secs(130));
    assert_eq!(stage.engine(node).unwrap().tree_count(), 1);
}

#[test]
fn a_census_finds_all_who_use_a_topic_and_no_others() {
    for_seeds(5, |seed| {
        let mut stage = Stage::with(seed, 16, Settings { max_fan_out: 2, ..Settings::lan() });
        let (guest, asker) = (stage.guest(Node(0)), stage.guest(Node(0)));
        stage.reader(Node(1), topic("a/b"));
        stage.reader(guest, patterns("**"));
        stage.reader(Node(2), patterns("*/c"));
        stage.choosy(Node(3), patterns("a/*"), responder(only([])));
        stage.call(Node(4), |engine, now| engine.advertise(now, &name())).unwrap();
        stage.round_trip(Node(5), &topic("a/b"));
        stage.round_trip(Node(6), &topic("a/c"));
        stage.call(asker, |engine, now| engine.census(now, name())).unwrap();
        let (_, found) = stage.wait_for(secs(1), |seen| match seen {
            Seen::Census(_, census) => Some((**census).clone()),
            _ => None,
        });
        let ids = |nodes: &[Node]| {
            let mut ids = Vec::from_iter(nodes.iter().map(|node| stage.id(*node)));
            ids.sort_unstable();
            ids
        };
        let (publishers, subscribers) = (ids(&[Node(4), Node(5)]), ids(&[Node(1), guest]));
        let responders = ids(&[Node(3)]);
        assert_eq!(found, Census { publishers, subscribers, responders, silent: vec![] });
    });
}

#[test]
fn a_request_to_a_responder_of_the_same_node_needs_no_network() {
    let mut stage = Stage::new(1, 1);
    let node = stage.guest(Node(0));
    stage.choosy(node, topic(name().as_str()), responder(Filter::All));
    let first = ask(&mut stage, node, 0, Reach::One);
    stage.tap();
    assert_eq!(ask(&mut stage, node, 0, Reach::One), first);
    assert_eq!(stage.payload_receivers(), []);
}
