//! Scenario and matrix files as people write them, rightly and wrongly.

mod errors;
mod forms;
mod matrices;
mod overrides;

use std::time::Duration;

use super::{Override, Scenario, ScenarioError, ScenarioFile};

/// Four lines, so that what follows starts on line 5, under `[network]`.
const LEAST: &str = "nodes = 20\nduration = '10s'\n[network]\nlatency = '5ms'\n";

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// `sets` is `KEY=VALUE`s with semicolons between them.
fn overrides(sets: &str) -> Vec<Override> {
    let pairs = sets.split(';').filter_map(|set| set.split_once('='));
    pairs.map(|(key, text)| Override { key: key.into(), text: text.into() }).collect()
}

fn read(text: &str, sets: &str) -> Result<Scenario, ScenarioError> {
    ScenarioFile::parse("s.toml", text)?.scenario(&overrides(sets))
}

/// The least scenario, with more lines and with overrides.
#[track_caller]
fn least(more: &str, sets: &str) -> Scenario {
    read(&format!("{LEAST}{more}"), sets).unwrap()
}

/// The error starts with the first of `words`, and holds the others.
#[track_caller]
fn assert_says<T: std::fmt::Debug>(outcome: Result<T, ScenarioError>, words: &[&str]) {
    let said = outcome.unwrap_err().to_string();
    let has_all = said.starts_with(words[0]) && words.iter().all(|word| said.contains(word));
    assert!(has_all && !said.contains('\n'), "{said:?} should say {words:?}");
}
