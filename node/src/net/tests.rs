//! The network on real sockets with no engine above it, whose resends would hide a lost frame.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use rootcast_engine::{
    Contact, FeedId, Incarnation, NodeId, PeerState, Settings, Time, TrafficClass, Transmit,
};
use tokio::time::{sleep, timeout};

use super::{endpoint::DialEffort, refusal::HandshakeError, *};

#[derive(Default)]
struct FrameLog(Mutex<Vec<(NodeId, Bytes)>>);

impl FrameHandler for FrameLog {
    type Error = Infallible;

    fn receive(
        &self,
        from: NodeId,
        _: SocketAddr,
        frames: impl Iterator<Item = Bytes>,
    ) -> Result<(), Infallible> {
        self.0.lock().unwrap().extend(frames.map(|frame| (from, frame)));
        Ok(())
    }

    fn feeds_moved(&self, _: BTreeSet<FeedId>) {}

    fn round_trip_measured(&self, _: NodeId, _: bool, _: Duration) {}

    fn set_own_address(&self, _: SocketAddr) {}

    fn seed_answered(&self, _: Contact) {}

    fn set_peer_name(&self, _: NodeId, _: &str) {}

    fn peer_state(&self, _: NodeId) -> Option<PeerState> {
        None
    }

    fn is_barred(&self, _: NodeId) -> bool {
        false
    }
}

struct TestNode {
    contact: Contact,
    endpoint: Endpoint,
    network: QuicNetwork<FrameLog>,
    log: Arc<FrameLog>,
    tasks: Tasks,
    sent: u32,
}

impl TestNode {
    fn new() -> Self {
        Self::bind(&NodeIdentity::generate().unwrap(), Some((Ipv4Addr::LOCALHOST, 0).into()))
    }

    fn bind(identity: &NodeIdentity, listen: Option<SocketAddr>) -> Self {
        let tasks = Tasks::on_current_runtime().unwrap();
        let settings = &Settings::lan();
        let endpoint = Endpoint::bind(listen, identity, settings, &tasks).unwrap();
        let addr = Some((Ipv4Addr::LOCALHOST, endpoint.local_addr().port()).into());
        let seeds = Arc::new(Seeds::new(vec![], false, None, settings));
        let log = Arc::<FrameLog>::default();
        let incarnation = Incarnation(u64::from_le_bytes(random().unwrap()));
        let admission = Admission::new(
            endpoint.clone(),
            log.clone(),
            seeds.clone(),
            Credentials::default(),
            incarnation,
            settings,
        );
        let network = QuicNetwork::new(admission, seeds, settings, &tasks);
        let contact = Contact { id: identity.id(), addr };
        Self { contact, endpoint, network, log, tasks, sent: 0 }
    }

    /// Sends a frame of `size` bytes that starts with the number of frames sent before it.
    fn send(&mut self, to: Contact, class: TrafficClass, size: usize) {
        let (head, body) = (self.sent.to_be_bytes().to_vec(), vec![0; size - 4].into());
        self.sent += 1;
        self.network.send(Time::ZERO, Transmit::new(to, class, head, body));
    }

    /// The numbers of the frames from `peer`, in the order of their arrival.
    fn received(&self, peer: &TestNode) -> Vec<u32> {
        let frames = self.log.0.lock().unwrap();
        let from_peer = frames.iter().filter(|(from, _)| *from == peer.contact.id);
        from_peer.map(|(_, frame)| u32::from_be_bytes(*frame.first_chunk().unwrap())).collect()
    }

    fn has_all_from(&self, peer: &TestNode) -> bool {
        let mut received = self.received(peer);
        received.sort();
        received.into_iter().eq(0..peer.sent)
    }

    fn connections(&self) -> u64 {
        self.network.traffic().counts().connections
    }
}

/// Drives both hosts until `done`, which may also send.
async fn run(
    a: &mut TestNode,
    b: &mut TestNode,
    mut done: impl FnMut(&mut TestNode, &mut TestNode) -> bool,
) {
    let driving = async {
        while !done(a, b) {
            tokio::select! {
                () = a.network.progress() => {}
                () = b.network.progress() => {}
                () = sleep(Duration::from_millis(1)) => {}
            }
        }
    };
    let has_held = timeout(Duration::from_secs(20), driving).await.is_ok();
    let (connections, received) =
        ([a.connections(), b.connections()], [a.received(b), b.received(a)]);
    assert!(
        has_held,
        "the condition never held, with {connections:?} connections and {received:?}"
    );
}

fn settled(a: &mut TestNode, b: &mut TestNode) -> bool {
    (a.connections(), b.connections()) == (1, 1) && a.has_all_from(b) && b.has_all_from(a)
}

#[tokio::test(flavor = "multi_thread")]
async fn peers_that_dial_each_other_at_once_keep_one_connection_and_every_frame() {
    for _ in 0..25 {
        let (mut a, mut b) = (TestNode::new(), TestNode::new());
        run(&mut a, &mut b, |a, b| {
            for class in [TrafficClass::Control, TrafficClass::Bulk] {
                a.send(b.contact, class, 5000);
                b.send(a.contact, class, 5000);
            }
            a.sent == 40
        })
        .await;
        run(&mut a, &mut b, settled).await;
    }
}

#[tokio::test]
async fn a_redial_from_either_side_replaces_a_busy_connection_and_loses_nothing() {
    let (mut a, mut b) = (TestNode::new(), TestNode::new());
    for _ in 0..4 {
        a.send(b.contact, TrafficClass::Bulk, 4);
        run(&mut a, &mut b, settled).await;

        a.network.dial(b.contact);
        run(&mut a, &mut b, |a, b| {
            a.send(b.contact, TrafficClass::Bulk, 50_000);
            b.send(a.contact, TrafficClass::Bulk, 50_000);
            a.connections() == 2
        })
        .await;
        run(&mut a, &mut b, settled).await;
        std::mem::swap(&mut a, &mut b);
    }
}

#[tokio::test]
async fn a_peer_that_restarts_under_its_key_replaces_its_dead_connection() {
    let mut identities = [(); 2].map(|()| NodeIdentity::generate().unwrap());
    for _ in 0..2 {
        let listen = Some((Ipv4Addr::LOCALHOST, 0).into());
        let [mut stays, mut old] = identities.each_ref().map(|key| TestNode::bind(key, listen));
        old.send(stays.contact, TrafficClass::Control, 4);
        run(&mut stays, &mut old, settled).await;
        old.tasks.cancel();

        let mut new = TestNode::bind(&identities[1], listen);
        new.send(stays.contact, TrafficClass::Control, 4);
        run(&mut stays, &mut new, |stays, new| stays.received(new).len() == 2).await;
        stays.send(Contact { addr: None, ..new.contact }, TrafficClass::Control, 4);
        run(&mut stays, &mut new, |stays, new| new.has_all_from(stays) && stays.connections() == 1)
            .await;
        identities.reverse();
    }
}

#[tokio::test]
async fn a_disconnect_delivers_what_was_queued_and_then_closes_both_ends() {
    let (mut a, mut b) = (TestNode::new(), TestNode::new());
    a.send(b.contact, TrafficClass::Bulk, 4);
    run(&mut a, &mut b, settled).await;

    (0..5).for_each(|_| a.send(b.contact, TrafficClass::Bulk, 1 << 20));
    a.network.disconnect(b.contact.id);
    run(&mut a, &mut b, |a, b| a.connections() + b.connections() == 0).await;
    assert_eq!(b.received(&a), [0, 1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn a_control_frame_overtakes_queued_bulk() {
    let (mut a, mut b) = (TestNode::new(), TestNode::new());
    (0..12).for_each(|_| a.send(b.contact, TrafficClass::Bulk, 1 << 20));
    run(&mut a, &mut b, |a, b| !b.received(a).is_empty()).await;
    a.send(b.contact, TrafficClass::Control, 4);
    run(&mut a, &mut b, settled).await;

    let position = b.received(&a).iter().position(|number| *number == 12).unwrap();
    assert!(position <= 4, "it came after {position} of 12 bulk frames");
}

#[tokio::test]
async fn a_dial_that_finds_another_id_fails_on_both_sides() {
    let (a, b) = (TestNode::new(), TestNode::new());
    let accept = async { b.endpoint.accept(b.endpoint.incoming().await.unwrap()).await };
    let dial = a.endpoint.dial(b.contact.addr.unwrap(), Some(NodeId::new(7)), DialEffort::Full);
    let (dialled, accepted) = tokio::join!(dial, accept);
    assert!(matches!(dialled, Err(HandshakeError::Failed(_))));
    assert!(accepted.is_err());
}

#[tokio::test]
async fn a_guest_accepts_no_connection() {
    let (member, guest) =
        (TestNode::new(), TestNode::bind(&NodeIdentity::generate().unwrap(), None));
    tokio::select! {
        dialled = member.endpoint.dial(guest.contact.addr.unwrap(), None, DialEffort::Full) => {
            assert!(dialled.is_err());
        }
        _ = guest.endpoint.incoming() => panic!("the guest was offered a connection"),
    }
}

#[tokio::test]
async fn a_frame_after_a_failed_dial_starts_a_fresh_one() {
    let silent = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (mut a, mut b) = (TestNode::new(), TestNode::new());
    a.send(Contact { addr: silent.local_addr().ok(), ..b.contact }, TrafficClass::Control, 4);
    timeout(Duration::from_secs(5), a.network.progress()).await.expect("the dial never gave up");

    a.send(b.contact, TrafficClass::Control, 4);
    run(&mut a, &mut b, |a, b| !b.received(a).is_empty()).await;
    assert_eq!(b.received(&a), [1]);
}

#[tokio::test]
async fn a_peer_that_restarts_on_its_port_resets_its_old_connection_whoever_dialled() {
    for has_dialled in [true, false] {
        let (key, mut stays) = (NodeIdentity::generate().unwrap(), TestNode::new());
        let mut old = TestNode::bind(&key, Some((Ipv4Addr::LOCALHOST, 0).into()));
        let (from, to) = if has_dialled { (&mut old, &mut stays) } else { (&mut stays, &mut old) };
        from.send(to.contact, TrafficClass::Control, 4);
        run(from, to, settled).await;
        to.send(from.contact, TrafficClass::Control, 4);
        run(from, to, settled).await;
        let (contact, tasks) = (old.contact, old.tasks.clone());
        tasks.cancel();
        drop(old);
        tasks.ended().await;

        // It dials nobody, and nobody redials it. The idle timeout is longer than this test's
        // timeout.
        let mut new = TestNode::bind(&key, contact.addr);
        stays.send(contact, TrafficClass::Control, 4);
        run(&mut stays, &mut new, |stays, _| stays.connections() == 0).await;
    }
}

#[tokio::test]
async fn a_dial_past_the_limit_is_not_made_until_others_have_ended() {
    for (busy, is_made) in [(255, true), (256, false)] {
        let (mut a, mut b) = (TestNode::new(), TestNode::new());
        let silent = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        for id in (0..busy).map(NodeId::new) {
            a.network.dial(Contact { id, addr: silent.local_addr().ok() });
        }
        run(&mut a, &mut b, |a, b| {
            a.send(b.contact, TrafficClass::Control, 4);
            !b.received(a).is_empty()
        })
        .await;
        assert_eq!(b.received(&a)[0] == 0, is_made);
    }
}
