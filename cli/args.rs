//! The top level of the command line. Each command defines its own arguments. The doc comments on
//! all of them are the text of `--help`.

use clap::{
    Parser, Subcommand,
    error::{ContextKind, ContextValue, ErrorKind},
};
use rootcast_base::excerpt;

use crate::{
    commands::{NodeCommand, demo::DemoArgs},
    failure::Failure,
    flags::parse_bool,
    sim::SimArgs,
};

/// Publish/subscribe with no broker and no lost messages
#[derive(Parser)]
#[command(name = "rootcast", version, after_help = EXIT_CODES)]
pub struct CommandLine {
    /// Print one JSON object a line on standard output
    #[arg(long, global = true, display_order = 100, value_name = "BOOL", value_parser = parse_bool)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub json: Option<bool>,
    #[command(subcommand)]
    pub command: TopCommand,
}

const EXIT_CODES: &str = "Exit codes:
  0  done, or a command that runs until it is stopped was stopped
  1  another failure; for `sim`, a broken promise
  2  bad usage, file or input, or a limit passed
  3  could not join, was refused, or no live host or store has the space or the stream
  4  nobody there: no subscriber, responder, such node, stream for the topic, consumer or tuple
  5  not confirmed: a timeout, an incomplete receipt, a store with no leader, or `--count` met a gap
  6  the other side refused or failed, a job's command failed, or there are several where one was wanted
A command that has a job to finish dies by SIGINT, SIGTERM or SIGHUP, after an orderly leave.";

#[derive(Subcommand)]
pub enum TopCommand {
    /// Run a small cluster, crash a topic's root mid-stream, and count what arrived
    Demo(DemoArgs),
    #[command(flatten)]
    WithNode(Box<NodeCommand>),
    /// Print a new cluster secret, for --secret-file
    Secret,
    /// Simulate a cluster under loss, churn and faults, and check the promises
    Sim(SimArgs),
    /// Print a script with which a shell completes this command
    Completions { shell: clap_complete::Shell },
}

impl TopCommand {
    /// Whether a signal is its normal end. Other commands have a job to finish.
    pub fn runs_until_stopped(&self) -> bool {
        match self {
            Self::Demo(demo) => demo.http.is_some(),
            Self::WithNode(command) => command.runs_until_stopped(),
            _ => false,
        }
    }
}

impl CommandLine {
    /// Prints the help or the version and exits, if that is what the arguments ask for.
    pub fn read() -> Result<Self, Failure> {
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
