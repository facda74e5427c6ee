//! The grammar of `rootcast sim`. The doc comments on [`SimArgs`] are the text of `--help`.

use std::{ops::RangeInclusive, path::PathBuf};

use clap::value_parser;
use rootcast_sim::Override;

use super::built_in;

#[derive(clap::Args)]
#[command(after_help = format!("Built-in scenarios: {}\n\n{EXIT_CODES}", built_in::names()))]
pub struct SimArgs {
    /// A scenario file, or the name of a built-in scenario [default with --swarm: swarm]
    pub scenario: Option<PathBuf>,
    /// The seed; each gives the same run every time
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "seeds")]
    pub seed: u64,
    /// Run each seed from A to before B; A..=B includes B
    #[arg(long, value_name = "A..B", value_parser = parse_seeds)]
    pub seeds: Option<RangeInclusive<u64>>,
    /// Set a key such as nodes, network.loss or topics.0.rate, and run once for each value;
    /// repeat it to run every combination
    #[arg(long = "set", value_name = "KEY=V1,V2", value_parser = parse_axis)]
    pub axes: Vec<SweepAxis>,
    /// Let the seed draw the size, the network's faults, the churn and the faults
    #[arg(long)]
    pub swarm: bool,
    /// Print a header, and one CSV row a run
    #[arg(long)]
    pub csv: bool,
    /// How many runs at a time [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// Write what applications saw, one JSON object a line
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Write a page of plots that needs no network
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Write the plotted figures over time
    #[arg(long, value_name = "FILE.csv")]
    pub series: Option<PathBuf>,
}

const EXIT_CODES: &str = "Exit codes:
  0  every promise was kept
  1  a promise was broken, or an output could not be written
  2  bad usage, a mistake in a scenario or a matrix, or a limit passed";

/// One `--set`: a key, and at least one value for it.
#[derive(Clone)]
pub struct SweepAxis {
    pub key: String,
    pub values: Vec<Override>,
}

fn parse_seeds(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    const FORM: &str = "write two whole numbers as A..B or A..=B, such as 0..100";
    let number = |text: &str| text.trim().parse::<u64>().map_err(|_| FORM);
    let (first, end) = text.split_once("..").ok_or(FORM)?;
    let (first, last) = match end.strip_prefix('=') {
        Some(last) => (number(first)?, Some(number(last)?)),
        None => (number(first)?, number(end)?.checked_sub(1)),
    };
    let last = last.filter(|last| first <= *last);
    Ok(first..=last.ok_or("the range is empty; A..B stops before B")?)
}

fn parse_axis(text: &str) -> Result<SweepAxis, &'static str> {
    let (key, values) = text.split_once('=').ok_or("write KEY=VALUE, such as nodes=100,200")?;
    let key = key.trim().to_owned();
    let value = |text: &str| Override { key: key.clone(), text: text.trim().to_owned() };
    let values: Vec<_> = values.split(',').map(value).collect();
    if key.is_empty() || values.iter().any(|value| value.text.is_empty()) {
        return Err("the key or a value is empty");
    }
    Ok(SweepAxis { key, values })
}
