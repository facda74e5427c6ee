//! The protocol's behaviour, on engines in virtual time.

mod direct;
mod frames;
mod liveness;
mod receipts;
mod repair;
mod retention;
mod ring;
mod stage;
mod trees;
