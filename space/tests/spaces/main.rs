//! The public API, with hosts and clients on loopback.

mod operations;
mod site;
