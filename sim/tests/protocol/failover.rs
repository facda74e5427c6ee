//! One node that only relays dies without a word: the silence is short, and every receipt is exact.

use std::time::Duration;

use rootcast_engine::{ReceiptOutcome::Complete, Scope, Settings};
use rootcast_sim::{NetworkConditions, Rare, SimNode, SimSubscription, TraceEvent};

use crate::harness::*;

const SUBSCRIBERS: u32 = 12;

/// Members that subscribe to nothing, a guest that publishes, and guests that subscribe.
struct Tree {
    harness: Harness,
    scope: Scope,
    publisher: SimNode,
    subscriptions: Vec<SimSubscription>,
}

impl Tree {
    /// A small fan-out makes members relay for other members.
    fn new(seed: u64, members: usize) -> Self {
        let settings = Settings { max_fan_out: 3, ..Settings::lan() };
        let (mut harness, scope) = (Harness::with(seed, members, settings), topic("a/t"));
        let publisher = harness.guest(SimNode(seed as usize % members));
        let subscribe = |index| {
            let guest = harness.guest(SimNode(index as usize % members));
            harness.subscription(guest, &scope)
        };
        let subscriptions = (0..SUBSCRIBERS).map(subscribe).collect();
        harness.run_for(secs(11));
        Self { harness, scope, publisher, subscriptions }
    }

    /// Publishes 200 messages a second.
    fn publish_for(&mut self, duration: Duration) {
        for _ in 0..duration.as_millis() / 5 {
            self.harness.publish(self.publisher, &self.scope, 100).unwrap();
            self.harness.run_for(ms(5));
        }
    }

    #[track_caller]
    fn assert_exact(&mut self) {
        self.harness.lost_nothing();
        let receipts = self.harness.trace().iter().filter_map(|record| match record.event {
            TraceEvent::Receipt(_, outcome, count) => Some((outcome, count)),
            _ => None,
        });
        let wrong = Vec::from_iter(receipts.filter(|it| *it != (Complete, SUBSCRIBERS)).take(5));
        assert_eq!(wrong, []);
    }

    fn longest_silence(&self) -> Duration {
        self.subscriptions.iter().map(|it| self.harness.longest_silence(*it)).max().unwrap()
    }
}

fn crash_under_traffic(victim: impl Fn(&Tree) -> SimNode) {
    for_seeds(12, |seed| {
        let mut tree = Tree::new(seed, [4, 12, 40][seed as usize % 3]);
        tree.publish_for(ms(1000 + seed * 5));
        let victim = victim(&tree);
        tree.harness.crash(victim);
        tree.publish_for(secs(2));
        tree.assert_exact();
        println!("silence {:?}", tree.longest_silence());
        assert!(tree.longest_silence() <= ms(100), "{:?}", tree.longest_silence());
    });
}

#[test]
fn the_crash_of_a_root_is_a_short_silence_and_spoils_no_receipt() {
    crash_under_traffic(|tree| tree.harness.root_of(&tree.scope).unwrap());
}

#[test]
fn the_crash_of_a_relay_is_a_short_silence_and_spoils_no_receipt() {
    crash_under_traffic(|Tree { harness, scope, .. }| {
        let mut parents = harness.members().into_iter().filter_map(|it| harness.parent(it, scope));
        let relay = parents.find(|parent| Some(*parent) != harness.root_of(scope));
        relay.unwrap_or(harness.others(scope)[0])
    });
}

#[test]
fn the_crash_of_a_subscribers_host_is_a_short_silence_and_spoils_no_receipt() {
    crash_under_traffic(|Tree { harness, scope, subscriptions, .. }| {
        harness.parent(harness.node_of(subscriptions[1]), scope).unwrap()
    });
}

#[test]
fn the_crash_of_the_publishers_host_is_a_short_silence_and_spoils_no_receipt() {
    crash_under_traffic(|tree| {
        tree.harness.node(tree.harness.engine(tree.publisher).unwrap().neighbours()[0].id)
    });
}

#[test]
fn the_crash_of_any_one_member_spoils_no_receipt_when_the_tree_is_idle_or_it_restarts() {
    for_seeds(16, |seed| {
        let mut tree = Tree::new(seed, 8);
        let victim = tree.harness.closest_first(&tree.scope)[seed as usize % 4];
        tree.harness.crash(victim);
        if seed >= 8 {
            tree.harness.run_for(ms(seed * 100 - 800));
            tree.harness.restart(victim, &[SimNode((victim.0 + 1) % 8)]);
        }
        tree.publish_for(secs(2));
        tree.assert_exact();
    });
}

#[test]
fn a_root_or_a_relay_that_only_pauses_costs_a_move_and_nothing_else() {
    for_seeds(16, |seed| {
        let mut tree = Tree::new(seed, 8);
        tree.publish_for(secs(1));
        let victim = tree.harness.closest_first(&tree.scope)[seed as usize % 2];
        tree.harness.freeze(victim);
        tree.publish_for(ms([120, 400, 1000, 2500][seed as usize / 4]));
        tree.harness.thaw(victim);
        tree.publish_for(secs(1));
        tree.assert_exact();
        assert!(tree.harness.rare_paths().contains(Rare::MovedOnSuspicion));
    });
}

#[test]
fn the_loss_of_a_fifth_of_all_frames_spoils_nothing_and_moves_few_nodes() {
    for_seeds(3, |seed| {
        let mut tree = Tree::new(seed, 12);
        tree.harness.set_conditions(lossy(0.2));
        tree.harness.tap();
        tree.publish_for(secs(10));
        tree.harness.set_conditions(NetworkConditions::PERFECT);
        let frames = tree.harness.tap().into_iter().map(|frame| frame.transmit.to_string());
        let moves =
            frames.filter(|text| text.contains("Moving") && !text.contains("again")).count();
        println!("moves {moves}");
        assert!(moves <= 3, "{moves}");
        tree.assert_exact();
    });
}
