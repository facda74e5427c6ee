//! Counts the receipts of `pub` and `bench` as they come in, and turns them into an outcome.
//!
//! Only receipts that are still open are kept, so an endless input takes bounded memory.

use std::{collections::VecDeque, fmt, time::Duration};

use futures_util::FutureExt;
use rootcast::{IncompleteReason, Node, PendingReceipt, Receipt, ReceiptStatus};
use rootcast_clock::{timeout, timeout_at};
use serde::Serialize;

use crate::{failure::Failure, progress_timeout::ProgressTimeout};

/// The node's retention budget is in bytes, and so bounds a flow of tiny messages only loosely.
const MAX_OPEN: usize = 1 << 20;
/// How many different reasons of incomplete receipts are reported.
const MAX_REASONS: usize = 3;
/// The longest that receipts are waited for after a stop, however long `--timeout` is.
const AFTER_STOP: Duration = Duration::from_secs(8);

pub struct ReceiptCounter {
    open: VecDeque<PendingReceipt>,
    totals: ReceiptTotals,
    deliveries: u64,
    expect: u32,
    /// Messages that reached fewer nodes than `expect`.
    short: u64,
    timed_out: bool,
    /// A receipt for each different reason, with the name of the node that it is about.
    reasons: Vec<(Receipt, Option<String>)>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct ReceiptTotals {
    published: u64,
    complete: u64,
    incomplete: u64,
    no_subscribers: u64,
    /// The count in the last receipt.
    subscribers: u32,
}

impl ReceiptCounter {
    pub fn expecting(expect: u32) -> Self {
        let (open, totals, reasons) = Default::default();
        Self { open, totals, deliveries: 0, expect, short: 0, timed_out: false, reasons }
    }

    pub fn totals(&self) -> &ReceiptTotals {
        &self.totals
    }

    /// The sum of what the receipts have counted.
    pub fn deliveries(&self) -> u64 {
        self.deliveries
    }

    /// The number of messages, if every receipt is complete.
    pub fn complete_run(&self) -> Option<u64> {
        Some(self.totals.published).filter(|published| *published == self.totals.complete)
    }

    pub fn oldest(&self) -> Option<&PendingReceipt> {
        self.open.front()
    }

    pub fn add(&mut self, receipt: PendingReceipt) {
        self.open.push_back(receipt);
        self.totals.published += 1;
    }

    /// Counts what has come in, and waits while too many are open. Cancel-safe.
    pub async fn wait_for_capacity(&mut self) {
        while self.count_oldest().now_or_never() == Some(true) {}
        while self.open.len() >= MAX_OPEN {
            self.count_oldest().await;
        }
    }

    /// Waits for all of the node's receipts, or for `time_limit` with no receipt and no other
    /// progress. Cancel-safe.
    pub async fn wait(&mut self, node: &Node, time_limit: Duration) {
        self.wait_and_check(node, time_limit, |_| {}).await;
    }

    /// As [`wait`](Self::wait), and shows `check` a receipt that is slow to come, again and again.
    pub async fn wait_and_check(
        &mut self,
        node: &Node,
        time_limit: Duration,
        mut check: impl FnMut(Option<&PendingReceipt>),
    ) {
        while !self.open.is_empty() && !self.timed_out {
            let mut limit = ProgressTimeout::start(node, time_limit);
            while !self.timed_out
                && timeout_at(limit.next_check(), self.count_oldest()).await.is_err()
            {
                self.timed_out = limit.has_expired();
                check(self.oldest());
            }
        }
    }

    /// The last wait of a command that was stopped.
    pub async fn wait_briefly(&mut self, node: &Node, time_limit: Duration) {
        let _ = timeout(AFTER_STOP.min(time_limit), self.wait(node, time_limit)).await;
    }

    /// Finds the names of the nodes that the reasons are about.
    pub async fn name_nodes(&mut self, node: &Node) {
        for (receipt, name) in &mut self.reasons {
            if let Some(id) = receipt.reason().and_then(|reason| reason.node()) {
                *name = node.name_of(id).await;
            }
        }
    }

    /// Counts the open receipts without waiting. One that is still pending counts as incomplete.
    pub fn close(&mut self) {
        while let Some(pending) = self.open.pop_front() {
            self.count(pending.now_or_never().and_then(Result::ok));
        }
    }

    pub fn outcome(&self) -> Result<(), Failure> {
        let ReceiptTotals { published, incomplete, no_subscribers, .. } = self.totals;
        let some = |count| match published {
            1 => "the message".to_owned(),
            _ => format!("{count} of {published} messages"),
        };
        if incomplete > 0 {
            let why = if self.timed_out { " within --timeout" } else { "" };
            let clause = |(receipt, name): &(Receipt, Option<String>)| {
                Some(format!("; {}", receipt.reason()?.naming(name.as_deref())))
            };
            let reasons = String::from_iter(self.reasons.iter().filter_map(clause));
            Err(Failure::Unconfirmed(format!(
                "{} went unconfirmed{why}{reasons}",
                some(incomplete)
            )))
        } else if self.short > 0 {
            let (some, expect) = (some(self.short), self.expect);
            Err(Failure::Unconfirmed(format!("{some} reached fewer nodes than --expect {expect}")))
        } else if no_subscribers > 0 {
            Err(Failure::NotFound(format!("{} had no subscriber", some(no_subscribers))))
        } else {
            Ok(())
        }
    }

    /// Waits for the oldest open receipt, and counts it. Returns false if none is open.
    async fn count_oldest(&mut self) -> bool {
        let Some(oldest) = self.open.front_mut() else { return false };
        let receipt = oldest.await.ok();
        self.open.pop_front();
        self.count(receipt);
        true
    }

    fn count(&mut self, receipt: Option<Receipt>) {
        match receipt.as_ref().map(Receipt::status) {
            Some(ReceiptStatus::Complete) => self.totals.complete += 1,
            Some(ReceiptStatus::NoSubscribers) => self.totals.no_subscribers += 1,
            _ => self.totals.incomplete += 1,
        }
        // After a timeout, the shutdown is the result and not the cause.
        let is_cause =
            |it: &IncompleteReason| !(self.timed_out && *it == IncompleteReason::ShutDown);
        if self.reasons.len() < MAX_REASONS
            && let Some(receipt) = receipt.filter(|it| it.reason().is_some_and(|it| is_cause(&it)))
            && self.reasons.iter().all(|(known, _)| known.reason() != receipt.reason())
        {
            self.reasons.push((receipt, None));
        }
        self.totals.subscribers = receipt.map_or(0, |receipt| receipt.subscribers());
        self.deliveries += u64::from(self.totals.subscribers);
        self.short += u64::from(self.totals.subscribers < self.expect);
    }
}

impl fmt::Display for ReceiptTotals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { published, complete, incomplete, no_subscribers, subscribers } = self;
        write!(
            f,
            "published={published} complete={complete} incomplete={incomplete} \
             no_subscribers={no_subscribers} subscribers={subscribers}"
        )
    }
}
