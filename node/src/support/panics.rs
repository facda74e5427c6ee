//! Runs the application's code, and keeps a panic in it from reaching the node.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    task::Poll,
};

/// `None` if it panicked. `what` is for the log.
pub(crate) fn catch_panic<T>(what: &str, call: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(call)).inspect_err(|_| tracing::warn!("{what} panicked")).ok()
}

/// As [`catch_panic`], for a future. `future` is `None` if the call that should have created it
/// panicked.
pub(crate) async fn catch_panic_async<F: Future>(
    what: &str,
    future: Option<F>,
) -> Option<F::Output> {
    let mut future = pin!(future?);
    let poll = poll_fn(|cx| match catch_panic(what, || future.as_mut().poll(cx)) {
        Some(poll) => poll.map(Some),
        None => Poll::Ready(None),
    });
    poll.await
}
