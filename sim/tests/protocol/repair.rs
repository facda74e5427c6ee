//! Streams go on, whole, through loss, crashes and splits.

use rootcast_engine::Settings;
use rootcast_sim::{Conditions, Direction, Node, Seen};

use crate::stage::*;

#[test]
fn a_stream_is_whole_through_heavy_loss_repeats_and_reordering() {
    for_seeds(3, |seed| {
        let mut stage = Stage::new(seed, 40);
        let scope = topic("t");
        stage.nodes().for_each(|node| _ = stage.reader(node, &scope));
        stage.set_conditions(Conditions {
            loss: 0.3,
            repeat: 0.3,
            jitter: ms(30),
            ..Conditions::PERFECT
        });
        stage.stream(Node(5), &scope, secs(5));
        stage.set_conditions(Conditions::PERFECT);
        stage.lost_nothing();
    });
}

#[test]
fn a_lost_last_message_is_found_by_the_timer() {
    let mut stage = Stage::new(1, 5);
    let scope = topic("t");
    let others = stage.others(&scope);
    let reader = stage.reader(others[0], &scope);
    stage.round_trip(others[1], &scope);
    stage.split(&[others[0]]);
    stage.publish(others[1], &scope, 8).unwrap();
    stage.run_for(ms(10));
    stage.heal();
    stage.run_for(ms(100));
    assert_eq!(stage.got(reader).len(), 2);
}

#[test]
fn a_slow_path_gets_no_second_copy() {
    let mut stage = Stage::new(1, 20);
    let scope = topic("t");
    stage.nodes().for_each(|node| _ = stage.reader(node, &scope));
    stage.stream(Node(5), &scope, secs(1));
    stage.set_conditions(with_latency(ms(120)));
    stage.stream(Node(5), &scope, secs(3));
    stage.lost_nothing();
    let counters = stage.nodes().map(|node| stage.engine(node).unwrap().counters());
    assert_eq!(counters.map(|it| it.duplicates + it.replays).sum::<u64>(), 0);
}

#[test]
fn orphans_get_what_was_published_while_their_root_or_relay_was_dead() {
    for_seeds(8, |seed| {
        let mut stage = Stage::new(seed, 60);
        let scope = topic("t");
        stage.nodes().for_each(|node| _ = stage.reader(node, &scope));
        let (orphan, relay) = stage.relayed(&scope);
        let (publisher, reader) = (stage.guest(orphan), stage.reader(orphan, &scope));
        stage.stream(publisher, &scope, secs(1));
        let victim = if seed % 2 == 0 { relay } else { stage.root_of(&scope).unwrap() };
        stage.crash(victim);
        stage.stream(publisher, &scope, secs(5));
        stage.lost_nothing();
        assert!(stage.longest_silence(reader) < ms(1600), "{:?}", stage.longest_silence(reader));
        assert_eq!(stage.news(reader), []);
    });
}

#[test]
fn a_crash_at_full_speed_stalls_the_publisher_for_the_grace_and_loses_nothing() {
    for_seeds(4, |seed| {
        let mut stage =
            Stage::with(seed, 40, Settings { retention_bytes: 1 << 19, ..Settings::lan() });
        let scope = topic("t");
        stage.nodes().for_each(|node| _ = stage.reader(node, &scope));
        let (orphan, relay) = stage.relayed(&scope);
        let (publisher, subscriber) = (stage.guest(orphan), stage.guest(relay));
        stage.reader(subscriber, &scope);
        assert_eq!(stage.flood(publisher, &scope, ms(200)), ms(0));
        let victim = if seed % 2 == 0 { relay } else { stage.root_of(&scope).unwrap() };
        stage.crash(victim);
        // This orphan is late, as one whose first choices are dead too would be.
        stage.split(&[subscriber]);
        let stalled = stage.flood(publisher, &scope, secs(2));
        stage.heal();
        let stalled = stalled + stage.flood(publisher, &scope, ms(2500));
        stage.lost_nothing();
        assert!((secs(3)..ms(4200)).contains(&stalled), "{stalled:?}");
    });
}

#[test]
fn survivors_lose_nothing_when_14_of_34_members_crash_under_a_flood() {
    for_seeds(6, |seed| {
        let mut stage =
            Stage::with(seed, 34, Settings { retention_bytes: 1 << 19, ..Settings::lan() });
        let scope = topic("t");
        let guests = Vec::from_iter((0..18).map(|host| stage.guest(Node(host))));
        guests[1..].iter().for_each(|guest| _ = stage.reader(*guest, &scope));
        stage.flood(guests[0], &scope, ms(200));
        let victim = stage.root_of(&scope).unwrap();
        stage.crash(victim);
        (0..13).for_each(|index| stage.crash(Node(index * 2)));
        stage.flood(guests[0], &scope, secs(6));
        stage.lost_nothing();
    });
}

#[test]
fn after_a_split_each_side_gets_what_the_other_published_even_from_new_publishers() {
    for_seeds(4, |seed| {
        let mut stage = Stage::new(seed, 20);
        let scope = topic("t");
        stage.reader(Node(1), &scope);
        stage.stream(Node(2), &scope, secs(1));
        stage.split(&Vec::from_iter((0..10).map(Node)));
        stage.run_for(secs(15));
        stage.reader(Node(11), &scope);
        [Node(2), Node(3), Node(12)]
            .into_iter()
            .for_each(|node| stage.stream(node, &scope, secs(2)));
        stage.heal();
        stage.lost_nothing();
    });
}

#[test]
fn a_publisher_that_restarts_leaves_a_gap_and_its_new_messages_are_no_duplicates() {
    let mut stage = Stage::new(1, 6);
    let scope = topic("t");
    let others = stage.others(&scope);
    let (publisher, reader) = (others[0], stage.reader(others[1], &scope));
    stage.stream(publisher, &scope, ms(200));
    stage.restart(publisher, &others[1..]);
    stage.wait(secs(1), |it| it.is_ready(publisher));
    stage.stream(publisher, &scope, ms(200));
    stage.kept_promises();
    assert_eq!(stage.got(reader).len(), 20);
    assert_eq!(stage.news(reader), [Seen::Gap(reader, Some(publisher), None)]);
}

#[test]
fn a_publisher_that_stays_away_for_the_retention_age_leaves_a_gap() {
    let mut stage = Stage::new(1, 6);
    let scope = topic("t");
    let (publisher, reader) = (stage.guest(Node(0)), stage.reader(Node(1), &scope));
    stage.stream(publisher, &scope, ms(200));
    stage.crash(publisher);
    stage.run_for(secs(119));
    assert_eq!(stage.news(reader), []);
    stage.run_for(secs(3));
    assert_eq!(stage.news(reader), [Seen::Gap(reader, Some(publisher), None)]);
}

#[test]
fn a_subscriber_that_keeps_crashing_holds_each_message_for_one_grace_only() {
    let mut stage = Stage::new(1, 5);
    let scope = topic("t");
    stage.reader(Node(1), &scope);
    let guest = stage.guest(Node(2));
    for round in 0..10 {
        stage.reader(guest, &scope);
        stage.stream(Node(3), &scope, secs(2));
        stage.restart(guest, &[Node(2)]);
        let counters = stage.engine(Node(3)).unwrap().counters();
        assert!(counters.published - counters.complete - counters.incomplete <= 200, "{round}");
    }
}

#[test]
fn a_publisher_that_keeps_crashing_does_not_keep_a_subscription_from_coming_into_force() {
    let mut stage = Stage::new(1, 5);
    let scope = topic("t");
    let others = stage.others(&scope);
    let mut reader = None;
    for round in 0..5 {
        stage.publish(others[0], &scope, 8).unwrap();
        stage.run_for(secs(2));
        stage.restart(others[0], &[others[1]]);
        if round == 1 {
            reader = stage.subscribe(others[1], &scope).ok();
        }
    }
    stage.wait_for(ms(0), |seen| {
        (Some(seen) == reader.map(Seen::Subscribed).as_ref()).then_some(())
    });
}

#[test]
fn thousands_of_streams_that_end_during_an_outage_are_not_delivered_again() {
    let mut stage = Stage::new(1, 1);
    let (publisher, subscriber) = (stage.guest(Node(0)), stage.guest(Node(0)));
    let scopes = Vec::from_iter((0..10_000).map(|index| topic(&format!("t{index}"))));
    scopes.iter().for_each(|scope| _ = stage.subscribe(subscriber, scope).unwrap());
    stage.run_for(secs(2));
    scopes.iter().for_each(|scope| _ = stage.publish(publisher, scope, 8).unwrap());
    stage.run_for(secs(2));
    stage.leave(publisher);
    // The rests have left the root, and their acks will be lost.
    stage.run_for(ms(3) / 2);
    stage.split(&[subscriber]);
    stage.run_for(ms(1200));
    stage.heal();
    stage.run_for(secs(10));
    assert_eq!(stage.engine(subscriber).unwrap().counters().delivered, 10_000);
}

#[test]
fn the_tree_is_whole_again_well_within_the_grace_when_14_of_34_members_crash() {
    for_seeds(20, |seed| {
        let mut stage = Stage::new(seed, 34);
        let scope = topic("t");
        let guests = Vec::from_iter((0..18).map(|host| stage.guest(Node(host))));
        let readers = Vec::from_iter(guests[1..].iter().map(|guest| stage.reader(*guest, &scope)));
        stage.stream(guests[0], &scope, ms(200 + seed * 40));
        let root = stage.root_of(&scope).unwrap();
        (0..13).map(|index| Node(index * 2)).chain([root]).for_each(|node| stage.crash(node));
        stage.stream(guests[0], &scope, secs(5));
        let silence = readers.iter().map(|reader| stage.longest_silence(*reader)).max().unwrap();
        assert!(silence < ms(1900), "{silence:?}");
    });
}

#[test]
fn an_orphan_is_not_detached_early_because_the_next_parent_that_it_tries_has_long_been_quiet() {
    for_seeds(10, |seed| {
        let (mut stage, scope) = (Stage::new(seed, 12), topic("t"));
        let mut members = stage.members();
        members.sort_by_key(|node| scope.key().rank(stage.id(*node)));
        let reader = stage.reader(members[11], &scope);
        stage.run_for(secs(8));
        members[..2].iter().for_each(|node| stage.crash(*node));
        stage.run_for(secs(10));
        assert_eq!(stage.news(reader), []);
    });
}

#[test]
fn both_ends_of_a_path_that_works_one_way_recover() {
    for direction in [Direction::Outgoing, Direction::Incoming] {
        let (mut stage, scope) = (Stage::new(1, 12), topic("t"));
        let others = stage.others(&scope);
        others.iter().for_each(|node| _ = stage.reader(*node, &scope));
        let cut = stage.cut(&others[1..5], direction);
        stage.stream(others[0], &scope, secs(15));
        stage.mend(cut);
        stage.wait(secs(5), |it| it.is_one_ring());
        stage.lost_nothing();
    }
}
