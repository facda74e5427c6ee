//! The network that stores and their clients use: calls on channels, and broadcasts as requests on a
//! reserved topic.

use std::{net::SocketAddr, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, future::BoxFuture, stream::BoxStream};
use rootcast_engine::{NodeId, PeerState};
use rootcast_store_client::{
    CallHandler, Lane, Network, Parts, Serving, Timing, TransferProgress, Unreachable,
    wire::MAX_NAME,
};

use super::{
    interest::{Interest, InterestPurpose},
    responder::Responder,
    subscription::Subscription,
};
use crate::{
    Error,
    net::{Channels, join_parts},
    runtime::{
        broadcast::{BROADCAST_TOPIC, Broadcast},
        state::{SharedNode, TopicNamespace},
    },
};

/// How many broadcasts one store's handler has at a time.
const CONCURRENT_BROADCASTS: usize = 64;

/// It is no handle on the node, which leaves without regard to it.
#[derive(Clone)]
pub(crate) struct StoreNetwork {
    pub(crate) shared: Arc<SharedNode>,
    pub(crate) channels: Arc<Channels<SharedNode>>,
}

impl StoreNetwork {
    /// A link that works has the peer's present address. Otherwise a channel or a broadcast may have
    /// given a later one.
    fn find_address(&self, peer: NodeId) -> Option<SocketAddr> {
        let link = self.shared.lock().engine.peer(peer);
        let linked = link.as_ref().and_then(|link| link.contact.addr);
        if let Some(address) =
            linked.filter(|_| link.is_some_and(|it| it.state == PeerState::Alive))
        {
            self.channels.note_address(peer, address);
        }
        self.channels.last_address(peer).or(linked)
    }

    async fn begin_serving(self, store: String, handler: CallHandler) -> Result<Serving, String> {
        if self.shared.me.addr.is_none() {
            return Err(
                "a guest cannot serve a store; give the node an address to listen on".into()
            );
        } else if !(1..=MAX_NAME).contains(&store.len()) {
            return Err(format!("a store's name has 1 to {MAX_NAME} bytes"));
        }
        let served = self.channels.serve(&store, handler);
        let served =
            served.ok_or_else(|| format!("this node serves the store {store:?} already"))?;
        let responder = self.responder().await.map_err(|error| error.to_string())?;
        let handler = served.handler.clone();
        let responding = responder.handle(CONCURRENT_BROADCASTS, move |request| {
            let handler = handler.clone();
            async move {
                let response = handler.answer(request.publisher().0, request.payload().clone());
                Ok(join_parts(response.await.ok_or(Unreachable)?))
            }
        });
        Ok(Box::new((responding, served)))
    }

    async fn responder(&self) -> Result<Responder, Error> {
        let (purpose, namespace) = (InterestPurpose::Respond, TopicNamespace::Reserved);
        let interest = Interest::new(BROADCAST_TOPIC);
        let interest = interest.validate(purpose, namespace, &self.shared.settings, None)?;
        Subscription::open_checked(&self.shared, interest).await.map(Responder)
    }
}

impl Network for StoreNetwork {
    fn id(&self) -> NodeId {
        self.shared.me.id
    }

    fn name(&self) -> String {
        self.shared.lock().name.to_string()
    }

    fn timing(&self) -> Timing {
        Timing::new(self.shared.settings.doom_time(), self.shared.settings.stall_timeout)
    }

    fn call(
        &self,
        (peer, store): (NodeId, &str),
        lane: Lane,
        request: Parts,
        progress: TransferProgress,
    ) -> BoxFuture<'static, Result<Bytes, Unreachable>> {
        let (this, to) = (self.clone(), (peer, store.to_owned(), lane));
        Box::pin(async move {
            let response = this.channels.call(to, request, progress, || this.find_address(peer));
            response.await.ok_or(Unreachable)
        })
    }

    fn broadcast(
        &self,
        request: Bytes,
    ) -> BoxStream<'static, Result<(NodeId, Bytes), Unreachable>> {
        let this = self.clone();
        let responses = Broadcast::new(&self.shared, &request).inspect(move |response| {
            // The link that took the request may be dropped before the replica is called.
            response.iter().for_each(|(replica, _)| _ = this.find_address(*replica));
        });
        Box::pin(responses)
    }

    fn serve(
        &self,
        store: &str,
        handler: CallHandler,
    ) -> BoxFuture<'static, Result<Serving, String>> {
        Box::pin(self.clone().begin_serving(store.into(), handler))
    }
}
