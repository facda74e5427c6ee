//! One rootcast node as a state machine. It has no sockets, no clock and no randomness: input goes
//! to `handle_*` and the application's calls, and output comes from `poll_*`. The `rootcast`
//! library and the simulator drive this same code.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

pub mod admission;
mod aliases;
mod bundle;
mod contents;
mod context;
pub mod custom_filters;
mod delivery;
mod engine;
mod event;
mod frame;
mod history;
mod interest;
mod local;
mod matching;
mod message;
mod misses;
mod selection;
mod services;
mod settings;
mod subscription;
mod topic;
mod tree;
mod trees;

pub use delivery::Delivery;
pub use engine::{Engine, InquiryReply, InquiryRequest, TreePosition};
pub use event::{Event, Gap, Refusal};
pub use frame::{FrameError, PROTOCOL_VERSION, TrafficClass, Transmit};
pub use interest::{
    FilterVerdicts, OpaqueRule, OpaqueRuleId, Predicate, Role, Rule, SubscribeOptions,
    SubscriptionAddress,
};
pub use message::{DeliveredMessage, Envelope, OutgoingMessage};
pub use rootcast_base::{
    Contact, Incarnation, NodeId, ParseNodeIdError, Rare, RarePaths, Time, abridge, bounded,
    excerpt,
};
pub use rootcast_filter::{Constraint, Pattern};
pub use rootcast_overlay::{Key, NextHop, StartMode};
pub use rootcast_reliability::{
    Counters, MessageId, MessageNumber, Revision, SubscriptionId,
    link::{PeerChange, PeerInfo, PeerState},
    publisher::{MessageRange, ReceiptOutcome, SettledReceipt},
};
pub use selection::Selection;
pub use services::{
    Census, Listening, RequestId, RequestMode, RequestResult, Task, TaskResponse, TaskToken,
};
pub use settings::{
    BadSettings, HandshakeSettings, Setting, SettingRange, SettingValue, Settings,
    SettingsMismatch, parse_time,
};
pub use topic::{Scope, Topic, TopicError};
