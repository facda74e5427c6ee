//! How far this node had counted itself in the streams that it has lately forgotten. A subscription
//! that is dropped and taken again may get a message that is still under way, and the node must not
//! be in its receipt twice.

use std::{num::NonZeroUsize, time::Duration};

use lru::LruCache;
use rootcast_base::Time;

use super::{Offer, Relay};
use crate::{Seq, StreamId};

const STREAMS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// Makes relays, and remembers that much of them when they are dropped.
#[derive(Debug, Default)]
pub struct Counted {
    streams: Option<LruCache<StreamId, Seq>>,
    last_added: Time,
}

impl Counted {
    /// A relay for the stream that is offered. [`accept`](Relay::accept) the offer next.
    pub fn relay_for(&mut self, offer: &Offer) -> Relay {
        let counted = self.streams.as_mut().and_then(|streams| streams.pop(&offer.stream));
        Relay::new(offer, counted.unwrap_or_default())
    }

    /// Drops a relay.
    pub fn forget(&mut self, relay: Relay, now: Time) {
        if relay.counted() > Seq(0) {
            let streams = self.streams.get_or_insert_with(|| LruCache::sparse(STREAMS));
            streams.put(relay.stream(), relay.counted());
            self.last_added = now;
        }
    }

    /// Frees all, if the newest entry is so old that none of their messages can be under way.
    pub fn tidy(&mut self, now: Time, lifetime: Duration) {
        self.streams.take_if(|_| self.last_added + lifetime <= now);
    }
}
