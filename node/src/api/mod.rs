//! The handles that an application holds. `node` defines [`Node`](crate::Node), and each of the
//! other modules adds the calls of one feature to it.

pub(crate) mod audience;
pub(crate) mod blocking;
pub(crate) mod builder;
pub(crate) mod direct;
pub(crate) mod filter;
pub(crate) mod handler;
pub(crate) mod inspection;
pub(crate) mod interest;
pub mod internal;
mod joining;
pub(crate) mod message;
pub(crate) mod node;
mod peers;
mod publishing;
mod read_budget;
pub(crate) mod request;
pub(crate) mod responder;
pub(crate) mod session;
mod store_network;
pub(crate) mod subscription;
