//! Serves a node to HTTP and WebSocket clients, with its metrics and its dashboard.
//!
//! This crate is internal to the `rootcast` command: the routes are public, and these types are not.
//! It reaches its node only through the public API of the library.
//!
//! Each layer uses only those listed before it:
//!
//! 1. `session`, with `stream_names`, `access`, `tokens`, `error` and `shutdown`: what a client may do, and
//!    doing it. They know no protocol.
//! 2. `http`: errors, queries, bodies and middleware that all routes share.
//! 3. `calls`, `events`, `streams` and `socket` translate between a protocol and a session. `spaces`
//!    and `inspect` are the other routes.
//! 4. `routes`, `listener` and `server` put them together.

mod access;
mod calls;
mod descriptors;
mod error;
mod events;
mod footprint;
mod http;
mod inspect;
mod listener;
mod options;
mod routes;
mod server;
mod session;
mod shutdown;
mod socket;
mod spaces;
mod stream_names;
mod streams;
mod tls;
mod tokens;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use access::{Rights, Token};
pub use error::ClientError;
pub use http::{Problem, Query};
pub use options::{Limits, Options, SetupError};
pub use routes::Routes;
pub use server::{Gateway, Reloader};
pub use session::SessionContext;
pub use stream_names::StreamNames;

/// Ignores poisoning, because no lock here guards anything that a panic could leave half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
