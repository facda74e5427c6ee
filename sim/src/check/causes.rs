//! The other half of P3: a receipt is incomplete only for a cause that the promise names.

use std::ops::Range;

use rootcast_engine::Scope;

use super::{
    history::TraceHistory,
    lines::TraceLine,
    subscription::{MessageHistory, SubscriptionHistory},
};

impl TraceHistory<'_> {
    /// Whether a subscription may not have confirmed a message, or the cluster may have been unable
    /// to tell, by the line of its receipt.
    pub fn may_be_incomplete(&self, message: &MessageHistory<'_>, line: TraceLine) -> bool {
        let lines = message.line..line;
        let publisher = &self.incarnations[message.incarnation];
        // A lost subscriber is remembered anew if its parent is lost meanwhile.
        let recent = self.line_before(message.line, self.faults.recovery_time * 2)..line;
        let failed = self.faults.failures_within(recent.clone());
        // A tree that changes its shape as a relay fails may have told nobody else of that change.
        let has_double_fault = failed > 1 || (failed == 1 && self.has_changed_shape(message, line));
        has_double_fault
            || publisher.ended < line
            || self.faults.has_cut(recent.clone())
            || self.faults.was_cluster_lost(recent.clone())
            || self.may_be_lone(message, line)
            || self.faults.had_lone_running_member(recent.clone())
            || self.readers_sharing_a_tree(message).any(|it| self.may_lack(it, &lines, &recent))
    }

    /// Whether one member was left after a failure, within the retention age before a message.
    pub fn may_be_lone(&self, message: &MessageHistory<'_>, line: TraceLine) -> bool {
        self.faults
            .had_lone_member(self.line_before(message.line, self.settings.retention_age)..line)
    }

    /// The subscriptions in the message's trees. One that does not confirm also spoils the receipts
    /// of the other messages that are in flight on its tree.
    fn readers_sharing_a_tree(
        &self,
        message: &MessageHistory<'_>,
    ) -> impl Iterator<Item = &SubscriptionHistory<'_>> {
        self.subscriptions_on_trees_of(message).map(|it| &self.subscriptions[it.0])
    }

    fn may_lack(
        &self,
        subscriber: &SubscriptionHistory<'_>,
        lines: &Range<TraceLine>,
        recent: &Range<TraceLine>,
    ) -> bool {
        let host = &self.incarnations[subscriber.incarnation];
        let is_recent =
            |span: &Range<TraceLine>| span.start < recent.end && recent.start < span.end;
        let was_lost = host.has_crashed && recent.contains(&host.ended);
        subscriber.began < lines.end
            && recent.start < subscriber.ended
            && (was_lost
                || subscriber.spec.never_slows
                || subscriber.absences().any(|span| is_recent(&span))
                || self.faults.was_frozen(host.node, recent.clone()))
    }

    /// Whether a member joined or left, or a subscription of the message's trees began or ended,
    /// while a failure was still undetected or being repaired.
    fn has_changed_shape(&self, message: &MessageHistory<'_>, line: TraceLine) -> bool {
        let Some(failure) = self.faults.last_failure_before(line) else { return false };
        let repair = self.settings.doom_time() + self.settings.grace;
        let around = self.line_before(failure, self.settings.doom_time())
            ..self.line_after(failure, repair).min(line);
        let mut readers = self.readers_sharing_a_tree(message);
        self.faults.has_join_or_leave(around.clone())
            || readers.any(|it| around.contains(&it.began) || around.contains(&it.ended))
    }

    /// Whether a receipt's count must be exact. That is so if nothing has happened around it but
    /// false dooms, and the crash of one node that had no subscription.
    pub fn must_be_exact(&self, message: &MessageHistory<'_>, line: TraceLine) -> bool {
        self.faults.is_stable(message.line..line)
            || (matches!(message.scope, Scope::Topic(_))
                && self.faults.is_stable_but_for_one_crash(message.line..line)
                && !self.may_be_incomplete(message, line))
    }
}
