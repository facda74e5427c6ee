//! The public API on real loopback sockets. Set `RUST_LOG=rootcast=debug` to see the nodes' logs.

mod addresses;
mod cluster;
mod direct_messages;
mod failures;
mod flow;
mod handles;
mod limits;
mod starting_and_stopping;
mod strangers;
