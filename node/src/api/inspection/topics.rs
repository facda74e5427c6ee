//! The topics and patterns that the whole cluster uses.
//!
//! Each node first names its busiest topics, and the busiest of those are chosen. Every node is then
//! asked for its counts of exactly the chosen ones. So the traffic follows the length of the list,
//! and not the number of topics.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rootcast_engine::{MAX_QUESTION_BYTES, Pattern};

use super::{
    check_limit,
    crawler::{Crawler, Goal},
    subscribers::absent_rosters,
    survey::SilentNode,
};
use crate::{
    Error, Node,
    runtime::{
        question::{Question, everything},
        usage::{ReportedRoster, TopicCounts, UsageReport, count_topics, list_topics},
    },
};

/// Each node names this many topics at least, so that a short list has those that are busy in the sum.
const MIN_CANDIDATES: usize = 200;
/// What a question takes beside its topics, and what a topic takes beside its name.
const QUESTION_OVERHEAD: usize = 8;
const TOPIC_OVERHEAD: usize = 3;

/// What [`Node::topics`] has found.
#[derive(Clone, Debug)]
pub struct TopicList {
    topics: Vec<TopicUsage>,
    patterns: Vec<PatternUsage>,
    is_cut: bool,
    silent: Vec<SilentNode>,
    was_cut_short: bool,
}

impl TopicList {
    /// The busiest first, and equally busy ones by name.
    pub fn topics(&self) -> &[TopicUsage] {
        &self.topics
    }

    /// The patterns with a wildcard that are subscribed to, by name.
    pub fn patterns(&self) -> &[PatternUsage] {
        &self.patterns
    }

    /// Whether there are more topics or patterns than are listed.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// The nodes that did not answer. What they publish is not counted.
    pub fn silent(&self) -> &[SilentNode] {
        &self.silent
    }

    /// As [`Survey::was_cut_short`](crate::Survey::was_cut_short).
    pub fn was_cut_short(&self) -> bool {
        self.was_cut_short
    }
}

/// A topic that some node subscribes to by name, or has used within the retention age.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicUsage {
    name: String,
    counts: TopicCounts,
}

impl TopicUsage {
    /// The topic.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many running nodes have published or made requests on it within the retention age.
    pub fn publishers(&self) -> u64 {
        self.counts.publishers
    }

    /// How many subscriptions, workers and responders match it, apart from the absent.
    pub fn subscribers(&self) -> u64 {
        self.counts.subscribers
    }

    /// How many of those are slow or stalled.
    pub fn slow(&self) -> u64 {
        self.counts.slow
    }

    /// How many absent subscriptions match it.
    pub fn absent(&self) -> u64 {
        self.counts.absent
    }

    /// Its messages and requests, as a mean over the last 3 to 6 s.
    pub fn messages_per_second(&self) -> f64 {
        self.counts.messages_per_s
    }

    /// The bytes of their payloads, over the same time.
    pub fn bytes_per_second(&self) -> f64 {
        self.counts.bytes_per_s
    }
}

/// A pattern that is subscribed to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PatternUsage {
    pattern: String,
    subscribers: u64,
}

impl PatternUsage {
    /// The pattern.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// How many subscriptions, workers and responders of running nodes have exactly this pattern.
    pub fn subscribers(&self) -> u64 {
        self.subscribers
    }
}

impl Node {
    /// Lists the topics in use in the whole cluster that match a pattern, such as `**`, and the
    /// subscribed patterns that overlap it. Each list has up to `limit` rows, which is 1 to 10,000.
    ///
    /// It asks every node, as a [`survey`](Self::survey) does, and waits up to `timeout` for those
    /// that do not answer. In a list that is cut, the counts are still those of all nodes. But a topic
    /// may be missing that is busy only in the sum, and is not among the first `limit`, or the first
    /// 200, at any node.
    ///
    /// Cancel-safe.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), rootcast::Error> {
    /// let node = rootcast::Node::builder().listen("127.0.0.1:0").start().await?;
    /// let _orders = node.subscribe("orders/*").await?;
    /// node.publish("orders/new", "kettle").await?;
    ///
    /// let list = node.topics("**", 100, Duration::from_secs(2)).await?;
    /// let busiest = &list.topics()[0];
    /// assert_eq!((busiest.name(), busiest.publishers(), busiest.subscribers()), ("orders/new", 1, 1));
    /// assert_eq!(list.patterns()[0].pattern(), "orders/*");
    /// # node.shutdown().await
    /// # }
    /// ```
    pub async fn topics(
        &self,
        pattern: &str,
        limit: usize,
        timeout: Duration,
    ) -> Result<TopicList, Error> {
        let (asked, limit) = (self.pattern(pattern)?, check_limit(limit)?);
        let question =
            Question::Topics { pattern: pattern.into(), limit: limit.max(MIN_CANDIDATES) };
        let mut crawler = Crawler::new(&self.inner.shared, &question, Goal::AllNodes);
        let mut crawl = crawler.run(timeout).await?;
        let absent = absent_subscriptions(&absent_rosters(&mut crawl, subscribed_patterns));

        let (mut candidates, mut patterns) =
            (BTreeMap::<_, TopicCounts>::new(), BTreeMap::<_, u64>::new());
        let mut is_cut = crawl.reports.iter().any(|it| it.usage.is_cut);
        for usage in crawl.reports.into_iter().map(|it| it.usage) {
            usage
                .topics
                .into_iter()
                .for_each(|(name, it)| candidates.entry(name).or_default().add(it));
            for (pattern, count) in usage.patterns {
                let total = patterns.entry(pattern).or_default();
                *total = total.saturating_add(count);
            }
        }
        for topic in absent.iter().flatten().filter(|it| !it.has_wildcard() && it.overlaps(&asked))
        {
            candidates.entry(topic.as_str().into()).or_default();
        }
        is_cut |= candidates.len().max(patterns.len()) > limit;
        let mut candidates = Vec::from_iter(candidates);
        candidates.sort_unstable_by(TopicCounts::order);
        let chosen = Vec::from_iter(candidates.into_iter().take(limit).map(|(name, _)| name));

        let mut topics = count_absent(&chosen, &absent);
        let mut silent = crawl.silent;
        for part in parts(chosen) {
            let counted = crawler.ask_again(&Question::Counts(part), timeout).await?;
            for (name, counts) in counted.reports.into_iter().flat_map(|it| it.usage.topics) {
                topics.get_mut(&name).into_iter().for_each(|total| total.add(counts));
            }
            silent.extend(counted.silent);
        }
        silent.sort_by_key(SilentNode::id);
        let patterns = patterns.into_iter().take(limit);
        Ok(TopicList {
            topics: in_order(topics),
            patterns: patterns
                .map(|(pattern, subscribers)| PatternUsage { pattern, subscribers })
                .collect(),
            is_cut,
            silent,
            was_cut_short: crawl.was_cut_short,
        })
    }

    /// The busiest topics by what this node alone does with them. It asks no other node.
    pub fn own_topics(&self, limit: usize) -> Vec<TopicUsage> {
        let state = self.inner.shared.lock();
        let own = state.own_subscriptions(state.clock.now());
        let listed = list_topics(&state.meters, own, &everything(), limit).topics;
        in_order(count_topics(
            &state.meters,
            own,
            listed.into_iter().map(|(name, _)| name).collect(),
        ))
    }
}

/// The topics and patterns that a node subscribes to, by its first answer.
fn subscribed_patterns(usage: &UsageReport) -> BTreeSet<&String> {
    let topics = usage.topics.iter().filter(|(_, counts)| counts.subscribers > 0);
    topics.map(|(name, _)| name).chain(usage.patterns.iter().map(|(text, _)| text)).collect()
}

/// The patterns of each subscription.
fn absent_subscriptions(rosters: &[ReportedRoster]) -> Vec<Vec<Pattern>> {
    let all = rosters.iter().flat_map(|roster| &roster.subscriptions);
    all.map(|it| it.patterns.iter().flat_map(|text| Pattern::new(text)).collect()).collect()
}

fn count_absent(topics: &[String], absent: &[Vec<Pattern>]) -> BTreeMap<String, TopicCounts> {
    let mut topics =
        BTreeMap::from_iter(topics.iter().map(|it| (it.clone(), TopicCounts::default())));
    for patterns in absent {
        match &patterns[..] {
            [only] if !only.has_wildcard() => {
                topics.get_mut(only.as_str()).into_iter().for_each(|counts| counts.absent += 1);
            }
            _ => {
                let matched = topics
                    .iter_mut()
                    .filter(|(name, _)| patterns.iter().any(|it| it.matches(name)));
                matched.for_each(|(_, counts)| counts.absent += 1);
            }
        }
    }
    topics
}

/// Splits topics into parts that each fit in a question.
fn parts(topics: Vec<String>) -> Vec<Vec<String>> {
    let (mut parts, mut room) = (Vec::<Vec<String>>::new(), 0);
    for topic in topics {
        let size = topic.len() + TOPIC_OVERHEAD;
        // Only a node that lies can have named a topic which fits in none.
        let Some(left) = (MAX_QUESTION_BYTES - QUESTION_OVERHEAD).checked_sub(size) else {
            continue;
        };
        match parts.last_mut().filter(|_| size <= room) {
            Some(part) => {
                part.push(topic);
                room -= size;
            }
            None => {
                parts.push(vec![topic]);
                room = left;
            }
        }
    }
    parts
}

fn in_order(topics: impl IntoIterator<Item = (String, TopicCounts)>) -> Vec<TopicUsage> {
    let mut topics = Vec::from_iter(topics);
    topics.sort_unstable_by(TopicCounts::order);
    topics.into_iter().map(|(name, counts)| TopicUsage { name, counts }).collect()
}
