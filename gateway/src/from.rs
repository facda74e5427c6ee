//! A subscription's `from`, which narrows it to what one node publishes.

use rootcast::{Event, NodeId};

use crate::json::AsString;

/// The client's filter, or else one that keeps other publishers' messages off the network. Two
/// constraints would pass what either one passes, so a client that has a filter is narrowed only by
/// [`is_from`].
pub(crate) fn constraint(filter: Option<&str>, from: Option<AsString<NodeId>>) -> Option<String> {
    filter.map(str::to_owned).or(from.map(|AsString(node)| format!("publisher == \"{node}\"")))
}

/// Whether an event concerns a client that may want only one node's messages.
pub(crate) fn is_from(event: &Event, node: Option<AsString<NodeId>>) -> bool {
    let publisher = match event {
        Event::Message(message) => Some(message.publisher()),
        Event::Gap(gap) => gap.publisher(),
        _ => None,
    };
    node.zip(publisher).is_none_or(|(node, publisher)| node.0 == publisher)
}
