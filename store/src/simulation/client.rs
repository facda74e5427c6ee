//! A client's place on the simulated network.

use std::sync::Arc;

use futures_util::StreamExt;
use rootcast_base::NodeId;
use rootcast_store_client::{
    Call, Network, StoreClient, describe_replicas,
    wire::{decode, encode},
};
use tokio::{sync::OnceCell, time::sleep};

use super::{HEARTBEAT, STORE_NAME, cluster::Cluster};
use crate::{
    service::SYSTEM_SERVICE,
    system_calls::{RemoveAnswer, SystemCall},
};

/// Faults of the network hit it as they hit the replicas.
#[derive(Clone)]
pub struct SimulatedClient {
    /// No other client has it.
    pub address: usize,
    network: Arc<dyn Network>,
    store: Arc<OnceCell<StoreClient>>,
}

impl SimulatedClient {
    pub(crate) fn new(cluster: &mut Cluster) -> Self {
        let (address, network) = cluster.add_client();
        Self { address, network, store: Arc::default() }
    }

    /// Waits until the store has been founded.
    pub async fn store(&self) -> &StoreClient {
        let find = async || loop {
            let mut descriptions = describe_replicas(&*self.network);
            while let Some(description) = descriptions.next().await {
                if let Some(id) = description.ok().and_then(|(_, it)| it.store) {
                    return StoreClient::new(self.network.clone(), STORE_NAME, id);
                }
            }
            sleep(HEARTBEAT).await;
        };
        self.store.get_or_init(find).await
    }

    pub(crate) async fn remove(self, node: NodeId) -> RemoveAnswer {
        let body = vec![encode(&SystemCall::Remove(node))];
        let call = Call { service: SYSTEM_SERVICE, id: None, body };
        let answer = self.store().await.call(&call, &Default::default()).await;
        decode(&answer.unwrap().body).unwrap().0
    }
}
