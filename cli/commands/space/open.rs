//! Joins the cluster as a client of tuple spaces, and opens the spaces that a command names.

use rootcast_space::{Client, Space, Union};

use super::{
    args::{AlsoArgs, TargetArgs},
    password,
};
use crate::context::{CommandContext, CommandResult, unless_stopped};

impl CommandContext<'_> {
    pub(super) async fn space_client(&mut self) -> CommandResult<Client> {
        let login = unless_stopped(self.stop, password::login(&self.config)).await?;
        let client = Client::new(&self.join().await?).with_timeout(self.config.timeout);
        Ok(login.into_iter().fold(client, |it, (user, password)| it.with_user(user, password)))
    }

    /// Joins, and finds one space.
    pub(super) async fn open(&mut self, target: &TargetArgs) -> CommandResult<Space> {
        let client = self.space_client().await?;
        unless_stopped(self.stop, open(&client, target)).await
    }

    /// For a command that concerns all versions of a space.
    pub(super) async fn open_latest(&mut self, name: &str) -> CommandResult<Space> {
        let client = self.space_client().await?;
        unless_stopped(self.stop, client.open(name)).await
    }

    /// Joins, and opens the target and the `--also` spaces as a union.
    pub(super) async fn open_union(
        &mut self,
        target: &TargetArgs,
        also: &AlsoArgs,
    ) -> CommandResult<Union> {
        let client = self.space_client().await?;
        let both =
            async { tokio::try_join!(open(&client, target), client.open_union(&also.names)) };
        let (first, others) = unless_stopped(self.stop, both).await?;
        Ok([&first].into_iter().chain(others.spaces()).cloned().collect())
    }
}

async fn open(client: &Client, target: &TargetArgs) -> Result<Space, rootcast_space::Error> {
    let latest = client.open(&target.name).await?;
    match target.version {
        Some(version) => latest.switch(version).await,
        None => Ok(latest),
    }
}
