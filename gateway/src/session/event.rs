//! What a session's subscriptions, responders and inbox yield.

use std::{collections::BTreeSet, sync::Arc};

use rootcast::{DirectMessage, Gap, Message};

/// The patterns that a client holds of one subscription.
pub(crate) type Patterns = Arc<BTreeSet<Arc<str>>>;

pub(crate) enum SessionEvent {
    /// A message of a queue group has a ticket, which the client confirms or fails.
    Message {
        message: Message,
        pattern: Arc<str>,
        ticket: Option<u64>,
    },
    /// The client replies to the ticket, or fails it.
    Request {
        message: Message,
        ticket: u64,
    },
    Gap(Gap, Patterns),
    Detached(Patterns),
    Attached(Patterns),
    Direct(DirectMessage),
    /// So many direct messages were dropped, because the client was too far behind.
    MissedDirect(u64),
}

impl SessionEvent {
    /// The message or the request.
    pub fn message(&self) -> Option<&Message> {
        match self {
            Self::Message { message, .. } | Self::Request { message, .. } => Some(message),
            _ => None,
        }
    }
}
