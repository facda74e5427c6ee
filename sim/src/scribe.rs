//! Which deliveries plain Scribe would have made, which forwards each message once and repairs no
//! loss. The engines run unchanged, and this module only watches their frames.
//!
//! A frame is an *original* if it is no replay, and its sender has the messages from an original or
//! has published them. A node that no original of a message has reached would have lost it.

use std::collections::{BTreeMap, BTreeSet};

use rootcast_engine::{Time, Transmit};

use crate::{SimMessage, SimNode};

#[derive(Debug, Default)]
pub(crate) struct PlainScribe(BTreeMap<SimMessage, Spread>);

/// Where the originals of one message have come.
#[derive(Debug)]
struct Spread {
    publisher: SimNode,
    first_sent: Time,
    reached: BTreeSet<SimNode>,
}

impl PlainScribe {
    /// The messages of which a frame that is being sent is an original.
    pub fn originals(&mut self, now: Time, from: SimNode, frame: &Transmit) -> Vec<SimMessage> {
        let is_original = |message: &SimMessage| {
            let unsent = || Spread { publisher: from, first_sent: now, reached: BTreeSet::new() };
            let spread = self.0.entry(*message).or_insert_with(unsent);
            // A publisher may also relay its own message. But if that has reached nobody, it is
            // sending it again to a new root.
            let is_first_try = spread.first_sent == now || !spread.reached.is_empty();
            spread.reached.contains(&from) || (from == spread.publisher && is_first_try)
        };
        messages_in(&frame.body).filter(|_| !frame.is_replay).filter(is_original).collect()
    }

    pub fn note_received(&mut self, node: SimNode, originals: &[SimMessage]) {
        for message in originals {
            self.0.entry(*message).and_modify(|spread| _ = spread.reached.insert(node));
        }
    }

    pub fn has_reached(&self, message: SimMessage, node: SimNode) -> bool {
        self.0.get(&message).is_none_or(|it| it.publisher == node || it.reached.contains(&node))
    }
}

/// Finds the payloads in a frame's body. Each repeats a word that holds its number and its size.
fn messages_in(mut body: &[u8]) -> impl Iterator<Item = SimMessage> {
    std::iter::from_fn(move || {
        while let Some(word) = body.first_chunk::<8>() {
            let bits = u64::from_le_bytes(*word);
            let (message, size) = (SimMessage(bits as u32 as usize), (bits >> 32) as usize);
            let payload = body.get(..size).filter(|_| size >= word.len());
            if payload.is_some_and(|it| it.chunks(8).all(|chunk| word.starts_with(chunk))) {
                body = &body[size..];
                return Some(message);
            }
            body = &body[1..];
        }
        None
    })
}
