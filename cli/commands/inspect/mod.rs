//! `rootcast topics`, `subscribers`, `members`, `tree` and `status`: join, ask, print and leave.

mod members;
mod status;
mod tree;
mod usage;

use std::{
    net::SocketAddr,
    slice,
    time::{Duration, Instant},
};

use rootcast::{Error, Node, NodeId, NodeStatus, Peer, SilentNode, Survey};
use rootcast_formats::{inspection, usage::DEFAULT_LIMIT};
use serde::Serialize;

use crate::{
    config::Config,
    console::Console,
    context::{CommandContext, CommandResult, unless_stopped},
    failure::Failure,
    flags::NodeFlags,
    patterns,
};

// A doc comment here would replace the text of `--help`.
#[derive(clap::Subcommand)]
pub enum InspectCommand {
    /// List the topics and patterns in use, the busiest first
    Topics {
        /// Only those within this pattern
        #[arg(default_value = "**")]
        pattern: String,
        #[command(flatten)]
        list: ListFlags,
    },
    /// List the subscriptions that match a topic, and how far behind each is
    Subscribers {
        /// A path such as prices/eur, or a pattern for the subscribers of any of its topics
        topic: String,
        #[command(flatten)]
        list: ListFlags,
    },
    /// List the cluster's members and guests, and the nodes that do not answer
    Members(NodeFlags),
    /// Draw the trees that carry a topic's messages
    Tree {
        /// A path such as prices/eur, or a pattern for the one tree that it joins
        topic: String,
        #[command(flatten)]
        flags: NodeFlags,
    },
    /// Print one node's counters and peers
    Status {
        /// The 32 hexadecimal digits of a member or a guest [default: the member joined through]
        #[arg(value_name = "NODE_ID")]
        node: Option<NodeId>,
        #[command(flatten)]
        flags: NodeFlags,
    },
}

#[derive(clap::Args)]
pub struct ListFlags {
    /// The most rows, up to 10000
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LIMIT as u16)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
    #[command(flatten)]
    flags: NodeFlags,
}

impl InspectCommand {
    pub fn flags(&self) -> &NodeFlags {
        match self {
            Self::Topics { list, .. } | Self::Subscribers { list, .. } => &list.flags,
            Self::Members(flags) | Self::Tree { flags, .. } | Self::Status { flags, .. } => flags,
        }
    }
}

pub async fn run(command: InspectCommand, cx: &mut CommandContext<'_>) -> CommandResult {
    if let InspectCommand::Tree { topic, .. }
    | InspectCommand::Subscribers { topic, .. }
    | InspectCommand::Topics { pattern: topic, .. } = &command
    {
        cx.config.settings.check_pattern(topic)?;
        patterns::hint(slice::from_ref(topic), cx.console);
    }
    let node = cx.join().await?;
    let mut inspector = Inspector { node: &node, config: &cx.config, console: cx.console };
    let inspection = async {
        match command {
            InspectCommand::Topics { pattern, list } => {
                usage::topics(&pattern, list.limit.into(), &mut inspector).await
            }
            InspectCommand::Subscribers { topic, list } => {
                usage::subscribers(&topic, list.limit.into(), &mut inspector).await
            }
            InspectCommand::Members(_) => members::run(&mut inspector).await,
            InspectCommand::Tree { topic, .. } => tree::run(&topic, &mut inspector).await,
            InspectCommand::Status { node, .. } => status::run(node, &mut inspector).await,
        }
    };
    unless_stopped(cx.stop, inspection).await
}

struct Inspector<'a> {
    node: &'a Node,
    config: &'a Config,
    console: &'a mut Console,
}

impl Inspector<'_> {
    /// A third longer than the doom time: a node that is silent for so long is doomed by its peers.
    fn reply_timeout(&self) -> Duration {
        self.config.timeout.min(self.config.settings.doom_time() * 4 / 3)
    }

    async fn survey(&mut self, topic: Option<&str>) -> Result<Survey, Failure> {
        let node = self.node;
        self.until_whole(|timeout| node.survey(topic, timeout), Survey::was_cut_short).await
    }

    /// Repeats a question whose answer was cut short. In a large or distant cluster, the first one
    /// may spend its whole timeout on opening connections.
    async fn until_whole<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        ask: impl Fn(Duration) -> F,
        was_cut_short: fn(&T) -> bool,
    ) -> Result<T, Failure> {
        let (began, reply_timeout) = (Instant::now(), self.reply_timeout());
        loop {
            let answer = ask(reply_timeout).await?;
            if !was_cut_short(&answer) {
                return Ok(answer);
            }
            if began.elapsed() + reply_timeout > self.config.timeout {
                self.console
                    .note("nodes were still being found at the --timeout; some may be missing");
                return Ok(answer);
            }
        }
    }

    /// The command's own node is hidden if it is a guest. A member is shown, since it may relay.
    fn is_own_guest(&self, id: NodeId) -> bool {
        id == self.node.id() && self.node.local_addr().is_none()
    }

    fn peers_of<'a>(&self, status: &'a NodeStatus) -> Vec<&'a Peer> {
        status.peers().iter().filter(|peer| !self.is_own_guest(peer.id())).collect()
    }

    fn summary(&self, status: &NodeStatus) -> inspection::NodeSummaryJson {
        inspection::NodeSummaryJson::from(status).with_peers(self.peers_of(status).len())
    }

    fn print_json(&mut self, r#type: &str, fields: impl Serialize) {
        #[derive(Serialize)]
        struct TypedLine<'a, T> {
            r#type: &'a str,
            #[serde(flatten)]
            fields: T,
        }
        self.console.print_json(TypedLine { r#type, fields });
    }

    /// Lists the nodes that did not answer. In plain output they are notes, which a pipe does not hide.
    fn report_silent(&mut self, nodes: &[SilentNode]) {
        for silent in nodes {
            if self.config.json {
                self.print_json("silent", inspection::SilentNodeJson::from(silent));
            } else {
                let addr = silent.addr().map_or_else(|| "none".into(), |addr| addr.to_string());
                let name = silent.name().map(|name| format!(" name={name}")).unwrap_or_default();
                self.console.note(format_args!("silent id={} addr={addr}{name}", silent.id()));
            }
        }
    }
}

fn address(addr: Option<SocketAddr>) -> String {
    addr.map_or_else(|| "guest".into(), |addr| addr.to_string())
}

/// A duration in its two largest units, with no space, so that a column stays one word.
fn age(time: Duration) -> String {
    let seconds = humantime::format_duration(Duration::from_secs(time.as_secs())).to_string();
    seconds.split(' ').take(2).collect()
}
