//! How a start is going: who has admitted the node, who has turned it away, and what follows.
//!
//! The engine knows nothing of refusals. It would go on knocking, or found a cluster alone.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::Mutex,
    time::Duration,
};

use rootcast_clock::Instant;
use tokio::sync::{Notify, futures::Notified};

use super::{endpoint::HandshakeError, refusal::Refusal};
use crate::{Error, NodeId, state::lock};

/// Far more members than dial one joiner.
const MAX_MISFITS: usize = 1024;

pub(crate) enum Verdict {
    /// The start succeeds when the engine has joined, or has founded a cluster.
    Clear,
    /// Somebody is there and may yet admit the node, so a cluster of its own will not do.
    Open,
    /// The start fails then, unless the node is admitted first.
    FailsAt(Instant),
}

pub(crate) struct Outlook {
    /// How long the other join addresses have after one has refused.
    patience: Duration,
    facts: Mutex<Facts>,
    changed: Notify,
}

#[derive(Default)]
struct Facts {
    is_over: bool,
    is_admitted: bool,
    /// Who refused the node for a reason that no admission makes up for, why, and when.
    veto: Option<(String, Refusal, Instant)>,
    first_refusal: Option<(Error, Instant)>,
    /// The members that this node has refused for their settings, and what they would say to it.
    misfits: HashMap<NodeId, (SocketAddr, Refusal)>,
    refusing: HashSet<SocketAddr>,
    full: HashSet<SocketAddr>,
    dialling_back: HashSet<SocketAddr>,
}

impl Outlook {
    pub(super) fn new(patience: Duration) -> Self {
        Self { patience, facts: Mutex::default(), changed: Notify::new() }
    }

    /// Whether the node is starting, and no join address has admitted it yet.
    pub(super) fn is_seeking(&self) -> bool {
        let facts = lock(&self.facts);
        !facts.is_over && !facts.is_admitted
    }

    pub(crate) fn is_admitted(&self) -> bool {
        lock(&self.facts).is_admitted
    }

    pub(super) fn has_refused(&self, seed: SocketAddr) -> bool {
        lock(&self.facts).refusing.contains(&seed)
    }

    pub(super) fn note_dial_back(&self, seed: SocketAddr) {
        self.update(|facts| facts.dialling_back.insert(seed));
    }

    pub(super) fn note_admission(&self) {
        self.update(|facts| facts.is_admitted = true);
    }

    /// Notes a failed knock at `seed`, for which the join list has `name`. Returns whether `start`
    /// is still there to report it.
    pub(super) fn note_failure(
        &self,
        name: String,
        seed: SocketAddr,
        error: &HandshakeError,
    ) -> bool {
        let noted = self.update(|facts| {
            facts.dialling_back.remove(&seed);
            facts.full.remove(&seed);
            let error = match error {
                HandshakeError::Refused(refusal) if refusal.is_veto() => {
                    facts.veto.get_or_insert((name, refusal.clone(), Instant::now()));
                    return true;
                }
                HandshakeError::Refused(Refusal::Full(_)) => return facts.full.insert(seed),
                HandshakeError::Refused(refusal) => {
                    Error::Refused { address: name, reason: refusal.to_string() }
                }
                HandshakeError::Unreachable(address) => {
                    Error::Unreachable { address: *address, tried_by: name }
                }
                _ => return false,
            };
            facts.refusing.insert(seed);
            facts.first_refusal.get_or_insert((error, Instant::now()));
            true
        });
        noted == Some(true)
    }

    /// The node at `by`, which need not be a join address, has given a [veto](Refusal::is_veto).
    /// Returns whether `start` is still there to report it.
    pub(super) fn note_veto(&self, by: SocketAddr, refusal: &Refusal) -> bool {
        let veto = (by.to_string(), refusal.clone(), Instant::now());
        self.update(|facts| _ = facts.veto.get_or_insert(veto)).is_some()
    }

    /// A member has proved the secret, and its settings fit this node's or do not.
    pub(super) fn note_fit(&self, member: NodeId, at: SocketAddr, fit: Result<(), Refusal>) {
        self.update(|facts| match fit {
            Err(refusal) if facts.misfits.len() < MAX_MISFITS => {
                facts.misfits.insert(member, (at, refusal))
            }
            _ => facts.misfits.remove(&member),
        });
    }

    /// A member that this node has refused goes on through a third, so the join can end before it
    /// has refused in turn. One that is no peer has only knocked, and must not end the start.
    pub(crate) fn note_peers(&self, mut peers: impl Iterator<Item = NodeId>) {
        let misfit = peers.find_map(|peer| lock(&self.facts).misfits.remove(&peer));
        if let Some((at, refusal)) = misfit {
            self.note_veto(at, &refusal);
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut Facts) -> T) -> Option<T> {
        let mut facts = lock(&self.facts);
        let result = (!facts.is_over).then(|| change(&mut facts));
        self.changed.notify_waiters();
        result
    }

    /// Completes at the next change after this call.
    pub(crate) fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let facts = lock(&self.facts);
        match (&facts.veto, &facts.first_refusal) {
            (Some((.., at)), _) => Verdict::FailsAt(*at),
            _ if facts.is_admitted => Verdict::Clear,
            _ if !facts.dialling_back.is_empty() || !facts.full.is_empty() => Verdict::Open,
            (_, Some((_, at))) => Verdict::FailsAt(*at + self.patience),
            _ => Verdict::Clear,
        }
    }

    /// The start of the node `id` is over. Returns the weightiest refusal that it met.
    pub(crate) fn end(&self, id: NodeId) -> Option<Error> {
        let mut facts = lock(&self.facts);
        let ended = Facts { is_over: true, is_admitted: facts.is_admitted, ..Facts::default() };
        let Facts { veto, first_refusal, .. } = std::mem::replace(&mut *facts, ended);
        let veto = veto.map(|(address, refusal, _)| match refusal {
            Refusal::KeyInUse => Error::KeyInUse {
                id,
                evidence: format!("the node at {address} has it, or is in touch with one that has"),
            },
            _ => Error::Refused { address, reason: refusal.to_string() },
        });
        veto.or(first_refusal.map(|(error, _)| error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_does_not_fit_ends_a_start_only_as_a_peer() {
        let [me, misfit, mended] = ["1", "2", "3"].map(|it| it.repeat(32).parse().unwrap());
        let (outlook, at) = (Outlook::new(Duration::ZERO), "127.0.0.1:7".parse().unwrap());
        outlook.note_admission();
        for member in [misfit, mended] {
            outlook.note_fit(member, at, Err(Refusal::Terms("grace".into())));
        }
        outlook.note_fit(mended, at, Ok(()));
        outlook.note_peers([mended].into_iter());
        assert!(matches!(outlook.verdict(), Verdict::Clear));

        outlook.note_peers([mended, misfit].into_iter());
        assert!(matches!(outlook.verdict(), Verdict::FailsAt(_)));
        assert!(
            matches!(outlook.end(me), Some(Error::Refused { reason, .. }) if reason == "grace")
        );
    }
}
