//! The task that reads a subscription or a responder on the application's behalf.

use std::{future::poll_fn, task::Poll};

use futures_core::Stream;
use tokio::{runtime::Handle, task::JoinSet};
use tokio_stream::StreamExt;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A handler at work, from [`Subscription::handle`](crate::Subscription::handle) or
/// [`Responder::handle`](crate::Responder::handle).
///
/// Dropping it takes no more and unsubscribes; calls that are running go on to their end. A call
/// shares its thread with other tasks, so work that blocks belongs in `spawn_blocking`.
#[derive(Debug)]
#[must_use = "dropping a handler stops it; keep it, or call `detach`"]
pub struct Handler {
    stop: DropGuard,
    finished: CancellationToken,
}

impl Handler {
    /// `call` catches its own panics.
    pub(crate) fn spawn<S, F>(
        runtime: Handle,
        mut source: S,
        concurrency: usize,
        mut call: impl FnMut(S::Item) -> F + Send + 'static,
    ) -> Self
    where
        S: Stream<Item: Send> + Unpin + Send + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        let (stop, finished) = (CancellationToken::new(), CancellationToken::new());
        let (stopped, on_end) = (stop.clone().cancelled_owned(), finished.clone().drop_guard());
        runtime.spawn(async move {
            let (_on_end, mut stopped) = (on_end, std::pin::pin!(stopped));
            let mut running = JoinSet::new();
            loop {
                // Nothing is taken until it can run, so the rest can still go to other workers.
                let has_room = running.len() < concurrency.max(1);
                let item = tokio::select! {
                    biased;
                    () = &mut stopped => break,
                    Some(_) = running.join_next() => continue,
                    item = source.next(), if has_room => item,
                };
                let Some(item) = item else { break };
                let mut work = Box::pin(call(item));
                // One at a time needs no task for a call that is over at once.
                if concurrency > 1
                    || poll_fn(|cx| Poll::Ready(work.as_mut().poll(cx))).await.is_pending()
                {
                    running.spawn(work);
                }
            }
            drop(source);
            while running.join_next().await.is_some() {}
        });
        Self { stop: stop.drop_guard(), finished }
    }

    /// Takes no more, unsubscribes, and waits for the calls that are running.
    ///
    /// Cancel-safe: the handler stops all the same.
    pub async fn stop(self) {
        drop(self.stop);
        self.finished.cancelled().await;
    }

    /// Waits until what it reads has ended, as it does when the node stops, and so have its calls.
    ///
    /// Cancel-safe.
    pub async fn finished(&self) {
        self.finished.cancelled().await;
    }

    /// Lets it run for as long as the node does.
    pub fn detach(self) {
        self.stop.disarm();
    }
}
