//! Runs the engine on tokio: the state behind the node's lock, the queues that carry the engine's
//! output to the application, and the driver task that fills them.

pub(crate) mod answers;
pub(crate) mod appenders;
pub(crate) mod broadcast;
pub(crate) mod driver;
pub(crate) mod held_back;
pub(crate) mod inbox;
pub(crate) mod inquiries;
pub(crate) mod names;
pub(crate) mod open_requests;
pub(crate) mod peer_events;
pub(crate) mod pending_receipts;
pub(crate) mod question;
pub(crate) mod queues;
pub(crate) mod report;
pub(crate) mod request_handle;
pub(crate) mod response_handle;
pub(crate) mod state;
pub(crate) mod usage;
