//! Pending receipts, and the ledger that carries receipts from the engine to whoever wants them.
//!
//! Consecutive messages share a page of the ledger, so a pending receipt is one reference count.
//! A page lives until its messages are settled and its last pending receipt is dropped.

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

use rootcast_engine::{MessageNumber, Outcome, Run, Settled};

use crate::{Error, Receipt, ReceiptStatus, state::lock};

const PAGE_SIZE: u64 = 256;

/// The [`Receipt`] of a message that is on its way.
///
/// Awaiting it is optional and cancel-safe; dropping it does not affect the message. It fails with
/// [`Error::ShutDown`] only if the node was aborted first.
///
/// While a node publishes more than 50 times a second and has not had to wait for a receipt in the
/// last second, its subscribers save work by gathering their acks, for up to 25 ms at each hop.
pub struct PendingReceipt {
    page: Arc<Mutex<Page>>,
    line: usize,
}

impl Future for PendingReceipt {
    type Output = Result<Receipt, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut page = lock(&self.page);
        match page.receipts[self.line] {
            Some(receipt) => Poll::Ready(Ok(receipt)),
            None if page.abandoned => Poll::Ready(Err(Error::ShutDown)),
            None => {
                page.is_awaited.store(true, Relaxed);
                page.waiting.insert(self.line, cx.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl fmt::Debug for PendingReceipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PendingReceipt").field(&lock(&self.page).receipts[self.line]).finish()
    }
}

struct Page {
    receipts: [Option<Receipt>; PAGE_SIZE as usize],
    waiting: BTreeMap<usize, Waker>,
    abandoned: bool,
    /// The ledger's own flag.
    is_awaited: Arc<AtomicBool>,
}

impl Page {
    fn new(is_awaited: Arc<AtomicBool>) -> Self {
        let waiting = BTreeMap::new();
        Self { receipts: [None; _], waiting, abandoned: false, is_awaited }
    }

    fn settle(&mut self, lines: Range<usize>, receipt: Receipt) {
        self.receipts[lines.clone()].fill(Some(receipt));
        self.waiting.extract_if(lines, |_, _| true).for_each(|(_, waker)| waker.wake());
    }
}

/// The pages that still have an unsettled line, and the newest, each with the count of those lines.
/// The engine's numbers rise, with holes, and it settles each that it gave out once.
#[derive(Default)]
pub(crate) struct Ledger {
    pages: BTreeMap<u64, (Arc<Mutex<Page>>, usize)>,
    is_awaited: Arc<AtomicBool>,
}

impl Ledger {
    /// Whether anyone has begun to wait for a receipt since the last call.
    pub(crate) fn take_awaited(&self) -> bool {
        self.is_awaited.swap(false, Relaxed)
    }

    pub(crate) fn issue(&mut self, number: MessageNumber) -> PendingReceipt {
        let index = number.0 / PAGE_SIZE;
        if let Some(newest) =
            self.pages.last_entry().filter(|it| *it.key() < index && it.get().1 == 0)
        {
            newest.remove();
        }
        let new = || (Arc::new(Mutex::new(Page::new(self.is_awaited.clone()))), 0);
        let (page, unsettled) = self.pages.entry(index).or_insert_with(new);
        *unsettled += 1;
        PendingReceipt { page: page.clone(), line: (number.0 % PAGE_SIZE) as usize }
    }

    pub(crate) fn settle(&mut self, settled: &Settled) {
        let status = match settled.outcome {
            Outcome::Complete => ReceiptStatus::Complete,
            Outcome::Incomplete => ReceiptStatus::Incomplete,
            Outcome::NoSubscribers => ReceiptStatus::NoSubscribers,
        };
        let receipt = Receipt { status, subscribers: settled.subscribers };
        settled.runs.iter().for_each(|run| self.settle_run(run, receipt));
    }

    fn settle_run(&mut self, run: &Run, receipt: Receipt) {
        let (first, end) = (run.first.0, run.end());
        for index in first / PAGE_SIZE..end.div_ceil(PAGE_SIZE) {
            let top = index * PAGE_SIZE;
            let lines = first.saturating_sub(top) as usize..(end - top).min(PAGE_SIZE) as usize;
            let Some((page, unsettled)) = self.pages.get_mut(&index) else { continue };
            *unsettled = unsettled.saturating_sub(lines.len());
            lock(page).settle(lines, receipt);
            if *unsettled == 0 && self.pages.keys().next_back() != Some(&index) {
                self.pages.remove(&index);
            }
        }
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

    fn run(first: u64, count: u32, subscribers: u32) -> Settled {
        let (runs, latency) = (vec![Run { first: MessageNumber(first), count }], Duration::ZERO);
        Settled { runs, outcome: Outcome::Complete, subscribers, latency }
    }

    fn subscribers(pending: &mut PendingReceipt) -> Option<u32> {
        pending.now_or_never().map(|receipt| receipt.unwrap().subscribers())
    }

    #[test]
    fn runs_settle_across_pages_in_any_order_and_free_them() {
        let mut ledger = Ledger::default();
        let mut pending: Vec<_> = (0..600).map(|n| ledger.issue(MessageNumber(n))).collect();

        ledger.settle(&run(200, 399, 2));
        let seen = [199, 200, 598, 599].map(|n| subscribers(&mut pending[n]));
        assert_eq!(seen, [None, Some(2), Some(2), None]);

        ledger.settle(&run(0, 200, 1));
        assert_eq!(subscribers(&mut pending[199]), Some(1));
        assert_eq!(ledger.pages.keys().collect::<Vec<_>>(), [&2]);
    }

    #[test]
    fn holes_in_the_numbers_keep_no_page() {
        let mut ledger = Ledger::default();
        let mut late = ledger.issue(MessageNumber(0));
        for number in (3..10_000).step_by(100) {
            let mut pending = ledger.issue(MessageNumber(number));
            ledger.settle(&run(number, 1, 1));
            assert_eq!(subscribers(&mut pending), Some(1));
        }
        assert_eq!(ledger.pages.len(), 2);
        ledger.settle(&run(0, 1, 2));
        assert_eq!((subscribers(&mut late), ledger.pages.len()), (Some(2), 1));
    }

    #[test]
    fn abandoning_fails_only_what_is_unsettled() {
        let mut ledger = Ledger::default();
        let [mut settled, unsettled] = [0, 1].map(|n| ledger.issue(MessageNumber(n)));
        ledger.settle(&run(0, 1, 3));
        ledger.abandon();
        assert_eq!(subscribers(&mut settled), Some(3));
        assert!(matches!(unsettled.now_or_never(), Some(Err(Error::ShutDown))));
    }
}
