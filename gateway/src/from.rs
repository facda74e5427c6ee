//! A subscription's `from`, which narrows it to what one node publishes.

use rootcast::{Event, NodeId};

use crate::json::Text;

/// The client's filter, or else one that keeps other publishers' messages off the network. Both
/// together would pass what either does, so beside a filter only [`is_from`] applies.
pub(crate) fn constraint(filter: Option<&str>, from: Option<Text<NodeId>>) -> Option<String> {
    filter.map(str::to_owned).or(from.map(|Text(node)| format!("publisher == \"{node}\"")))
}

/// Whether an event concerns a client that may want only one node's messages.
pub(crate) fn is_from(event: &Event, node: Option<Text<NodeId>>) -> bool {
    let publisher = match event {
        Event::Message(message) => Some(message.publisher()),
        Event::Gap(gap) => gap.publisher(),
        _ => None,
    };
    node.zip(publisher).is_none_or(|(node, publisher)| node.0 == publisher)
}
