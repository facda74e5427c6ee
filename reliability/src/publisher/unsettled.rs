//! A bundle that waits for verdicts. Each section gets its receipt when all its streams have spoken.

use std::{collections::BTreeMap, ops::Range};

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
    /// What holds for all its messages and, where they differ, for so many after another.
    verdict: Verdict,
    pieces: Vec<(u32, Verdict)>,
}

impl Unsettled {
    pub fn new(opened: Time, sections: Vec<Vec<Run>>, tickets: &[Ticket]) -> Self {
        let section = |runs| Section {
            runs,
            verdicts_due: 0,
            verdict: Verdict::default(),
            pieces: Vec::new(),
        };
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
            section.judge(&mut verdict);
            section.verdicts_due -= 1;
            if section.verdicts_due > 0 {
                continue;
            }
            self.open -= 1;
            section.close(|runs, verdict| {
                let (subscribers, latency) = (verdict.subscribers, now - self.opened);
                let outcome = match audience {
                    Audience::Subscribers => verdict.for_subscribers(),
                    Audience::OneNode => verdict.for_one_node(),
                };
                receipts.push(Settled { runs, outcome, subscribers, latency });
            });
        }
    }
}

impl Section {
    fn judge(&mut self, batch: &mut BatchVerdict) {
        let mut pieces = std::mem::take(&mut self.pieces);
        if pieces.is_empty() {
            let count = self.runs.iter().map(|run| run.count).sum();
            let (length, verdict) = batch.take(count);
            if length == count {
                return self.verdict = self.verdict.and(verdict);
            }
            self.pieces.push((length, verdict));
            pieces.push((count - length, Verdict::default()));
        }
        for (mut left, earlier) in pieces {
            while left > 0 {
                let (length, verdict) = batch.take(left);
                self.pieces.push((length, earlier.and(verdict)));
                left -= length;
            }
        }
    }

    /// Tells of each verdict, and of the messages that have it.
    fn close(&mut self, mut tell: impl FnMut(Vec<Run>, Verdict)) {
        let mut runs = std::mem::take(&mut self.runs);
        if self.pieces.is_empty() {
            return tell(runs, self.verdict);
        }
        let mut groups = BTreeMap::<Verdict, Vec<Run>>::new();
        runs.reverse();
        for (mut left, verdict) in std::mem::take(&mut self.pieces) {
            let group = groups.entry(verdict.and(self.verdict)).or_default();
            while left > 0
                && let Some(run) = runs.last_mut()
            {
                let count = left.min(run.count);
                group.push(Run { first: run.first, count });
                (run.first.0, run.count) = (run.first.0 + u64::from(count), run.count - count);
                left -= count;
                runs.pop_if(|run| run.count == 0);
            }
        }
        groups.into_iter().for_each(|(verdict, runs)| tell(runs, verdict));
    }
}
