//! The metadata that a client sends with a payload: headers, a subject and a target.
//!
//! The form of a header decides its type, and its value never does: `zip:01234` and `zip:12345` are
//! both strings.

use rootcast::{Content, Headers, Value};
use rootcast_base::excerpt;
use rootcast_filter::json;

/// Reads `KEY:VALUE`, which is a string, or `KEY:=JSON`.
pub fn parse_header(text: &str) -> Result<(String, Value), String> {
    let parts = text.split_once(':').map(|(key, value)| (key.trim(), value));
    let (key, value) =
        parts.filter(|(key, _)| !key.is_empty()).ok_or("it must be KEY:VALUE or KEY:=JSON")?;
    let value = match value.strip_prefix('=') {
        Some(json) => json::read_value(json).map_err(|error| error.to_string())?,
        None => value.trim_start().into(),
    };
    Ok((key.into(), value))
}

/// Fails if a key is given twice.
pub fn headers(pairs: impl IntoIterator<Item = (String, Value)>) -> Result<Headers, String> {
    let mut headers = Headers::new();
    for (key, value) in pairs {
        if headers.insert(&key, value).is_some() {
            return Err(format!("the header \"{}\" is given twice", excerpt(&key)));
        }
    }
    Ok(headers)
}

/// Content with this metadata and an empty payload.
pub fn empty_content(headers: Headers, subject: Option<String>, target: Option<String>) -> Content {
    let content = Content::default().with_headers(headers);
    let content = subject.into_iter().fold(content, Content::with_subject);
    target.into_iter().fold(content, Content::with_target)
}
