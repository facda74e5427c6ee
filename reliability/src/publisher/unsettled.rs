//! A bundle that waits for verdicts. Each section gets its receipt when all its streams have spoken.

use std::ops::Range;

use rootcast_base::Time;

use super::{Audience, Run, Settled, receipt::Verdict};

/// What one batch of a stream stands for.
#[derive(Debug)]
pub(super) struct Ticket {
    pub bundle: u64,
    pub sections: Range<usize>,
}

#[derive(Debug)]
pub(super) struct Unsettled {
    opened: Time,
    sections: Vec<Section>,
    open: usize,
}

#[derive(Debug)]
struct Section {
    runs: Vec<Run>,
    verdicts_due: usize,
    verdict: Verdict,
}

impl Unsettled {
    /// `shares` tells the sections of each stream.
    pub fn new(opened: Time, sections: Vec<Vec<Run>>, shares: Vec<Range<usize>>) -> Self {
        let section = |runs| Section { runs, verdicts_due: 0, verdict: Verdict::default() };
        let mut sections = Vec::from_iter(sections.into_iter().map(section));
        shares.into_iter().flatten().for_each(|index| sections[index].verdicts_due += 1);
        Self { opened, open: sections.len(), sections }
    }

    /// How many sections have no receipt yet.
    pub fn open(&self) -> usize {
        self.open
    }

    /// Takes one stream's verdict on its share.
    pub fn judge(
        &mut self,
        (share, verdict): (Range<usize>, Verdict),
        (audience, now): (Audience, Time),
        receipts: &mut Vec<Settled>,
    ) {
        for section in &mut self.sections[share] {
            section.verdict.merge(verdict);
            section.verdicts_due -= 1;
            if section.verdicts_due > 0 {
                continue;
            }
            self.open -= 1;
            let (subscribers, latency) = (section.verdict.subscribers, now - self.opened);
            let outcome = match audience {
                Audience::Subscribers => section.verdict.for_subscribers(),
                Audience::OneNode => section.verdict.for_one_node(),
            };
            let runs = std::mem::take(&mut section.runs);
            receipts.push(Settled { runs, outcome, subscribers, latency });
        }
    }
}
