//! A URL's query as a route's own type. A parameter that is misspelt is an error, never ignored.

use std::time::Duration;

use axum::{extract::FromRequestParts, http::request::Parts};
use percent_encoding::percent_decode_str;
use rootcast_base::excerpt;
use rootcast_formats::{parse_duration, parse_wait};
use serde::{Deserialize, Deserializer, de, de::DeserializeOwned};

use super::problem::{Problem, describe};

/// The query, without `token`, which [`Rights`](crate::Rights) reads.
#[derive(Debug)]
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parse(parts, |_| true).map(Self)
    }
}

/// Reads the parameters whose names are wanted, for a query that two types share.
pub(crate) fn parse<T: DeserializeOwned>(
    parts: &Parts,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<T, Problem> {
    let query = parts.uri.query().unwrap_or_default();
    // The parser would replace invalid bytes, and the result would name another topic.
    if percent_decode_str(query).decode_utf8().is_err() {
        return Err(Problem::bad_request("the query is not UTF-8"));
    }
    let own = query.split('&').filter(|pair| {
        !pair.starts_with("token=") && is_wanted(pair.split_once('=').map_or(pair, |it| it.0))
    });
    let own = Vec::from_iter(own).join("&");
    let form = serde_html_form::Deserializer::from_bytes(own.as_bytes());
    serde_path_to_error::deserialize(form).map_err(|error| {
        // The parser reports a repeated parameter as an "unsupported value".
        let why = describe(&error).replace("unsupported value", "a parameter is given twice");
        Problem::bad_request(format_args!("bad query: {why}"))
    })
}

/// The parameter `limit`, or its default.
pub(crate) fn limit(asked: Option<usize>, default: usize, most: usize) -> Result<usize, Problem> {
    let limit = Some(asked.unwrap_or(default)).filter(|limit| (1..=most).contains(limit));
    limit.ok_or_else(|| Problem::bad_request(format_args!("`limit` is 1 to {most}")))
}

/// For an optional text whose empty value must not be taken for a missing one.
pub(crate) fn even_if_empty<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<String>, D::Error> {
    String::deserialize(deserializer).map(Some)
}

/// A time that a client gives as text, such as `5s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DurationParam(Duration);

impl From<DurationParam> for Duration {
    fn from(param: DurationParam) -> Self {
        param.0
    }
}

impl<'de> Deserialize<'de> for DurationParam {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        time(deserializer, parse_duration).map(Self)
    }
}

/// A [`DurationParam`] that may be zero.
#[derive(Clone, Copy)]
pub(crate) struct WaitParam(pub Duration);

impl<'de> Deserialize<'de> for WaitParam {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        time(deserializer, parse_wait).map(Self)
    }
}

fn time<'de, D: Deserializer<'de>>(
    deserializer: D,
    parse: fn(&str) -> Result<Duration, String>,
) -> Result<Duration, D::Error> {
    let text = String::deserialize(deserializer)?;
    let refuse = |why| {
        de::Error::custom(format_args!("\"{}\" is no time such as 5s: {why}", excerpt(&text)))
    };
    parse(&text).map_err(refuse)
}
