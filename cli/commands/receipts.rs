//! Counts the receipts of `pub` and `bench` as they come in, and turns them into an outcome.
//!
//! Only receipts that are still open are kept, so an endless input takes bounded memory.

use std::{collections::VecDeque, fmt, mem, time::Duration};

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
    /// Whether a message is complete only if it is stored.
    requires_storage: bool,
    /// With that, the messages whose receipts knew of no stream.
    without_stream: u64,
    has_reused_key: bool,
    /// Receipts that were incomplete or never came.
    unconfirmed: u64,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    stored: Option<u64>,
    /// Those of the stored messages that their streams had already.
    #[serde(skip_serializing_if = "Option::is_none")]
    repeats: Option<u64>,
}

/// What `pub` demands of the streams.
#[derive(Clone, Copy, PartialEq)]
pub enum StorageDemand {
    Optional,
    Required,
    /// Required, and the messages have keys.
    Keyed,
}

impl ReceiptCounter {
    pub fn expecting(expect: u32) -> Self {
        let (open, totals, reasons) = Default::default();
        Self {
            open,
            totals,
            deliveries: 0,
            expect,
            short: 0,
            requires_storage: false,
            without_stream: 0,
            has_reused_key: false,
            unconfirmed: 0,
            timed_out: false,
            reasons,
        }
    }

    /// Also counts the stored messages.
    pub fn with_storage(mut self, demand: StorageDemand) -> Self {
        self.requires_storage = demand != StorageDemand::Optional;
        self.totals.stored = Some(0);
        self.totals.repeats = (demand == StorageDemand::Keyed).then_some(0);
        self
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

    /// Names the messages that had to be stored and found no stream, unless a worse failure hides them.
    pub fn without_stream(&self) -> Option<String> {
        (self.without_stream > 0 && self.unconfirmed == 0).then(|| self.name(self.without_stream))
    }

    fn name(&self, count: u64) -> String {
        match self.totals.published {
            1 => "the message".to_owned(),
            published => format!("{count} of {published} messages"),
        }
    }

    pub fn outcome(&self) -> Result<(), Failure> {
        let (no_subscribers, some) = (self.totals.no_subscribers, |count| self.name(count));
        if self.unconfirmed > 0 {
            let why = if self.timed_out { " within --timeout" } else { "" };
            let clause = |(receipt, name): &(Receipt, Option<String>)| {
                Some(format!("; {}", receipt.reason()?.naming(name.as_deref())))
            };
            let reasons = String::from_iter(self.reasons.iter().filter_map(clause));
            let which = some(self.unconfirmed);
            Err(match self.has_reused_key {
                true => Failure::Responder(format!("{which} failed{reasons}")),
                false => Failure::Unconfirmed(format!("{which} went unconfirmed{why}{reasons}")),
            })
        } else if let Some(which) = self.without_stream() {
            Err(Failure::Unconfirmed(format!("{which} went unstored")))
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
        let status = receipt.map_or(ReceiptStatus::Incomplete, |it| it.status());
        let (is_stored, is_repeat) =
            receipt.map_or((false, false), |it| (it.is_stored(), it.is_repeat()));
        let lacks_storage = self.requires_storage && !is_stored;
        match status {
            ReceiptStatus::Complete if !lacks_storage => self.totals.complete += 1,
            ReceiptStatus::NoSubscribers => self.totals.no_subscribers += 1,
            _ => self.totals.incomplete += 1,
        }
        match status {
            ReceiptStatus::Complete | ReceiptStatus::NoSubscribers => {
                self.without_stream += u64::from(lacks_storage);
            }
            _ => self.unconfirmed += 1,
        }
        self.totals.stored = self.totals.stored.map(|count| count + u64::from(is_stored));
        self.totals.repeats = self.totals.repeats.map(|count| count + u64::from(is_repeat));
        let reason = receipt.as_ref().and_then(Receipt::reason);
        let is_first_reuse = matches!(reason, Some(IncompleteReason::KeyReused(_)))
            && !mem::replace(&mut self.has_reused_key, true);
        // After a timeout, the shutdown is the result and not the cause.
        let is_cause =
            |it: &IncompleteReason| !(self.timed_out && *it == IncompleteReason::ShutDown);
        if (self.reasons.len() < MAX_REASONS || is_first_reuse)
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
        let Self { published, complete, incomplete, no_subscribers, subscribers, stored, repeats } =
            self;
        write!(
            f,
            "published={published} complete={complete} incomplete={incomplete} \
             no_subscribers={no_subscribers} subscribers={subscribers}"
        )?;
        stored.iter().try_for_each(|stored| write!(f, " stored={stored}"))?;
        repeats.iter().try_for_each(|repeats| write!(f, " repeats={repeats}"))
    }
}
