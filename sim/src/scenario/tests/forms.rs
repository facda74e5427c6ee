//! What a right file means.

use rootcast_engine::Settings;

use super::{LEAST, least, ms, read};
use crate::{
    CutDirection, FaultKind, FaultSpec, LatencyModel, NetworkConditions, OnOffTimes, Scenario,
    TopicSpec,
};

#[test]
fn every_key_reaches_its_field() {
    let text = r#"
        nodes = 1_000
        guests = 7
        duration = "2m"
        preset = "wan"
        replay = false
        lookups = 1e4
        direct_rate = 2.5

        [network]
        latency = "20ms"
        jitter = "5ms"
        loss = 0.05
        repeat = "2%"
        reorder = 1
        bandwidth = "10Mbit/s"

        [node]
        heartbeat = "1s"
        min_resend_timeout = "2ms"
        max_resend_timeout = "3ms"
        max_tries = 4
        fatal_lost_messages = 5
        idle_timeout = "6s"
        grace = "7s"
        stall_timeout = "8s"
        retention_age = "9s"
        retention_bytes = "10MiB"
        cache_bytes = "11 kB"
        window_bytes = 12
        queue_bytes = "13"
        max_fan_out = 14
        max_payload = "1.5KiB"
        max_topics = 16

        [[topics]]
        count = 4
        subscribers = 100
        publishers = 2
        rate = 10
        size = 0
        median_stay = "30s"
        median_absence = "3s"

        [churn]
        median_uptime = "1.4m"
        median_downtime = "1m 5s"

        [[faults]]
        at = "30s"
        kind = "Cut_Outgoing"
        fraction = 0.2
        lasting = "10m"
    "#;
    let expected = Scenario {
        nodes: 1000,
        guests: 7,
        duration: ms(120_000),
        settings: Settings {
            heartbeat: ms(1000),
            min_resend_timeout: ms(2),
            max_resend_timeout: ms(3),
            max_tries: 4,
            fatal_lost_messages: 5,
            idle_timeout: ms(6000),
            grace: ms(7000),
            stall_timeout: ms(8000),
            retention_age: ms(9000),
            retention_bytes: 10 << 20,
            cache_bytes: 11_000,
            window_bytes: 12,
            queue_bytes: 13,
            max_fan_out: 14,
            max_payload: 1536,
            max_topics: 16,
            ..Settings::wan()
        },
        replay: false,
        lookups: 10_000,
        direct_rate: 2.5,
        network: NetworkConditions {
            latency: LatencyModel::Uniform(ms(20)),
            jitter: ms(5),
            loss: 0.05,
            repeat: 0.02,
            reorder: 1.0,
            bandwidth: Some(1_250_000),
        },
        topics: vec![TopicSpec {
            count: 4,
            subscribers: 100,
            publishers: 2,
            rate: 10.0,
            size: 0,
            turnover: Some(OnOffTimes { on: ms(30_000), off: ms(3000) }),
        }],
        pattern_subscribers: 0,
        workload: None,
        short_lived_pause: None,
        founder_restarts: 0,
        has_last_round: false,
        churn: Some(OnOffTimes { on: ms(84_000), off: ms(65_000) }),
        faults: vec![FaultSpec {
            at: ms(30_000),
            kind: FaultKind::Cut(CutDirection::Outgoing),
            fraction: 0.2,
            lasting: Some(ms(600_000)),
        }],
    };
    assert_eq!(read(text, ""), Ok(expected));
}

#[test]
fn what_is_left_out_has_a_default() {
    let more =
        "[[topics]]\n[churn]\nmedian_uptime = '5m'\n[[faults]]\nat = 0\nkind = 'crash-roots'";
    let topics = TopicSpec {
        count: 1,
        subscribers: 10,
        publishers: 1,
        rate: 1.0,
        size: 256,
        turnover: None,
    };
    let expected = Scenario {
        nodes: 20,
        guests: 0,
        duration: ms(10_000),
        settings: Settings::lan(),
        replay: true,
        lookups: 0,
        direct_rate: 0.0,
        network: NetworkConditions {
            latency: LatencyModel::Uniform(ms(5)),
            ..NetworkConditions::PERFECT
        },
        topics: vec![topics],
        pattern_subscribers: 0,
        workload: None,
        short_lived_pause: None,
        founder_restarts: 0,
        has_last_round: false,
        churn: Some(OnOffTimes { on: ms(300_000), off: ms(60_000) }),
        faults: vec![FaultSpec {
            at: ms(0),
            kind: FaultKind::CrashRoots,
            fraction: 1.0,
            lasting: None,
        }],
    };
    assert_eq!(least(more, ""), expected);

    let small = least(more, "nodes=3;node.max_payload=100").topics;
    assert_eq!(small, [TopicSpec { subscribers: 3, size: 100, ..topics }]);
}

#[test]
fn a_setting_changes_only_its_part_of_the_preset() {
    let settings = least("[node]\ngrace = '9s'", "preset=WAN").settings;
    assert_eq!(settings, Settings { grace: ms(9000), ..Settings::wan() });
}

#[test]
fn a_bandwidth_is_in_bits_or_in_bytes() {
    for (text, bytes) in [
        ("8Mbit/s", 1_000_000),
        ("8 mbit", 1_000_000),
        ("8Mbps", 1_000_000),
        ("8 Mb/s", 1_000_000),
        ("56kbps", 7_000),
        ("2.5 Gbits/s", 312_500_000),
        ("9600 bit/s", 1_200),
        ("8MB/s", 8_000_000),
        ("8MBps", 8_000_000),
        ("8 MByte/s", 8_000_000),
        ("1MiB/s", 1 << 20),
        ("5000", 5_000),
    ] {
        let network = least("", &format!("network.bandwidth={text}")).network;
        assert_eq!(network.bandwidth, Some(bytes), "{text}");
    }
}

#[test]
fn other_spellings_of_a_file_mean_the_same() {
    let expected = Ok(least("[[topics]]\nrate = 2", ""));
    let windows = format!("\u{feff}{LEAST}[topics]\nrate = 2.0\n").replace('\n', "\r\n");
    assert_eq!(read(&windows, ""), expected);
    let inline = "nodes = 20\nduration = '10 sec'\nnetwork.latency = '5ms'\ntopics = [{rate = 2}]";
    assert_eq!(read(inline, ""), expected);
}
