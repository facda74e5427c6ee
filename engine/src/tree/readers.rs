//! A node's own subscriptions on one tree, and what they are told of their standing.

use rootcast_base::{Rare, Time, earliest};
use rootcast_overlay::Standing;
use rootcast_reliability::{
    SubscriptionId,
    stream::{Subscription, Subscriptions},
};

use crate::{Event, context::Context};

#[derive(Debug, Default)]
pub(super) struct Readers {
    pub subscriptions: Subscriptions,
    touch: Touch,
}

#[derive(Clone, Copy, Debug, Default)]
enum Touch {
    #[default]
    Attached,
    /// Out of the tree since then, and within the grace.
    Adrift(Time),
    /// Out of touch since then, and told so.
    Detached(Time),
}

impl Readers {
    pub fn add(&mut self, id: SubscriptionId, now: Time) {
        let mut subscription = Subscription::new(now);
        if id == SubscriptionId::INBOX {
            subscription.put_in_force(now);
        }
        self.subscriptions.insert(id, subscription);
    }

    /// The subscriptions that the application holds.
    fn in_force(&self) -> impl Iterator<Item = SubscriptionId> {
        let in_force = self.subscriptions.iter().filter(|(_, it)| it.in_force_since().is_some());
        in_force.map(|(id, _)| *id).filter(|id| *id != SubscriptionId::INBOX)
    }

    /// Publishers may have come while this node was out of touch, and forgotten their streams since.
    pub fn miss_everything(&self, cx: &mut Context) {
        for id in self.in_force() {
            cx.rare.note(Rare::RetentionOutlasted);
            cx.report_unknown_gap(id);
        }
    }

    pub fn report(&mut self, standing: Standing<Time>, cx: &mut Context) {
        let isolated_since = cx.membership.isolated_since();
        self.touch = match (self.touch, earliest([standing.adrift_since(), isolated_since])) {
            (Touch::Attached, None) => Touch::Attached,
            (Touch::Adrift(since) | Touch::Detached(since), None) => {
                if since + cx.settings.retention_age <= cx.now {
                    self.miss_everything(cx);
                }
                if matches!(self.touch, Touch::Detached(_)) {
                    cx.events.extend(self.in_force().map(Event::Attached));
                }
                Touch::Attached
            }
            (Touch::Detached(since), _) => Touch::Detached(since),
            (_, Some(since))
                if isolated_since.is_some() || cx.has_run_out(since + cx.settings.grace) =>
            {
                cx.rare.note_if(self.in_force().next().is_some(), Rare::SubscriptionDetached);
                cx.events.extend(self.in_force().map(Event::Detached));
                Touch::Detached(since)
            }
            (_, Some(since)) => Touch::Adrift(since),
        };
        if standing == Standing::Confirmed {
            for (id, subscription) in &mut self.subscriptions {
                if subscription.put_in_force(cx.now) {
                    cx.events.push_back(Event::Subscribed(*id));
                    if matches!(self.touch, Touch::Detached(_)) {
                        cx.events.push_back(Event::Detached(*id));
                    }
                }
            }
        }
    }

    /// When they are to be told that they are detached.
    pub fn deadline(&self, cx: &Context) -> Option<Time> {
        match self.touch {
            Touch::Adrift(since) if !self.subscriptions.is_empty() => {
                Some(since + cx.settings.grace)
            }
            _ => None,
        }
    }

    pub fn cut_stalled(&mut self, cx: &mut Context, mut on_cut: impl FnMut()) {
        for subscription in self.subscriptions.values_mut() {
            if subscription
                .stalls_at(cx.settings.stall_timeout)
                .is_some_and(|at| cx.has_run_out(at))
            {
                cx.rare.note(Rare::SubscriptionCutLoose);
                subscription.cut_loose();
                on_cut();
            }
        }
    }

    pub fn stall_deadline(&self, cx: &Context) -> Option<Time> {
        let stalls = self.subscriptions.values().map(|it| it.stalls_at(cx.settings.stall_timeout));
        earliest(stalls).map(|at| at.max(cx.calm_until))
    }
}
