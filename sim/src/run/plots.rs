//! The data behind a report's plots.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rootcast_engine::Time;

use super::{
    NodeLoad, Plots, SimRun, TimeSlice, TreeSnapshot, TreeVertex, applications::topic,
    summary::DelayHistogram,
};
use crate::SimNode;

const MAX_SLICES: u32 = 250;

/// The shortest round length that covers a span, and holds a few of the messages in it.
fn slice_length(span: Duration, messages: usize) -> Duration {
    let filled = (messages / 4).clamp(20, MAX_SLICES as usize) as u32;
    let slices = if messages == 0 { MAX_SLICES } else { filled };
    let round = (0..12).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    round.map(Duration::from_millis).find(|length| *length * slices >= span).unwrap_or(span)
}

impl SimRun {
    /// What a report draws.
    pub fn plots(&self) -> Plots {
        let mut hops = vec![0; self.summary.hops_max.map_or(0, |most| most as usize + 1)];
        for arrival in self.cluster.lookups().iter().filter_map(|lookup| lookup.arrival) {
            hops[usize::from(arrival.hops)] += 1;
        }
        let seconds = (self.log.traffic.end - self.log.traffic.start).as_secs_f64();
        let loads = self.sent().map(|sent| NodeLoad {
            payload: sent.payload as f64 / seconds,
            upkeep: sent.upkeep as f64 / seconds,
        });
        let (slice, series) = self.series();
        let faults = self.log.faults.clone();
        Plots { slice, series, faults, hops, loads: loads.collect(), tree: self.tree() }
    }

    fn series(&self) -> (Duration, Vec<TimeSlice>) {
        let (traffic, messages) = (&self.log.traffic, self.messages());
        let times =
            self.deliveries().map(|(.., at)| at).chain(messages.iter().flatten().map(|it| it.at));
        let last = times
            .max()
            .map_or(traffic.end, |last| traffic.end.max(last + Duration::from_micros(1)));
        let span = last - traffic.start;
        let length = slice_length(span, messages.len());
        let index = |at: Time| ((at - traffic.start).as_micros() / length.as_micros()) as usize;

        let population = self.population();
        let starts = (0..).map(|count| length * count).take_while(|at| *at < span);
        let mut series = Vec::from_iter(starts.map(|at| {
            let before = population.partition_point(|(since, _)| *since <= traffic.start + at);
            TimeSlice {
                at,
                nodes_up: population[..before].last().map_or(0, |it| it.1),
                ..TimeSlice::default()
            }
        }));
        for (message, owed) in messages.iter().zip(&self.findings.messages) {
            if let Some(slice) = message.map(|message| &mut series[index(message.at)]) {
                slice.published += 1;
                slice.expected += owed.expected;
                slice.delivered += owed.delivered;
            }
        }
        let mut delays = Vec::from_iter(series.iter().map(|_| DelayHistogram::new()));
        for (message, _, at) in self.deliveries() {
            series[index(at)].arrivals += 1;
            delays[index(message.at)].add(at - message.at);
        }
        series.iter_mut().zip(delays).for_each(|(slice, it)| slice.latency_ms = it.percentiles());
        (length, series)
    }

    fn tree(&self) -> Option<TreeSnapshot> {
        let (cluster, scope) = (&self.cluster, topic(0));
        let is_subscriber =
            |node: &SimNode| cluster.engine(*node).is_some_and(|it| it.subscribes_to(&scope));
        let subscribers = BTreeSet::from_iter(cluster.nodes().filter(is_subscriber));
        let mut children = BTreeMap::<SimNode, Vec<SimNode>>::new();
        for node in cluster.nodes() {
            cluster
                .parent(node, &scope)
                .into_iter()
                .for_each(|it| children.entry(it).or_default().push(node));
        }
        let vertex = |node, parent| TreeVertex {
            node,
            parent,
            is_subscriber: subscribers.contains(&node),
            is_guest: !cluster.is_member(node),
        };
        let root = cluster.root_of(&scope).filter(|_| !subscribers.is_empty())?;
        let (mut vertices, mut next) = (vec![vertex(root, None)], 0);
        while let Some(parent) = vertices.get(next) {
            let below = children.remove(&parent.node).unwrap_or_default();
            vertices.extend(below.into_iter().map(|child| vertex(child, Some(next))));
            next += 1;
        }
        Some(TreeSnapshot { topic: scope.to_string(), vertices })
    }
}
