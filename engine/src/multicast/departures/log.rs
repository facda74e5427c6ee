//! The numbered records that one root has made for one tree, as far as this node has them.

use std::collections::VecDeque;

use rootcast_base::Time;

use crate::wire::{FlowRecord, LogId, LogTail, MAX_RECORDS};

#[derive(Debug)]
pub(super) struct DepartureLog {
    id: LogId,
    /// How many records are not kept, and when the last message in any of them was published.
    dropped: (u64, Option<Time>),
    /// Each with the time at which it came here.
    records: VecDeque<(Time, FlowRecord<Time>)>,
    /// How many records the children have been sent.
    sent: u64,
    changed_at: Time,
}

/// What a node has learnt that its subscriptions may have missed.
#[derive(Clone, Copy, Debug)]
pub(in crate::multicast) enum DepartureNews {
    Flow(FlowRecord<Time>),
    /// Some records were dropped before they came here. Their last message was published then.
    Dropped(Time),
}

impl DepartureLog {
    pub fn new(id: LogId, now: Time) -> Self {
        Self { id, dropped: (0, None), records: VecDeque::new(), sent: 0, changed_at: now }
    }

    pub fn id(&self) -> LogId {
        self.id
    }

    pub fn changed_at(&self) -> Time {
        self.changed_at
    }

    pub fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    fn end(&self) -> u64 {
        self.dropped.0.saturating_add(self.records.len() as u64)
    }

    pub fn push(&mut self, record: FlowRecord<Time>, now: Time) {
        if self.records.len() == MAX_RECORDS {
            self.drop_first();
        }
        // Most logs have one or two records, and a node may have very many.
        self.records.reserve_exact(1);
        self.records.push_back((now, record));
        self.changed_at = now;
    }

    fn drop_first(&mut self) {
        if let Some((_, record)) = self.records.pop_front() {
            let (count, published) = self.dropped;
            self.dropped = (count.saturating_add(1), published.max(Some(record.published)));
        }
    }

    /// Drops the records that came before a time.
    pub fn expire(&mut self, before: Time) {
        while self.records.front().is_some_and(|(at, _)| *at < before) {
            self.drop_first();
            self.records.shrink_to_fit();
        }
    }

    /// Adds what is new in another node's copy of this log.
    pub fn merge(&mut self, tail: LogTail, now: Time, news: &mut Vec<DepartureNews>) {
        let (skipped, published) = (tail.skipped.0, tail.skipped.1.map(|age| now - age));
        if self.end() < skipped {
            self.expire(Time::MAX);
            (self.dropped, self.changed_at) = ((skipped, self.dropped.1.max(published)), now);
            news.extend(published.map(DepartureNews::Dropped));
        }
        let known = usize::try_from(self.end() - skipped).unwrap_or(usize::MAX);
        for record in tail.records.into_iter().skip(known).map(|it| it.map(|age| now - age)) {
            self.push(record, now);
            news.push(DepartureNews::Flow(record));
        }
    }

    /// The whole log, for a node that may have none of it.
    pub fn whole(&self, now: Time) -> LogTail {
        self.tail(0, now)
    }

    /// The records that the children have not been sent, if there are any.
    pub fn take_unsent(&mut self, now: Time) -> Option<LogTail> {
        let end = self.end();
        let sent = std::mem::replace(&mut self.sent, end);
        (sent < end).then(|| self.tail(sent, now))
    }

    fn tail(&self, from: u64, now: Time) -> LogTail {
        let from = from.max(self.dropped.0);
        let mut records = self.records.iter().map(|(_, record)| *record);
        let skipped = records.by_ref().take((from - self.dropped.0) as usize);
        let published = skipped.map(|it| Some(it.published)).fold(self.dropped.1, Option::max);
        LogTail {
            log: self.id,
            skipped: (from, published.map(|at| at.age(now))),
            records: records.map(|record| record.map(|at| at.age(now))).collect(),
        }
    }
}
