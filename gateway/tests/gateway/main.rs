//! The routes, on real sockets: gateways and nodes in this process, and plain clients.

mod access;
mod bad_input;
mod calls;
mod clients;
mod events;
mod inspect;
mod limits;
mod reloading;
mod responding;
mod silent_host;
mod socket;
mod space_metrics;
mod space_rights;
mod spaces;
mod stopping;
mod stream_rights;
mod streams;
mod usage;
