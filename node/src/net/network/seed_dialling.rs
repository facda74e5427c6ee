//! Dialling the seeds, which are the join addresses. The engine is told of one only once it has
//! admitted this node and, if the node's own address is unproved, has dialled it back there.

use std::{net::SocketAddr, time::Duration};

use rootcast_engine::{Contact, NodeId, PeerState, admission::AdmissionRefusal};

use super::{NetworkEvent, QuicNetwork};
use crate::net::{
    Admission, FrameHandler, Seeds,
    admission::{Admitted, DialResult},
    dial_back::{self, DialBack},
    endpoint::DialEffort,
    refusal::{HandshakeError, describe_for_refused},
};

/// For how long a silent seed gets full dials. A founder that restarts learns of its cluster from
/// them, and holds its receipts back for only a second.
const SEED_PATIENCE: Duration = Duration::from_secs(20);

pub(super) enum SeedDialResult {
    Itself,
    /// With the address that this node is to be known by, if that was still to be settled.
    Peer(Admitted, Option<SocketAddr>),
}

impl<R: FrameHandler> QuicNetwork<R> {
    /// Resolves the join addresses anew, and tells the handler who answers at each.
    pub(crate) fn dial_seeds(&mut self) {
        for seed in 0..self.seeds.len() {
            if self.resolving.insert(seed) {
                let (seeds, admission) = (self.seeds.clone(), self.admission.clone());
                self.spawn_reporting(async move {
                    let found = seeds.resolve(seed, &admission.endpoint).await;
                    NetworkEvent::Resolved { seed, found }
                });
            }
        }
    }

    pub(super) fn dial_seed(&mut self, seed: usize, addr: SocketAddr) {
        if !self.seeds.join_status().may_dial(addr) {
            return;
        }
        // Admission needs a dial of this node's own: a connection that the other side dialled does
        // not tell this node its address.
        let awaits_admission = self.seeds.join_status().awaits_admission();
        if !awaits_admission && let Some(id) = self.known_at(addr) {
            return self.seed_answered(seed, id, addr);
        }
        if self.dialling_seeds.insert(addr) {
            let (seeds, admission) = (self.seeds.clone(), self.admission.clone());
            let effort = match awaits_admission {
                true => DialEffort::Full,
                false => self.redials.effort_for_seed(addr, SEED_PATIENCE),
            };
            self.spawn_reporting(async move {
                let outcome = connect_to_seed(&admission, &seeds, addr, effort).await;
                NetworkEvent::SeedDialled { seed, addr, outcome }
            });
        }
    }

    fn known_at(&self, addr: SocketAddr) -> Option<NodeId> {
        // A connection to a peer that has fallen silent says nothing of who is at its address now.
        let handler = &self.admission.handler;
        let answers = |id| matches!(handler.peer_state(id), None | Some(PeerState::Alive));
        let mut peers = self.peers.iter();
        let known =
            peers.find(|(id, connections)| connections.address() == Some(addr) && answers(**id));
        known.map(|(id, _)| *id)
    }

    pub(super) fn handle_seed_dial(
        &mut self,
        seed: usize,
        addr: SocketAddr,
        outcome: Result<SeedDialResult, HandshakeError>,
    ) {
        self.dialling_seeds.remove(&addr);
        match outcome {
            Ok(SeedDialResult::Itself) => {
                self.seed_answered(seed, self.admission.endpoint.id(), addr)
            }
            Ok(SeedDialResult::Peer(admitted, own)) => {
                if let Some(own) = own.filter(|_| self.seeds.join_status().awaits_admission()) {
                    self.admission.handler.set_own_address(own);
                    if !own.ip().is_loopback() && !own.ip().is_unspecified() {
                        let endpoint = self.admission.endpoint.clone();
                        self.tasks.spawn(dial_back::warn_if_hidden(
                            endpoint,
                            admitted.quic.clone(),
                            own,
                        ));
                    }
                }
                self.seeds.update_join(|status, _| status.handle_admission());
                let id = admitted.peer.id;
                self.start_connection(admitted);
                self.seed_answered(seed, id, addr);
            }
            Err(error) => {
                if matches!(error, HandshakeError::Silent) {
                    self.redials.note_silence((addr, None));
                }
                self.seeds.record(seed, &error);
                let (name, failure) = (self.seeds.name(seed), error.join_failure());
                if !self
                    .seeds
                    .update_join(|it, now| it.handle_failed_dial(now, name, addr, failure))
                {
                    self.failed(addr, error);
                }
            }
        }
    }

    /// A member has admitted this guest, but will not be its host.
    pub(crate) fn handle_guest_rejected(&mut self, host: Contact) {
        let Some(addr) = host.addr else { return };
        let refusal = AdmissionRefusal::Full("it has as many guests as its `max_guests`".into());
        self.seeds.record_at(addr, &describe_for_refused(&refusal));
        self.refusals.received(addr, &refusal);
    }

    fn seed_answered(&self, seed: usize, id: NodeId, addr: SocketAddr) {
        let who = if id == self.admission.endpoint.id() { "this node itself" } else { "answered" };
        self.seeds.record_answer(seed, addr, who);
        self.admission.handler.seed_answered(Contact { id, addr: Some(addr) });
    }
}

async fn connect_to_seed<R: FrameHandler>(
    admission: &Admission<R>,
    seeds: &Seeds,
    addr: SocketAddr,
    effort: DialEffort,
) -> Result<SeedDialResult, HandshakeError> {
    let DialResult::Peer { admitted, seen_at } = admission.dial(addr, None, effort).await? else {
        return Ok(SeedDialResult::Itself);
    };
    let endpoint = &admission.endpoint;
    if !endpoint.listens() || !seeds.join_status().awaits_admission() {
        return Ok(SeedDialResult::Peer(admitted, None));
    }
    let listen = endpoint.local_addr();
    let is_wildcard = seeds.advertised().is_none() && listen.ip().is_unspecified();
    let own = match is_wildcard {
        true => SocketAddr::new(seen_at.ip(), listen.port()),
        false => seeds.advertised().unwrap_or(listen),
    };
    // The welcome has come to `seen_at`, so that address needs no other proof.
    if seeds.advertised().is_some() || own != seen_at {
        seeds.update_join(|status, _| status.handle_dial_back(addr));
        dial_back::request(endpoint, &admitted.quic, DialBack { address: own, as_stranger: false })
            .await?;
    }
    // Loopback would mean another host to other peers. They put in the IP that they see.
    let own = if is_wildcard && own.ip().is_loopback() { listen } else { own };
    Ok(SeedDialResult::Peer(admitted, Some(own)))
}
