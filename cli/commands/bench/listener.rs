//! One of the bench's subscribers. It checks the order of the stream, and times each message.

use std::time::Duration;

use hdrhistogram::Histogram;
use rootcast::{Event, NodeId, Subscription};
use tokio::{task::JoinHandle, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::failure::Failure;

/// What each payload starts with.
pub struct Stamp {
    pub number: u64,
    /// Since the run began.
    pub published: Duration,
}

impl Stamp {
    pub const BYTES: usize = size_of::<u128>();

    pub fn write(&self, payload: &mut [u8]) {
        let word = u128::from(self.number) << 64 | self.published.as_nanos();
        payload[..Self::BYTES].copy_from_slice(&word.to_be_bytes());
    }

    fn read(payload: &[u8]) -> Option<Self> {
        let word = u128::from_be_bytes(*payload.first_chunk()?);
        Some(Self { number: (word >> 64) as u64, published: Duration::from_nanos(word as u64) })
    }
}

/// What one subscriber has had, or all together.
pub struct Heard {
    /// From the call of `publish` to the subscriber, for each message.
    pub micros: Histogram<u64>,
    pub gaps: u64,
    /// Messages that did not follow the one before, with no gap between.
    out_of_turn: u64,
}

impl Default for Heard {
    fn default() -> Self {
        let micros = Histogram::new(2).expect("two significant digits are allowed");
        Self { micros, gaps: 0, out_of_turn: 0 }
    }
}

impl Heard {
    pub fn merge(&mut self, other: Self) {
        self.micros += other.micros;
        self.gaps += other.gaps;
        self.out_of_turn += other.out_of_turn;
    }

    pub fn check_order(&self) -> Result<(), Failure> {
        match self.out_of_turn {
            0 => Ok(()),
            count => Err(Failure::Other(format!("{count} messages were missing or out of turn"))),
        }
    }

    pub fn check_gaps(&self) -> Result<(), Failure> {
        match self.gaps {
            0 => Ok(()),
            gaps => Err(Failure::Unconfirmed(format!("the subscribers met {gaps} gaps"))),
        }
    }
}

pub struct Listener {
    end: CancellationToken,
    task: JoinHandle<Stream>,
}

impl Listener {
    pub fn spawn(mut subscription: Subscription, publisher: NodeId, began: Instant) -> Self {
        let end = CancellationToken::new();
        let ended = end.clone();
        let mut stream = Stream { publisher, began, next: Some(0), heard: Heard::default() };
        let task = tokio::spawn(async move {
            let following = async {
                while let Some(event) = subscription.next().await {
                    stream.take(&event);
                }
            };
            ended.run_until_cancelled(following).await;
            std::iter::from_fn(|| subscription.try_next()).for_each(|event| stream.take(&event));
            stream
        });
        Self { end, task }
    }

    /// Takes what has arrived, and stops. If the receipts say so, it must have had all `confirmed`.
    pub async fn finish(self, confirmed: Option<u64>) -> Result<Heard, Failure> {
        self.end.cancel();
        let stream = self.task.await.map_err(|error| Failure::Other(error.to_string()))?;
        let Stream { next, mut heard, .. } = stream;
        heard.out_of_turn += confirmed.zip(next).map_or(0, |(all, next)| all.abs_diff(next));
        Ok(heard)
    }
}

struct Stream {
    publisher: NodeId,
    began: Instant,
    /// Unknown after a gap.
    next: Option<u64>,
    heard: Heard,
}

impl Stream {
    fn take(&mut self, event: &Event) {
        match event {
            Event::Message(message) if message.publisher() == self.publisher => {
                let Some(Stamp { number, published }) = Stamp::read(message.payload()) else {
                    return self.heard.out_of_turn += 1;
                };
                let expected = self.next.replace(number.wrapping_add(1));
                self.heard.out_of_turn += u64::from(expected.is_some_and(|it| it != number));
                let latency = self.began.elapsed().saturating_sub(published);
                self.heard.micros += latency.as_micros() as u64;
            }
            Event::Gap(gap) if gap.publisher().is_none_or(|it| it == self.publisher) => {
                self.heard.gaps += 1;
                self.next = None;
            }
            _ => {}
        }
    }
}
