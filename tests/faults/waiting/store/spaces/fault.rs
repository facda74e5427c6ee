//! The ways in which a replica is lost, and comes back.

use rustix::process::Signal;

use crate::waiting::store::cluster::StoreCluster;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    Stop,
    Cut,
}

impl Fault {
    pub fn begin(self, store: &mut StoreCluster, replica: usize) {
        match self {
            Self::Kill => store.kill(&[replica]),
            Self::Stop => store.process(replica).signal(Signal::STOP),
            Self::Cut => store.isolate(replica),
        }
    }

    /// Returns once the store has its three voters again.
    pub fn end(self, store: &mut StoreCluster, replica: usize) {
        match self {
            Self::Kill => store.start(&[replica]),
            Self::Stop => store.process(replica).signal(Signal::CONT),
            Self::Cut => store.hub.lan.heal(),
        }
        store.settle([0, 1, 2]);
    }
}
