//! The public API on real loopback sockets. Set `RUST_LOG=rootcast=debug` to see the nodes' logs.

mod addresses;
mod advertising;
mod backpressure;
mod bad_peers;
mod barring;
mod cluster;
mod cluster_names;
mod connection_limits;
mod contents;
mod custom;
mod direct_messages;
mod failures;
mod filters;
mod handles;
mod inspection;
mod keys;
mod limits;
mod patterns;
mod raw_peer;
mod requests;
mod secrets;
mod sessions;
mod starting_and_stopping;
mod udp_proxy;
mod usage;
