//! How a node finds and calls the leader of a store. It knows nothing of Raft or SQLite, so the
//! `rootcast` library can append to streams with it.
//!
//! This crate is internal to rootcast and may change in any release.

// The layers, from the bottom up.
pub mod wire;

pub mod append;
mod network;

mod client;

pub use client::{Answer, Call, CallError, StoreClient, ask_replicas, describe_replicas};
pub use network::{
    CallHandler, Lane, Network, Parts, Serving, Timing, TransferProgress, Unreachable,
};
