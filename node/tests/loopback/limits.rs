//! Each limit at its value and one past it, as it is by default and as it can be set.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use rootcast::{Content, Error, Interest, Node, ReceiptStatus::Complete, Settings};

use crate::cluster::*;

async fn pair(settings: Settings) -> (Node, Node) {
    let builder = builder().settings(settings);
    let member = builder.clone().listen("127.0.0.1:0").start().await.unwrap();
    let guest = builder.join(address(&member)).start().await.unwrap();
    (member, guest)
}

#[track_caller]
fn assert_names<T>(outcome: Result<T, Error>, setting: &str, limit: usize) {
    let said = outcome.err().expect("it is past the limit").to_string();
    assert!(said.contains(&format!("`{setting}`")) && said.contains(&limit.to_string()), "{said}");
}

#[tokio::test]
async fn a_payload_may_be_as_long_as_max_payload() {
    let raised = Settings::lan().max_payload(20 << 20).max_frame(21 << 20);
    let lowered = Settings::lan().max_payload(64);
    for (settings, limit) in [(Settings::lan(), 8 << 20), (raised, 20 << 20), (lowered, 64)] {
        let (member, guest) = pair(settings).await;
        let mut subscription = subscribe(&member).await;
        let too_long = vec![7; limit + 1];
        assert_names(guest.publish(TOPIC, &too_long).await, "max_payload", limit);
        assert_names(guest.send(member.id(), &too_long).await, "max_payload", limit);
        assert_eq!(publish(&guest, &too_long[1..]).await, (Complete, 1));
        assert!(next_message(&mut subscription).await.payload() == &too_long[1..]);
        with_timeout(guest.send(member.id(), &too_long[1..])).await.unwrap();
    }
}

#[tokio::test]
async fn a_topic_may_be_as_long_and_as_deep_as_its_settings_say() {
    let with = |bytes, levels| Settings::lan().max_topic_bytes(bytes).max_topic_levels(levels);
    for (settings, bytes, levels) in
        [(Settings::lan(), 1024, 32), (with(16_384, 128), 16_384, 128), (with(8, 2), 8, 2)]
    {
        let (member, guest) = pair(settings.clone()).await;
        for (unit, at, setting, limit) in
            [("x", bytes, "max_topic_bytes", bytes), ("/", levels - 1, "max_topic_levels", levels)]
        {
            let (topic, past) = (unit.repeat(at), unit.repeat(at + 1));
            assert_names(settings.check_topic(&past), setting, limit);
            assert_names(member.subscribe(&past).await, setting, limit);
            assert_names(guest.publish(&past, "").await, setting, limit);
            let mut subscription = with_timeout(member.subscribe(&topic)).await.unwrap();
            guest.publish(&topic, "").await.unwrap();
            assert_eq!(next_message(&mut subscription).await.topic(), topic);
        }
    }
}

async fn fill_with_topics(settings: Settings, limit: usize) {
    let (member, guest) = pair(settings).await;
    let (member, guest) = (&member, &guest);
    let topics = || stream::iter(0..limit).map(|number| format!("t/{number}"));
    let subscribe = async |topic: String| with_timeout(member.subscribe(&topic)).await.unwrap();
    let mut subscriptions: Vec<_> = topics().map(subscribe).buffered(256).collect().await;
    assert_names(member.subscribe("more").await, "max_topics", limit);

    let publish = async |topic: String| {
        let pending = with_timeout(guest.publish(&topic, &topic)).await.unwrap();
        assert_eq!(summary(with_timeout(pending).await.unwrap()), (Complete, 1));
    };
    topics().for_each_concurrent(256, publish).await;
    assert_names(guest.publish("more", "").await, "max_topics", limit);
    publish("t/0".into()).await;
    for subscription in &mut subscriptions {
        let message = next_message(subscription).await;
        assert_eq!(message.payload(), message.topic());
    }

    subscriptions.pop();
    _ = with_timeout(member.subscribe("more")).await.unwrap();
}

#[tokio::test]
async fn a_node_may_use_as_many_topics_as_max_topics() {
    fill_with_topics(Settings::lan().max_topics(3), 3).await;
    fill_with_topics(Settings::lan(), 100_000).await;
}

#[tokio::test]
async fn settings_out_of_range_or_in_contradiction_do_not_start() {
    for (settings, culprit) in [
        (Settings::lan().max_tries(0), "max_tries"),
        (Settings::lan().heartbeat(Duration::MAX), "heartbeat"),
        (Settings::lan().retention_bytes(usize::MAX), "retention_bytes"),
        (Settings::wan().grace(Duration::from_secs(3)), "grace"),
    ] {
        let outcome = builder().listen("127.0.0.1:0").settings(settings).start().await;
        let Err(Error::BadSettings { names, reason, .. }) = outcome else { panic!("{outcome:?}") };
        assert!(names[0] == culprit && reason.contains(culprit), "{reason}");
    }
}

#[tokio::test]
async fn a_node_works_with_every_time_and_budget_at_its_greatest() {
    let mut settings = Settings::wan().heartbeat(Duration::from_secs(1800));
    for (names, value) in [
        ("grace stall_timeout", "1h"),
        ("idle_timeout retention_age", "24h"),
        ("retention_bytes cache_bytes window_bytes queue_bytes", "4294967295"),
        ("max_payload", "1GiB"),
        ("max_frame", "2GiB"),
        ("max_guests max_connections max_handshakes", "1000000"),
    ] {
        names.split(' ').for_each(|name| settings.set(name, value).unwrap());
    }
    let (member, guest) = pair(settings).await;
    let _subscription = subscribe(&member).await;
    assert_eq!(publish(&guest, "hello").await, (Complete, 1));
}

#[tokio::test]
async fn an_error_quotes_only_a_short_part_of_long_input() {
    let (long, node) = ("x".repeat(1 << 20), first_member().await);
    let member = || builder().listen("127.0.0.1:0");
    let errors = [
        failure(builder().join(format!("{long}:1"))).await,
        failure(builder().listen(&long)).await,
        failure(member().secret_file(&long)).await,
        failure(member().key_file(&long)).await,
        Settings::lan().set(&long, "1").unwrap_err(),
        Settings::lan().set("grace", &long).unwrap_err(),
        node.subscribe(Interest::new("t").custom_filter(&long, &())).await.unwrap_err(),
        Content::from_json(&long).unwrap().json::<u32>().unwrap_err(),
    ];
    for said in errors.iter().map(Error::to_string) {
        assert!(said.len() < 400 && said.contains("xxx..."), "{said:.1000}");
    }
    assert!(errors[7].to_string().contains("expected u32"));
}

#[tokio::test]
async fn an_endless_file_or_a_key_in_place_of_its_file_is_refused() {
    let member = || builder().listen("127.0.0.1:0");
    let key = "-----BEGIN PRIVATE KEY-----\nMC4CAQAw\n-----END PRIVATE KEY-----";
    for (builder, expected) in [
        (member().secret_file("/dev/zero"), "/dev/zero: it is past the limit of 16.0 KiB"),
        (member().key_file("/dev/zero"), "/dev/zero: it is not a regular file"),
        (member().key_file(key), "(not shown): a key was given in place of the name of a key file"),
    ] {
        assert_eq!(failure(builder).await.to_string(), format!("cannot use {expected}"));
    }
}
