//! The protocol's behaviour, on engines in virtual time.

mod detours;
mod direct;
mod figures;
mod filters;
mod frames;
mod harness;
mod limits;
mod lingering;
mod liveness;
mod long_lives;
mod mixed;
mod never_slow;
mod patterns;
mod queues;
mod races;
mod receipts;
mod repair;
mod requests;
mod retention;
mod ring;
mod routing;
mod speed;
mod swarm;
mod transcripts;
mod trees;
mod wire_cost;
