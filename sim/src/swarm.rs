//! Scenarios that a seed draws. Each kind of trouble is left out of many of them, since one that is
//! always there hides the faults that need its absence.

use std::{ops::Range, sync::Arc, time::Duration};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::Settings;

use crate::{Conditions, Fault, FaultKind, Latency, Matrix, Scenario, Spells, Topics, Variety};

/// A scenario of up to as many nodes as `base`, with its duration, its topics and about its latency.
/// The seed draws the size, the network's faults, churn, faults, and sometimes tight limits.
pub fn swarm(base: &Scenario, seed: u64) -> Scenario {
    let mut draw = Draw(ChaCha8Rng::seed_from_u64(seed));
    draw.0.set_stream(2);
    let nodes = (draw.scale(2.0..base.nodes.max(2) as f64 + 1.0) as usize).min(base.nodes);
    // Times are in heartbeats, so that they mean the same under any settings.
    let beat = base.settings.heartbeat;
    let topics = base.topics.iter().map(|shape| Topics {
        subscribers: shape.subscribers.min(draw.0.random_range(nodes.div_ceil(4)..=nodes)),
        publishers: shape.publishers.min(nodes),
        turnover: draw.spells(0.4, beat, [3.0..100.0, 0.01..20.0]),
        ..*shape
    });
    let topics = topics.collect();
    let guests = match draw.0.random_bool(0.08) {
        true => nodes - 1,
        false => (draw.share(0.5, 0.6) * nodes as f64) as usize,
    };
    let mut settings = draw.settings(&base.settings);
    let is_crowded = draw.0.random_bool(0.3);
    if is_crowded {
        // Room for all, but only just. A guest sees no further than its join addresses' leaves.
        settings.max_guests = guests.div_ceil((nodes - guests).min(8));
    }
    let mut drawn = Scenario {
        nodes,
        topics,
        guests,
        duration: base.duration,
        settings,
        lookups: base.lookups.max(nodes),
        direct_rate: draw.share(0.5, 5.0 / beat.as_secs_f64()),
        network: draw.network(base, nodes),
        pattern_subscribers: (draw.share(0.3, 4.0) as usize).min(nodes),
        variety: None,
        has_last_round: true,
        churn: draw.spells(0.6, beat, [20.0..600.0, 0.05..20.0]),
        faults: (0..draw.0.random_range(0..5)).map(|_| draw.fault(base)).collect(),
    };
    if is_crowded {
        // A member that stayed away would leave its guests with no place for good.
        drawn.faults.iter_mut().for_each(|fault| _ = fault.lasting.get_or_insert(beat * 10));
    }
    if draw.0.random_bool(0.6) {
        drawn.variety = Some(draw.variety(&mut drawn.settings));
    }
    drawn
}

struct Draw(ChaCha8Rng);

impl Draw {
    /// As likely in one order of magnitude as in another.
    fn scale(&mut self, range: Range<f64>) -> f64 {
        range.start * (range.end / range.start).powf(self.0.random())
    }

    /// Up to `most` with this chance, and otherwise nothing.
    fn share(&mut self, chance: f64, most: f64) -> f64 {
        if self.0.random_bool(chance) { most * self.0.random::<f64>() } else { 0.0 }
    }

    fn time(&mut self, unit: Duration, range: Range<f64>) -> Duration {
        Duration::from_millis(unit.mul_f64(self.scale(range)).as_millis() as u64 + 1)
    }

    fn spells(
        &mut self,
        chance: f64,
        unit: Duration,
        [on, off]: [Range<f64>; 2],
    ) -> Option<Spells> {
        let spells = Spells { on: self.time(unit, on), off: self.time(unit, off) };
        self.0.random_bool(chance).then_some(spells)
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
        }
        settings
    }

    fn variety(&mut self, settings: &mut Settings) -> Variety {
        if self.0.random_bool(0.3) {
            settings.max_interest_bytes = self.0.random_range(1..400);
        }
        if self.0.random_bool(0.3) {
            settings.max_in_flight = self.0.random_range(1..4);
        }
        let beat = settings.heartbeat;
        let [edit_pause, request_pause] = [0.7, 0.6]
            .map(|chance| Some(self.time(beat, 0.1..5.0)).filter(|_| self.0.random_bool(chance)));
        Variety {
            // One subscription with no filter is enough to keep all above it from thinning.
            filtered: 1.0 - self.share(0.5, 1.0),
            edit_pause,
            since: beat.mul_f64(self.share(0.5, 30.0)),
            workers: self.share(0.5, 7.0) as usize,
            responders: request_pause.map_or(0, |_| self.0.random_range(1..5)),
            request_pause,
            effort: self.time(beat, 0.001..2.0),
        }
    }

    fn network(&mut self, base: &Scenario, nodes: usize) -> Conditions {
        let latency = match base.network.latency {
            Latency::Uniform(latency) if self.0.random_bool(0.5) => self.plane(latency, nodes),
            Latency::Uniform(latency) => Latency::Uniform(latency.mul_f64(self.scale(0.02..3.0))),
            ref measured => measured.clone(),
        };
        let published = base.topics.iter().map(|shape| {
            (shape.count * shape.publishers) as f64 * shape.rate * (shape.size + 64) as f64
        });
        let bandwidth = published.sum::<f64>().max(4000.0) * self.scale(20.0..400.0);
        Conditions {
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
    fn plane(&mut self, latency: Duration, nodes: usize) -> Latency {
        let places = Vec::from_iter((0..nodes.min(256)).map(|_| self.0.random::<[f64; 2]>()));
        Latency::Measured(Arc::new(Matrix::from_fn(places.len(), |from, to| {
            let [across, down] = [0, 1].map(|axis| places[from][axis] - places[to][axis]);
            latency.mul_f64(4.0 * (across * across + down * down).sqrt())
        })))
    }

    fn fault(&mut self, base: &Scenario) -> Fault {
        let lasting = self.time(base.settings.heartbeat, 0.1..40.0);
        Fault {
            at: Duration::from_millis(self.0.random_range(0..=base.duration.as_millis() as u64)),
            kind: FaultKind::ALL[self.0.random_range(0..FaultKind::ALL.len())],
            fraction: self.scale(0.02..0.8),
            lasting: self.0.random_bool(0.8).then_some(lasting),
        }
    }
}
