//! What is read from a stream.

use std::{ops::Deref, time::SystemTime};

use rootcast::{Gap, Message, internal};
use rootcast_engine::{MessageId, MessageNumber};
use rootcast_store::Error;

use super::{calls::unreadable, info::time_of};
use crate::run::{Run, RunKind};

/// One item of a [`Reader`](crate::Reader).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StreamEvent {
    /// The next message.
    Message(StoredMessage),
    /// Messages are missing here. The stream's limits have removed them, a publisher had to drop them
    /// before the stream had them, or the store was restored from a backup.
    Gap(Gap),
}

/// A message of a stream. It dereferences to the [`Message`] that was published, with its id and headers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredMessage {
    message: Message,
    sequence: u64,
    time: u64,
}

impl StoredMessage {
    /// Its number in the stream, from 1.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// When it was stored, by the clock of the store's leader. It never goes back within a stream.
    pub fn time(&self) -> SystemTime {
        time_of(self.time)
    }
}

impl Deref for StoredMessage {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

/// Gives `add` each item of the runs, with its sequence number.
pub(super) fn unpack(runs: &[Run], mut add: impl FnMut(u64, StreamEvent)) -> Result<(), Error> {
    let mut previous: Option<Message> = None;
    for run in runs {
        let (publisher, incarnation) = match run.header.kind {
            RunKind::Messages { publisher, incarnation } => (publisher, incarnation),
            RunKind::Gap { publisher, missed } => {
                add(run.header.first, StreamEvent::Gap(internal::gap(publisher, missed)));
                continue;
            }
        };
        let mut count = 0;
        for (sequence, record, _) in run.iter() {
            let id = MessageId { publisher, incarnation, number: MessageNumber(record.number) };
            let (envelope, payload) =
                (run.records.slice_ref(record.envelope), run.records.slice_ref(record.payload));
            let message =
                internal::message(record.topic, id, &envelope, payload, previous.as_ref())
                    .ok_or_else(unreadable)?;
            if previous.as_ref().is_none_or(|previous| previous.topic() != record.topic) {
                previous = Some(message.clone());
            }
            add(
                sequence,
                StreamEvent::Message(StoredMessage { message, sequence, time: run.header.time }),
            );
            count += 1;
        }
        if count != run.header.count {
            return Err(unreadable());
        }
    }
    Ok(())
}
