//! This node's answers in the two steps of listing topics: which topics to list, and their counts.

use std::collections::{BTreeMap, BTreeSet};

use rootcast_engine::{Pattern, Scope, Topic};

use super::{
    meters::TopicMeters,
    report::{TopicCounts, UsageReport, first_rows},
    subscriptions::OwnSubscriptions,
};
use crate::SubscriberState;

fn published((messages_per_s, bytes_per_s): (f64, f64)) -> TopicCounts {
    TopicCounts { publishers: 1, messages_per_s, bytes_per_s, ..TopicCounts::default() }
}

/// The first topics and patterns within `asked`, in the order of a list. Topics have only their rates.
pub(crate) fn list_topics(
    meters: &TopicMeters,
    subscriptions: OwnSubscriptions<'_>,
    asked: &Pattern,
    limit: usize,
) -> UsageReport {
    let (mut subscribed, mut patterns) = (BTreeSet::new(), BTreeMap::<_, u64>::new());
    for own in subscriptions.iter() {
        if let Scope::Topic(topic) = own.selection.scope() {
            subscribed.insert(topic.as_str());
        }
        for pattern in own.selection.patterns() {
            match pattern.has_wildcard() {
                true if pattern.overlaps(asked) => {
                    *patterns.entry(pattern.as_str()).or_default() += 1
                }
                true => {}
                false => _ = subscribed.insert(pattern.as_str()),
            }
        }
    }
    let rates = meters.rates(subscriptions.now).filter(|(name, _)| !name.starts_with('$'));
    let mut topics = Vec::from_iter(rates.map(|(name, rates)| (name, published(rates))));
    topics.iter().for_each(|(name, _)| _ = subscribed.remove(name));
    topics.extend(subscribed.into_iter().map(|name| (name, TopicCounts::default())));
    topics.retain(|(name, _)| asked.matches(name));
    if let Some(first_left_out) = Some(limit).filter(|limit| *limit < topics.len()) {
        topics.select_nth_unstable_by(first_left_out, TopicCounts::order);
        topics.truncate(first_left_out + 1);
    }
    topics.sort_unstable_by(TopicCounts::order);

    let mut report = UsageReport::default();
    let topics = topics.into_iter().map(|(name, counts)| (name.to_owned(), counts));
    report.topics = first_rows(topics, limit, |(name, _)| name.len(), &mut report.is_cut);
    let patterns = patterns.into_iter().map(|(text, count)| (text.to_owned(), count));
    report.patterns = first_rows(patterns, limit, |(text, _)| text.len(), &mut report.is_cut);
    report
}

/// What this node does with each of these topics. Those that it has no use for are left out.
pub(crate) fn count_topics(
    meters: &TopicMeters,
    subscriptions: OwnSubscriptions<'_>,
    names: Vec<String>,
) -> Vec<(String, TopicCounts)> {
    let rates_of = |name: &str| meters.rates_of(&Topic::new(name).ok()?, subscriptions.now);
    let with_rates = |name: String| {
        let counts = rates_of(&name).map(published).unwrap_or_default();
        (name, counts)
    };
    let mut topics = Vec::from_iter(names.into_iter().map(with_rates));
    topics.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    for own in subscriptions.iter() {
        let prefix = match own.selection.scope() {
            Scope::Topic(topic) => topic.as_str(),
            Scope::Under(prefix) => prefix,
            Scope::Inbox(_) => continue,
        };
        let first = topics.partition_point(|(name, _)| name.as_str() < prefix);
        let in_tree = topics[first..].iter_mut().take_while(|(name, _)| name.starts_with(prefix));
        let mut state = None;
        for (_, counts) in in_tree.filter(|(name, _)| own.selection.selects(name)) {
            match state.get_or_insert_with(|| subscriptions.progress(own).state) {
                SubscriberState::Absent => counts.absent += 1,
                SubscriberState::Ok => counts.subscribers += 1,
                SubscriberState::Slow | SubscriberState::Stalled => {
                    (counts.subscribers, counts.slow) = (counts.subscribers + 1, counts.slow + 1);
                }
            }
        }
    }
    topics.retain(|(_, counts)| *counts != TopicCounts::default());
    topics
}
