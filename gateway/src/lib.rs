//! Serves a node to HTTP and WebSocket clients, with its metrics and its dashboard.
//!
//! This crate is internal to the `rootcast` command: the routes are public, and these types are not.
//! It reaches its node only through the public API of the library.

mod access;
mod calls;
mod descriptors;
mod drain;
mod events;
mod footprint;
mod from;
mod guard;
mod inbox;
mod inspect;
mod json;
mod options;
mod page;
mod problem;
mod query;
mod routes;
mod server;
mod socket;
mod spaces;
mod state;
mod tls;
mod unread;

pub use access::{Rights, Token};
pub use options::{Limits, Options, SetupError};
pub use problem::Problem;
pub use query::Query;
pub use routes::Routes;
pub use server::Gateway;
pub use state::GatewayState;
