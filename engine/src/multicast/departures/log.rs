//! The numbered records that one root has made for one tree, as far as this node has them.

use std::collections::VecDeque;

use rootcast_base::Time;

use crate::wire::{FlowRecord, LogId, LogTail, MAX_RECORDS};

#[derive(Debug)]
pub(super) struct DepartureLog {
    id: LogId,
    /// How many records are not kept.
    dropped: u64,
    /// When the last message in any of those was published.
    dropped_published: Option<Time>,
    /// Each with the time at which it came here. Past the limit, they are kept until they are sent.
    records: VecDeque<(Time, FlowRecord<Time>)>,
    /// How many records the children have been sent.
    sent: u64,
}

/// What a node has learnt that its subscriptions may have missed.
#[derive(Clone, Copy, Debug)]
pub(in crate::multicast) enum LogUpdate {
    Flow(FlowRecord<Time>),
    /// Some records were dropped before they came here. Their last message was published then.
    Dropped(Time),
}

impl DepartureLog {
    pub fn new(id: LogId) -> Self {
        Self { id, dropped: 0, dropped_published: None, records: VecDeque::new(), sent: 0 }
    }

    pub fn id(&self) -> LogId {
        self.id
    }

    /// When the last message in any of its records was published.
    pub fn published(&self) -> Option<Time> {
        let times = self.records.iter().map(|(_, record)| record.published);
        times.max().max(self.dropped_published)
    }

    pub fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    fn end(&self) -> u64 {
        self.dropped.saturating_add(self.records.len() as u64)
    }

    pub fn push(&mut self, record: FlowRecord<Time>, now: Time) {
        // Most logs have one record, and a node may have very many.
        if self.records.is_empty() {
            self.records.reserve_exact(1);
        }
        self.records.push_back((now, record));
    }

    fn drop_first(&mut self, count: usize) {
        for (_, record) in self.records.drain(..count) {
            self.dropped = self.dropped.saturating_add(1);
            self.dropped_published = self.dropped_published.max(Some(record.latest_message()));
        }
        if count > 0 {
            self.records.shrink_to_fit();
        }
    }

    /// Drops the records that came before a time.
    pub fn expire(&mut self, before: Time) {
        self.drop_first(self.records.partition_point(|(at, _)| *at < before));
    }

    /// Adds what is new in another node's copy of this log.
    pub fn merge(&mut self, tail: LogTail, now: Time) -> Vec<LogUpdate> {
        let mut updates = Vec::new();
        if self.end() < tail.skipped {
            let published = tail.skipped_published.map(|age| now - age);
            self.drop_first(self.records.len());
            self.dropped = tail.skipped;
            self.dropped_published = self.dropped_published.max(published);
            updates.extend(published.map(LogUpdate::Dropped));
        }
        let known = usize::try_from(self.end() - tail.skipped).unwrap_or(usize::MAX);
        for record in tail.records.into_iter().skip(known).map(|it| it.map(|age| now - age)) {
            self.push(record, now);
            updates.push(LogUpdate::Flow(record));
        }
        updates
    }

    /// The whole log, for a node that may have none of it.
    pub fn whole(&self, now: Time) -> Vec<LogTail> {
        self.tails(0, now)
    }

    /// The records that the children have not been sent.
    pub fn take_unsent(&mut self, now: Time) -> Vec<LogTail> {
        let tails = if self.sent < self.end() { self.tails(self.sent, now) } else { Vec::new() };
        self.sent = self.end();
        self.drop_first(self.records.len().saturating_sub(MAX_RECORDS));
        tails
    }

    /// The log from a record on, in one part or more.
    fn tails(&self, from: u64, now: Time) -> Vec<LogTail> {
        let part = |skipped, published: Option<Time>| LogTail {
            log: self.id,
            skipped,
            skipped_published: published.map(|at| at.age(now)),
            records: Vec::new(),
        };
        let (mut tails, mut published) = (Vec::<LogTail>::new(), self.dropped_published);
        for (index, (_, record)) in self.records.iter().enumerate() {
            let number = self.dropped.saturating_add(index as u64);
            if from <= number {
                if tails.last().is_none_or(|tail| tail.records.len() == MAX_RECORDS) {
                    tails.push(part(number, published));
                }
                let record = record.map(|at| at.age(now));
                tails.last_mut().into_iter().for_each(|tail| tail.records.push(record));
            }
            published = published.max(Some(record.latest_message()));
        }
        if tails.is_empty() {
            tails.push(part(self.end(), published));
        }
        tails
    }
}
