//! Tuple spaces in a store of three replicas, under faults.

mod candidate;
mod election;
mod failover;
mod fault;
mod load;
mod migration;
mod program;
