//! One file for each command. A command that joined a cluster leaves it in order, however it ends.

pub mod bench;
mod cluster;
pub mod completions;
pub mod demo;
pub mod inspect;
mod node;
mod publish;
mod receipts;
pub mod reply;
mod request;
pub mod secret;
mod send;
pub mod space;
mod subscribe;

use rootcast_gateway::Routes;

pub use self::{demo::DemoResult, receipts::ReceiptTotals};
use crate::{
    args::Command, config::Config, console::Console, failure::Failure, http::Http, stop::Stop,
};

pub async fn run(
    command: Command,
    mut config: Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    // A backup starts no node, and may share its config with a host that has the address.
    config.http_address.take_if(|_| matches!(command, Command::Space(space::Command::Backup(_))));
    let (address, options) = (config.http_address.clone(), config.gateway.clone());
    config.http = Http::start(address, options, Routes::default()).await?;
    match command {
        Command::Cluster(args) => cluster::run(args.members, config, console, stop).await,
        Command::Node(_) => node::run(config, console, stop).await,
        Command::Subscribe(args) => subscribe::run(args, &config, console, stop).await,
        Command::Publish(args) => publish::run(args, &config, console, stop).await,
        Command::Send(args) => send::run(args, &config, console, stop).await,
        Command::Request(args) => request::run(args, &config, console, stop).await,
        Command::Reply(args) => reply::run(args, &config, console, stop).await,
        Command::Inspect(command) => inspect::run(command, &config, console, stop).await,
        Command::Space(command) => space::run(command, config, console, stop).await,
        Command::Bench(args) => bench::run(args, config, console, stop).await,
    }
}
