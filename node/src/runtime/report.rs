//! A node's status report, in its wire format.
//!
//! A reader ignores counts and bytes beyond those that it knows, and takes counts that are lacking
//! for zero. So a later version may append to either.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use rootcast_engine::{
    self as engine, Contact, Counters, InquiryRequest, PeerInfo, Time, TreePosition, bounded,
};
use serde::{Deserialize, Serialize};

use super::state::NodeState;
use crate::{
    Latency, NodeId, NodeStatus, Peer, Stats,
    types::{latency::PackedLatency, stats::TrafficCounts},
};

/// Twice the default of `max_connections`.
const MAX_PEERS: usize = 8192;
const MAX_VERSION_CHARS: usize = 64;
/// Far more counts than there are, and more trees than a topic has.
const MAX_ITEMS: usize = 256;

#[derive(Serialize, Deserialize)]
pub(crate) struct StatusReport {
    addr: Option<SocketAddr>,
    version: String,
    uptime_ms: u64,
    #[serde(deserialize_with = "bounded::list::<MAX_ITEMS, _, _>")]
    counts: Vec<u64>,
    latency: PackedLatency,
    #[serde(deserialize_with = "bounded::list::<{ 2 * MAX_PEERS }, _, _>")]
    links: Vec<ReportedLink>,
    /// Each with the index of its key in the inquiry. Trees that it has no part in are left out.
    #[serde(deserialize_with = "bounded::list::<MAX_ITEMS, _, _>")]
    positions: Vec<(usize, TreePosition)>,
}

#[derive(Serialize, Deserialize)]
struct ReportedLink {
    peer: Contact,
    state: ReportedLinkState,
    is_neighbour: bool,
    round_trip_micros: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum ReportedLinkState {
    /// A neighbour that has only just come, and is not yet among the node's peers.
    New,
    Alive,
    Doomed,
}

/// The counts in the order in which they are encoded.
fn counts<'a>(own: &'a mut Counters, traffic: &'a mut TrafficCounts) -> [&'a mut u64; 17] {
    [
        &mut own.published,
        &mut own.delivered,
        &mut own.duplicates,
        &mut own.resends,
        &mut own.replays,
        &mut own.gaps,
        &mut own.complete,
        &mut own.incomplete,
        &mut own.no_subscribers,
        &mut own.retained_bytes,
        &mut own.cached_bytes,
        &mut traffic.frames_sent,
        &mut traffic.bytes_sent,
        &mut traffic.frames_received,
        &mut traffic.bytes_received,
        &mut traffic.connections,
        &mut own.moves,
    ]
}

/// Answers an inquiry with this node's report. The driver calls it.
pub(crate) fn answer_inquiry(
    state: &mut NodeState,
    mut traffic: TrafficCounts,
    now: Time,
    request: &InquiryRequest,
) {
    let positions = request.keys.iter().map(|key| state.engine.tree_position(*key)).enumerate();
    let report = StatusReport {
        addr: state.advertised,
        version: env!("CARGO_PKG_VERSION").into(),
        uptime_ms: (now - Time::ZERO).as_millis().try_into().unwrap_or(u64::MAX),
        counts: counts(&mut state.engine.counters(), &mut traffic).map(|count| *count).into(),
        latency: state.receipt_latency.pack(),
        links: links(&state.engine),
        positions: positions.filter(|(_, position)| *position != TreePosition::default()).collect(),
    };
    let bytes = postcard::to_allocvec(&report).expect("a report encodes into a vector");
    state.engine.answer(now, request, bytes.into());
}

fn links(engine: &engine::Engine) -> Vec<ReportedLink> {
    let link = |PeerInfo { contact: peer, state, round_trip }| {
        let state = match state {
            engine::PeerState::Alive => ReportedLinkState::Alive,
            engine::PeerState::Doomed | engine::PeerState::Killed => ReportedLinkState::Doomed,
        };
        let round_trip_micros = round_trip.and_then(|it: Duration| it.as_micros().try_into().ok());
        (peer.id, ReportedLink { peer, state, is_neighbour: false, round_trip_micros })
    };
    let mut links = BTreeMap::from_iter(engine.peers().into_iter().take(MAX_PEERS).map(link));
    for peer in engine.neighbours().into_iter().take(MAX_PEERS) {
        let new = ReportedLink {
            peer,
            state: ReportedLinkState::New,
            is_neighbour: true,
            round_trip_micros: None,
        };
        links.entry(peer.id).or_insert(new).is_neighbour = true;
    }
    links.into_values().collect()
}

impl StatusReport {
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::take_from_bytes(bytes).ok().map(|(report, _)| report)
    }

    /// Each peer in the report, and whether that peer is known to have been there recently.
    pub(crate) fn listed_peers(&self) -> impl Iterator<Item = (Contact, bool)> {
        self.links
            .iter()
            .map(|it| (it.peer, it.is_neighbour || it.state == ReportedLinkState::Doomed))
    }

    /// `known_as` is the contact that other nodes gave for the report's author.
    pub(crate) fn into_status(self, known_as: Contact) -> (NodeStatus, Vec<(usize, TreePosition)>) {
        let (mut counters, mut traffic) = Default::default();
        let known = counts(&mut counters, &mut traffic);
        known.into_iter().zip(self.counts).for_each(|(count, reported)| *count = reported);
        let peer = |link: ReportedLink| {
            let state = match link.state {
                ReportedLinkState::New => return None,
                ReportedLinkState::Alive => engine::PeerState::Alive,
                ReportedLinkState::Doomed => engine::PeerState::Doomed,
            };
            let round_trip = link.round_trip_micros.map(|it| Duration::from_micros(it.into()));
            Peer::new(PeerInfo { contact: link.peer, state, round_trip })
        };
        let is_wildcard = self.addr.is_some_and(|addr| addr.ip().is_unspecified());
        let version = self.version.chars().filter(char::is_ascii_graphic).take(MAX_VERSION_CHARS);
        let status = NodeStatus {
            id: NodeId(known_as.id),
            addr: known_as.addr.filter(|_| is_wildcard).or(self.addr),
            version: version.collect(),
            uptime: Duration::from_millis(self.uptime_ms),
            peers: self.links.into_iter().filter_map(peer).collect(),
            stats: Stats { counters, traffic, receipt_latency: Latency::unpack(&self.latency) },
        };
        (status, self.positions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_are_as_recorded() {
        let (mut own, mut traffic) = Default::default();
        counts(&mut own, &mut traffic)
            .into_iter()
            .zip(0..)
            .for_each(|(count, position)| *count = position);
        let mut recording = rootcast_recorder::Recording::default();
        recording.add_type::<StatusReport>();
        insta::assert_snapshot!(
            "reports",
            format!("{recording}The places of the counts: {own:?} {traffic:?}")
        );
    }

    #[test]
    fn a_report_with_a_list_past_its_limit_is_not_read() {
        // What comes before each list, its limit, the bytes of an item, and how many lists follow.
        for (before, limit, item, after) in
            [(3, 256, 1, 4), (5, 8192, 2, 2), (6, 16_384, 20, 1), (7, 256, 6, 0)]
        {
            let is_read = |count: usize| {
                let length = postcard::to_allocvec(&count).unwrap();
                StatusReport::decode(
                    &[vec![0; before], length, vec![0; count * item + after]].concat(),
                )
                .is_some()
            };
            assert!(is_read(limit) && !is_read(limit + 1), "the list after {before} bytes");
        }
    }

    #[test]
    fn a_report_of_another_version_is_read_as_far_as_it_is_known() {
        for counts in [vec![7], vec![7; 40]] {
            let report = StatusReport {
                addr: Some("0.0.0.0:7420".parse().unwrap()),
                version: "9.0\x1b\n".into(),
                uptime_ms: u64::MAX,
                counts,
                latency: PackedLatency::default(),
                links: Vec::new(),
                positions: Vec::new(),
            };
            let mut bytes = postcard::to_allocvec(&report).unwrap();
            assert!((0..bytes.len()).all(|end| StatusReport::decode(&bytes[..end]).is_none()));
            bytes.extend(b"more");
            let addr = Some("192.0.2.1:7420".parse().unwrap());
            let known_as = Contact { id: engine::NodeId::new(1), addr };
            let (status, _) = StatusReport::decode(&bytes).unwrap().into_status(known_as);
            assert_eq!((status.addr(), status.version()), (addr, "9.0"));
            assert_eq!(status.stats().published(), 7);
        }
    }
}
