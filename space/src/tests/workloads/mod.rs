//! What the clients do until they are stopped. An answer that the protocol does not allow is a panic.

pub mod batches;
pub mod locks;
pub mod queues;
pub mod reads;
pub mod watches;

mod operations;
mod transaction;
