//! `rootcast topics` and `rootcast subscribers`: who uses the cluster.

use bytesize::ByteSize;
use rootcast::{Subscriber, SubscriberList, SubscriberState, TopicList, TopicUsage};
use rootcast_formats::usage::{PatternJson, SubscriberJson, TopicJson};
use serde_json::json;

use super::{Inspector, age};
use crate::{
    failure::{Failure, printable},
    table::{row, table},
};

pub async fn topics(
    pattern: &str,
    limit: usize,
    inspector: &mut Inspector<'_>,
) -> Result<(), Failure> {
    let node = inspector.node;
    let ask = |timeout| node.topics(pattern, limit, timeout);
    let list = inspector.until_whole(ask, TopicList::was_cut_short).await?;
    if inspector.config.json {
        list.topics().iter().for_each(|it| inspector.print_json("topic", TopicJson::from(it)));
        list.patterns()
            .iter()
            .for_each(|it| inspector.print_json("pattern", PatternJson::from(it)));
    } else {
        let mut rows = vec![row!["TOPIC", "PUBLISHERS", "SUBSCRIBERS", "MESSAGES/S", "BYTES/S"]];
        rows.extend(list.topics().iter().map(topic_row));
        let patterns = list.patterns().iter();
        rows.extend(
            patterns.map(|it| row![printable(it.pattern()), "-", it.subscribers(), "-", "-"]),
        );
        inspector.console.print_text(&table(&rows, 1..5));
    }
    report_cut(list.is_cut(), limit, inspector);
    inspector.report_silent(list.silent());
    Ok(())
}

fn topic_row(topic: &TopicUsage) -> Vec<String> {
    let counts = [(topic.slow(), "slow"), (topic.absent(), "absent")].into_iter();
    let notes =
        counts.filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
    row![
        printable(topic.name()),
        topic.publishers(),
        topic.subscribers(),
        format_args!("{:.1}", topic.messages_per_second()),
        ByteSize(topic.bytes_per_second() as u64).display().si_short(),
        Vec::from_iter(notes).join(", ")
    ]
}

pub async fn subscribers(
    topic: &str,
    limit: usize,
    inspector: &mut Inspector<'_>,
) -> Result<(), Failure> {
    let node = inspector.node;
    let ask = |timeout| node.subscribers(topic, limit, timeout);
    let list = inspector.until_whole(ask, SubscriberList::was_cut_short).await?;
    if inspector.config.json {
        for subscriber in list.subscribers() {
            inspector.print_json("subscriber", SubscriberJson::from(subscriber));
        }
    } else {
        let mut rows = vec![row!["ID", "NAME", "PATTERN", "QUEUE", "STATE", "BEHIND", "LAG"]];
        rows.extend(list.subscribers().iter().map(subscriber_row));
        inspector.console.print_text(&table(&rows, 5..7));
    }
    report_cut(list.is_cut(), limit, inspector);
    inspector.report_silent(list.silent());
    Ok(())
}

fn subscriber_row(subscriber: &Subscriber) -> Vec<String> {
    let client = subscriber.client().map(|client| format!("for {}", printable(client)));
    let notes = subscriber.is_responder().then(|| "responder".into()).into_iter().chain(client);
    let is_ok = subscriber.state() == SubscriberState::Ok;
    row![
        subscriber.node(),
        subscriber.name(),
        printable(subscriber.pattern()),
        printable(subscriber.queue().unwrap_or("-")),
        subscriber.state(),
        subscriber.behind().map_or("-".into(), |count| count.to_string()),
        if is_ok { "-".into() } else { age(subscriber.lag()) },
        Vec::from_iter(notes).join(" ")
    ]
}

fn report_cut(is_cut: bool, limit: usize, inspector: &mut Inspector<'_>) {
    if is_cut && inspector.config.json {
        inspector.print_json("cut", json!({"limit": limit}));
    } else if is_cut {
        inspector.console.note(format_args!(
            "the list is cut; raise --limit from {limit}, or give a narrower pattern"
        ));
    }
}
