//! This node's subscriptions, and how far behind each is.

use std::{cmp::Reverse, time::Duration};

use rootcast_engine::{Engine, Pattern, Role, Scope, Selection, SubscriptionId, Time};

use super::report::{ReportedSubscription, SubscriptionSummary, cut_subscribers, first_rows};
use crate::{
    SubscriberState,
    runtime::{question::MAX_ROWS, queues::SubscriptionQueues},
};

/// A subscription is slow if its oldest unread message is older than this.
const SLOW_AFTER: Duration = Duration::from_secs(2);

/// What the lists show of a subscription that the engine does not keep.
#[derive(Default)]
pub(crate) struct SubscriptionDetails {
    pub client: Option<String>,
    pub never_slows: bool,
    pub is_unattended: bool,
}

/// A view of the subscriptions at one moment. Those to reserved topics are left out.
#[derive(Clone, Copy)]
pub(crate) struct OwnSubscriptions<'a> {
    pub engine: &'a Engine,
    pub queues: &'a SubscriptionQueues,
    pub now: Time,
}

#[derive(Clone, Copy)]
pub(super) struct OwnSubscription<'a> {
    id: SubscriptionId,
    pub selection: &'a Selection,
    role: &'a Role,
}

#[derive(Clone, Copy)]
pub(super) struct Progress {
    pub state: SubscriberState,
    lag: Duration,
    behind: u64,
}

impl<'a> OwnSubscription<'a> {
    /// Its one topic, or its patterns.
    pub(super) fn patterns(self) -> impl Iterator<Item = &'a str> {
        let topic = match self.selection.scope() {
            Scope::Topic(topic) => Some(topic.as_str()),
            Scope::Under(_) | Scope::Inbox(_) => None,
        };
        topic.into_iter().chain(self.selection.patterns().iter().map(Pattern::as_str))
    }

    fn first_overlap(self, asked: &Pattern) -> Option<&'a str> {
        match self.selection.scope() {
            Scope::Topic(topic) => Some(topic.as_str()).filter(|topic| asked.matches(topic)),
            _ => {
                self.selection.patterns().iter().find(|it| it.overlaps(asked)).map(Pattern::as_str)
            }
        }
    }
}

impl<'a> OwnSubscriptions<'a> {
    pub(super) fn iter(self) -> impl Iterator<Item = OwnSubscription<'a>> {
        let all = self.engine.subscriptions();
        all.map(|(id, selection, role)| OwnSubscription { id, selection, role })
            .filter(|it| !it.patterns().next().is_some_and(|first| first.starts_with('$')))
    }

    pub(super) fn progress(self, OwnSubscription { id, .. }: OwnSubscription<'_>) -> Progress {
        let backlog = self.engine.backlog(id).and(self.queues.backlog(id));
        let lag = backlog.since.map_or(Duration::ZERO, |since| self.now - since);
        let idle = self.now - self.queues.read_at(id);
        let has_stalled = lag.min(idle) > self.engine.settings().stall_timeout;
        let state = match self.queues.details(id) {
            Some(details) if details.is_unattended => SubscriberState::Absent,
            _ if has_stalled || self.engine.is_stalled_worker(id) => SubscriberState::Stalled,
            _ if lag > SLOW_AFTER => SubscriberState::Slow,
            _ => SubscriberState::Ok,
        };
        Progress { state, lag, behind: backlog.messages }
    }

    pub(super) fn summary<'p>(
        self,
        OwnSubscription { id, selection, role }: OwnSubscription<'_>,
        patterns: impl IntoIterator<Item = &'p str>,
    ) -> SubscriptionSummary {
        let details = self.queues.details(id);
        SubscriptionSummary {
            number: id.0,
            patterns: patterns.into_iter().map(Into::into).collect(),
            tree: selection.scope().to_string(),
            queue: role.group().map(ToString::to_string),
            client: details.and_then(|it| it.client.clone()),
            is_responder: matches!(role, Role::Responder { .. }),
            never_slows: details.is_some_and(|it| it.never_slows),
        }
    }

    /// The subscriptions that overlap a pattern, those that are furthest behind first.
    pub(crate) fn report(
        self,
        asked: &Pattern,
        limit: usize,
        is_cut: &mut bool,
    ) -> Vec<ReportedSubscription> {
        let found =
            self.iter().filter_map(|it| Some((it, it.first_overlap(asked)?, self.progress(it))));
        self.worst_rows(found.collect(), limit, is_cut)
    }

    /// The subscriptions that may be holding a publisher back, with a row for each of their patterns.
    pub(crate) fn report_slow(self, is_cut: &mut bool) -> Vec<ReportedSubscription> {
        let may_slow =
            |it: &OwnSubscription<'_>| self.queues.details(it.id).is_none_or(|it| !it.never_slows);
        let found = self.iter().filter(may_slow).map(|it| (it, self.progress(it)));
        let slow = found.filter(|(_, progress)| progress.state.is_behind());
        let rows =
            slow.flat_map(|(own, progress)| own.patterns().map(move |it| (own, it, progress)));
        self.worst_rows(rows.collect(), MAX_ROWS, is_cut)
    }

    fn worst_rows(
        self,
        mut found: Vec<(OwnSubscription<'_>, &str, Progress)>,
        limit: usize,
        is_cut: &mut bool,
    ) -> Vec<ReportedSubscription> {
        found.sort_by_key(|(.., progress)| Reverse((progress.state, progress.lag)));
        *is_cut |= cut_subscribers(&mut found, limit, |(.., progress)| progress.state);
        let rows = found.into_iter().map(|(own, pattern, Progress { state, lag, behind })| {
            let lag_ms = lag.as_millis().try_into().unwrap_or(u64::MAX);
            ReportedSubscription { summary: self.summary(own, [pattern]), behind, lag_ms, state }
        });
        first_rows(rows, limit, |row| row.summary.size(), is_cut)
    }
}
