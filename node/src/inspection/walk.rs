//! Finding the nodes of a cluster by asking each for its peers.
//!
//! A node is *expected* if a *witness* has it as a neighbour, or has doomed it. Only those are waited
//! for. Other members that are named are shortcuts round the ring: a link that nothing uses can outlast
//! its peer, and every walk would wait for such a ghost.
//!
//! A member is asked directly. A guest, and whoever is slow to answer, is asked through its witness,
//! which also knows if it has left in the meantime.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use rootcast_clock::Instant;
use rootcast_engine::{Contact, Key, NodeId, Place};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{NodeStatus, inquiries::Outcome, report::Report};
use crate::{Error, Node};

/// How many first questions are out at a time, in a survey and in a search for one node. One that is
/// overdue does not count, so that the dead keep nobody waiting.
const SURVEY_WIDTH: usize = 32;
const SEARCH_WIDTH: usize = 4;
/// Others name the nodes, and could name any number.
const MAX_NODES: usize = 1 << 16;
/// Each waits twice as long as the one before.
const MAX_TRIES: u32 = 8;

/// A node's status, and its places by the number of the key.
pub(super) type Answered = (NodeStatus, Vec<(usize, Place)>);

pub(super) struct Walk<'a> {
    node: &'a Node,
    keys: Vec<Key>,
    /// The one node that is wanted, unless all are.
    goal: Option<NodeId>,
    nodes: BTreeMap<NodeId, Named>,
    /// The expected nodes that are still open.
    awaited: BTreeSet<NodeId>,
    /// Those yet to be asked, the closest to the goal first.
    unasked: BTreeSet<(u128, NodeId)>,
    /// Those whose first question is not overdue yet.
    fresh: BTreeSet<NodeId>,
    /// When each question is overdue.
    alarms: BTreeSet<(Instant, NodeId)>,
    /// Whom each question is about, and whom it went to.
    tags: HashMap<u64, (NodeId, NodeId)>,
    outcomes: (UnboundedSender<Outcome>, UnboundedReceiver<Outcome>),
    reports: BTreeMap<NodeId, Answered>,
}

struct Named {
    contact: Contact,
    witness: Option<Contact>,
    tries: u32,
    first_asked: Option<Instant>,
    /// Whether it is among the unasked, or has an alarm.
    is_scheduled: bool,
}

impl<'a> Walk<'a> {
    pub(super) fn new(node: &'a Node, keys: Vec<Key>, goal: Option<NodeId>) -> Self {
        let (nodes, awaited, unasked, fresh, alarms, tags, reports) = Default::default();
        let outcomes = unbounded_channel();
        let mut walk = Self {
            node,
            keys,
            goal,
            nodes,
            awaited,
            unasked,
            fresh,
            alarms,
            tags,
            outcomes,
            reports,
        };
        walk.note(node.0.me, Some(node.0.me));
        walk
    }

    /// Goes on until there is nobody to wait for, or the time is up.
    pub(super) async fn run(&mut self, timeout: Duration) -> Result<(), Error> {
        let shared = &self.node.0.shared;
        let (mut end, mut alarm) = (shared.timer(timeout), shared.timer(timeout));
        while !self.awaited.is_empty()
            && !self.goal.is_some_and(|id| self.reports.contains_key(&id))
        {
            self.ask_those_due()?;
            let next = self.alarms.first().map(|(at, _)| *at);
            next.into_iter().for_each(|at| alarm.reset(at));
            tokio::select! {
                biased;
                Some(outcome) = self.outcomes.1.recv() => self.handle(outcome)?,
                () = &mut end => break,
                () = &mut alarm, if next.is_some() => {}
            }
            // In a large cluster, an answer may be waiting every time.
            if end.deadline() <= Instant::now() {
                break;
            }
        }
        while let Ok(outcome) = self.outcomes.1.try_recv() {
            self.handle(outcome)?;
        }
        Ok(())
    }

    /// A node has been named, by a witness if it is expected.
    fn note(&mut self, contact: Contact, witness: Option<Contact>) {
        let id = contact.id;
        let is_in_reach = witness.is_some() || contact.is_member();
        let has_room = self.nodes.len() < MAX_NODES || self.nodes.contains_key(&id);
        if !is_in_reach || !has_room || self.reports.contains_key(&id) {
            return;
        }
        let new = Named { contact, witness, tries: 0, first_asked: None, is_scheduled: false };
        let named = self.nodes.entry(id).or_insert(new);
        if witness.is_some() {
            (named.contact, named.witness) = (contact, witness);
            self.awaited.insert(id);
        }
        if (witness.is_some() || named.tries == 0)
            && !std::mem::replace(&mut named.is_scheduled, true)
        {
            let apart = self.goal.map_or(0, |goal| goal.bits().wrapping_sub(id.bits()));
            self.unasked.insert((apart.min(apart.wrapping_neg()), id));
        }
    }

    fn ask_those_due(&mut self) -> Result<(), Error> {
        let now = Instant::now();
        while let Some(&(at, id)) = self.alarms.first()
            && at <= now
        {
            self.alarms.pop_first();
            self.fresh.remove(&id);
            self.nodes.entry(id).and_modify(|named| named.is_scheduled = false);
            if self.awaited.contains(&id) {
                self.ask(id, now)?;
            }
        }
        let width = if self.goal.is_some() { SEARCH_WIDTH } else { SURVEY_WIDTH };
        let found = self.goal.filter(|goal| self.awaited.contains(goal));
        while let Some(&(_, id)) = self.unasked.first()
            && found.map_or(self.fresh.len() < width, |goal| id == goal)
        {
            self.unasked.pop_first();
            if !self.reports.contains_key(&id) && self.ask(id, now)? {
                self.fresh.insert(id);
            }
        }
        Ok(())
    }

    /// Returns whether it had a try left.
    fn ask(&mut self, id: NodeId, now: Instant) -> Result<bool, Error> {
        let Some(named) = self.nodes.get_mut(&id).filter(|named| named.tries < MAX_TRIES) else {
            return Ok(false);
        };
        let is_direct = named.tries == 0 && named.contact.is_member();
        let to = named.witness.filter(|_| !is_direct).unwrap_or(named.contact);
        let shared = &self.node.0.shared;
        (named.tries, named.is_scheduled) = (named.tries + 1, true);
        named.first_asked.get_or_insert(now);
        self.alarms.insert((now + shared.settings.max_resend_timeout * (1 << named.tries), id));

        let mut state = shared.lock();
        let tag = state.inquiries.open(self.outcomes.0.clone());
        self.tags.insert(tag, (id, to.id));
        let asked = state.input(|engine, now| engine.inquire(now, to, id, tag, self.keys.clone()));
        asked.map(|()| true).ok_or(Error::ShutDown)
    }

    fn handle(&mut self, outcome: Outcome) -> Result<(), Error> {
        let (tag, answer) = match outcome {
            Outcome::Answer(tag, bytes) => (tag, Some(bytes)),
            Outcome::Absent(tag) => (tag, None),
            Outcome::ShutDown => return Err(Error::ShutDown),
        };
        let Some((id, by)) = self.tags.remove(&tag) else { return Ok(()) };
        let Some(&Named { contact, witness, .. }) = self.nodes.get(&id) else { return Ok(()) };
        self.fresh.remove(&id);
        match answer.map(|bytes| Report::decode(&bytes)) {
            Some(Some(report)) if !self.reports.contains_key(&id) => self.accept(contact, report),
            // A later witness may know better.
            None if witness.is_some_and(|it| it.id == by) => _ = self.awaited.remove(&id),
            _ => {}
        }
        Ok(())
    }

    fn accept(&mut self, from: Contact, report: Report) {
        // No question can be sent through another guest.
        let can_witness = from.is_member() || from.id == self.node.0.me.id;
        for (peer, is_recent) in report.named().filter(|(peer, _)| peer.id != from.id) {
            let is_expected = can_witness && (is_recent || self.goal == Some(peer.id));
            self.note(peer, is_expected.then_some(from));
        }
        self.awaited.remove(&from.id);
        self.reports.insert(from.id, report.open(from));
    }

    pub(super) fn take_reports(&mut self) -> Vec<Answered> {
        std::mem::take(&mut self.reports).into_values().collect()
    }

    pub(super) fn silent(&self) -> Vec<Contact> {
        self.awaited.iter().filter_map(|id| Some(self.nodes.get(id)?.contact)).collect()
    }

    pub(super) fn awaits(&self, id: NodeId) -> bool {
        self.awaited.contains(&id)
    }

    /// Whether a node that has not answered has had no more than half of the timeout to do so.
    pub(super) fn was_cut_short(&self, timeout: Duration) -> bool {
        let mut silent = self.awaited.iter().filter_map(|id| self.nodes.get(id));
        self.awaits(self.node.0.me.id)
            || silent.any(|named| named.first_asked.is_none_or(|at| at.elapsed() <= timeout / 2))
    }
}

impl Drop for Walk<'_> {
    fn drop(&mut self) {
        let mut state = self.node.0.shared.lock();
        self.tags.keys().for_each(|tag| state.inquiries.close(*tag));
    }
}
