//! From the flags that commands share to a node, and from that node to the `ready` line.

use std::time::Duration;

use rootcast::{Builder, Node, PeerState};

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
    let builder = match &network.listen {
        Some(address) => unplaced(network).listen(address),
        None if network.join.is_empty() => unplaced(network).join(DEFAULT_ADDRESS),
        None => unplaced(network),
    };
    network.join.iter().map(|address| address.trim()).fold(builder, Builder::join)
}

/// A guest in the cluster that `node` has joined. Guests take the members that it knows in turn.
pub fn guest(network: &Network, node: &Node, turn: usize) -> Builder {
    let peers = node.peers().into_iter().filter(|peer| peer.state() == PeerState::Alive);
    let members = Vec::from_iter(peers.filter_map(|peer| peer.addr()));
    let host = turn.checked_rem(members.len()).map(|index| members[index]).or(node.local_addr());
    host.into_iter().fold(unplaced(network), Builder::join)
}

fn unplaced(network: &Network) -> Builder {
    Node::builder()
        .open(network.open)
        .join_timeout(Some(network.timeout))
        .leave_timeout(LEAVE_TIMEOUT)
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
