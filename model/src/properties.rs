//! What must hold in every state, and what some state must show.

use rootcast_reliability::publisher::ReceiptOutcome;
use stateright::Property;

use crate::{
    cluster::{Cluster, Host, State},
    publication::Receipt,
    scenario::{Event, Role, Scenario, Witness},
};

pub const TRUTHFUL: &str = "no receipt passes over a subscriber that counts as alive";
pub const UNSPOILT: &str = "every receipt is complete, with the exact count";
pub const COUNTED_ONCE: &str = "no node is counted twice";
pub const IN_ORDER: &str = "messages come once and in order, with no gap";
pub const SETTLES: &str = "every message gets a receipt";
pub const DELIVERS: &str = "every subscription comes into force, and gets what it is owed";
pub const INVARIANTS: &str = "the state machines keep their own invariants";

pub fn of(scenario: &Scenario) -> Vec<Property<Cluster>> {
    let mut properties = vec![
        Property::always(TRUTHFUL, |cluster, state| {
            receipts(cluster, state).all(|(message, receipt)| {
                receipt.outcome == ReceiptOutcome::Incomplete
                    || state.hosts.iter().all(|host| host.may_be_killed || !lacks(host, message))
            })
        }),
        Property::always(COUNTED_ONCE, |cluster, state| {
            receipts(cluster, state).all(|(message, receipt)| {
                receipt.subscribers <= count(state, |host| has(host, message))
            })
        }),
        Property::always(IN_ORDER, |_, state: &State| {
            state.hosts.iter().map(|host| &host.node.yielded).all(|yielded| {
                !yielded.has_gap && yielded.messages.is_sorted_by(|a, b| a + 1 == *b)
            })
        }),
        // An `eventually` would pass a cluster that is stuck until a further event frees it.
        Property::always(SETTLES, |cluster, state: &State| {
            receipts(cluster, state).count() == usize::from(state.published) || !state.is_at_rest()
        }),
        Property::always(DELIVERS, |_, state: &State| {
            let is_served = |host: &Host| {
                !host.node.is_subscribing && !(0..state.published).any(|it| lacks(host, it))
            };
            state.hosts.iter().all(|host| !host.is_reachable() || is_served(host))
                || !state.is_at_rest()
        }),
        Property::always(INVARIANTS, |_, state: &State| {
            state.hosts.iter().all(|host| host.node.invariants.is_ok())
        }),
    ];
    if scenario.spoils_no_receipt {
        properties.push(Property::always(UNSPOILT, |cluster, state| {
            receipts(cluster, state).all(|(message, receipt)| {
                receipt.outcome != ReceiptOutcome::Incomplete
                    && receipt.subscribers >= count(state, |host| is_owed(host, message))
            })
        }));
    }
    properties.extend(scenario.reaches.iter().copied().map(witness));
    properties
}

fn witness(witness: Witness) -> Property<Cluster> {
    match witness {
        Witness::Complete => Property::sometimes("a complete receipt", |cluster, state| {
            ends_with(cluster, state, ReceiptOutcome::Complete)
        }),
        Witness::Incomplete => Property::sometimes("an incomplete receipt", |cluster, state| {
            ends_with(cluster, state, ReceiptOutcome::Incomplete)
        }),
        Witness::NoSubscribers => Property::sometimes("no subscribers", |cluster, state| {
            ends_with(cluster, state, ReceiptOutcome::NoSubscribers)
        }),
        Witness::Hold => {
            Property::sometimes("a hold", |_, state| count(state, |it| it.node.has_hold) > 0)
        }
        Witness::Absent => Property::sometimes("an absent node", |_, state| {
            count(state, |it| it.node.has_absent) > 0
        }),
        Witness::Inherited => Property::sometimes("an inherited tree", |_, state| {
            count(state, |it| it.node.has_inherited) > 0
        }),
        Witness::TwoRoots => Property::sometimes("two roots", |_, state| {
            count(state, |it| it.is_reachable() && it.node.is_root) > 1
        }),
        Witness::Recount => Property::sometimes("a recount", |_, state| {
            count(state, |it| it.node.has_recounted) > 0
        }),
        Witness::NewRoot => {
            Property::sometimes("a new root", |cluster: &Cluster, state: &State| {
                let first = cluster.scenario.nodes.iter().position(|role| *role != Role::Joiner);
                state
                    .hosts
                    .iter()
                    .enumerate()
                    .any(|(rank, it)| it.node.is_root && Some(rank) != first)
            })
        }
    }
}

fn receipts(cluster: &Cluster, state: &State) -> impl Iterator<Item = (u8, Receipt)> {
    (0..).zip(state.hosts[cluster.scenario.publisher].node.receipts.iter().copied())
}

/// Whether a message that was published during the search has had this outcome, and is the last so far.
fn ends_with(cluster: &Cluster, state: &State, outcome: ReceiptOutcome) -> bool {
    let earlier = cluster.scenario.setup.iter().filter(|it| **it == Event::Publish).count();
    receipts(cluster, state).skip(earlier).last().is_some_and(|(_, it)| it.outcome == outcome)
}

fn count(state: &State, is_counted: impl Fn(&Host) -> bool) -> u32 {
    state.hosts.iter().filter(|host| is_counted(host)).count() as u32
}

fn is_owed(host: &Host, message: u8) -> bool {
    host.owed_from.is_some_and(|first| first <= message)
}

fn has(host: &Host, message: u8) -> bool {
    host.node.yielded.messages.contains(&message.into())
}

fn lacks(host: &Host, message: u8) -> bool {
    is_owed(host, message) && !has(host, message)
}
