//! Spaces as a service of a store. It gives the [state machine](crate::leader) the store's rounds, and
//! meets its needs on other threads.

mod authenticator;
mod calls;
mod names;
mod round;
mod scans;
mod settings;

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use rootcast::{Node, internal};
use rootcast_store::service::{LocalState, Service, ServiceLeader, Transaction};
use rootcast_store_client::Network;

pub(crate) use self::names::{Names, refuse_other_hosts};
pub use self::settings::HostSettings;
use self::{authenticator::Authenticator, calls::CallHandler, scans::Scanner};
use crate::{leader::Configuration, wire::SPACE_SERVICE};

/// What lets a [`Replica`](rootcast_store::Replica) on this node keep tuple spaces. It keeps the rights,
/// admins and lease that the store has; [`HostSettings::service`] replaces them.
pub fn service(node: &Node) -> Arc<dyn Service> {
    SpaceService::new(internal::store_network(node), Configuration::default())
}

pub(crate) struct SpaceService(Arc<Shared>);

/// What outlasts a leader's state.
struct Shared {
    network: Arc<dyn Network>,
    configuration: Configuration,
    authenticator: Authenticator,
    scanner: Scanner,
    names: Names,
    created: Mutex<Vec<String>>,
}

impl SpaceService {
    pub fn new(network: Arc<dyn Network>, configuration: Configuration) -> Arc<Self> {
        let (authenticator, scanner, names, created) = Default::default();
        Arc::new(Self(Arc::new(Shared {
            network,
            configuration,
            authenticator,
            scanner,
            names,
            created,
        })))
    }

    /// The spaces of its configuration that the store lacked.
    pub fn created(&self) -> Vec<String> {
        crate::lock(&self.0.created).clone()
    }
}

impl Service for SpaceService {
    fn number(&self) -> u8 {
        SPACE_SERVICE
    }

    fn lead(
        &self,
        transaction: &mut Transaction<'_>,
    ) -> Result<Box<dyn ServiceLeader>, rootcast_store::Error> {
        Ok(Box::new(CallHandler::load(self.0.clone(), transaction)?))
    }

    fn answer_locally(
        self: Arc<Self>,
        state: LocalState,
        question: Bytes,
    ) -> BoxFuture<'static, Bytes> {
        Box::pin(async move { self.0.names.answer(&state, &question).await.unwrap_or_default() })
    }
}
