//! Where to begin in a stream, and what to take from it.

use std::{
    fmt,
    str::FromStr,
    time::{SystemTime, UNIX_EPOCH},
};

use rootcast_base::excerpt;
use rootcast_store::Error;

use crate::{
    config::{invalid, parse_filter},
    wire::{StartAt, StreamId},
};

const DEFAULT_PREFETCH: usize = 1024;

/// Where a reader, or a new consumer, begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest message that the stream has.
    #[default]
    First,
    /// After the last message that it has now.
    End,
    /// At this sequence number, with a gap if the stream's limits have removed it.
    Sequence(u64),
    /// At the first message that was stored at this time or later, or at the end if there is none yet.
    Time(SystemTime),
    /// Exactly where an earlier reader was.
    Position(Position),
}

impl From<Start> for StartAt {
    fn from(start: Start) -> Self {
        match start {
            Start::First => Self::First,
            Start::End => Self::End,
            Start::Sequence(sequence) => Self::Sequence(sequence),
            Start::Time(time) => {
                let millis = time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis());
                Self::Time(millis.try_into().unwrap_or(u64::MAX))
            }
            Start::Position(Position { stream, epoch, next }) => {
                Self::Resume { stream, epoch, next }
            }
        }
    }
}

/// The place of a [`Reader`](crate::Reader), which can be kept as text for any time. Unlike a sequence
/// number, it gives a gap if the stream has since been created anew, or its store was restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub(super) stream: StreamId,
    pub(super) epoch: u64,
    pub(super) next: u64,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}-{}", self.stream, self.epoch, self.next)
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let [stream, epoch, next] = Vec::from_iter(text.splitn(3, '-')).try_into().ok()?;
            let [stream, epoch] = [stream, epoch].map(|hex| u64::from_str_radix(hex, 16).ok());
            Some(Self { stream: stream?, epoch: epoch?, next: next.parse().ok()? })
        };
        parse().ok_or_else(|| {
            invalid(format_args!("\"{}\" is not a position in a stream", excerpt(text)))
        })
    }
}

/// The options of a [`Reader`](crate::Reader).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ReadOptions {
    pub(super) start: Start,
    pub(super) filter: Option<String>,
    pub(super) follows: bool,
}

impl ReadOptions {
    /// Everything, from the first message to the present end.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where to begin.
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Only the messages that satisfy this constraint, such as `headers.region == "eu"`. The store applies it.
    pub fn filter(self, constraint: impl Into<String>) -> Self {
        Self { filter: Some(constraint.into()), ..self }
    }

    /// Goes on with new messages as they are stored.
    pub fn follow(self) -> Self {
        Self { follows: true, ..self }
    }

    /// Checks the filter as reading would, without a node.
    pub fn check(&self) -> Result<(), Error> {
        parse_filter(self.filter.as_deref()).map(drop)
    }
}

/// The options of a consumer, and of one of its [`Worker`](crate::Worker)s.
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerOptions {
    pub(super) start: Start,
    pub(super) filter: Option<String>,
    pub(super) max_prefetch: usize,
}

impl Default for ConsumerOptions {
    fn default() -> Self {
        Self { start: Start::First, filter: None, max_prefetch: DEFAULT_PREFETCH }
    }
}

impl ConsumerOptions {
    /// A consumer of everything, from the first message.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where the consumer begins if it is new. One that exists goes on where it was.
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Only the messages that satisfy this constraint. A consumer keeps the filter that it was created
    /// with: a worker may leave it out, and is refused if it names another.
    pub fn filter(self, constraint: impl Into<String>) -> Self {
        Self { filter: Some(constraint.into()), ..self }
    }

    /// The most messages that the worker fetches before they are asked for, from 0 to the default of 1,024.
    /// It fetches only about as many as it handles in a tenth of a second, so slow jobs are shared evenly.
    /// If it crashes, those count as failed once.
    pub fn max_prefetch(self, messages: usize) -> Self {
        Self { max_prefetch: messages.min(DEFAULT_PREFETCH), ..self }
    }

    /// Checks the filter as consuming would, without a node.
    pub fn check(&self) -> Result<(), Error> {
        parse_filter(self.filter.as_deref()).map(drop)
    }
}
