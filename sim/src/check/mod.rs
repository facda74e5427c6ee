//! The promises, checked against a trace. Nothing here can see into an engine.

mod absence;
mod causes;
mod deliveries;
mod faults;
mod groups;
mod history;
mod lines;
mod receipts;
mod since;
mod starts;
mod subscription;
mod tasks;
mod triggers;

use std::time::Duration;

use rootcast_engine::Settings;

use crate::TraceRecord;
use history::TraceHistory;

/// What a trace shows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckFindings {
    /// The deliveries that are owed and made of each message, by its number.
    pub messages: Vec<OwedDeliveries>,
    /// Deliveries that are not owed, because the publisher or the subscription ended first.
    pub cut_short: u64,
    /// Deliveries that are not owed, because retention ran out.
    pub expired: u64,
    /// Messages that a subscription got again.
    pub duplicates: u64,
    /// Messages that a subscription got after a later one.
    pub out_of_order: u64,
    /// The gaps reported.
    pub gaps: u64,
    /// The longest that a subscription got nothing of a publisher, though a message was due.
    pub longest_silence: Option<Duration>,
    /// The receipts that had to be exact, because nothing went wrong or changed around them.
    pub exact_receipts: u64,
    /// The messages that a trigger had to run on, because they passed and no tree was under repair.
    pub exact_firings: u64,
    /// The promises that are broken, whatever follows.
    pub violations: Vec<String>,
    /// What is still owed where the trace ends. Once the cluster has had time to settle, each is a
    /// broken promise too.
    pub outstanding: Vec<String>,
    /// Whether no member is left, or only one of several nodes. The last survivor is rightly detached
    /// for good, and guests cannot do without a member, so no more deliveries are owed.
    pub is_cluster_lost: bool,
}

/// Deliveries of messages that were published while the subscription was in force.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OwedDeliveries {
    /// Those that P1 owes.
    pub expected: u64,
    /// Those of them that were made.
    pub delivered: u64,
}

impl std::iter::Sum for OwedDeliveries {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, one| Self {
            expected: sum.expected + one.expected,
            delivered: sum.delivered + one.delivered,
        })
    }
}

impl CheckFindings {
    /// The deliveries of all messages.
    pub fn owed(&self) -> OwedDeliveries {
        self.messages.iter().copied().sum()
    }
}

/// Checks a run. Of the settings it takes only the times and limits that the promises name.
pub fn check(trace: &[TraceRecord], settings: &Settings) -> CheckFindings {
    let history = TraceHistory::new(trace, settings);
    let messages = vec![OwedDeliveries::default(); history.messages.len()];
    let mut findings = CheckFindings {
        messages,
        is_cluster_lost: history.faults.ends_without_cluster(),
        ..CheckFindings::default()
    };
    deliveries::check(&history, &mut findings);
    since::check(&history, &mut findings);
    tasks::check(&history, &mut findings);
    groups::check(&history, &mut findings);
    triggers::check(&history, &mut findings);
    starts::check(trace, &mut findings);
    receipts::check(&history, &mut findings);
    findings
}

#[cfg(test)]
mod tests;
