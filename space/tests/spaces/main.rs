//! The public API, with hosts and clients on loopback.

mod callbacks;
mod crashes;
mod fixture;
mod forms;
mod harness;
mod hosts;
mod limits;
mod matching;
mod operations;
mod prepared;
mod recipes;
mod rights;
mod searching;
mod stores;
mod transactions;
mod users;
mod versions;
mod waiting;
