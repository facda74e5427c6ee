//! One of the bench's subscribers. It checks the order of the flow, and times each message.

use std::time::Duration;

use hdrhistogram::Histogram;
use rootcast::{Event, NodeId, Subscription};
use tokio::{task::JoinHandle, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::failure::Failure;

/// What each payload starts with.
pub struct PayloadHeader {
    pub number: u64,
    /// When it was published, counted from the start of the run.
    pub published: Duration,
}

impl PayloadHeader {
    pub const BYTES: usize = size_of::<u128>();

    pub fn write(&self, payload: &mut [u8]) {
        let bits = u128::from(self.number) << 64 | self.published.as_nanos();
        payload[..Self::BYTES].copy_from_slice(&bits.to_be_bytes());
    }

    fn read(payload: &[u8]) -> Option<Self> {
        let bits = u128::from_be_bytes(*payload.first_chunk()?);
        Some(Self { number: (bits >> 64) as u64, published: Duration::from_nanos(bits as u64) })
    }
}

/// What one subscriber has received, or all together.
pub struct ReceiveStats {
    /// From the call of `publish` to the subscriber, for each message.
    pub micros: Histogram<u64>,
    pub gaps: u64,
    /// Messages that did not follow the one before, with no gap between.
    out_of_order: u64,
}

impl Default for ReceiveStats {
    fn default() -> Self {
        let micros = Histogram::new(2).expect("two significant digits are allowed");
        Self { micros, gaps: 0, out_of_order: 0 }
    }
}

impl ReceiveStats {
    pub fn merge(&mut self, other: Self) {
        self.micros += other.micros;
        self.gaps += other.gaps;
        self.out_of_order += other.out_of_order;
    }

    pub fn check_order(&self) -> Result<(), Failure> {
        match self.out_of_order {
            0 => Ok(()),
            count => Err(Failure::Other(format!("{count} messages were missing or out of order"))),
        }
    }

    pub fn check_gaps(&self) -> Result<(), Failure> {
        match self.gaps {
            0 => Ok(()),
            gaps => Err(Failure::Unconfirmed(format!("the subscribers met {gaps} gaps"))),
        }
    }
}

pub struct BenchSubscriber {
    end: CancellationToken,
    task: JoinHandle<FlowChecker>,
}

impl BenchSubscriber {
    pub fn spawn(mut subscription: Subscription, publisher: NodeId, began: Instant) -> Self {
        let end = CancellationToken::new();
        let ended = end.clone();
        let mut checker =
            FlowChecker { publisher, began, next: Some(0), received: ReceiveStats::default() };
        let task = tokio::spawn(async move {
            let following = async {
                while let Some(event) = subscription.next().await {
                    checker.record(&event);
                }
            };
            ended.run_until_cancelled(following).await;
            std::iter::from_fn(|| subscription.try_next()).for_each(|event| checker.record(&event));
            checker
        });
        Self { end, task }
    }

    /// Takes what has arrived, and stops. If all receipts were complete, `confirmed` is the number
    /// of messages that it must have received.
    pub async fn finish(self, confirmed: Option<u64>) -> Result<ReceiveStats, Failure> {
        self.end.cancel();
        let checker = self.task.await.map_err(|error| Failure::Other(error.to_string()))?;
        let FlowChecker { next, mut received, .. } = checker;
        received.out_of_order += confirmed.zip(next).map_or(0, |(all, next)| all.abs_diff(next));
        Ok(received)
    }
}

struct FlowChecker {
    publisher: NodeId,
    began: Instant,
    /// Unknown after a gap.
    next: Option<u64>,
    received: ReceiveStats,
}

impl FlowChecker {
    fn record(&mut self, event: &Event) {
        match event {
            Event::Message(message) if message.publisher() == self.publisher => {
                let Some(PayloadHeader { number, published }) =
                    PayloadHeader::read(message.payload())
                else {
                    return self.received.out_of_order += 1;
                };
                let expected = self.next.replace(number.wrapping_add(1));
                self.received.out_of_order += u64::from(expected.is_some_and(|it| it != number));
                let latency = self.began.elapsed().saturating_sub(published);
                self.received.micros += latency.as_micros() as u64;
            }
            Event::Gap(gap) if gap.publisher().is_none_or(|it| it == self.publisher) => {
                self.received.gaps += 1;
                self.next = None;
            }
            _ => {}
        }
    }
}
