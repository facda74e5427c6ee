//! The promises, checked against a trace. Nothing here can see into an engine.

mod deliveries;
mod history;
mod receipts;

use rootcast_engine::Settings;

use crate::Record;
use history::History;

/// What a trace shows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The messages published on topics.
    pub published: usize,
    /// The deliveries that are owed: of messages published while the subscription was in force,
    /// where publisher and subscription both lasted to the end.
    pub expected: usize,
    /// Those of them that were made. The rest must be covered by gaps, which is right only where
    /// retention ran out.
    pub delivered: usize,
    /// The gaps reported.
    pub gaps: usize,
    /// Those of them whose publisher had never crashed or left.
    pub gaps_of_the_living: usize,
    /// The receipts that had to be exact, because nothing went wrong or changed around them.
    pub exact_receipts: usize,
    /// Each broken promise.
    pub violations: Vec<String>,
}

/// Checks a run that has been given time to settle after its last fault. Of the settings it
/// takes only the times that the promises name.
pub fn check(trace: &[Record], settings: &Settings) -> Report {
    let history = History::new(trace, settings);
    let mut report = Report::default();
    deliveries::check(&history, &mut report);
    receipts::check(&history, &mut report);
    report
}

#[cfg(test)]
mod tests;
