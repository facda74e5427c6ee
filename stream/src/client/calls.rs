//! Calls to one store's stream service.

use std::{sync::Arc, time::Duration};

use rootcast::internal;
use rootcast_store::{Error, ErrorKind, check_name};
use rootcast_store_client::{
    Call, StoreClient, TransferProgress,
    append::STREAM_SERVICE,
    wire::{CallId, decode, encode},
};
use serde::de::DeserializeOwned;

use crate::{
    limits::MAX_ANSWER_BYTES,
    run::{Run, decode_runs},
    wire::{ConsumerOperation, Definition, Refusal, StreamCall, StreamOperation},
};

pub(super) fn random() -> u64 {
    getrandom::u64().expect("the operating system has a random source")
}

pub(super) fn unreadable() -> Error {
    ErrorKind::Invalid.because("the store's answer cannot be read; it may be of a newer release")
}

/// How a call is repeated.
#[derive(Clone, Copy)]
pub(super) enum CallMode<'a> {
    /// It may run twice, and fails after the client's timeout.
    Repeatable,
    /// It takes effect once.
    Once,
    /// It may run twice, and waits for a leader however long that takes.
    Endless(&'a TransferProgress),
}

pub(super) struct Reply<T> {
    pub value: T,
    pub runs: Vec<Run>,
    pub epoch: u64,
}

#[derive(Clone, Debug)]
pub(super) struct StoreCalls {
    pub stores: rootcast_store::Client,
    pub store: StoreClient,
}

impl StoreCalls {
    /// A refusal is said to be about the stream `name`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        name: &str,
        call: &StreamCall,
        mode: CallMode<'_>,
    ) -> Result<Reply<T>, Error> {
        let caller = || u128::from(random()) << 64 | u128::from(random());
        let id = matches!(mode, CallMode::Once).then(|| CallId { caller: caller(), number: 1 });
        let call = Call { service: STREAM_SERVICE, id, body: vec![encode(call)] };
        let answer = match mode {
            CallMode::Endless(progress) => tokio::select! {
                biased;
                answer = self.store.call(&call, progress) => answer.map_err(|error| ErrorKind::Invalid.because(format_args!("the store {:?}: {error}", self.store.name())))?,
                () = internal::stopped(self.stores.node()) => return Err(ErrorKind::ShutDown.because("this client's own node has shut down")),
            },
            _ => self.stores.call(&self.store, &call).await?,
        };
        match decode(&answer.body).ok_or_else(unreadable)? {
            (Ok(value), body) => Ok(Reply {
                value,
                runs: decode_runs(body).ok_or_else(unreadable)?,
                epoch: answer.epoch,
            }),
            (Err(refusal), _) => Err(about_stream(name, refusal)),
        }
    }
}

pub(super) fn about_stream(name: &str, Refusal(kind, why): Refusal) -> Error {
    kind.because(format_args!("the stream {name:?}: {why}"))
}

/// One stream of one store.
#[derive(Clone, Debug)]
pub(super) struct StreamAddress {
    pub calls: StoreCalls,
    pub definition: Arc<Definition>,
}

impl StreamAddress {
    pub fn new(calls: StoreCalls, definition: Definition) -> Self {
        Self { calls, definition: definition.into() }
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        operation: StreamOperation,
        mode: CallMode<'_>,
    ) -> Result<Reply<T>, Error> {
        self.calls
            .call(&self.definition.name, &StreamCall::Stream(self.definition.id, operation), mode)
            .await
    }

    pub async fn call_consumer<T: DeserializeOwned>(
        &self,
        name: &str,
        operation: ConsumerOperation,
        mode: CallMode<'_>,
    ) -> Result<Reply<T>, Error> {
        check_name("consumer", name)?;
        self.call(StreamOperation::Consumer(name.into(), operation), mode).await
    }
}

/// The size to ask for in an answer. It grows while answers come quickly, so a slow path gets small ones.
#[derive(Clone, Copy, Debug)]
pub(super) struct AnswerSize(usize);

impl AnswerSize {
    pub const SMALLEST: Self = Self(64 << 10);
    const QUICK: Duration = Duration::from_millis(500);

    pub fn bytes(self) -> usize {
        self.0
    }

    /// An answer has taken this long. One that was not full says nothing of the path.
    pub fn adapt(&mut self, runs: &[Run], took: Duration) {
        if runs.iter().map(|run| run.records.len()).sum::<usize>() >= self.0 / 2 {
            self.0 = if took < Self::QUICK { self.0 * 2 } else { self.0 / 2 }
                .clamp(Self::SMALLEST.0, MAX_ANSWER_BYTES);
        }
    }
}
