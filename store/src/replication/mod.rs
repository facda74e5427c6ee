//! Raft's messages between replicas: how they are sent, and how they are handled.

mod followers;
mod incoming_snapshot;
mod messages;
mod receiver;
mod sender;

pub(crate) use followers::ReplicationStatus;
pub(crate) use messages::{Addressee, RaftRequest, ReplicaRequest, call_replica};
pub(crate) use receiver::RaftReceiver;
pub(crate) use sender::RaftSenders;
