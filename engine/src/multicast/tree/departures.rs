//! Passes the records of departed publishers through one node of one tree, and reports a gap to
//! each local subscription that has missed such a flow.

use rootcast_base::{Contact, NodeId, Rare, Time, earliest};
use rootcast_overlay::{Edge, Key, NextHop, TreeNode};
use rootcast_reliability::SubscriptionId;

use super::flows::Flows;
use crate::{
    multicast::{
        context::TreeContext,
        departures::LogUpdate,
        output::{Gap, MulticastEvent},
    },
    wire::{Control, DepartureMessage, FlowRecord, MAX_RECORDS},
};

/// Boxed by the tree, since it is mostly empty.
#[derive(Debug, Default)]
pub(super) struct DepartureWork {
    /// The records that are to go into the root's log.
    reports: Vec<FlowRecord<Time>>,
    updates: Vec<LogUpdate>,
    /// The flows whose publishers may be alive, with the time by which they must have been offered.
    awaited: Vec<(Time, FlowRecord<Time>)>,
    /// The root may lack the records from before this time. The children have been told `announced`.
    unrecorded: Option<Time>,
    announced: Option<Time>,
    absence: Option<Absence>,
}

/// A time for which this node was out of touch. It is compared with `unrecorded` only at `due`, when
/// the ring has settled, since a root that was only standing in lacks records that are not lost.
#[derive(Clone, Copy, Debug)]
struct Absence {
    start: Time,
    end: Time,
    due: Time,
}

/// This node's part in the tree.
#[derive(Clone, Copy)]
pub(super) struct DeparturePosition<'a> {
    pub key: Key,
    pub route: NextHop,
    pub subscribers: &'a TreeNode,
    pub advertisers: &'a TreeNode,
    pub is_root: bool,
    /// The time from before which it may lack records, as the root.
    pub lost_at: Option<Time>,
}

fn send(to: Contact, key: Key, message: DepartureMessage, cx: &mut TreeContext<'_>) {
    cx.send(to, Control::Departures(key, message.into()));
}

impl DepartureWork {
    pub fn is_empty(&self) -> bool {
        !self.has_reports() && self.deadline().is_none() && self.announced.is_none()
    }

    /// Whether records wait for a route to the root.
    pub fn has_reports(&self) -> bool {
        !self.reports.is_empty()
    }

    pub fn report(&mut self, record: FlowRecord<Time>) {
        self.reports.push(record);
    }

    pub fn handle(
        &mut self,
        key: Key,
        is_from_parent: impl Fn(Edge) -> bool,
        message: DepartureMessage,
        cx: &mut TreeContext<'_>,
    ) {
        let now = cx.now;
        match message {
            DepartureMessage::Report(record) => self.report(record.map(|age| now - age)),
            DepartureMessage::Handover(tail) => {
                self.updates.extend(cx.departures.get_or_insert(key).merge(tail, true, now));
            }
            DepartureMessage::Log(edge, tail) if is_from_parent(edge) => {
                self.updates.extend(cx.departures.get_or_insert(key).merge(tail, false, now));
            }
            DepartureMessage::Unrecorded(edge, age) if is_from_parent(edge) => {
                self.unrecorded = age.map(|age| now - age);
            }
            DepartureMessage::Log(..) | DepartureMessage::Unrecorded(..) => {}
        }
    }

    /// A new parent says what its root may lack, if it lacks anything.
    pub fn forget_root(&mut self) {
        self.unrecorded = None;
    }

    /// This node has been out of touch from `start` until now, for longer than the grace.
    pub fn note_absence(&mut self, start: Time, cx: &TreeContext<'_>) {
        let start = self.absence.map_or(start, |earlier| earlier.start.min(start));
        self.absence = Some(Absence { start, end: cx.now, due: cx.now + cx.settings.kill_time() });
    }

    /// Sends a new child all that is remembered, which must precede the offers of flows.
    pub fn send_all(
        work: Option<&Self>,
        (child, edge): (Contact, Edge),
        key: Key,
        cx: &mut TreeContext<'_>,
    ) {
        let now = cx.now;
        let logs = cx.departures.get(key).into_iter().flat_map(|logs| logs.whole(now));
        let mut messages = Vec::from_iter(logs.map(|tail| DepartureMessage::Log(edge, tail)));
        let unrecorded = work.and_then(|work| work.announced).map(|at| at.age(now));
        messages.extend(unrecorded.map(|age| DepartureMessage::Unrecorded(edge, Some(age))));
        messages.into_iter().for_each(|message| send(child, key, message, cx));
    }

    pub fn advance(
        &mut self,
        at: DeparturePosition<'_>,
        flows: &mut Flows,
        cx: &mut TreeContext<'_>,
    ) {
        match at.is_root {
            true => self.write_log(at.key, at.lost_at, cx),
            false => self.pass_to_root(at, cx),
        }
        self.pass_to_children(at, cx);
        for update in std::mem::take(&mut self.updates) {
            self.report_missed(update, flows, cx);
        }
        self.report_overdue(at, flows, cx);
    }

    fn write_log(&mut self, key: Key, lost_at: Option<Time>, cx: &mut TreeContext<'_>) {
        for record in self.reports.drain(..) {
            cx.departures.append(key, record, cx.context.now);
            self.updates.push(LogUpdate::Flow(record));
        }
        self.unrecorded = lost_at;
        if let Some(logs) = cx.departures.get(key) {
            logs.set_keeper(true);
            self.unrecorded = lost_at.max(logs.evicted());
        }
    }

    fn pass_to_root(&mut self, at: DeparturePosition<'_>, cx: &mut TreeContext<'_>) {
        let by_route = match at.route {
            NextHop::Via(hop) => Some(hop),
            NextHop::Here => at.subscribers.parent().map(|(parent, _)| parent),
            NextHop::Nowhere => cx.transport.ring().successor_on_leave(at.key),
        };
        let now = cx.now;
        // The edge among the advertisers is known to work, and has a connection.
        if let Some(to) = at.advertisers.parent().map(|(parent, _)| parent).or(by_route) {
            for record in std::mem::take(&mut self.reports) {
                send(to, at.key, DepartureMessage::Report(record.map(|it| it.age(now))), cx);
            }
        }
        self.reports.drain(..self.reports.len().saturating_sub(MAX_RECORDS));
        let logs = cx.departures.get(at.key).filter(|logs| logs.is_keeper());
        if let Some((logs, to)) = logs.zip(by_route) {
            logs.set_keeper(false);
            for tail in Vec::from_iter(logs.whole(now)) {
                send(to, at.key, DepartureMessage::Handover(tail), cx);
            }
        }
    }

    fn pass_to_children(&mut self, at: DeparturePosition<'_>, cx: &mut TreeContext<'_>) {
        let now = cx.now;
        let unsent = cx.departures.get(at.key).map(|logs| logs.take_unsent(now));
        let unsent = unsent.unwrap_or_default();
        // An absence that began earlier than this gets a gap in any case.
        let is_recent = |at: &Time| now < *at + cx.settings.retention_age + cx.settings.kill_time();
        self.unrecorded = self.unrecorded.filter(is_recent);
        self.announced = self.announced.filter(is_recent);
        let has_changed =
            std::mem::replace(&mut self.announced, self.unrecorded) != self.unrecorded;
        let unrecorded = self.unrecorded.map(|at| at.age(now));
        for (child, edge) in at.subscribers.children() {
            let logs = unsent.iter().map(|tail| DepartureMessage::Log(edge, tail.clone()));
            let change = has_changed.then_some(DepartureMessage::Unrecorded(edge, unrecorded));
            logs.chain(change).for_each(|message| send(child, at.key, message, cx));
        }
    }

    fn report_missed(&mut self, update: LogUpdate, flows: &mut Flows, cx: &mut TreeContext<'_>) {
        match update {
            LogUpdate::Dropped(published) => {
                report_gaps(flows.readers.in_force_before(published), None, cx);
            }
            // This node's own subscriptions read its flows at their source.
            LogUpdate::Flow(record) if cx.publisher.is_origin_of(record.flow) => {}
            LogUpdate::Flow(record @ FlowRecord { flow, end, .. }) => {
                self.awaited.retain(|(_, awaited)| awaited.flow != flow);
                let published = record.latest_message().min(cx.now);
                let record = FlowRecord { published, ..record };
                let missing = flows.readers_without_cursor(flow, published);
                match end {
                    Some(end) => {
                        report_gaps(missing, Some(flow.publisher), cx);
                        flows.end(flow, (end, published), cx);
                    }
                    None if missing.is_empty() => {}
                    None => self.awaited.push((cx.now + cx.settings.retention_age, record)),
                }
            }
        }
    }

    fn report_overdue(
        &mut self,
        at: DeparturePosition<'_>,
        flows: &Flows,
        cx: &mut TreeContext<'_>,
    ) {
        for (_, record) in Vec::from_iter(self.awaited.extract_if(.., |it| cx.has_run_out(it.0))) {
            let missing = flows.readers_without_cursor(record.flow, record.published);
            report_gaps(missing, Some(record.flow.publisher), cx);
        }
        let Some(absence) = self.absence.as_mut().filter(|it| cx.has_run_out(it.due)) else {
            return;
        };
        let is_disconnected = at.subscribers.path_state().disconnected_since().is_some()
            || cx.transport.ring().isolated_since().is_some();
        if is_disconnected && !flows.readers.is_empty() {
            return absence.due = cx.now + cx.settings.grace;
        }
        // Only the latest loss of records is known, and it may hide one during the absence.
        if let Some(lost_at) = self.unrecorded.filter(|at| absence.start <= *at) {
            report_gaps(flows.readers.in_force_before(lost_at.min(absence.end)), None, cx);
        }
        self.absence = None;
    }

    pub fn deadline(&self) -> Option<Time> {
        let awaited = self.awaited.first().map(|(due, _)| *due);
        earliest([awaited, self.absence.map(|absence| absence.due)])
    }
}

fn report_gaps(readers: Vec<SubscriptionId>, publisher: Option<NodeId>, cx: &mut TreeContext<'_>) {
    for id in readers {
        if cx.interest.local.is_reader(id) {
            let path = if publisher.is_some() { Rare::GapForDeparted } else { Rare::GapForUnknown };
            cx.rare.note(path);
            cx.events.push(MulticastEvent::Gap(id, Gap { publisher, missed: None }));
        }
    }
}
