//! The JSON of topics, patterns and subscribers. docs/cli-inspect.md describes each field.

use rootcast::{NodeId, PatternUsage, Subscriber, SubscriberState, TopicUsage};
use serde::Serialize;

use crate::{inspection::whole_millis, json::AsString};

/// How many rows a list has at most, unless it is asked for with a limit.
pub const DEFAULT_LIMIT: usize = 1000;

/// A topic in use.
#[derive(Serialize)]
pub struct TopicJson {
    topic: String,
    publishers: u64,
    subscribers: u64,
    messages_per_s: f64,
    bytes_per_s: f64,
    #[serde(skip_serializing_if = "is_zero")]
    slow: u64,
    #[serde(skip_serializing_if = "is_zero")]
    absent: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl From<&TopicUsage> for TopicJson {
    fn from(topic: &TopicUsage) -> Self {
        let rounded = |rate: f64| (rate * 10.0).round() / 10.0;
        Self {
            topic: topic.name().into(),
            publishers: topic.publishers(),
            subscribers: topic.subscribers(),
            messages_per_s: rounded(topic.messages_per_second()),
            bytes_per_s: rounded(topic.bytes_per_second()),
            slow: topic.slow(),
            absent: topic.absent(),
        }
    }
}

/// A pattern that is subscribed to.
#[derive(Serialize)]
pub struct PatternJson {
    pattern: String,
    subscribers: u64,
}

impl From<&PatternUsage> for PatternJson {
    fn from(usage: &PatternUsage) -> Self {
        Self { pattern: usage.pattern().into(), subscribers: usage.subscribers() }
    }
}

/// A subscription.
#[derive(Serialize)]
pub struct SubscriberJson {
    id: AsString<NodeId>,
    name: String,
    pattern: String,
    queue: Option<String>,
    behind: Option<u64>,
    state: AsString<SubscriberState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lag_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    responder: bool,
}

impl SubscriberJson {
    /// With another label for its client.
    pub fn with_client(self, client: Option<&str>) -> Self {
        Self { client: client.map(Into::into), ..self }
    }
}

impl From<&Subscriber> for SubscriberJson {
    fn from(subscriber: &Subscriber) -> Self {
        let state = subscriber.state();
        Self {
            id: AsString(subscriber.node()),
            name: subscriber.name().into(),
            pattern: subscriber.pattern().into(),
            queue: subscriber.queue().map(Into::into),
            behind: subscriber.behind(),
            state: AsString(state),
            lag_ms: (state != SubscriberState::Ok).then(|| whole_millis(subscriber.lag())),
            client: subscriber.client().map(Into::into),
            responder: subscriber.is_responder(),
        }
    }
}
