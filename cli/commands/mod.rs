//! One module for each command. [`run`] shuts a command's node down in order, however the command ends.

mod backup;
mod bench;
mod cluster;
mod count;
pub mod demo;
mod inspect;
mod job_loop;
mod long_wait;
mod missing_stream;
mod node;
mod publish;
mod receipts;
mod reply;
mod request;
mod send;
mod space;
mod store;
mod stream;
mod subscribe;

use rootcast_gateway::Routes;

use self::{
    bench::BenchArgs, cluster::ClusterArgs, inspect::InspectCommand, publish::PublishArgs,
    reply::ReplyArgs, request::RequestArgs, send::SendArgs, space::SpaceCommand,
    store::StoreCommand, stream::StreamCommand, subscribe::SubscribeArgs,
};
use crate::{
    config::Config,
    console::Console,
    context::{CommandContext, CommandResult, EarlyExit},
    failure::Failure,
    flags::{LoginFlags, NodeFlags},
    stop::Stop,
};

// The commands that take the flags of a node. A doc comment here would replace the text of `--help`.
#[derive(clap::Subcommand)]
pub enum NodeCommand {
    /// Keep N members running in one process, the first on 127.0.0.1:7420
    Cluster(ClusterArgs),
    /// Be a member that relays, on 127.0.0.1:7420 by default; print direct messages and peer events
    Node(NodeFlags),
    /// Print each message that matches the given topics or patterns, or run a command for each job
    #[command(name = "sub")]
    Subscribe(SubscribeArgs),
    /// Publish, and wait for the receipts
    #[command(name = "pub")]
    Publish(PublishArgs),
    /// Send a direct message to one node, and wait until it has it
    Send(SendArgs),
    /// Ask a responder, and print its reply
    Request(RequestArgs),
    /// Answer requests with a text, with themselves, or with a command's output
    Reply(ReplyArgs),
    #[command(flatten)]
    Inspect(InspectCommand),
    /// Run the replicas of a store, which keeps streams on disk, and manage them
    #[command(subcommand)]
    Store(StoreCommand),
    /// Store published messages in streams, read them back, and consume them
    #[command(subcommand)]
    Stream(StreamCommand),
    /// Host tuple spaces, and write, read and take their tuples
    #[command(subcommand)]
    Space(SpaceCommand),
    /// Measure the throughput and the latency of a running cluster
    Bench(BenchArgs),
}

impl NodeCommand {
    pub fn flags(&self) -> &NodeFlags {
        match self {
            Self::Node(flags)
            | Self::Cluster(ClusterArgs { flags, .. })
            | Self::Subscribe(SubscribeArgs { flags, .. })
            | Self::Publish(PublishArgs { flags, .. })
            | Self::Send(SendArgs { flags, .. })
            | Self::Request(RequestArgs { flags, .. })
            | Self::Reply(ReplyArgs { flags, .. })
            | Self::Bench(BenchArgs { flags, .. }) => flags,
            Self::Inspect(command) => command.flags(),
            Self::Store(command) => command.flags(),
            Self::Stream(command) => command.flags(),
            Self::Space(command) => &command.joining().flags,
        }
    }

    pub fn login(&self) -> Option<&LoginFlags> {
        match self {
            Self::Space(command) => Some(&command.joining().login),
            _ => None,
        }
    }

    pub fn runs_until_stopped(&self) -> bool {
        match self {
            Self::Cluster(_) | Self::Node(_) | Self::Reply(_) => true,
            Self::Space(SpaceCommand::Serve(_)) | Self::Store(StoreCommand::Serve(_)) => true,
            Self::Stream(command) => command.runs_until_stopped(),
            Self::Space(SpaceCommand::Watch(args)) => args.count.is_none(),
            Self::Subscribe(args) => args.count.is_none(),
            _ => false,
        }
    }

    /// Whether it works on a data folder alone, and starts no node.
    fn is_offline(&self) -> bool {
        matches!(
            self,
            Self::Space(SpaceCommand::Backup(_))
                | Self::Store(StoreCommand::Backup(_) | StoreCommand::Recover(_))
        )
    }
}

pub async fn run(
    command: NodeCommand,
    mut config: Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    // It may share its config with a host that has the address.
    config.http_address.take_if(|_| command.is_offline());
    let cx = &mut CommandContext::start(config, Routes::default(), console, stop).await?;
    let outcome = cx.reloader.clone().during(stop, dispatch(command, cx)).await;
    let left = cx.leave().await;
    match outcome {
        Ok(()) | Err(EarlyExit::Stopped) => left,
        Err(EarlyExit::Failed(failure)) => Err(failure),
    }
}

async fn dispatch(command: NodeCommand, cx: &mut CommandContext<'_>) -> CommandResult {
    match command {
        NodeCommand::Cluster(args) => cluster::run(args, cx).await,
        NodeCommand::Node(_) => node::run(cx).await,
        NodeCommand::Subscribe(args) => subscribe::run(args, cx).await,
        NodeCommand::Publish(args) => publish::run(args, cx).await,
        NodeCommand::Send(args) => send::run(args, cx).await,
        NodeCommand::Request(args) => request::run(args, cx).await,
        NodeCommand::Reply(args) => reply::run(args, cx).await,
        NodeCommand::Inspect(command) => inspect::run(command, cx).await,
        NodeCommand::Store(command) => store::run(command, cx).await,
        NodeCommand::Stream(command) => stream::run(command, cx).await,
        NodeCommand::Space(command) => space::run(command, cx).await,
        NodeCommand::Bench(args) => bench::run(args, cx).await,
    }
}
