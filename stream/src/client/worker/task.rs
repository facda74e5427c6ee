//! A worker's task. It always has one call open, which carries the worker's whole state.

use std::{convert::Infallible, sync::Arc, time::Duration};

use rootcast_store::{Error, ErrorKind};
use rootcast_store_client::TransferProgress;
use tokio::time::{Instant, sleep};

use super::SharedWorker;
use crate::{
    client::calls::{AnswerSize, CallMode, StreamAddress},
    wire::ConsumerOperation,
};

/// While a call of more than so many bytes is still moving, the worker says this often that it is alive.
const SLOW_TRANSFER_BYTES: usize = 2 << 10;
const KEEP_ALIVE: Duration = Duration::from_millis(1500);

pub(super) fn timed_out() -> Error {
    ErrorKind::Timeout.because("the store did not take the worker's last confirmations in time")
}

pub(super) async fn run(shared: Arc<SharedWorker>, address: StreamAddress, consumer: String) {
    let give_up = async {
        shared.closing.cancelled().await;
        sleep(shared.timeout).await;
        shared.confirmations.closed().await;
        Err(timed_out())
    };
    let ending = tokio::select! {
        biased;
        ending = exchange(&shared, &address, &consumer) => ending,
        ending = give_up => ending,
    };
    shared.lock().end(ending);
    shared.answered.notify_waiters();
}

async fn exchange(
    shared: &SharedWorker,
    address: &StreamAddress,
    consumer: &str,
) -> Result<(), Error> {
    let mut size = AnswerSize::SMALLEST;
    loop {
        let request = shared.lock().next_request(size.bytes());
        let (reported, is_leaving, began) =
            (request.reports.len(), request.is_leaving, Instant::now());
        // A call with nothing to report may be waiting for work, and is given up for one that has news.
        let has_news = async {
            shared.wake_task.notified().await;
            while !shared.lock().has_news() {
                shared.wake_task.notified().await;
            }
        };
        let transfer = TransferProgress::default();
        let reply = tokio::select! {
            biased;
            reply = address.call_consumer(consumer, ConsumerOperation::Work(request), CallMode::Endless(&transfer)) => reply?,
            () = has_news, if reported == 0 && !is_leaving => continue,
            never = keep_alive(shared, address, consumer, &transfer) => match never {},
        };
        size.adapt(&reply.runs, began.elapsed());
        shared.lock().handle(reported, reply)?;
        shared.answered.notify_waiters();
        if is_leaving {
            return Ok(());
        }
        // The application gets its turn first, so that the next call has its reports and its demand.
        tokio::task::yield_now().await;
    }
}

async fn keep_alive(
    shared: &SharedWorker,
    address: &StreamAddress,
    consumer: &str,
    transfer: &TransferProgress,
) -> Infallible {
    let (worker, mut moved) = (shared.lock().id(), SLOW_TRANSFER_BYTES);
    loop {
        sleep(KEEP_ALIVE).await;
        if transfer.bytes() > moved {
            moved = transfer.bytes();
            address
                .call_consumer::<()>(
                    consumer,
                    ConsumerOperation::KeepAlive(worker),
                    CallMode::Repeatable,
                )
                .await
                .ok();
        }
    }
}
