//! P1 and P2: each subscription gets each publisher's messages once and in order. Whatever it does
//! not get was no longer retained, and is announced by a gap: first or, if the whole flow passed
//! unseen, at some time. An inbox is held to once and in order only.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use rootcast_engine::{Scope, Time};

use super::{
    CheckFindings,
    history::TraceHistory,
    lines::{NEVER, TraceLine},
    subscription::{MessageHistory, SubscriptionHistory},
};
use crate::{SimMessage, SimNode, TraceEvent};

pub(super) fn check(history: &TraceHistory<'_>, findings: &mut CheckFindings) {
    for subscriber in &history.subscriptions {
        let mut checker = DeliveryChecker::new(history, subscriber, findings);
        subscriber.yielded.iter().for_each(|line| checker.check_line(*line));
        checker.finish();
    }
}

/// Checks one subscription's deliveries and gaps, in order.
struct DeliveryChecker<'a> {
    history: &'a TraceHistory<'a>,
    subscriber: &'a SubscriptionHistory<'a>,
    findings: &'a mut CheckFindings,
    publishers: BTreeMap<SimNode, PublisherProgress>,
    got: HashSet<SimMessage>,
}

#[derive(Default)]
struct PublisherProgress {
    /// What was published since the subscription was asked for, and has not been passed yet.
    pending: BTreeSet<SimMessage>,
    /// The last message, and when it came.
    last: Option<(SimMessage, Time)>,
    /// The line and the size of each gap since that message.
    gaps: Vec<(TraceLine, Option<u64>)>,
    /// The line of the last gap of all.
    last_gap: Option<TraceLine>,
    /// The messages of flows that began and ended unseen.
    unseen: Vec<SimMessage>,
}

impl<'a> DeliveryChecker<'a> {
    fn new(
        history: &'a TraceHistory<'a>,
        subscriber: &'a SubscriptionHistory<'a>,
        findings: &'a mut CheckFindings,
    ) -> Self {
        let mut publishers = BTreeMap::<_, PublisherProgress>::new();
        for id in history.messages_for(subscriber) {
            let publisher = history.incarnations[history.messages[id.0].incarnation].node;
            publishers.entry(publisher).or_default().pending.insert(id);
        }
        Self { history, subscriber, findings, publishers, got: HashSet::default() }
    }

    fn describe(&self, what: &str) -> String {
        format!("{} {what}", self.history.describe_subscription(self.subscriber))
    }

    fn report_violation(&mut self, line: TraceLine, what: &str) {
        let at = self.history.time(line) - Time::ZERO;
        self.findings.violations.push(format!("{}, at {at:.6?}", self.describe(what)));
    }

    /// Whether a message is owed, if the filter passes it.
    fn is_covered(&self, id: SimMessage) -> bool {
        self.history.messages[id.0].line > self.subscriber.in_force && !self.subscriber.is_inbox()
    }

    fn is_owed(&self, id: SimMessage, line: TraceLine) -> bool {
        self.is_covered(id) && self.subscriber.wants(&self.history.messages[id.0], line)
    }

    fn check_line(&mut self, line: TraceLine) {
        match self.history.trace[line].event {
            TraceEvent::Delivered(_, id, from) => {
                if let Err(fault) = self.deliver(line, id, from) {
                    self.report_violation(
                        line,
                        &format!("got {} {fault}", self.history.describe_message(id)),
                    );
                }
            }
            TraceEvent::Gap(_, publisher, missed) => {
                self.findings.gaps += 1;
                if !self.is_gap_justified(line, publisher) {
                    self.report_violation(line, "was told of a needless gap");
                }
                let note = |progress: &mut PublisherProgress| {
                    progress.gaps.push((line, missed));
                    progress.last_gap = Some(line);
                };
                match publisher {
                    Some(node) => note(self.publishers.entry(node).or_default()),
                    None => self.publishers.values_mut().for_each(note),
                }
            }
            _ => {}
        }
    }

    fn is_gap_justified(&self, line: TraceLine, publisher: Option<SimNode>) -> bool {
        let history = self.history;
        let incarnations = publisher.iter().flat_map(|node| &history.incarnations_of[node]);
        let progress = publisher.and_then(|node| self.publishers.get(&node));
        let next =
            progress.and_then(|it| self.next_before_start(it).or(it.pending.first().copied()));
        let is_unsure = publisher.is_none() && history.may_be_unsure(self.subscriber, line);
        incarnations.into_iter().any(|incarnation| self.may_have_missed_end(*incarnation, line))
            || is_unsure
            || next.is_some_and(|id| history.may_have_expired(id, line))
            || history.faults.may_have_lasted(history.settings.retention_age, line)
    }

    /// Whether a publisher has crashed, or has left and the subscription may lack some of its flow.
    fn may_have_missed_end(&self, incarnation: usize, line: TraceLine) -> bool {
        let (history, publisher) = (self.history, &self.history.incarnations[incarnation]);
        if !history.has_ended_recently(incarnation, line) {
            return false;
        }
        let around = history.line_before(publisher.ended, history.faults.recovery_time)..line;
        let is_missed = |(number, message): (usize, &MessageHistory<'_>)| {
            let is_on_tree = matches!(self.subscriber.selection.scope(), Scope::Under(_))
                || self.subscriber.matches(message);
            message.incarnation == incarnation
                && is_on_tree
                && !self.got.contains(&SimMessage(number))
                && history.time(message.line) + self.subscriber.spec.since
                    >= history.time(self.subscriber.began)
        };
        publisher.has_crashed
            || history.faults.has_cut(around.clone())
            || history.faults.failures_within(around.clone()) > 1
            || (history.faults.has_outage(around.clone())
                || history.faults.failures_within(around) > 0
                || self.subscriber.spec.never_slows)
                && history.messages.iter().enumerate().any(is_missed)
    }

    /// The next message from before the subscription began. With `since`, a relay may supply early
    /// messages though the publisher has dropped later ones.
    fn next_before_start(&self, progress: &PublisherProgress) -> Option<SimMessage> {
        let (SimMessage(last), messages) = (progress.last?.0, &self.history.messages);
        let later = messages.iter().enumerate().skip(last + 1);
        let mut past = later.take_while(|(_, it)| it.line < self.subscriber.began);
        past.find(|(_, it)| {
            it.incarnation == messages[last].incarnation && self.subscriber.matches(it)
        })
        .map(|(id, _)| SimMessage(id))
    }

    fn deliver(&mut self, line: TraceLine, id: SimMessage, from: SimNode) -> Result<(), String> {
        let (history, message) = (self.history, &self.history.messages[id.0]);
        let (incarnation_of, now) =
            (|id: SimMessage| history.messages[id.0].incarnation, history.time(line));
        if !self.subscriber.matches(message)
            || history.incarnations[message.incarnation].node != from
        {
            return Err("as of another topic or publisher".into());
        }
        if !self.subscriber.spec.role.reads() || self.subscriber.refuses(message, line) {
            return Err("which it does not want".into());
        }
        if !self.got.insert(id) {
            self.findings.duplicates += 1;
            return Err("twice".into());
        }
        let is_owed = self.is_owed(id, line);
        let progress = self.publishers.entry(from).or_default();
        let owed = &mut self.findings.messages[id.0];
        owed.expected += u64::from(progress.pending.remove(&id) && is_owed);
        owed.delivered += u64::from(is_owed && message.line < self.subscriber.ended);

        let last = progress.last.replace((id, now));
        let before = last.filter(|(last, _)| incarnation_of(*last) == message.incarnation);
        if let Some((later, _)) = last.filter(|(last, _)| *last > id) {
            self.findings.out_of_order += 1;
            return Err(format!("after {}", history.describe_message(later)));
        }
        // The gap for an incarnation that came and went unseen may come later.
        let is_known = |incarnation| {
            incarnation == message.incarnation
                || last.is_some_and(|last| incarnation_of(last.0) == incarnation)
        };
        let passed =
            Vec::from_iter(progress.pending.extract_if(..id, |it| is_known(incarnation_of(*it))));
        let gaps = std::mem::take(&mut progress.gaps);
        let unwanted =
            passed.iter().filter(|id| self.is_covered(**id) && !self.is_owed(**id, line));
        let unwanted = unwanted.count();
        let holes = passed.into_iter().filter(|hole| self.is_owed(*hole, line));
        let (mut own, earlier): (Vec<_>, Vec<_>) =
            holes.partition(|it| incarnation_of(*it) == message.incarnation);
        if is_owed {
            let due = history.time(history.messages[own.first().unwrap_or(&id).0].line);
            let silence = now - before.map_or(due, |(_, at)| at.max(due));
            self.findings.longest_silence = self.findings.longest_silence.max(Some(silence));
        }
        let unseen = self.take_unseen_flow(last.map(|last| last.0), &mut own, Some(id));
        self.publishers.entry(from).or_default().unseen.extend(unseen);
        let holes = [&earlier[..], &own].concat();
        let before = before.filter(|(before, _)| self.is_covered(*before));
        let sizes = holes.len() as u64..=(holes.len() + unwanted) as u64;

        self.findings.cut_short += earlier.len() as u64;
        let lost = self.account_for_missing(&own, gaps.last().map(|gap| gap.0));
        match (gaps.iter().map(|gap| gap.1).sum::<Option<u64>>(), lost) {
            _ if gaps.is_empty() && !holes.is_empty() => {
                Err(format!("with no gap for {}", history.describe_message(holes[0])))
            }
            (Some(missed), _) if before.is_some() && !sizes.contains(&missed) => {
                Err(format!("after a gap of {missed}, where {} are missing", holes.len()))
            }
            (_, Some(lost)) => {
                Err(format!("but not {}, which was retained", history.describe_message(lost)))
            }
            _ => Ok(()),
        }
    }

    /// Takes the holes that make up a flow which began and expired within one partition. They lie
    /// between two pauses of the retention age in their publisher's messages.
    fn take_unseen_flow(
        &mut self,
        before: Option<SimMessage>,
        holes: &mut Vec<SimMessage>,
        after: Option<SimMessage>,
    ) -> Vec<SimMessage> {
        let (history, age) = (self.history, self.history.settings.retention_age);
        let are_apart = |earlier: Option<SimMessage>, later: Option<SimMessage>| {
            let Some([earlier, later]) =
                earlier.zip(later).map(|it| [it.0, it.1].map(|id| &history.messages[id.0]))
            else {
                return true;
            };
            earlier.incarnation != later.incarnation
                || history.time(earlier.line) + age <= history.time(later.line)
        };
        let stayed_cut =
            |hole: &SimMessage| history.faults.stayed_cut(history.messages[hole.0].line, age);
        let is_unseen = are_apart(before, holes.first().copied())
            && are_apart(holes.last().copied(), after)
            && holes.iter().all(stayed_cut);
        let unseen = if is_unseen { std::mem::take(holes) } else { Vec::new() };
        self.findings.expired += unseen.len() as u64;
        unseen
    }

    /// Accounts for messages that did not come, and returns the first that should have.
    fn account_for_missing(
        &mut self,
        holes: &[SimMessage],
        gap: Option<TraceLine>,
    ) -> Option<SimMessage> {
        // A gap for a publisher that is out of reach comes before its last messages have expired.
        let gap = gap.map(|line| self.history.faults.end_of_outage(line));
        let (history, mut first_lost) = (self.history, None);
        for &hole in holes {
            if gap.is_some_and(|at| history.may_have_expired(hole, at)) {
                self.findings.expired += 1;
            } else {
                self.findings.messages[hole.0].expected += 1;
                first_lost.get_or_insert(hole);
            }
        }
        first_lost
    }

    /// Whether a message's publisher, the subscription or the whole cluster ended before it had to be
    /// there.
    fn is_cut_short(&self, id: SimMessage) -> bool {
        let (history, message) = (self.history, &self.history.messages[id.0]);
        let end = self.subscriber.ended.min(history.incarnations[message.incarnation].ended);
        let due = history.time(message.line) + history.settings.retention_age;
        let is_early = history.time(end) < due + history.faults.recovery_time;
        history.faults.ends_without_cluster()
            || (end != NEVER && (is_early || history.faults.has_outage(message.line..end)))
    }

    fn finish(mut self) {
        let (history, subscriber) = (self.history, self.subscriber);
        let is_absent =
            subscriber.in_force == NEVER || subscriber.absences().any(|it| it.end == NEVER);
        let lasts = subscriber.ended == NEVER && !subscriber.is_inbox();
        if lasts && is_absent && !history.faults.ends_without_cluster() {
            self.findings.outstanding.push(self.describe("is not in force and attached"));
        }
        let is_pending = subscriber.edits.last().is_some_and(|edit| edit.in_force == NEVER);
        if lasts && is_pending && !history.faults.ends_without_cluster() {
            self.findings.outstanding.push(self.describe("has an edit that is not in force"));
        }
        for mut progress in std::mem::take(&mut self.publishers).into_values() {
            let incarnation_of = |id: SimMessage| history.messages[id.0].incarnation;
            let tail = progress.pending.into_iter().filter(|id| self.is_owed(*id, NEVER));
            let (cut_short, mut due): (Vec<_>, Vec<_>) =
                tail.partition(|id| self.is_cut_short(*id));
            self.findings.cut_short += cut_short.len() as u64;
            let last = progress.last.map(|last| last.0);
            progress.unseen.extend(self.take_unseen_flow(last, &mut due, None));
            let gap = progress.gaps.last().map(|gap| gap.0);
            let lost = self.account_for_missing(&due, gap);

            let is_unreported = |id: &SimMessage| {
                lasts
                    && progress.last_gap < Some(history.messages[id.0].line)
                    && !history.faults.ends_without_cluster()
                    && !history.may_have_left_no_trace(*id, subscriber)
            };
            let is_owed_gap = |id: &SimMessage| match last.map(incarnation_of) {
                Some(known) if known == incarnation_of(*id) => {
                    let may_be_told = !history.faults.ends_without_cluster()
                        || history.incarnations[known].has_crashed;
                    lasts && gap.is_none() && may_be_told
                }
                _ => is_unreported(id),
            };
            let unseen = progress.unseen.iter().copied().find(is_unreported);
            let unreported = cut_short.into_iter().find(is_owed_gap).or(unseen);
            let unreported = unreported.or(due.first().copied().filter(|_| gap.is_none()));
            let (id, detail) = match (unreported, lost) {
                (Some(id), _) => (id, "nor a gap for it"),
                (None, Some(id)) => (id, "which was retained"),
                (None, None) => {
                    let last = progress.last.filter(|_| lasts && gap.is_none()).map(|last| last.0);
                    if let Some(last) = last.filter(|last| history.is_long_overdue(*last)) {
                        let last = history.describe_message(last);
                        self.findings
                            .outstanding
                            .push(self.describe(&format!("got no gap for the crash after {last}")));
                    }
                    continue;
                }
            };
            let description = format!("never got {}, {detail}", history.describe_message(id));
            self.findings.outstanding.push(self.describe(&description));
        }
    }
}
