//! The clusters and faults that are checked. A number is a node's rank.

use crate::{
    check::holds,
    scenario::{Event::*, Role::*, Scenario, Witness::*},
};

/// The root, its heir, a third member, and a guest of the root that publishes.
fn three_members() -> Scenario {
    Scenario { nodes: &[Member, Member, Member, GuestOf(0)], publisher: 3, ..Scenario::default() }
}

/// The heir publishes, and node 2 relays to node 3, a member.
pub fn relay_crashes() -> Scenario {
    Scenario {
        nodes: &[Member, Member, Member, MemberVia(2)],
        publisher: 1,
        setup: &[Subscribe(3), Publish],
        events: &[Publish, Publish, Crash(2)],
        spoils_no_receipt: true,
        reaches: &[Hold, Recount, Complete],
        ..Scenario::default()
    }
}

/// The same with a guest as node 3, which may suspect its host before it dooms it.
fn host_crashes() -> Scenario {
    let events = &[Publish, Suspect(3, 2), Crash(2)];
    Scenario { nodes: &[Member, Member, Member, GuestOf(2)], events, ..relay_crashes() }
}

pub fn root_crashes() -> Scenario {
    Scenario {
        setup: &[Subscribe(1), Subscribe(2), Publish],
        events: &[Publish, Crash(0)],
        spoils_no_receipt: true,
        reaches: &[Inherited, Complete],
        ..three_members()
    }
}

pub fn subscriber_pauses() -> Scenario {
    Scenario {
        nodes: &[Member, Member, GuestOf(0), GuestOf(0)],
        publisher: 2,
        setup: &[Subscribe(3), Publish],
        events: &[Publish, Publish, Pause(3)],
        reaches: &[Absent, Complete, Incomplete, NoSubscribers],
        ..Scenario::default()
    }
}

fn relayed_subscriber_is_cut_off() -> Scenario {
    Scenario {
        events: &[Publish, Cut(3)],
        spoils_no_receipt: false,
        reaches: &[Absent, TwoRoots, Complete, Incomplete],
        ..relay_crashes()
    }
}

pub fn subscribing_heir_suspects_root() -> Scenario {
    Scenario {
        setup: &[Subscribe(1), Publish],
        events: &[Publish, Suspect(1, 0)],
        spoils_no_receipt: true,
        reaches: &[TwoRoots, Hold, Complete],
        ..three_members()
    }
}

fn root_leaves() -> Scenario {
    Scenario {
        setup: &[Subscribe(2), Publish],
        events: &[Publish, Leave(0)],
        spoils_no_receipt: true,
        reaches: &[NewRoot, Complete],
        ..three_members()
    }
}

/// A message that is sent for the new subscription alone is incomplete if the root's crash takes all
/// record of that subscription.
pub fn subscription_begins_as_root_crashes() -> Scenario {
    Scenario {
        events: &[Subscribe(2), Publish, Crash(0)],
        reaches: &[Inherited, Complete, Incomplete, NoSubscribers],
        ..three_members()
    }
}

pub fn relay_subscribes_and_crashes() -> Scenario {
    Scenario {
        events: &[Subscribe(2), Publish, Crash(2)],
        spoils_no_receipt: false,
        reaches: &[Absent, Complete, Incomplete],
        ..host_crashes()
    }
}

/// The only subscriber, a guest of the root, has paused and been doomed. The third member publishes.
fn with_absent_subscriber() -> Scenario {
    Scenario {
        publisher: 2,
        setup: &[Subscribe(3), Publish, Pause(3)],
        max_delays: Some(1),
        reaches: &[NewRoot, Absent, Complete, Incomplete],
        ..three_members()
    }
}

#[test]
fn the_crash_of_a_relay_spoils_no_receipt() {
    holds(relay_crashes());
}

#[test]
fn the_crash_of_a_guests_host_spoils_no_receipt() {
    holds(host_crashes());
}

#[test]
fn the_crash_of_the_root_spoils_no_receipt() {
    holds(root_crashes());
}

#[test]
fn the_crash_of_a_root_that_hosts_the_subscriber_spoils_no_receipt() {
    holds(Scenario { publisher: 2, setup: &[Subscribe(3), Publish], ..root_crashes() });
}

#[test]
fn a_paused_subscriber_counts_until_it_is_killed() {
    holds(subscriber_pauses());
}

#[test]
fn a_subscriber_that_is_cut_off_counts_until_it_is_killed() {
    holds(Scenario { max_delays: Some(1), ..relayed_subscriber_is_cut_off() });
}

#[test]
fn a_false_suspicion_of_the_root_spoils_no_receipt() {
    holds(subscribing_heir_suspects_root());
}

#[test]
fn a_false_doom_between_the_root_and_its_heir_spoils_no_receipt() {
    let scenario = subscribing_heir_suspects_root();
    holds(Scenario { events: &[Publish, Doom(1, 0)], reaches: &[Inherited, TwoRoots], ..scenario });
    holds(Scenario { events: &[Publish, Doom(0, 1)], reaches: &[Hold, Complete], ..scenario });
}

#[test]
fn a_false_doom_between_a_relay_and_its_child_spoils_no_receipt() {
    holds(Scenario { events: &[Publish, Doom(2, 3)], ..relay_crashes() });
    holds(Scenario { events: &[Publish, Doom(3, 2)], ..relay_crashes() });
}

#[test]
fn a_push_down_spoils_no_receipt() {
    let (events, reaches) = (&[Publish, Subscribe(1)], &[Hold, Complete]);
    holds(Scenario { is_chain: true, events, reaches, ..root_leaves() });
}

#[test]
fn a_handover_to_a_joiner_spoils_no_receipt() {
    let nodes = &[Joiner, Member, Member, GuestOf(1)];
    holds(Scenario { nodes, events: &[Publish, Join(0)], ..root_leaves() });
}

#[test]
fn a_root_that_leaves_spoils_no_receipt() {
    holds(root_leaves());
}

#[test]
fn a_relay_that_leaves_spoils_no_receipt() {
    holds(Scenario { events: &[Publish, Leave(2)], ..relay_crashes() });
}

#[test]
fn a_subscription_that_begins_as_the_root_crashes_is_not_passed_over() {
    holds(subscription_begins_as_root_crashes());
}

#[test]
fn a_subscription_that_begins_as_its_relay_crashes_is_not_passed_over() {
    holds(Scenario { setup: &[], events: &[Subscribe(3), Publish, Crash(2)], ..relay_crashes() });
}

#[test]
fn a_subscription_that_begins_during_a_handover_to_a_joiner_is_not_passed_over() {
    holds(Scenario {
        nodes: &[Joiner, Member, Member, GuestOf(1)],
        events: &[Subscribe(2), Publish, Join(0)],
        spoils_no_receipt: true,
        reaches: &[NewRoot, Complete, NoSubscribers],
        ..three_members()
    });
}

#[test]
fn a_subscription_that_begins_as_the_publishers_host_dooms_the_root_is_not_passed_over() {
    holds(Scenario {
        nodes: &[Member, Member, Member, GuestOf(1)],
        events: &[Subscribe(2), Publish, Doom(1, 0)],
        max_delays: Some(1),
        spoils_no_receipt: true,
        reaches: &[TwoRoots, Complete, NoSubscribers],
        ..three_members()
    });
}

#[test]
fn a_relay_that_has_just_subscribed_counts_until_it_is_killed() {
    holds(relay_subscribes_and_crashes());
}

#[test]
fn an_absent_subscriber_still_counts_after_the_root_crashes() {
    holds(Scenario { events: &[Publish, Crash(0)], ..with_absent_subscriber() });
}

#[test]
fn an_absent_subscriber_still_counts_after_the_root_leaves() {
    let nodes = &[Member, Member, GuestOf(1), GuestOf(0)];
    holds(Scenario { nodes, events: &[Publish, Leave(0)], ..with_absent_subscriber() });
}

#[test]
fn no_subscriber_is_passed_over_when_the_root_and_its_heir_crash() {
    holds(Scenario {
        nodes: &[Member, Member, Member, Member, GuestOf(2)],
        publisher: 4,
        setup: &[Subscribe(3), Publish],
        events: &[Publish, Crash(0), Crash(1)],
        max_delays: Some(1),
        reaches: &[Inherited, Complete, Incomplete],
        ..Scenario::default()
    });
}

/// These take seconds each.
mod large {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn a_subscriber_that_is_cut_off_counts_until_it_is_killed() {
        holds(Scenario { max_delays: Some(2), ..relayed_subscriber_is_cut_off() });
    }

    #[test]
    #[ignore = "slow"]
    fn an_absent_subscriber_still_counts_after_a_handover_to_a_joiner() {
        let nodes = &[Joiner, Member, Member, GuestOf(1)];
        holds(Scenario { nodes, events: &[Publish, Join(0)], ..with_absent_subscriber() });
    }

    #[test]
    #[ignore = "slow"]
    fn no_subscriber_is_passed_over_when_the_root_pauses_or_is_cut_off() {
        for events in [&[Publish, Pause(0)], &[Publish, Cut(0)]] {
            let (max_delays, reaches) = (Some(1), &[Inherited, TwoRoots, Complete]);
            holds(Scenario {
                events,
                max_delays,
                reaches,
                spoils_no_receipt: false,
                ..root_leaves()
            });
        }
    }

    #[test]
    #[ignore = "slow"]
    fn no_subscriber_is_passed_over_when_the_root_leaves_during_a_join() {
        holds(Scenario {
            nodes: &[Joiner, Member, Member, Member, GuestOf(1)],
            publisher: 4,
            setup: &[Subscribe(3), Publish],
            events: &[Publish, Join(0), Leave(1)],
            max_delays: Some(1),
            reaches: &[NewRoot, Complete],
            ..Scenario::default()
        });
    }
}
