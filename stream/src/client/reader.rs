//! Reads a stream in order. The store keeps nothing for a reader: each call names the position.

use std::{collections::VecDeque, fmt};

use rootcast::internal;
use rootcast_store::{Error, ErrorKind};
use rootcast_store_client::TransferProgress;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Position, ReadOptions, Start, StreamEvent,
    calls::{AnswerSize, CallMode, Reply, StreamAddress},
    message::unpack,
};
use crate::wire::{ReadAnswer, ReadRequest, StreamOperation};

/// Yields a stream's messages in their order, each once. It goes on by itself when the store's leader
/// changes, and never slows a publisher.
pub struct Reader {
    address: StreamAddress,
    options: ReadOptions,
    /// Each with the position after it.
    events: VecDeque<(Position, StreamEvent)>,
    position: Position,
    /// Where the next call begins.
    fetched: Position,
    /// The sequence number that a reader which does not follow ends before.
    end: u64,
    size: AnswerSize,
    /// The next call, which runs while the last answer is being read.
    fetching: Option<AbortOnDropHandle<Result<Page, Error>>>,
}

struct Page {
    reply: Reply<ReadAnswer>,
    size: AnswerSize,
}

async fn fetch(
    address: StreamAddress,
    options: ReadOptions,
    mut size: AnswerSize,
    should_wait: bool,
) -> Result<Page, Error> {
    let request = ReadRequest {
        start: options.start.into(),
        filter: options.filter,
        max_bytes: size.bytes(),
        should_wait,
    };
    let (progress, began) = (TransferProgress::default(), Instant::now());
    let mode = if should_wait { CallMode::Endless(&progress) } else { CallMode::Repeatable };
    let reply: Reply<ReadAnswer> = address.call(StreamOperation::Read(request), mode).await?;
    size.adapt(&reply.runs, began.elapsed());
    Ok(Page { reply, size })
}

impl Reader {
    pub(super) async fn open(address: StreamAddress, options: ReadOptions) -> Result<Self, Error> {
        let page = fetch(address.clone(), options.clone(), AnswerSize::SMALLEST, false).await?;
        let (stream, epoch, answer) = (address.definition.id, page.reply.epoch, &page.reply.value);
        // Until a gap is read, the position is one that would give it again.
        let position = match options.start {
            Start::Position(position) => position,
            Start::Sequence(next) => Position { stream, epoch, next: next.max(1) },
            _ if answer.gap.is_some() => Position { stream, epoch, next: 0 },
            _ => Position { stream, epoch, next: answer.examined.start },
        };
        let end = if options.follows { u64::MAX } else { answer.end };
        let (events, size) = (VecDeque::new(), page.size);
        let mut reader = Self {
            address,
            options,
            events,
            position,
            fetched: position,
            end,
            size,
            fetching: None,
        };
        reader.add(page)?;
        Ok(reader)
    }

    /// Waits for the next event. `None` means that a reader which does not follow has reached the end that
    /// the stream had when it began. In a stream that keeps the latest, it goes on until it has caught up, so
    /// that no topic is left out. After an error, the next call tries again.
    ///
    /// Cancel-safe: a cancelled call takes no event.
    pub async fn next(&mut self) -> Result<Option<StreamEvent>, Error> {
        loop {
            self.fetch_ahead();
            if let Some(event) = self.try_next() {
                return Ok(Some(event));
            }
            let Some(fetching) = &mut self.fetching else { return Ok(None) };
            let page = fetching.await;
            self.fetching = None;
            self.add(page.map_err(|error| ErrorKind::ShutDown.because(error))??)?;
        }
    }

    /// The next event, if it has already been fetched.
    pub fn try_next(&mut self) -> Option<StreamEvent> {
        let (position, event) = self.events.pop_front().unzip();
        self.position = position.unwrap_or(self.fetched);
        event
    }

    /// The place after the last event that was yielded, for [`Start::Position`].
    pub fn position(&self) -> Position {
        self.position
    }

    fn fetch_ahead(&mut self) {
        if self.fetching.is_none() && self.fetched.next < self.end {
            let options = self.options.clone().start(Start::Position(self.fetched));
            let fetched = fetch(self.address.clone(), options, self.size, self.options.follows);
            self.fetching = Some(AbortOnDropHandle::new(tokio::spawn(fetched)));
        }
    }

    fn add(&mut self, Page { reply, size }: Page) -> Result<(), Error> {
        let (stream, ReadAnswer { gap, examined, end }) = (self.address.definition.id, reply.value);
        let at = |next| Position { stream, epoch: reply.epoch, next };
        if !self.options.follows {
            // A topic's latest message may have been replaced by one after the old end. And a restored
            // stream may have become shorter.
            self.end =
                if self.address.definition.config.keeps_latest { end } else { self.end.min(end) };
        }
        let gap =
            gap.map(|missed| (at(examined.start), StreamEvent::Gap(internal::gap(None, missed))));
        let mut events = std::mem::take(&mut self.events);
        events.extend(gap);
        unpack(&reply.runs, |sequence, event| {
            if sequence < self.end {
                events.push_back((at(sequence + 1), event));
            }
        })?;
        (self.events, self.size) = (events, size);
        self.fetched = at(examined.end.min(self.end).max(examined.start));
        Ok(())
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("stream", &self.address.definition.name)
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}
