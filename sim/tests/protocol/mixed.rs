//! Clusters whose nodes have different settings, within what their terms allow.

use rootcast_engine::{Outcome::Complete, PeerChange, Scope, Settings};
use rootcast_sim::{Conditions, Node, Seen};

use crate::stage::*;

/// Members that take these settings in turn. The checkers go by the last.
fn mixed(seed: u64, members: usize, kinds: &[Settings]) -> Stage {
    for one in kinds {
        assert_eq!(one.check(), Ok(()));
        kinds.iter().for_each(|other| assert_eq!(one.terms().check(&other.terms()), Ok(())));
    }
    let mut stage = Stage::with(seed, 1, kinds[0].clone());
    for index in 1..members {
        stage.settings = kinds[index % kinds.len()].clone();
        let node = stage.add_member(&[Node(0)]);
        stage.wait(secs(5), |it| it.is_ready(node));
    }
    stage.settings = kinds[kinds.len() - 1].clone();
    stage
}

fn patient_lan() -> Settings {
    Settings { grace: Settings::wan().grace, ..Settings::lan() }
}

#[test]
fn halfway_through_either_pass_from_lan_to_wan_a_crash_loses_nothing() {
    for kinds in [[Settings::lan(), patient_lan()], [patient_lan(), Settings::wan()]] {
        for_seeds(8, |seed| {
            let kinds = kinds.clone().map(|kind| Settings { max_fan_out: 2, ..kind });
            let (mut stage, scope) = (mixed(seed, 12, &kinds), topic("t"));
            stage.run_for(secs(70));
            for node in stage.members() {
                stage.reader(node, &scope);
            }
            let (root, (child, relay)) = (stage.root_of(&scope).unwrap(), stage.relayed(&scope));
            for victim in [relay, root] {
                stage.stream(child, &scope, secs(1));
                stage.crash(victim);
                stage.stream(child, &scope, secs(30));
            }
            stage.run_for(secs(60));
            stage.lost_nothing();
        });
    }
}

#[test]
fn quiet_nodes_of_different_patience_doom_nobody() {
    let hasty = Settings { idle_timeout: Settings::wan().heartbeat, ..patient_lan() };
    let slow_acks =
        Settings { min_resend_timeout: ms(680), max_resend_timeout: ms(680), ..Settings::wan() };
    for_seeds(4, |seed| {
        let kinds = [hasty.clone(), slow_acks.clone(), Settings::wan()];
        let (mut stage, scope) = (mixed(seed, 24, &kinds), topic("t"));
        for node in stage.members() {
            stage.reader(node, &scope);
        }
        for publisher in [Node(0), Node(1), Node(2)] {
            stage.run_for(secs(200));
            assert_eq!(stage.round_trip(publisher, &scope), (Complete, 24));
        }
        let is_doom = |seen: &Seen| matches!(seen, Seen::Peer(.., PeerChange::Doomed));
        assert!(!stage.trace().iter().any(|record| is_doom(&record.seen)));
    });
}

#[test]
fn windows_and_budgets_of_all_sizes_carry_one_stream_through_loss() {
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
        let (mut stage, scope) = (mixed(seed, 12, &kinds), topic("t"));
        for node in stage.members() {
            stage.reader(node, &scope);
        }
        stage.set_conditions(Conditions { loss: 0.05, ..with_latency(ms(1)) });
        stage.flood(Node(0), &scope, ms(300));
        stage.run_for(secs(60));
        stage.lost_nothing();
    });
}

#[test]
fn a_subscriber_that_would_wait_longer_than_its_publisher_retains_is_told_of_the_gap() {
    let mut stage = Stage::with(1, 6, Settings { retention_age: secs(15), ..Settings::lan() });
    let scope = topic("t");
    stage.settings = Settings::lan();
    let guest = stage.guest(Node(0));
    let reader = stage.reader(guest, &scope);
    stage.stream(Node(1), &scope, ms(200));
    stage.split(&[guest]);
    stage.stream(Node(1), &scope, secs(5));
    stage.run_for(secs(60));
    stage.heal();
    stage.run_for(secs(20));
    stage.stream(Node(1), &scope, ms(200));
    stage.run_for(secs(1));
    let told = stage.trace().iter().filter_map(|record| match record.seen {
        Seen::Delivered(it, ..) if it == reader => Some('m'),
        Seen::Gap(it, ..) if it == reader => Some('g'),
        _ => None,
    });
    assert_eq!(String::from_iter(told), "mmmmmmmmmmgmmmmmmmmmm");
}

#[test]
fn a_node_reads_and_relays_topics_past_its_own_limits() {
    let narrow = Settings { max_topic_bytes: 4, max_topic_levels: 1, ..Settings::lan() };
    let wide = Settings { max_topic_bytes: 16 << 10, max_topic_levels: 128, ..Settings::lan() };
    let longest = Scope::Topic(wide.topic(&vec!["x".repeat(127); 128].join("/")).unwrap());
    let mut stage = mixed(1, 6, &[narrow]);
    stage.reader(Node(1), Scope::Under("".into()));
    stage.settings = wide;
    let [publisher, subscriber] = [Node(2), Node(3)].map(|host| stage.guest(host));
    stage.reader(subscriber, &longest);
    assert_eq!(stage.round_trip(publisher, &longest), (Complete, 2));
    stage.lost_nothing();
}
