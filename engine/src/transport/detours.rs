//! Detours: frames that go through a third member. This module wraps them, forwards them, and
//! builds the probes of the direct path.
//!
//! The third member keeps nothing and resends nothing, and a frame is forwarded once at most.

use std::net::SocketAddr;

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Rare};

use crate::{
    context::Context,
    wire::{Header, TrafficClass, Transmit, decode, encode},
};

/// Wraps the frame for `via` to forward.
pub(super) fn wrap(frame: Transmit, via: Option<Contact>) -> Transmit {
    let Some(via) = via else { return frame };
    let mut head = encode(&Header::Forward(frame.to), Vec::with_capacity(128));
    head.extend(frame.head);
    Transmit { to: via, head, copy_of: None, ..frame }
}

/// The frame that forwards `inner`, unless that is malformed or has been forwarded already.
pub(super) fn forward(
    (from, seen_at): (NodeId, SocketAddr),
    to: Contact,
    inner: &Bytes,
    cx: &mut Context,
) -> Option<Transmit> {
    let (class, body) = match decode(inner).ok()? {
        (Header::Control(_), body) => (TrafficClass::Control, body),
        (Header::Payload(..), body) => (TrafficClass::Bulk, body),
        _ => return None,
    };
    cx.rare.note_if(!body.is_empty(), Rare::PayloadForwarded);
    let header = Header::Forwarded { from, seen_at, by: cx.me.addr };
    let mut head = encode(&header, Vec::with_capacity(128));
    head.extend_from_slice(&inner[..inner.len() - body.len()]);
    Some(Transmit::new(to, class, head, body))
}

/// A frame that goes straight to a peer, even if its link takes a detour.
pub(super) fn direct(to: Contact, header: &Header) -> Transmit {
    Transmit::new(to, TrafficClass::Control, encode(header, Vec::new()), Bytes::new())
}
