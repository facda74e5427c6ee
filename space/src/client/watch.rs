//! Following a space's changes. A watch reads the space's log from its own position, so it misses
//! nothing across a restart or a failover, and a slow one holds nobody up.

use std::{
    collections::VecDeque,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{
    Stream,
    stream::{self, AbortHandle, BoxStream, StreamExt},
};

use super::{
    Space,
    lease::ClientLease,
    rpc::{is_host_unavailable, unreadable},
};
use crate::{
    Change, ChangeKind, Error, Event, Template, WatchPosition, lock,
    wire::{LogPosition, Op, SpaceAnswer},
};

/// The committed changes to tuples that match a template before or after, in the order made.
///
/// Unless its space is pinned it goes on in each new latest version, with a gap if that is a copy of
/// an older one.
///
/// It waits out any absence of its host. It ends after an error, such as the loss of the right to read.
///
/// ```
/// # use rootcast_space::{Client, Host, Store};
/// use rootcast_space::{ChangeKind, Event, Type, template, tuple};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), rootcast::BoxError> {
/// # let folder = tempfile::tempdir()?;
/// # let node = rootcast::Node::builder().listen("127.0.0.1:0").start().await?;
/// # let host = Host::builder(Store::open(&folder)?).space("jobs").start(&node).await?;
/// # let jobs = Client::new(&node).open("jobs").await?;
/// let mut watch = jobs.watch(&template!["resize", Type::Int], ChangeKind::ALL).await?;
/// jobs.write(&tuple!["resize", 7]).await?;
///
/// let Some(Ok(Event::Change(change))) = watch.next().await else { panic!("it was in force") };
/// assert_eq!((change.before(), change.after()), (None, Some(&tuple!["resize", 7])));
/// # host.shutdown().await;
/// # Ok(node.shutdown().await?)
/// # }
/// ```
pub struct Watch {
    /// `None` only moves the position, past changes that do not match.
    events: BoxStream<'static, Result<(Option<Event>, LogPosition), Error>>,
    position: LogPosition,
}

/// Names a callback of one [`Client`](crate::Client).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallbackId(u64);

struct WatchReader {
    space: Space,
    template: Template,
    kinds: Vec<ChangeKind>,
    lease: ClientLease,
    /// How far it has read.
    position: Option<LogPosition>,
    has_more: bool,
    buffered: VecDeque<(Option<Event>, LogPosition)>,
}

impl Space {
    /// Returns once it is in force: it yields every such change that is committed from then on.
    pub async fn watch(&self, template: &Template, kinds: &[ChangeKind]) -> Result<Watch, Error> {
        self.watch_after(template, kinds, None).await
    }

    /// Goes on where an earlier watch of this space [was](Watch::position), even that of another program.
    /// It begins with a gap if the space no longer has all changes since, or the position is not its own.
    pub async fn watch_from(
        &self,
        template: &Template,
        kinds: &[ChangeKind],
        position: WatchPosition,
    ) -> Result<Watch, Error> {
        self.watch_after(template, kinds, Some(position.0)).await
    }

    async fn watch_after(
        &self,
        template: &Template,
        kinds: &[ChangeKind],
        after: Option<LogPosition>,
    ) -> Result<Watch, Error> {
        let lease_number = self.client.shared.next_number();
        let mut reader = WatchReader {
            space: self.clone(),
            template: template.clone(),
            kinds: ChangeKind::ALL.iter().copied().filter(|kind| kinds.contains(kind)).collect(),
            lease: ClientLease::new(self, lease_number),
            position: after,
            has_more: false,
            buffered: VecDeque::new(),
        };
        let reached = reader.fetch().await?;
        let events = stream::try_unfold(reader, async |mut it| Ok(Some((it.next().await?, it))));
        Ok(Watch { events: events.fuse().boxed(), position: after.unwrap_or(reached) })
    }

    /// Has `callback` called with each item of such a [`watch`](Self::watch), in order, in a task
    /// of its own, until it is [cancelled](Self::cancel) or the watch ends. A panic affects only
    /// that call.
    pub async fn on_change(
        &self,
        template: &Template,
        kinds: &[ChangeKind],
        mut callback: impl FnMut(Result<Event, Error>) + Send + 'static,
    ) -> Result<CallbackId, Error> {
        let (mut events, cancel) = stream::abortable(self.watch(template, kinds).await?);
        let shared = self.client.shared.clone();
        let id = CallbackId(shared.next_number());
        lock(&shared.callbacks).insert(id.0, cancel);
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                if catch_unwind(AssertUnwindSafe(|| callback(event))).is_err() {
                    tracing::warn!("a space's callback panicked");
                }
                tokio::task::coop::consume_budget().await;
            }
            lock(&shared.callbacks).remove(&id.0);
        });
        Ok(id)
    }

    /// Ends a callback of this handle's client, and returns whether there was one. A call that has
    /// begun still finishes.
    pub fn cancel(&self, id: CallbackId) -> bool {
        lock(&self.client.shared.callbacks).remove(&id.0).inspect(AbortHandle::abort).is_some()
    }
}

impl WatchReader {
    async fn next(&mut self) -> Result<(Option<Event>, LogPosition), Error> {
        loop {
            if let Some(event) = self.buffered.pop_front() {
                return Ok(event);
            } else if !self.has_more {
                self.space.await_wakeup(self.lease.number).await;
            }
            self.fetch()
                .await
                .map(drop)
                .or_else(|error| if is_host_unavailable(&error) { Ok(()) } else { Err(error) })?;
        }
    }

    /// Returns how far it has read.
    async fn fetch(&mut self) -> Result<LogPosition, Error> {
        let (lease_number, template, kinds) =
            (self.lease.number, self.template.0.clone(), self.kinds.clone());
        let op = Op::Watch { lease_number, template, kinds, after: self.position };
        let SpaceAnswer::Changes { events, position, has_more } = self.space.call(op).await? else {
            return Err(unreadable());
        };
        (self.position, self.has_more) = (Some(position), has_more);
        let event =
            |change: Option<_>| change.map_or(Event::Gap, |it| Event::Change(Change::new(it)));
        self.buffered.extend(events.into_iter().map(|(it, after)| (Some(event(it)), after)));
        self.buffered.push_back((None, position));
        Ok(position)
    }
}

impl Watch {
    /// Waits for the next event.
    ///
    /// Cancel-safe: a cancelled call takes no event.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        StreamExt::next(self).await
    }

    /// A place after every event that it has yielded, and before every other. While it is awaited, this
    /// also moves past the changes that do not match.
    pub fn position(&self) -> WatchPosition {
        WatchPosition(self.position)
    }
}

impl Stream for Watch {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some(item) = ready!(self.events.poll_next_unpin(cx)) {
            let event = item.map(|(event, position)| {
                self.position = position;
                event
            });
            if let Some(event) = event.transpose() {
                return Poll::Ready(Some(event));
            }
        }
        Poll::Ready(None)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
