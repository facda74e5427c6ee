//! Orders of events that are too rare for a test of whole engines to count on.

use std::time::Duration;

use rootcast_base::{Incarnation, RarePaths};

use super::*;
use crate::{OverlaySettings, Peers};

struct AllUsable;

impl Peers for AllUsable {
    fn is_usable(&self, _: NodeId) -> bool {
        true
    }

    fn round_trip(&self, _: NodeId) -> Option<Duration> {
        None
    }

    fn usable_contacts(&self) -> Vec<Contact> {
        Vec::new()
    }
}

fn member(id: u128) -> Contact {
    Contact { id: NodeId::new(id), addr: Some(([127, 0, 0, 1], 1).into()) }
}

/// Whether `act` releases a hold.
fn releases(act: impl FnOnce(&mut EdgeContext<'_>)) -> bool {
    let grace = Duration::from_secs(3);
    let settings = &OverlaySettings {
        repair_pace: grace,
        grace,
        doom_to_kill: grace,
        max_fan_out: 16,
        max_guests: 16,
    };
    let (rare, output) = (&mut RarePaths::default(), &mut Vec::new());
    act(&mut OverlayContext {
        now: Time::ZERO,
        me: member(2),
        settings,
        peers: &AllUsable,
        rare,
        output,
    });
    output.iter().any(|it| matches!(it, TreeNodeOutput::Send(.., TreeMessage::Leave)))
}

#[test]
fn a_temporary_root_releases_its_hold_at_a_pardoned_root_only_once_it_can_confirm() {
    let (root, edges) = (member(1), &mut Edge::first(Incarnation(0)));
    let mut node = TreeNode::new(Key::new(0), true, Time::ZERO);
    assert!(!releases(|cx| {
        node.attach_if_needed(NextHop::Via(root), true, edges, cx);
        node.handle_break(root, Time::ZERO, cx);
        node.attach_if_needed(NextHop::Here, true, edges, cx);
        node.report(false, true, cx);
    }));
    assert!(releases(|cx| node.report(true, true, cx)));
}
