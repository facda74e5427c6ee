//! A store of three replicas under faults. Each test of streams ends by reading everything back, with
//! each replica in turn as the leader.

mod cluster;
mod consumers;
mod damage;
mod failover;
mod full_disk;
mod membership;
mod permit;
mod power;
mod power_loss;
mod spaces;
