//! From the flags that commands share to a node, and from that node to the `ready` line.

use std::time::Duration;

use rootcast::{Builder, Node};

use crate::{
    args::{Network, Payload},
    failure::Failure,
    input::Input,
};

/// Where `node` and `cluster` listen, and guests look for them, unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";

/// Short, because a command has done its own waiting for receipts by the time it leaves.
const LEAVE_TIMEOUT: Duration = Duration::from_millis(500);

pub fn builder(network: &Network) -> Builder {
    let builder = Node::builder()
        .open(network.open)
        .join_timeout(Some(network.timeout))
        .leave_timeout(LEAVE_TIMEOUT);
    let builder = match &network.listen {
        Some(address) => builder.listen(address),
        None if network.join.is_empty() => builder.join(DEFAULT_ADDRESS),
        None => builder,
    };
    network.join.iter().map(|address| address.trim()).fold(builder, Builder::join)
}

/// Opens the input first, so that a bad one is found without a cluster.
pub async fn with_input(network: &Network, payload: Payload) -> Result<(Node, Input), Failure> {
    let builder = builder(network);
    let input = Input::open(payload, builder.payload_limit()).await?;
    Ok((builder.start().await?, input))
}

pub fn ready_line(node: &Node) -> String {
    let addr = node.local_addr().map_or_else(|| "none".into(), |addr| addr.to_string());
    format!("ready id={} addr={addr}", node.id())
}
