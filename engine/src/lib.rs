//! One rootcast node as a state machine. It has no sockets, no clock and no randomness: input goes
//! to `handle_*` and the application's calls, and output comes from `poll_*`. The `rootcast`
//! library and the simulator drive this same code.
//!
//! The engine has four layers. Each keeps its state private, and uses only those below it.
//!
//! | Layer | Job |
//! |---|---|
//! | `services` | Requests, queue groups, streams, the census and inquiries |
//! | `multicast` | Trees, flows and receipts |
//! | `interest` | What subscriptions want, and who they are |
//! | `transport` | Links, frames, topic aliases and the ring |
//!
//! `engine` passes each layer's output to the next. [`admission`] and [`custom_filters`] are state
//! machines that a driver runs beside the engine. The other modules hold the types that the layers
//! share.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

pub mod admission;
mod context;
pub mod custom_filters;
mod engine;
mod interest;
mod message;
mod multicast;
mod refusal;
mod services;
mod settings;
#[cfg(test)]
mod tests;
mod topic;
mod transport;
mod wire;

pub use engine::{Engine, Event};
pub use interest::{
    Listening, OpaqueRule, Predicate, Role, Rule, Selection, StoreRef, StreamRef, SubscribeOptions,
    SubscriptionAddress,
};
pub use message::{DeliveredMessage, Envelope, FilterVerdicts, OpaqueRuleId, OutgoingMessage};
pub use multicast::{Delivery, Gap, TreePosition};
pub use refusal::Refusal;
pub use rootcast_base::{
    Contact, Incarnation, NodeId, ParseNodeIdError, Rare, RarePaths, Time, abridge, bounded,
    excerpt, is_control,
};
pub use rootcast_filter::{Constraint, Pattern};
pub use rootcast_overlay::{Key, NextHop, StartMode};
pub use rootcast_reliability::{
    Counters, FeedId, IncompleteCause, MessageId, MessageNumber, Revision, SubscriptionId,
    flow::Backlog,
    link::{PathReport, PeerChange, PeerInfo, PeerState},
    publisher::{MessageRange, ReceiptOutcome, SettledReceipt},
};
pub use services::{
    AppendBatch, Census, InquiryRequest, RequestId, RequestMode, RequestResult, StoreOutcome,
    StreamFailure, StreamResult, Task, TaskResponse, TaskToken,
};
pub use settings::{
    BadSettings, HandshakeSettings, Setting, SettingRange, SettingValue, Settings,
    SettingsMismatch, parse_time,
};
pub use topic::{Scope, Topic, TopicError};
pub use wire::{
    FrameError, InquiryReply, MAX_QUESTION_BYTES, PROTOCOL_VERSION, TrafficClass, Transmit,
};
