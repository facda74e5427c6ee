//! The state machine on rows in memory, round by round.

mod failover;
mod harness;
mod limits;
