//! Orders of events that are too rare for a test of whole engines to count on.

use std::time::Duration;

use rootcast_base::{Incarnation, RarePaths};

use super::*;
use crate::{NextHop, OverlayContext, OverlaySettings, Peers};

struct AllUsable;

impl Peers for AllUsable {
    fn is_usable(&self, _: NodeId) -> bool {
        true
    }

    fn is_suspected(&self, _: NodeId) -> bool {
        false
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

fn outputs(act: impl FnOnce(&mut EdgeContext<'_>)) -> Vec<TreeNodeOutput> {
    let grace = Duration::from_secs(3);
    let settings = &OverlaySettings {
        repair_pace: grace,
        grace,
        doom_to_kill: grace,
        retention_age: grace,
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
    std::mem::take(output)
}

#[test]
fn a_release_counts_only_for_a_holder_that_has_the_same_root() {
    let [mut names, mut child_names] = [1, 2].map(|it| EdgeNames::new(Incarnation(it * 1000)));
    let (child, edge) = (member(3), child_names.next());
    let mut root = TreeNode::new(Key::new(0), Side::Subscribers, Time::ZERO);
    outputs(|cx| {
        root.handle((child, edge), TreeMessage::Attach { is_forced: false }, &names, cx);
        root.attach_if_needed(NextHop::Here, true, &mut names, cx);
        root.handle_break(EdgeBreak { peer: child, since: Time::ZERO, was_killed: false }, cx);
    });
    for (rejoined_under, holds) in [(&child_names, 1), (&names, 0)] {
        outputs(|cx| {
            root.handle(
                (child, edge),
                TreeMessage::Rejoined(rejoined_under.root_tag()),
                &names,
                cx,
            );
            root.advance_holds(true, cx);
        });
        assert_eq!(root.holds().count(), holds);
    }
}
