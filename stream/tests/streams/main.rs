//! Streams on nodes of one process, over loopback.

mod appending;
mod catalogue;
mod consumers;
mod failover;
mod harness;
mod reading;
mod recorded;
