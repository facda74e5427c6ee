//! The caller's side of requests: to one responder, or to all.

use std::{
    fmt,
    future::poll_fn,
    ops::Deref,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_core::Stream;
use rootcast_clock::Sleep;
use rootcast_engine::{OutgoingMessage, RequestMode, RequestResult, Topic};

use super::{node::Node, publishing::Submission};
use crate::{
    Content, Error, NodeId, Publishable,
    runtime::{open_requests::RequestEvent, request_handle::RequestHandle, state::NodeState},
    types::publishable::Outgoing,
};

const NO_REPLY: &str = "a reply; a responder may have acted on the request";
const NOT_SENT: &str = "the request to go out; no responder was asked";
const NOT_ALL_REPLIES: &str =
    "the remaining replies; their responders may have acted on the request";

/// What a responder answered. It dereferences to its [`Content`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    responder: NodeId,
    content: Content,
}

impl Reply {
    /// The node that answered.
    pub fn responder(&self) -> NodeId {
        self.responder
    }

    /// Its payload and headers.
    pub fn content(&self) -> &Content {
        &self.content
    }
}

impl Deref for Reply {
    type Target = Content;

    fn deref(&self) -> &Content {
        &self.content
    }
}

impl Node {
    /// Asks the one [`Responder`](crate::Responder) whose pattern and filter match, and waits for its
    /// reply. A queue group counts as one, and subscriptions never see a request.
    ///
    /// | Error | Has a handler run? |
    /// |---|---|
    /// | [`NoResponder`](Error::NoResponder), [`SeveralResponders`](Error::SeveralResponders) | No. |
    /// | [`ResponderFailed`](Error::ResponderFailed) | Yes. |
    /// | [`ResponderLost`](Error::ResponderLost), [`Timeout`](Error::Timeout), [`ShutDown`](Error::ShutDown) | Perhaps. |
    ///
    /// Not cancel-safe: a cancelled call withdraws the request, but a responder may already have it.
    ///
    /// ```
    /// use std::time::Duration;
    /// use rootcast::{Content, Node};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), rootcast::Error> {
    /// let node = Node::builder().listen("127.0.0.1:0").start().await?;
    /// let _adding = node.responder("sum").await?.handle(8, |message| async move {
    ///     let terms: Vec<i64> = message.json()?;
    ///     Ok(Content::from_json(&terms.iter().sum::<i64>())?)
    /// });
    ///
    /// let reply = node.request("sum", "[1, 2, 3]", Duration::from_secs(10)).await?;
    /// assert_eq!(reply.json::<i64>()?, 6);
    /// # node.shutdown().await
    /// # }
    /// ```
    pub async fn request(
        &self,
        topic: &str,
        content: impl Publishable,
        timeout: Duration,
    ) -> Result<Reply, Error> {
        let timer = self.inner.shared.timer(timeout);
        let answer = async {
            let mut request_handle = self.ask(topic, content.outgoing(), RequestMode::One).await?;
            poll_fn(|cx| request_handle.poll(cx)).await.map_or(Err(Error::ShutDown), into_reply)
        };
        tokio::select! {
            biased;
            answer = answer => answer,
            () = timer => Err(Error::timeout(timeout, NO_REPLY)),
        }
    }

    /// Asks every responder that matches, and one of each queue group. It returns once the request is
    /// on its way; the timeout is for all replies together.
    ///
    /// Cancel-safe: a cancelled call has asked nobody.
    pub async fn request_all(
        &self,
        topic: &str,
        content: impl Publishable,
        timeout: Duration,
    ) -> Result<Replies, Error> {
        let mut timer = self.inner.shared.timer(timeout);
        tokio::select! {
            biased;
            request_handle = self.ask(topic, content.outgoing(), RequestMode::All) => {
                Ok(Replies { request_handle: request_handle?, timer, timeout })
            }
            () = &mut timer => Err(Error::timeout(timeout, NOT_SENT)),
        }
    }

    async fn ask(
        &self,
        topic: &str,
        outgoing: Outgoing<'_>,
        mode: RequestMode,
    ) -> Result<RequestHandle, Error> {
        let accept = |state: &mut NodeState, topic: Topic, message: OutgoingMessage<'_>| {
            let id = state.try_send((topic, message.payload.len()), |engine, now, topic| {
                engine.request(now, topic, message, mode)
            })?;
            Ok(RequestHandle::new(&self.inner.shared, state, id))
        };
        self.submit(Submission { topic, outgoing, session: 0, is_request: true }, accept).await
    }
}

/// The answers to [`Node::request_all`]: a reply or an error from each responder, as they come.
///
/// It ends when all have answered or are lost. [`Error::NoResponder`], [`Error::Timeout`] or
/// [`Error::ShutDown`] is its last item, if it occurs; after the last two, responders that have not
/// answered may have acted. Dropping it withdraws the request.
#[must_use = "dropping it withdraws the request"]
pub struct Replies {
    request_handle: RequestHandle,
    timer: Sleep,
    timeout: Duration,
}

impl Replies {
    /// Waits for the next answer.
    ///
    /// Cancel-safe: a cancelled call takes no answer.
    pub async fn next(&mut self) -> Option<Result<Reply, Error>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for Replies {
    type Item = Result<Reply, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Poll::Ready(event) = self.request_handle.poll(cx) {
            return Poll::Ready(event.map(into_reply));
        }
        ready!(Pin::new(&mut self.timer).poll(cx));
        self.request_handle.cancel();
        Poll::Ready(Some(Err(Error::timeout(self.timeout, NOT_ALL_REPLIES))))
    }
}

impl fmt::Debug for Replies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replies").finish_non_exhaustive()
    }
}

fn into_reply(event: Result<RequestEvent, Error>) -> Result<Reply, Error> {
    let RequestEvent::Answer(answer) = event? else { unreachable!("a request gets no census") };
    Err(match answer {
        RequestResult::Reply { from, envelope, payload } => {
            return Ok(Reply {
                responder: NodeId(from),
                content: Content::decode(&envelope, payload),
            });
        }
        RequestResult::Failed { from, causes } => {
            Error::ResponderFailed { responder: NodeId(from), causes }
        }
        RequestResult::Lost { from } => Error::ResponderLost { responder: NodeId(from) },
        RequestResult::NoResponders => Error::NoResponder,
        RequestResult::SeveralResponders { count } => Error::SeveralResponders { count },
    })
}
