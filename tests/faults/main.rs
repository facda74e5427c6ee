//! The promises under crashes, restarts, overload and faults of the network.
//!
//! These need Linux with `nft`, `ip`, `tc`, `unshare`, `nsenter`, `cc`, curl, Python and libfaketime. Those under
//! `waiting` run all at once, and so do those under `slow`. Each of the others needs the machine to itself:
//!
//! ```text
//! cargo test --release --features fault-tests --test faults -- waiting:: --test-threads 64 --nocapture
//! cargo test --release --features fault-tests --test faults -- slow:: --test-threads 64 --nocapture
//! cargo test --release --features fault-tests --test faults -- --skip waiting:: --skip slow:: --test-threads 1 --nocapture
//! ```
//!
//! Times are printed, and asserted only where the product promises a bound.

#[path = "../harness/mod.rs"]
mod harness;

mod cluster;
mod load;
mod scenarios;
mod simulated;
mod slow;
mod strict_subscriber;
mod waiting;
