//! Following a space's changes. A watch reads the host's log from its own position, so it misses
//! nothing across a restart of the host, and a slow one holds nobody up.

use std::{
    collections::VecDeque,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use futures_util::{
    Stream,
    stream::{self, AbortHandle, BoxStream, StreamExt},
};

use super::{
    Space,
    lease::ClientLease,
    rpc::{is_host_unavailable, unreadable},
    wakeups::WakeupListener,
};
use crate::{
    Change, ChangeKind, Error, Event, Template, lock,
    wire::{LogPosition, Op, SpaceAnswer, VersionNumber},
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
pub struct Watch(BoxStream<'static, Result<Event, Error>>);

/// Names a callback of one [`Client`](crate::Client).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallbackId(u64);

struct WatchReader {
    space: Space,
    template: Template,
    kinds: Vec<ChangeKind>,
    wakeup: WakeupListener,
    lease: ClientLease,
    /// The position in the host's log, and the version that the watch is reading there.
    position: Option<(LogPosition, VersionNumber)>,
    has_more: bool,
    buffered: VecDeque<Event>,
}

impl Space {
    /// Returns once it is in force: it yields every such change that is committed from then on.
    pub async fn watch(&self, template: &Template, kinds: &[ChangeKind]) -> Result<Watch, Error> {
        let lease_number = self.client.shared.next_number();
        let mut reader = WatchReader {
            space: self.clone(),
            template: template.clone(),
            kinds: ChangeKind::ALL.iter().copied().filter(|kind| kinds.contains(kind)).collect(),
            wakeup: WakeupListener::new([(&self.client.shared.wakeups, lease_number)]),
            lease: ClientLease::new(self, lease_number),
            position: None,
            has_more: false,
            buffered: VecDeque::new(),
        };
        reader.fetch().await?;
        let events = stream::try_unfold(reader, async |mut it| Ok(Some((it.next().await?, it))));
        Ok(Watch(events.fuse().boxed()))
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
    async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(event) = self.buffered.pop_front() {
                return Ok(event);
            } else if !self.has_more {
                self.wakeup.wait().await;
            }
            self.fetch()
                .await
                .or_else(|error| if is_host_unavailable(&error) { Ok(()) } else { Err(error) })?;
        }
    }

    async fn fetch(&mut self) -> Result<(), Error> {
        let (lease_number, template, kinds) =
            (self.lease.number, self.template.0.clone(), self.kinds.clone());
        let (pinned, after) = (self.space.address.version, self.position);
        let op = match pinned {
            Some(_) => Op::Watch { lease_number, template, kinds, after: after.map(|it| it.0) },
            None => Op::WatchLatest { lease_number, template, kinds, after },
        };
        let (has_gap, changes, position, has_more) = match (self.space.call(op).await?, pinned) {
            (SpaceAnswer::Changes { has_gap, changes, position, has_more }, Some(version)) => {
                (has_gap, changes, (position, version), has_more)
            }
            (SpaceAnswer::LatestChanges { has_gap, changes, position, has_more }, None) => {
                (has_gap, changes, position, has_more)
            }
            _ => return Err(unreadable()),
        };
        (self.position, self.has_more) = (Some(position), has_more);
        self.buffered.extend(has_gap.then_some(Event::Gap));
        self.buffered.extend(changes.into_iter().map(|it| Event::Change(Change::new(it))));
        Ok(())
    }
}

impl Watch {
    /// Waits for the next event.
    ///
    /// Cancel-safe: a cancelled call takes no event.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        self.0.next().await
    }
}

impl Stream for Watch {
    type Item = Result<Event, Error>;

    fn poll_next(
        mut self: std::pin::Pin<&mut Self>,
        cx: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
