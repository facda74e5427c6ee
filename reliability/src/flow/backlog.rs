//! How far a subscription is behind.

use rootcast_base::{Time, earliest};

/// The messages that wait for a subscription.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// How many there are.
    pub messages: u64,
    /// When the oldest was published.
    pub since: Option<Time>,
}

impl Backlog {
    /// The messages of both.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let messages = self.messages.saturating_add(other.messages);
        Self { messages, since: earliest([self.since, other.since]) }
    }
}
