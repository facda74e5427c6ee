//! The grammar of `rootcast store`. The doc comments here are the text of `--help`.

use std::path::PathBuf;

use clap::Subcommand;
use rootcast::NodeId;

use crate::{
    commands::backup::BackupFolders,
    flags::{NodeFlags, parse_name_of},
};

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Run one replica of a store, as a member on 127.0.0.1:7420 by default
    Serve(ServeArgs),
    /// Print each replica's role, and how far behind it is
    Status(StatusArgs),
    /// Retire a replica, which then exits
    Remove(RemoveArgs),
    /// Make one stopped replica the whole store, after a majority is lost for good; needs no cluster
    Recover(RecoverArgs),
    /// Copy a data folder, even while it is served; needs no cluster
    Backup(BackupArgs),
}

impl StoreCommand {
    pub fn flags(&self) -> &NodeFlags {
        match self {
            Self::Serve(ServeArgs { flags, .. })
            | Self::Status(StatusArgs { flags, .. })
            | Self::Remove(RemoveArgs { flags, .. })
            | Self::Recover(RecoverArgs { flags, .. })
            | Self::Backup(BackupArgs { flags, .. }) => flags,
        }
    }
}

#[derive(clap::Args)]
pub struct ServeArgs {
    /// The store
    #[arg(value_parser = parse_name_of("store"))]
    pub name: String,
    /// The folder with the replica's files and its key, created if missing
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
    /// How many voters the store is to have: 1, 3 or 5. An empty folder founds a store only with
    /// this, and otherwise waits to join one
    #[arg(long, value_name = "N", value_parser = parse_replicas)]
    pub replicas: Option<u8>,
    #[command(flatten, next_help_heading = "Joining")]
    pub flags: NodeFlags,
}

#[derive(clap::Args)]
pub struct StatusArgs {
    /// The store [default: all]
    #[arg(value_parser = parse_name_of("store"))]
    pub name: Option<String>,
    #[command(flatten, next_help_heading = "Joining")]
    pub flags: NodeFlags,
}

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// The store
    #[arg(value_parser = parse_name_of("store"))]
    pub name: String,
    /// The replica's 32 hexadecimal digits, as `store status` prints them
    #[arg(value_name = "NODE_ID")]
    pub node: NodeId,
    #[command(flatten, next_help_heading = "Joining")]
    pub flags: NodeFlags,
}

#[derive(clap::Args)]
pub struct RecoverArgs {
    /// The survivor's folder. What only the other replicas had is lost
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
    #[command(flatten, next_help_heading = "Joining (accepted, and not used)")]
    pub flags: NodeFlags,
}

#[derive(clap::Args)]
pub struct BackupArgs {
    #[command(flatten)]
    pub folders: BackupFolders,
    #[command(flatten, next_help_heading = "Joining (accepted, and not used)")]
    pub flags: NodeFlags,
}

fn parse_replicas(text: &str) -> Result<u8, &'static str> {
    text.parse().ok().filter(|count| [1, 3, 5].contains(count)).ok_or("it must be 1, 3 or 5")
}
