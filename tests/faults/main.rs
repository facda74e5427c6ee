//! The promise of exactly once and in order, under mass crashes, overload and packet loss.
//!
//! These need Linux with `nft`, `ip`, `unshare` and `nsenter`, and the machine to themselves:
//!
//! ```text
//! cargo test --release --features fault-tests --test faults -- --test-threads 1 --nocapture
//! ```
//!
//! Times are printed and not asserted.

#[path = "../harness/mod.rs"]
mod harness;

mod audit;
mod feed;
mod namespace;
mod scenarios;
mod simulated;
