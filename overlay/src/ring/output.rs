//! The outputs of a member's ring state and of a guest, which the engine carries out.

use rootcast_base::Contact;

use super::RingMessage;
use crate::OverlayContext;

/// What the ring, or a guest, wants done.
#[derive(Debug)]
pub enum RingOutput {
    /// Send this, after whatever the trees have to say to the same peer.
    Send(Contact, RingMessage),
    /// See whether this peer is still there.
    Check(Contact),
    /// Probe this killed peer once.
    ProbeKilled(Contact),
    /// Find out who answers at the join addresses.
    DialSeeds,
    /// This member has refused to be the host, because it has `max_guests` already.
    RefusedBy(Contact),
    /// A lookup has ended here.
    LookupArrived {
        /// The tag that it was started with.
        tag: u64,
        /// How many hops it took.
        hops: u8,
    },
    /// Routes, roots or graces may have changed.
    Changed,
}

pub(crate) type RingContext<'a> = OverlayContext<'a, RingOutput>;

impl RingContext<'_> {
    pub(crate) fn send(&mut self, to: Contact, message: RingMessage) {
        self.output.push(RingOutput::Send(to, message));
    }
}
