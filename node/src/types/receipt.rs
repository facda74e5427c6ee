//! What a publisher is told of its message.

/// Whether a published message has reached its subscribers, and how many nodes have it. It names
/// none of them, and never promises that nobody else will get it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub(crate) status: ReceiptStatus,
    pub(crate) subscribers: u32,
}

impl Receipt {
    /// Whether everyone has it.
    pub fn status(&self) -> ReceiptStatus {
        self.status
    }

    /// How many nodes delivered it: exact, or a lower bound if the tree was repaired meanwhile.
    pub fn subscribers(&self) -> u32 {
        self.subscribers
    }
}

/// What became of a published message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReceiptStatus {
    /// Every subscription known to the reachable cluster has it. One that was given up on earlier
    /// does not count, so compare [`Receipt::subscribers`] with the number that you expect.
    Complete,
    /// Some subscriber was lost or did not confirm. It may have the message all the same.
    Incomplete,
    /// Nobody subscribes to the topic.
    NoSubscribers,
}
