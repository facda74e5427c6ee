//! Admission: one exchange right after TLS, before a frame is read or a large window granted.
//!
//! The dialler sends a [`Hello`], and the acceptor answers with a [`Welcome`] or closes the
//! connection with an [`AdmissionRefusal`]. The secret is checked before all else, so no other
//! refusal tells an unauthenticated peer anything. The cluster's name is next, so a node of another
//! cluster has no effect.

use std::{net::SocketAddr, sync::Arc};

use quinn::{Connection, Incoming, Side};
use rootcast_engine::{
    HandshakeSettings, Incarnation, NodeId, Settings,
    admission::{AdmissionRefusal, ClusterName},
};
use rootcast_store_client::Lane;
use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::timeout};

use super::{
    Endpoint, FrameHandler, Seeds,
    address::remote,
    admitted_peers::{AdmittedPeers, ConnectionPermit, MAX_KEY_CONFLICT_WAIT, PeerIncarnation},
    encrypted_name::EncryptedName,
    endpoint::{self, DialEffort},
    exchange,
    names::NameKind,
    proof::{ChannelBinding, Proofs},
    refusal::{HandshakeError, refuse},
    version,
};
use crate::Secret;

/// What a peer must have in common with this node, and the name that it is told.
#[derive(Default)]
pub(crate) struct Credentials {
    pub(crate) secrets: watch::Sender<Vec<Secret>>,
    pub(crate) cluster: ClusterName,
    pub(crate) name: String,
}

/// The part of a [`Hello`] or a [`Welcome`] that describes its sender.
#[derive(Clone, Serialize, Deserialize)]
struct PeerDescription {
    incarnation: Incarnation,
    is_guest: bool,
    settings: HandshakeSettings,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum ConnectionPurpose {
    Frames,
    /// Only to see who answers. Neither side takes the connection into use.
    DialBack,
    /// Calls to stores. It is sent only to a member that has been said to have a replica.
    Channel(ChannelLane),
}

/// A [`Lane`] as it travels.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum ChannelLane {
    Control,
    Log,
    Snapshot,
    Client,
}

impl From<Lane> for ChannelLane {
    fn from(lane: Lane) -> Self {
        match lane {
            Lane::Control => Self::Control,
            Lane::Log => Self::Log,
            Lane::Snapshot => Self::Snapshot,
            Lane::Client => Self::Client,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    proofs: Proofs,
    description: PeerDescription,
    purpose: ConnectionPurpose,
    names: EncryptedNames,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Welcome {
    proofs: Proofs,
    description: PeerDescription,
    /// Where the dialler's packets come from.
    seen_at: SocketAddr,
    names: EncryptedNames,
}

#[derive(Serialize, Deserialize)]
struct EncryptedNames {
    cluster: EncryptedName,
    node: EncryptedName,
}

/// What a peer has proved and said of itself in its hello or welcome.
struct PeerClaims {
    description: PeerDescription,
    name: String,
    common_secrets: Vec<Secret>,
}

impl EncryptedNames {
    fn decrypt(&self, keys: &[blake3::Hash]) -> Result<(ClusterName, String), HandshakeError> {
        let cluster = self.cluster.decrypt(NameKind::Cluster, keys).map(ClusterName);
        let names = cluster.zip(self.node.decrypt(NameKind::Node, keys));
        names.ok_or(HandshakeError::Refusing(AdmissionRefusal::Malformed))
    }
}

/// A connection that may carry frames, and who is proved to be at its other end.
pub(super) struct Admitted {
    pub(super) peer: PeerIncarnation,
    pub(super) quic: Connection,
    pub(super) permit: ConnectionPermit,
    pub(super) name: String,
    pub(super) common_secrets: Vec<Secret>,
}

/// A connection that may carry calls to stores.
pub(super) struct AdmittedChannel {
    pub(super) peer: PeerIncarnation,
    pub(super) lane: ChannelLane,
    pub(super) quic: Connection,
    pub(super) common_secrets: Vec<Secret>,
}

/// What an incoming connection is for.
pub(super) enum AcceptResult {
    Frames(Admitted),
    Channel(AdmittedChannel),
    /// It has served its purpose: a dial back, or this node dialling its own seed address.
    Finished,
}

/// Who answered a dial.
pub(super) enum DialResult {
    Itself,
    Peer { admitted: Admitted, seen_at: SocketAddr },
}

pub(crate) struct Admission<R> {
    pub(super) endpoint: Endpoint,
    pub(super) handler: Arc<R>,
    pub(super) secrets: watch::Sender<Vec<Secret>>,
    seeds: Arc<Seeds>,
    cluster: ClusterName,
    name: String,
    description: PeerDescription,
    admitted_peers: Arc<AdmittedPeers>,
}

impl<R: FrameHandler> Admission<R> {
    pub(crate) fn new(
        endpoint: Endpoint,
        handler: Arc<R>,
        seeds: Arc<Seeds>,
        Credentials { secrets, cluster, name }: Credentials,
        incarnation: Incarnation,
        settings: &Settings,
    ) -> Self {
        let description = PeerDescription {
            incarnation,
            is_guest: !endpoint.listens(),
            settings: settings.for_handshake(),
        };
        Self {
            endpoint,
            handler,
            seeds,
            secrets,
            cluster,
            name,
            description,
            admitted_peers: AdmittedPeers::new(settings),
        }
    }

    /// Connects to `addr`, where `expected` must answer, or anyone if that is `None`.
    pub(super) async fn dial(
        &self,
        addr: SocketAddr,
        expected: Option<NodeId>,
        effort: DialEffort,
    ) -> Result<DialResult, HandshakeError> {
        let (id, quic) = self.endpoint.dial(addr, expected, effort).await?;
        self.run_exchange(&quic, async {
            let (claims, seen_at) = self.send_hello(&quic, ConnectionPurpose::Frames).await?;
            if id == self.endpoint.id() {
                return Ok(DialResult::Itself);
            }
            let admitted = self.admit(id, claims, &quic).await.map_err(HandshakeError::Refusing)?;
            Ok(DialResult::Peer { admitted, seen_at })
        })
        .await
    }

    pub(super) async fn dial_channel(
        &self,
        addr: SocketAddr,
        (id, lane): (NodeId, ChannelLane),
    ) -> Result<AdmittedChannel, HandshakeError> {
        let (_, quic) = self.endpoint.dial(addr, Some(id), DialEffort::Full).await?;
        self.run_exchange(&quic, async {
            let (claims, _) = self.send_hello(&quic, ConnectionPurpose::Channel(lane)).await?;
            self.admit_channel((id, lane), claims, &quic).map_err(HandshakeError::Refusing)
        })
        .await
    }

    /// Whether this incarnation of a peer answers at `addr`. Its other connections are left alone.
    pub(super) async fn is_reachable_at(&self, peer: PeerIncarnation, addr: SocketAddr) -> bool {
        let Ok((_, quic)) = self.endpoint.dial(addr, Some(peer.id), DialEffort::Full).await else {
            return false;
        };
        let welcome =
            self.run_exchange(&quic, self.send_hello(&quic, ConnectionPurpose::DialBack)).await;
        welcome.is_ok_and(|(claims, _)| claims.description.incarnation == peer.incarnation)
    }

    pub(super) async fn accept(&self, incoming: Incoming) -> Result<AcceptResult, HandshakeError> {
        let (id, quic) = self.endpoint.accept(incoming).await?;
        self.run_exchange(&quic, self.answer_hello(id, &quic)).await
    }

    /// Runs one side of the exchange within its time limit, and delivers this side's refusal.
    async fn run_exchange<T>(
        &self,
        quic: &Connection,
        exchange: impl Future<Output = Result<T, HandshakeError>>,
    ) -> Result<T, HandshakeError> {
        let limit = self.endpoint.dial_timeout() + MAX_KEY_CONFLICT_WAIT;
        let outcome = timeout(limit, exchange).await.unwrap_or(Err(HandshakeError::Silent));
        if let Err(HandshakeError::Refusing(refusal)) = &outcome {
            refuse(quic, refusal);
        }
        outcome
    }

    fn binding(&self, quic: &Connection) -> Result<ChannelBinding, HandshakeError> {
        ChannelBinding::new(self.secrets.borrow().clone(), quic).ok_or(HandshakeError::Anonymous)
    }

    fn encrypt_names(&self, keys: &[blake3::Hash]) -> EncryptedNames {
        EncryptedNames {
            cluster: EncryptedName::new(NameKind::Cluster, &self.cluster.0, keys),
            node: EncryptedName::new(NameKind::Node, &self.name, keys),
        }
    }

    /// Also returns where the acceptor has seen this node's packets come from.
    async fn send_hello(
        &self,
        quic: &Connection,
        purpose: ConnectionPurpose,
    ) -> Result<(PeerClaims, SocketAddr), HandshakeError> {
        version::agree(quic).await?;
        let binding = self.binding(quic)?;
        let hello = Hello {
            proofs: binding.prove(),
            description: self.description.clone(),
            purpose,
            names: self.encrypt_names(&binding.name_keys(Side::Client)),
        };
        let Welcome { proofs, description, seen_at, names } = exchange::ask(quic, &hello).await?;
        // An acceptor that cannot prove the secret cannot have checked ours.
        let common_secrets = binding.check(&proofs).map_err(|refusal| {
            refuse(quic, &refusal);
            HandshakeError::Refused(AdmissionRefusal::WrongSecret)
        })?;
        let (theirs, name) = names.decrypt(&binding.name_keys(Side::Server))?;
        // An acceptor that does not check names welcomes anyone, so the dialler refuses in its place.
        if theirs != self.cluster {
            let ours = self.cluster.clone();
            let (refuser, refused) = (ours.clone(), theirs.clone());
            refuse(quic, &AdmissionRefusal::OtherCluster { refuser, refused });
            let refusal = AdmissionRefusal::OtherCluster { refuser: theirs, refused: ours };
            return Err(HandshakeError::Refused(refusal));
        }
        Ok((PeerClaims { description, name, common_secrets }, seen_at))
    }

    async fn answer_hello(
        &self,
        id: NodeId,
        quic: &Connection,
    ) -> Result<AcceptResult, HandshakeError> {
        version::agree(quic).await?;
        let binding = self.binding(quic)?;
        let (mut send, mut receive) = quic.accept_bi().await?;
        let Hello { proofs, description, purpose, names } =
            exchange::read(quic, &mut receive).await?;
        let common_secrets = binding.check(&proofs).map_err(HandshakeError::Refusing)?;
        let (theirs, name) = names.decrypt(&binding.name_keys(Side::Client))?;
        if theirs != self.cluster {
            let refusal =
                AdmissionRefusal::OtherCluster { refuser: self.cluster.clone(), refused: theirs };
            return Err(HandshakeError::Refusing(refusal));
        }

        let is_itself =
            (id, description.incarnation) == (self.endpoint.id(), self.description.incarnation);
        let claims = PeerClaims { description, name, common_secrets };
        let accepted = match purpose {
            ConnectionPurpose::Frames if !is_itself => {
                self.admit(id, claims, quic).await.map(AcceptResult::Frames)
            }
            ConnectionPurpose::Channel(lane) => {
                self.admit_channel((id, lane), claims, quic).map(AcceptResult::Channel)
            }
            ConnectionPurpose::Frames | ConnectionPurpose::DialBack => Ok(AcceptResult::Finished),
        };
        let accepted = accepted.map_err(HandshakeError::Refusing)?;
        let (proofs, description, seen_at) =
            (binding.prove(), self.description.clone(), remote(quic));
        let names = self.encrypt_names(&binding.name_keys(Side::Server));
        exchange::write(quic, &mut send, &Welcome { proofs, description, seen_at, names }).await?;
        if let AcceptResult::Finished = accepted {
            // The connection closes when this returns, and must deliver the welcome first.
            send.stopped().await.ok();
        }
        Ok(accepted)
    }

    async fn admit(
        &self,
        id: NodeId,
        PeerClaims { description, name, common_secrets }: PeerClaims,
        quic: &Connection,
    ) -> Result<Admitted, AdmissionRefusal> {
        let peer = self.check(id, &description, quic)?;
        let permit = self.admitted_peers.acquire(peer, quic).await?;
        endpoint::raise_limits(quic);
        Ok(Admitted { peer, quic: quic.clone(), permit, name, common_secrets })
    }

    fn admit_channel(
        &self,
        (id, lane): (NodeId, ChannelLane),
        PeerClaims { description, common_secrets, .. }: PeerClaims,
        quic: &Connection,
    ) -> Result<AdmittedChannel, AdmissionRefusal> {
        let peer = self.check(id, &description, quic)?;
        Ok(AdmittedChannel { peer, lane, quic: quic.clone(), common_secrets })
    }

    /// The checks that either side applies to a peer that has proved the secret.
    fn check(
        &self,
        id: NodeId,
        description: &PeerDescription,
        quic: &Connection,
    ) -> Result<PeerIncarnation, AdmissionRefusal> {
        if id == self.endpoint.id() {
            return Err(AdmissionRefusal::KeyInUse);
        }
        if self.handler.is_barred(id) {
            return Err(AdmissionRefusal::Barred);
        }
        // Each side's `check` words the mismatch from its own point of view.
        let (ours, theirs) = (&self.description.settings, &description.settings);
        if !description.is_guest {
            let mismatch = ours.check(theirs).err();
            self.seeds.update_join(|status, _| status.handle_settings(id, remote(quic), mismatch));
        }
        theirs
            .check(ours)
            .map_err(|why| AdmissionRefusal::IncompatibleSettings(why.to_string()))?;
        let &PeerDescription { incarnation, is_guest, .. } = description;
        Ok(PeerIncarnation { id, incarnation, is_guest })
    }
}
