//! What a service is handed: the layers below, and where its output goes.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use rootcast_base::NodeId;

use super::{
    message::{OutgoingServiceMessage, ServiceMessage},
    output::ServiceEvent,
};
use crate::{
    context::{Context, EventSink},
    interest::Interest,
    multicast::MulticastState,
    transport::Transport,
};

/// It dereferences to the engine's [`Context`].
pub(crate) struct ServiceContext<'a> {
    pub context: &'a mut Context,
    pub transport: &'a mut Transport,
    pub interest: &'a Interest,
    pub multicast: &'a mut MulticastState,
    /// A node that is leaving takes on no more tasks.
    pub is_leaving: bool,
    pub events: &'a mut dyn EventSink<ServiceEvent>,
    /// The service messages to send.
    pub outbox: &'a mut Vec<OutgoingServiceMessage>,
}

impl Deref for ServiceContext<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.context
    }
}

impl DerefMut for ServiceContext<'_> {
    fn deref_mut(&mut self) -> &mut Context {
        self.context
    }
}

impl ServiceContext<'_> {
    /// Sends a service message that carries none of the application's.
    pub(super) fn send(&mut self, to: NodeId, message: ServiceMessage) {
        let (envelope, payload) = (Bytes::new(), Bytes::new());
        self.outbox.push(OutgoingServiceMessage { to, message, envelope, payload });
    }
}
