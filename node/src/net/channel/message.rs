//! A call on its stream. The request is [`PeerRequest::Call`], the store's name behind a byte for
//! its length, and a message. The response is a message, or nothing if that store is not served.
//!
//! A message is four bytes of length and then its bytes, so one that was cut short is never taken
//! for a whole one.

use bytes::Bytes;
use quinn::RecvStream;
use rootcast_store_client::wire::{MAX_MESSAGE, MAX_NAME, encode};
use tokio::task::coop;

use crate::net::peer_requests::PeerRequest;

/// quinn yields one chunk for each packet.
const CHUNKS_PER_READ: usize = 64;
/// A message's buffer is allocated once this fraction of it has arrived. So a length alone takes no
/// memory, and no byte is copied twice.
const ALLOCATE_AT_ONE_IN: usize = 4;

/// `None` if the message is too long.
pub(in crate::net) fn length_prefix(message: &[Bytes]) -> Option<Bytes> {
    let length: usize = message.iter().map(Bytes::len).sum();
    (length <= MAX_MESSAGE).then(|| Bytes::copy_from_slice(&(length as u32).to_le_bytes()))
}

/// All that comes before a request's bytes. `None` if the name or the request is too long.
pub(in crate::net) fn call_header(store: &str, request: &[Bytes]) -> Option<Bytes> {
    let (kind, length) = (encode(&PeerRequest::Call), length_prefix(request)?);
    let header = [&kind[..], &[store.len() as u8], store.as_bytes(), &length];
    (store.len() <= MAX_NAME).then(|| header.concat().into())
}

pub(in crate::net) async fn read_store_name(stream: &mut RecvStream) -> Option<String> {
    let mut length = [0];
    stream.read_exact(&mut length).await.ok()?;
    let mut name = vec![0; length[0].into()];
    stream.read_exact(&mut name).await.ok()?;
    String::from_utf8(name).ok()
}

/// Reads to the end of the stream. `None` unless that is exactly one message.
pub(in crate::net) async fn read_message(
    stream: &mut RecvStream,
    note_read: impl Fn(usize),
) -> Option<Bytes> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).await.ok()?;
    let length = Some(u32::from_le_bytes(length) as usize).filter(|it| *it <= MAX_MESSAGE)?;
    let mut chunks = vec![Bytes::new(); length.div_ceil(1024).clamp(1, CHUNKS_PER_READ)];
    let (mut message, mut uncopied, mut read) = (Vec::new(), Vec::new(), 0);
    while let Some(count) = stream.read_chunks(&mut chunks).await.ok()? {
        read += chunks[..count].iter().map(Bytes::len).sum::<usize>();
        if read > length {
            return None;
        }
        uncopied.extend(chunks[..count].iter_mut().map(std::mem::take));
        if read >= length / ALLOCATE_AT_ONE_IN {
            message.reserve_exact(length - message.len());
            uncopied.drain(..).for_each(|chunk| message.extend_from_slice(&chunk));
        }
        note_read(read);
        // quinn's reads never yield by themselves.
        coop::consume_budget().await;
    }
    (read == length).then(|| message.into())
}
