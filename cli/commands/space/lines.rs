//! A tuple as one line of JSON: a bare array, or an object that adds its id, space and time to
//! live.

use std::time::Duration;

use rootcast_space::{Entry, Error, Tuple};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

/// A tuple's text is passed on as it is, so that no number in it is rounded. Another key is refused,
/// since it may be a misspelt time to live.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TupleObject<'a> {
    #[serde(borrow)]
    tuple: &'a RawValue,
    ttl_ms: Option<u64>,
    #[serde(default, rename = "id")]
    _id: IgnoredAny,
    #[serde(default, rename = "space")]
    _space: IgnoredAny,
}

pub fn print(entry: &Entry, as_object: bool) -> String {
    let tuple = entry.tuple();
    if !as_object {
        return format!("{tuple}\n");
    }
    let (id, space) = (entry.id(), Value::from(entry.space()));
    let ttl = Value::from(tuple.ttl().map(|ttl| ttl.as_millis() as u64));
    format!("{{\"id\":{id},\"space\":{space},\"ttl_ms\":{ttl},\"tuple\":{tuple}}}\n")
}

/// Reads either form.
pub fn parse(line: &str) -> Result<Tuple, String> {
    let cause = |error: Error| error.to_string();
    if !line.starts_with('{') {
        return line.parse().map_err(cause);
    }
    let TupleObject { tuple, ttl_ms, .. } = serde_json::from_str(line).map_err(|error| {
        format!(r#"an object is as `export` prints it, with a "tuple": {:.200}"#, error.to_string())
    })?;
    let ttl = ttl_ms.map(Duration::from_millis);
    let tuple = ttl.into_iter().fold(tuple.get().parse().map_err(cause)?, Tuple::with_ttl);
    tuple.check().map(|()| tuple).map_err(cause)
}
