//! What a `sub --json` has been told of short-lived publishers, each of which sent one message.

use std::collections::BTreeSet;

use super::{Process, Transcript};

/// Waits until the subscriber has a message or a gap of each of so many publishers. A gap of an
/// unknown publisher stands for any.
#[track_caller]
pub fn wait_for_message_or_gap(subscriber: &Process, publishers: usize) {
    subscriber.wait_until(&format!("word of {publishers} publishers"), |now| {
        let events = now.json();
        let told = events.iter().filter(|it| it["type"] == "message" || it["type"] == "gap");
        let told = BTreeSet::from_iter(told.map(|it| it["publisher"].as_str()));
        told.contains(&None) || told.len() >= publishers
    });
}

/// How many gaps a `sub --json` has printed.
pub fn count_gaps(subscriber: &Transcript) -> usize {
    subscriber.json().iter().filter(|event| event["type"] == "gap").count()
}
