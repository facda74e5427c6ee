//! One file for each command. A command that joined a cluster leaves it in order, however it ends.

pub mod bench;
mod cluster;
mod demo;
mod node;
mod publish;
mod receipts;
mod send;
mod subscribe;
mod tally;

pub use self::{demo::Verdict, receipts::Totals};
use crate::{args::Command, console::Console, failure::Failure, stop::Stop};

pub async fn run(command: Command, console: &mut Console, stop: &Stop) -> Result<(), Failure> {
    match command {
        Command::Demo => demo::run(console, stop).await,
        Command::Cluster(args) => cluster::run(args, console, stop).await,
        Command::Node(network) => node::run(network, console, stop).await,
        Command::Subscribe(args) => subscribe::run(args, console, stop).await,
        Command::Publish(args) => publish::run(args, console, stop).await,
        Command::Send(args) => send::run(args, console, stop).await,
        Command::Bench(args) => bench::run(args, console, stop).await,
    }
}
