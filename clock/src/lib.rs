//! A monotonic clock that counts the time a machine sleeps, and timers on it.
//!
//! `std::time::Instant` and tokio's timers stand still while a machine is suspended, but its peers'
//! clocks do not. On this clock a suspended machine looks like a stopped process: the time has
//! passed, and what was due meanwhile is due on waking.
//!
//! The names and signatures follow `tokio::time`. Pausing tokio's clock does not affect this one.

mod instant;
mod timer;

pub use instant::Instant;
pub use timer::{Elapsed, Sleep, sleep, sleep_until, timeout, timeout_at};
