//! Looks into the batch that some receipts are for.
//!
//! The flows make a receipt from the count of nodes that delivered its messages. A count of zero
//! means "no subscribers" only if no filter rejected them, which takes the interest to tell.

use rootcast_base::Time;
use rootcast_reliability::{
    MessageNumber,
    flow::Batch,
    publisher::{ReceiptGroup, ReceiptOutcome, SettledReceipt},
};

use crate::{
    interest::RemoteInterest,
    topic::{SERVICES, Topic},
    wire::batch::ParsedBatch,
};

/// The messages of a [`ReceiptGroup`], by their numbers.
pub(crate) struct ReceiptMessages {
    contents: ParsedBatch,
    slots: Vec<usize>,
}

impl ReceiptMessages {
    pub fn of(group: &ReceiptGroup) -> Option<Self> {
        let contents = ParsedBatch::of(group.batch.as_ref()?)?;
        let mut slots = Vec::from_iter(0..contents.slots.len());
        slots.sort_unstable_by_key(|slot| contents.slots[*slot].number);
        Some(Self { contents, slots })
    }

    fn slot(&self, number: MessageNumber) -> Option<usize> {
        let index = self.slots.binary_search_by_key(&number, |it| self.contents.slots[*it].number);
        Some(self.slots[index.ok()?])
    }

    /// A receipt is for messages of one topic. Direct messages have none.
    pub fn topic_of(&self, receipt: &SettledReceipt) -> Option<Topic> {
        Topic::shared(self.contents.topic_name(self.slot(receipt.ranges.first()?.first)?)).ok()
    }

    /// A message's envelope and payload.
    pub fn record(&self, number: MessageNumber) -> (&[u8], &[u8]) {
        self.slot(number).map(|slot| self.contents.record(slot)).unwrap_or_default()
    }
}

pub(crate) fn is_for_service_messages(group: &ReceiptGroup) -> bool {
    let payload = group.batch.as_ref().and_then(Batch::payload);
    payload.is_some_and(|payload| matches!(&payload.topics[..], [only] if **only == *SERVICES))
}

pub(super) fn complete_filtered(
    group: &mut ReceiptGroup,
    settled: Time,
    remote: &RemoteInterest,
    has_filter: impl Fn(&Topic) -> bool,
) {
    let is_unread = |receipt: &SettledReceipt| receipt.outcome == ReceiptOutcome::NoSubscribers;
    let published = group.receipts.first().map_or(settled, |it| settled - it.latency);
    if remote.had_filters(published)
        && group.receipts.iter().any(is_unread)
        && !is_for_service_messages(group)
        && let Some(messages) = ReceiptMessages::of(group)
    {
        let had_filter = |topic: Topic| {
            has_filter(&topic)
                || remote.departed_since(published).any(|it| it.matches(topic.as_str()))
        };
        for receipt in group.receipts.iter_mut().filter(|receipt| is_unread(receipt)) {
            if messages.topic_of(receipt).is_some_and(had_filter) {
                receipt.outcome = ReceiptOutcome::Complete;
            }
        }
    }
}
