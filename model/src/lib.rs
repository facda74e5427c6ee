//! The core of the protocol under a model checker: floors, holds, handover, standby and receipts.
//!
//! Each node has the real `TreeNode`, `Dependents`, `Relay` and `Publisher`. The code that connects
//! them is a copy of the engine's, cut down to one tree and one flow, and must be kept in step with
//! it. Links, the ring and time are models. `docs/testing.md` has the bounds.

#![cfg(test)]

mod check;
mod cluster;
mod context;
mod flow;
mod node;
mod notices;
mod planted;
mod properties;
mod publication;
mod ring;
mod scenario;
mod scenarios;
mod steps;
mod tree;
mod wire;
