//! Checks the lines of one `sub --json` against the promises that need no knowledge of the faults: each
//! publisher's flow comes in order and once, and a hole comes only after a gap that accounts for
//! it.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Clone, Debug, Default)]
pub struct DeliveryLog {
    /// By the name of the [`LinePublisher`](super::LinePublisher).
    pub flows: BTreeMap<String, FlowProgress>,
    pub notices: Vec<Notice>,
    /// The first broken promise.
    pub fault: Option<String>,
    /// For each publisher, the flow of its last message, and how many notices came before that.
    latest: BTreeMap<String, (String, usize)>,
}

/// What has arrived of one flow.
#[derive(Clone, Debug)]
pub struct FlowProgress {
    pub publisher: String,
    pub first: u64,
    pub next: u64,
    /// Lines between those two that did not come.
    pub missed: u64,
    /// Whether a gap came before the first line, and after the publisher's line before that.
    pub after_gap: bool,
}

/// Any event that is not a message.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Notice {
    Gap { publisher: Option<String>, missed: Option<u64> },
    Detached,
    Attached,
}

#[derive(Deserialize)]
struct MessageLine {
    publisher: String,
    text: String,
}

impl DeliveryLog {
    /// The number of the line that is due from this publisher.
    pub fn next(&self, name: &str) -> u64 {
        self.flows.get(name).map_or(0, |flow| flow.next)
    }

    /// The publisher and size of each gap.
    pub fn gaps(&self) -> Vec<(Option<&str>, Option<u64>)> {
        self.notices.iter().filter_map(Notice::gap).collect()
    }

    pub fn record(&mut self, line: &str) {
        let recorded = match serde_json::from_str(line) {
            Ok(message) => self.record_message(message),
            Err(_) => serde_json::from_str(line)
                .map(|notice| self.notices.push(notice))
                .map_err(|error| error.to_string()),
        };
        if let Err(fault) = recorded {
            self.fault.get_or_insert(format!("{fault}: {line:.240}"));
        }
    }

    fn record_message(
        &mut self,
        MessageLine { publisher, text }: MessageLine,
    ) -> Result<(), String> {
        let mut words = text.splitn(3, ' ');
        let name = words.next().unwrap_or_default();
        let number: u64 = words.next().and_then(|word| word.parse().ok()).ok_or("no number")?;
        let latest = self.latest.insert(publisher.clone(), (name.into(), self.notices.len()));
        let (last_flow, since) = latest.unwrap_or_default();
        let gaps = self.notices[since..].iter().filter_map(Notice::gap);
        let gaps = Vec::from_iter(gaps.filter(|(of, _)| of.is_none_or(|of| of == publisher)));

        let Some(flow) = self.flows.get_mut(name) else {
            let after_gap = !gaps.is_empty();
            let flow =
                FlowProgress { publisher, first: number, next: number + 1, missed: 0, after_gap };
            self.flows.insert(name.into(), flow);
            return Ok(());
        };
        if last_flow != name {
            return Err(format!("out of order, after a line of {last_flow}"));
        }
        let due = flow.next;
        let hole = number.checked_sub(due).ok_or(format!("again or late, in place of {due}"))?;
        (flow.next, flow.missed) = (number + 1, flow.missed + hole);
        match gaps.iter().map(|(_, missed)| *missed).sum::<Option<u64>>() {
            Some(reported) if reported != hole => {
                Err(format!("a hole of {hole}, and gaps of {reported}"))
            }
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
