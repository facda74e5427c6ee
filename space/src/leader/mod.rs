//! The spaces of a store on its leader, as a state machine with no I/O.
//!
//! It gets the rows, the time and randomness from a [`Round`], and writes to that. What takes long, such as
//! a scan or a password's hash, it asks for as a [`Need`], and the call is then handled again from its
//! start. So a call changes nothing before it has all that it needs.
//!
//! Waits, watches, iterators and unprepared transactions are only in its memory. Under a new leader the
//! client must create them again.

// What a call is handled with.
mod call;
mod round;

// The parts of the state. Each is private to its module.
mod activity;
mod change_log;
mod expiry;
mod jobs;
mod leases;
mod page_order;
mod passwords;
mod rights;
mod scans;
mod transactions;
mod waiters;

// Finding the matches of one call.
mod finder;

// The state as a whole, and the calls on it.
mod catalogue;
mod changes;
mod commit;
mod dispatch;
mod reading;
mod state;
mod takes;
mod tuples;
mod users;
mod versions;
mod watching;

#[cfg(test)]
mod tests;

pub(crate) use self::{
    call::{IteratorSnapshot, Need, PendingCall, Step},
    passwords::VerifiedPasswords,
    round::Round,
    state::{Configuration, SpaceLeader},
};
