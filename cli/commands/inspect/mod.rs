//! `rootcast members`, `tree` and `status`: join, ask, print and leave.

mod members;
mod status;
mod tree;

use std::{
    net::SocketAddr,
    slice,
    time::{Duration, Instant},
};

use rootcast::{Node, NodeId, NodeStatus, Peer, Survey};
use rootcast_formats::inspection;
use serde::Serialize;

use crate::{
    args::Flags, config::Config, console::Console, failure::Failure, join, patterns, stop::Stop,
};

// A doc comment here would replace the text of `--help`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List the cluster's members and guests, and the nodes that do not answer
    Members(Flags),
    /// Draw the trees that carry a topic's messages
    Tree {
        /// A path such as prices/eur, or a pattern for the one tree that it joins
        topic: String,
        #[command(flatten)]
        flags: Flags,
    },
    /// Print one node's counters and peers
    Status {
        /// The 32 hexadecimal digits of a member or a guest [default: the member joined through]
        #[arg(value_name = "NODE_ID")]
        node: Option<NodeId>,
        #[command(flatten)]
        flags: Flags,
    },
}

impl Command {
    pub fn flags(&self) -> &Flags {
        let (Self::Members(flags) | Self::Tree { flags, .. } | Self::Status { flags, .. }) = self;
        flags
    }
}

pub async fn run(
    command: Command,
    config: &Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    if let Command::Tree { topic, .. } = &command {
        config.settings.check_pattern(topic)?;
        patterns::hint(slice::from_ref(topic), console);
    }
    let started = stop.interrupts(join::start(join::builder(config), config)).await;
    let Some(node) = started.transpose()? else { return Ok(()) };
    let mut inspector = Inspector { node: &node, config, console };
    let inspection = async {
        match command {
            Command::Members(_) => members::run(&mut inspector).await,
            Command::Tree { topic, .. } => tree::run(&topic, &mut inspector).await,
            Command::Status { node, .. } => status::run(node, &mut inspector).await,
        }
    };
    let outcome = stop.interrupts(inspection).await.unwrap_or(Ok(()));
    console.flush();
    let left = join::leave(&node, config).await;
    outcome.and(left.map_err(Failure::from))
}

struct Inspector<'a> {
    node: &'a Node,
    config: &'a Config,
    console: &'a mut Console,
}

impl Inspector<'_> {
    /// A node that is silent for longer than this is doomed by its own peers.
    fn reply_timeout(&self) -> Duration {
        self.config.timeout.min(self.config.settings.doom_time() * 4 / 3)
    }

    /// In a large or distant cluster, making the connections may take the whole timeout of the
    /// first try.
    async fn survey(&mut self, topic: Option<&str>) -> Result<Survey, Failure> {
        let (began, reply_timeout) = (Instant::now(), self.reply_timeout());
        loop {
            let survey = self.node.survey(topic, reply_timeout).await?;
            if !survey.was_cut_short() {
                return Ok(survey);
            }
            if began.elapsed() + reply_timeout > self.config.timeout {
                self.console
                    .note("nodes were still being found at the --timeout; some may be missing");
                return Ok(survey);
            }
        }
    }

    /// With `--listen` the command is a member, which may be a root or a relay, and is shown.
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
        let line =
            serde_json::to_string(&TypedLine { r#type, fields }).expect("every key is a string");
        self.console.print_text(&(line + "\n"));
    }

    /// As JSON, or as notes for whoever has piped the table elsewhere.
    fn report_silent(&mut self, survey: &Survey) {
        for silent in survey.silent() {
            if self.config.json {
                self.print_json("silent", inspection::SilentNodeJson::from(silent));
            } else {
                let addr = silent.addr().map_or_else(|| "none".into(), |addr| addr.to_string());
                self.console.note(format_args!("silent id={} addr={addr}", silent.id()));
            }
        }
    }
}

fn address(addr: Option<SocketAddr>) -> String {
    addr.map_or_else(|| "guest".into(), |addr| addr.to_string())
}

/// Its two largest units, with no space, so that a column stays one word.
fn age(time: Duration) -> String {
    let seconds = humantime::format_duration(Duration::from_secs(time.as_secs())).to_string();
    seconds.split(' ').take(2).collect()
}
