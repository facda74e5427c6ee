//! Warns a publisher of the subscribers that hold it back.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use rootcast_engine::{Pattern, excerpt};

use super::subscribers::list_subscribers;
use crate::{
    Subscriber, SubscriberState,
    runtime::{
        held_back::HELD_BACK_SECONDS,
        question::{MAX_ROWS, Question},
        state::SharedNode,
    },
};

const MAX_NAMED: usize = 3;

/// Searches for the cause whenever the driver finds that publishing is held back.
pub(crate) async fn warn_when_held_back(shared: Arc<SharedNode>) {
    loop {
        shared.held_back.notified().await;
        // Boxed, or every node would reserve memory for a crawl.
        let causes = Box::pin(find_causes(&shared)).await;
        if !causes.is_empty() {
            shared.lock().held_back.note_warning();
            let causes = causes.join(", and by ");
            tracing::warn!("publishing has been held back for {HELD_BACK_SECONDS}s by {causes}");
        }
    }
}

async fn find_causes(shared: &SharedNode) -> Vec<String> {
    let timeout = shared.settings.doom_time() / 2;
    let list = list_subscribers(shared, &Question::SlowSubscribers, MAX_ROWS, timeout)
        .await
        .unwrap_or_default();
    let state = shared.lock();
    let is_waited_for = |it: &&Subscriber| match it.state {
        SubscriberState::Ok => false,
        SubscriberState::Absent => it.behind.is_none() && it.lag < shared.settings.kill_time(),
        SubscriberState::Slow | SubscriberState::Stalled => true,
    };
    let topics = BTreeSet::from_iter(state.meters.rates(state.clock.now()).map(|(topic, _)| topic));
    let wants_own_topic = |it: &&Subscriber| {
        let prefix = it.pattern.split('*').next().unwrap_or_default().trim_end_matches('/');
        let mut near = topics.range(prefix..).take_while(|topic| topic.starts_with(prefix));
        Pattern::new(&it.pattern).is_ok_and(|pattern| near.any(|topic| pattern.matches(topic)))
    };
    let all = list.subscribers().iter().filter(|it| !it.never_slows && !it.is_responder);
    let mut named = BTreeSet::new();
    let causes = all.filter(is_waited_for).filter(wants_own_topic);
    causes.filter(|it| named.insert((it.node, it.number))).take(MAX_NAMED).map(describe).collect()
}

fn describe(subscriber: &Subscriber) -> String {
    let Subscriber { node, name, pattern, state, .. } = subscriber;
    let client = subscriber.client().map(|it| format!(" for {}", excerpt(it))).unwrap_or_default();
    let lag = Duration::from_secs(subscriber.lag.as_secs());
    let behind = subscriber.behind.map(|count| format!(", {count} messages and {lag:?} behind"));
    let (pattern, behind) = (excerpt(pattern), behind.unwrap_or_default());
    format!("node {node} ({name}), whose subscription to \"{pattern}\"{client} is {state}{behind}")
}
