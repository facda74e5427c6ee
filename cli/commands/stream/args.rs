//! The grammar of `rootcast stream`. The doc comments here are the text of `--help`.

use std::time::Duration;

use bytesize::ByteSize;
use clap::Subcommand;
use rootcast_formats::parse_duration;
use rootcast_stream::Start;

use super::start::parse_start;
use crate::{
    flags::{NodeFlags, parse_name_of},
    worker::WorkerArgs,
};

#[derive(Subcommand)]
pub enum StreamCommand {
    /// Store every message that is published on some topics or patterns from now on
    Create(CreateArgs),
    /// Print a stream's messages, up to its present end
    Read(ReadArgs),
    /// Be a worker of a consumer: print each message, or run a command for it, and confirm it
    Consume(ConsumeArgs),
    /// Print the messages at which a consumer has failed eight times
    Parked(ConsumerArgs),
    /// Give a consumer's parked messages to its workers again
    Retry(ConsumerArgs),
    /// Print the streams of all stores
    List(ListArgs),
    /// Print a stream's size, limits, consumers and outages
    Info(StreamArgs),
    /// Delete a stream with its messages and consumers, or only one consumer
    Delete(DeleteArgs),
}

impl StreamCommand {
    pub fn flags(&self) -> &NodeFlags {
        match self {
            Self::Create(CreateArgs { flags, .. })
            | Self::Read(ReadArgs { flags, .. })
            | Self::Consume(ConsumeArgs { flags, .. })
            | Self::Parked(ConsumerArgs { flags, .. })
            | Self::Retry(ConsumerArgs { flags, .. })
            | Self::List(ListArgs { flags, .. })
            | Self::Info(StreamArgs { flags, .. })
            | Self::Delete(DeleteArgs { flags, .. }) => flags,
        }
    }

    pub fn runs_until_stopped(&self) -> bool {
        match self {
            Self::Read(args) => args.follow && args.count.is_none(),
            Self::Consume(args) => args.count.is_none(),
            _ => false,
        }
    }
}

#[derive(clap::Args)]
pub struct CreateArgs {
    /// The new stream
    #[arg(value_parser = parse_name_of("stream"))]
    pub name: String,
    /// A path such as orders/new, in which * is any one level and a final ** is one or more
    #[arg(value_name = "PATTERN", required = true)]
    pub patterns: Vec<String>,
    /// Remove a message once it has been stored for this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub max_age: Option<Duration>,
    /// Remove the oldest messages while all take more than this, such as 10GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_bytes: Option<u64>,
    /// Keep only the latest message of each topic
    #[arg(long)]
    pub latest: bool,
    /// For how long the key of a `pub --id` is remembered [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub key_window: Option<Duration>,
    /// The store to keep it in [default: the only one]
    #[arg(long, value_name = "NAME", value_parser = parse_name_of("store"))]
    pub store: Option<String>,
    #[command(flatten, next_help_heading = "Joining")]
    pub flags: NodeFlags,
}

#[derive(clap::Args)]
pub struct ReadArgs {
    /// The stream
    #[arg(value_parser = parse_name_of("stream"))]
    pub name: String,
    /// Where to begin: start, end, a sequence number, an RFC 3339 time, or a time ago such as 10m
    #[arg(long, value_name = "WHERE", default_value = "start", value_parser = parse_start)]
    pub from: Start,
    /// Go on with new messages as they are stored
    #[arg(long)]
    pub follow: bool,
    /// Exit after N messages, or with code 5 at the first gap
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// Print only what this constraint is true of, such as 'headers.region == "eu"'
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    pub filter: Option<String>,
    #[command(flatten, next_help_heading = "Joining")]
    pub flags: NodeFlags,
}

#[derive(clap::Args)]
pub struct ConsumeArgs {
    /// The stream
    #[arg(value_parser = parse_name_of("stream"))]
    pub name: String,
    /// The position that its workers share, created if it is new
    #[arg(value_parser = parse_name_of("consumer"))]
    pub consumer: String,
    /// Where a new consumer begins: start, end, a sequence number, an RFC 3339 time, or a time ago
    /// such as 10m
    #[arg(long, value_name = "WHERE", default_value = "start", value_parser = parse_start)]
    pub from: Start,
    /// Exit once N messages are confirmed, or with code 5 at the first gap
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// A new consumer takes only what this constraint is true of, and keeps it for good
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    pub filter: Option<String>,
    #[command(flatten)]
    pub worker: WorkerArgs,
    #[command(flatten, next_help_heading = "Joining")]
    pub flags: NodeFlags,
}

#[derive(clap::Args)]
pub struct ConsumerArgs {
    /// The stream
    #[arg(value_parser = parse_name_of("stream"))]
    pub name: String,
    /// One of its consumers
    #[arg(value_parser = parse_name_of("consumer"))]
    pub consumer: String,
    #[command(flatten, next_help_heading = "Joining")]
    pub flags: NodeFlags,
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only the streams of this store
    #[arg(long, value_name = "NAME", value_parser = parse_name_of("store"))]
    pub store: Option<String>,
    #[command(flatten, next_help_heading = "Joining")]
    pub flags: NodeFlags,
}

#[derive(clap::Args)]
pub struct StreamArgs {
    /// The stream
    #[arg(value_parser = parse_name_of("stream"))]
    pub name: String,
    #[command(flatten, next_help_heading = "Joining")]
    pub flags: NodeFlags,
}

#[derive(clap::Args)]
pub struct DeleteArgs {
    /// The stream
    #[arg(value_parser = parse_name_of("stream"))]
    pub name: String,
    /// Delete only this consumer, with its parked messages
    #[arg(value_parser = parse_name_of("consumer"))]
    pub consumer: Option<String>,
    /// The store that has it, if two have a stream of this name
    #[arg(long, value_name = "NAME", value_parser = parse_name_of("store"))]
    pub store: Option<String>,
    #[command(flatten, next_help_heading = "Joining")]
    pub flags: NodeFlags,
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|size| *size > 0).ok_or("it must be a size of at least 1 byte, such as 64MiB")
}
