//! Renders JSON for event streams and the WebSocket.

pub(crate) use rootcast_formats::json::*;

/// On one line. `size` is a guess at its length.
pub(crate) fn write(value: &impl serde::Serialize, size: usize) -> String {
    let mut bytes = Vec::with_capacity(size + 256);
    serde_json::to_writer(&mut bytes, value).expect("every key is a string");
    String::from_utf8(bytes).expect("JSON is UTF-8")
}
