//! The metrics of topics and subscriptions: one node's in `/metrics`, and those of all nodes in
//! `GET /metrics/cluster`.

use std::{fmt, sync::Arc};

use axum::{Extension, extract::State, http::HeaderMap};
use rootcast::{Subscriber, SubscriberState, TopicUsage};

use super::{
    exposition::{self, MetricsResponse, MetricsWriter},
    store_metrics,
    store_surveys::{Scope, StoreSurveys},
    usage::{UsageLists, client_of},
};
use crate::{Problem, Rights, SessionContext};

/// How many of the busiest topics have series, and how many of the subscriptions that are furthest behind.
pub(super) const MAX_TOPICS: usize = 20;
pub(super) const MAX_SUBSCRIPTIONS: usize = 100;

pub(super) async fn scrape_cluster(
    State(context): State<Arc<SessionContext>>,
    Extension(lists): Extension<Arc<UsageLists>>,
    Extension(surveys): Extension<Arc<StoreSurveys>>,
    rights: Rights,
    headers: HeaderMap,
) -> Result<MetricsResponse, Problem> {
    rights.may_inspect()?;
    let (topics, subscribers, stores) = tokio::try_join!(
        lists.topics(&context, "**", MAX_TOPICS),
        lists.subscribers(&context, "**", MAX_SUBSCRIPTIONS),
        async { Ok(surveys.get(&context, &rights, Scope::Cluster).await.ok().flatten()) },
    )?;
    exposition::respond(&headers, move |writer| {
        write(writer, "cluster_", topics.topics(), subscribers.subscribers(), &rights)?;
        store_metrics::write(writer, "cluster_", stores.as_ref())
    })
}

/// The names begin with `prefix`, so that a sum over one metric never counts a topic twice.
pub(super) fn write(
    writer: &mut MetricsWriter<'_>,
    prefix: &str,
    topics: &[TopicUsage],
    subscribers: &[Subscriber],
    rights: &Rights,
) -> fmt::Result {
    let topics = topics.iter().filter(|topic| topic.publishers() > 0);
    let topics = Vec::from_iter(topics.map(|topic| ([("topic", topic.name())], topic)));
    let mut of_topics = |name, help, value: fn(&TopicUsage) -> f64| {
        let series = Vec::from_iter(topics.iter().map(|(labels, it)| (&labels[..], value(it))));
        writer.gauges(&format!("{prefix}topic_{name}"), help, &series)
    };
    of_topics(
        "messages_per_second",
        "Messages published on a busy topic.",
        TopicUsage::messages_per_second,
    )?;
    of_topics("bytes_per_second", "The bytes of their payloads.", TopicUsage::bytes_per_second)?;

    let ids = Vec::from_iter(
        subscribers.iter().map(|it| [it.node().to_string(), it.number().to_string()]),
    );
    let labelled = subscribers.iter().zip(&ids).map(|(it, [node, number])| {
        let labels = [
            ("node", &**node),
            ("name", it.name()),
            ("subscription", number),
            ("pattern", it.pattern()),
            ("queue", it.queue().unwrap_or_default()),
            ("client", client_of(it, rights).unwrap_or_default()),
        ];
        (labels, it)
    });
    let labelled = Vec::from_iter(labelled);
    let mut of_subscriptions = |name, help, value: fn(&Subscriber) -> Option<f64>| {
        let series = labelled.iter().filter_map(|(labels, it)| Some((&labels[..], value(it)?)));
        writer.gauges(&format!("{prefix}subscription_{name}"), help, &Vec::from_iter(series))
    };
    of_subscriptions("lag_messages", "Messages that a subscription has yet to read.", |it| {
        it.behind().map(|count| count as f64)
    })?;
    of_subscriptions("lag_seconds", "The age of the oldest of them.", |it| {
        it.behind().map(|_| it.lag().as_secs_f64())
    })?;
    of_subscriptions("absent", "1 if its node or its client has gone without a word.", |it| {
        Some(f64::from(it.state() == SubscriberState::Absent))
    })
}
