//! Estimates the memory of a message, for the limits on what the gateway keeps for a client.
//!
//! Headers count by their size in memory, because tiny maps take a hundred times the size of their JSON.

use rootcast::{Content, Message, Value};

/// A B-tree allocates nodes of about this size, which are at least about half full.
const NODE_BYTES: usize = 640;
const ENTRIES_PER_NODE: usize = 6;

/// The estimate, in bytes.
pub(crate) fn of_content(content: &Content) -> usize {
    let names = [content.subject(), content.target()].into_iter().flatten().map(str::len);
    content.payload().len() + names.sum::<usize>() + of_map(content.headers().iter())
}

/// The same, with its topic.
pub(crate) fn of_message(message: &Message) -> usize {
    message.topic().len() + of_content(message.content())
}

fn of_map<'a>(entries: impl ExactSizeIterator<Item = (&'a str, &'a Value)>) -> usize {
    of_nodes(entries.len()) + entries.map(|(name, it)| name.len() + of_value(it)).sum::<usize>()
}

fn of_nodes(entries: usize) -> usize {
    entries.div_ceil(ENTRIES_PER_NODE) * NODE_BYTES
}

/// What it owns on the heap. Headers are at most 16 deep, which bounds the recursion.
fn of_value(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => size_of_val(&items[..]) + items.iter().map(of_value).sum::<usize>(),
        Value::Set(items) => of_nodes(items.len()) + items.iter().map(of_value).sum::<usize>(),
        Value::Map(map) => of_map(map.iter().map(|(name, it)| (name.as_str(), it))),
        _ => 0,
    }
}
