//! Two ends of a link, over a wire that a test can cut in either direction.

use std::{net::SocketAddr, time::Duration};

use rootcast_base::{Contact, Incarnation, NodeId, Time};

use super::*;

const SETTINGS: LinkSettings = LinkSettings {
    min_resend_timeout: Duration::from_millis(50),
    max_resend_timeout: Duration::from_millis(100),
    max_tries: 5,
    fatal_lost_messages: 4,
    heartbeat: Duration::from_millis(700),
    idle_timeout: Duration::from_secs(30),
};

fn contact(end: usize) -> Contact {
    Contact { id: NodeId::new(end as u128), addr: Some(SocketAddr::from(([127, 0, 0, 1], 1))) }
}

#[derive(Default)]
struct Observed {
    messages: Vec<u32>,
    changes: Vec<PeerChange>,
    breaks: Vec<(BreakCause, Vec<u32>)>,
    segments_sent: u32,
    suspicions: u32,
}

struct LinkPair {
    now: Time,
    ends: [Links<u32>; 2],
    seen: [Observed; 2],
    /// Whether what each end sends is lost.
    drops_output: [bool; 2],
    /// Which of the two keeps its link when it is idle.
    keeps: [bool; 2],
    /// How many packets each end's transport has seen.
    packets: [u64; 2],
    queue_delay: Duration,
    /// Whether the transports acknowledge each packet that arrives, and how many have.
    has_transport_acks: bool,
    arrived: u32,
}

impl LinkPair {
    fn unconnected() -> Self {
        let ends = [0, 1].map(|end| Links::new(contact(end), Incarnation(7), SETTINGS));
        let (drops_output, keeps, packets, queue_delay, has_transport_acks, arrived) =
            Default::default();
        Self {
            now: Time::ZERO,
            ends,
            seen: Default::default(),
            drops_output,
            keeps,
            packets,
            queue_delay,
            has_transport_acks,
            arrived,
        }
    }

    /// Two ends that have exchanged message 0.
    fn new() -> Self {
        let mut pair = Self::unconnected();
        pair.send(0, 0);
        pair.run(20);
        pair
    }

    fn send(&mut self, from: usize, message: u32) {
        self.ends[from].send(self.now, contact(1 - from), message);
    }

    fn run(&mut self, milliseconds: u32) {
        for _ in 0..milliseconds {
            self.now = self.now + Duration::from_millis(1);
            for end in [0, 1] {
                self.step(end);
            }
        }
    }

    /// The first end gets a packet every 10 ms, but no frame.
    fn run_congested(&mut self, milliseconds: u32) {
        self.drops_output = [true; 2];
        for _ in 0..milliseconds / 10 {
            self.packets[0] += 1;
            self.run(10);
        }
    }

    /// A pair whose first end watches the other, and has been getting payload from it every 5 ms.
    fn in_steady_flow() -> Self {
        let mut pair = Self::new();
        pair.ends[0].watch(pair.now, contact(1));
        for _ in 0..200 {
            let (.., session) = pair.ends[1].stamp_payload(pair.now, contact(0).id).unwrap();
            assert!(pair.ends[0].admit_payload(pair.now, contact(1).id, session));
            pair.run(5);
        }
        pair
    }

    fn step(&mut self, end: usize) {
        self.ends[end].handle_timeout(
            self.now,
            |_| self.keeps[end],
            |_| PathReport { packets: self.packets[end], queue_delay: self.queue_delay },
        );
        while let Some(OutgoingPacket { packet, .. }) = self.ends[end].poll_packet(self.now) {
            self.seen[end].segments_sent += u32::from(packet.segment.is_some());
            if !self.drops_output[end] {
                let Contact { id, addr } = contact(end);
                self.arrived += 1;
                self.packets[end] +=
                    u64::from(self.has_transport_acks && !self.drops_output[1 - end]);
                // With no transport, every packet arrives twice.
                if !self.has_transport_acks {
                    self.ends[1 - end].handle_packet(
                        self.now,
                        id,
                        addr.unwrap(),
                        None,
                        packet.clone(),
                    );
                }
                self.ends[1 - end].handle_packet(self.now, id, addr.unwrap(), None, packet);
            }
        }
        self.ends[end].check_invariants().unwrap();
        while let Some(event) = self.ends[end].poll_event() {
            let seen = &mut self.seen[end];
            match event {
                LinkEvent::Message(_, message) => seen.messages.push(message),
                LinkEvent::Changed(_, change) => seen.changes.push(change),
                LinkEvent::Broken(broken) => seen.breaks.push((broken.cause, broken.cancelled)),
                LinkEvent::Suspected(_, true) => seen.suspicions += 1,
                _ => {}
            }
        }
    }

    fn state(&self) -> Option<PeerState> {
        self.ends[0].peer(contact(1).id).map(|peer| peer.state)
    }
}

#[test]
fn messages_come_once_and_in_order_through_loss() {
    let mut pair = LinkPair::new();
    for message in 1..500 {
        pair.drops_output = [message % 3 == 0, message % 7 == 0];
        pair.send(0, message);
        pair.run(3);
    }
    pair.drops_output = [false; 2];
    pair.run(1000);
    assert_eq!(pair.seen[1].messages, Vec::from_iter(0..500));
    assert_eq!(pair.seen[0].changes, [PeerChange::Joined]);
}

#[test]
fn a_frame_is_tried_max_tries_times_and_then_cancelled() {
    let mut pair = LinkPair::new();
    (pair.drops_output[0], pair.seen[0].segments_sent) = (true, 0);
    pair.send(0, 1);
    pair.run(501);
    assert_eq!(pair.seen[0].segments_sent, SETTINGS.max_tries);
    assert_eq!(pair.seen[0].breaks, [(BreakCause::Doomed, vec![1])]);
    assert_eq!(pair.state(), Some(PeerState::Doomed));
}

#[test]
fn a_peer_is_killed_after_the_fatal_number_of_losses_and_pardoned_when_it_is_back() {
    let mut pair = LinkPair::new();
    pair.drops_output[0] = true;
    pair.send(0, 1);
    pair.run(2000);
    assert_eq!(pair.state(), Some(PeerState::Doomed));
    pair.run(1);
    assert_eq!(pair.state(), Some(PeerState::Killed));
    pair.drops_output[0] = false;
    pair.ends[0].probe_killed(pair.now, contact(1));
    pair.run(5);
    use PeerChange::*;
    assert_eq!(pair.seen[0].changes, [Joined, Doomed, Killed, Pardoned]);
}

#[test]
fn a_loss_after_a_late_pardon_is_repaired_as_soon_as_the_path_proves_short() {
    let mut pair = LinkPair::unconnected();
    pair.drops_output[0] = true;
    pair.send(0, 0);
    pair.run(900);
    pair.drops_output[0] = false;
    pair.run(200);
    assert_eq!(pair.state(), Some(PeerState::Alive));
    for message in [1, 2] {
        pair.drops_output[0] = message == 1;
        pair.send(0, message);
        pair.run(1);
    }
    pair.run(SETTINGS.max_resend_timeout.as_millis() as u32);
    assert_eq!(pair.seen[1].messages, [1, 2]);
    pair.send(0, 3);
    pair.run(20);
    assert!(pair.ends[0].round_trip(contact(1).id).unwrap() < Duration::from_millis(5));
}

#[test]
fn the_other_end_learns_of_a_doom() {
    let mut pair = LinkPair::new();
    pair.drops_output[0] = true;
    pair.send(0, 1);
    pair.run(510);
    pair.drops_output[0] = false;
    pair.run(500);
    pair.send(0, 2);
    pair.run(5);
    assert_eq!(pair.seen[1].breaks, [(BreakCause::Reset, vec![])]);
    assert_eq!(pair.seen[1].messages, [0, 2]);
    assert_eq!(pair.state(), Some(PeerState::Alive));
}

#[test]
fn a_peer_that_talks_but_does_not_hear_stays_doomed() {
    let mut pair = LinkPair::new();
    pair.drops_output[0] = true;
    pair.send(0, 1);
    for message in 0..15 {
        pair.send(1, message);
        pair.run(100);
    }
    assert_eq!(pair.seen[0].changes, [PeerChange::Joined, PeerChange::Doomed]);
}

#[test]
fn a_restart_dooms_the_old_incarnation_and_pardons_the_new() {
    let mut pair = LinkPair::new();
    pair.ends[1] = Links::new(contact(1), Incarnation(3), SETTINGS);
    pair.send(1, 9);
    pair.run(200);
    assert_eq!(pair.seen[0].breaks, [(BreakCause::Restarted, vec![])]);
    assert_eq!(pair.seen[0].changes[1..], [PeerChange::Doomed, PeerChange::Pardoned]);
    assert_eq!(pair.seen[0].messages, [9]);
}

#[test]
fn only_a_watched_link_has_heartbeats_and_one_exchange_serves_both_ends() {
    let mut pair = LinkPair::new();
    pair.run(5000);
    assert_eq!(pair.seen[0].segments_sent, 1);
    for end in [0, 1] {
        pair.ends[end].watch(pair.now, contact(1 - end));
    }
    pair.run(10);
    pair.seen = Default::default();
    pair.run(6400);
    assert_eq!([pair.seen[0].segments_sent, pair.seen[1].segments_sent], [10, 0]);
}

#[test]
fn a_pause_of_our_own_costs_the_peer_one_try() {
    let mut pair = LinkPair::new();
    pair.drops_output[0] = true;
    pair.send(0, 1);
    pair.run(1);
    pair.now = pair.now + Duration::from_secs(20);
    pair.drops_output[0] = false;
    pair.run(5);
    assert_eq!(pair.seen[0].changes, [PeerChange::Joined]);
    assert_eq!(pair.seen[1].messages, [0, 1]);
}

#[test]
fn an_idle_link_works_at_once_whichever_end_has_dropped_it() {
    for keeps in [[false, false], [true, false], [false, true], [true, true]] {
        let mut pair = LinkPair::new();
        pair.keeps = keeps;
        pair.run(31_000);
        pair.send(0, 1);
        pair.run(2);
        assert_eq!(pair.seen[1].messages, [0, 1], "{keeps:?}");
        assert!(pair.seen.iter().all(|seen| seen.breaks.is_empty()), "{keeps:?}");
    }
}

#[test]
fn a_resend_is_not_called_needless_when_the_peer_has_discarded_the_original() {
    let mut pair = LinkPair::new();
    pair.keeps = [true; 2];
    pair.now = pair.now + SETTINGS.idle_timeout;
    pair.step(1);
    pair.send(0, 1);
    pair.run(10);
    assert_eq!(pair.seen[1].messages, [0]);
    pair.now = pair.now + SETTINGS.max_resend_timeout;
    pair.ends[0].handle_timeout(pair.now, |_| true, |_| PathReport::default());
    let resend = pair.ends[0].poll_packet(pair.now).unwrap();
    assert_eq!((resend.packet.segment.unwrap().messages, resend.copy_of), (vec![1], None));
}

#[test]
fn the_timeout_follows_the_round_trip_up_to_a_third_of_the_time_in_which_a_peer_is_killed() {
    let timeout = |round_trip| {
        let mut trip = round_trip::RoundTrip::new(Duration::from_millis(round_trip));
        (0..100).for_each(|_| trip.record(Duration::from_millis(round_trip)));
        trip.timeout(1, &SETTINGS).as_millis()
    };
    assert_eq!([1, 60, 400, 9000].map(timeout), [50, 70, 410, 666]);
}

#[test]
fn a_peer_whose_packets_arrive_is_neither_suspected_nor_doomed_while_its_answers_are_queued() {
    let mut pair = LinkPair::in_steady_flow();
    pair.send(0, 1);
    pair.run_congested(600);
    pair.drops_output = [false; 2];
    pair.run(500);
    assert_eq!(pair.seen[1].messages, [0, 1]);
    assert_eq!((pair.seen[0].suspicions, &pair.seen[0].breaks), (0, &vec![]));
}

#[test]
fn packets_that_arrived_before_the_silence_delay_neither_suspicion_nor_doom() {
    let mut pair = LinkPair::in_steady_flow();
    pair.send(0, 1);
    pair.run_congested(200);
    pair.drops_output = [false; 2];
    pair.run(200);
    assert_eq!(pair.seen[1].messages, [0, 1]);

    (pair.drops_output, pair.packets[0]) = ([true; 2], 1000);
    pair.ends[0].stamp_payload(pair.now, contact(1).id);
    pair.send(0, 2);
    pair.run(SETTINGS.loss_time().as_millis() as u32 + 1);
    assert_eq!((pair.seen[0].suspicions, pair.state()), (1, Some(PeerState::Doomed)));
}

#[test]
fn a_peer_whose_packets_arrive_but_which_never_answers_is_doomed() {
    let mut pair = LinkPair::new();
    pair.send(0, 1);
    let limit = SETTINGS.longest_round_trip() + SETTINGS.loss_time();
    pair.run_congested(limit.as_millis() as u32);
    assert_eq!(pair.seen[0].breaks, [(BreakCause::Doomed, vec![1])]);
}

#[test]
fn a_peer_behind_a_queue_has_longer_to_answer_but_twice_as_long_at_most() {
    for (queue_delay, expected) in [(0, 500), (80, 800), (5000, 1000)] {
        let mut pair = LinkPair::new();
        (pair.drops_output, pair.queue_delay) = ([true; 2], Duration::from_millis(queue_delay));
        pair.send(0, 1);
        pair.run(expected - 100);
        assert_eq!(pair.state(), Some(PeerState::Alive));
        pair.run(101);
        assert_eq!(pair.state(), Some(PeerState::Doomed));
    }
}

/// An idle pair whose ends watch each other.
fn watching(has_transport_acks: bool) -> LinkPair {
    let mut pair = LinkPair::new();
    (pair.has_transport_acks, pair.packets) = (has_transport_acks, [has_transport_acks.into(); 2]);
    (0..2).for_each(|end| pair.ends[end].watch(pair.now, contact(1 - end)));
    pair
}

#[test]
fn where_the_transport_acknowledges_packets_an_idle_link_sends_about_half_as_many() {
    let [with, without] = [true, false].map(|has_transport_acks| {
        let mut pair = watching(has_transport_acks);
        pair.run(60_000);
        assert!(pair.seen.iter().all(|seen| seen.breaks.is_empty()));
        pair.arrived
    });
    assert!(with * 10 < without * 6, "{with} against {without}");
}

#[test]
fn keepalives_do_not_delay_a_doom() {
    for phase in (0..700).step_by(50) {
        let mut pair = watching(true);
        pair.run(2000 + phase);
        pair.drops_output = [true; 2];
        pair.run((SETTINGS.heartbeat + SETTINGS.loss_time()).as_millis() as u32);
        assert!(pair.seen.iter().all(|seen| seen.breaks.len() == 1), "at {phase} ms");
    }
}
