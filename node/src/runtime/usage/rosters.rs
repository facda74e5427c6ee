//! A node that has stopped cannot say what it subscribed to. So each node sends a list of its
//! subscriptions, its *roster*, to the peers that would notice its failure, and they report it.
//!
//! Rosters are only for people. No promise rests on them, and they may be late or lost.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use rootcast_engine::{Contact, Engine, NodeId, Pattern, PeerChange, Time};

use super::{
    report::{ReportedRoster, SubscriptionSummary, first_rows},
    subscriptions::OwnSubscriptions,
};
use crate::runtime::{
    names::NodeNames,
    question::{MAX_ROWS, Question},
    queues::SubscriptionQueues,
};

/// The most that a roster takes. Later subscriptions are left out.
const MAX_ROSTER_BYTES: usize = 12 << 10;
/// What a subscription takes in it at most, beside its texts.
const ENTRY_BYTES: usize = 16;
/// How many bytes of rosters a node sends each peer in a second, at most.
const BYTES_PER_SECOND: f64 = 2048.0;
/// How often a sender looks for a change of its peers.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// A roster is sent again after this long, because a link that breaks may drop it unnoticed.
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// For how long a lost node's roster is kept, and how many such rosters are.
const LOST_FOR: Duration = Duration::from_secs(600);
const MAX_LOST: usize = 1024;
const EXPIRY_INTERVAL: Duration = Duration::from_secs(10);

/// Keeps the peers' copies of this node's roster up to date.
#[derive(Default)]
pub(crate) struct RosterSender {
    /// The encoded roster, unless it is empty, and the version of the subscriptions that it is of.
    roster: Option<Bytes>,
    version: u64,
    /// The peers that have been sent it.
    holders: Vec<Contact>,
    next_send: Time,
    next_check: Time,
    next_refresh: Time,
}

impl RosterSender {
    /// A peer that comes back may have restarted, or missed a change.
    pub(crate) fn handle_peer(&mut self, peer: NodeId, change: PeerChange) {
        if change == PeerChange::Pardoned && self.holders.iter().any(|it| it.id == peer) {
            self.next_refresh = Time::ZERO;
        }
    }

    /// When a change that had to wait may be sent.
    pub(crate) fn deadline(&self, queues: &SubscriptionQueues) -> Option<Time> {
        (self.version != queues.version()).then_some(self.next_send)
    }

    pub(crate) fn advance(&mut self, engine: &mut Engine, queues: &SubscriptionQueues, now: Time) {
        let has_changed = self.version != queues.version();
        if now < self.next_send || (now < self.next_check && !has_changed) {
            return;
        }
        (self.version, self.next_check) = (queues.version(), now + CHECK_INTERVAL);
        let mut is_stale = self.next_refresh <= now;
        if has_changed {
            let roster = encode(OwnSubscriptions { engine, queues, now });
            is_stale |= roster != self.roster;
            self.roster = roster;
        }
        if is_stale {
            self.next_refresh = now + REFRESH_INTERVAL;
        }
        let holders = if self.roster.is_some() { engine.monitors() } else { Vec::new() };
        let former = std::mem::replace(&mut self.holders, holders);
        let is_among = |peers: &[Contact], peer: &Contact| peers.iter().any(|it| it.id == peer.id);
        for peer in former.iter().filter(|it| !is_among(&self.holders, it)) {
            if engine.peer_state(peer.id).is_some() {
                engine.inquire(
                    now,
                    *peer,
                    peer.id,
                    0,
                    Question::Roster { subscriptions: Vec::new(), is_cut: false }.encode(),
                );
            }
        }
        let Some(roster) = &self.roster else { return };
        for peer in self.holders.iter().filter(|it| is_stale || !is_among(&former, it)) {
            engine.inquire(now, *peer, peer.id, 0, roster.clone());
        }
        if has_changed {
            self.next_send = now + Duration::from_secs_f64(roster.len() as f64 / BYTES_PER_SECOND);
        }
    }
}

fn encode(subscriptions: OwnSubscriptions<'_>) -> Option<Bytes> {
    let (mut entries, mut size) = (Vec::new(), 0);
    for own in subscriptions.iter() {
        let mut summary = subscriptions.summary(own, []);
        size += summary.size() + ENTRY_BYTES;
        let fits = |pattern: &&str| {
            size += pattern.len() + 2;
            size <= MAX_ROSTER_BYTES
        };
        summary.patterns.extend(own.patterns().take_while(fits).map(Into::into));
        if summary.patterns.is_empty() {
            break;
        }
        entries.push(summary);
    }
    let is_cut = size > MAX_ROSTER_BYTES;
    (!entries.is_empty()).then(|| Question::Roster { subscriptions: entries, is_cut }.encode())
}

/// The rosters that peers have sent this node.
#[derive(Default)]
pub(crate) struct NeighbourRosters {
    rosters: BTreeMap<NodeId, HeldRoster>,
    next_expiry: Time,
}

struct HeldRoster {
    subscriptions: Vec<SubscriptionSummary>,
    is_cut: bool,
    lost_at: Option<Time>,
}

impl NeighbourRosters {
    pub(crate) fn replace(
        &mut self,
        peer: NodeId,
        subscriptions: Vec<SubscriptionSummary>,
        is_cut: bool,
    ) {
        match subscriptions.is_empty() {
            true => self.rosters.remove(&peer),
            false => self.rosters.insert(peer, HeldRoster { subscriptions, is_cut, lost_at: None }),
        };
    }

    pub(crate) fn handle_peer(&mut self, peer: NodeId, change: PeerChange, now: Time) {
        let Some(roster) = self.rosters.get_mut(&peer) else { return };
        match change {
            PeerChange::Doomed | PeerChange::Killed => _ = roster.lost_at.get_or_insert(now),
            PeerChange::Joined | PeerChange::Pardoned => roster.lost_at = None,
            PeerChange::Left => _ = self.rosters.remove(&peer),
        }
    }

    /// Drops the rosters of nodes that were lost long ago, or are no peers any more.
    pub(crate) fn expire(&mut self, engine: &Engine, now: Time) {
        if now < self.next_expiry {
            return;
        }
        self.next_expiry = now + EXPIRY_INTERVAL;
        let mut losses = Vec::from_iter(self.rosters.values().filter_map(|it| it.lost_at));
        losses.sort_unstable();
        let last_dropped = losses.iter().rev().nth(MAX_LOST).copied();
        self.rosters.retain(|peer, roster| match roster.lost_at {
            Some(at) => now < at + LOST_FOR && last_dropped < Some(at),
            None => engine.peer_state(*peer).is_some(),
        });
    }

    /// The subscriptions that overlap a pattern: those of lost nodes, and then, if `with_live`, those
    /// of the others. The asker may find one of those silent before this node does.
    pub(crate) fn report(
        &self,
        (asked, with_live): (&Pattern, bool),
        names: &NodeNames,
        now: Time,
        is_cut: &mut bool,
    ) -> Vec<ReportedRoster> {
        let row = |(node, held): (&NodeId, &HeldRoster)| {
            let subscriptions =
                Vec::from_iter(held.subscriptions.iter().filter_map(|it| it.overlapping(asked)));
            (!subscriptions.is_empty()).then(|| ReportedRoster {
                node: *node,
                name: names.get(*node).as_deref().unwrap_or_default().into(),
                lost_ms: held.lost_at.map(|at| (now - at).as_millis() as u64),
                subscriptions,
            })
        };
        let size = |row: &ReportedRoster| {
            row.name.len()
                + row.subscriptions.iter().map(|it| it.size() + ENTRY_BYTES).sum::<usize>()
        };
        let of =
            |is_lost| self.rosters.iter().filter(move |(_, it)| it.lost_at.is_some() == is_lost);
        let mut rows = first_rows(of(true).filter_map(row), MAX_ROWS, size, is_cut);
        *is_cut |= of(true).any(|(_, held)| held.is_cut);
        if with_live {
            rows.extend(first_rows(
                of(false).filter_map(row),
                MAX_ROWS - rows.len(),
                size,
                &mut false,
            ));
        }
        rows
    }
}
