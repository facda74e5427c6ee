//! When a subscription was out of touch, and whether the cluster may have killed it for that.

use std::{ops::Range, time::Duration};

use rootcast_engine::{ReceiptOutcome, Time};

use super::{
    history::TraceHistory,
    lines::{NEVER, TraceLine},
    subscription::{MessageHistory, SubscriptionHistory},
};
use crate::SimMessage;

/// How many departed publishers a root remembers of one tree, at least.
const REMEMBERED_PUBLISHERS: usize = 32;

impl TraceHistory<'_> {
    /// The least time for which a silent subscriber counts as alive.
    fn least_kill_time(&self) -> Duration {
        self.settings.kill_time() - self.settings.doom_time()
    }

    /// The periods in which a subscription may have been out of touch with some root. Those that
    /// leave it no time to attach in between are joined.
    fn absences_of(&self, subscriber: &SubscriptionHistory<'_>) -> Vec<Range<Time>> {
        let (node, grace) = (self.incarnations[subscriber.incarnation].node, self.settings.grace);
        let times = |span: &Range<TraceLine>| match span.end {
            NEVER => self.time(span.start)..self.time(NEVER) + self.settings.retention_age,
            end => self.time(span.start)..self.time(end),
        };
        // A subscription is told that it is detached when it has been so for a grace.
        let detachments = subscriber.detachments.iter().map(times);
        let mut spans = Vec::from_iter(detachments.map(|span| span.start - grace..span.end));
        spans.extend(self.faults.separations_of(node).map(times));
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|next, kept| {
            let is_joined = next.start <= kept.end + self.settings.doom_time();
            if is_joined {
                kept.end = kept.end.max(next.end);
            }
            is_joined
        });
        spans
    }

    /// Whether a subscription may get a gap of unknown size at this line. It must have been out of
    /// touch for longer than the grace, while some other node failed or was cut off, every member
    /// was gone, or more publishers departed than a root remembers.
    pub fn may_be_unsure(&self, subscriber: &SubscriptionHistory<'_>, line: TraceLine) -> bool {
        let (now, recovery_time) = (self.time(line), self.faults.recovery_time);
        let node = self.incarnations[subscriber.incarnation].node;
        self.absences_of(subscriber).iter().any(|span| {
            let since = self.line_before(line, now - span.start + recovery_time)..line;
            let own_failures = usize::from(self.faults.was_frozen(node, since.clone()));
            let departed = self.incarnations.iter().filter(|it| since.contains(&it.ended));
            span.start + self.settings.grace <= now
                && now <= span.end + recovery_time * 2
                && (departed.count() > REMEMBERED_PUBLISHERS
                    || self.faults.has_cut(since.clone())
                    || self.faults.was_cluster_lost(since.clone())
                    // A joiner cannot tell that the neighbour whose keys it takes is only paused.
                    || (own_failures > 0 && self.faults.has_join(since.clone()))
                    || self.faults.failures_within(since.clone()) > own_failures)
        })
    }

    /// Whether no surviving node may know that a message was published for a subscription. P2 cannot
    /// cover that.
    pub fn may_have_left_no_trace(
        &self,
        id: SimMessage,
        subscriber: &SubscriptionHistory<'_>,
    ) -> bool {
        let message = &self.messages[id.0];
        let publisher = &self.incarnations[message.incarnation];
        let is_of_flow = |it: &&MessageHistory<'_>| {
            (it.incarnation, it.key) == (message.incarnation, message.key)
                && it.line > subscriber.in_force
        };
        let has_reached_root = self.messages.iter().filter(is_of_flow).any(|it| {
            it.receipt.is_some_and(|(_, outcome, _)| outcome != ReceiptOutcome::Incomplete)
        });
        // A publisher that is leaving goes on trying until it has the receipt.
        let given_up = message.receipt.map_or(0, |(line, ..)| line);
        let until_end = message.line..publisher.ended.max(given_up).min(self.trace.len() - 1);
        let was_cut = self.faults.has_cut(until_end.clone());
        // In a split, the root that has the record may end before the rings have met again.
        let met =
            self.line_after(self.faults.end_of_outage(until_end.end), self.faults.recovery_time);
        let may_have_lost_root = was_cut && self.faults.has_lost_member(message.line..met);
        may_have_lost_root || (!has_reached_root && (publisher.has_crashed || was_cut))
    }

    /// Whether P3 holds a publisher's receipt to this subscription, for a message that was
    /// published at the first of these lines and settled at the last.
    pub fn counts_as_alive(
        &self,
        subscriber: &SubscriptionHistory<'_>,
        publisher: usize,
        lines: Range<TraceLine>,
    ) -> bool {
        let ends = [subscriber.incarnation, publisher].map(|it| self.incarnations[it].node);
        let overlaps = |span: &Range<TraceLine>| span.start < lines.end && lines.start < span.end;
        // A message that waits in a subscription's queue has arrived, but is not in the trace yet.
        if lines.start < subscriber.in_force
            || subscriber.ended < lines.end
            || subscriber.stalls.iter().any(overlaps)
        {
            return false;
        }
        let may_be_killed = |span: &Range<Time>| {
            let killed_at = span.start + self.least_kill_time();
            killed_at <= self.time(lines.end).min(span.end + self.settings.doom_time())
                && self.time(lines.start) <= span.end + self.faults.recovery_time
        };
        let were_cut = self.faults.were_cut(ends, lines.clone());
        let was_away = were_cut
            || subscriber.detachments.iter().any(overlaps)
            || self.faults.was_frozen(ends[0], lines.clone());
        // One ring cannot know of a subscription or an edit that comes into force in another.
        let edits = subscriber.edits.iter().map(|edit| edit.in_force);
        let mut grants = edits.chain([subscriber.in_force]).filter(|line| *line < lines.start);
        let least_doom_time = self.settings.max_resend_timeout * (self.settings.max_tries - 1);
        let began_apart = were_cut && grants.any(|at| self.faults.has_cut_of(least_doom_time, at));
        let is_killed = was_away && self.absences_of(subscriber).iter().any(may_be_killed);
        let is_unknown = were_cut && self.faults.has_founder_in_cut(lines.clone());
        !(began_apart || is_unknown || is_killed || self.faults.was_cluster_lost(lines))
    }
}
