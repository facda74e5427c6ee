//! What one subscriber of `demo` saw of a flow whose payloads count from 0.

use std::time::{Duration, Instant};

use rootcast::{Event, Subscription};

use super::sequence::{Counts, Sequence};

#[derive(Default)]
pub struct SubscriberStats {
    sequence: Sequence,
    last_arrival: Option<Instant>,
    pub counts: Counts,
    pub gaps: u64,
    pub longest_silence: Duration,
}

impl SubscriberStats {
    /// Reads until `messages` different ones have come. Cancel-safe.
    pub async fn follow(&mut self, subscription: &mut Subscription, messages: u32) {
        while self.counts.delivered < u64::from(messages)
            && let Some(event) = subscription.next().await
        {
            self.count(&event);
        }
    }

    pub fn count(&mut self, event: &Event) {
        match event {
            Event::Message(message) => {
                // A mangled payload shows as a message that never came.
                if let Ok(number) = message.payload()[..].try_into() {
                    self.count_message(u32::from_be_bytes(number), Instant::now());
                }
            }
            Event::Gap(_) => self.gaps += 1,
            _ => {}
        }
    }

    fn count_message(&mut self, number: u32, now: Instant) {
        if let Some(last) = self.last_arrival.replace(now) {
            self.longest_silence = self.longest_silence.max(now - last);
        }
        self.sequence.count(number.into(), &mut self.counts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_duplicates_reordering_and_the_longest_silence_are_counted() {
        let (mut stats, start) = (SubscriberStats::default(), Instant::now());
        for (number, at) in [(0, 0), (2, 1), (1, 4), (2, 5), (4, 6)] {
            stats.count_message(number, start + Duration::from_secs(at));
        }
        assert_eq!(stats.counts, Counts { delivered: 4, lost: 1, duplicates: 1, out_of_order: 1 });
        assert_eq!(stats.longest_silence, Duration::from_secs(3));
    }
}
