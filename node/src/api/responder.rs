//! The responder's side of requests: a responder, and the requests that it yields.

use std::{
    fmt,
    future::poll_fn,
    ops::Deref,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use rootcast_engine::{OutgoingMessage, TaskResponse};

use super::{
    filter::Filter,
    handler::Handler,
    interest::{Interest, InterestPurpose},
    message::{Event, Message},
    node::Node,
    subscription::Subscription,
};
use crate::{
    BoxError, Error, Publishable,
    runtime::response_handle::ResponseHandle,
    support::panics::{catch_panic, catch_panic_async},
};

/// How many causes of an error are sent. A chain may even be a loop.
const MAX_CAUSES: usize = 16;

impl Node {
    /// Offers to answer the [requests](Self::request) that match an [`Interest`] or a pattern, and
    /// returns once that is in force. It gets no published messages.
    ///
    /// Cancel-safe: a cancelled call leaves no responder.
    pub async fn responder(&self, interest: impl Into<Interest>) -> Result<Responder, Error> {
        Subscription::open(self, interest.into(), InterestPurpose::Respond).await.map(Responder)
    }
}

/// The requests that match some patterns and a filter. Dropping it withdraws the offer; requests
/// that it has yielded can still be answered.
#[must_use = "dropping a responder withdraws it"]
pub struct Responder(pub(super) Subscription);

impl Responder {
    /// What it answers, in the order given.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.patterns()
    }

    /// Its filter, which can be changed while it runs, and from other tasks.
    pub fn live_filter(&self) -> Filter {
        self.0.live_filter()
    }

    /// Waits for the next request. `None` means that the node has stopped.
    ///
    /// Cancel-safe: a cancelled call takes no request.
    pub async fn next(&mut self) -> Option<Request> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// The next request, if one has already arrived. It can be called from any thread.
    pub fn try_next(&mut self) -> Option<Request> {
        std::iter::from_fn(|| self.0.try_next()).find_map(Request::new)
    }

    /// Has `handler` answer each request, at most `concurrency` at a time, in tasks of their own on
    /// the node's runtime. Its error or its panic reaches the caller as [`Error::ResponderFailed`].
    pub fn handle<R, F, H>(self, concurrency: usize, mut handler: H) -> Handler
    where
        H: FnMut(Message) -> F + Send + 'static,
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
        R: Publishable,
    {
        Handler::spawn(self.0.shared.runtime.clone(), self, concurrency, move |request| {
            let call = catch_panic("a handler", || handler(request.message.clone()));
            async move {
                let outcome = catch_panic_async("a handler", call).await;
                catch_panic("a handler's answer", || match outcome {
                    Some(Ok(reply)) => drop(request.reply(reply)),
                    Some(Err(error)) => request.fail(error),
                    None => request.fail("the handler panicked"),
                });
            }
        })
    }
}

impl Stream for Responder {
    type Item = Request;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Request>> {
        // Gap and detach events are skipped. It is the caller that learns of such trouble, as an
        // error.
        while let Some(event) = ready!(Pin::new(&mut self.0).poll_next(cx)) {
            if let Some(request) = Request::new(event) {
                return Poll::Ready(Some(request));
            }
        }
        Poll::Ready(None)
    }
}

impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder")
            .field("patterns", &Vec::from_iter(self.patterns()))
            .finish_non_exhaustive()
    }
}

/// A request that waits for its answer. It dereferences to its [`Message`], whose publisher is the
/// caller.
///
/// If it is dropped unanswered it goes to another of its queue group, or the caller gets
/// [`Error::ResponderLost`].
#[derive(Debug)]
#[must_use = "the caller waits for `reply` or `fail`"]
pub struct Request {
    message: Message,
    response_handle: ResponseHandle,
}

impl Request {
    fn new(event: Event) -> Option<Self> {
        let Event::Message(message) = event else { return None };
        Some(Self { response_handle: message.response_handle.clone()?, message })
    }

    /// Answers the request. This never waits, and does not tell whether the caller is still there.
    /// If the reply is past a limit, the caller gets that error too.
    pub fn reply(self, content: impl Publishable) -> Result<(), Error> {
        let outgoing = content.outgoing();
        let sent = outgoing.encode_envelope(0).and_then(|envelope| {
            let (envelope, payload) = (envelope.as_deref().unwrap_or(&[]), outgoing.payload());
            self.response_handle.respond(TaskResponse::Reply(OutgoingMessage {
                envelope,
                payload,
                verdicts: None,
            }))
        });
        sent.inspect_err(|error| self.fail(format!("the reply could not be sent: {error}")))
    }

    /// Answers it with an error, which the caller gets with its chain of causes.
    pub fn fail(self, error: impl Into<BoxError>) {
        let error = error.into();
        let chain =
            std::iter::successors(Some(&*error as &dyn std::error::Error), |it| it.source());
        let causes = Vec::from_iter(chain.take(MAX_CAUSES).map(ToString::to_string));
        self.response_handle.respond_or_ignore(TaskResponse::Failed(&causes));
    }
}

impl Deref for Request {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl Drop for Request {
    /// A clone of its message may live on, and cannot answer.
    fn drop(&mut self) {
        self.response_handle.respond_or_ignore(TaskResponse::Dropped);
    }
}
