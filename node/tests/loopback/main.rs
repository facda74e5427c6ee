//! The public API on real loopback sockets. Set `RUST_LOG=rootcast=debug` to see the nodes' logs.

mod addresses;
mod advertising;
mod barring;
mod cluster;
mod crowds;
mod direct_messages;
mod failures;
mod flow;
mod handles;
mod keys;
mod limits;
mod outsider;
mod path;
mod patterns;
mod secrets;
mod starting_and_stopping;
mod strangers;
