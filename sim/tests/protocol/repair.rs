//! Flows go on, whole, through loss, crashes and splits.

use rootcast_engine::Settings;
use rootcast_sim::{CutDirection, NetworkConditions, Rare, SimNode, TraceEvent};

use crate::harness::*;

#[test]
fn a_flow_is_whole_through_heavy_loss_repeats_and_reordering() {
    for_seeds(3, |seed| {
        let mut harness = Harness::new(seed, 40);
        let scope = topic("t");
        harness.subscribe_all(&scope);
        harness.set_conditions(NetworkConditions { repeat: 0.3, jitter: ms(30), ..lossy(0.3) });
        harness.publish_steadily(SimNode(5), &scope, secs(5));
        harness.set_conditions(NetworkConditions::PERFECT);
        harness.lost_nothing();
    });
}

#[test]
fn a_lost_last_message_is_found_by_the_timer() {
    let mut harness = Harness::new(1, 5);
    let scope = topic("t");
    let others = harness.others(&scope);
    let subscription = harness.subscription(others[0], &scope);
    harness.round_trip(others[1], &scope);
    harness.split(&[others[0]]);
    harness.publish(others[1], &scope, 8).unwrap();
    harness.run_for(ms(10));
    harness.heal_last_cut();
    harness.run_for(ms(100));
    assert_eq!(harness.got(subscription).len(), 2);
}

#[test]
fn a_slow_path_gets_no_second_copy() {
    let mut harness = Harness::new(1, 20);
    let scope = topic("t");
    harness.subscribe_all(&scope);
    harness.publish_steadily(SimNode(5), &scope, secs(1));
    // One step of that size would be a silence long enough for a suspicion, and so for a move.
    for latency in (1..=12).map(|step| ms(10 * step)) {
        harness.set_conditions(with_latency(latency));
        harness.publish_steadily(SimNode(5), &scope, ms(100));
    }
    harness.publish_steadily(SimNode(5), &scope, secs(3));
    harness.run_for(secs(1));
    harness.publish(SimNode(5), &scope, 8).unwrap();
    harness.lost_nothing();
    assert!(harness.rare_paths().contains(Rare::TailProbed));
    let counters = harness.nodes().map(|node| harness.counters(node));
    assert_eq!(counters.map(|it| it.duplicates + it.replays).sum::<u64>(), 0);
}

#[test]
fn orphans_get_what_was_published_while_their_root_or_relay_was_dead() {
    for_seeds(8, |seed| {
        let mut harness = Harness::new(seed, 60);
        let scope = topic("t");
        harness.subscribe_all(&scope);
        let (orphan, relay) = harness.relayed(&scope);
        let (publisher, subscription) =
            (harness.guest(orphan), harness.subscription(orphan, &scope));
        harness.publish_steadily(publisher, &scope, secs(1));
        let victim = if seed % 2 == 0 { relay } else { harness.root_of(&scope).unwrap() };
        harness.crash(victim);
        harness.publish_steadily(publisher, &scope, secs(5));
        harness.lost_nothing();
        let silence = harness.longest_silence(subscription);
        assert!(silence < ms(1600), "{silence:?}");
        assert_eq!(harness.notices(subscription), []);
    });
}

#[test]
fn a_crash_at_full_speed_stalls_the_publisher_for_the_grace_and_loses_nothing() {
    for_seeds(4, |seed| {
        let mut harness =
            Harness::with(seed, 40, Settings { retention_bytes: 1 << 19, ..Settings::lan() });
        let scope = topic("t");
        harness.subscribe_all(&scope);
        let (orphan, relay) = harness.relayed(&scope);
        let (publisher, subscriber) = (harness.guest(orphan), harness.guest(relay));
        harness.subscription(subscriber, &scope);
        assert_eq!(harness.flood(publisher, &scope, ms(200)), ms(0));
        let victim = if seed % 2 == 0 { relay } else { harness.root_of(&scope).unwrap() };
        harness.crash(victim);
        // This orphan is late, as one whose first choices are dead too would be.
        harness.split(&[subscriber]);
        let stalled = harness.flood(publisher, &scope, secs(2));
        harness.heal_last_cut();
        let stalled = stalled + harness.flood(publisher, &scope, ms(2500));
        harness.lost_nothing();
        assert!((secs(3)..ms(4200)).contains(&stalled), "{stalled:?}");
    });
}

#[test]
fn survivors_lose_nothing_when_14_of_34_members_crash_under_a_flood() {
    for_seeds(6, |seed| {
        let mut harness =
            Harness::with(seed, 34, Settings { retention_bytes: 1 << 19, ..Settings::lan() });
        let scope = topic("t");
        let guests = Vec::from_iter((0..18).map(|host| harness.guest(SimNode(host))));
        guests[1..].iter().for_each(|guest| _ = harness.subscription(*guest, &scope));
        harness.flood(guests[0], &scope, ms(200));
        let victim = harness.root_of(&scope).unwrap();
        harness.crash(victim);
        (0..13).for_each(|index| harness.crash(SimNode(index * 2)));
        harness.flood(guests[0], &scope, secs(6));
        harness.lost_nothing();
    });
}

#[test]
fn after_a_split_each_side_gets_what_the_other_published_even_from_new_publishers() {
    for_seeds(4, |seed| {
        let mut harness = Harness::new(seed, 20);
        let scope = topic("t");
        harness.subscription(SimNode(1), &scope);
        harness.publish_steadily(SimNode(2), &scope, secs(1));
        harness.split(&Vec::from_iter((0..10).map(SimNode)));
        harness.run_for(secs(15));
        harness.subscription(SimNode(11), &scope);
        [SimNode(2), SimNode(3), SimNode(12)]
            .into_iter()
            .for_each(|node| harness.publish_steadily(node, &scope, secs(2)));
        harness.heal_last_cut();
        harness.lost_nothing();
    });
}

#[test]
fn a_publisher_that_restarts_leaves_a_gap_and_its_new_messages_are_no_duplicates() {
    let mut harness = Harness::new(1, 6);
    let scope = topic("t");
    let others = harness.others(&scope);
    let (publisher, subscription) = (others[0], harness.subscription(others[1], &scope));
    harness.publish_steadily(publisher, &scope, ms(200));
    harness.restart(publisher, &others[1..]);
    harness.wait(secs(1), |it| it.is_ready(publisher));
    harness.publish_steadily(publisher, &scope, ms(200));
    harness.kept_promises();
    assert_eq!(harness.got(subscription).len(), 20);
    harness.had_only_gap(subscription, publisher, None);
}

#[test]
fn a_publisher_that_stays_away_for_the_retention_age_leaves_a_gap() {
    let mut harness = Harness::new(1, 6);
    let scope = topic("t");
    let (publisher, subscription) =
        (harness.guest(SimNode(0)), harness.subscription(SimNode(1), &scope));
    harness.publish_steadily(publisher, &scope, ms(200));
    harness.crash(publisher);
    harness.run_for(secs(119));
    assert_eq!(harness.notices(subscription), []);
    harness.run_for(secs(3));
    harness.had_only_gap(subscription, publisher, None);
}

#[test]
fn a_subscriber_that_keeps_crashing_holds_each_message_for_one_grace_only() {
    let mut harness = Harness::new(1, 5);
    let scope = topic("t");
    harness.subscription(SimNode(1), &scope);
    let guest = harness.guest(SimNode(2));
    for round in 0..10 {
        harness.subscription(guest, &scope);
        harness.publish_steadily(SimNode(3), &scope, secs(2));
        harness.restart(guest, &[SimNode(2)]);
        let counters = harness.counters(SimNode(3));
        assert!(counters.published - counters.complete - counters.incomplete <= 200, "{round}");
    }
}

#[test]
fn a_publisher_that_keeps_crashing_does_not_keep_a_subscription_from_coming_into_force() {
    let mut harness = Harness::new(1, 5);
    let scope = topic("t");
    let others = harness.others(&scope);
    let mut subscription = None;
    for round in 0..5 {
        harness.publish(others[0], &scope, 8).unwrap();
        harness.run_for(secs(2));
        harness.restart(others[0], &[others[1]]);
        if round == 1 {
            subscription = harness.subscribe(others[1], &scope).ok();
        }
    }
    harness.await_event(ms(0), TraceEvent::Subscribed(subscription.unwrap()));
}

#[test]
fn thousands_of_flows_that_end_during_an_outage_are_not_delivered_again() {
    let mut harness = Harness::new(1, 1);
    let (publisher, subscriber) = (harness.guest(SimNode(0)), harness.guest(SimNode(0)));
    let scopes = Vec::from_iter((0..10_000).map(|index| topic(&format!("t{index}"))));
    scopes.iter().for_each(|scope| _ = harness.subscribe(subscriber, scope).unwrap());
    harness.run_for(secs(2));
    scopes.iter().for_each(|scope| _ = harness.publish(publisher, scope, 8).unwrap());
    harness.run_for(secs(2));
    harness.leave(publisher);
    // The idle markers have left the root, and their acks will be lost.
    harness.run_for(ms(3) / 2);
    harness.split(&[subscriber]);
    harness.run_for(ms(1200));
    harness.heal_last_cut();
    harness.run_for(secs(10));
    assert_eq!(harness.counters(subscriber).delivered, 10_000);
}

#[test]
fn the_tree_is_whole_again_well_within_the_grace_when_14_of_34_members_crash() {
    for_seeds(20, |seed| {
        let mut harness = Harness::new(seed, 34);
        let scope = topic("t");
        let guests = Vec::from_iter((0..18).map(|host| harness.guest(SimNode(host))));
        let subscriptions =
            Vec::from_iter(guests[1..].iter().map(|guest| harness.subscription(*guest, &scope)));
        harness.publish_steadily(guests[0], &scope, ms(200 + seed * 40));
        let root = harness.root_of(&scope).unwrap();
        (0..13).map(|index| SimNode(index * 2)).chain([root]).for_each(|node| harness.crash(node));
        harness.publish_steadily(guests[0], &scope, secs(5));
        let silence = subscriptions
            .iter()
            .map(|subscription| harness.longest_silence(*subscription))
            .max()
            .unwrap();
        assert!(silence < ms(1900), "{silence:?}");
    });
}

#[test]
fn an_orphan_is_not_detached_early_because_the_next_parent_that_it_tries_has_long_been_quiet() {
    for_seeds(10, |seed| {
        let (mut harness, scope) = (Harness::new(seed, 12), topic("t"));
        let members = harness.closest_first(&scope);
        let subscription = harness.subscription(members[11], &scope);
        harness.run_for(secs(8));
        members[..2].iter().for_each(|node| harness.crash(*node));
        harness.run_for(secs(10));
        assert_eq!(harness.notices(subscription), []);
    });
}

#[test]
fn both_ends_of_a_path_that_works_one_way_recover() {
    for direction in [CutDirection::Outgoing, CutDirection::Incoming] {
        let (mut harness, scope) = (Harness::new(1, 12), topic("t"));
        let others = harness.others(&scope);
        others.iter().for_each(|node| _ = harness.subscription(*node, &scope));
        let cut = harness.cut(&others[1..5], direction);
        harness.publish_steadily(others[0], &scope, secs(15));
        harness.heal(cut);
        harness.wait(secs(5), |it| it.is_one_ring());
        harness.lost_nothing();
    }
}
