//! Tells the user of `pub` when its messages wait for a stream's store, or for a queue group that has
//! no worker.

use std::time::Duration;

use rootcast::{Node, PendingReceipt};
use rootcast_clock::Instant;

use crate::console::Console;

/// A shorter wait is not worth a note.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct LongWaitReporter<'a> {
    node: &'a Node,
    group: Wait,
    stream: Wait,
}

impl<'a> LongWaitReporter<'a> {
    pub fn of(node: &'a Node) -> Self {
        Self { node, group: Wait(None), stream: Wait(None) }
    }

    /// Looks at the oldest open receipt, and prints one note for each long wait.
    pub fn check(&mut self, oldest: Option<&PendingReceipt>, console: &mut Console) {
        if let Some(group) = self.group.update(oldest.and_then(|it| self.node.awaited_group(it))) {
            console.note(format_args!("waiting for a worker of the queue group {group:?}"));
        }
        if let Some(name) = self.stream.update(oldest.and_then(|it| self.node.awaited_stream(it))) {
            console.note(format_args!("waiting for the store of the stream {name:?}"));
        }
    }
}

/// The name of what is awaited, and since when unless that has been reported.
struct Wait(Option<(String, Option<Instant>)>);

impl Wait {
    /// Returns the name once, when the wait for it has become long.
    fn update(&mut self, awaited: Option<String>) -> Option<&str> {
        self.0.take_if(|(current, _)| Some(&*current) != awaited.as_ref());
        let awaited = awaited?;
        let (name, since) = self.0.get_or_insert_with(|| (awaited, Some(Instant::now())));
        since.take_if(|since| *since + PATIENCE <= Instant::now()).map(|_| &**name)
    }
}
