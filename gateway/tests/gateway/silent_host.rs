//! A replica that says which spaces its folder has, as their host would, and answers no call.

use std::{path::Path, sync::Arc};

use futures_util::future::BoxFuture;
use rootcast::{Bytes, Node};
use rootcast_store::{
    Error, LockedFolder, Replica,
    service::{LocalState, Service, ServiceCall, ServiceLeader, Transaction},
};
use tokio::{sync::mpsc, time::Instant};

use crate::clients::with_timeout;

pub struct SilentHost {
    replica: Replica,
    calls: mpsc::UnboundedReceiver<ServiceCall>,
    /// A call that was dropped would be repeated at once.
    unanswered: Vec<ServiceCall>,
}

#[derive(Clone)]
struct SilentService {
    spaces: Arc<dyn Service>,
    calls: mpsc::UnboundedSender<ServiceCall>,
}

impl SilentHost {
    pub fn start(node: &Node, folder: &Path) -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let service = SilentService { spaces: rootcast_space::service(node), calls: sender };
        let folder = LockedFolder::lock(folder).unwrap().open(None).unwrap();
        let replica = Replica::builder(folder).service(Arc::new(service)).start(node).unwrap();
        Self { replica, calls, unanswered: Vec::new() }
    }

    pub async fn next_call(&mut self) -> Bytes {
        self.unanswered.push_mut(with_timeout(self.calls.recv()).await.unwrap()).body().clone()
    }

    pub async fn shutdown(self) {
        with_timeout(self.replica.shutdown()).await.unwrap();
    }
}

impl Service for SilentService {
    fn number(&self) -> u8 {
        self.spaces.number()
    }

    fn lead(&self, _: &mut Transaction<'_>) -> Result<Box<dyn ServiceLeader>, Error> {
        Ok(Box::new(self.clone()))
    }

    fn answer_locally(
        self: Arc<Self>,
        state: LocalState,
        question: Bytes,
    ) -> BoxFuture<'static, Bytes> {
        self.spaces.clone().answer_locally(state, question)
    }
}

impl ServiceLeader for SilentService {
    fn decide(&mut self, _: &mut Transaction<'_>, call: ServiceCall) -> Result<(), Error> {
        self.calls.send(call).ok();
        Ok(())
    }

    fn advance(&mut self, _: &mut Transaction<'_>) -> Result<Option<Instant>, Error> {
        Ok(None)
    }
}
