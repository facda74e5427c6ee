//! Which stores a topic's messages go to. Every publish asks, so the answers are cached.

use std::sync::Arc;

use foldhash::HashMap;
use rootcast_base::Time;
use rootcast_overlay::Key;

use crate::{
    interest::{RemoteInterest, StoreRef, StreamListValidity},
    multicast::MulticastState,
    topic::Topic,
};

#[derive(Clone, Debug)]
pub(crate) enum Route {
    /// The topic has no stream.
    Plain,
    /// This node has no valid list of the streams in this tree.
    Unknown(Key),
    Stores(Arc<[StoreStreams]>),
}

/// A store, and those of its streams that take a topic. There is one at least.
#[derive(Debug)]
pub(crate) struct StoreStreams {
    pub store: StoreRef,
    pub streams: Arc<[Arc<str>]>,
}

/// A topic's entry goes when this node stops publishing in any tree, since the version then changes.
#[derive(Debug, Default)]
pub(super) struct RouteCache {
    version: u64,
    routes: HashMap<Topic, (Route, Option<Time>)>,
    /// The last topic that was found to have no stream, which is tried before the hash.
    last_plain: Option<Topic>,
}

impl RouteCache {
    #[inline]
    pub fn get(&self, topic: &Topic, now: Time) -> Option<Route> {
        if self.last_plain.as_ref() == Some(topic) {
            return Some(Route::Plain);
        }
        let (route, until) = self.routes.get(topic)?;
        until.is_none_or(|until| now < until).then(|| route.clone())
    }

    /// Forgets all routes if any may have changed.
    #[inline]
    pub fn follow(&mut self, remote: &RemoteInterest) {
        if self.version != remote.streams_version() {
            *self = Self { version: remote.streams_version(), ..Self::default() };
        }
    }

    /// Asks the trees, and keeps the answer if they know it.
    pub fn look_up(&mut self, topic: &Topic, multicast: &MulticastState, now: Time) -> Route {
        let mut until = None::<Time>;
        for key in topic.keys() {
            let validity = multicast.tree_interest(key).map(|tree| tree.stream_list_validity());
            match validity.filter(|validity| validity.is_valid_at(now)) {
                None => return Route::Unknown(key),
                Some(StreamListValidity::ValidUntil(at)) => {
                    until = Some(at.min(until.unwrap_or(at)))
                }
                Some(_) => {}
            }
        }
        let stores = listed_stores(topic, multicast);
        if stores.is_empty() && until.is_none() {
            self.last_plain = Some(topic.clone());
        }
        let route = if stores.is_empty() { Route::Plain } else { Route::Stores(stores) };
        self.routes.insert(topic.clone(), (route.clone(), until));
        route
    }
}

/// The streams that this node knows of for a topic, whether or not there may be more.
pub(super) fn listed_stores(topic: &Topic, multicast: &MulticastState) -> Arc<[StoreStreams]> {
    let trees = topic.keys().filter_map(|key| multicast.tree_interest(key));
    let mut streams = Vec::from_iter(trees.flat_map(|tree| tree.streams_on(topic.as_str())));
    streams.sort_unstable();
    streams.dedup();
    let stores =
        streams.chunk_by(|one, next| one.store == next.store).map(|of_store| StoreStreams {
            store: of_store[0].store.clone(),
            streams: of_store.iter().map(|stream| stream.name.clone()).collect(),
        });
    stores.collect()
}
