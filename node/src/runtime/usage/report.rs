//! What a node reports of topics and subscriptions, in its wire format.

use std::cmp::Ordering;

use rootcast_engine::{NodeId, Pattern, bounded};
use serde::{Deserialize, Serialize};

use crate::{SubscriberState, runtime::question::MAX_ROWS};

/// The most that one list of a report takes.
const MAX_LIST_BYTES: usize = 256 << 10;
/// What a row takes at most, beside its texts.
const ROW_BYTES: usize = 32;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct UsageReport {
    #[serde(deserialize_with = "bounded::list::<MAX_ROWS, _, _>")]
    pub subscriptions: Vec<ReportedSubscription>,
    #[serde(deserialize_with = "bounded::list::<MAX_ROWS, _, _>")]
    pub rosters: Vec<ReportedRoster>,
    #[serde(deserialize_with = "bounded::list::<MAX_ROWS, _, _>")]
    pub topics: Vec<(String, TopicCounts)>,
    /// The patterns that have a wildcard, each with its number of subscriptions.
    #[serde(deserialize_with = "bounded::list::<MAX_ROWS, _, _>")]
    pub patterns: Vec<(String, u64)>,
    /// Whether any of the lists lacks rows.
    pub is_cut: bool,
}

/// What one subscription is, apart from its progress.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SubscriptionSummary {
    pub number: u64,
    /// In a report, only those that were asked about.
    #[serde(deserialize_with = "bounded::list::<MAX_ROWS, _, _>")]
    pub patterns: Vec<String>,
    pub tree: String,
    pub queue: Option<String>,
    pub client: Option<String>,
    pub is_responder: bool,
    pub never_slows: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReportedSubscription {
    pub summary: SubscriptionSummary,
    pub behind: u64,
    pub lag_ms: u64,
    pub state: SubscriberState,
}

/// The subscriptions that a neighbour has told the reporting node of.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReportedRoster {
    pub node: NodeId,
    pub name: String,
    /// For how long the neighbour has been doomed or killed, if it is.
    pub lost_ms: Option<u64>,
    #[serde(deserialize_with = "bounded::list::<MAX_ROWS, _, _>")]
    pub subscriptions: Vec<SubscriptionSummary>,
}

/// The use of one topic, by one node or by many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TopicCounts {
    pub publishers: u64,
    pub subscribers: u64,
    /// How many of the subscribers are slow or stalled.
    pub slow: u64,
    pub absent: u64,
    pub messages_per_s: f64,
    pub bytes_per_s: f64,
}

impl TopicCounts {
    pub(crate) fn add(&mut self, other: Self) {
        self.publishers = self.publishers.saturating_add(other.publishers);
        self.subscribers = self.subscribers.saturating_add(other.subscribers);
        self.slow = self.slow.saturating_add(other.slow);
        self.absent = self.absent.saturating_add(other.absent);
        self.messages_per_s += other.messages_per_s;
        self.bytes_per_s += other.bytes_per_s;
    }

    /// The order of a list: the busiest topic first, and equally busy ones by name.
    pub(crate) fn order<T: Ord>(
        (name, one): &(T, Self),
        (other_name, other): &(T, Self),
    ) -> Ordering {
        (other.messages_per_s.total_cmp(&one.messages_per_s))
            .then(other.bytes_per_s.total_cmp(&one.bytes_per_s))
            .then_with(|| name.cmp(other_name))
    }
}

impl SubscriptionSummary {
    pub(super) fn size(&self) -> usize {
        let texts = self.patterns.iter().chain([&self.tree]).chain(&self.queue).chain(&self.client);
        texts.map(|text| text.len() + 1).sum()
    }

    /// The same with only the patterns that overlap one, or `None` if none does.
    pub(super) fn overlapping(&self, asked: &Pattern) -> Option<Self> {
        let overlaps = |text: &&String| Pattern::new(text).is_ok_and(|it| it.overlaps(asked));
        let patterns = Vec::from_iter(self.patterns.iter().filter(overlaps).cloned());
        (!patterns.is_empty()).then(|| Self { patterns, ..self.clone() })
    }
}

/// The first rows, up to a count and a size. It sets `is_cut` if there are more.
pub(super) fn first_rows<T>(
    rows: impl IntoIterator<Item = T>,
    limit: usize,
    text_size: impl Fn(&T) -> usize,
    is_cut: &mut bool,
) -> Vec<T> {
    let (mut kept, mut size) = (Vec::new(), 0);
    for row in rows {
        size += text_size(&row) + ROW_BYTES;
        if kept.len() >= limit.min(MAX_ROWS) || size > MAX_LIST_BYTES {
            *is_cut = true;
            break;
        }
        kept.push(row);
    }
    kept
}

/// Cuts a list that has the worst states first, and returns whether it was longer. Absent subscribers
/// leave up to half of it to those that are behind.
pub(crate) fn cut_subscribers<T>(
    rows: &mut Vec<T>,
    limit: usize,
    state: impl Fn(&T) -> SubscriberState,
) -> bool {
    let is_cut = rows.len() > limit;
    let absent = rows.partition_point(|it| state(it) == SubscriberState::Absent);
    let behind = rows[absent..].partition_point(|it| state(it).is_behind());
    rows.drain(absent.min(limit - behind.min(limit / 2))..absent);
    rows.truncate(limit);
    is_cut
}

#[cfg(test)]
mod tests {
    use super::{SubscriberState::*, *};

    #[test]
    fn absent_subscribers_do_not_crowd_out_the_slow() {
        for (limit, expected) in [
            (4, &[Absent, Absent, Stalled, Slow][..]),
            (6, &[Absent, Absent, Absent, Stalled, Slow, Slow]),
            (8, &[Absent, Absent, Absent, Absent, Stalled, Slow, Slow, Ok]),
        ] {
            let mut rows = vec![Absent, Absent, Absent, Absent, Stalled, Slow, Slow, Ok];
            assert_eq!(cut_subscribers(&mut rows, limit, |it| *it), limit < 8);
            assert_eq!(rows, expected);
        }
    }
}
