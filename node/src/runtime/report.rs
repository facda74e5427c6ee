//! A node's status report, in its wire format.
//!
//! A reader ignores counts and bytes beyond those that it knows, and takes counts that are lacking
//! for zero. So a later version may append to either.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use bytes::Bytes;
use rootcast_engine::{self as engine, Contact, Counters, PeerInfo, Time, TreePosition, bounded};
use serde::{Deserialize, Serialize};

use super::{state::NodeState, usage::UsageReport};
use crate::{
    Latency, NodeId, NodeStatus, Peer, Stats,
    net::NameKind,
    types::{latency::PackedLatency, stats::TrafficCounts},
};

/// Twice the default of `max_connections`.
const MAX_PEERS: usize = 8192;
/// How many of a report's peers have their names in it.
const MAX_NAMED_PEERS: usize = 2048;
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
    /// Each with the index of its tree among those asked about. Trees that it has no part in are left out.
    #[serde(deserialize_with = "bounded::list::<MAX_ITEMS, _, _>")]
    positions: Vec<(usize, TreePosition)>,
    name: String,
    usage: UsageReport,
}

/// What a report has of the node itself, beside its name and counters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ReportDetail {
    None,
    Peers,
    /// Its peers, and the latency of its receipts.
    Full,
}

/// A report as it has been read.
pub(crate) struct NodeReport {
    pub status: NodeStatus,
    pub positions: Vec<(usize, TreePosition)>,
    pub usage: UsageReport,
}

#[derive(Serialize, Deserialize)]
struct ReportedLink {
    peer: Contact,
    state: ReportedLinkState,
    is_neighbour: bool,
    round_trip_micros: Option<u32>,
    /// Empty unless the asker will wait for this peer, and so may have to name it as silent.
    name: String,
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

fn links(NodeState { engine, names, .. }: &NodeState) -> Vec<ReportedLink> {
    let link = |PeerInfo { contact: peer, state, round_trip }| {
        let state = match state {
            engine::PeerState::Alive => ReportedLinkState::Alive,
            engine::PeerState::Doomed | engine::PeerState::Killed => ReportedLinkState::Doomed,
        };
        let round_trip_micros = round_trip.and_then(|it: Duration| it.as_micros().try_into().ok());
        (
            peer.id,
            ReportedLink {
                peer,
                state,
                is_neighbour: false,
                round_trip_micros,
                name: String::new(),
            },
        )
    };
    let mut links = BTreeMap::from_iter(engine.peers().into_iter().take(MAX_PEERS).map(link));
    for peer in engine.neighbours().into_iter().take(MAX_PEERS) {
        let new = ReportedLink {
            peer,
            state: ReportedLinkState::New,
            is_neighbour: true,
            round_trip_micros: None,
            name: String::new(),
        };
        links.entry(peer.id).or_insert(new).is_neighbour = true;
    }
    for link in links.values_mut().filter(|link| link.is_recent()).take(MAX_NAMED_PEERS) {
        link.name = names.get(link.peer.id).as_deref().unwrap_or_default().into();
    }
    links.into_values().collect()
}

impl ReportedLink {
    /// Whether the peer is known to have been there recently.
    fn is_recent(&self) -> bool {
        self.is_neighbour || self.state == ReportedLinkState::Doomed
    }

    fn name(&self) -> Option<String> {
        Some(NameKind::Node.read(self.name.as_bytes())).filter(|name| !name.is_empty())
    }
}

impl StatusReport {
    pub(crate) fn new(
        state: &NodeState,
        (mut traffic, now): (TrafficCounts, Time),
        detail: ReportDetail,
        positions: Vec<(usize, TreePosition)>,
        usage: UsageReport,
    ) -> Self {
        Self {
            addr: state.advertised,
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_ms: (now - Time::ZERO).as_millis().try_into().unwrap_or(u64::MAX),
            counts: counts(&mut state.engine.counters(), &mut traffic).map(|count| *count).into(),
            latency: if detail == ReportDetail::Full {
                state.receipt_latency.pack()
            } else {
                PackedLatency::default()
            },
            links: if detail >= ReportDetail::Peers { links(state) } else { Vec::new() },
            positions,
            name: state.name.to_string(),
            usage,
        }
    }

    pub(crate) fn encode(&self) -> Bytes {
        postcard::to_allocvec(self).expect("a report encodes into a vector").into()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::take_from_bytes(bytes).ok().map(|(report, _)| report)
    }

    /// Each peer in the report, and whether that peer is known to have been there recently.
    pub(crate) fn listed_peers(&self) -> impl Iterator<Item = (Contact, bool)> {
        self.links.iter().map(|it| (it.peer, it.is_recent()))
    }

    /// `known_as` is the contact that other nodes gave for the report's author.
    pub(crate) fn read(self, known_as: Contact) -> NodeReport {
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
            Peer::new(
                PeerInfo { contact: link.peer, state, round_trip },
                link.name().map(Into::into),
            )
        };
        let is_wildcard = self.addr.is_some_and(|addr| addr.ip().is_unspecified());
        let version = self.version.chars().filter(char::is_ascii_graphic).take(MAX_VERSION_CHARS);
        let status = NodeStatus {
            id: NodeId(known_as.id),
            name: NameKind::Node.read(self.name.as_bytes()).into(),
            addr: known_as.addr.filter(|_| is_wildcard).or(self.addr),
            version: version.collect(),
            uptime: Duration::from_millis(self.uptime_ms),
            peers: self.links.into_iter().filter_map(peer).collect(),
            stats: Stats { counters, traffic, receipt_latency: Latency::unpack(&self.latency) },
        };
        NodeReport { status, positions: self.positions, usage: self.usage }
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
        recording.add_type::<StatusReport>().add_type::<crate::runtime::question::Question>();
        insta::assert_snapshot!(
            "reports",
            format!("{recording}The places of the counts: {own:?} {traffic:?}")
        );
    }

    #[test]
    fn a_report_with_a_list_past_its_limit_is_not_read() {
        // What comes before each list, its limit, the bytes of an item, and how many bytes follow.
        for (before, limit, item, after) in [
            (3, 256, 1, 10),
            (5, 8192, 2, 8),
            (6, 16_384, 21, 7),
            (7, 256, 6, 6),
            (9, 10_000, 10, 4),
            (10, 10_000, 19, 3),
            (11, 10_000, 21, 2),
            (12, 10_000, 2, 1),
        ] {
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
                name: "a\x1b[2J".into(),
                usage: UsageReport::default(),
            };
            let mut bytes = postcard::to_allocvec(&report).unwrap();
            assert!((0..bytes.len()).all(|end| StatusReport::decode(&bytes[..end]).is_none()));
            bytes.extend(b"more");
            let addr = Some("192.0.2.1:7420".parse().unwrap());
            let known_as = Contact { id: engine::NodeId::new(1), addr };
            let status = StatusReport::decode(&bytes).unwrap().read(known_as).status;
            assert_eq!((status.addr(), status.version(), status.name()), (addr, "9.0", "a[2J"));
            assert_eq!(status.stats().published(), 7);
        }
    }
}
