//! Running the application's code so that its panic harms nothing else.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    task::Poll,
};

/// `None` if it panicked. `what` is for the log.
pub(crate) fn guarded<T>(what: &str, call: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(call)).inspect_err(|_| tracing::warn!("{what} panicked")).ok()
}

/// As [`guarded`], for a future. It is `None` itself if the call that was to make it panicked.
pub(crate) async fn guarded_future<F: Future>(what: &str, future: Option<F>) -> Option<F::Output> {
    let mut future = pin!(future?);
    let poll = poll_fn(|cx| match guarded(what, || future.as_mut().poll(cx)) {
        Some(poll) => poll.map(Some),
        None => Poll::Ready(None),
    });
    poll.await
}
