//! One replica, from its start to its end.

mod founding;
mod joining;
mod lifecycle;
mod phase;
mod upkeep;

pub use lifecycle::ReplicaExit;
pub(crate) use lifecycle::{ReplicaTask, sole_damage};
