//! What programs use: the client, a stream, and its readers and workers.

mod calls;
mod info;
mod message;
mod options;
mod reader;
mod stream;
mod streams;
mod worker;

pub use info::{ConsumerInfo, StreamInfo};
pub use message::{StoredMessage, StreamEvent};
pub use options::{ConsumerOptions, Position, ReadOptions, Start};
pub use reader::Reader;
pub use stream::Stream;
pub use streams::Client;
pub use worker::{Confirmation, HeldGap, Job, Worker, WorkerEvent};
