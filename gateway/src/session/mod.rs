//! One client of the gateway: its rights, quotas, subscriptions and responders.
//!
//! The methods of [`Session`] are the client's commands, and each checks the client's rights. What
//! comes back is a [`SessionEvent`] or a [`ClientError`](crate::ClientError), which a protocol renders.
//! A WebSocket has one session for its whole life, and so has an HTTP call or an event stream.

mod client;
mod context;
mod event;
mod inbox;
mod subscription;
mod tickets;

pub use self::context::SessionContext;
pub(crate) use self::{
    client::{Session, TimedReceipt, Work},
    context::Permit,
    event::SessionEvent,
    subscription::{ClientFilter, ClientSubscription, SubscriptionParams},
};
