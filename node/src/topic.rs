//! From the application's text to a topic or a pattern.

use rootcast_engine::{self as engine, Pattern, Topic, TopicError};

use crate::Error;

pub(crate) fn parse_topic(topic: &str, settings: &engine::Settings) -> Result<Topic, Error> {
    settings.topic(topic).map_err(bad)
}

pub(crate) fn parse_reserved(topic: &str) -> Result<Topic, Error> {
    Topic::reserved(topic).map_err(bad)
}

/// The pattern of a subscription to one reserved topic.
pub(crate) fn reserved_pattern(patterns: &[String]) -> Result<Pattern, Error> {
    let [only] = patterns else { return Err(bad(TopicError::NotReserved)) };
    Pattern::new(parse_reserved(only)?.as_str()).map_err(|error| bad(error.into()))
}

pub(crate) fn parse_pattern(pattern: &str, settings: &engine::Settings) -> Result<Pattern, Error> {
    settings.pattern(pattern).map_err(bad)
}

fn bad(error: TopicError) -> Error {
    Error::BadTopic { reason: error.to_string() }
}
