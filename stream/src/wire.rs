//! The calls to the leader's stream service, and their answers. Every answer but an append's is a
//! `Result` with a [`Refusal`], which may be followed by [runs](crate::run).

use std::ops::Range;

use rootcast_store::{Error, ErrorKind};
use rootcast_store_client::{Parts, append::AppendHeader, wire::encode};
use serde::{Deserialize, Serialize};

use crate::config::StoredConfig;

/// Drawn at random, so a stream that is deleted and created again is another stream.
pub(crate) type StreamId = u64;
pub(crate) type ConsumerId = u64;
pub(crate) type WorkerId = u64;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum StreamCall {
    /// It must stay the first: see [`rootcast_store_client::append`].
    Append(AppendHeader),
    /// The answer is the [`Definition`].
    Create(String, StoredConfig),
    /// The answer is the [`Definition`], if there is one.
    Find(String),
    /// The answer has [`StreamReport`]s of the next streams by name, and is empty after the last.
    List {
        after: String,
    },
    Stream(StreamId, StreamOperation),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum StreamOperation {
    /// The answer waits until every publisher knows the stream.
    AwaitInForce,
    /// The answer is a [`StreamReport`].
    Info,
    Delete,
    /// The answer is a [`ReadAnswer`].
    Read(ReadRequest),
    Consumer(String, ConsumerOperation),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ConsumerOperation {
    /// Creates it if it is new. The answer is its id.
    Open {
        start: StartAt,
        filter: Option<String>,
    },
    Delete,
    /// The answer is followed by the next parked messages, and by none after the last.
    ListParked {
        after: u64,
    },
    /// Gives the next parked messages to the workers. The answer is their sequence numbers.
    RetryParked {
        after: u64,
    },
    /// The answer is a [`WorkAnswer`].
    Work(WorkRequest),
    /// The worker is alive, although its last call is taking long.
    KeepAlive(WorkerId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub id: StreamId,
    pub name: String,
    pub config: StoredConfig,
    pub created: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum StartAt {
    First,
    End,
    Sequence(u64),
    /// In milliseconds since 1970.
    Time(u64),
    /// Where an earlier read stopped.
    Resume {
        stream: StreamId,
        epoch: u64,
        next: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReadRequest {
    pub start: StartAt,
    pub filter: Option<String>,
    pub max_bytes: usize,
    /// Whether to wait a while if the stream has nothing from `start` on.
    pub should_wait: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ReadAnswer {
    /// Set if messages before the runs are gone, with how many if that is known.
    pub gap: Option<Option<u64>>,
    /// Where the runs were looked for.
    pub examined: Range<u64>,
    /// The sequence number that the stream's next message will get.
    pub end: u64,
}

/// A worker's whole state. Repeating it, or sending a newer one in its place, is harmless.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WorkRequest {
    pub consumer: ConsumerId,
    pub epoch: u64,
    pub worker: WorkerId,
    /// It rises with each of the worker's requests.
    pub number: u64,
    pub reports: Vec<(u64, JobReport)>,
    /// What it has received and not reported on. Anything else that it was given has not been seen by
    /// its application, and is taken back.
    pub holding: Vec<u64>,
    pub wanted: usize,
    pub max_bytes: usize,
    /// Whether its application is waiting, with nothing fetched ahead.
    pub is_idle: bool,
    /// Whether it has yet to receive its first message.
    pub is_new: bool,
    /// Whether it is unsure that its lease has held, and waits to be told.
    pub needs_answer: bool,
    pub is_leaving: bool,
}

impl WorkRequest {
    /// Whether the worker may also be given a message that it must hold alone.
    pub fn takes_any(&self) -> bool {
        self.is_idle && self.holding.is_empty()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum JobReport {
    Done,
    /// With how many failures the message was delivered, so that this one is counted once.
    Failed(u8),
    /// The application has seen it, and stops without having failed.
    Returned,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct WorkAnswer {
    /// What the worker says that it holds, and no longer does.
    pub revoked: Vec<u64>,
    /// Which of the messages that follow are redelivered, with how often each has failed.
    pub redelivered: Vec<(u64, u8)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StreamReport {
    pub definition: Definition,
    pub messages: u64,
    pub bytes: u64,
    pub first: u64,
    pub last: u64,
    pub consumers: Vec<ConsumerReport>,
    pub outages: Vec<Range<u64>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ConsumerReport {
    pub name: String,
    pub filter: Option<String>,
    pub pending: u64,
    pub parked: u64,
    pub workers: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Refusal(pub ErrorKind, pub String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error.kind(), error.to_string())
    }
}

impl Refusal {
    pub fn deleted_stream() -> Self {
        Self(ErrorKind::NoStore, "it has been deleted".into())
    }

    pub fn no_consumer(name: &str) -> Self {
        Self(ErrorKind::NotFound, format!("it has no consumer {name:?}"))
    }

    pub fn store_full() -> Self {
        Self(ErrorKind::Full, "its store's disks are full".into())
    }

    pub fn into_answer(self) -> Parts {
        vec![encode(&Err::<(), _>(self))]
    }
}

pub(crate) fn success_header(value: &impl Serialize) -> bytes::Bytes {
    encode(&Ok::<_, ()>(value))
}

pub(crate) fn answer_of(result: Result<impl Serialize, Refusal>) -> Parts {
    vec![encode(&result)]
}

impl Definition {
    /// Creating a stream again succeeds only if nothing differs.
    pub fn if_configured_as(self, config: &StoredConfig) -> Result<Self, Refusal> {
        let own = &self.config;
        let difference = match () {
            () if own == config => return Ok(self),
            () if own.patterns != config.patterns => {
                format!("the patterns {:?}", Vec::from_iter(&own.patterns))
            }
            () if own.max_age != config.max_age => "another age limit".into(),
            () if own.max_bytes != config.max_bytes => "another size limit".into(),
            () if own.key_window != config.key_window => "another key window".into(),
            () => "another choice of whether to keep only the latest".into(),
        };
        Err(Refusal(ErrorKind::Conflict, format!("it exists already, with {difference}")))
    }
}
