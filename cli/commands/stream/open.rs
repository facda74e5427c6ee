//! Joins the cluster as a client of streams, and finds the stream that a command names.

use rootcast::Node;
use rootcast_stream::{Client, Stream};

use crate::context::{CommandContext, CommandResult, unless_stopped};

impl CommandContext<'_> {
    pub(super) async fn stream_client(&mut self) -> CommandResult<(Node, Client)> {
        let node = self.join().await?;
        let client = Client::new(&node).with_timeout(self.config.timeout);
        Ok((node, client))
    }

    pub(super) async fn open_stream(&mut self, name: &str) -> CommandResult<(Node, Stream)> {
        let (node, client) = self.stream_client().await?;
        Ok((node, unless_stopped(self.stop, client.open(name)).await?))
    }
}
