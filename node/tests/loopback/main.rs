//! The public API on real loopback sockets. Set `RUST_LOG=rootcast=debug` to see the nodes' logs.

mod addresses;
mod advertising;
mod barring;
mod cluster;
mod cluster_names;
mod contents;
mod crowds;
mod custom;
mod direct_messages;
mod failures;
mod filters;
mod flow;
mod handles;
mod inspection;
mod keys;
mod limits;
mod outsider;
mod path;
mod patterns;
mod requests;
mod secrets;
mod sessions;
mod starting_and_stopping;
mod strangers;
