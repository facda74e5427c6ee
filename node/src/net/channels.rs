//! All of a node's [channels](super::channel): dialling and accepting them, and answering the calls
//! that come on them.
//!
//! Every channel and every call runs in a task of the node, and the tables here have a connection
//! only while its task runs. So no handle and no caller's future keeps the port bound.

use std::{
    collections::HashMap,
    net::SocketAddr,
    num::NonZeroUsize,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use bytes::Bytes;
use lru::LruCache;
use quinn::{RecvStream, SendStream};
use rootcast_engine::{NodeId, Settings, admission::AdmissionRefusal};
use rootcast_store_client::{CallHandler, Lane, Parts, TransferProgress};
use tokio::sync::{oneshot, watch};

use super::{
    Admission, FrameHandler, Tasks,
    address::remote,
    admission::{AdmittedChannel, ChannelLane},
    channel::{Channel, OpenCall, OpenCalls, length_prefix, read_message, read_store_name},
    connection::CLOSE_DONE,
    peer_requests::{self, PeerRequest},
    refusal::refuse,
    rotation::close_if_revoked,
    served_stores::{ServedStore, ServedStores, join_parts},
};
use crate::support::lock;

/// How many members' addresses are remembered.
const MAX_ADDRESSES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
/// How many channels may be accepted for each of `max_connections`: one for each lane.
const CHANNELS_PER_CONNECTION: usize = 4;

type ChannelKey = (NodeId, ChannelLane);

pub(crate) struct Channels<R> {
    /// It has the socket.
    admission: Weak<Admission<R>>,
    me: NodeId,
    tasks: Tasks,
    doom_time: Duration,
    idle_timeout: Duration,
    max_connections: usize,
    stores: Arc<ServedStores>,
    table: Mutex<ChannelTable>,
}

struct ChannelTable {
    dialled: HashMap<ChannelKey, DialledChannel>,
    accepted: HashMap<ChannelKey, Arc<Channel>>,
    addresses: LruCache<NodeId, SocketAddr>,
}

#[derive(Clone)]
struct DialledChannel {
    calls: Arc<OpenCalls>,
    /// `None` until it is admitted. The sender is dropped when the dial fails or the channel ends.
    channel: watch::Receiver<Option<Arc<Channel>>>,
}

impl DialledChannel {
    fn has_ended(&self) -> bool {
        self.channel.has_changed().is_err()
            || self.channel.borrow().as_ref().is_some_and(|it| it.quic.close_reason().is_some())
    }
}

/// Takes a channel out of the table when its task ends, unless another has replaced it.
struct TableEntry<R> {
    channels: Arc<Channels<R>>,
    key: ChannelKey,
    calls: Arc<OpenCalls>,
}

impl<R> TableEntry<R> {
    fn remove(&self, table: &mut ChannelTable) {
        let is_own = |calls| Arc::ptr_eq(calls, &self.calls);
        let is_dialled = table.dialled.get(&self.key).is_some_and(|it| is_own(&it.calls));
        let is_accepted = table.accepted.get(&self.key).is_some_and(|it| is_own(&it.calls));
        if is_dialled {
            table.dialled.remove(&self.key);
        } else if is_accepted {
            table.accepted.remove(&self.key);
        }
    }

    /// Calls are opened under the table's lock, so none begins on a channel that closes as idle.
    fn remove_if_idle(&self) -> bool {
        let mut table = lock(&self.channels.table);
        let is_idle = self.calls.count() == 0;
        if is_idle {
            self.remove(&mut table);
        }
        is_idle
    }
}

impl<R> Drop for TableEntry<R> {
    fn drop(&mut self) {
        self.remove(&mut lock(&self.channels.table));
    }
}

impl<R: FrameHandler> Channels<R> {
    pub(super) fn new(admission: &Arc<Admission<R>>, settings: &Settings, tasks: &Tasks) -> Self {
        let (dialled, accepted) = Default::default();
        let addresses = LruCache::sparse(MAX_ADDRESSES);
        Self {
            admission: Arc::downgrade(admission),
            me: admission.endpoint.id(),
            tasks: tasks.clone(),
            doom_time: settings.doom_time(),
            idle_timeout: settings.idle_timeout,
            max_connections: settings.max_connections,
            stores: Arc::default(),
            table: Mutex::new(ChannelTable { dialled, accepted, addresses }),
        }
    }

    /// `None` if the name is served already.
    pub(crate) fn serve(&self, store: &str, handler: CallHandler) -> Option<ServedStore> {
        self.stores.insert(store, handler, self.tasks.child_token())
    }

    pub(crate) fn note_address(&self, peer: NodeId, address: SocketAddr) {
        lock(&self.table).addresses.put(peer, address);
    }

    pub(crate) fn last_address(&self, peer: NodeId) -> Option<SocketAddr> {
        lock(&self.table).addresses.get(&peer).copied()
    }

    /// Closes the channels with a peer that has just been barred.
    pub(crate) fn close_barred(&self, peer: NodeId) {
        let table = lock(&self.table);
        let dialled = table.dialled.iter().filter(|(key, _)| key.0 == peer);
        let accepted = table.accepted.iter().filter(|(key, _)| key.0 == peer);
        let channels = dialled.filter_map(|(_, it)| it.channel.borrow().clone());
        for channel in channels.chain(accepted.map(|(_, it)| it.clone())) {
            refuse(&channel.quic, &AdmissionRefusal::Barred);
        }
    }

    /// `None` if there is no response. `find_address` is called only if a dial is needed.
    pub(crate) async fn call(
        self: &Arc<Self>,
        (peer, store, lane): (NodeId, String, Lane),
        request: Parts,
        progress: TransferProgress,
        find_address: impl FnOnce() -> Option<SocketAddr>,
    ) -> Option<Bytes> {
        if peer == self.me {
            let (handler, request) = (self.stores.get(&store)?, join_parts(request));
            progress.reach(request.len());
            return handler.answer(peer, request).await.map(join_parts);
        }
        let (mut dialled, call) = self.open_call((peer, lane.into()), find_address)?;
        let (mut sender, response) = oneshot::channel();
        self.tasks.spawn(async move {
            let calling = async {
                let _call = call;
                let channel = dialled.channel.wait_for(Option::is_some).await.ok()?.clone()?;
                channel.call(&store, request, &progress).await
            };
            tokio::select! {
                biased;
                () = sender.closed() => {}
                response = calling => drop(sender.send(response)),
            }
        });
        response.await.ok()?
    }

    fn open_call(
        self: &Arc<Self>,
        key: ChannelKey,
        find_address: impl FnOnce() -> Option<SocketAddr>,
    ) -> Option<(DialledChannel, OpenCall)> {
        let open_existing = |table: &ChannelTable| {
            let dialled = table.dialled.get(&key).filter(|it| !it.has_ended())?;
            Some((dialled.clone(), dialled.calls.open()))
        };
        if let Some(opened) = open_existing(&lock(&self.table)) {
            return Some(opened);
        }
        let (address, admission) = (find_address()?, self.admission.upgrade()?);
        let mut table = lock(&self.table);
        if let Some(opened) = open_existing(&table) {
            return Some(opened);
        }
        let (calls, (sender, channel)) = (Arc::<OpenCalls>::default(), watch::channel(None));
        let (call, dialled) = (calls.open(), DialledChannel { calls: calls.clone(), channel });
        table.dialled.insert(key, dialled.clone());
        drop(table);

        let entry = TableEntry { channels: self.clone(), key, calls };
        self.tasks.spawn(async move {
            match Box::pin(admission.dial_channel(address, key)).await {
                Ok(admitted) => {
                    let channel = Channel::new(admitted.quic.clone(), entry.calls.clone());
                    sender.send_replace(Some(channel.clone()));
                    entry.channels.run(&entry, &admission, admitted, &channel).await;
                }
                Err(error) => tracing::debug!(%address, %error, "a channel cannot be opened"),
            }
        });
        Some((dialled, call))
    }

    /// Takes an incoming channel into use, in place of the peer's last one in that lane.
    pub(super) fn accept(self: &Arc<Self>, admitted: AdmittedChannel) {
        let Some(admission) = self.admission.upgrade() else { return };
        let key = (admitted.peer.id, admitted.lane);
        let most = self.max_connections.saturating_mul(CHANNELS_PER_CONNECTION);
        // The last quarter is kept for members.
        let limit = if admitted.peer.is_guest { most - most / 4 } else { most };
        let mut table = lock(&self.table);
        if let Some(replaced) = table.accepted.remove(&key) {
            replaced.quic.close(CLOSE_DONE, b"");
        } else if table.accepted.len() >= limit {
            let reason = format!("`max_connections` allows {limit} channels");
            return refuse(&admitted.quic, &AdmissionRefusal::Full(reason));
        }
        let channel = Channel::new(admitted.quic.clone(), Arc::default());
        table.accepted.insert(key, channel.clone());
        if !admitted.peer.is_guest {
            table.addresses.put(key.0, remote(&channel.quic));
        }
        drop(table);

        let entry = TableEntry { channels: self.clone(), key, calls: channel.calls.clone() };
        self.tasks.spawn(async move {
            entry.channels.run(&entry, &admission, admitted, &channel).await;
        });
    }

    async fn run(
        &self,
        entry: &TableEntry<R>,
        admission: &Arc<Admission<R>>,
        AdmittedChannel { peer, quic, common_secrets, .. }: AdmittedChannel,
        channel: &Arc<Channel>,
    ) {
        // A bar that came during the handshake did not find this channel in the table.
        if admission.handler.is_barred(peer.id) {
            return refuse(&quic, &AdmissionRefusal::Barred);
        }
        let serving = async {
            while let Ok(streams) = quic.accept_bi().await {
                let (admission, stores) = (admission.clone(), self.stores.clone());
                let (channel, call) = (channel.clone(), channel.calls.open());
                channel.widen_call_limit();
                self.tasks.spawn(async move {
                    answer(&admission, &stores, (peer.id, &channel), streams).await;
                    drop(call);
                });
            }
        };
        // The dialler closes first, since only it can tell that no call is on its way.
        let idle_timeout = self.idle_timeout.saturating_mul(1 + u32::from(quic.side().is_server()));
        let (secrets, wait) =
            (admission.secrets.subscribe(), admission.endpoint.dial_timeout() * 2);
        tokio::select! {
            () = serving => {}
            () = channel.monitor(self.doom_time, idle_timeout, || entry.remove_if_idle()) => {}
            () = close_if_revoked(&quic, common_secrets, secrets, wait) => {}
        }
        tracing::debug!(peer = %peer.id, reason = ?quic.close_reason(), "channel ended");
        quic.close(CLOSE_DONE, b"");
    }
}

/// Answers what comes on one stream. With no answer, the stream just ends.
async fn answer<R: FrameHandler>(
    admission: &Admission<R>,
    stores: &ServedStores,
    (peer, channel): (NodeId, &Channel),
    (mut send, mut receive): (SendStream, RecvStream),
) -> Option<()> {
    let mut kind = [0];
    receive.read_exact(&mut kind).await.ok()?;
    match postcard::from_bytes(&kind).ok()? {
        PeerRequest::Prove => peer_requests::prove(admission, &channel.quic, &mut send).await,
        PeerRequest::Call => {
            let handler = stores.get(&read_store_name(&mut receive).await?)?;
            let request = read_message(&mut receive, drop).await?;
            let response = tokio::select! {
                biased;
                response = handler.answer(peer, request) => response?,
                _ = send.stopped() => return None,
            };
            channel.write(send, length_prefix(&response)?, response, drop).await?;
        }
        PeerRequest::DialBack(_) => {}
    }
    Some(())
}
