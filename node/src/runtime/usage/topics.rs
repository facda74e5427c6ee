//! This node's answers in the two steps of listing topics: which topics to list, and their counts.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use rootcast_engine::{Pattern, Scope, Selection, Topic};

use super::{
    meters::TopicMeters,
    report::{TopicCounts, UsageReport, first_rows},
    subscriptions::OwnSubscriptions,
};
use crate::SubscriberState;

fn published((messages_per_s, bytes_per_s): (f64, f64)) -> TopicCounts {
    TopicCounts { publishers: 1, messages_per_s, bytes_per_s, ..TopicCounts::default() }
}

fn counted(states: impl Iterator<Item = SubscriberState>) -> TopicCounts {
    let mut counts = TopicCounts::default();
    for state in states {
        counts.absent += u64::from(state == SubscriberState::Absent);
        counts.subscribers += u64::from(state != SubscriberState::Absent);
        counts.slow += u64::from(state.is_behind());
    }
    counts
}

/// The first topics and patterns within `asked`, in the order of a list. Topics have only their
/// rates, and one subscriber if any subscription names them.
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
    for (name, counts) in &mut topics {
        counts.subscribers = subscribed.remove(name).into();
    }
    let only_subscribed = TopicCounts { subscribers: 1, ..TopicCounts::default() };
    topics.extend(subscribed.into_iter().map(|name| (name, only_subscribed)));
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
    // A gateway may have thousands of subscriptions with the same patterns, which are matched once.
    let mut groups = BTreeMap::<_, (&Selection, Vec<_>)>::new();
    for own in subscriptions.iter() {
        let patterns = Vec::from_iter(own.patterns());
        groups.entry(patterns).or_insert((own.selection, Vec::new())).1.push(own);
    }
    for (selection, group) in groups.into_values() {
        let prefix = match selection.scope() {
            Scope::Topic(topic) => topic.as_str(),
            Scope::Under(prefix) => prefix,
            Scope::Inbox(_) => continue,
        };
        let first = topics.partition_point(|(name, _)| name.as_str() < prefix);
        let in_tree = topics[first..].iter_mut().take_while(|(name, _)| name.starts_with(prefix));
        let of_group =
            LazyCell::new(|| counted(group.iter().map(|it| subscriptions.progress(*it).state)));
        in_tree
            .filter(|(name, _)| selection.selects(name))
            .for_each(|(_, counts)| counts.add(*of_group));
    }
    topics.retain(|(_, counts)| *counts != TopicCounts::default());
    topics
}
