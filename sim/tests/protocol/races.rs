//! Orders of events that break a promise only if they meet just so. Each scene tries many timings.

use rootcast_engine::{Outcome::Complete, Scope, Settings};
use rootcast_sim::{Conditions, Direction, Node, Seen};

use crate::stage::*;

/// A stage whose trees are chains, and its members from the root of the scope outward.
fn chain(seed: u64, members: usize, scope: &Scope, settings: Settings) -> (Stage, Vec<Node>) {
    let stage = Stage::with(seed, members, Settings { max_fan_out: 1, ..settings });
    let mut members = stage.members();
    members.sort_by_key(|node| scope.key().rank(stage.id(*node)));
    (stage, members)
}

#[test]
fn a_tree_reaches_the_closest_of_many_joiners_before_that_speaks_for_it() {
    for_seeds(60, |seed| {
        let mut stage = Stage::new(seed, 3);
        let topics = Vec::from_iter((0..20).map(|number| topic(&format!("t{number}"))));
        topics.iter().for_each(|scope| _ = stage.reader(Node(1), scope));
        stage.set_conditions(Conditions { loss: 0.1, ..Conditions::PERFECT });
        let mut joining = Vec::from_iter((0..10).map(|_| stage.add_member(&[Node(0)])));
        while !joining.is_empty() {
            stage.wait(secs(10), |it| joining.iter().any(|node| it.is_ready(*node)));
            let joined = Vec::from_iter(joining.extract_if(.., |node| stage.is_ready(*node)));
            for (node, scope) in joined.iter().flat_map(|node| topics.iter().map(|it| (*node, it)))
            {
                stage.publish(node, scope, 8).unwrap();
            }
        }
        stage.set_conditions(Conditions::PERFECT);
        stage.lost_nothing();
    });
}

#[test]
fn a_subtree_that_moves_does_not_vouch_for_an_orphan_that_has_not_spoken() {
    for_seeds(40, |seed| {
        let scope = topic("t");
        let (mut stage, nodes) = chain(seed, 6, &scope, Settings::lan());
        let [root, newcomer, mover, relay, orphan, _] = nodes[..] else { unreachable!() };
        [mover, relay, orphan].into_iter().for_each(|node| _ = stage.reader(node, &scope));
        stage.run_for(secs(10) + ms(seed * 17));
        stage.crash(relay);
        // The mover's request is lost, so the stream has passed by the time that it arrives.
        stage.cut(&[mover], Direction::Outgoing);
        stage.subscribe(newcomer, &scope).unwrap();
        stage.wait(secs(1), |it| it.parent(mover, &scope) == Some(newcomer));
        stage.publish(root, &scope, 8).unwrap();
        stage.run_for(ms(20));
        stage.heal();
        let healed = stage.trace().len();
        stage.run_for(secs(5));
        let is_orphans =
            |seen: &Seen| matches!(seen, Seen::Delivered(it, ..) if stage.node_of(*it) == orphan);
        let is_complete = |seen: &Seen| matches!(seen, Seen::Receipt(_, Complete, _));
        let first = stage.trace()[healed..]
            .iter()
            .map(|it| &it.seen)
            .find(|it| is_orphans(it) || is_complete(it));
        assert!(is_orphans(first.unwrap()), "{first:?}");
    });
}

#[test]
fn a_relay_that_thaws_does_not_bring_back_an_earlier_run_of_the_publisher() {
    for_seeds(20, |seed| {
        let scope = topic("t");
        let (mut stage, nodes) = chain(seed, 4, &scope, Settings::lan());
        let [root, _, subscriber, publisher] = nodes[..] else { unreachable!() };
        let reader = stage.reader(subscriber, &scope);
        stage.stream(publisher, &scope, ms(100));
        stage.freeze(root);
        stage.stream(publisher, &scope, ms(100));
        stage.crash(publisher);
        stage.run_for(secs(12));
        stage.restart(publisher, &[subscriber]);
        stage.wait(secs(10), |it| it.is_ready(publisher));
        stage.stream(publisher, &scope, secs(4));
        stage.thaw(root);
        stage.stream(publisher, &scope, secs(4));
        stage.kept_promises();
        let gaps = stage.news(reader).into_iter().filter(|seen| matches!(seen, Seen::Gap(..)));
        assert_eq!(gaps.count(), 1);
    });
}

#[test]
fn a_long_path_with_full_caches_mends_its_losses_hop_by_hop() {
    for_seeds(3, |seed| {
        let scope = topic("t");
        let settings = Settings { cache_bytes: 100, window_bytes: 4000, ..Settings::lan() };
        let (mut stage, nodes) = chain(seed, 14, &scope, settings);
        let readers = Vec::from_iter(nodes.iter().map(|node| stage.reader(*node, &scope)));
        stage.set_conditions(Conditions { loss: 0.15, ..with_latency(ms(5)) });
        for _ in 0..100 {
            stage.publish(nodes[0], &scope, 8).unwrap();
            stage.run_for(ms(100));
        }
        stage.run_for(secs(5));
        assert_eq!(stage.got(readers[13]).len(), 100);
    });
}
