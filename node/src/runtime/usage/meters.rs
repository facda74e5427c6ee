//! The rate of each topic that this node has lately published or made requests on.

use std::time::Duration;

use indexmap::IndexMap;
use rootcast_engine::{Time, Topic};

/// A rate is the mean over the present period and the one before it.
const PERIOD: Duration = Duration::from_secs(3);
/// The least time that a rate is taken over, so that a first message is not a flood.
const MIN_SPAN: Duration = Duration::from_secs(1);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct TopicMeters {
    meters: IndexMap<Topic, Meter>,
    /// Where the last topic was, which is tried before the hash.
    last: usize,
    next_expiry: Time,
}

#[derive(Clone, Copy)]
struct Meter {
    /// When the earlier period began, and when the present one did.
    starts: [Time; 2],
    messages: [u64; 2],
    bytes: [u64; 2],
}

impl Meter {
    fn new(now: Time) -> Self {
        Self { starts: [now; 2], messages: [0; 2], bytes: [0; 2] }
    }

    fn advance(&mut self, now: Time) {
        let Self { starts: [_, start], messages: [_, messages], bytes: [_, bytes] } = *self;
        if start + PERIOD * 2 <= now {
            *self = Self { starts: [now - PERIOD, now], ..Self::new(now) };
        } else if start + PERIOD <= now {
            *self = Self {
                starts: [start, start + PERIOD],
                messages: [messages, 0],
                bytes: [bytes, 0],
            };
        }
    }

    /// Messages and bytes a second.
    fn rates(mut self, now: Time) -> (f64, f64) {
        self.advance(now);
        let seconds = (now - self.starts[0]).max(MIN_SPAN).as_secs_f64();
        let rate = |[earlier, present]: [u64; 2]| (earlier + present) as f64 / seconds;
        (rate(self.messages), rate(self.bytes))
    }
}

impl TopicMeters {
    #[inline]
    pub(crate) fn record(&mut self, topic: &Topic, bytes: usize, now: Time) {
        if self.meters.get_index(self.last).is_none_or(|(last, _)| last != topic) {
            let known = self.meters.get_index_of(topic);
            self.last =
                known.unwrap_or_else(|| self.meters.insert_full(topic.clone(), Meter::new(now)).0);
        }
        let meter = &mut self.meters[self.last];
        meter.advance(now);
        meter.messages[1] += 1;
        meter.bytes[1] += bytes as u64;
    }

    /// Forgets the topics that have not been used for `age`.
    pub(crate) fn expire(&mut self, now: Time, age: Duration) {
        if self.next_expiry <= now {
            self.next_expiry = now + EXPIRY_INTERVAL.min(age);
            self.meters.retain(|_, meter| now < meter.starts[1] + PERIOD + age);
            if self.meters.len() < self.meters.capacity() / 4 {
                self.meters.shrink_to_fit();
            }
        }
    }

    /// Each topic, with its messages and bytes a second.
    pub(crate) fn rates(&self, now: Time) -> impl Iterator<Item = (&str, (f64, f64))> {
        self.meters.iter().map(move |(topic, meter)| (topic.as_str(), meter.rates(now)))
    }

    pub(super) fn rates_of(&self, topic: &Topic, now: Time) -> Option<(f64, f64)> {
        self.meters.get(topic).map(|meter| meter.rates(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_follows_a_steady_flow_falls_to_zero_after_it_and_is_then_forgotten() {
        let (mut meters, at) =
            (TopicMeters::default(), |ms| Time::ZERO + Duration::from_millis(ms));
        let [busy, quiet] = ["busy", "quiet"].map(|name| Topic::new(name).unwrap());
        for ms in (0..20_000).step_by(10) {
            meters.record(&busy, 8, at(ms));
            (ms % 100 == 0).then(|| meters.record(&quiet, 0, at(ms)));
            let (messages, bytes) = meters.rates_of(&busy, at(ms)).unwrap();
            assert!(ms < 1000 || (messages - 100.0).abs() <= 1.0, "{messages} at {ms} ms");
            assert_eq!(bytes, messages * 8.0);
        }
        assert_eq!(meters.rates_of(&quiet, at(20_000)), Some((10.0, 0.0)));
        assert_eq!(meters.rates_of(&busy, at(26_000)), Some((0.0, 0.0)));
        for (ms, remembered) in [(70_000, 2), (90_000, 0)] {
            meters.expire(at(ms), Duration::from_secs(60));
            assert_eq!(meters.rates(at(ms)).count(), remembered);
        }
    }
}
