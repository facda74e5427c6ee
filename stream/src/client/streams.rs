//! Finds, creates and lists streams, in all of a cluster's stores.

use std::time::Duration;

use futures_util::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use rootcast::{Node, internal};
use rootcast_store::{Error, ErrorKind, check_name};
use rootcast_store_client::{StoreClient, append::STREAM_SERVICE};
use tokio::time::sleep;

use super::{
    Stream, StreamInfo,
    calls::{CallMode, StoreCalls, StreamAddress, about_stream},
};
use crate::{
    StreamConfig,
    config::{StoredConfig, invalid},
    wire::{Definition, Refusal, StreamCall, StreamOperation, StreamReport},
};

/// A client of a cluster's streams. Clones are cheap. Publishing needs none: a stream stores what any
/// node [publishes](rootcast::Node::publish) on its patterns.
#[derive(Clone, Debug)]
pub struct Client {
    stores: rootcast_store::Client,
}

impl Client {
    /// A client on a member or a guest.
    pub fn new(node: &Node) -> Self {
        Self { stores: rootcast_store::Client::new(node) }
    }

    /// How long a call waits for a store, or for its leader, without progress. The default is 10 s.
    /// Workers, and readers that follow, wait for any time.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { stores: self.stores.with_timeout(timeout) }
    }

    /// Creates a stream in the cluster's only store, and returns once it is in force: every matching
    /// message that is published from then on is stored.
    ///
    /// It succeeds if the same stream exists, and fails with [`ErrorKind::Conflict`] if another has the name.
    pub async fn create(&self, name: &str, config: StreamConfig) -> Result<Stream, Error> {
        self.create_where(None, name, config.into()).await
    }

    /// As [`create`](Self::create), in the store of this name.
    pub async fn create_in(
        &self,
        store: &str,
        name: &str,
        config: StreamConfig,
    ) -> Result<Stream, Error> {
        self.create_where(Some(store), name, config.into()).await
    }

    async fn create_where(
        &self,
        store: Option<&str>,
        name: &str,
        config: StoredConfig,
    ) -> Result<Stream, Error> {
        check_name("stream", name)?;
        config
            .patterns
            .iter()
            .try_for_each(|it| internal::check_pattern(self.stores.node(), it))
            .map_err(invalid)?;
        config.check()?;
        let named = if store.is_some() {
            Some(self.stores.find(store, STREAM_SERVICE).await?)
        } else {
            None
        };
        let all = self.stores.find_all(STREAM_SERVICE).await?;
        let (target, definition) = match self.find_in(&all, name).await? {
            Some((found, _)) if named.as_ref().is_some_and(|it| it.id() != found.store.id()) => {
                let why = format!("it exists already, in the store {:?}", found.store.name());
                return Err(about_stream(name, Refusal(ErrorKind::Conflict, why)));
            }
            Some((found, definition)) => {
                (found, definition.if_configured_as(&config).map_err(|it| about_stream(name, it))?)
            }
            None => {
                let target = self.calls_to(&match (named, &all[..]) {
                    (Some(store), _) => store,
                    (None, [only]) => only.clone(),
                    (None, _) => self.stores.find(None, STREAM_SERVICE).await?,
                });
                let created = target
                    .call(name, &StreamCall::Create(name.into(), config), CallMode::Once)
                    .await?;
                (target, created.value)
            }
        };
        let address = StreamAddress::new(target, definition);
        address.call::<()>(StreamOperation::AwaitInForce, CallMode::Repeatable).await?;
        Ok(Stream::new(address))
    }

    /// The stream of this name. It fails with [`ErrorKind::NoStore`] if no live store has it, and with
    /// [`ErrorKind::Conflict`] if two have.
    pub async fn open(&self, name: &str) -> Result<Stream, Error> {
        check_name("stream", name)?;
        self.open_among(&self.stores.find_all(STREAM_SERVICE).await?, name).await
    }

    /// As [`open`](Self::open), in the store of this name.
    pub async fn open_in(&self, store: &str, name: &str) -> Result<Stream, Error> {
        check_name("stream", name)?;
        self.open_among(&[self.stores.find(Some(store), STREAM_SERVICE).await?], name).await
    }

    async fn open_among(&self, stores: &[StoreClient], name: &str) -> Result<Stream, Error> {
        let found = self.find_in(stores, name).await?;
        let found = found.ok_or_else(|| {
            ErrorKind::NoStore.because(format_args!("no live store has the stream {name:?}"))
        })?;
        Ok(Stream::new(StreamAddress::new(found.0, found.1)))
    }

    /// The streams of every live store, by name, with their consumers. It fails if there is no such store,
    /// or one has no leader.
    pub async fn list(&self) -> Result<Vec<StreamInfo>, Error> {
        let stores = self.stores.find_all(STREAM_SERVICE).await?;
        let lists = try_join_all(stores.iter().map(|store| self.list_of(store))).await?;
        let mut streams = Vec::from_iter(lists.into_iter().flatten());
        streams.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(streams)
    }

    /// The same, for one store.
    pub async fn list_in(&self, store: &str) -> Result<Vec<StreamInfo>, Error> {
        self.list_of(&self.stores.find(Some(store), STREAM_SERVICE).await?).await
    }

    async fn list_of(&self, store: &StoreClient) -> Result<Vec<StreamInfo>, Error> {
        let (calls, mut streams) = (self.calls_to(store), Vec::<StreamInfo>::new());
        loop {
            let after = streams.last().map(|last| last.name.clone()).unwrap_or_default();
            let page: Vec<StreamReport> =
                calls.call("", &StreamCall::List { after }, CallMode::Repeatable).await?.value;
            if page.is_empty() {
                return Ok(streams);
            }
            streams.extend(page.into_iter().map(|report| StreamInfo::new(store.name(), report)));
        }
    }

    fn calls_to(&self, store: &StoreClient) -> StoreCalls {
        StoreCalls { stores: self.stores.clone(), store: store.clone() }
    }

    /// A store that does not answer is an error only if no other has the stream. Two may have it, if one
    /// was down when the other's was created.
    async fn find_in(
        &self,
        stores: &[StoreClient],
        name: &str,
    ) -> Result<Option<(StoreCalls, Definition)>, Error> {
        let ask = |calls: StoreCalls| async move {
            let found = calls
                .call::<Option<Definition>>(
                    name,
                    &StreamCall::Find(name.into()),
                    CallMode::Repeatable,
                )
                .await?;
            Ok::<_, Error>(found.value.map(|definition| (calls, definition)))
        };
        let (mut answers, mut outcome) =
            (FuturesUnordered::from_iter(stores.iter().map(|it| ask(self.calls_to(it)))), Ok(None));
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(None) => {}
                Ok(Some(found)) => {
                    let heartbeat = internal::store_network(self.stores.node()).timing().heartbeat;
                    let others: Vec<_> = answers.take_until(sleep(heartbeat * 2)).collect().await;
                    return match others.into_iter().flatten().flatten().next() {
                        Some((twin, _)) => Err(in_two_stores(name, [&found.0, &twin])),
                        None => Ok(Some(found)),
                    };
                }
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }
}

fn in_two_stores(name: &str, stores: [&StoreCalls; 2]) -> Error {
    let mut names = stores.map(|calls| calls.store.name());
    names.sort_unstable();
    let [one, other] = names;
    let why = format!(
        "the stores {one:?} and {other:?} each have one; delete one with `rootcast stream delete {name} --store STORE`"
    );
    about_stream(name, Refusal(ErrorKind::Conflict, why))
}
