//! From a command's configuration to a node, and from that node to the `ready` line.

use std::{pin::pin, time::Duration};

use rootcast::{Builder, Node, PeerState};
use tokio::time::timeout;

use crate::{args::PayloadArgs, config::Config, console::Console, failure::Failure, input::Input};

/// Where `node` and `cluster` listen, and guests look for them, unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";

/// Short, because a command has done its own waiting for receipts by the time it leaves.
const LEAVE_TIMEOUT: Duration = Duration::from_millis(500);

/// A join that takes this long is reported, because the retries never end in an error.
const SLOW_JOIN: Duration = Duration::from_secs(2);

/// The command's own node, which is the only one to have the key and the addresses.
pub fn builder(config: &Config) -> Builder {
    let builder = match &config.listen {
        Some(address) => base_builder(config).listen(address),
        None if config.join.is_empty() => base_builder(config).join(DEFAULT_ADDRESS),
        None => base_builder(config),
    };
    let builder = config.advertise.iter().fold(builder, Builder::advertise);
    let builder = config.key_file.iter().fold(builder, Builder::key_file);
    config.join.iter().fold(builder, Builder::join)
}

/// A further node in the same process, with what all nodes of a cluster share.
pub fn base_builder(config: &Config) -> Builder {
    let builder = Node::builder()
        .settings(config.settings.clone())
        .open(config.open)
        .join_timeout(Some(config.timeout))
        .leave_timeout(LEAVE_TIMEOUT);
    let builder = config.cluster.iter().fold(builder, Builder::cluster);
    config.secret_file.iter().fold(builder, Builder::secret_file)
}

/// A guest in the cluster that `node` has joined. Guests take the members that it knows in turn.
pub fn guest(config: &Config, node: &Node, turn: usize) -> Builder {
    let peers = node.peers().into_iter().filter(|peer| peer.state() == PeerState::Alive);
    let members = Vec::from_iter(peers.filter_map(|peer| peer.addr()));
    let host = turn.checked_rem(members.len()).map(|index| members[index]).or(node.local_addr());
    host.into_iter().fold(base_builder(config), Builder::join)
}

/// Starts the command's own node, and gives it to the gateway.
pub async fn start(builder: Builder, config: &Config) -> Result<Node, Failure> {
    start_without_gateway(builder, config).await.inspect(|node| config.http.serve(node))
}

/// For a command that reads its node's direct messages, and so must give it to the gateway itself.
pub async fn start_without_gateway(builder: Builder, config: &Config) -> Result<Node, Failure> {
    builder.start().await.map_err(|error| config.with_origin(error))
}

/// Keeps trying for ever, and says so. The gateway is not given the node.
pub async fn start_retrying(config: &Config, console: &mut Console) -> Result<Node, Failure> {
    let mut start = pin!(start_without_gateway(builder(config).join_timeout(None), config));
    if let Ok(started) = timeout(config.timeout.min(SLOW_JOIN), &mut start).await {
        return started;
    }
    console.note(format!("not joined yet through {}; trying for ever", config.join.join(", ")));
    start.await
}

/// Stops the command's own node and its gateway.
pub async fn leave(node: &Node, config: &Config) -> Result<(), rootcast::Error> {
    config.http.stop(config.timeout, node.shutdown()).await
}

/// Opens the input first, so that a bad one is found without a cluster.
pub async fn with_input(config: &Config, payload: PayloadArgs) -> Result<(Node, Input), Failure> {
    let builder = builder(config);
    let input = Input::open(payload, config.settings.get_max_payload()).await?;
    Ok((start(builder, config).await?, input))
}

pub fn ready_line(node: &Node, config: &Config) -> String {
    let addr = node.advertised_addr().map_or_else(|| "none".into(), |addr| addr.to_string());
    let http = config.http.address().map(|addr| format!(" http={addr}")).unwrap_or_default();
    format!("ready id={} addr={addr}{http}", node.id())
}
