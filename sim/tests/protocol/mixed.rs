//! Clusters whose nodes have different settings, within what the handshake allows.

use rootcast_engine::{PeerChange, ReceiptOutcome::Complete, Scope, Settings};
use rootcast_sim::{NetworkConditions, SimNode, TraceEvent};

use crate::harness::*;

/// Members that take these settings in turn. The checkers go by the last.
fn mixed(seed: u64, members: usize, kinds: &[Settings]) -> Harness {
    for one in kinds {
        assert_eq!(one.check(), Ok(()));
        kinds.iter().for_each(|other| {
            assert_eq!(one.for_handshake().check(&other.for_handshake()), Ok(()))
        });
    }
    let mut harness = Harness::with(seed, 1, kinds[0].clone());
    for index in 1..members {
        harness.settings = kinds[index % kinds.len()].clone();
        let node = harness.add_member(&[SimNode(0)]);
        harness.wait(secs(5), |it| it.is_ready(node));
    }
    harness.settings = kinds[kinds.len() - 1].clone();
    harness
}

fn lan_with_long_timeouts() -> Settings {
    Settings { grace: Settings::wan().grace, ..Settings::lan() }
}

#[test]
fn halfway_through_either_pass_from_lan_to_wan_a_crash_loses_nothing() {
    for kinds in
        [[Settings::lan(), lan_with_long_timeouts()], [lan_with_long_timeouts(), Settings::wan()]]
    {
        for_seeds(8, |seed| {
            let kinds = kinds.clone().map(|kind| Settings { max_fan_out: 2, ..kind });
            let (mut harness, scope) = (mixed(seed, 12, &kinds), topic("t"));
            harness.run_for(secs(70));
            harness.subscribe_all(&scope);
            let (root, (child, relay)) =
                (harness.root_of(&scope).unwrap(), harness.relayed(&scope));
            for victim in [relay, root] {
                harness.publish_steadily(child, &scope, secs(1));
                harness.crash(victim);
                // The repair may take `wan`'s 30 s, for which a low rate is enough.
                for _ in 0..150 {
                    harness.publish(child, &scope, 100).unwrap();
                    harness.run_for(ms(200));
                }
            }
            harness.run_for(secs(60));
            harness.lost_nothing();
        });
    }
}

#[test]
fn quiet_nodes_of_different_timeouts_doom_nobody() {
    let short_timeouts =
        Settings { idle_timeout: Settings::wan().heartbeat, ..lan_with_long_timeouts() };
    let slow_acks =
        Settings { min_resend_timeout: ms(680), max_resend_timeout: ms(680), ..Settings::wan() };
    for_seeds(4, |seed| {
        let kinds = [short_timeouts.clone(), slow_acks.clone(), Settings::wan()];
        let (mut harness, scope) = (mixed(seed, 24, &kinds), topic("t"));
        harness.subscribe_all(&scope);
        for publisher in [SimNode(0), SimNode(1), SimNode(2)] {
            harness.run_for(secs(200));
            assert_eq!(harness.round_trip(publisher, &scope), (Complete, 24));
        }
        let is_doom =
            |event: &TraceEvent| matches!(event, TraceEvent::Peer(.., PeerChange::Doomed));
        assert_eq!(harness.count(is_doom), 0);
    });
}

#[test]
fn windows_and_budgets_of_all_sizes_carry_one_flow_through_loss() {
    let sized = |bytes, max_fan_out| Settings {
        window_bytes: bytes,
        cache_bytes: bytes,
        queue_bytes: bytes,
        max_payload: bytes,
        max_fan_out,
        ..Settings::lan()
    };
    for_seeds(4, |seed| {
        let kinds = [sized(8 << 20, 16), sized(1 << 10, 1), sized(1 << 16, 3)];
        let (mut harness, scope) = (mixed(seed, 12, &kinds), topic("t"));
        harness.subscribe_all(&scope);
        harness.set_conditions(NetworkConditions { loss: 0.05, ..with_latency(ms(1)) });
        harness.flood(SimNode(0), &scope, ms(300));
        harness.run_for(secs(60));
        harness.lost_nothing();
    });
}

#[test]
fn a_subscriber_that_would_wait_longer_than_its_publisher_retains_is_told_of_the_gap() {
    let mut harness = Harness::with(1, 6, Settings { retention_age: secs(15), ..Settings::lan() });
    let scope = topic("t");
    harness.settings = Settings::lan();
    let guest = harness.guest(SimNode(0));
    let subscription = harness.subscription(guest, &scope);
    harness.publish_steadily(SimNode(1), &scope, ms(200));
    harness.split(&[guest]);
    harness.publish_steadily(SimNode(1), &scope, secs(5));
    harness.run_for(secs(60));
    harness.heal_last_cut();
    harness.run_for(secs(20));
    harness.publish_steadily(SimNode(1), &scope, ms(200));
    harness.run_for(secs(1));
    let told = harness.trace().iter().filter_map(|record| match record.event {
        TraceEvent::Delivered(it, ..) if it == subscription => Some('m'),
        TraceEvent::Gap(it, ..) if it == subscription => Some('g'),
        _ => None,
    });
    assert_eq!(String::from_iter(told), "mmmmmmmmmmgmmmmmmmmmm");
}

#[test]
fn a_node_reads_and_relays_topics_past_its_own_limits() {
    let narrow = Settings { max_topic_bytes: 4, max_topic_levels: 1, ..Settings::lan() };
    let wide = Settings { max_topic_bytes: 16 << 10, max_topic_levels: 128, ..Settings::lan() };
    let longest = Scope::Topic(wide.topic(&vec!["x".repeat(127); 128].join("/")).unwrap());
    let mut harness = mixed(1, 6, &[narrow]);
    harness.subscription(SimNode(1), Scope::Under("".into()));
    harness.settings = wide;
    let [publisher, subscriber] = [SimNode(2), SimNode(3)].map(|host| harness.guest(host));
    harness.subscription(subscriber, &longest);
    assert_eq!(harness.round_trip(publisher, &longest), (Complete, 2));
    harness.lost_nothing();
}
