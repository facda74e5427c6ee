//! One rootcast node as a state machine. It has no sockets, no clock and no randomness: input goes
//! to `handle_*` and the application's calls, and output comes from `poll_*`. The `rootcast` library
//! and the simulator drive this same code.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod bundle;
mod calls;
mod contents;
mod context;
mod counted;
mod delivery;
mod engine;
mod event;
mod forest;
mod frame;
mod labels;
mod matching;
mod message;
mod misses;
mod recipients;
mod selection;
mod settings;
mod subscription;
mod topic;
mod tree;
mod wish;

pub use calls::{Answer, CallId, Census, Listening, Reach, Response, Task, Ticket};
pub use delivery::Delivery;
pub use engine::{Engine, Finding, Place, Question};
pub use event::{Event, Gap, Refusal};
pub use frame::{FrameError, Lane, PROTOCOL_VERSION, Transmit};
pub use message::{Envelope, Post, Record};
pub use rootcast_base::{
    Contact, Incarnation, NodeId, ParseNodeIdError, Rare, RarePaths, Time, bounded, excerpt,
};
pub use rootcast_filter::{Constraint, Pattern};
pub use rootcast_overlay::{Key, Route, Start};
pub use rootcast_reliability::{
    Counters, MessageId, MessageNumber, Revision, SubscriptionId,
    link::{PeerChange, PeerInfo, PeerState},
    publisher::{Outcome, Run, Settled},
};
pub use selection::Selection;
pub use settings::{BadSettings, Mismatch, Range, Setting, Settings, Terms, Value, parse_time};
pub use topic::{Scope, Topic, TopicError};
pub use wish::{Hook, HookId, Order, Role, Rule, Screening, Seat, Test};
