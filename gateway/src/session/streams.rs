//! A client's commands on stores and streams, apart from working as a consumer.
//!
//! The right to a stream's name is checked before any store is asked, so a refusal does not tell whether
//! the stream exists. Its patterns are checked on the handle that is then read, and a handle never reaches
//! a later stream of the same name.

use std::time::Duration;

use futures_util::stream::unfold;
use rootcast::NodeId;
use rootcast_clock::{Instant, timeout_at};
use rootcast_store::{StoreStatus, check_name};
use rootcast_stream::{
    Position, ReadOptions, Start, StoredMessage, Stream, StreamConfig, StreamEvent, StreamInfo,
};

use super::client::Session;
use crate::{ClientError, access::StreamAction, footprint};

/// A page, or the jobs of a fetch, end with the message at which they take this much memory.
pub(super) const MAX_ANSWER_BYTES: usize = 2 << 20;
/// A page ends after this long, so that a filter which matches little cannot keep one call scanning.
const MAX_PAGE_TIME: Duration = Duration::from_secs(1);

type Result<T> = std::result::Result<T, ClientError>;

/// A session, with clients of the stores that wait as long as it has asked for.
pub(crate) struct StreamSession {
    pub session: Session,
    stores: rootcast_store::Client,
    streams: rootcast_stream::Client,
    pub(super) timeout: Duration,
}

/// Consecutive events of a stream.
pub(crate) struct StreamPage {
    pub events: Vec<StreamEvent>,
    /// Where the next page begins.
    pub next: Position,
    /// Whether it is known to reach the end that the stream had when it was begun.
    pub is_at_end: bool,
}

impl StreamSession {
    pub fn new(session: Session, timeout: Option<Duration>) -> Result<Self> {
        let (timeout, clients) =
            (session.context().timeout(timeout)?, session.context().clients()?);
        let stores = clients.stores.clone().with_timeout(timeout);
        let streams = clients.streams.clone().with_timeout(timeout);
        Ok(Self { session, stores, streams, timeout })
    }

    /// The store of this name, or all that have a live replica.
    pub async fn stores(&self, name: Option<&str>) -> Result<Vec<StoreStatus>> {
        self.session.rights().may_see_stores()?;
        Ok(match name {
            Some(name) => vec![self.stores.status(name).await?],
            None => self.stores.list().await?,
        })
    }

    pub async fn remove_replica(&self, store: &str, node: NodeId) -> Result<()> {
        self.session.rights().may_manage_stores()?;
        self.stores.remove(store, node).await.map_err(ClientError::after_changing)
    }

    /// The streams that the client may see, of one store or of all.
    pub async fn list(&self, store: Option<&str>) -> Result<Vec<StreamInfo>> {
        let rights = self.session.rights();
        rights.may_list_streams()?;
        let mut streams = match store {
            Some(store) => self.streams.list_in(store).await?,
            None => self.streams.list().await?,
        };
        streams.retain(|stream| rights.sees_stream(&stream.name));
        Ok(streams)
    }

    pub async fn create(
        &self,
        store: Option<&str>,
        name: &str,
        config: StreamConfig,
    ) -> Result<StreamInfo> {
        self.check_name(StreamAction::Manage, name)?;
        config.patterns.iter().try_for_each(|pattern| self.session.check_pattern(pattern))?;
        let created = async {
            match store {
                Some(store) => self.streams.create_in(store, name, config).await?.info().await,
                None => self.streams.create(name, config).await?.info().await,
            }
        };
        created.await.map_err(ClientError::after_changing)
    }

    pub async fn info(&self, name: &str) -> Result<StreamInfo> {
        Ok(self.open(StreamAction::See, name).await?.info().await?)
    }

    pub async fn delete(&self, store: Option<&str>, name: &str) -> Result<()> {
        self.check_name(StreamAction::Manage, name)?;
        let stream = match store {
            Some(store) => self.streams.open_in(store, name).await?,
            None => self.streams.open(name).await?,
        };
        let deleted = stream.delete().await;
        self.session.context().leases.idle.forget(name, None);
        deleted.map_err(ClientError::after_changing)
    }

    pub async fn delete_consumer(&self, name: &str, consumer: &str) -> Result<()> {
        let deleted = self.open(StreamAction::Manage, name).await?.delete_consumer(consumer).await;
        self.session.context().leases.idle.forget(name, Some(consumer));
        deleted.map_err(ClientError::after_changing)
    }

    /// Some of a consumer's parked messages, from the first after the sequence number `after`.
    pub async fn parked(
        &self,
        name: &str,
        consumer: &str,
        after: u64,
    ) -> Result<Vec<StoredMessage>> {
        let stream = self.open_for_messages(StreamAction::Repair, name).await?;
        Ok(stream.parked(consumer, after).await?)
    }

    /// Returns how many parked messages are delivered again.
    pub async fn retry_parked(&self, name: &str, consumer: &str) -> Result<u64> {
        let stream = self.open(StreamAction::Repair, name).await?;
        stream.retry_parked(consumer).await.map_err(ClientError::after_changing)
    }

    /// Up to `limit` events.
    pub async fn read_page(
        &self,
        name: &str,
        start: Start,
        filter: Option<&str>,
        limit: usize,
    ) -> Result<StreamPage> {
        let options = read_options(start, filter)?;
        let stream = self.open_for_messages(StreamAction::Read, name).await?;
        let mut reader = stream.read(options).await?;
        let deadline = Instant::now() + MAX_PAGE_TIME;
        let (mut events, mut bytes, mut is_at_end) = (Vec::new(), 0, false);
        while events.len() < limit && bytes < MAX_ANSWER_BYTES && !is_at_end {
            // `next` would begin to fetch ahead, which a page that is already here does not need.
            let event = match reader.try_next() {
                Some(event) => Some(event),
                None => match timeout_at(deadline, reader.next()).await {
                    Ok(event) => event?,
                    Err(_) => break,
                },
            };
            if let Some(StreamEvent::Message(message)) = &event {
                bytes += footprint::of_message(message);
            }
            is_at_end = event.is_none();
            events.extend(event);
        }
        Ok(StreamPage { events, next: reader.position(), is_at_end })
    }

    /// The position that it begins at, and then each event with the position after it. They end after an
    /// error. It holds two of the store's answers at most, however slowly it is read.
    pub async fn follow(
        &self,
        name: &str,
        start: Start,
        filter: Option<&str>,
    ) -> Result<(Position, impl futures_util::Stream<Item = Result<(StreamEvent, Position)>> + use<>)>
    {
        let options = read_options(start, filter)?.follow();
        let stream = self.open_for_messages(StreamAction::Read, name).await?;
        let permit = self.session.reserve_patterns(1)?;
        let reader = stream.read(options).await?;
        let start = reader.position();
        let events = unfold(Some((reader, permit)), async |state| {
            let (mut reader, permit) = state?;
            Some(match reader.next().await.transpose()? {
                Ok(event) => (Ok((event, reader.position())), Some((reader, permit))),
                Err(error) => (Err(error.into()), None),
            })
        });
        Ok((start, events))
    }

    pub(super) fn check_name(&self, action: StreamAction, name: &str) -> Result<()> {
        check_name("stream", name)?;
        self.session.rights().may_use_stream(action, name)
    }

    pub(super) fn check_patterns(&self, stream: &Stream) -> Result<()> {
        let (rights, patterns) = (self.session.rights(), stream.config().patterns);
        patterns.iter().try_for_each(|pattern| rights.may_subscribe(pattern))
    }

    async fn open(&self, action: StreamAction, name: &str) -> Result<Stream> {
        self.check_name(action, name)?;
        Ok(self.streams.open(name).await?)
    }

    /// For a command that shows the stream's messages.
    pub(super) async fn open_for_messages(
        &self,
        action: StreamAction,
        name: &str,
    ) -> Result<Stream> {
        let stream = self.open(action, name).await?;
        self.check_patterns(&stream).map(|()| stream)
    }
}

fn read_options(start: Start, filter: Option<&str>) -> Result<ReadOptions> {
    let options = filter.into_iter().fold(ReadOptions::new().start(start), ReadOptions::filter);
    options.check().map(|()| options).map_err(ClientError::BadFilter)
}
