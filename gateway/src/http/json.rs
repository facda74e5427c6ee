//! Renders JSON for event streams and the WebSocket.

use rootcast_formats::json::EventJson;

use crate::session::SessionEvent;

/// An event as the command line would print it.
pub(crate) fn of_event(event: &SessionEvent) -> EventJson<'_> {
    match event {
        SessionEvent::Message { message, .. } => EventJson::Message(message.into()),
        SessionEvent::Request { message, .. } => EventJson::Request(message.into()),
        SessionEvent::Gap(gap, _) => gap.into(),
        SessionEvent::Detached(_) => EventJson::Detached,
        SessionEvent::Attached(_) => EventJson::Attached,
        SessionEvent::Direct(message) => message.into(),
        SessionEvent::MissedDirect(count) => {
            EventJson::Gap { publisher: None, missed: Some(*count) }
        }
    }
}

/// On one line. `size` is a guess at its length.
pub(crate) fn write(value: &impl serde::Serialize, size: usize) -> String {
    let mut bytes = Vec::with_capacity(size + 256);
    serde_json::to_writer(&mut bytes, value).expect("every key is a string");
    String::from_utf8(bytes).expect("JSON is UTF-8")
}
