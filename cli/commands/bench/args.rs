//! The flags of `bench`. The doc comments here are the text of `--help`.

use std::time::Duration;

use bytesize::ByteSize;
use clap::value_parser;
use rootcast_formats::parse_duration;

use super::subscriber::PayloadHeader;
use crate::{failure::Failure, flags::NodeFlags};

const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(clap::Args)]
pub struct BenchArgs {
    /// How long to publish for, up to 24 hours
    #[arg(long, default_value = "5s", value_parser = parse_duration)]
    pub duration: Duration,
    /// Of each payload, such as 128 or 64KiB; at least 16 bytes
    #[arg(long, default_value = "128", value_parser = parse_size)]
    pub size: usize,
    /// Messages a second [default: as many as the cluster takes]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
    /// How many guests in this process subscribe, up to 100
    #[arg(long, value_name = "N", default_value = "1", value_parser = value_parser!(u16).range(..=100))]
    pub subscribers: u16,
    /// Publish here, where others may subscribe too [default: a topic of its own]
    #[arg(long)]
    pub topic: Option<String>,
    #[command(flatten)]
    pub flags: NodeFlags,
}

impl BenchArgs {
    /// The checks that need no cluster.
    pub fn check(&self, payload_limit: usize) -> Result<(), Failure> {
        let message = if self.size < PayloadHeader::BYTES {
            format!(
                "--size must be at least {} bytes, to hold a number and a time",
                PayloadHeader::BYTES
            )
        } else if self.size > payload_limit {
            format!("--size is past the payload limit of {payload_limit} bytes (max_payload)")
        } else if self.duration > LONGEST {
            "--duration is past the limit of 24 hours".into()
        } else if self.subscribers == 0 && self.topic.is_none() {
            "--subscribers 0 needs a --topic that others subscribe to".into()
        } else {
            return Ok(());
        };
        Err(Failure::Usage(message))
    }
}

fn parse_size(text: &str) -> Result<usize, String> {
    Ok(text.parse::<ByteSize>()?.as_u64().try_into().unwrap_or(usize::MAX))
}
