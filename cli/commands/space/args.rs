//! The grammar of `rootcast space`. The doc comments here are the text of `--help`.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{Subcommand, ValueEnum};
use rootcast::NodeId;
use rootcast_formats::{parse_duration, parse_wait};
use rootcast_space::{Error, Right, TupleId, Version, check_name};

use crate::{
    commands::backup::BackupFolders,
    flags::{LoginFlags, NodeFlags, parse_name_of},
    worker::WorkerArgs,
};

#[derive(Subcommand)]
pub enum SpaceCommand {
    /// Host the spaces of a data folder in a store of one replica, as a member on 127.0.0.1:7420 by default
    Serve(ServeArgs),
    /// Add a tuple, or one for each line of standard input
    Write(WriteArgs),
    /// Replace the fields of the tuple that has an id
    Update(UpdateArgs),
    /// Print a tuple that matches a template, and leave it there
    Read(FindArgs),
    /// Remove a tuple that matches a template, and print it or run a command for it
    Take(TakeArgs),
    /// Print how many tuples match a template
    Count(CountArgs),
    /// Remove the one tuple that matches a template, or all of them, and print how many
    Delete(DeleteArgs),
    /// Print each change to a tuple that matches a template
    Watch(WatchArgs),
    /// Run a command while holding a lock, which has a lease and a fencing number
    Lock(LockArgs),
    /// Print the spaces of all stores
    List(JoinFlags),
    /// Create a space in a running store
    Create(CreateArgs),
    /// Print a space's versions, and mark the current one
    Versions(VersionsArgs),
    /// Create a version that starts as a copy of the current tuples; the highest is the default
    CreateVersion(CreateVersionArgs),
    /// Replace a version's description
    Describe(DescribeArgs),
    /// Give a user a right
    Grant(GrantArgs),
    /// Take a right from a user
    Revoke(GrantArgs),
    /// Print who has which right
    Grants(SpaceNameArgs),
    /// Print the users of a space's host
    Users(SpaceNameArgs),
    /// Remove a user from a space's host, with all its rights
    RemoveUser(RemoveUserArgs),
    /// Replace a user's password at a space's host
    SetPassword(SetPasswordArgs),
    /// Print all tuples as they are at one moment, with their times to live
    Export(TargetArgs),
    /// Write the tuples that `export` or `read --all` printed: all of them, or none
    Import(ImportArgs),
    /// Copy a data folder, even while it is served; needs no cluster
    Backup(BackupArgs),
}

impl SpaceCommand {
    pub fn joining(&self) -> &JoinFlags {
        match self {
            Self::Serve(ServeArgs { joining, .. })
            | Self::List(joining)
            | Self::Create(CreateArgs { joining, .. })
            | Self::Backup(BackupArgs { joining, .. }) => joining,
            Self::Grant(GrantArgs { space, .. })
            | Self::Revoke(GrantArgs { space, .. })
            | Self::RemoveUser(RemoveUserArgs { space, .. })
            | Self::SetPassword(SetPasswordArgs { space, .. })
            | Self::Users(space)
            | Self::Grants(space) => &space.joining,
            Self::Write(WriteArgs { target, .. })
            | Self::Update(UpdateArgs { target, .. })
            | Self::Versions(VersionsArgs { target, .. })
            | Self::CreateVersion(CreateVersionArgs { target, .. })
            | Self::Describe(DescribeArgs { target, .. })
            | Self::Lock(LockArgs { target, .. })
            | Self::Import(ImportArgs { target, .. })
            | Self::Export(target) => &target.joining,
            Self::Read(FindArgs { query, .. })
            | Self::Take(TakeArgs { find: FindArgs { query, .. }, .. })
            | Self::Count(CountArgs { query, .. })
            | Self::Watch(WatchArgs { query, .. })
            | Self::Delete(DeleteArgs { query, .. }) => &query.target.joining,
        }
    }
}

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Joining")]
pub struct JoinFlags {
    #[command(flatten)]
    pub login: LoginFlags,
    #[command(flatten)]
    pub flags: NodeFlags,
}

#[derive(clap::Args)]
pub struct SpaceNameArgs {
    /// The space
    #[arg(value_parser = parse_name)]
    pub name: String,
    #[command(flatten)]
    pub joining: JoinFlags,
}

#[derive(clap::Args)]
pub struct TargetArgs {
    /// The space
    #[arg(value_parser = parse_name)]
    pub name: String,
    /// The version to work on [default: the latest]
    #[arg(long, value_name = "MAJOR.MINOR")]
    pub version: Option<Version>,
    #[command(flatten)]
    pub joining: JoinFlags,
}

#[derive(clap::Args)]
pub struct QueryArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// A JSON array such as '["job", {"type":"int"}]', or - for standard input; [] matches all
    #[arg(help_heading = None)]
    pub template: String,
}

#[derive(clap::Args)]
pub struct AlsoArgs {
    /// Look in the latest version of this space too; repeatable
    #[arg(long = "also", value_name = "NAME", value_parser = parse_name)]
    pub names: Vec<String>,
}

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Spaces to create if the folder lacks them; all that it has are served
    #[arg(value_name = "NAME", value_parser = parse_name)]
    pub names: Vec<String>,
    /// The folder with the tuples and the host's key, created if missing
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
    #[command(flatten)]
    pub joining: JoinFlags,
}

#[derive(clap::Args)]
pub struct WriteArgs {
    /// Have the tuple deleted after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub ttl: Option<Duration>,
    /// Write one tuple for each line of standard input, as it arrives
    #[arg(long)]
    pub lines: bool,
    /// Write only if no tuple matches this, in one atomic step; otherwise exit with code 6
    #[arg(long, value_name = "TEMPLATE", conflicts_with = "lines")]
    pub unless: Option<String>,
    #[command(flatten)]
    pub target: TargetArgs,
    /// A JSON array such as '["job", 7, true]', or - for standard input
    #[arg(help_heading = None, required_unless_present = "lines")]
    pub tuple: Option<String>,
}

#[derive(clap::Args)]
pub struct UpdateArgs {
    /// Have the tuple deleted after this long [default: it keeps its expiry]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub ttl: Option<Duration>,
    /// Update only if the tuple still matches this; otherwise exit with code 6
    #[arg(long = "if", value_name = "TEMPLATE")]
    pub condition: Option<String>,
    #[command(flatten)]
    pub target: TargetArgs,
    /// The tuple's id, as `write` and `read --ids` print it
    #[arg(help_heading = None)]
    pub id: TupleId,
    /// A JSON array such as '["job", 7, true]', or - for standard input
    #[arg(help_heading = None)]
    pub tuple: String,
}

#[derive(clap::Args)]
pub struct FindArgs {
    /// If nothing matches, wait this long for a tuple that does
    #[arg(long, value_name = "DURATION", value_parser = parse_wait)]
    pub wait: Option<Duration>,
    /// Every match, the oldest first
    #[arg(long)]
    pub all: bool,
    /// The oldest match [default: one at random]
    #[arg(long)]
    pub first: bool,
    /// Print objects with the id, the space, the milliseconds left to live and the tuple
    #[arg(long)]
    pub ids: bool,
    #[command(flatten)]
    pub also: AlsoArgs,
    #[command(flatten)]
    pub query: QueryArgs,
}

#[derive(clap::Args)]
pub struct TakeArgs {
    #[command(flatten)]
    pub find: FindArgs,
    #[command(flatten)]
    pub worker: WorkerArgs,
}

#[derive(clap::Args)]
pub struct DeleteArgs {
    /// Remove every match [default: if several match, remove none and exit with code 6]
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub query: QueryArgs,
}

#[derive(clap::Args)]
pub struct CountArgs {
    #[command(flatten)]
    pub also: AlsoArgs,
    #[command(flatten)]
    pub query: QueryArgs,
}

#[derive(clap::Args)]
pub struct WatchArgs {
    /// Exit after N changes, or with code 5 at the first gap
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// The kinds of change, repeated or comma-separated [default: all]
    #[arg(long, value_name = "KIND", value_delimiter = ',', ignore_case = true)]
    pub kind: Vec<ChangeKindArg>,
    #[command(flatten)]
    pub query: QueryArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ChangeKindArg {
    Write,
    Update,
    Delete,
}

#[derive(clap::Args)]
pub struct LockArgs {
    /// How long the lock outlasts a holder that has gone silent, from 1s to 1h
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_lease)]
    pub lease: Duration,
    /// Exit with code 5 if another holds the lock for this long; 0s tries once [default: wait]
    #[arg(long, value_name = "DURATION", value_parser = parse_wait)]
    pub wait: Option<Duration>,
    #[command(flatten)]
    pub target: TargetArgs,
    /// Which of the space's locks
    #[arg(help_heading = None)]
    pub key: String,
    /// Run this, with no shell and with ROOTCAST_FENCING_NUMBER set. It is ended if the lock is lost
    #[arg(last = true, required = true, help_heading = None)]
    pub command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct CreateArgs {
    /// The new space
    #[arg(value_parser = parse_name)]
    pub name: String,
    /// The store that is to have it [default: the cluster's only store]
    #[arg(long, value_name = "NAME", value_parser = parse_name_of("store"))]
    pub store: Option<String>,
    /// Name the store by one of its replicas: the 32 hexadecimal digits in that one's `ready` line
    #[arg(long, value_name = "NODE_ID", conflicts_with = "store")]
    pub host: Option<NodeId>,
    #[command(flatten)]
    pub joining: JoinFlags,
}

#[derive(clap::Args)]
pub struct VersionsArgs {
    /// Only those that this user created
    #[arg(long)]
    pub own: bool,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(clap::Args)]
pub struct CreateVersionArgs {
    /// What the version is for
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub description: Option<String>,
    #[command(flatten)]
    pub target: TargetArgs,
    /// Its number [default: the latest version's next minor]
    #[arg(value_name = "MAJOR.MINOR", help_heading = None)]
    pub number: Option<Version>,
}

#[derive(clap::Args)]
pub struct DescribeArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// What the version is for
    #[arg(help_heading = None)]
    pub text: String,
}

#[derive(clap::Args)]
pub struct GrantArgs {
    #[command(flatten)]
    pub space: SpaceNameArgs,
    /// A user who has called the host before
    #[arg(value_name = "USER", value_parser = parse_name, help_heading = None)]
    pub holder: String,
    /// read, write or manage for the space; create or admin for its host
    #[arg(help_heading = None)]
    pub right: Right,
}

#[derive(clap::Args)]
pub struct RemoveUserArgs {
    #[command(flatten)]
    pub space: SpaceNameArgs,
    /// The user to remove
    #[arg(value_name = "USER", value_parser = parse_name, help_heading = None)]
    pub holder: String,
}

#[derive(clap::Args)]
pub struct SetPasswordArgs {
    /// A file with the new password, such as /dev/stdin
    #[arg(long, value_name = "FILE")]
    pub new_password_file: PathBuf,
    #[command(flatten)]
    pub space: SpaceNameArgs,
    /// Whose password; only an admin may set another's [default: that of --user]
    #[arg(value_name = "USER", value_parser = parse_name, help_heading = None)]
    pub holder: Option<String>,
}

#[derive(clap::Args)]
pub struct ImportArgs {
    /// Read this file instead of standard input
    #[arg(long)]
    pub file: Option<PathBuf>,
    /// Commit part by part, so that there is no limit; after a failure, the earlier parts stay
    #[arg(long)]
    pub in_parts: bool,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(clap::Args)]
pub struct BackupArgs {
    #[command(flatten)]
    pub folders: BackupFolders,
    #[arg(skip)]
    pub joining: JoinFlags,
}

fn parse_name(text: &str) -> Result<String, Error> {
    check_name(text).map(|()| text.into())
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    let lease = parse_duration(text)?;
    let allowed = Duration::from_secs(1)..=Duration::from_secs(3600);
    allowed.contains(&lease).then_some(lease).ok_or_else(|| "it must be from 1s to 1h".into())
}
