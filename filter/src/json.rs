//! Reads headers and values from JSON text, and checks their limits before anything is built.
//!
//! serde_json rounds an integer that is past 64 bits to a float, and does not show its digits. So a
//! small tokenizer looks at the text first. It does not validate: serde_json does that.

use rootcast_base::excerpt;

use crate::{
    Headers, Value, ValueError,
    number::is_integer,
    value::too_long,
    wire::{MAX_BYTES, MAX_DEPTH, too_deep, too_large},
};

/// A piece of JSON text. Commas, colons and spaces are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonToken<'a> {
    /// `[`
    OpenArray,
    /// `{`
    OpenObject,
    /// `]` or `}`
    Close,
    /// What is between the quotation marks, with its escapes.
    String(&'a str),
    /// A number's text.
    Number(&'a str),
    /// `true`, `false` or `null`.
    Keyword,
}

impl JsonToken<'_> {
    /// A lower bound of the bytes that it takes, in the wire form and in a constraint's text.
    pub fn min_size(self) -> usize {
        match self {
            // An escape takes up to six bytes for one.
            Self::String(text) => {
                text.len().saturating_sub(5 * text.matches('\\').count()).max(text.len() / 6) + 1
            }
            _ => 1,
        }
    }
}

/// The tokens of a JSON text, in order. What is not JSON gives tokens that mean nothing.
pub fn tokens(json: &str) -> impl Iterator<Item = JsonToken<'_>> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        loop {
            let (start, first) = (at, *bytes.get(at)?);
            at += 1;
            return Some(match first {
                b'[' => JsonToken::OpenArray,
                b'{' => JsonToken::OpenObject,
                b']' | b'}' => JsonToken::Close,
                b'"' => {
                    while let Some(byte) = bytes.get(at).filter(|byte| **byte != b'"') {
                        at += if *byte == b'\\' { 2 } else { 1 };
                    }
                    at += 1;
                    JsonToken::String(&json[start + 1..json.len().min(at - 1)])
                }
                b'-' | b'0'..=b'9' => {
                    let is_part =
                        |it: &&u8| matches!(it, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-');
                    at += bytes[at..].iter().take_while(is_part).count();
                    JsonToken::Number(&json[start..at])
                }
                // Each of the three words has one of these letters.
                b't' | b'f' | b'n' => JsonToken::Keyword,
                _ => continue,
            });
        }
    })
}

/// Reads a value that a header can hold.
pub fn read_value(json: &str) -> Result<Value, ValueError> {
    check(json, "a value", MAX_DEPTH)?;
    serde_json::from_str(json).map_err(bad_json)
}

/// Reads an object as headers.
pub fn read_headers(json: &str) -> Result<Headers, ValueError> {
    check(json, "the headers", MAX_DEPTH + 1)?;
    match serde_json::from_str(json).map_err(bad_json)? {
        Value::Map(map) => Ok(Headers(map)),
        _ => Err(ValueError("the headers must be a JSON object".into())),
    }
}

/// Stops at the first token that is certain to be past a limit. The encoder has the exact size.
fn check(json: &str, what: &str, max_depth: usize) -> Result<(), ValueError> {
    let (mut size, mut depth) = (0, 0_usize);
    for token in tokens(json) {
        size += token.min_size();
        match token {
            _ if size > MAX_BYTES + 1 => return Err(too_large(what)),
            JsonToken::OpenArray | JsonToken::OpenObject if depth == max_depth => {
                return Err(too_deep(what));
            }
            JsonToken::OpenArray | JsonToken::OpenObject => depth += 1,
            JsonToken::Close => depth = depth.saturating_sub(1),
            JsonToken::Number(text) if is_integer(text) && text.parse::<i64>().is_err() => {
                return Err(too_long(excerpt(text)));
            }
            _ => {}
        }
    }
    Ok(())
}

fn bad_json(error: serde_json::Error) -> ValueError {
    ValueError(format!("bad JSON: {error}"))
}
