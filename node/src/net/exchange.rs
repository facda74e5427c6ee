//! One short message each way on a bidirectional stream: `postcard`, and then the stream's end.

use quinn::{Connection, RecvStream, SendStream};
use serde::{Serialize, de::DeserializeOwned};

use super::refusal::HandshakeError;

const MAX_MESSAGE: usize = 1024;
/// Above both traffic classes, so that a busy connection answers as soon as an idle one.
pub(super) const PRIORITY: i32 = 2;

pub(super) async fn ask<A: DeserializeOwned>(
    quic: &Connection,
    question: &impl Serialize,
) -> Result<A, HandshakeError> {
    let (mut send, mut receive) = quic.open_bi().await?;
    write(quic, &mut send, question).await?;
    read(quic, &mut receive).await
}

pub(super) async fn write(
    quic: &Connection,
    stream: &mut SendStream,
    message: &impl Serialize,
) -> Result<(), HandshakeError> {
    let written = async {
        stream.set_priority(PRIORITY).ok()?;
        stream.write_all(&postcard::to_allocvec(message).ok()?).await.ok()?;
        stream.finish().ok()
    };
    written.await.ok_or_else(|| HandshakeError::broken(quic))
}

pub(super) async fn read<M: DeserializeOwned>(
    quic: &Connection,
    stream: &mut RecvStream,
) -> Result<M, HandshakeError> {
    let bytes = stream.read_to_end(MAX_MESSAGE).await.ok();
    let message = bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok());
    message.ok_or_else(|| HandshakeError::broken(quic))
}
