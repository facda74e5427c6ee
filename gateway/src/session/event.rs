//! What a session's subscriptions, responders and inbox yield.

use std::{collections::BTreeSet, sync::Arc};

use rootcast::{DirectMessage, Gap, Message};

/// The patterns that a client holds of one subscription.
pub(crate) type Patterns = Arc<BTreeSet<Arc<str>>>;

/// A request has a ticket, by which the client answers it, and so has a message of a queue group.
/// `MissedDirect` counts the direct messages that were dropped because the client was too far behind.
pub(crate) enum SessionEvent {
    Message { message: Message, pattern: Arc<str>, ticket: Option<u64> },
    Request { message: Message, ticket: u64 },
    Gap(Gap, Patterns),
    Detached(Patterns),
    Attached(Patterns),
    Direct(DirectMessage),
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
