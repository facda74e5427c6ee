//! When faults were in effect. That decides which promises apply at each line of the trace.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use rootcast_engine::{PeerChange, Time};

use super::lines::{NEVER, TraceLine, toggle};
use crate::{Cut, SimNode, TraceEvent, TraceRecord};

#[derive(Default)]
pub(super) struct FaultHistory<'a> {
    trace: &'a [TraceRecord],
    /// How long after a fault the cluster may still be recovering.
    pub recovery_time: Duration,
    freezes: BTreeMap<SimNode, Vec<Range<TraceLine>>>,
    /// For each cut, the sorted nodes of its side and when it was open.
    cuts: BTreeMap<Cut, (Vec<SimNode>, Range<TraceLine>)>,
    /// The spans in which the cluster was lost: no member was left, or only one node. A member that
    /// starts a new one knows nothing of the old.
    cluster_losses: Vec<Range<TraceLine>>,
    /// Whether each node that has joined and not ended is a member, and how many are.
    present: BTreeMap<SimNode, bool>,
    members: usize,
    /// The lines at which something went wrong or changed.
    disruptions: Vec<TraceLine>,
    /// Those of them at which a node came, went or fell silent, so that a tree may have moved.
    repairs: Vec<TraceLine>,
    /// Those of them that are not dooms, which may be false.
    changes: Vec<TraceLine>,
    /// The lines at which a node crashed or was frozen, and those at which a member joined or left.
    failures: Vec<TraceLine>,
    joins_and_leaves: Vec<TraceLine>,
    /// The lines at which a member crashed or left.
    member_losses: Vec<TraceLine>,
    /// The spans in which one member was left after a crash, or had started alone after one.
    lone_members: Vec<Range<TraceLine>>,
    /// The spans in which one member ran, and the others were frozen.
    lone_by_freeze: Vec<Range<TraceLine>>,
    /// The lines at which a member founded a cluster, and those at which one joined.
    foundings: Vec<TraceLine>,
    joins: Vec<TraceLine>,
    /// The spans in which a node was frozen, a cut open, or a subscription detached or stalled.
    /// They are sorted and disjoint.
    outages: Vec<Range<TraceLine>>,
}

impl<'a> FaultHistory<'a> {
    pub fn new(trace: &'a [TraceRecord], recovery_time: Duration) -> Self {
        let mut faults = Self { trace, recovery_time, ..Self::default() };
        trace.iter().enumerate().for_each(|(line, record)| faults.add(line, &record.event));
        faults
    }

    fn add(&mut self, line: TraceLine, event: &TraceEvent) {
        match event {
            TraceEvent::Published(..) | TraceEvent::Delivered(..) | TraceEvent::Receipt(..) => {
                return;
            }
            TraceEvent::HasAttributes(..)
            | TraceEvent::Fired(..)
            | TraceEvent::Rejected(..)
            | TraceEvent::Took(..)
            | TraceEvent::Responded(..)
            | TraceEvent::InterestChanged(_) => return,
            TraceEvent::Asked(..)
            | TraceEvent::Answered(..)
            | TraceEvent::Finished(_)
            | TraceEvent::Census(..) => return,
            TraceEvent::Peer(.., change) if *change != PeerChange::Doomed => return,
            TraceEvent::Frozen(node) => toggle(self.freezes.entry(*node).or_default(), true, line),
            TraceEvent::Thawed(node) | TraceEvent::Crashed(node) => {
                self.freezes.get_mut(node).into_iter().for_each(|it| toggle(it, false, line));
            }
            TraceEvent::Split(cut, side) => {
                let mut side = side.clone();
                side.sort_unstable();
                self.cuts.insert(*cut, (side, line..NEVER));
            }
            TraceEvent::Healed(cut) => {
                self.cuts.get_mut(cut).into_iter().for_each(|it| it.1.end = line)
            }
            _ => {}
        }
        if matches!(
            event,
            TraceEvent::Started(_)
                | TraceEvent::Joined(..)
                | TraceEvent::Leaving(_)
                | TraceEvent::Crashed(_)
                | TraceEvent::Frozen(_)
                | TraceEvent::Split(..)
                | TraceEvent::Peer(..)
        ) {
            self.repairs.push(line);
        }
        match event {
            TraceEvent::Crashed(_) | TraceEvent::Frozen(_) => self.failures.push(line),
            TraceEvent::Joined(node, true) => {
                let mut just_now =
                    self.trace[..line].iter().rev().take_while(|it| it.at == self.trace[line].at);
                let has_founded = just_now.any(|it| it.event == TraceEvent::Started(*node));
                self.foundings.extend(has_founded.then_some(line));
                self.joins.push(line);
                self.joins_and_leaves.push(line);
            }
            TraceEvent::Leaving(node) if self.present.get(node) == Some(&true) => {
                self.joins_and_leaves.push(line);
            }
            _ => {}
        }
        self.changes.extend((!matches!(event, TraceEvent::Peer(..))).then_some(line));
        self.disruptions.push(line);
        self.count_members(line, event);
        let is_frozen = |(node, spans): &(&SimNode, &Vec<Range<TraceLine>>)| {
            self.present.get(node) == Some(&true) && spans.last().is_some_and(|it| it.end == NEVER)
        };
        let frozen = self.freezes.iter().filter(is_frozen).count();
        toggle(&mut self.lone_by_freeze, frozen > 0 && self.members <= frozen + 1, line);
    }

    fn count_members(&mut self, line: TraceLine, event: &TraceEvent) {
        match *event {
            TraceEvent::Joined(node, is_member) => {
                self.present.insert(node, is_member);
                self.members += usize::from(is_member);
            }
            TraceEvent::Crashed(node) | TraceEvent::Leaving(node) => {
                if self.present.remove(&node) == Some(true) {
                    self.members -= 1;
                    self.member_losses.push(line);
                }
            }
            _ => return,
        }
        let is_lone =
            self.members <= 1 && !self.failures.is_empty() && !self.member_losses.is_empty();
        toggle(&mut self.lone_members, is_lone, line);
        let is_cluster_lost = self.members == 0 || self.present.len() == 1;
        if !is_cluster_lost || !matches!(event, TraceEvent::Joined(..)) {
            toggle(&mut self.cluster_losses, is_cluster_lost, line);
        }
    }

    /// Whether the trace ends with the cluster lost.
    pub fn ends_without_cluster(&self) -> bool {
        self.cluster_losses.last().is_some_and(|span| span.end == NEVER)
    }

    pub fn add_absences(&mut self, absences: impl Iterator<Item = Range<TraceLine>>) {
        let spans = self.freezes.values().flatten().chain(self.cuts.values().map(|cut| &cut.1));
        self.outages = spans.chain(&self.cluster_losses).cloned().chain(absences).collect();
        self.outages.sort_unstable_by_key(|span| span.start);
        self.outages.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
    }

    fn time(&self, line: TraceLine) -> Option<Time> {
        self.trace.get(line).map(|record| record.at)
    }

    /// Whether something that ended at one line may still have had an effect at another.
    fn may_affect(&self, end: TraceLine, line: TraceLine) -> bool {
        self.time(end).is_none_or(|end| Some(end + self.recovery_time) > self.time(line))
    }

    /// Whether an outage had an effect within these lines.
    pub fn has_outage(&self, lines: Range<TraceLine>) -> bool {
        let begun = &self.outages[..self.outages.partition_point(|span| span.start < lines.end)];
        begun.last().is_some_and(|span| self.may_affect(span.end, lines.start))
    }

    /// The last line of the outage that a line is in, or else that line.
    pub fn end_of_outage(&self, line: TraceLine) -> TraceLine {
        let begun = &self.outages[..self.outages.partition_point(|span| span.start <= line)];
        begun.last().map_or(line, |span| span.end.clamp(line, self.trace.len() - 1))
    }

    /// Whether nothing went wrong or changed within these lines, nor in the recovery time before.
    pub fn is_stable(&self, lines: Range<TraceLine>) -> bool {
        !self.has_any(&self.disruptions, &lines) && !self.has_outage(lines)
    }

    /// As [`is_stable`](Self::is_stable), but there may have been dooms, and one crash.
    pub fn is_stable_but_for_one_crash(&self, lines: Range<TraceLine>) -> bool {
        let before = &self.changes[..self.changes.partition_point(|at| *at < lines.end)];
        let mut recent = before.iter().rev().take_while(|at| self.may_affect(**at, lines.start));
        let is_crash = |at: &TraceLine| matches!(self.trace[*at].event, TraceEvent::Crashed(_));
        recent.next().is_none_or(is_crash) && recent.next().is_none() && !self.has_outage(lines)
    }

    /// How many nodes crashed, or were frozen, within these lines.
    pub fn failures_within(&self, lines: Range<TraceLine>) -> usize {
        let earlier_freezes = self.freezes.values().flatten();
        let still_frozen = earlier_freezes.filter(|it| it.contains(&lines.start));
        within(&self.failures, &lines).len() + still_frozen.count()
    }

    pub fn last_failure_before(&self, line: TraceLine) -> Option<TraceLine> {
        within(&self.failures, &(0..line)).last().copied()
    }

    pub fn has_join_or_leave(&self, lines: Range<TraceLine>) -> bool {
        !within(&self.joins_and_leaves, &lines).is_empty()
    }

    pub fn has_lost_member(&self, lines: Range<TraceLine>) -> bool {
        !within(&self.member_losses, &lines).is_empty()
    }

    /// Whether a root may have been lost within these lines with no heir that had its standby copy.
    pub fn may_have_lost_standby(&self, lines: Range<TraceLine>) -> bool {
        let is_near =
            |one: TraceLine, other: TraceLine| self.may_affect(one.min(other), one.max(other));
        let has_second_change = |failure: &TraceLine| {
            let others = self.failures.iter().chain(&self.joins_and_leaves);
            others.filter(|other| *other != failure).any(|other| is_near(*failure, *other))
                || self
                    .freezes
                    .values()
                    .flatten()
                    .any(|it| it.start < *failure && self.may_affect(it.end, *failure))
        };
        let failures = within(&self.failures, &(0..lines.end)).iter();
        self.has_cut(lines.clone())
            || self.was_cluster_lost(lines.clone())
            || failures.filter(|at| self.may_affect(**at, lines.start)).any(has_second_change)
    }

    pub fn has_cut(&self, lines: Range<TraceLine>) -> bool {
        self.cuts.values().any(|(_, span)| self.has_effect(span, &lines))
    }

    /// Whether a cut that had been open for this long had an effect at a line.
    pub fn has_cut_of(&self, duration: Duration, line: TraceLine) -> bool {
        self.cuts.values().any(|(_, span)| {
            self.has_effect(span, &(line..line))
                && self.trace[span.start].at + duration <= self.trace[span.end.min(line)].at
        })
    }

    pub fn had_lone_member(&self, lines: Range<TraceLine>) -> bool {
        self.lone_members.iter().any(|span| self.has_effect(span, &lines))
    }

    pub fn had_lone_running_member(&self, lines: Range<TraceLine>) -> bool {
        self.lone_by_freeze.iter().any(|span| self.has_effect(span, &lines))
    }

    /// Whether a member has founded a cluster during a cut that affects these lines. No call may have
    /// reached it.
    pub fn has_founder_in_cut(&self, lines: Range<TraceLine>) -> bool {
        let mut cuts = self.cuts.values().filter(|(_, span)| self.has_effect(span, &lines));
        cuts.any(|(_, span)| {
            !within(&self.foundings, &(span.start..span.end.min(lines.end))).is_empty()
        })
    }

    pub fn has_join(&self, lines: Range<TraceLine>) -> bool {
        !within(&self.joins, &lines).is_empty()
    }

    pub fn was_cluster_lost(&self, lines: Range<TraceLine>) -> bool {
        self.cluster_losses.iter().any(|span| self.has_effect(span, &lines))
    }

    pub fn was_frozen(&self, node: SimNode, lines: Range<TraceLine>) -> bool {
        self.freezes.get(&node).into_iter().flatten().any(|span| self.has_effect(span, &lines))
    }

    /// The spans in which a node was frozen, any cut was open, or the cluster was lost.
    pub fn separations_of(&self, node: SimNode) -> impl Iterator<Item = &Range<TraceLine>> {
        let freezes = self.freezes.get(&node).into_iter().flatten();
        freezes.chain(self.cuts.values().map(|cut| &cut.1)).chain(&self.cluster_losses)
    }

    fn has_effect(&self, span: &Range<TraceLine>, lines: &Range<TraceLine>) -> bool {
        span.start < lines.end && self.may_affect(span.end, lines.start)
    }

    /// Whether a tree may have been under repair within these lines.
    pub fn has_repair(&self, lines: Range<TraceLine>) -> bool {
        self.has_any(&self.repairs, &lines)
    }

    /// Whether any of these sorted events had an effect within the lines.
    fn has_any(&self, events: &[TraceLine], lines: &Range<TraceLine>) -> bool {
        let before = &events[..events.partition_point(|at| *at < lines.end)];
        before.last().is_some_and(|at| self.may_affect(*at, lines.start))
    }

    /// Whether two nodes can have been disconnected for this long, shortly before a line.
    pub fn may_have_lasted(&self, duration: Duration, before: TraceLine) -> bool {
        let is_long = |span: &Range<TraceLine>| {
            let (start, end) = (self.trace[span.start].at, self.trace[span.end.min(before)].at);
            end - start + self.recovery_time >= duration
                && self.trace[before].at - end <= duration + self.recovery_time
        };
        duration <= self.recovery_time
            || self.outages.iter().take_while(|span| span.start < before).any(is_long)
    }

    /// Whether cuts had an effect at a line, and from then on for this long.
    pub fn stayed_cut(&self, line: TraceLine, duration: Duration) -> bool {
        let (start, mut reached) = (self.trace[line].at, self.trace[line].at);
        for (_, span) in self.cuts.values() {
            // What was published just before a cut may not have got through.
            if self.trace[span.start].at <= reached.max(start + self.recovery_time) {
                let Some(end) = self.time(span.end) else { return true };
                reached = reached.max(end + self.recovery_time);
            }
        }
        reached - start >= duration
    }

    /// Whether a cut may have put two nodes in different rings within these lines. A node knows few
    /// others, so the side that is cut off may itself fall into several rings. And until rings have
    /// merged, a route from either side may end at either root.
    pub fn were_cut(&self, ends: [SimNode; 2], lines: Range<TraceLine>) -> bool {
        self.cuts.values().any(|(side, span)| {
            let is_inside = |end| side.binary_search(end).is_ok();
            self.has_effect(span, &lines) && (span.end < lines.end || ends.iter().any(is_inside))
        })
    }

    /// Whether two nodes may have been out of each other's reach within these lines.
    pub fn were_apart(&self, ends: [SimNode; 2], lines: Range<TraceLine>) -> bool {
        ends.iter().any(|end| self.was_frozen(*end, lines.clone()))
            || self.were_cut(ends, lines.clone())
            || self.was_cluster_lost(lines)
    }
}

/// Those of some sorted lines that are in a range.
fn within<'a>(lines: &'a [TraceLine], range: &Range<TraceLine>) -> &'a [TraceLine] {
    let before_end = &lines[..lines.partition_point(|at| *at < range.end)];
    &before_end[before_end.partition_point(|at| *at < range.start)..]
}
