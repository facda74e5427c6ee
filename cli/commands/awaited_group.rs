//! Tells the user of `pub` when its messages wait for a queue group that has no worker.

use std::time::Duration;

use rootcast::{Node, PendingReceipt};
use rootcast_clock::Instant;

use crate::console::Console;

/// A shorter wait is not worth a note.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct AwaitedGroup<'a> {
    node: &'a Node,
    /// The group, and since when it has been awaited unless that has been reported.
    current: Option<(String, Option<Instant>)>,
}

impl<'a> AwaitedGroup<'a> {
    pub fn of(node: &'a Node) -> Self {
        Self { node, current: None }
    }

    /// Looks at the oldest open receipt, and prints one note for each long wait.
    pub fn check(&mut self, oldest: Option<&PendingReceipt>, console: &mut Console) {
        let Some(group) = oldest.and_then(|receipt| self.node.awaited_group(receipt)) else {
            self.current = None;
            return;
        };
        self.current.take_if(|(current, _)| *current != group);
        let (group, since) = self.current.get_or_insert_with(|| (group, Some(Instant::now())));
        if since.take_if(|since| *since + PATIENCE <= Instant::now()).is_some() {
            console.note(format_args!("waiting for a worker of the queue group {group:?}"));
        }
    }
}
