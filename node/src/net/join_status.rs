//! The join status: which seeds have admitted or refused the node, and whether `start` should fail.
//!
//! The engine knows nothing of refusals. It would go on dialling the seeds, or found a cluster
//! alone.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::Mutex,
    time::Duration,
};

use rootcast_clock::Instant;
use tokio::sync::{Notify, futures::Notified};

use super::{endpoint::HandshakeError, refusal::AdmissionRefusal};
use crate::{Error, NodeId, state::lock};

/// Far more members than dial one joiner.
const MAX_INCOMPATIBLE: usize = 1024;

pub(crate) enum JoinDecision {
    /// The start succeeds when the engine has joined, or has founded a cluster.
    CanSucceed,
    /// A seed has answered and may yet admit the node, so founding a cluster does not count as
    /// success.
    Undecided,
    /// The start fails then, unless the node is admitted first.
    FailsAt(Instant),
}

pub(crate) struct JoinStatus {
    /// How long the other join addresses have after one has refused.
    refusal_timeout: Duration,
    state: Mutex<JoinProgress>,
    changed: Notify,
}

#[derive(Default)]
struct JoinProgress {
    is_over: bool,
    is_admitted: bool,
    /// The first fatal refusal: who gave it, why, and when. An admission elsewhere does not
    /// override it.
    fatal_refusal: Option<(String, AdmissionRefusal, Instant)>,
    first_refusal: Option<(Error, Instant)>,
    /// The members that this node has refused for their settings, each with the refusal that it
    /// would give this node.
    incompatible: HashMap<NodeId, (SocketAddr, AdmissionRefusal)>,
    refusing: HashSet<SocketAddr>,
    full: HashSet<SocketAddr>,
    dialling_back: HashSet<SocketAddr>,
}

impl JoinStatus {
    pub(super) fn new(refusal_timeout: Duration) -> Self {
        Self { refusal_timeout, state: Mutex::default(), changed: Notify::new() }
    }

    /// Whether the node is starting, and no join address has admitted it yet.
    pub(super) fn awaits_admission(&self) -> bool {
        let state = lock(&self.state);
        !state.is_over && !state.is_admitted
    }

    pub(crate) fn is_admitted(&self) -> bool {
        lock(&self.state).is_admitted
    }

    pub(super) fn has_refused(&self, seed: SocketAddr) -> bool {
        lock(&self.state).refusing.contains(&seed)
    }

    pub(super) fn record_dial_back(&self, seed: SocketAddr) {
        self.update(|state| state.dialling_back.insert(seed));
    }

    pub(super) fn record_admission(&self) {
        self.update(|state| state.is_admitted = true);
    }

    /// Records a failed dial of `seed`, for which the join list has `name`. Returns whether `start`
    /// is still there to report it.
    pub(super) fn record_failure(
        &self,
        name: String,
        seed: SocketAddr,
        error: &HandshakeError,
    ) -> bool {
        let noted = self.update(|state| {
            state.dialling_back.remove(&seed);
            state.full.remove(&seed);
            let error = match error {
                HandshakeError::Refused(refusal) if refusal.is_fatal() => {
                    state.fatal_refusal.get_or_insert((name, refusal.clone(), Instant::now()));
                    return true;
                }
                HandshakeError::Refused(AdmissionRefusal::Full(_)) => {
                    return state.full.insert(seed);
                }
                HandshakeError::Refused(refusal) => {
                    Error::Refused { address: name, reason: refusal.to_string() }
                }
                HandshakeError::Unreachable(address) => {
                    Error::Unreachable { address: *address, tried_by: name }
                }
                _ => return false,
            };
            state.refusing.insert(seed);
            state.first_refusal.get_or_insert((error, Instant::now()));
            true
        });
        noted == Some(true)
    }

    /// The node at `by`, which need not be a join address, has given a [fatal
    /// refusal](AdmissionRefusal::is_fatal). Returns whether `start` is still there to report it.
    pub(super) fn record_fatal_refusal(&self, by: SocketAddr, refusal: &AdmissionRefusal) -> bool {
        let fatal_refusal = (by.to_string(), refusal.clone(), Instant::now());
        self.update(|state| _ = state.fatal_refusal.get_or_insert(fatal_refusal)).is_some()
    }

    /// Records whether the settings of a member that has proved the secret are compatible with this
    /// node's.
    pub(super) fn record_compatibility(
        &self,
        member: NodeId,
        at: SocketAddr,
        compatibility: Result<(), AdmissionRefusal>,
    ) {
        self.update(|state| match compatibility {
            Err(refusal) if state.incompatible.len() < MAX_INCOMPATIBLE => {
                state.incompatible.insert(member, (at, refusal))
            }
            _ => state.incompatible.remove(&member),
        });
    }

    /// Fails the start if one of `peers` has incompatible settings. A member that this node has
    /// refused can still reach it through a third member, so the join can finish before that member
    /// has refused this node in turn. An incompatible member that is not a peer has only dialled
    /// this node as a seed, and must not fail the start.
    pub(crate) fn check_peers(&self, mut peers: impl Iterator<Item = NodeId>) {
        let mismatched = peers.find_map(|peer| lock(&self.state).incompatible.remove(&peer));
        if let Some((at, refusal)) = mismatched {
            self.record_fatal_refusal(at, &refusal);
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut JoinProgress) -> T) -> Option<T> {
        let mut state = lock(&self.state);
        let result = (!state.is_over).then(|| change(&mut state));
        self.changed.notify_waiters();
        result
    }

    /// Completes at the next change after this call.
    pub(crate) fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    pub(crate) fn decision(&self) -> JoinDecision {
        let state = lock(&self.state);
        match (&state.fatal_refusal, &state.first_refusal) {
            (Some((.., at)), _) => JoinDecision::FailsAt(*at),
            _ if state.is_admitted => JoinDecision::CanSucceed,
            _ if !state.dialling_back.is_empty() || !state.full.is_empty() => {
                JoinDecision::Undecided
            }
            (_, Some((_, at))) => JoinDecision::FailsAt(*at + self.refusal_timeout),
            _ => JoinDecision::CanSucceed,
        }
    }

    /// The start of the node `id` is over. Returns the most serious refusal that it met.
    pub(crate) fn end(&self, id: NodeId) -> Option<Error> {
        let mut state = lock(&self.state);
        let ended = JoinProgress {
            is_over: true,
            is_admitted: state.is_admitted,
            ..JoinProgress::default()
        };
        let JoinProgress { fatal_refusal, first_refusal, .. } =
            std::mem::replace(&mut *state, ended);
        let fatal_refusal = fatal_refusal.map(|(address, refusal, _)| match refusal {
            AdmissionRefusal::KeyInUse => Error::KeyInUse {
                id,
                evidence: format!("the node at {address} has it, or is in touch with one that has"),
            },
            _ => Error::Refused { address, reason: refusal.to_string() },
        });
        fatal_refusal.or(first_refusal.map(|(error, _)| error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_incompatible_member_fails_a_start_only_if_it_is_a_peer() {
        let [me, mismatched, fixed] = ["1", "2", "3"].map(|it| it.repeat(32).parse().unwrap());
        let (join_status, at) = (JoinStatus::new(Duration::ZERO), "127.0.0.1:7".parse().unwrap());
        join_status.record_admission();
        for member in [mismatched, fixed] {
            join_status.record_compatibility(
                member,
                at,
                Err(AdmissionRefusal::IncompatibleSettings("grace".into())),
            );
        }
        join_status.record_compatibility(fixed, at, Ok(()));
        join_status.check_peers([fixed].into_iter());
        assert!(matches!(join_status.decision(), JoinDecision::CanSucceed));

        join_status.check_peers([fixed, mismatched].into_iter());
        assert!(matches!(join_status.decision(), JoinDecision::FailsAt(_)));
        assert!(
            matches!(join_status.end(me), Some(Error::Refused { reason, .. }) if reason == "grace")
        );
    }
}
