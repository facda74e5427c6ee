//! Orders of events that whole engines meet too seldom for a scene to count on.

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

    fn acquaintances(&self) -> Vec<Contact> {
        Vec::new()
    }
}

fn member(id: u128) -> Contact {
    Contact { id: NodeId::new(id), addr: Some(([127, 0, 0, 1], 1).into()) }
}

/// Whether `act` releases a hold.
fn releases(act: impl FnOnce(&mut BranchTurn<'_>)) -> bool {
    let grace = Duration::from_secs(3);
    let settings = &OverlaySettings {
        repair_pace: grace,
        grace,
        inbox_grace: grace,
        max_fan_out: 16,
        max_guests: 16,
    };
    let (rare, output) = (&mut RarePaths::default(), &mut Vec::new());
    act(&mut Turn { now: Time::ZERO, me: member(2), settings, peers: &AllUsable, rare, output });
    output.iter().any(|it| matches!(it, BranchOutput::Send(.., TreeMessage::Leave)))
}

#[test]
fn a_stand_in_for_a_pardoned_root_releases_its_place_there_only_once_it_can_vouch() {
    let (root, edges) = (member(1), &mut Edge::first(Incarnation(0)));
    let mut branch = Branch::new(Key::new(0), true, Time::ZERO);
    assert!(!releases(|turn| {
        branch.place(Route::Via(root), true, None, edges, turn);
        branch.handle_break(root, Time::ZERO, turn);
        branch.place(Route::Here, true, None, edges, turn);
        branch.report(false, true, turn);
    }));
    assert!(releases(|turn| branch.report(true, true, turn)));
}
