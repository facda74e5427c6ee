//! Calling on the join addresses. The engine hears of one only once it has admitted this node and,
//! where that is in doubt, has reached it at the address that it gives.

use std::net::SocketAddr;

use rootcast_engine::{Contact, NodeId, PeerState};

use super::{Network, News};
use crate::net::{
    Admission, Receiver, Seeds,
    admission::{Admitted, Answer},
    dial_back,
    endpoint::HandshakeError,
    refusal::Refusal,
};

pub(super) enum Knocked {
    Itself,
    /// With the address that this node is to be known by, if that was still to be settled.
    Peer(Admitted, Option<SocketAddr>),
}

impl<R: Receiver> Network<R> {
    /// Resolves the join addresses anew, and tells the receiver who answers at each.
    pub(crate) fn knock(&mut self) {
        for seed in 0..self.seeds.len() {
            if self.resolving.insert(seed) {
                let (seeds, admission) = (self.seeds.clone(), self.admission.clone());
                self.report(async move {
                    News::Resolved { seed, found: seeds.resolve(seed, &admission.endpoint).await }
                });
            }
        }
    }

    pub(super) fn knock_at(&mut self, seed: usize, addr: SocketAddr) {
        let outlook = self.seeds.outlook();
        if outlook.is_seeking() {
            // A connection that the other side dialled will not do: it says nothing of our address.
            if outlook.has_refused(addr) {
                return;
            }
        } else if let Some(id) = self.known_at(addr) {
            return self.seed_answered(seed, id, addr);
        }
        if self.knocking.insert(addr) {
            let (seeds, admission) = (self.seeds.clone(), self.admission.clone());
            self.report(async move {
                News::Knocked { seed, addr, outcome: call(&admission, &seeds, addr).await }
            });
        }
    }

    fn known_at(&self, addr: SocketAddr) -> Option<NodeId> {
        // A connection to a peer that has fallen silent says nothing of who is at its address now.
        let receiver = &self.admission.receiver;
        let answers = |id| matches!(receiver.peer_state(id), None | Some(PeerState::Alive));
        let mut routes = self.routes.iter();
        let known = routes.find(|(id, route)| route.address() == Some(addr) && answers(**id));
        known.map(|(id, _)| *id)
    }

    pub(super) fn knocked(
        &mut self,
        seed: usize,
        addr: SocketAddr,
        outcome: Result<Knocked, HandshakeError>,
    ) {
        self.knocking.remove(&addr);
        match outcome {
            Ok(Knocked::Itself) => self.seed_answered(seed, self.admission.endpoint.id(), addr),
            Ok(Knocked::Peer(admitted, own)) => {
                if let Some(own) = own.filter(|_| self.seeds.outlook().is_seeking()) {
                    self.admission.receiver.settle_address(own);
                }
                self.seeds.outlook().note_admission();
                let id = admitted.peer.id;
                self.adopt(admitted);
                self.seed_answered(seed, id, addr);
            }
            Err(error) => {
                self.seeds.record(seed, &error);
                if !self.seeds.outlook().note_failure(self.seeds.name(seed), addr, &error) {
                    self.failed(addr, error);
                }
            }
        }
    }

    /// A member has admitted this guest, but will not be its host.
    pub(crate) fn turned_away(&mut self, host: Contact) {
        let Some(addr) = host.addr else { return };
        let refusal = Refusal::Full("it has as many guests as its `max_guests`".into());
        self.seeds.record_at(addr, &refusal);
        self.refusals.received(addr, &refusal);
    }

    fn seed_answered(&self, seed: usize, id: NodeId, addr: SocketAddr) {
        let who = if id == self.admission.endpoint.id() { "this node itself" } else { "answered" };
        self.seeds.record_answer(seed, addr, who);
        self.admission.receiver.seed_answered(Contact { id, addr: Some(addr) });
    }
}

async fn call<R: Receiver>(
    admission: &Admission<R>,
    seeds: &Seeds,
    addr: SocketAddr,
) -> Result<Knocked, HandshakeError> {
    let Answer::Peer { admitted, seen_at } = admission.dial(addr, None).await? else {
        return Ok(Knocked::Itself);
    };
    let endpoint = &admission.endpoint;
    if !endpoint.listens() || !seeds.outlook().is_seeking() {
        return Ok(Knocked::Peer(admitted, None));
    }
    let listen = endpoint.local_addr();
    let is_wildcard = seeds.advertised().is_none() && listen.ip().is_unspecified();
    let own = match is_wildcard {
        true => SocketAddr::new(seen_at.ip(), listen.port()),
        false => seeds.advertised().unwrap_or(listen),
    };
    // The welcome has come to `seen_at`, so that address needs no other proof.
    if seeds.advertised().is_some() || own != seen_at {
        seeds.outlook().note_dial_back(addr);
        dial_back::request(endpoint, &admitted.quic, own).await?;
    }
    // Loopback would mean another host to other peers. They put in the IP that they see.
    let own = if is_wildcard && own.ip().is_loopback() { listen } else { own };
    Ok(Knocked::Peer(admitted, Some(own)))
}
