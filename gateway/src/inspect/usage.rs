//! `GET /v1/topics` and `GET /v1/subscribers`: who uses the cluster.

use std::{sync::Arc, time::Duration};

use axum::{Extension, Json, extract::State};
use rootcast::{Subscriber, SubscriberList, TopicList};
use rootcast_formats::{
    inspection::SilentNodeJson,
    usage::{DEFAULT_LIMIT, PatternJson, SubscriberJson, TopicJson},
};
use serde::{Deserialize, Serialize};

use super::cache::{AnswerCache, silence_timeout};
use crate::{Problem, Query, Rights, SessionContext};

/// How often a list is asked for while nodes are still being found. The first try in a large
/// cluster may spend its whole time on opening connections.
const TRIES: usize = 4;

/// The lists by their pattern and limit.
#[derive(Default)]
pub(super) struct UsageLists {
    topics: AnswerCache<(String, usize), TopicList>,
    subscribers: AnswerCache<(String, usize), SubscriberList>,
}

impl UsageLists {
    pub async fn topics(
        &self,
        context: &SessionContext,
        pattern: &str,
        limit: usize,
    ) -> Result<Arc<TopicList>, Problem> {
        let node = context.node()?;
        let ask = |timeout| node.topics(pattern, limit, timeout);
        let list = until_whole(silence_timeout(context), ask, TopicList::was_cut_short);
        self.topics.get((pattern.into(), limit), list).await
    }

    pub async fn subscribers(
        &self,
        context: &SessionContext,
        topic: &str,
        limit: usize,
    ) -> Result<Arc<SubscriberList>, Problem> {
        let node = context.node()?;
        let ask = |timeout| node.subscribers(topic, limit, timeout);
        let list = until_whole(silence_timeout(context), ask, SubscriberList::was_cut_short);
        self.subscribers.get((topic.into(), limit), list).await
    }
}

async fn until_whole<T, F: Future<Output = Result<T, rootcast::Error>>>(
    timeout: Duration,
    ask: impl Fn(Duration) -> F,
    was_cut_short: fn(&T) -> bool,
) -> Result<T, rootcast::Error> {
    for _ in 1..TRIES {
        let list = ask(timeout).await?;
        if !was_cut_short(&list) {
            return Ok(list);
        }
    }
    ask(timeout).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TopicsQuery {
    pattern: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct TopicsJson {
    topics: Vec<TopicJson>,
    patterns: Vec<PatternJson>,
    cut: bool,
    silent: Vec<SilentNodeJson>,
}

pub(super) async fn topics(
    State(context): State<Arc<SessionContext>>,
    Extension(lists): Extension<Arc<UsageLists>>,
    rights: Rights,
    Query(TopicsQuery { pattern, limit }): Query<TopicsQuery>,
) -> Result<Json<TopicsJson>, Problem> {
    rights.may_inspect()?;
    let pattern = pattern.as_deref().unwrap_or("**");
    let list = lists.topics(&context, pattern, limit.unwrap_or(DEFAULT_LIMIT)).await?;
    Ok(Json(TopicsJson {
        topics: list.topics().iter().map(Into::into).collect(),
        patterns: list.patterns().iter().map(Into::into).collect(),
        cut: list.is_cut() || list.was_cut_short(),
        silent: list.silent().iter().map(Into::into).collect(),
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SubscribersQuery {
    topic: String,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct SubscribersJson {
    subscribers: Vec<SubscriberJson>,
    cut: bool,
    silent: Vec<SilentNodeJson>,
}

/// A stream is listed as a subscription whose client is `stream NAME`. The name is only for those who
/// may see that stream.
pub(super) fn client_of<'a>(subscriber: &'a Subscriber, rights: &Rights) -> Option<&'a str> {
    subscriber.client().map(|client| match client.strip_prefix("stream ") {
        Some(name) if !rights.sees_stream(name) => "stream",
        _ => client,
    })
}

pub(super) fn subscriber_json(subscriber: &Subscriber, rights: &Rights) -> SubscriberJson {
    SubscriberJson::from(subscriber).with_client(client_of(subscriber, rights))
}

pub(super) async fn subscribers(
    State(context): State<Arc<SessionContext>>,
    Extension(lists): Extension<Arc<UsageLists>>,
    rights: Rights,
    Query(SubscribersQuery { topic, limit }): Query<SubscribersQuery>,
) -> Result<Json<SubscribersJson>, Problem> {
    rights.may_inspect()?;
    let list = lists.subscribers(&context, &topic, limit.unwrap_or(DEFAULT_LIMIT)).await?;
    Ok(Json(SubscribersJson {
        subscribers: list.subscribers().iter().map(|it| subscriber_json(it, &rights)).collect(),
        cut: list.is_cut() || list.was_cut_short(),
        silent: list.silent().iter().map(Into::into).collect(),
    }))
}
