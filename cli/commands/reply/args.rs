//! The grammar of `rootcast reply`. The doc comments here are the text of `--help`.

use std::{ffi::OsString, time::Duration};

use clap::{ArgGroup, value_parser};

use crate::args::{FilterFlags, Flags, parse_duration};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("answer").required(true))]
#[command(override_usage = "rootcast reply [OPTIONS] <PATTERN> <TEXT | --echo | -- COMMAND...>")]
pub struct Args {
    /// A path such as sum/int, in which * is any one level and a final ** is one or more
    pub pattern: String,
    /// Answer with this
    #[arg(group = "answer", allow_negative_numbers = true)]
    pub text: Option<OsString>,
    /// Answer with the request itself
    #[arg(long, group = "answer")]
    pub echo: bool,
    /// Run this, with no shell and the payload on its standard input, and answer with its output
    #[arg(group = "answer", last = true)]
    pub command: Vec<OsString>,
    /// How many of COMMAND may run at once, from 1 to 256
    #[arg(long, value_name = "N", default_value_t = 8, conflicts_with_all = ["text", "echo"])]
    #[arg(value_parser = value_parser!(u16).range(1..=256))]
    pub concurrency: u16,
    /// Kill a COMMAND that has run for this long, and answer with an error [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    #[arg(conflicts_with_all = ["text", "echo"])]
    pub kill_after: Option<Duration>,
    #[command(flatten)]
    pub filtering: FilterFlags,
    #[command(flatten)]
    pub flags: Flags,
}
