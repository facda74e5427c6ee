//! The state that every `space` command uses, including its node once that has joined.

use std::fmt::Display;

use rootcast::Node;
use rootcast_space::{Client, Space, Union};

use super::{
    EarlyExit,
    args::{AlsoArgs, TargetArgs},
    password, unless_stopped,
};
use crate::{config::Config, console::Console, failure::Failure, join, stop::Stop};

pub struct SpaceCommandContext<'a> {
    pub config: Config,
    pub console: &'a mut Console,
    pub stop: &'a Stop,
    pub node: Option<Node>,
}

impl<'a> SpaceCommandContext<'a> {
    pub fn new(config: Config, console: &'a mut Console, stop: &'a Stop) -> Self {
        Self { config, console, stop, node: None }
    }

    pub(super) async fn join(&mut self) -> Result<Client, EarlyExit> {
        let config = &self.config;
        let login = unless_stopped(self.stop, password::login(config)).await?;
        let node = unless_stopped(self.stop, join::start(join::builder(config), config)).await?;
        let client = Client::new(self.node.insert(node)).with_timeout(config.timeout);
        Ok(login.into_iter().fold(client, |it, (user, password)| it.with_user(user, password)))
    }

    /// Joins, and finds one space.
    pub(super) async fn open(&mut self, target: &TargetArgs) -> Result<Space, EarlyExit> {
        let client = self.join().await?;
        unless_stopped(self.stop, open(&client, target)).await
    }

    /// For a command that concerns all versions of a space.
    pub(super) async fn open_latest(&mut self, name: &str) -> Result<Space, EarlyExit> {
        let client = self.join().await?;
        unless_stopped(self.stop, client.open(name)).await
    }

    /// Joins, and opens the target and the `--also` spaces as a union.
    pub(super) async fn open_union(
        &mut self,
        target: &TargetArgs,
        also: &AlsoArgs,
    ) -> Result<Union, EarlyExit> {
        let client = self.join().await?;
        let both =
            async { tokio::try_join!(open(&client, target), client.open_union(&also.names)) };
        let (first, others) = unless_stopped(self.stop, both).await?;
        Ok([&first].into_iter().chain(others.spaces()).cloned().collect())
    }

    pub fn print(&mut self, line: impl Display) {
        self.console.print_text(&format!("{line}\n"));
    }

    /// Tells what was done: as `"key":value` with `--json`, and otherwise on standard error.
    pub fn report(&mut self, key: &str, number: impl Display) {
        match self.config.json {
            true => self.print(format_args!(r#"{{"{key}":{number}}}"#)),
            false => self.console.note(format_args!("{key}={number}")),
        }
    }

    pub async fn leave(self) -> Result<(), Failure> {
        self.console.flush();
        let Some(node) = self.node else { return Ok(()) };
        Ok(join::leave(&node, &self.config).await?)
    }
}

async fn open(client: &Client, target: &TargetArgs) -> Result<Space, rootcast_space::Error> {
    let latest = client.open(&target.name).await?;
    match target.version {
        Some(version) => latest.switch(version).await,
        None => Ok(latest),
    }
}
