//! The subscriptions of the whole cluster that match a topic.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    check_limit,
    crawler::{CrawlResult, Crawler, Goal},
    survey::SilentNode,
};
use crate::{
    Error, Node, NodeId, Subscriber, SubscriberState,
    net::NameKind,
    runtime::{
        question::{Question, everything},
        state::SharedNode,
        usage::{
            ReportedRoster, ReportedSubscription, SubscriptionSummary, UsageReport, cut_subscribers,
        },
    },
};

/// What [`Node::subscribers`] has found.
#[derive(Clone, Debug, Default)]
pub struct SubscriberList {
    subscribers: Vec<Subscriber>,
    is_cut: bool,
    silent: Vec<SilentNode>,
    was_cut_short: bool,
}

impl SubscriberList {
    /// Takes the subscriptions out of the reports.
    pub(super) fn new(crawl: &mut CrawlResult, limit: usize) -> Self {
        let rosters = absent_rosters(crawl, |usage| {
            usage.subscriptions.iter().flat_map(|it| &it.summary.patterns).collect()
        });
        let mut subscribers = Vec::new();
        for report in &mut crawl.reports {
            let rows = std::mem::take(&mut report.usage.subscriptions).into_iter();
            subscribers.extend(rows.map(|row| present(report.status.id, &report.status.name, row)));
        }
        subscribers.extend(rosters.into_iter().flat_map(absent));
        // Subscriptions that keep up stay in one order, whatever their lags are from moment to moment.
        subscribers.sort_by_cached_key(|it| {
            let lag = if it.state == SubscriberState::Ok { Duration::ZERO } else { it.lag };
            (Reverse((it.state, lag)), it.name.clone(), it.node, it.number)
        });
        let is_cut = cut_subscribers(&mut subscribers, limit, Subscriber::state)
            || crawl.reports.iter().any(|it| it.usage.is_cut);
        Self {
            subscribers,
            is_cut,
            silent: crawl.silent.clone(),
            was_cut_short: crawl.was_cut_short,
        }
    }

    /// The absent ones, then the stalled and the slow, and then the others by name.
    pub fn subscribers(&self) -> &[Subscriber] {
        &self.subscribers
    }

    /// Whether there are more than are listed.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// The nodes that did not answer.
    pub fn silent(&self) -> &[SilentNode] {
        &self.silent
    }

    /// As [`Survey::was_cut_short`](crate::Survey::was_cut_short).
    pub fn was_cut_short(&self) -> bool {
        self.was_cut_short
    }
}

impl Node {
    /// Lists the subscriptions of the whole cluster whose pattern matches a topic, and how far behind
    /// each is. Given a pattern, it lists those that match any of its topics. `limit` is 1 to 10,000.
    ///
    /// It asks every node, as a [`survey`](Self::survey) does, and waits up to `timeout` for those
    /// that do not answer. The subscriptions of a node that has failed are listed as absent.
    ///
    /// Cancel-safe.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), rootcast::Error> {
    /// let node = rootcast::Node::builder().name("billing-1").listen("127.0.0.1:0").start().await?;
    /// let _orders = node.subscribe("orders/*").await?;
    ///
    /// let list = node.subscribers("orders/new", 100, Duration::from_secs(2)).await?;
    /// let first = &list.subscribers()[0];
    /// assert_eq!((first.name(), first.pattern(), first.behind()), ("billing-1", "orders/*", Some(0)));
    /// # node.shutdown().await
    /// # }
    /// ```
    pub async fn subscribers(
        &self,
        topic: &str,
        limit: usize,
        timeout: Duration,
    ) -> Result<SubscriberList, Error> {
        let (pattern, limit) = (self.pattern(topic)?.as_str().into(), check_limit(limit)?);
        list_subscribers(
            &self.inner.shared,
            &Question::Subscribers { pattern, limit },
            limit,
            timeout,
        )
        .await
    }

    /// This node's own subscriptions, those that are furthest behind first. It asks no other node.
    pub fn own_subscribers(&self, limit: usize) -> Vec<Subscriber> {
        let state = self.inner.shared.lock();
        let own = state.own_subscriptions(state.clock.now());
        let rows = own.report(&everything(), limit, &mut false).into_iter();
        rows.map(|row| present(self.id(), &state.name, row)).collect()
    }
}

pub(super) async fn list_subscribers(
    shared: &SharedNode,
    question: &Question,
    limit: usize,
    timeout: Duration,
) -> Result<SubscriberList, Error> {
    let mut crawl = Crawler::new(shared, question, Goal::AllNodes).run(timeout).await?;
    Ok(SubscriberList::new(&mut crawl, limit))
}

/// Takes from the reports one roster of each node that is lost or silent, and has not answered.
///
/// A program that has been restarted has a new id. So a subscription is left out if a running node of
/// the same name subscribes to its first pattern. `subscribed` finds a node's patterns in its report.
pub(super) fn absent_rosters(
    crawl: &mut CrawlResult,
    subscribed: impl Fn(&UsageReport) -> BTreeSet<&String>,
) -> Vec<ReportedRoster> {
    let answered = BTreeSet::from_iter(crawl.reports.iter().map(|it| it.status.id.0));
    let silent = BTreeSet::from_iter(crawl.silent.iter().map(|it| it.id().0));
    let all = crawl.reports.iter_mut().flat_map(|it| std::mem::take(&mut it.usage.rosters));
    let is_absent = |it: &ReportedRoster| {
        !answered.contains(&it.node) && (it.lost_ms.is_some() || silent.contains(&it.node))
    };
    let mut rosters = Vec::from_iter(all.filter(is_absent));
    // The latest loss wins, since a peer that lost the node earlier may hold an older roster.
    rosters.sort_by_key(|it| it.lost_ms.map(Reverse));
    let mut rosters = BTreeMap::from_iter(rosters.into_iter().map(|it| (it.node, it)));
    for roster in rosters.values_mut() {
        let namesakes = crawl.reports.iter().filter(|it| *it.status.name == roster.name);
        let live = BTreeSet::from_iter(namesakes.flat_map(|it| subscribed(&it.usage)));
        roster.subscriptions.retain(|it| !it.patterns.first().is_some_and(|it| live.contains(it)));
    }
    rosters.into_values().collect()
}

fn present(node: NodeId, name: &Arc<str>, row: ReportedSubscription) -> Subscriber {
    let ReportedSubscription { summary, behind, lag_ms, state } = row;
    let lag = Duration::from_millis(lag_ms);
    Subscriber { behind: Some(behind), lag, state, ..subscriber(node, name.clone(), summary) }
}

fn absent(roster: ReportedRoster) -> impl Iterator<Item = Subscriber> {
    let name = Arc::<str>::from(NameKind::Node.read(roster.name.as_bytes()));
    let (node, lag) = (NodeId(roster.node), Duration::from_millis(roster.lost_ms.unwrap_or(0)));
    let summaries = roster.subscriptions.into_iter();
    summaries.map(move |summary| Subscriber { lag, ..subscriber(node, name.clone(), summary) })
}

/// A subscriber of whose progress nothing is known.
fn subscriber(node: NodeId, name: Arc<str>, summary: SubscriptionSummary) -> Subscriber {
    let SubscriptionSummary { number, patterns, tree, queue, client, is_responder, never_slows } =
        summary;
    Subscriber {
        node,
        name,
        number,
        pattern: patterns.into_iter().next().unwrap_or_default(),
        tree,
        queue,
        client,
        is_responder,
        never_slows,
        behind: None,
        lag: Duration::ZERO,
        state: SubscriberState::Absent,
    }
}
