//! What a replica is configured with for its spaces.

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use rootcast::{Node, internal};
use rootcast_store::service::Service;

use super::{SpaceService, authenticator};
use crate::{
    Error,
    error::invalid,
    leader::Configuration,
    limits::{MAX_TIMEOUT, RENEWAL_INTERVAL, check_name_of},
    rows::catalogue::Settings,
    wire::Login,
};

/// The rights, admins and lease of a store's spaces, for a [`Replica`](rootcast_store::Replica). They are as
/// for a [`HostBuilder`](crate::HostBuilder).
///
/// A replica stores them whenever it becomes the leader, so give every replica the same. One that has the
/// plain [`service`](crate::service) keeps what is stored.
#[derive(Clone, Default)]
#[must_use = "settings do nothing until they are made a service"]
pub struct HostSettings {
    stored: Settings,
    admins: Vec<Login>,
}

impl HostSettings {
    /// See [`HostBuilder::rights`](crate::HostBuilder::rights).
    pub fn rights(mut self, are_on: bool) -> Self {
        self.stored.has_rights = are_on;
        self
    }

    /// See [`HostBuilder::admin`](crate::HostBuilder::admin).
    pub fn admin(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        let login = Login { user: user.into(), password: password.into() };
        self.stored.admins.insert(login.user.clone());
        self.admins.push(login);
        self
    }

    /// See [`HostBuilder::spectator`](crate::HostBuilder::spectator).
    pub fn spectator(mut self, user: impl Into<String>) -> Self {
        self.stored.spectators.insert(user.into());
        self
    }

    /// See [`HostBuilder::lease`](crate::HostBuilder::lease).
    pub fn lease(mut self, lease: Duration) -> Self {
        self.stored.lease = lease;
        self
    }

    /// Checks them as [`service`](Self::service) would, without a node.
    pub fn check(&self) -> Result<(), Error> {
        self.stored.spectators.iter().try_for_each(|name| check_name_of("user", name))?;
        self.admins.iter().try_for_each(Login::check)?;
        match (2 * RENEWAL_INTERVAL..=MAX_TIMEOUT).contains(&self.stored.lease) {
            true => Ok(()),
            false => Err(invalid("a lease is from 2 s to an hour")),
        }
    }

    /// What lets a replica on this node keep tuple spaces, with these settings.
    ///
    /// Cancel-safe.
    pub async fn service(self, node: &Node) -> Result<Arc<dyn Service>, Error> {
        Ok(self.service_with(node, BTreeSet::new()).await?)
    }

    /// The service also creates these spaces, if the store lacks them.
    pub(crate) async fn service_with(
        self,
        node: &Node,
        spaces: BTreeSet<String>,
    ) -> Result<Arc<SpaceService>, Error> {
        self.check()?;
        let mut admins = Vec::new();
        for Login { user, password } in self.admins {
            admins.push((user, authenticator::hash(password).await?));
        }
        let configuration = Configuration { settings: Some(self.stored), admins, spaces };
        Ok(SpaceService::new(internal::store_network(node), configuration))
    }
}

impl fmt::Debug for HostSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostSettings").field(&self.stored).finish()
    }
}
