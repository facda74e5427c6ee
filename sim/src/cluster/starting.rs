//! A start that seeds refuse. The answers of the seeds are scripted, and the engine crate's
//! [`JoinStatus`] decides what becomes of the start.

use std::collections::BTreeMap;

use rootcast_engine::{
    Time,
    admission::{AdmissionRefusal, JoinDecision, JoinFailure, JoinStatus},
};

use super::{SimCluster, address};
use crate::{SeedAnswer, SimNode, TraceEvent};

/// A start that has not returned yet.
#[derive(Debug)]
pub(crate) struct PendingStart {
    pub status: JoinStatus,
    pub has_engine_joined: bool,
    refusals: BTreeMap<SimNode, AdmissionRefusal>,
    full_until: Time,
}

impl SimCluster {
    /// As [`restart`](Self::restart), but these seeds refuse the node until its start returns. One
    /// that is full has room from `full_until` on. A start that fails ends as a crash.
    pub fn restart_refused(
        &mut self,
        node: SimNode,
        join_list: &[SimNode],
        refusals: BTreeMap<SimNode, AdmissionRefusal>,
        full_until: Time,
    ) {
        let status = JoinStatus::new(&self.settings);
        let start = PendingStart { status, has_engine_joined: false, refusals, full_until };
        self.start(node, join_list, Some(start.into()));
    }

    /// Ends a dial of a seed, and returns whether the engine is to be told of that seed.
    pub(super) fn end_dial(&mut self, node: SimNode, seed: SimNode, has_answered: bool) -> bool {
        let now = self.now;
        let Some(start) = self.hosts[node.0].start.as_mut().filter(|_| seed != node) else {
            return has_answered;
        };
        let (answer, failure) = match start.refusals.get(&seed).cloned() {
            _ if !has_answered => (SeedAnswer::Silent, None),
            Some(AdmissionRefusal::Full(_)) if start.full_until <= now => {
                (SeedAnswer::Admitted, None)
            }
            Some(it) => (SeedAnswer::Refused(it.clone().into()), Some(JoinFailure::Refused(it))),
            None => (SeedAnswer::Admitted, None),
        };
        let is_admitted = answer == SeedAnswer::Admitted;
        match is_admitted {
            true => start.status.handle_admission(),
            false => {
                _ = start.status.handle_failed_dial(now, String::new(), address(seed), failure)
            }
        }
        self.record(TraceEvent::Dialled(node, seed, answer));
        is_admitted
    }

    /// Lets a pending start return if it can. Otherwise gives the time at which to ask again.
    pub(super) fn decide_start(&mut self, node: SimNode) -> Option<Time> {
        let host = &mut self.hosts[node.0];
        let (start, engine) = (host.start.as_mut()?, &host.application.as_ref()?.engine);
        let peers = Vec::from_iter(engine.peers().iter().map(|peer| peer.contact.id));
        match start.status.decide(self.now, start.has_engine_joined.then_some(&peers)) {
            JoinDecision::Pending(deadline) => return deadline,
            JoinDecision::Refused => {
                self.record(TraceEvent::StartFailed(node));
                self.crash(node);
            }
            JoinDecision::Joined => {
                let is_alone = engine.is_alone();
                host.start = None;
                self.finish_start(node);
                // The checkers expect one ring, and this one's seeds might never be back.
                if is_alone {
                    self.crash(node);
                }
            }
        }
        None
    }
}
