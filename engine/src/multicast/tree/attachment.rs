//! Whether a node's own subscriptions on one tree are attached, and the events that tell them so.

use rootcast_base::{Rare, Time, earliest};
use rootcast_overlay::PathState;
use rootcast_reliability::{Revision, SubscriptionId, flow::FlowReaders};

use crate::{
    context::Context,
    interest::Grant,
    multicast::{
        context::TreeContext,
        output::{Gap, MulticastEvent},
    },
};

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Attachment {
    #[default]
    Attached,
    /// Without a path to the root since then, but still within the grace.
    Disconnected(Time),
    /// Without a path to the root since then, and the subscriptions have been told.
    Detached(Time),
}

/// The subscriptions that the application holds.
fn in_force(readers: &FlowReaders) -> impl Iterator<Item = SubscriptionId> {
    readers.in_force().filter(|id| id.is_public())
}

/// Reports a gap of unknown size. Publishers may have come while this node was disconnected, and
/// forgotten their flows since.
pub(super) fn report_unknown_gap(readers: &FlowReaders, cx: &mut TreeContext<'_>) {
    for id in in_force(readers) {
        cx.rare.note(Rare::RetentionOutlasted);
        if cx.interest.local.is_reader(id) {
            cx.events.push(MulticastEvent::Gap(id, Gap { publisher: None, missed: None }));
        }
    }
}

impl Attachment {
    /// Returns when an absence began that has ended, and has not had a gap yet.
    pub fn report(
        &mut self,
        path_state: PathState<Time>,
        readers: &FlowReaders,
        cx: &mut TreeContext<'_>,
    ) -> Option<Time> {
        let mut absent_since = None;
        let isolated_since = cx.transport.ring().isolated_since();
        *self = match (*self, earliest([path_state.disconnected_since(), isolated_since])) {
            (Self::Attached, None) => Self::Attached,
            (Self::Disconnected(since) | Self::Detached(since), None) => {
                if since + cx.settings.retention_age <= cx.now {
                    report_unknown_gap(readers, cx);
                } else {
                    absent_since = Some(since);
                }
                if matches!(self, Self::Detached(_)) {
                    in_force(readers).for_each(|id| cx.events.push(MulticastEvent::Attached(id)));
                }
                Self::Attached
            }
            (Self::Detached(since), _) => Self::Detached(since),
            (_, Some(since))
                if isolated_since.is_some() || cx.has_run_out(since + cx.settings.grace) =>
            {
                cx.rare.note_if(in_force(readers).next().is_some(), Rare::SubscriptionDetached);
                in_force(readers).for_each(|id| cx.events.push(MulticastEvent::Detached(id)));
                Self::Detached(since)
            }
            (_, Some(since)) => Self::Disconnected(since),
        };
        absent_since
    }

    /// Puts a subscription, or an edit of its filter, in force.
    pub fn confirm(self, grant: &Grant, readers: &mut FlowReaders, cx: &mut TreeContext<'_>) {
        let &Grant { id, revision, is_past_limit } = grant;
        if readers.put_in_force(id, cx.now) {
            if is_past_limit {
                return cx.events.push(MulticastEvent::TooManyNamed(id));
            }
            cx.events.push(MulticastEvent::Subscribed(id));
            if let Self::Detached(_) = self {
                cx.events.push(MulticastEvent::Detached(id));
            }
        }
        if revision > Revision::default() {
            cx.events.push(MulticastEvent::Edited(id, revision));
        }
    }

    /// When the subscriptions are to be told that they are detached.
    pub fn deadline(self, readers: &FlowReaders, cx: &Context) -> Option<Time> {
        match self {
            Self::Disconnected(since) if !readers.is_empty() => Some(since + cx.settings.grace),
            _ => None,
        }
    }
}
