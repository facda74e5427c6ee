//! The public API, with hosts and clients on loopback.

mod callbacks;
mod conditions;
mod crashes;
mod fixture;
mod forms;
mod harness;
mod hosts;
mod limits;
mod locks;
mod matching;
mod migration;
mod operations;
mod prepared;
mod recipes;
mod replicas;
mod rights;
mod searching;
mod stores;
mod transactions;
mod users;
mod versions;
mod waiting;
