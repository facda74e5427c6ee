//! The summary of a run, worked out from its trace, its lookups and its meter.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;
use rootcast_engine::{ReceiptOutcome, Scope, Time, Topic};

use super::{Latencies, ReceiptCounts, RunSummary, SimRun};
use crate::{Scenario, SimNode, TraceEvent, TraceRecord, meter::BytesSent};

const VIOLATIONS_SHOWN: usize = 20;

/// A message on a topic.
#[derive(Clone, Copy)]
pub(super) struct Published<'a> {
    pub at: Time,
    pub node: SimNode,
    pub topic: &'a Topic,
}

/// Delays, to three digits.
pub(super) struct DelayHistogram {
    micros: Histogram<u32>,
    longest: Option<Duration>,
}

impl DelayHistogram {
    pub fn new() -> Self {
        Self { micros: Histogram::new(3).expect("three digits are allowed"), longest: None }
    }

    pub fn add(&mut self, delay: Duration) {
        self.micros.record(delay.as_micros() as u64).expect("it grows as needed");
        self.longest = self.longest.max(Some(delay));
    }

    pub fn percentiles(&self) -> Latencies {
        let max = self.longest.map(|longest| longest.as_micros() as f64 / 1000.0);
        let at =
            |share| max.map(|max| max.min(self.micros.value_at_quantile(share) as f64 / 1000.0));
        Latencies { p50: at(0.5), p99: at(0.99), max }
    }
}

/// Rounded to four places. `None` if `whole` is zero.
fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| (part / whole * 1e4).round() / 1e4)
}

/// In whole microseconds, as the clock has them.
pub(super) fn seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}

impl SimRun {
    /// The messages, indexed by their numbers. A direct message is `None`.
    pub(super) fn messages(&self) -> Vec<Option<Published<'_>>> {
        let all = self.cluster.trace().iter().filter_map(|record| match &record.event {
            TraceEvent::Published(_, node, Scope::Topic(topic), _) => {
                Some(Some(Published { at: record.at, node: *node, topic }))
            }
            TraceEvent::Published(..) => Some(None),
            _ => None,
        });
        all.collect()
    }

    /// Each delivery on a topic: its message, and where and when it was made.
    pub(super) fn deliveries(&self) -> impl Iterator<Item = (Published<'_>, SimNode, Time)> {
        let messages = self.messages();
        self.cluster.trace().iter().filter_map(move |record| match record.event {
            TraceEvent::Delivered(subscription, message, _) => {
                Some((messages[message.0]?, self.cluster.node_of(subscription), record.at))
            }
            _ => None,
        })
    }

    /// How many nodes were up, from each time on.
    pub(super) fn population(&self) -> Vec<(Time, usize)> {
        let mut up = 0;
        let changes = self.cluster.trace().iter().filter_map(|TraceRecord { at, event }| {
            match event {
                TraceEvent::Started(_) => up += 1,
                TraceEvent::Crashed(_) | TraceEvent::Stopped(_) => up -= 1,
                _ => return None,
            }
            Some((*at, up))
        });
        changes.collect()
    }

    /// What each node sent during the traffic.
    pub(super) fn sent(&self) -> impl Iterator<Item = BytesSent> {
        let [before, after] = &self.log.totals;
        before.sent.iter().zip(&after.sent).map(|(before, after)| BytesSent {
            payload: after.payload - before.payload,
            upkeep: after.upkeep - before.upkeep,
        })
    }

    pub(super) fn summarize(&self, scenario: &Scenario, seed: u64) -> RunSummary {
        let (findings, [before, after]) = (&self.findings, &self.log.totals);
        let mut summary = RunSummary {
            seed,
            nodes: scenario.nodes,
            replay: scenario.replay,
            expected: findings.owed().expected,
            delivered: findings.owed().delivered,
            cut_short: findings.cut_short,
            expired: findings.expired,
            duplicates: findings.duplicates,
            out_of_order: findings.out_of_order,
            gaps: findings.gaps,
            violations: self.violations(),
            upkeep_bytes_per_node_s: self.upkeep().unwrap_or(0.0),
            connections_opened: after.connections.saturating_sub(before.connections),
            longest_silence_s: findings.longest_silence.map(seconds),
            traffic_began_s: seconds(self.log.traffic.start - Time::ZERO),
            rare_paths: self.rare.count(),
            digest: self.cluster.meter.digest(),
            ..RunSummary::default()
        };
        self.add_messages(&mut summary);
        self.add_deliveries(&mut summary);
        self.add_lookups(&mut summary);
        summary
    }

    fn violations(&self) -> Vec<String> {
        let mut all = self.findings.violations.iter().chain(&self.findings.outstanding).cloned();
        let mut shown = Vec::from_iter(all.by_ref().take(VIOLATIONS_SHOWN));
        shown.extend(
            Some(all.count()).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more")),
        );
        shown
    }

    fn upkeep(&self) -> Option<f64> {
        let (traffic, population) = (&self.log.traffic, self.population());
        let ends = population.iter().skip(1).map(|(at, _)| *at).chain([traffic.end]);
        let node_seconds = population.iter().zip(ends).map(|(&(start, up), end)| {
            (end.min(traffic.end) - start.max(traffic.start)).as_secs_f64() * up as f64
        });
        ratio(self.sent().map(|sent| sent.upkeep).sum::<u64>() as f64, node_seconds.sum())
    }

    fn add_messages(&self, summary: &mut RunSummary) {
        let messages = self.messages();
        summary.published = messages.iter().flatten().count() as u64;
        let ReceiptCounts { complete, incomplete, no_subscribers } = &mut summary.receipts;
        for record in self.cluster.trace() {
            match record.event {
                TraceEvent::Receipt(message, ..) if messages[message.0].is_none() => {}
                TraceEvent::Receipt(_, ReceiptOutcome::Complete, _) => *complete += 1,
                TraceEvent::Receipt(_, ReceiptOutcome::Incomplete, _) => *incomplete += 1,
                TraceEvent::Receipt(_, ReceiptOutcome::NoSubscribers, _) => *no_subscribers += 1,
                _ => {}
            }
        }
    }

    fn add_deliveries(&self, summary: &mut RunSummary) {
        let (mut delays, mut count) = (DelayHistogram::new(), 0_u64);
        let mut sums = BTreeMap::<&Topic, [Duration; 2]>::new();
        for (message, node, at) in self.deliveries() {
            delays.add(at - message.at);
            count += 1;
            let [taken, direct] = sums.entry(message.topic).or_default();
            *taken += at - message.at;
            *direct += self.cluster.network.conditions.direct_delay(message.node, node);
        }
        let stretch = |[taken, direct]: [Duration; 2]| ratio(seconds(taken), seconds(direct));
        let mut stretches = Vec::from_iter(sums.into_values().filter_map(stretch));
        stretches.sort_by(f64::total_cmp);
        let middle = stretches.get(stretches.len().saturating_sub(1) / 2..=stretches.len() / 2);
        summary.tree_stretch = middle.and_then(|it| ratio(it.iter().sum(), it.len() as f64));
        summary.latency_ms = delays.percentiles();
        let repeated = self.cluster.meter.totals.repeated_payloads;
        summary.redundancy = ratio(repeated as f64, count as f64).unwrap_or(0.0);
    }

    fn add_lookups(&self, summary: &mut RunSummary) {
        let (mut hops, mut taken, mut direct) = (0, Duration::ZERO, Duration::ZERO);
        for lookup in self.cluster.lookups() {
            let Some(arrival) = lookup.arrival else { continue };
            summary.lookups += 1;
            summary.misrouted += u64::from(arrival.is_misrouted);
            summary.hops_max = summary.hops_max.max(Some(arrival.hops.into()));
            hops += u64::from(arrival.hops);
            taken += arrival.at - lookup.began;
            direct += self.cluster.network.conditions.direct_delay(lookup.from, arrival.node);
        }
        summary.hops_mean = ratio(hops as f64, summary.lookups as f64);
        summary.route_stretch = ratio(seconds(taken), seconds(direct));
    }
}
