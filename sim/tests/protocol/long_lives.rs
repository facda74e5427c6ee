//! What has come and gone, or lies idle, costs a cluster nothing.

use std::time::Duration;

use rootcast_engine::{Outcome, Scope};
use rootcast_sim::{Node, Reader, Seen};

use crate::stage::*;

const MEMBERS: usize = 16;

/// Longer than a stream and then its cursors are remembered.
const FORGETTING: Duration = Duration::from_secs(600);

/// Queues and maps keep a little room for the next burst.
const SPARE_ROOM: i64 = 32 << 10;

/// An engine remembers the last 1,024 peers that it killed, at this many bytes each.
const KILLED_PEER: i64 = 160;

/// What the engines that are up cost while the applications do nothing.
#[derive(Debug)]
struct Upkeep {
    bytes_sent: u64,
    /// How often an engine was run, for a frame or a timer.
    turns: u64,
    /// The largest heap of an engine.
    heap: i64,
}

impl Upkeep {
    fn of(mut stage: Stage) -> Self {
        let (bytes_sent, mut turns) = (stage.idle_bytes(), 0);
        stage.run_until(secs(120), |_| {
            turns += 1;
            false
        });
        let engines = stage.nodes().filter_map(|node| stage.take_engine(node).map(Box::new));
        let heaps = engines.map(|it| -allocation_counter::measure(|| drop(it)).bytes_current);
        Self { bytes_sent, turns, heap: heaps.max().unwrap() }
    }

    #[track_caller]
    fn assert_as_quiet_as(&self, usual: &Self) {
        println!("{self:?} against {usual:?}");
        assert!(self.bytes_sent <= usual.bytes_sent * 102 / 100);
        assert!(self.turns <= usual.turns * 102 / 100);
    }
}

/// Each topic gets a subscriber, and then one message from another member.
fn use_topics(stage: &mut Stage, count: usize) -> Vec<Reader> {
    let scopes = Vec::from_iter((0..count).map(|number| topic(&number.to_string())));
    let member = |number| Node(number % MEMBERS);
    let readers = scopes.iter().enumerate().map(|(n, it)| stage.subscribe(member(n), it).unwrap());
    let readers = Vec::from_iter(readers);
    stage.run_for(secs(1));
    for (number, scope) in scopes.iter().enumerate() {
        stage.publish(member(number + 7), scope, 8).unwrap();
    }
    stage.run_for(secs(2));
    let is_complete = |seen: &&Seen| matches!(seen, Seen::Receipt(_, Outcome::Complete, 1));
    assert_eq!(stage.trace().iter().map(|it| &it.seen).filter(is_complete).count(), count);
    readers
}

#[test]
fn ten_thousand_idle_topics_cost_the_traffic_and_the_turns_of_one_thousand() {
    let upkeep = |topics| {
        let mut stage = Stage::new(1, MEMBERS);
        use_topics(&mut stage, topics);
        stage.run_for(FORGETTING);
        Upkeep::of(stage)
    };
    upkeep(10_000).assert_as_quiet_as(&upkeep(1_000));
}

#[test]
fn memory_returns_after_a_hundred_thousand_topics_were_used_once_and_left() {
    let upkeep = |topics| {
        let mut stage = Stage::new(1, MEMBERS);
        use_topics(&mut stage, topics).into_iter().for_each(|it| stage.unsubscribe(it));
        stage.run_for(FORGETTING);
        Upkeep::of(stage)
    };
    let (after, usual) = (upkeep(100_000), upkeep(0));
    after.assert_as_quiet_as(&usual);
    assert!(after.heap <= usual.heap + SPARE_ROOM);
}

/// A node joins, subscribes and publishes. Of every four, two are guests, and two end by a crash.
fn come_and_go(stage: &mut Stage, number: usize, scope: &Scope) {
    let join_list = [Node(number / 4 % MEMBERS)];
    let node =
        if number % 4 < 2 { stage.add_member(&join_list) } else { stage.add_guest(&join_list) };
    stage.wait(secs(10), |it| it.is_ready(node));
    stage.subscribe(node, scope).unwrap();
    stage.publish(node, scope, 8).unwrap();
    stage.run_for(ms(200));
    if number.is_multiple_of(2) {
        stage.leave(node)
    } else {
        stage.crash(node)
    }
    stage.run_for(ms(200));
}

#[test]
fn memory_and_upkeep_return_after_a_thousand_identities_came_and_went() {
    let upkeep = |identities| {
        let (mut stage, scope) = (Stage::new(1, MEMBERS), topic("t"));
        let readers = Vec::from_iter(stage.nodes().map(|node| stage.reader(node, &scope)));
        (0..identities).for_each(|number| come_and_go(&mut stage, number, &scope));
        stage.run_for(FORGETTING);
        assert!(readers.iter().all(|reader| stage.got(*reader).len() >= identities / 2));
        Upkeep::of(stage)
    };
    let (after, usual) = (upkeep(1_000), upkeep(0));
    after.assert_as_quiet_as(&usual);
    assert!(after.heap <= usual.heap + SPARE_ROOM + 500 * KILLED_PEER);
}
