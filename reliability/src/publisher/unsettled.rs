//! A bundle that waits for verdicts. Each section gets its receipt when all its streams have spoken.

use std::ops::Range;

use rootcast_base::Time;

use super::{
    Audience, Run, Settled,
    receipt::{BatchVerdict, Verdict},
};

/// What one batch of a stream stands for.
#[derive(Clone, Debug)]
pub(super) struct Ticket {
    pub bundle: u64,
    pub sections: Range<usize>,
    /// What the batch would take by itself.
    pub cost: usize,
}

#[derive(Debug)]
pub(super) struct Unsettled {
    opened: Time,
    sections: Vec<Section>,
    open: usize,
    /// The cost of the batches that have no verdict yet.
    pub open_cost: usize,
}

#[derive(Debug)]
struct Section {
    runs: Vec<Run>,
    verdicts_due: usize,
    verdict: Verdict,
}

impl Unsettled {
    pub fn new(opened: Time, sections: Vec<Vec<Run>>, tickets: &[Ticket]) -> Self {
        let section = |runs| Section { runs, verdicts_due: 0, verdict: Verdict::default() };
        let mut sections = Vec::from_iter(sections.into_iter().map(section));
        let shares = tickets.iter().flat_map(|ticket| ticket.sections.clone());
        shares.for_each(|index| sections[index].verdicts_due += 1);
        let open_cost = tickets.iter().map(|ticket| ticket.cost).sum();
        Self { opened, open: sections.len(), open_cost, sections }
    }

    /// How many sections have no receipt yet.
    pub fn open(&self) -> usize {
        self.open
    }

    /// Takes one stream's verdict on its share.
    pub fn judge(
        &mut self,
        (ticket, mut verdict): (Ticket, BatchVerdict),
        (audience, now): (Audience, Time),
        receipts: &mut Vec<Settled>,
    ) {
        self.open_cost -= ticket.cost;
        for section in &mut self.sections[ticket.sections] {
            section.verdict.merge(verdict.take(&section.runs));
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
