//! The database as openraft's log store and state machine, without blocking a task.

mod disk;
mod log_store;
mod state_machine;
mod write_queue;

pub(crate) use disk::Disk;
pub(crate) use log_store::LogStore;
pub(crate) use state_machine::{SnapshotData, StateMachine};

use crate::raft_types::RaftTypes;

pub(crate) type Raft = openraft::Raft<RaftTypes, StateMachine>;
