//! Why one node refuses another, and whether the refusals that a starting node meets fail its start.
//!
//! The [`Engine`](crate::Engine) is told only of the seeds that have admitted the node. Left to
//! itself, it would go on dialling the others, or found a cluster alone. So a driver tells a
//! [`JoinStatus`] the result of every handshake, and asks that whether the start has succeeded.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    time::Duration,
};

use serde::Deserialize;

use crate::{NodeId, Settings, SettingsMismatch, Time};

/// How long the other seeds have after one has refused, unless paths are long.
const MIN_REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);
/// Far more members than dial one joiner.
const MAX_INCOMPATIBLE: usize = 1024;

/// The name of a node's cluster. It is empty if the node was given none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct ClusterName(pub String);

/// Why a node refuses a peer in the handshake.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub enum AdmissionRefusal {
    /// The protocol versions differ. This is the other side's.
    Version(u32),
    /// The two have no secret in common.
    WrongSecret,
    /// Only the refuser has a secret.
    MissingSecret,
    /// Only the refused node has a secret.
    UnwantedSecret,
    /// The settings do not fit, for this reason.
    IncompatibleSettings(String),
    /// Another live node has the refused node's key.
    KeyInUse,
    /// The refuser's application has barred the id.
    Barred,
    /// The refuser has reached this limit. It may have room later.
    Full(String),
    /// The handshake was not understood.
    Malformed,
    /// The names of the two nodes' clusters differ.
    #[expect(missing_docs, reason = "the variant's comment covers its fields")]
    OtherCluster { refuser: ClusterName, refused: ClusterName },
}

impl AdmissionRefusal {
    /// Whether it fails a start even if another member has admitted the node. Both such refusals
    /// come only from a peer that has seen the secret proved, and say that the node would harm the
    /// cluster.
    fn is_fatal(&self) -> bool {
        matches!(self, Self::KeyInUse | Self::IncompatibleSettings(_))
    }
}

/// Why a member will not let a starting node in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JoinFailure {
    /// It refused the node.
    Refused(AdmissionRefusal),
    /// It could not dial the node back at this address.
    Unreachable(SocketAddr),
}

/// Where a start stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinDecision {
    /// It has succeeded.
    Joined,
    /// It has failed, for the reason that [`JoinStatus::end`] gives.
    Refused,
    /// Ask again after the next input, or at this time.
    Pending(Option<Time>),
}

/// What a starting node has been told by its seeds and other members.
#[derive(Debug, Default)]
pub struct JoinStatus {
    /// How long the other seeds have after one has refused.
    refusal_timeout: Duration,
    is_over: bool,
    is_admitted: bool,
    /// The first fatal refusal, after the name of the node that gave it.
    fatal: Option<(String, JoinFailure)>,
    /// Likewise the first other failure, and when it fails the start unless the node is admitted.
    first_failure: Option<((String, JoinFailure), Time)>,
    /// The members that this node has refused for their settings, each with its address.
    incompatible: BTreeMap<NodeId, (SocketAddr, SettingsMismatch)>,
    /// The seeds that are not worth dialling again.
    refusing: BTreeSet<SocketAddr>,
    /// The seeds that have answered and may yet admit the node: they are full, or dialling it back.
    undecided: BTreeSet<SocketAddr>,
}

impl JoinStatus {
    /// For a node that has just started.
    pub fn new(settings: &Settings) -> Self {
        let refusal_timeout = settings.max_resend_timeout.saturating_mul(4);
        Self { refusal_timeout: refusal_timeout.max(MIN_REFUSAL_TIMEOUT), ..Self::default() }
    }

    /// Whether the node is starting, and no seed has admitted it yet.
    pub fn awaits_admission(&self) -> bool {
        !self.is_over && !self.is_admitted
    }

    /// Whether a seed admitted the node while it was starting.
    pub fn is_admitted(&self) -> bool {
        self.is_admitted
    }

    /// Whether to dial a seed. One that has refused is left alone until the node is admitted.
    pub fn may_dial(&self, seed: SocketAddr) -> bool {
        !(self.awaits_admission() && self.refusing.contains(&seed))
    }

    /// A seed has been asked to dial this node back.
    pub fn handle_dial_back(&mut self, seed: SocketAddr) {
        self.undecided.insert(seed);
    }

    /// A seed has admitted this node.
    pub fn handle_admission(&mut self) {
        self.is_admitted |= !self.is_over;
    }

    /// A dial of `seed`, which the join list calls `name`, has failed. `None` means that the seed
    /// gave no reason. Returns whether the start takes account of it; if not, the driver logs it.
    pub fn handle_failed_dial(
        &mut self,
        now: Time,
        name: String,
        seed: SocketAddr,
        failure: Option<JoinFailure>,
    ) -> bool {
        self.undecided.remove(&seed);
        let Some(failure) = failure.filter(|_| !self.is_over) else { return false };
        match &failure {
            JoinFailure::Refused(it) if it.is_fatal() => _ = self.handle_refusal(name, it),
            JoinFailure::Refused(AdmissionRefusal::Full(_)) => _ = self.undecided.insert(seed),
            _ => {
                self.refusing.insert(seed);
                self.first_failure.get_or_insert(((name, failure), now + self.refusal_timeout));
            }
        }
        true
    }

    /// A node that need not be a seed has refused this one. Returns whether that fails the start.
    pub fn handle_refusal(&mut self, by: String, refusal: &AdmissionRefusal) -> bool {
        let is_fatal = refusal.is_fatal() && !self.is_over;
        if is_fatal {
            self.fatal.get_or_insert((by, JoinFailure::Refused(refusal.clone())));
        }
        is_fatal
    }

    /// This node has compared its settings with those of a member that has proved the secret.
    pub fn handle_settings(
        &mut self,
        member: NodeId,
        at: SocketAddr,
        mismatch: Option<SettingsMismatch>,
    ) {
        match mismatch.filter(|_| !self.is_over && self.incompatible.len() < MAX_INCOMPATIBLE) {
            Some(mismatch) => self.incompatible.insert(member, (at, mismatch)),
            None => self.incompatible.remove(&member),
        };
    }

    /// `peers` are the engine's, or `None` until it has joined or founded a cluster.
    pub fn decide(&mut self, now: Time, peers: Option<&[NodeId]>) -> JoinDecision {
        // A member that this node has refused can still reach it through a third member, so the
        // join can finish before that member has refused this node in turn. An incompatible member
        // that is not a peer has only dialled this node as a seed, and must not fail the start.
        let mismatched = peers.into_iter().flatten().find_map(|it| self.incompatible.remove(it));
        if let Some((at, mismatch)) = mismatched {
            let refusal = AdmissionRefusal::IncompatibleSettings(mismatch.to_string());
            self.handle_refusal(at.to_string(), &refusal);
        }
        let unopposed = peers.map_or(JoinDecision::Pending(None), |_| JoinDecision::Joined);
        match self.first_failure {
            _ if self.fatal.is_some() => JoinDecision::Refused,
            _ if self.is_admitted => unopposed,
            // A cluster exists, so founding another does not count as success.
            _ if !self.undecided.is_empty() => JoinDecision::Pending(None),
            Some((_, fails_at)) if fails_at <= now => JoinDecision::Refused,
            Some((_, fails_at)) => JoinDecision::Pending(Some(fails_at)),
            None => unopposed,
        }
    }

    /// Ends the start. Returns the most serious failure that it met, after the name of its source.
    pub fn end(&mut self) -> Option<(String, JoinFailure)> {
        let ended = Self { is_over: true, is_admitted: self.is_admitted, ..Self::default() };
        let Self { fatal, first_failure, .. } = std::mem::replace(self, ended);
        fatal.or(first_failure.map(|(failure, _)| failure))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_incompatible_member_fails_a_start_only_if_it_is_a_peer() {
        let ([mismatched, fixed], at) = ([1, 2].map(NodeId::new), "127.0.0.1:7".parse().unwrap());
        let mismatch = Settings::lan().for_handshake().check(&Settings::wan().for_handshake());
        let mut status = JoinStatus::new(&Settings::lan());
        status.handle_admission();
        status.handle_settings(mismatched, at, mismatch.clone().err());
        status.handle_settings(fixed, at, mismatch.clone().err());
        status.handle_settings(fixed, at, None);
        assert_eq!(status.decide(Time::ZERO, Some(&[fixed])), JoinDecision::Joined);

        assert_eq!(status.decide(Time::ZERO, Some(&[fixed, mismatched])), JoinDecision::Refused);
        let refusal = AdmissionRefusal::IncompatibleSettings(mismatch.unwrap_err().to_string());
        assert_eq!(status.end(), Some((at.to_string(), JoinFailure::Refused(refusal))));
    }
}
