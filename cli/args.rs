//! The grammar of the command line. The doc comments here are the text of `--help`.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{
    Parser, Subcommand,
    error::{ContextKind, ContextValue, ErrorKind},
    value_parser,
};
use rootcast::{Interest, NodeId};
use rootcast_base::excerpt;
pub use rootcast_formats::{parse_duration, parse_wait};

use crate::{
    commands::{bench, inspect, reply, space},
    failure::Failure,
    metadata::MetadataFlags,
    sim, worker,
};

/// Publish/subscribe with no broker and no lost messages
#[derive(Parser)]
#[command(name = "rootcast", version, after_help = EXIT_CODES)]
pub struct Args {
    /// Print one JSON object a line on standard output
    #[arg(long, global = true, display_order = 100, value_name = "BOOL", value_parser = parse_bool)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub json: Option<bool>,
    #[command(subcommand)]
    pub mode: Mode,
}

const EXIT_CODES: &str = "Exit codes:
  0  done, or a command that runs until it is stopped was stopped
  1  another failure; for `sim`, a broken promise
  2  bad usage, file or input, or a limit passed
  3  could not join, was refused, or no live host has the space
  4  nobody there: no subscriber, responder, such node or matching tuple
  5  not confirmed: a timeout, an incomplete receipt, or `sub --count` met a gap
  6  the other side or a job's command failed, or there are several where one was wanted
A command that has a job to finish dies by SIGINT, SIGTERM or SIGHUP, after an orderly leave.";

#[derive(Subcommand)]
pub enum Mode {
    /// Run a small cluster, crash a topic's root mid-stream, and count what arrived
    Demo(DemoArgs),
    #[command(flatten)]
    Live(Box<Command>),
    /// Print a new cluster secret, for --secret-file
    Secret,
    /// Simulate a cluster under loss, churn and faults, and check the promises
    Sim(sim::Args),
    /// Print a script with which a shell completes this command
    Completions { shell: clap_complete::Shell },
}

impl Mode {
    /// Whether it has no end of its own, unlike a command that has a job to finish.
    pub fn runs_until_stopped(&self) -> bool {
        match self {
            Self::Demo(demo) => demo.http.is_some(),
            Self::Live(command) => match &**command {
                Command::Cluster(_) | Command::Node(_) | Command::Reply(_) => true,
                Command::Space(space::Command::Serve(_)) => true,
                Command::Space(space::Command::Watch(args)) => args.count.is_none(),
                Command::Subscribe(args) => args.count.is_none(),
                _ => false,
            },
            _ => false,
        }
    }
}

// The commands whose nodes are configured. A doc comment here would replace the text of `--help`.
#[derive(Subcommand)]
pub enum Command {
    /// Keep N members running in one process, the first on 127.0.0.1:7420
    Cluster(ClusterArgs),
    /// Be a member that relays, on 127.0.0.1:7420 by default; print direct messages and peer events
    Node(Flags),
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
    Reply(reply::Args),
    #[command(flatten)]
    Inspect(inspect::Command),
    /// Host tuple spaces, and write, read and take their tuples
    #[command(subcommand)]
    Space(space::Command),
    /// Measure the throughput and the latency of a running cluster
    Bench(bench::Args),
}

impl Command {
    pub fn flags(&self) -> &Flags {
        match self {
            Self::Node(flags)
            | Self::Cluster(ClusterArgs { flags, .. })
            | Self::Subscribe(SubscribeArgs { flags, .. })
            | Self::Publish(PublishArgs { flags, .. })
            | Self::Send(SendArgs { flags, .. })
            | Self::Request(RequestArgs { flags, .. })
            | Self::Reply(reply::Args { flags, .. })
            | Self::Bench(bench::Args { flags, .. }) => flags,
            Self::Inspect(command) => command.flags(),
            Self::Space(command) => &command.joining().flags,
        }
    }

    pub fn login(&self) -> Option<&LoginFlags> {
        match self {
            Self::Space(command) => Some(&command.joining().login),
            _ => None,
        }
    }
}

#[derive(clap::Args)]
pub struct DemoArgs {
    /// Keep the cluster running, and serve a dashboard here from which to crash its nodes
    #[arg(long, value_name = "ADDR")]
    pub http: Option<String>,
    /// Allow an address other than loopback without a token
    #[arg(long, value_name = "BOOL", value_parser = parse_bool, requires = "http")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub open: Option<bool>,
    /// A TOML file with settings, and tokens or a certificate for the dashboard
    #[arg(long, value_name = "FILE", requires = "http")]
    pub config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// How many members, from 1 to 200
    #[arg(value_name = "N", value_parser = value_parser!(u16).range(1..=200))]
    pub members: u16,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(clap::Args)]
#[command(mut_arg("command", |command| command.requires("queue")))]
pub struct SubscribeArgs {
    /// A path such as prices/eur, in which * is any one level and a final ** is one or more
    #[arg(value_name = "PATTERN", required = true)]
    pub patterns: Vec<String>,
    /// Exit after N messages, or with code 5 at the first gap
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// Begin with what was published up to this long ago, as far as it is still retained
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "queue")]
    pub since: Option<Duration>,
    /// Never hold publishers back: a reader that falls far behind gets a gap instead
    #[arg(long, conflicts_with = "queue")]
    pub never_slow: bool,
    #[command(flatten)]
    pub filtering: FilterFlags,
    #[command(flatten)]
    pub worker: worker::Args,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(clap::Args)]
pub struct PublishArgs {
    /// A path such as prices/eur
    pub topic: String,
    #[command(flatten)]
    pub payload: PayloadArgs,
    #[command(flatten)]
    pub metadata: MetadataFlags,
    /// Exit with code 5 unless each message reached at least N nodes
    #[arg(long, value_name = "N")]
    pub expect: Option<u32>,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(clap::Args)]
pub struct SendArgs {
    /// The 32 hexadecimal digits in the node's `ready` line
    #[arg(value_name = "NODE_ID")]
    pub to: NodeId,
    #[command(flatten)]
    pub payload: PayloadArgs,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(clap::Args)]
pub struct RequestArgs {
    /// A path such as sum/int
    pub topic: String,
    #[command(flatten)]
    pub payload: PayloadArgs,
    #[command(flatten)]
    pub metadata: MetadataFlags,
    /// Ask every responder, and one of each queue group, and print each reply
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub flags: Flags,
}

// Which of the messages that match its patterns a command takes.
#[derive(clap::Args)]
pub struct FilterFlags {
    /// Take only what this constraint is true of, such as 'headers.region == "eu"'
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    pub filter: Option<String>,
    /// Share the work with a queue group: each message goes to one of it
    #[arg(long, value_name = "GROUP")]
    pub queue: Option<String>,
}

impl FilterFlags {
    pub fn interest(&self, patterns: &[String]) -> Interest {
        let interest = self.filter.iter().fold(Interest::any_of(patterns), Interest::pass_if);
        self.queue.as_deref().into_iter().fold(interest, Interest::queue)
    }
}

#[derive(clap::Args)]
pub struct PayloadArgs {
    /// The message [default: all of standard input]
    #[arg(conflicts_with_all = ["file", "lines"], allow_negative_numbers = true)]
    pub text: Option<OsString>,
    /// Read this file instead of standard input
    #[arg(long)]
    pub file: Option<PathBuf>,
    /// Make each line a message of its own, as it arrives
    #[arg(long)]
    pub lines: bool,
}

#[derive(clap::Args, Default)]
pub struct Flags {
    /// Be a member on this address; port 0 picks a free one
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// Members to join through, repeated or comma-separated; any one that answers is enough
    /// [default for a guest: 127.0.0.1:7420]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    pub join: Vec<String>,
    /// The address that peers dial, where it differs from --listen
    #[arg(long, value_name = "HOST:PORT")]
    pub advertise: Option<String>,
    /// The node's identity, created if missing [default: a new one each start]
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// The cluster's secret, as `rootcast secret` prints it
    #[arg(long, value_name = "FILE")]
    pub secret_file: Option<PathBuf>,
    /// The cluster's name. Nodes with different names refuse each other, even with one secret
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// Allow an address other than loopback without a secret, or --http there without a token;
    /// anyone who can reach it can use it
    #[arg(long, value_name = "BOOL", value_parser = parse_bool)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub open: Option<bool>,
    /// Serve the HTTP and WebSocket gateway, metrics and the dashboard here; port 0 picks a free one
    #[arg(long, value_name = "ADDR")]
    pub http: Option<String>,
    /// How long to wait for a join, a last receipt or a reply, and for running jobs after a stop
    /// [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// A TOML file with settings, and with these flags as keys, such as key_file. Each is also a
    /// variable, such as ROOTCAST_KEY_FILE. Flag beats variable beats file
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Clone, Default, clap::Args)]
pub struct LoginFlags {
    /// Call as this user, whom a host registers if it is new; for `serve`, an admin
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// A file with that user's password
    #[arg(long, value_name = "FILE")]
    pub password_file: Option<PathBuf>,
}

impl Args {
    /// Prints the help or the version and exits, if that is what the arguments ask for.
    pub fn from_command_line() -> Result<Self, Failure> {
        Self::try_parse().map_err(|error| match error.kind() {
            ErrorKind::DisplayHelp
            | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
            | ErrorKind::DisplayVersion => error.exit(),
            _ => Failure::Usage(on_one_line(error)),
        })
    }
}

/// Keeps the message and its tips, so that every error of the command is one line.
fn on_one_line(mut error: clap::Error) -> String {
    let typed = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => ContextKind::InvalidValue,
    };
    if let Some(ContextValue::String(text)) = error.get(typed) {
        let short = excerpt(text).to_string();
        if short != *text {
            // The tips quote it too.
            error.remove(ContextKind::Suggested);
            error.insert(typed, ContextValue::String(short));
        }
    }
    let text = error.to_string();
    let paragraphs: Vec<String> = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"))
        .map(|part| part.lines().map(str::trim).collect::<Vec<_>>().join(" "))
        .collect();
    format!("{} (see --help)", paragraphs.join("; "))
}

pub fn parse_bool(text: &str) -> Result<bool, String> {
    match &*text.to_lowercase() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("it must be true or false".into()),
    }
}
