//! Swarm testing: random scenarios drawn from a seed. Each kind of fault is left out of many of
//! them, since a fault that is always present hides the bugs that need its absence.

use std::{ops::Range, sync::Arc, time::Duration};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::Settings;

use crate::{
    FaultKind, FaultSpec, LatencyModel, MixedWorkload, NetworkConditions, OnOffTimes, RttMatrix,
    Scenario, TopicSpec,
};

/// A scenario of up to as many nodes as `base`, with its duration, its topics and about its latency.
/// The seed draws the size, the network's faults, churn, faults, and sometimes tight limits.
pub fn swarm(base: &Scenario, seed: u64) -> Scenario {
    let mut generator = Generator(ChaCha8Rng::seed_from_u64(seed));
    generator.0.set_stream(2);
    let nodes =
        (generator.log_uniform(2.0..base.nodes.max(2) as f64 + 1.0) as usize).min(base.nodes);
    // Times are in heartbeats, so that they mean the same under any settings.
    let heartbeat = base.settings.heartbeat;
    let topics = base.topics.iter().map(|spec| TopicSpec {
        subscribers: spec.subscribers.min(generator.0.random_range(nodes.div_ceil(4)..=nodes)),
        publishers: spec.publishers.min(nodes),
        turnover: generator.on_off(0.4, heartbeat, [3.0..100.0, 0.01..20.0]),
        ..*spec
    });
    let topics = topics.collect();
    let guests = match generator.0.random_bool(0.08) {
        true => nodes - 1,
        false => (generator.share(0.5, 0.6) * nodes as f64) as usize,
    };
    let mut settings = generator.settings(&base.settings);
    let has_tight_guest_limit = generator.0.random_bool(0.3);
    if has_tight_guest_limit {
        // Just enough room. A guest looks for a host only in the leaf sets of its seeds.
        settings.max_guests = guests.div_ceil((nodes - guests).min(8));
    }
    let mut drawn = Scenario {
        nodes,
        topics,
        guests,
        duration: base.duration,
        settings,
        replay: base.replay,
        lookups: base.lookups.max(nodes),
        direct_rate: generator.share(0.5, 5.0 / heartbeat.as_secs_f64()),
        network: generator.network(base, nodes),
        pattern_subscribers: (generator.share(0.3, 4.0) as usize).min(nodes),
        workload: None,
        short_lived_pause: None,
        founder_restarts: generator.share(0.2, 3.0) as usize,
        has_last_round: true,
        churn: generator.on_off(0.6, heartbeat, [20.0..600.0, 0.05..20.0]),
        faults: (0..generator.0.random_range(0..5)).map(|_| generator.fault(base)).collect(),
    };
    if has_tight_guest_limit {
        // A member that stayed away would leave its guests with no host for good.
        drawn.faults.iter_mut().for_each(|fault| _ = fault.lasting.get_or_insert(heartbeat * 10));
    } else if generator.0.random_bool(0.6) {
        drawn.short_lived_pause = Some(generator.time(heartbeat, 0.5..10.0));
    }
    if generator.0.random_bool(0.6) {
        let workload = generator.workload(&mut drawn.settings);
        // A stream of their own, so that these draws do not shift the others.
        generator.0.set_stream(4);
        let (custom, refused_starts) =
            (generator.share(0.6, 0.5), generator.share(0.6, 8.0) as usize);
        let mut separate = Generator(generator.0.clone());
        separate.0.set_stream(21);
        let group_outage =
            Some(separate.time(heartbeat, 0.1..60.0)).filter(|_| separate.0.random_bool(0.6));
        drawn.workload = Some(MixedWorkload { custom, refused_starts, group_outage, ..workload });
    }
    drawn
}

struct Generator(ChaCha8Rng);

impl Generator {
    /// As likely in one order of magnitude as in another.
    fn log_uniform(&mut self, range: Range<f64>) -> f64 {
        range.start * (range.end / range.start).powf(self.0.random())
    }

    /// With this chance a uniform value up to `most`, and otherwise zero.
    fn share(&mut self, chance: f64, most: f64) -> f64 {
        if self.0.random_bool(chance) { most * self.0.random::<f64>() } else { 0.0 }
    }

    fn time(&mut self, unit: Duration, range: Range<f64>) -> Duration {
        Duration::from_millis(unit.mul_f64(self.log_uniform(range)).as_millis() as u64 + 1)
    }

    fn on_off(
        &mut self,
        chance: f64,
        unit: Duration,
        [on, off]: [Range<f64>; 2],
    ) -> Option<OnOffTimes> {
        let on_off = OnOffTimes { on: self.time(unit, on), off: self.time(unit, off) };
        self.0.random_bool(chance).then_some(on_off)
    }

    fn settings(&mut self, base: &Settings) -> Settings {
        let mut settings = base.clone();
        if self.0.random_bool(0.4) {
            settings.max_fan_out = self.0.random_range(1..8);
        }
        if self.0.random_bool(0.5) {
            settings.busy_gap = self.time(base.heartbeat, 0.1..10.0);
        }
        if self.0.random_bool(0.3) {
            (settings.free_backlog, settings.linger) = (0, self.time(base.heartbeat, 0.001..0.3));
        }
        if self.0.random_bool(0.3) {
            let mut bytes = || self.0.random_range(200..4000);
            (settings.window_bytes, settings.queue_bytes) = (bytes(), bytes());
            (settings.retention_bytes, settings.cache_bytes) = (4 * bytes(), bytes());
            settings.retention_age = self.time(base.grace, 2.0..5.0);
            settings.stall_timeout = base.grace * 3 / 2;
        }
        settings
    }

    fn workload(&mut self, settings: &mut Settings) -> MixedWorkload {
        if self.0.random_bool(0.3) {
            settings.max_interest_bytes = self.0.random_range(1..400);
        }
        if self.0.random_bool(0.3) {
            settings.max_in_flight = self.0.random_range(1..4);
        }
        let heartbeat = settings.heartbeat;
        let [edit_pause, request_pause] = [0.7, 0.6].map(|chance| {
            Some(self.time(heartbeat, 0.1..5.0)).filter(|_| self.0.random_bool(chance))
        });
        MixedWorkload {
            // Often all, since one subscription with no filter stops every relay above it filtering.
            filtered: 1.0 - self.share(0.5, 1.0),
            custom: 0.0,
            refused_starts: 0,
            group_outage: None,
            edit_pause,
            since: heartbeat.mul_f64(self.share(0.5, 30.0)),
            workers: self.share(0.5, 7.0) as usize,
            responders: request_pause.map_or(0, |_| self.0.random_range(1..5)),
            request_pause,
            task_duration: self.time(heartbeat, 0.001..2.0),
        }
    }

    fn network(&mut self, base: &Scenario, nodes: usize) -> NetworkConditions {
        let latency = match base.network.latency {
            LatencyModel::Uniform(latency) if self.0.random_bool(0.5) => self.plane(latency, nodes),
            LatencyModel::Uniform(latency) => {
                LatencyModel::Uniform(latency.mul_f64(self.log_uniform(0.02..3.0)))
            }
            ref measured => measured.clone(),
        };
        let published = base.topics.iter().map(|spec| {
            (spec.count * spec.publishers) as f64 * spec.rate * (spec.size + 64) as f64
        });
        let bandwidth = published.sum::<f64>().max(4000.0) * self.log_uniform(20.0..400.0);
        NetworkConditions {
            latency,
            jitter: base.settings.min_resend_timeout.mul_f64(self.share(0.7, 0.2)),
            loss: self.share(0.7, 0.2),
            repeat: self.share(0.5, 0.1),
            reorder: self.share(0.5, 0.1),
            bandwidth: self
                .0
                .random_bool(0.2)
                .then_some(bandwidth as u64)
                .or(base.network.bandwidth),
        }
    }

    /// Hosts on a square, whose mean distance takes about this long.
    fn plane(&mut self, latency: Duration, nodes: usize) -> LatencyModel {
        let points = Vec::from_iter((0..nodes.min(256)).map(|_| self.0.random::<[f64; 2]>()));
        LatencyModel::Measured(Arc::new(RttMatrix::from_fn(points.len(), |from, to| {
            let [across, down] = [0, 1].map(|axis| points[from][axis] - points[to][axis]);
            latency.mul_f64(4.0 * (across * across + down * down).sqrt())
        })))
    }

    fn fault(&mut self, base: &Scenario) -> FaultSpec {
        let kind = FaultKind::ALL[self.0.random_range(0..FaultKind::ALL.len())];
        // A sleep may outlast the default retention age.
        let longest = if kind == FaultKind::Sleep { 200.0 } else { 40.0 };
        let lasting = self.time(base.settings.heartbeat, 0.1..longest);
        FaultSpec {
            at: Duration::from_millis(self.0.random_range(0..=base.duration.as_millis() as u64)),
            kind,
            fraction: self.log_uniform(0.02..0.8),
            lasting: self.0.random_bool(0.8).then_some(lasting),
        }
    }
}
