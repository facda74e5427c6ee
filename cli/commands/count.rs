//! `--count`: how many messages a command still wants, and what a gap means for it.

use rootcast::Gap;

use crate::{console::Console, failure::Failure, records::OutputRecord};

pub struct MessageCount {
    wanted: Option<u64>,
    /// How many messages have been printed, or jobs confirmed.
    done: u64,
}

impl MessageCount {
    pub fn up_to(wanted: Option<u64>) -> Self {
        Self { wanted, done: 0 }
    }

    pub fn add_one(&mut self) {
        self.done += 1;
    }

    /// Whether it would want more even if all the `running` jobs succeed.
    pub fn wants_more(&self, running: usize) -> bool {
        self.wanted.is_none_or(|wanted| self.done + (running as u64) < wanted)
    }

    /// Fails if messages are counted, since the count would then hide the missing ones.
    pub fn print_gap(&self, gap: &Gap, console: &mut Console) -> Result<(), Failure> {
        console.print(&OutputRecord::Gap(gap));
        self.wanted.map_or(Ok(()), |wanted| {
            Err(Failure::Unconfirmed(format!("met a gap after {} of {wanted} messages", self.done)))
        })
    }
}
