//! One client of the gateway: its rights, quotas, subscriptions and responders.
//!
//! The methods of [`Session`] are the client's commands, and each checks the client's rights. What
//! comes back is a [`SessionEvent`] or a [`ClientError`](crate::ClientError), which a protocol renders.
//! A WebSocket has one session for its whole life, and so has an HTTP call or an event stream.
//! [`StreamSession`] adds the commands on stores and stored streams.

mod client;
mod consuming;
mod context;
mod event;
mod inbox;
mod leases;
mod streams;
mod subscription;
mod tickets;
mod workers;

pub use self::context::SessionContext;
pub(crate) use self::{
    client::{Session, TimedReceipt, Work},
    consuming::{FetchRequest, FetchedEvent},
    context::{Permit, StoreClients},
    event::SessionEvent,
    leases::JobTicket,
    streams::StreamSession,
    subscription::{ClientFilter, ClientSubscription, SubscriptionParams},
};
