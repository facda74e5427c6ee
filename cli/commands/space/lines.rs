//! A tuple on a line: its array alone, or an object with what else is known of it.

use std::time::Duration;

use rootcast_space::{Entry, Error, Tuple};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

/// A tuple's text is passed on as it is, so that no number in it is rounded.
#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow)]
    tuple: &'a RawValue,
    ttl: Option<f64>,
}

pub fn print(entry: &Entry, as_object: bool) -> String {
    let tuple = entry.tuple();
    if !as_object {
        return format!("{tuple}\n");
    }
    let (id, space) = (entry.id(), Value::from(entry.space()));
    let ttl = Value::from(tuple.ttl().map(|ttl| ttl.as_millis() as f64 / 1000.0));
    format!("{{\"id\":{id},\"space\":{space},\"ttl\":{ttl},\"tuple\":{tuple}}}\n")
}

/// Reads either form.
pub fn parse(line: &str) -> Result<Tuple, String> {
    let cause = |error: Error| error.to_string();
    if !line.starts_with('{') {
        return line.parse().map_err(cause);
    }
    let Object { tuple, ttl } = serde_json::from_str(line).map_err(|error| {
        format!(r#"an object is as `export` prints it, with a "tuple": {:.200}"#, error.to_string())
    })?;
    let ttl = ttl.map(Duration::try_from_secs_f64).transpose();
    let ttl = ttl.map_err(|_| r#""ttl" is the seconds left to live, or null"#)?;
    let tuple = ttl.into_iter().fold(tuple.get().parse().map_err(cause)?, Tuple::with_ttl);
    tuple.check().map(|()| tuple).map_err(cause)
}
