//! Finding the nodes of a cluster by asking each for its peers.
//!
//! A node is *expected* if another node, its *referrer*, has it as a neighbour or has doomed it.
//! Only expected nodes are waited for. Other members that reports name serve only as shortcuts
//! round the ring: an unused link can outlast its peer, and every crawl would otherwise wait for
//! that dead peer.
//!
//! A member is asked directly. A guest, or a node that is slow to answer, is asked through its
//! referrer, which also knows if it has left in the meantime.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use bytes::Bytes;
use rootcast_clock::Instant;
use rootcast_engine::{Contact, NodeId};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::survey::SilentNode;
use crate::{
    Error,
    runtime::{
        inquiries::InquiryResult,
        question::Question,
        report::{NodeReport, StatusReport},
        state::SharedNode,
    },
};

/// How many first inquiries are in flight at a time, in a survey and in a search for one node. An
/// overdue inquiry does not count, so that dead nodes do not delay the others.
const SURVEY_CONCURRENCY: usize = 32;
const SEARCH_CONCURRENCY: usize = 4;
/// Other nodes supply the ids, and could supply any number.
const MAX_NODES: usize = 1 << 16;
/// Each try waits twice as long as the one before.
const MAX_TRIES: u32 = 8;

/// When a crawl has done its job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    AllNodes,
    ReportOf(NodeId),
    /// Any peer of the node can give that.
    NameOf(NodeId),
}

/// Each list is in the order of the nodes' ids.
pub(super) struct CrawlResult {
    pub reports: Vec<NodeReport>,
    /// The expected nodes that have not answered.
    pub silent: Vec<SilentNode>,
    /// Whether one of those has had no more than half of the timeout to do so.
    pub was_cut_short: bool,
}

pub(super) struct Crawler<'a> {
    shared: &'a SharedNode,
    question: Bytes,
    goal: Goal,
    /// The nodes that answered the last question.
    answered: Vec<NodeId>,
    nodes: BTreeMap<NodeId, DiscoveredNode>,
    /// The expected nodes that have not answered yet.
    awaited: BTreeSet<NodeId>,
    /// The nodes yet to be asked, the closest to the target first.
    unasked: BTreeSet<(u128, NodeId)>,
    /// The nodes whose first inquiry is not overdue yet.
    in_flight: BTreeSet<NodeId>,
    /// When each inquiry is overdue.
    deadlines: BTreeSet<(Instant, NodeId)>,
    /// Whom each inquiry is about, and whom it went to.
    tags: HashMap<u64, (NodeId, NodeId)>,
    results: (UnboundedSender<InquiryResult>, UnboundedReceiver<InquiryResult>),
    reports: BTreeMap<NodeId, NodeReport>,
}

struct DiscoveredNode {
    contact: Contact,
    referrer: Option<Contact>,
    tries: u32,
    first_asked: Option<Instant>,
    /// Whether it is among the unasked, or has a deadline.
    is_scheduled: bool,
}

impl<'a> Crawler<'a> {
    pub(super) fn new(shared: &'a SharedNode, question: &Question, goal: Goal) -> Self {
        let (nodes, awaited, unasked, in_flight, deadlines, tags, reports) = Default::default();
        let results = unbounded_channel();
        let mut crawler = Self {
            shared,
            question: question.encode(),
            goal,
            answered: Vec::new(),
            nodes,
            awaited,
            unasked,
            in_flight,
            deadlines,
            tags,
            results,
            reports,
        };
        crawler.discover(shared.me, Some(shared.me));
        crawler
    }

    /// The one node that the crawl is about, unless it is about all.
    fn target(&self) -> Option<NodeId> {
        match self.goal {
            Goal::AllNodes => None,
            Goal::ReportOf(id) | Goal::NameOf(id) => Some(id),
        }
    }

    fn is_done(&self) -> bool {
        self.awaited.is_empty()
            || match self.goal {
                Goal::AllNodes => false,
                Goal::ReportOf(id) => self.reports.contains_key(&id),
                Goal::NameOf(id) => self.shared.lock().names.get(id).is_some(),
            }
    }

    /// Puts another question to the nodes that answered the last one.
    pub(super) async fn ask_again(
        &mut self,
        question: &Question,
        timeout: Duration,
    ) -> Result<CrawlResult, Error> {
        self.close_inquiries();
        self.question = question.encode();
        (self.awaited, self.unasked, self.in_flight, self.deadlines) = Default::default();
        for id in std::mem::take(&mut self.answered) {
            if let Some(DiscoveredNode { contact, referrer, .. }) = self.nodes.remove(&id) {
                self.discover(contact, referrer.or(Some(contact)));
            }
        }
        self.run(timeout).await
    }

    /// Runs until the goal is reached, every expected node has answered, or the timeout has come.
    pub(super) async fn run(&mut self, timeout: Duration) -> Result<CrawlResult, Error> {
        let shared = self.shared;
        let (mut end, mut retry_timer) = (shared.timer(timeout), shared.timer(timeout));
        while !self.is_done() {
            self.ask_those_due()?;
            let next = self.deadlines.first().map(|(at, _)| *at);
            next.into_iter().for_each(|at| retry_timer.reset(at));
            tokio::select! {
                biased;
                Some(result) = self.results.1.recv() => self.handle(result)?,
                () = &mut end => break,
                () = &mut retry_timer, if next.is_some() => {}
            }
            // In a large cluster, an answer may be waiting every time.
            if end.deadline() <= Instant::now() {
                break;
            }
        }
        while let Ok(result) = self.results.1.try_recv() {
            self.handle(result)?;
        }
        self.answered = self.reports.keys().copied().collect();
        let reports = std::mem::take(&mut self.reports).into_values().collect();
        Ok(CrawlResult {
            reports,
            silent: self.silent(),
            was_cut_short: self.was_cut_short(timeout),
        })
    }

    /// Records a node that a report has named. `referrer` is set if the node is expected.
    fn discover(&mut self, contact: Contact, referrer: Option<Contact>) {
        let id = contact.id;
        let is_in_reach = referrer.is_some() || contact.is_member();
        let has_room = self.nodes.len() < MAX_NODES || self.nodes.contains_key(&id);
        if !is_in_reach || !has_room || self.reports.contains_key(&id) {
            return;
        }
        let target = self.target();
        let new =
            DiscoveredNode { contact, referrer, tries: 0, first_asked: None, is_scheduled: false };
        let discovered = self.nodes.entry(id).or_insert(new);
        if referrer.is_some() {
            (discovered.contact, discovered.referrer) = (contact, referrer);
            self.awaited.insert(id);
        }
        if (referrer.is_some() || discovered.tries == 0)
            && !std::mem::replace(&mut discovered.is_scheduled, true)
        {
            let distance = target.map_or(0, |target| target.bits().wrapping_sub(id.bits()));
            self.unasked.insert((distance.min(distance.wrapping_neg()), id));
        }
    }

    fn ask_those_due(&mut self) -> Result<(), Error> {
        let now = Instant::now();
        while let Some(&(at, id)) = self.deadlines.first()
            && at <= now
        {
            self.deadlines.pop_first();
            self.in_flight.remove(&id);
            self.nodes.entry(id).and_modify(|discovered| discovered.is_scheduled = false);
            if self.awaited.contains(&id) {
                self.ask(id, now)?;
            }
        }
        let concurrency =
            if self.target().is_some() { SEARCH_CONCURRENCY } else { SURVEY_CONCURRENCY };
        let found = self
            .target()
            .filter(|id| self.goal == Goal::ReportOf(*id) && self.awaited.contains(id));
        while let Some(&(_, id)) = self.unasked.first()
            && found.map_or(self.in_flight.len() < concurrency, |target| id == target)
        {
            self.unasked.pop_first();
            if !self.reports.contains_key(&id) && self.ask(id, now)? {
                self.in_flight.insert(id);
            }
        }
        Ok(())
    }

    /// Sends an inquiry about a node. Returns `false` if its tries are used up.
    fn ask(&mut self, id: NodeId, now: Instant) -> Result<bool, Error> {
        let Some(discovered) =
            self.nodes.get_mut(&id).filter(|discovered| discovered.tries < MAX_TRIES)
        else {
            return Ok(false);
        };
        let is_direct = discovered.tries == 0 && discovered.contact.is_member();
        let to = discovered.referrer.filter(|_| !is_direct).unwrap_or(discovered.contact);
        let shared = self.shared;
        (discovered.tries, discovered.is_scheduled) = (discovered.tries + 1, true);
        discovered.first_asked.get_or_insert(now);
        self.deadlines
            .insert((now + shared.settings.max_resend_timeout * (1 << discovered.tries), id));

        let mut state = shared.lock();
        let tag = state.inquiries.open(self.results.0.clone());
        self.tags.insert(tag, (id, to.id));
        let asked =
            state.input(|engine, now| engine.inquire(now, to, id, tag, self.question.clone()));
        asked.map(|()| true).ok_or(Error::ShutDown)
    }

    fn handle(&mut self, result: InquiryResult) -> Result<(), Error> {
        let (tag, answer) = match result {
            InquiryResult::Answer(tag, bytes) => (tag, Some(bytes)),
            InquiryResult::Absent(tag) => (tag, None),
            InquiryResult::ShutDown => return Err(Error::ShutDown),
        };
        let Some((id, by)) = self.tags.remove(&tag) else { return Ok(()) };
        let Some(&DiscoveredNode { contact, referrer, .. }) = self.nodes.get(&id) else {
            return Ok(());
        };
        self.in_flight.remove(&id);
        match answer.map(|bytes| StatusReport::decode(&bytes)) {
            Some(Some(report)) if !self.reports.contains_key(&id) => self.accept(contact, report),
            // The node is absent, unless another referrer has named it since this inquiry.
            None if referrer.is_some_and(|it| it.id == by) => _ = self.awaited.remove(&id),
            _ => {}
        }
        Ok(())
    }

    fn accept(&mut self, from: Contact, report: StatusReport) {
        // No inquiry can be sent through another guest.
        let can_refer = from.is_member() || from.id == self.shared.me.id;
        for (peer, is_recent) in report.listed_peers().filter(|(peer, _)| peer.id != from.id) {
            let is_expected = can_refer && (is_recent || self.target() == Some(peer.id));
            self.discover(peer, is_expected.then_some(from));
        }
        self.awaited.remove(&from.id);
        let report = report.read(from);
        let mut state = self.shared.lock();
        state.names.insert(from.id, report.status.name());
        for peer in report.status.peers() {
            state.names.insert(peer.id().0, peer.name().unwrap_or_default());
        }
        self.reports.insert(from.id, report);
    }

    fn silent(&self) -> Vec<SilentNode> {
        let names = &self.shared.lock().names;
        let contacts = self.awaited.iter().filter_map(|id| Some(self.nodes.get(id)?.contact));
        contacts.map(|contact| SilentNode::new(contact, names.get(contact.id))).collect()
    }

    fn was_cut_short(&self, timeout: Duration) -> bool {
        let mut silent = self.awaited.iter().filter_map(|id| self.nodes.get(id));
        self.awaited.contains(&self.shared.me.id)
            || silent.any(|discovered| {
                discovered.first_asked.is_none_or(|at| at.elapsed() <= timeout / 2)
            })
    }

    fn close_inquiries(&mut self) {
        let mut state = self.shared.lock();
        self.tags.drain().for_each(|(tag, _)| state.inquiries.close(tag));
    }
}

impl Drop for Crawler<'_> {
    fn drop(&mut self) {
        self.close_inquiries();
    }
}
