//! The task that reads a subscription or a responder on the application's behalf.

use std::{future::poll_fn, task::Poll};

use futures_core::Stream;
use tokio::{runtime::Handle, task::JoinSet};
use tokio_stream::StreamExt;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A running handler, from [`Subscription::handle`](crate::Subscription::handle) or
/// [`Responder::handle`](crate::Responder::handle).
///
/// Dropping it stops reading and unsubscribes; calls that are running go on to their end. A call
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
                // With a concurrency of 1, a call that completes on its first poll needs no task.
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

    /// Stops reading, unsubscribes, and waits for the calls that are running.
    ///
    /// Cancel-safe: the handler stops all the same.
    pub async fn stop(self) {
        drop(self.stop);
        self.finished.cancelled().await;
    }

    /// Waits until its subscription or responder has ended, as happens when the node stops, and all
    /// calls have returned.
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
