//! The groups of flags that several commands share. The doc comments on their fields are the text
//! of `--help`.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use rootcast::{Content, Interest, Value};
use rootcast_formats::{
    metadata::{empty_content, headers, parse_header},
    parse_duration,
};
use rootcast_store::{Error, check_name};

use crate::failure::Failure;

// Selects among the messages that match a command's patterns.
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

#[derive(Clone, Default, clap::Args)]
pub struct NodeFlags {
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
    /// The node's name for people [default: HOST-rootcast-PID]
    #[arg(long = "name", id = "node_name", value_name = "TEXT")]
    pub name: Option<String>,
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
    /// variable, such as ROOTCAST_KEY_FILE. Flag beats variable beats file. SIGHUP reloads it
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

#[derive(clap::Args)]
pub struct MetadataFlags {
    /// A header that is a string, or as KEY:=JSON one of any type, such as size:=7; repeatable
    #[arg(short = 'H', long = "header", value_name = "KEY:VALUE", value_parser = parse_header)]
    headers: Vec<(String, Value)>,
    /// Whom the message is about, for filters to test
    #[arg(long)]
    subject: Option<String>,
    /// Whom the message is for, for filters to test
    #[arg(long)]
    target: Option<String>,
}

impl MetadataFlags {
    /// Content with this metadata and an empty payload, checked against the limits. `None` if no
    /// flag was given.
    pub fn into_content(self) -> Result<Option<Content>, Failure> {
        let headers = headers(self.headers).map_err(Failure::Usage)?;
        let content = empty_content(headers, self.subject, self.target);
        content.check()?;
        Ok(Some(content).filter(|content| *content != Content::default()))
    }
}

/// The parser of the name of a store, a stream or a consumer, where `kind` is one of those words.
pub fn parse_name_of(kind: &'static str) -> impl Fn(&str) -> Result<String, Error> + Clone {
    move |text| check_name(kind, text).map(|()| text.into())
}

pub fn parse_bool(text: &str) -> Result<bool, String> {
    match &*text.to_lowercase() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("it must be true or false".into()),
    }
}
