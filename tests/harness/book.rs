//! Holds the lines of one `sub --json` to the promises that need no knowledge of the faults: each
//! run of a feed comes in order and once, and a hole comes only after a gap that accounts for it.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Clone, Debug, Default)]
pub struct Book {
    /// By the name of the feed.
    pub runs: BTreeMap<String, Run>,
    pub notices: Vec<Notice>,
    /// The first broken promise.
    pub fault: Option<String>,
    /// For each publisher, the run of its last message, and how many notices came before that.
    latest: BTreeMap<String, (String, usize)>,
}

/// What came of one feed.
#[derive(Clone, Debug)]
pub struct Run {
    pub publisher: String,
    pub first: u64,
    pub next: u64,
    /// Lines between those two that did not come.
    pub missed: u64,
    /// Whether a gap came before the first line, and after the publisher's line before that.
    pub after_gap: bool,
}

/// All that is not a message.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Notice {
    Gap { publisher: Option<String>, missed: Option<u64> },
    Detached,
    Attached,
}

#[derive(Deserialize)]
struct Message {
    publisher: String,
    text: String,
}

impl Book {
    /// The number of the line that is due from this feed.
    pub fn next(&self, name: &str) -> u64 {
        self.runs.get(name).map_or(0, |run| run.next)
    }

    /// The publisher and size of each gap.
    pub fn gaps(&self) -> Vec<(Option<&str>, Option<u64>)> {
        self.notices.iter().filter_map(Notice::gap).collect()
    }

    pub fn enter(&mut self, line: &str) {
        let entered = match serde_json::from_str(line) {
            Ok(message) => self.enter_message(message),
            Err(_) => serde_json::from_str(line)
                .map(|notice| self.notices.push(notice))
                .map_err(|error| error.to_string()),
        };
        if let Err(fault) = entered {
            self.fault.get_or_insert(format!("{fault}: {line:.240}"));
        }
    }

    fn enter_message(&mut self, Message { publisher, text }: Message) -> Result<(), String> {
        let mut words = text.splitn(3, ' ');
        let name = words.next().unwrap_or_default();
        let number: u64 = words.next().and_then(|word| word.parse().ok()).ok_or("no number")?;
        let latest = self.latest.insert(publisher.clone(), (name.into(), self.notices.len()));
        let (last_run, since) = latest.unwrap_or_default();
        let gaps = self.notices[since..].iter().filter_map(Notice::gap);
        let gaps = Vec::from_iter(gaps.filter(|(of, _)| of.is_none_or(|of| of == publisher)));

        let Some(run) = self.runs.get_mut(name) else {
            let after_gap = !gaps.is_empty();
            let run = Run { publisher, first: number, next: number + 1, missed: 0, after_gap };
            self.runs.insert(name.into(), run);
            return Ok(());
        };
        if last_run != name {
            return Err(format!("out of order, after a line of {last_run}"));
        }
        let due = run.next;
        let hole = number.checked_sub(due).ok_or(format!("again or late, in place of {due}"))?;
        (run.next, run.missed) = (number + 1, run.missed + hole);
        match gaps.iter().map(|(_, missed)| *missed).sum::<Option<u64>>() {
            Some(told) if told != hole => Err(format!("a hole of {hole}, and gaps of {told}")),
            _ => Ok(()),
        }
    }
}

impl Notice {
    fn gap(&self) -> Option<(Option<&str>, Option<u64>)> {
        match self {
            Self::Gap { publisher, missed } => Some((publisher.as_deref(), *missed)),
            _ => None,
        }
    }
}
