//! Whether a node's own subscriptions on one tree are attached, and the events that tell them so.

use rootcast_base::{Rare, Time, earliest};
use rootcast_overlay::PathState;
use rootcast_reliability::{Revision, SubscriptionId, flow::FlowReaders};

use crate::{Event, Gap, Role, context::Context};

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
pub(super) fn report_unknown_gap(readers: &FlowReaders, cx: &mut Context) {
    for id in in_force(readers) {
        cx.rare.note(Rare::RetentionOutlasted);
        cx.local.report(id, Gap { publisher: None, missed: None }, &mut cx.events);
    }
}

impl Attachment {
    pub fn report(&mut self, path_state: PathState<Time>, readers: &FlowReaders, cx: &mut Context) {
        let isolated_since = cx.membership.isolated_since();
        *self = match (*self, earliest([path_state.disconnected_since(), isolated_since])) {
            (Self::Attached, None) => Self::Attached,
            (Self::Disconnected(since) | Self::Detached(since), None) => {
                if since + cx.settings.retention_age <= cx.now {
                    report_unknown_gap(readers, cx);
                }
                if matches!(self, Self::Detached(_)) {
                    cx.events.extend(in_force(readers).map(Event::Attached));
                }
                Self::Attached
            }
            (Self::Detached(since), _) => Self::Detached(since),
            (_, Some(since))
                if isolated_since.is_some() || cx.has_run_out(since + cx.settings.grace) =>
            {
                cx.rare.note_if(in_force(readers).next().is_some(), Rare::SubscriptionDetached);
                cx.events.extend(in_force(readers).map(Event::Detached));
                Self::Detached(since)
            }
            (_, Some(since)) => Self::Disconnected(since),
        };
    }

    /// Every publisher has received this revision of a subscription. `named` is how many named
    /// subscriptions the tree had then.
    pub fn confirm(
        self,
        (id, revision): (SubscriptionId, Revision),
        named: usize,
        readers: &mut FlowReaders,
        cx: &mut Context,
    ) {
        let Some(subscription) = cx.local.subscriptions.get_mut(&id) else { return };
        subscription.granted_at.get_or_insert(cx.now);
        if readers.put_in_force(id, cx.now) {
            if subscription.role != Role::Reader && named > cx.settings.max_named {
                return cx.events.push_back(Event::TooManyNamed(id));
            }
            cx.events.push_back(Event::Subscribed(id));
            cx.events.extend(matches!(self, Self::Detached(_)).then_some(Event::Detached(id)));
        }
        if revision > Revision::default() {
            cx.events.push_back(Event::Edited(id, revision));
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
