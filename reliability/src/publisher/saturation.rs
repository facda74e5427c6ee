//! The flows whose paths are busy with what they have, and whether the application waits for one.

use std::collections::BTreeSet;

use crate::Epoch;

#[derive(Debug, Default)]
pub(super) struct Saturation {
    saturated: BTreeSet<Epoch>,
    /// Those of them that the application waits for.
    watched: BTreeSet<Epoch>,
    /// Whether a watched flow has stopped being saturated.
    has_opened: bool,
}

impl Saturation {
    pub fn set(&mut self, flow: Epoch, is_saturated: bool) {
        if is_saturated {
            self.saturated.insert(flow);
        } else if self.saturated.remove(&flow) {
            self.has_opened |= self.watched.remove(&flow);
        }
    }

    pub fn flows(&self) -> &BTreeSet<Epoch> {
        &self.saturated
    }

    /// Watches these flows and returns `true`, if there are some and all are saturated.
    pub fn watch_if_all_saturated(&mut self, flows: Vec<Epoch>) -> bool {
        let are_all = !flows.is_empty() && flows.iter().all(|it| self.saturated.contains(it));
        if are_all {
            self.watched.extend(flows);
        }
        are_all
    }

    pub fn take_opening(&mut self) -> bool {
        std::mem::take(&mut self.has_opened)
    }
}
