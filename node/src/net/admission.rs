//! Who gets in: one exchange right after TLS, before a frame is read or a large window granted.
//!
//! The dialler sends a [`Hello`], and the acceptor answers with a [`Welcome`] or closes the
//! connection with a [`Refusal`]. The secret is checked before all else, so no other refusal
//! tells a stranger anything. The cluster's name is next, so a node of another cluster has no effect.

use std::{net::SocketAddr, sync::Arc};

use quinn::{Connection, Incoming, Side};
use rootcast_engine::{Incarnation, NodeId, Settings, Terms};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{
    Endpoint, Receiver, Seeds,
    address::remote,
    cluster_name::{ClusterName, EncryptedName},
    endpoint::{self, HandshakeError},
    exchange,
    proof::{Binding, Proofs},
    refusal::Refusal,
    roster::{MOST_RIVAL_WAIT, Roster, Run, Seat},
    version,
};
use crate::Secret;

/// What a peer must have in common with this node.
#[derive(Default)]
pub(crate) struct Credentials {
    pub(crate) secrets: Vec<Secret>,
    pub(crate) cluster: ClusterName,
}

/// What a node says of itself.
#[derive(Clone, Serialize, Deserialize)]
struct Card {
    incarnation: Incarnation,
    is_guest: bool,
    terms: Terms,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Purpose {
    Frames,
    /// Only to see who answers. Neither side takes the connection into use.
    DialBack,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    proofs: Proofs,
    card: Card,
    purpose: Purpose,
    #[serde(deserialize_with = "EncryptedName::or_absent")]
    cluster: EncryptedName,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Welcome {
    proofs: Proofs,
    card: Card,
    /// Where the dialler's packets come from.
    seen_at: SocketAddr,
    #[serde(deserialize_with = "EncryptedName::or_absent")]
    cluster: EncryptedName,
}

/// A connection that may carry frames, and who is proved to be at its other end.
pub(super) struct Admitted {
    pub(super) peer: Run,
    pub(super) quic: Connection,
    pub(super) seat: Seat,
}

/// Who answered a dial.
pub(super) enum Answer {
    Itself,
    Peer { admitted: Admitted, seen_at: SocketAddr },
}

pub(crate) struct Admission<R> {
    pub(super) endpoint: Endpoint,
    pub(super) receiver: Arc<R>,
    seeds: Arc<Seeds>,
    secrets: Vec<Secret>,
    cluster: ClusterName,
    card: Card,
    roster: Arc<Roster>,
}

impl<R: Receiver> Admission<R> {
    pub(crate) fn new(
        endpoint: Endpoint,
        receiver: Arc<R>,
        seeds: Arc<Seeds>,
        Credentials { secrets, cluster }: Credentials,
        incarnation: Incarnation,
        settings: &Settings,
    ) -> Self {
        let card = Card { incarnation, is_guest: !endpoint.listens(), terms: settings.terms() };
        Self { endpoint, receiver, seeds, secrets, cluster, card, roster: Roster::new(settings) }
    }

    /// Connects to `addr`, where `expected` must answer, or anyone if that is `None`.
    pub(super) async fn dial(
        &self,
        addr: SocketAddr,
        expected: Option<NodeId>,
    ) -> Result<Answer, HandshakeError> {
        let (id, quic) = self.endpoint.dial(addr, expected).await?;
        self.conclude(&quic, async {
            let Welcome { card, seen_at, .. } = self.greet(&quic, Purpose::Frames).await?;
            if id == self.endpoint.id() {
                return Ok(Answer::Itself);
            }
            let admitted = self.admit(id, &card, &quic).await.map_err(HandshakeError::Refusing)?;
            Ok(Answer::Peer { admitted, seen_at })
        })
        .await
    }

    /// Whether this very run of a peer answers at `addr`. Its other connections are left alone.
    pub(super) async fn finds(&self, peer: Run, addr: SocketAddr) -> bool {
        let Ok((_, quic)) = self.endpoint.dial(addr, Some(peer.id)).await else { return false };
        let welcome = self.conclude(&quic, self.greet(&quic, Purpose::DialBack)).await;
        welcome.is_ok_and(|welcome| welcome.card.incarnation == peer.incarnation)
    }

    /// `None` is a connection that has served its purpose: a dial back, or this node's own knock.
    pub(super) async fn accept(
        &self,
        incoming: Incoming,
    ) -> Result<Option<Admitted>, HandshakeError> {
        let (id, quic) = self.endpoint.accept(incoming).await?;
        self.conclude(&quic, self.answer(id, &quic)).await
    }

    /// Runs one side of the exchange within its time limit, and delivers this side's refusal.
    async fn conclude<T>(
        &self,
        quic: &Connection,
        exchange: impl Future<Output = Result<T, HandshakeError>>,
    ) -> Result<T, HandshakeError> {
        let limit = self.endpoint.dial_timeout() + MOST_RIVAL_WAIT;
        let outcome = timeout(limit, exchange).await.unwrap_or(Err(HandshakeError::Silent));
        if let Err(HandshakeError::Refusing(refusal)) = &outcome {
            refusal.close(quic);
        }
        outcome
    }

    async fn greet(&self, quic: &Connection, purpose: Purpose) -> Result<Welcome, HandshakeError> {
        version::agree(quic).await?;
        let binding = Binding::new(&self.secrets, quic).ok_or(HandshakeError::Anonymous)?;
        let cluster = self.cluster.encrypt(&binding.name_keys(Side::Client));
        let hello = Hello { proofs: binding.prove(), card: self.card.clone(), purpose, cluster };
        let welcome: Welcome = exchange::ask(quic, &hello).await?;
        // Whoever welcomes without the secret has only pretended to check it.
        binding.check(&welcome.proofs).map_err(|refusal| {
            refusal.close(quic);
            HandshakeError::Refused(Refusal::WrongSecret)
        })?;
        let theirs = welcome.cluster.decrypt(&binding.name_keys(Side::Server));
        let theirs = theirs.ok_or(HandshakeError::Refusing(Refusal::Garbled))?;
        // An acceptor that ignores names welcomes anyone. It counts as having refused, like the others.
        if theirs != self.cluster {
            let ours = self.cluster.clone();
            Refusal::OtherCluster { refuser: ours.clone(), refused: theirs.clone() }.close(quic);
            let refusal = Refusal::OtherCluster { refuser: theirs, refused: ours };
            return Err(HandshakeError::Refused(refusal));
        }
        Ok(welcome)
    }

    async fn answer(
        &self,
        id: NodeId,
        quic: &Connection,
    ) -> Result<Option<Admitted>, HandshakeError> {
        version::agree(quic).await?;
        let binding = Binding::new(&self.secrets, quic).ok_or(HandshakeError::Anonymous)?;
        let (mut send, mut receive) = quic.accept_bi().await?;
        let Hello { proofs, card, purpose, cluster } = exchange::read(quic, &mut receive).await?;
        binding.check(&proofs).map_err(HandshakeError::Refusing)?;
        let theirs = cluster.decrypt(&binding.name_keys(Side::Client));
        let theirs = theirs.ok_or(HandshakeError::Refusing(Refusal::Garbled))?;
        if theirs != self.cluster {
            let refusal = Refusal::OtherCluster { refuser: self.cluster.clone(), refused: theirs };
            return Err(HandshakeError::Refusing(refusal));
        }

        let is_itself = (id, card.incarnation) == (self.endpoint.id(), self.card.incarnation);
        let admitted = match purpose == Purpose::Frames && !is_itself {
            true => Some(self.admit(id, &card, quic).await.map_err(HandshakeError::Refusing)?),
            false => None,
        };
        let (proofs, card, seen_at) = (binding.prove(), self.card.clone(), remote(quic));
        let cluster = self.cluster.encrypt(&binding.name_keys(Side::Server));
        exchange::write(quic, &mut send, &Welcome { proofs, card, seen_at, cluster }).await?;
        if admitted.is_none() {
            // The connection closes when this returns, and must deliver the welcome first.
            send.stopped().await.ok();
        }
        Ok(admitted)
    }

    /// What either side asks of a peer that has proved the secret.
    async fn admit(&self, id: NodeId, card: &Card, quic: &Connection) -> Result<Admitted, Refusal> {
        if id == self.endpoint.id() {
            return Err(Refusal::KeyInUse);
        }
        if self.receiver.is_barred(id) {
            return Err(Refusal::Barred);
        }
        // Each side is told from its own point of view.
        let fit = |told: &Card, other: &Card| {
            told.terms.check(&other.terms).map_err(|why| Refusal::Terms(why.to_string()))
        };
        if !card.is_guest {
            self.seeds.outlook().note_fit(crate::NodeId(id), remote(quic), fit(&self.card, card));
        }
        fit(card, &self.card)?;
        let peer = Run { id, incarnation: card.incarnation, is_guest: card.is_guest };
        let seat = self.roster.seat(peer, quic).await?;
        endpoint::widen(quic);
        Ok(Admitted { peer, quic: quic.clone(), seat })
    }
}
