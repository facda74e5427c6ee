//! The reasons why the engine may refuse an operation.

/// Why an operation was refused. Nothing was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Unacknowledged messages fill the retention budget. Try again after
    /// [`Event::Room`](crate::Event::Room).
    #[error("unacknowledged messages fill the retention budget")]
    Full,
    /// The topic's path is busy with its earlier messages. Try again after
    /// [`Event::Room`](crate::Event::Room).
    #[error("the path is busy with earlier messages")]
    Saturated,
    /// The payload is past the limit.
    #[error("the payload has {size} bytes, and `max_payload` is {limit}")]
    TooLarge {
        /// Its size.
        size: usize,
        /// The limit.
        limit: usize,
    },
    /// The envelope is past its limit.
    #[error("the subject, target and headers have {size} bytes, and the limit is {limit}")]
    EnvelopeTooLarge {
        /// Its size.
        size: usize,
        /// The limit.
        limit: usize,
    },
    /// The filter would be past `max_filter_bytes`, or an opaque rule is past its own limit.
    #[error("the filter would have more than {limit} bytes")]
    FilterTooLarge {
        /// The limit.
        limit: usize,
    },
    /// The node has as many topics as it may.
    #[error("the node has {limit} topics already, which is `max_topics`")]
    TooManyTopics {
        /// The limit.
        limit: usize,
    },
    /// The addressee is a peer that this node has just killed.
    #[error("the peer has been killed")]
    Killed,
    /// The node is leaving.
    #[error("the node is leaving")]
    Leaving,
}
