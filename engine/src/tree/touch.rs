//! What a node's own subscriptions on one tree are told of their standing.

use rootcast_base::{Rare, Time, earliest};
use rootcast_overlay::Standing;
use rootcast_reliability::{Revision, SubscriptionId, stream::Readers};

use crate::{Event, Gap, Role, context::Context};

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Touch {
    #[default]
    Attached,
    /// Out of the tree since then, and within the grace.
    Adrift(Time),
    /// Out of touch since then, and told so.
    Detached(Time),
}

/// The subscriptions that the application holds.
fn in_force(readers: &Readers) -> impl Iterator<Item = SubscriptionId> {
    readers.in_force().filter(|id| id.is_public())
}

/// Publishers may have come while this node was out of touch, and forgotten their streams since.
pub(super) fn miss_everything(readers: &Readers, cx: &mut Context) {
    for id in in_force(readers) {
        cx.rare.note(Rare::RetentionOutlasted);
        cx.recipients.report(id, Gap { publisher: None, missed: None }, &mut cx.events);
    }
}

impl Touch {
    pub fn report(&mut self, standing: Standing<Time>, readers: &Readers, cx: &mut Context) {
        let isolated_since = cx.membership.isolated_since();
        *self = match (*self, earliest([standing.adrift_since(), isolated_since])) {
            (Self::Attached, None) => Self::Attached,
            (Self::Adrift(since) | Self::Detached(since), None) => {
                if since + cx.settings.retention_age <= cx.now {
                    miss_everything(readers, cx);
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
            (_, Some(since)) => Self::Adrift(since),
        };
    }

    /// Every publisher has heard this revision of a subscription. The tree then had `named` with a seat.
    pub fn confirm(
        self,
        (id, revision): (SubscriptionId, Revision),
        named: usize,
        readers: &mut Readers,
        cx: &mut Context,
    ) {
        let Some(subscription) = cx.recipients.subscriptions.get_mut(&id) else { return };
        subscription.heard_at.get_or_insert(cx.now);
        if readers.put_in_force(id, cx.now) {
            if subscription.role != Role::Reader && named > cx.settings.max_named {
                return cx.events.push_back(Event::Crowded(id));
            }
            cx.events.push_back(Event::Subscribed(id));
            cx.events.extend(matches!(self, Self::Detached(_)).then_some(Event::Detached(id)));
        }
        if revision > Revision::default() {
            cx.events.push_back(Event::Edited(id, revision));
        }
    }

    /// When they are to be told that they are detached.
    pub fn deadline(self, readers: &Readers, cx: &Context) -> Option<Time> {
        match self {
            Self::Adrift(since) if !readers.is_empty() => Some(since + cx.settings.grace),
            _ => None,
        }
    }
}
