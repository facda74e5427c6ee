//! Requests, and what a publisher may learn of its subscribers.

use std::time::Duration;

use rootcast_engine::{Census, Listening, RequestMode, Role, Settings, Topic};
use rootcast_sim::{
    MessageAttributes, NetworkConditions, SimNode, SimReply, SimRequest, SimSubscription,
    SubjectFilter, SubscriptionSpec, TraceEvent,
};

use crate::harness::*;

fn name() -> Topic {
    Topic::new("a/b").unwrap()
}

fn responder(filter: SubjectFilter) -> SubscriptionSpec {
    SubscriptionSpec { role: Role::Responder { group: None }, ..filter.into() }
}

/// Adds a responder on `a/b` that wants every request, and takes this long for each.
fn respond(harness: &mut Harness, node: SimNode, task_duration: Duration) -> SimSubscription {
    let spec = SubscriptionSpec { task_duration, ..responder(SubjectFilter::All) };
    harness.subscription_with(node, topic("a/b"), spec)
}

fn send(harness: &mut Harness, node: SimNode, subject: u32, mode: RequestMode) -> SimRequest {
    harness.request(node, &name(), MessageAttributes::about(subject), mode).unwrap()
}

fn replies(harness: &mut Harness, request: SimRequest) -> Vec<SimReply> {
    harness.await_event(secs(60), TraceEvent::Finished(request));
    let replies = harness.trace().iter().filter_map(|record| match record.event {
        TraceEvent::Answered(answered, reply) if answered == request => Some(reply),
        _ => None,
    });
    let mut replies = Vec::from_iter(replies);
    replies.sort_unstable();
    replies
}

fn ask(harness: &mut Harness, node: SimNode, subject: u32, mode: RequestMode) -> Vec<SimReply> {
    let request = send(harness, node, subject, mode);
    replies(harness, request)
}

#[test]
fn a_request_reaches_the_one_responder_that_matches_and_no_subscriber() {
    let mut harness = Harness::new(1, 8);
    let subscription = harness.subscription(SimNode(4), topic("a/b"));
    harness.subscription_with(SimNode(1), topic("a/b"), responder(only([1])));
    harness.subscription_with(SimNode(2), patterns("a/*"), responder(only([2])));
    harness.subscription_with(
        SimNode(3),
        patterns("**"),
        SubscriptionSpec { fails: true, ..responder(only([3])) },
    );
    for caller in [SimNode(1), harness.guest(SimNode(0))] {
        let all = [1, 2, 3, 4]
            .map(|subject| ask(&mut harness, caller, subject, RequestMode::One))
            .concat();
        let [one, two, three] = [1, 2, 3].map(SimNode);
        assert_eq!(
            all,
            [SimReply::Done(one), SimReply::Done(two), SimReply::Failed(three), SimReply::Nobody]
        );
    }
    harness.kept_promises();
    assert_eq!(harness.got(subscription), []);
}

#[test]
fn nobody_is_told_at_once_and_several_after_a_round_trip_and_no_handler_runs() {
    let mut harness = Harness::new(1, 8);
    assert_eq!(ask(&mut harness, SimNode(0), 0, RequestMode::One), [SimReply::Nobody]);
    let both = [1, 2]
        .map(|node| harness.subscription_with(SimNode(node), topic("a/b"), responder(only([1]))));
    let began = harness.now();
    assert_eq!(ask(&mut harness, SimNode(0), 0, RequestMode::All), [SimReply::Nobody]);
    assert_eq!(harness.now(), began);
    // The first request makes the paths to the responders and back.
    for caller in [SimNode(1), SimNode(0)] {
        assert_eq!(ask(&mut harness, caller, 1, RequestMode::One), [SimReply::Several(2)]);
    }
    let began = harness.now();
    assert_eq!(ask(&mut harness, SimNode(0), 1, RequestMode::One), [SimReply::Several(2)]);
    assert_eq!(harness.now() - began, ms(2));
    harness.kept_promises();
    assert_eq!(both.map(|it| harness.taken(it).len()), [0, 0]);
}

#[test]
fn a_request_that_matches_several_delays_no_later_one() {
    let mut harness = Harness::new(1, 8);
    harness.subscription_with(SimNode(1), topic("a/b"), responder(only([1, 2])));
    harness.subscription_with(SimNode(2), topic("a/b"), responder(only([1])));
    let time_of_a_request = |harness: &mut Harness| {
        let began = harness.now();
        assert_eq!(ask(harness, SimNode(0), 2, RequestMode::One), [SimReply::Done(SimNode(1))]);
        harness.now() - began
    };
    time_of_a_request(&mut harness);
    let alone = time_of_a_request(&mut harness);
    send(&mut harness, SimNode(0), 1, RequestMode::One);
    assert_eq!(time_of_a_request(&mut harness), alone);
}

#[test]
fn a_crashed_responder_does_not_count_beside_the_one_that_replaces_it() {
    for_seeds(10, |seed| {
        let mut harness = Harness::new(seed, 8);
        let crashed = harness.guest(SimNode(1));
        harness.subscription_with(crashed, topic("a/b"), responder(SubjectFilter::All));
        harness.crash(crashed);
        let successor = harness.guest(SimNode(2));
        harness.subscription_with(successor, topic("a/b"), responder(SubjectFilter::All));
        assert_eq!(ask(&mut harness, SimNode(0), 0, RequestMode::One), [SimReply::Done(successor)]);
        harness.kept_promises();
    });
}

#[test]
fn a_subscriber_that_asks_again_after_a_long_pause_does_not_go_by_what_it_heard_before() {
    let mut harness = Harness::with(1, 4, Settings { retention_age: secs(20), ..Settings::lan() });
    harness.nodes().for_each(|node| _ = harness.subscription(node, patterns("**")));
    harness.nodes().for_each(|node| _ = harness.subscription(node, patterns("a/**")));
    harness.nodes().for_each(|node| _ = harness.subscription(node, topic("a/b")));
    harness.subscription_with(SimNode(1), topic("a/b"), responder(SubjectFilter::All));
    for node in harness.nodes().chain(harness.nodes()) {
        assert_eq!(ask(&mut harness, node, 0, RequestMode::One), [SimReply::Done(SimNode(1))]);
        harness.run_for(secs(25));
    }
}

#[test]
fn a_round_trip_to_a_known_responder_is_two_hops() {
    let mut harness = Harness::new(1, 20);
    harness.subscription_with(SimNode(1), topic("a/b"), responder(SubjectFilter::All));
    ask(&mut harness, SimNode(2), 0, RequestMode::One);
    let began = harness.now();
    assert_eq!(ask(&mut harness, SimNode(2), 0, RequestMode::One), [SimReply::Done(SimNode(1))]);
    assert_eq!(harness.now() - began, ms(2));
}

#[test]
fn many_requests_in_flight_are_each_handled_once_whatever_is_lost_or_repeated() {
    for_seeds(5, |seed| {
        let mut harness = Harness::with(seed, 6, Settings { max_in_flight: 16, ..Settings::lan() });
        let handler = respond(&mut harness, SimNode(1), ms(20));
        harness.set_conditions(NetworkConditions {
            loss: 0.15,
            repeat: 0.2,
            ..with_latency(ms(2))
        });
        for request in
            Vec::from_iter((0..200).map(|_| send(&mut harness, SimNode(2), 0, RequestMode::One)))
        {
            assert_eq!(replies(&mut harness, request), [SimReply::Done(SimNode(1))]);
        }
        harness.kept_promises();
        assert_eq!(harness.taken(handler).len(), 200);
    });
}

#[test]
fn a_handler_that_takes_minutes_is_waited_for() {
    let mut harness = Harness::new(1, 3);
    respond(&mut harness, SimNode(1), secs(200));
    let request = send(&mut harness, SimNode(2), 0, RequestMode::One);
    harness.run_for(secs(199));
    assert_eq!(replies(&mut harness, request), [SimReply::Done(SimNode(1))]);
}

#[test]
fn a_broadcast_has_one_answer_of_each_recipient_and_ends_when_a_responder_dies() {
    for_seeds(8, |seed| {
        let mut harness = Harness::new(seed, 8);
        let group = Role::Responder { group: Some("g".into()) };
        harness.subscription_with(SimNode(1), topic("a/b"), responder(SubjectFilter::All));
        respond(&mut harness, SimNode(2), secs(5));
        (0..2).for_each(|_| _ = harness.subscription_with(SimNode(3), topic("a/b"), group.clone()));
        let request = send(&mut harness, SimNode(4), 0, RequestMode::All);
        harness.run_for(secs(1));
        harness.crash(SimNode(2));
        let (began, told) = (harness.now(), replies(&mut harness, request));
        assert_eq!(
            told,
            [SimReply::Done(SimNode(1)), SimReply::Done(SimNode(3)), SimReply::Lost(SimNode(2))]
        );
        assert!(harness.now() - began < secs(8), "{:?}", harness.now() - began);
        harness.kept_promises();
    });
}

#[test]
fn a_responder_that_leaves_first_answers_what_it_has_taken() {
    let mut harness = Harness::new(1, 4);
    respond(&mut harness, SimNode(1), secs(2));
    let request = send(&mut harness, SimNode(2), 0, RequestMode::One);
    harness.run_for(secs(1));
    harness.leave(SimNode(1));
    assert_eq!(ask(&mut harness, SimNode(2), 0, RequestMode::One), [SimReply::Nobody]);
    assert_eq!(replies(&mut harness, request), [SimReply::Done(SimNode(1))]);
}

#[test]
fn an_advertiser_knows_who_is_listening_as_soon_as_they_are() {
    let mut harness = Harness::new(1, 8);
    let node = harness.guest(SimNode(0));
    let listening = |harness: &mut Harness| {
        let listening = harness.call(node, |engine, now| engine.listening(now, &name())).unwrap();
        listening.map(|Listening { has_subscribers, has_responders, .. }| {
            (has_subscribers, has_responders)
        })
    };
    harness.call(node, |engine, now| engine.advertise(now, &name())).unwrap();
    assert_eq!(listening(&mut harness), None);
    harness.run_for(secs(300));
    assert!(harness.trace().iter().any(|record| record.event == TraceEvent::InterestChanged(node)));
    assert_eq!(listening(&mut harness), Some((false, false)));

    harness.subscription(SimNode(3), patterns("a/c/*"));
    harness.subscription(SimNode(3), patterns("*/c"));
    harness.subscription_with(SimNode(1), topic("a/b"), responder(SubjectFilter::All));
    assert_eq!(listening(&mut harness), Some((false, true)));
    let subscription = harness.subscription(SimNode(2), patterns("*/b"));
    assert_eq!(listening(&mut harness), Some((true, true)));
    harness.unsubscribe(subscription);
    harness.run_for(ms(50));
    assert_eq!(listening(&mut harness), Some((false, true)));

    harness.call(node, |engine, now| engine.withdraw(now, &name()));
    harness.run_for(secs(130));
    assert_eq!(harness.engine(node).unwrap().tree_count(), 1);
}

#[test]
fn a_census_finds_all_who_use_a_topic_and_no_others() {
    for_seeds(5, |seed| {
        let mut harness = Harness::with(seed, 16, Settings { max_fan_out: 2, ..Settings::lan() });
        let (guest, caller) = (harness.guest(SimNode(0)), harness.guest(SimNode(0)));
        harness.subscription(SimNode(1), topic("a/b"));
        harness.subscription(guest, patterns("**"));
        harness.subscription(SimNode(2), patterns("*/c"));
        harness.subscription_with(SimNode(3), patterns("a/*"), responder(only([])));
        harness.call(SimNode(4), |engine, now| engine.advertise(now, &name())).unwrap();
        harness.round_trip(SimNode(5), &topic("a/b"));
        harness.round_trip(SimNode(6), &topic("a/c"));
        harness.call(caller, |engine, now| engine.census(now, name())).unwrap();
        let (_, found) = harness.wait_for(secs(1), |event| match event {
            TraceEvent::Census(_, census) => Some((**census).clone()),
            _ => None,
        });
        let ids = |nodes: &[SimNode]| {
            let mut ids = Vec::from_iter(nodes.iter().map(|node| harness.id(*node)));
            ids.sort_unstable();
            ids
        };
        let (publishers, subscribers) = (ids(&[SimNode(4), SimNode(5)]), ids(&[SimNode(1), guest]));
        let responders = ids(&[SimNode(3)]);
        assert_eq!(found, Census { publishers, subscribers, responders, silent: vec![] });
    });
}

#[test]
fn a_request_to_a_responder_of_the_same_node_needs_no_network() {
    let mut harness = Harness::new(1, 1);
    let node = harness.guest(SimNode(0));
    harness.subscription_with(node, topic(name().as_str()), responder(SubjectFilter::All));
    let first = ask(&mut harness, node, 0, RequestMode::One);
    harness.tap();
    assert_eq!(ask(&mut harness, node, 0, RequestMode::One), first);
    assert_eq!(harness.payload_receivers(), []);
}

#[test]
fn separate_askers_requests_go_to_an_idle_responder_and_not_behind_a_long_one() {
    for_seeds(4, |seed| {
        let mut harness = Harness::new(seed, 12);
        let join = |harness: &mut Harness, node, task_duration| {
            let role = Role::Responder { group: Some("g".into()) };
            let spec = SubscriptionSpec { task_duration, ..role.into() };
            harness.subscription_with(SimNode(node), topic("a/b"), spec)
        };
        let occupied = join(&mut harness, 9, secs(6));
        let long = send(&mut harness, SimNode(0), 1, RequestMode::One);
        harness.run_for(ms(100));
        harness.set_reading(occupied, false);
        let idle = [10, 11].map(|node| join(&mut harness, node, ms(1)));

        let began = harness.now();
        let sent =
            Vec::from_iter((1..9).map(|it| send(&mut harness, SimNode(it), 1, RequestMode::One)));
        for request in sent {
            assert!(matches!(
                replies(&mut harness, request)[..],
                [SimReply::Done(SimNode(10 | 11))]
            ));
        }
        assert!(harness.now() - began < ms(150), "{:?}", harness.now() - began);
        assert!(idle.iter().flat_map(|it| harness.taken(*it)).all(|(_, is_again)| !is_again));
        assert_eq!(replies(&mut harness, long), [SimReply::Done(SimNode(9))]);
        harness.set_reading(occupied, true);
        harness.kept_promises();
    });
}
