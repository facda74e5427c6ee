//! What a store says of a stream.

use std::{
    ops::Range,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::{
    StreamConfig,
    wire::{ConsumerReport, StreamReport},
};

/// A stream, at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamInfo {
    /// Its name.
    pub name: String,
    /// The name of its store.
    pub store: String,
    /// What it takes and keeps.
    pub config: StreamConfig,
    /// When it was created.
    pub created: SystemTime,
    /// How many messages it has.
    pub messages: u64,
    /// Their topics, headers and payloads together.
    pub bytes: u64,
    /// The sequence number of the oldest, or 0 if it has none.
    pub first: u64,
    /// The last sequence number that it has given, or 0.
    pub last: u64,
    /// Its consumers, by name.
    pub consumers: Vec<ConsumerInfo>,
    /// The periods in which its store may have had no majority for longer than publishers wait. It cannot
    /// tell whether messages were published then. None was said to be stored and is missing.
    pub outages: Vec<Range<SystemTime>>,
}

/// A consumer, at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerInfo {
    /// Its name.
    pub name: String,
    /// Its constraint.
    pub filter: Option<String>,
    /// How many messages are neither confirmed nor parked. With a filter, that includes those which it has
    /// not looked at yet.
    pub pending: u64,
    /// How many messages have failed eight times, and wait for an operator.
    pub parked: u64,
    /// How many workers it has.
    pub workers: usize,
}

pub(super) fn time_of(millis: u64) -> SystemTime {
    UNIX_EPOCH.checked_add(Duration::from_millis(millis)).unwrap_or(UNIX_EPOCH)
}

impl StreamInfo {
    pub(super) fn new(store: &str, report: StreamReport) -> Self {
        let StreamReport { definition, messages, bytes, first, last, consumers, outages } = report;
        let consumer = |ConsumerReport { name, filter, pending, parked, workers }| ConsumerInfo {
            name,
            filter,
            pending,
            parked,
            workers,
        };
        Self {
            name: definition.name,
            store: store.into(),
            config: definition.config.into(),
            created: time_of(definition.created),
            messages,
            bytes,
            first,
            last,
            consumers: consumers.into_iter().map(consumer).collect(),
            outages: outages.into_iter().map(|it| time_of(it.start)..time_of(it.end)).collect(),
        }
    }
}
