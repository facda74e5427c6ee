//! Pending receipts, and the table through which the engine's results reach them.
//!
//! Consecutive messages share a page of the table, so a pending receipt is one reference count. A
//! page lives until its messages are settled and its last pending receipt is dropped.

use std::{
    collections::BTreeMap,
    fmt,
    ops::Range,
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
};

use rootcast_engine::{MessageNumber, MessageRange, ReceiptOutcome, SettledReceipt, StreamResult};

use super::held_back::ReceiptCounts;
use crate::{
    Error, IncompleteReason, Receipt, ReceiptStatus, support::lock, types::receipt::Storage,
};

const PAGE_SIZE: u64 = 256;

/// The [`Receipt`] of a message that is on its way.
///
/// Awaiting it is optional and cancel-safe; dropping it does not affect the message. It fails with
/// [`Error::ShutDown`] only if the node was aborted first.
///
/// While a node publishes more than 50 times a second and has not had to wait for a receipt in the
/// last second, its subscribers save work by gathering their acks, for up to 25 ms at each hop.
pub struct PendingReceipt {
    page: Arc<Mutex<ReceiptPage>>,
    slot: usize,
}

impl Future for PendingReceipt {
    type Output = Result<Receipt, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut page = lock(&self.page);
        match page.receipt(self.slot) {
            Some(receipt) => Poll::Ready(Ok(receipt)),
            None if page.abandoned => Poll::Ready(Err(Error::ShutDown)),
            None => {
                page.is_awaited.store(true, Relaxed);
                page.waiting.insert(self.slot, cx.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl fmt::Debug for PendingReceipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PendingReceipt").field(&lock(&self.page).receipt(self.slot)).finish()
    }
}

struct ReceiptPage {
    index: u64,
    /// Each slot's status, count and storage.
    receipts: [Option<(ReceiptStatus, u32, Storage)>; PAGE_SIZE as usize],
    /// The reasons of the incomplete slots, which are large and rare.
    reasons: Vec<(Range<usize>, IncompleteReason<'static>)>,
    waiting: BTreeMap<usize, Waker>,
    abandoned: bool,
    /// Shared with [`PendingReceipts`].
    is_awaited: Arc<AtomicBool>,
}

impl ReceiptPage {
    fn new(index: u64, is_awaited: Arc<AtomicBool>) -> Self {
        let waiting = BTreeMap::new();
        Self {
            index,
            receipts: [None; _],
            reasons: Vec::new(),
            waiting,
            abandoned: false,
            is_awaited,
        }
    }

    fn receipt(&self, slot: usize) -> Option<Receipt> {
        let (status, subscribers, storage) = self.receipts[slot]?;
        let reason = self.reasons.iter().find(|(slots, _)| slots.contains(&slot));
        Some(Receipt { status, subscribers, storage, reason: reason.map(|(_, reason)| *reason) })
    }

    fn settle(&mut self, slots: Range<usize>, receipt: Receipt) {
        let Receipt { status, subscribers, storage, reason } = receipt;
        self.receipts[slots.clone()].fill(Some((status, subscribers, storage)));
        self.reasons.extend(reason.map(|reason| (slots.clone(), reason)));
        self.waiting.extract_if(slots, |_, _| true).for_each(|(_, waker)| waker.wake());
    }
}

/// The pages that still have an unsettled slot, and the newest page, each with its count of
/// unsettled slots. The engine's message numbers increase, with holes, and it settles each number
/// once.
#[derive(Default)]
pub(crate) struct PendingReceipts {
    pages: BTreeMap<u64, (Arc<Mutex<ReceiptPage>>, usize)>,
    counts: ReceiptCounts,
    is_awaited: Arc<AtomicBool>,
}

impl PendingReceipts {
    /// Whether anyone has begun to wait for a receipt since the last call.
    pub(crate) fn take_awaited(&self) -> bool {
        self.is_awaited.swap(false, Relaxed)
    }

    pub(crate) fn register(&mut self, number: MessageNumber) -> PendingReceipt {
        let index = number.0 / PAGE_SIZE;
        if let Some(newest) =
            self.pages.last_entry().filter(|it| *it.key() < index && it.get().1 == 0)
        {
            newest.remove();
        }
        let new = || (Arc::new(Mutex::new(ReceiptPage::new(index, self.is_awaited.clone()))), 0);
        let (page, unsettled) = self.pages.entry(index).or_insert_with(new);
        *unsettled += 1;
        self.counts.published += 1;
        PendingReceipt { page: page.clone(), slot: (number.0 % PAGE_SIZE) as usize }
    }

    pub(crate) fn settle(
        &mut self,
        settled: &SettledReceipt,
        missing_group: Option<&str>,
        streams: Option<&StreamResult>,
    ) {
        let status = match settled.outcome {
            ReceiptOutcome::Complete => ReceiptStatus::Complete,
            ReceiptOutcome::Incomplete => ReceiptStatus::Incomplete,
            ReceiptOutcome::NoSubscribers => ReceiptStatus::NoSubscribers,
        };
        let reason =
            (status == ReceiptStatus::Incomplete).then(|| match (streams, missing_group) {
                (Some(StreamResult::Failed(failure)), _) => IncompleteReason::of_stream(failure),
                (_, Some(name)) => IncompleteReason::of_group(name),
                (_, None) => IncompleteReason::of_cause(settled.cause.unwrap_or_default()),
            });
        let storage = match streams {
            Some(StreamResult::Stored) => Storage::Stored,
            Some(StreamResult::Repeat) => Storage::Repeat,
            Some(StreamResult::Failed(_)) | None => Storage::NotStored,
        };
        let receipt = Receipt { status, subscribers: settled.subscribers, storage, reason };
        settled.ranges.iter().for_each(|range| self.settle_range(range, receipt));
    }

    fn settle_range(&mut self, range: &MessageRange, receipt: Receipt) {
        let (first, end) = (range.first.0, range.end());
        for index in first / PAGE_SIZE..end.div_ceil(PAGE_SIZE) {
            let page_start = index * PAGE_SIZE;
            let slots = first.saturating_sub(page_start) as usize
                ..(end - page_start).min(PAGE_SIZE) as usize;
            let Some((page, unsettled)) = self.pages.get_mut(&index) else { continue };
            let count = slots.len().min(*unsettled);
            *unsettled -= count;
            self.counts.settled += count as u64;
            lock(page).settle(slots, receipt);
            if *unsettled == 0 && self.pages.keys().next_back() != Some(&index) {
                self.pages.remove(&index);
            }
        }
    }

    /// The message of a receipt, if that is one of this node's and its page is still in use.
    pub(crate) fn number_of(&self, receipt: &PendingReceipt) -> Option<MessageNumber> {
        let index = lock(&receipt.page).index;
        let is_own = Arc::ptr_eq(&self.pages.get(&index)?.0, &receipt.page);
        is_own.then_some(MessageNumber(index * PAGE_SIZE + receipt.slot as u64))
    }

    pub(crate) fn counts(&self) -> ReceiptCounts {
        self.counts
    }

    /// How many receipts are pending.
    pub(crate) fn pending(&self) -> usize {
        self.pages.values().map(|(_, unsettled)| unsettled).sum()
    }

    /// Fails every receipt that is still pending.
    pub(crate) fn abandon(&mut self) {
        for (page, _) in std::mem::take(&mut self.pages).into_values() {
            let mut page = lock(&page);
            page.abandoned = true;
            std::mem::take(&mut page.waiting).into_values().for_each(Waker::wake);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;

    use super::*;

    fn range(first: u64, count: u32, subscribers: u32) -> SettledReceipt {
        let (ranges, latency) =
            (vec![MessageRange { first: MessageNumber(first), count }], Duration::ZERO);
        SettledReceipt {
            ranges,
            outcome: ReceiptOutcome::Complete,
            cause: None,
            subscribers,
            latency,
        }
    }

    fn subscribers(pending: &mut PendingReceipt) -> Option<u32> {
        pending.now_or_never().map(|receipt| receipt.unwrap().subscribers())
    }

    #[test]
    fn ranges_settle_across_pages_in_any_order_and_free_them() {
        let mut pending_receipts = PendingReceipts::default();
        let mut pending: Vec<_> =
            (0..600).map(|n| pending_receipts.register(MessageNumber(n))).collect();

        pending_receipts.settle(&range(200, 399, 2), None, None);
        let seen = [199, 200, 598, 599].map(|n| subscribers(&mut pending[n]));
        assert_eq!(seen, [None, Some(2), Some(2), None]);

        pending_receipts.settle(&range(0, 200, 1), None, None);
        assert_eq!(subscribers(&mut pending[199]), Some(1));
        assert_eq!(pending_receipts.pages.keys().collect::<Vec<_>>(), [&2]);
    }

    #[test]
    fn holes_in_the_numbers_keep_no_page() {
        let mut pending_receipts = PendingReceipts::default();
        let mut late = pending_receipts.register(MessageNumber(0));
        for number in (3..10_000).step_by(100) {
            let mut pending = pending_receipts.register(MessageNumber(number));
            pending_receipts.settle(&range(number, 1, 1), None, None);
            assert_eq!(subscribers(&mut pending), Some(1));
        }
        assert_eq!(pending_receipts.pages.len(), 2);
        pending_receipts.settle(&range(0, 1, 2), None, None);
        assert_eq!((subscribers(&mut late), pending_receipts.pages.len()), (Some(2), 1));
    }

    #[test]
    fn abandoning_fails_only_what_is_unsettled() {
        let mut pending_receipts = PendingReceipts::default();
        let [mut settled, unsettled] = [0, 1].map(|n| pending_receipts.register(MessageNumber(n)));
        pending_receipts.settle(&range(0, 1, 3), None, None);
        pending_receipts.abandon();
        assert_eq!(subscribers(&mut settled), Some(3));
        assert!(matches!(unsettled.now_or_never(), Some(Err(Error::ShutDown))));
    }
}
