//! The publisher's side of stored streams, which wraps the receipts of the layers below.
//!
//! A message whose topic has streams is also put in an outbox for each of their stores. The driver
//! takes an outbox's batches to the store, one at a time, and brings the answers back. The receipt
//! waits for them.
//!
//! A store gets this node's messages in the order of their numbers. So a message whose streams are
//! not known yet holds up all later ones that have streams.

mod outbox;
mod receipts;
mod record;
mod routes;
mod unrouted;

use std::{collections::BTreeMap, sync::Arc};

use rootcast_base::{Time, earliest, invariant};
use rootcast_overlay::Key;
use rootcast_reliability::{IncompleteCause, MessageNumber, publisher::SettledReceipt};

use super::{context::ServiceContext, output::ServiceEvent};
use crate::{
    context::Context,
    interest::{RemoteInterest, StoreRef},
    multicast::{MulticastState, Pacing},
    refusal::Refusal,
    topic::Topic,
};
use outbox::Outbox;
pub use outbox::{AppendBatch, StoreOutcome};
use receipts::StreamReceipts;
pub use receipts::{StreamFailure, StreamResult};
pub(crate) use record::Record;
pub(crate) use routes::Route;
use routes::{RouteCache, StoreStreams};
use unrouted::UnroutedMessages;

#[derive(Debug, Default)]
pub(crate) struct Streams {
    routes: RouteCache,
    unrouted: UnroutedMessages,
    outboxes: BTreeMap<StoreRef, Outbox>,
    receipts: StreamReceipts,
    last_batch: u64,
    progress: u64,
    /// Whether a message has been refused for lack of room, and whether there may be room now.
    is_room_wanted: bool,
    has_made_room: bool,
}

/// The application's input.
impl Streams {
    /// Where a message on this topic goes.
    #[inline]
    pub fn route(
        &mut self,
        topic: &Topic,
        (multicast, remote): (&MulticastState, &RemoteInterest),
        now: Time,
    ) -> Route {
        self.routes.follow(remote);
        let cached = self.routes.get(topic, now);
        let known = cached.or_else(|| self.unrouted.awaited_tree(topic).map(Route::Unknown));
        known.unwrap_or_else(|| self.routes.look_up(topic, multicast, now))
    }

    /// Whether a message that is not [`Route::Plain`] may be published now.
    pub fn admit(&mut self, route: &Route, pacing: Pacing, cx: &Context) -> Result<(), Refusal> {
        let admitted = match route {
            // Retention has these messages too, and they may turn out to have no stream.
            Route::Unknown(_) if self.unrouted.cost() > cx.settings.retention_bytes => {
                Err(Refusal::Full)
            }
            Route::Plain | Route::Unknown(_) => Ok(()),
            Route::Stores(stores) => {
                self.shed(cx);
                let is_full = self.excess(cx) > 0;
                let outboxes = stores.iter().filter_map(|it| self.outboxes.get(&it.store));
                let mut draining = outboxes.filter(|outbox| outbox.is_draining());
                if is_full && (!self.unrouted.is_empty() || draining.clone().next().is_some()) {
                    Err(Refusal::Full)
                } else if pacing == Pacing::On && draining.any(Outbox::is_saturated) {
                    Err(Refusal::Saturated)
                } else {
                    Ok(())
                }
            }
        };
        self.is_room_wanted |= admitted.is_err();
        admitted
    }

    /// Takes a message that was admitted, and has been published.
    pub fn push(&mut self, route: Route, record: Record<'_>, cx: &Context) {
        let number = record.number;
        match route {
            Route::Plain => {}
            Route::Stores(stores) if self.unrouted.is_empty() => {
                self.receipts.insert(number, stores.len());
                self.enqueue(&stores, (number, record.size()), |to| record.write(to), cx);
            }
            route => self.unrouted.push(route, record),
        }
    }

    fn enqueue(
        &mut self,
        stores: &[StoreStreams],
        (number, size): (MessageNumber, usize),
        write: impl Fn(&mut Vec<u8>),
        cx: &Context,
    ) {
        for StoreStreams { store, streams } in stores {
            let outbox = match self.outboxes.get_mut(store) {
                Some(outbox) => outbox,
                None => self.outboxes.entry(store.clone()).or_insert(Outbox::new(cx.now)),
            };
            outbox.push((number, streams), (size, &write), &mut self.receipts, cx.now);
        }
    }

    /// Takes the store's answer to a batch, or `None` if it will give none.
    pub fn handle_answer(
        &mut self,
        (store, batch): (&StoreRef, u64),
        outcomes: Option<&[(u32, StoreOutcome)]>,
        cx: &Context,
    ) {
        if let Some(outbox) = self.outboxes.get_mut(store).filter(|it| it.has_open(batch)) {
            outbox.handle_answer(outcomes, &mut self.receipts, cx);
            self.progress += u64::from(outcomes.is_some());
            self.has_made_room = true;
        }
    }

    pub fn note_progress(&mut self, (store, batch): (&StoreRef, u64), now: Time) {
        if let Some(outbox) = self.outboxes.get_mut(store).filter(|it| it.has_open(batch)) {
            outbox.note_progress(now);
            self.progress += 1;
        }
    }

    /// Gives up on every message, because the node is leaving.
    pub fn give_up(&mut self, cx: &mut ServiceContext<'_>) {
        let (all, cause) = (0..u64::MAX, IncompleteCause::PublisherLeft);
        self.unrouted.give_up(all, cause, &mut self.receipts, cx);
        self.enqueue_routed(cx);
        for mut outbox in std::mem::take(&mut self.outboxes).into_values() {
            outbox.stall(&mut self.receipts, cx.now);
        }
        self.receipts.take_finished().for_each(|event| cx.events.push(event));
    }
}

impl Streams {
    /// Does all that is due. `validated` are the trees whose lists of streams have become valid.
    pub fn advance(&mut self, validated: &[Key], cx: &mut ServiceContext<'_>) {
        self.routes.follow(&cx.interest.remote);
        if !self.unrouted.is_empty() {
            let before = self.unrouted.cost();
            self.unrouted.advance(validated, &mut self.routes, &mut self.receipts, cx);
            self.enqueue_routed(cx);
            self.has_made_room |= self.unrouted.cost() < before;
        }
        if !self.outboxes.is_empty() {
            self.advance_outboxes(cx);
        }
        self.receipts.take_finished().for_each(|event| cx.events.push(event));
    }

    fn advance_outboxes(&mut self, cx: &mut ServiceContext<'_>) {
        for (store, outbox) in &mut self.outboxes {
            self.has_made_room |= outbox.handle_timeout(&mut self.receipts, cx);
            if let Some(batch) = outbox.open_batch(store, self.last_batch + 1, cx.now) {
                (self.last_batch, self.has_made_room) = (batch.number, true);
                cx.events.push(ServiceEvent::Append(batch));
            }
        }
        let context = &*cx.context;
        for (store, _) in self.outboxes.extract_if(.., |_, outbox| outbox.has_ended(context)) {
            cx.events.push(ServiceEvent::OutboxClosed(store));
        }
        self.shed(cx);
    }

    fn enqueue_routed(&mut self, cx: &Context) {
        while let Some((number, stores, record)) =
            self.unrouted.pop_routed(&mut self.receipts, cx.now)
        {
            self.enqueue(&stores, (number, record.len()), |to| to.extend_from_slice(&record), cx);
        }
    }

    /// By how much the messages here are past their budget, which is half of `retention_bytes`.
    fn excess(&self, cx: &Context) -> usize {
        let held = self.outboxes.values().map(Outbox::cost).sum::<usize>() + self.unrouted.cost();
        held.saturating_sub(cx.settings.retention_bytes / 2)
    }

    /// Drops the oldest messages of stalled stores until the outboxes are within the budget.
    /// Messages that may have no stream displace none.
    fn shed(&mut self, cx: &Context) {
        while self.excess(cx) > self.unrouted.cost() {
            let droppable = self.outboxes.values_mut().filter_map(|it| Some((it.oldest()?, it)));
            let Some((_, outbox)) = droppable.min_by_key(|(oldest, _)| *oldest) else { return };
            outbox.drop_oldest();
        }
    }

    /// Whether some of these messages wait for stores, or to learn of theirs.
    #[inline]
    pub fn intercepts(&self, receipt: &SettledReceipt) -> bool {
        self.receipts.has_any(receipt) || self.unrouted.has_any(receipt)
    }

    /// Takes a receipt that it [intercepts](Self::intercepts), and returns those that are final now.
    pub fn merge(
        &mut self,
        receipt: SettledReceipt,
        group: Option<Arc<str>>,
        cx: &Context,
    ) -> Vec<ServiceEvent> {
        self.unrouted.note_receipt(&receipt, &mut self.receipts, cx);
        let others = self.receipts.merge(receipt, &group, cx.now);
        let others = others.map(|receipt| ServiceEvent::Settled(receipt, group));
        self.receipts.take_finished().chain(others).collect()
    }

    /// Whether a message that was refused may fit now.
    pub fn take_room(&mut self) -> bool {
        std::mem::take(&mut self.has_made_room) && std::mem::take(&mut self.is_room_wanted)
    }

    /// Whether nothing is under way that a leave should wait for.
    pub fn is_idle(&self) -> bool {
        self.unrouted.is_empty() && !self.outboxes.values().any(Outbox::is_draining)
    }

    pub fn has_unrouted(&self) -> bool {
        !self.unrouted.is_empty()
    }

    pub fn progress(&self) -> u64 {
        self.progress
    }

    /// A stream whose store this message waits for or, with no number, any message does.
    pub fn awaited_stream(&self, number: Option<MessageNumber>) -> Option<&Arc<str>> {
        self.outboxes.values().find_map(|outbox| outbox.awaited_stream(number))
    }

    pub fn deadline(&self, cx: &Context) -> Option<Time> {
        let outboxes = self.outboxes.values().map(|outbox| outbox.deadline(cx));
        earliest(outboxes.chain([self.unrouted.deadline(cx)]))
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        let mut awaited = self.unrouted.check_invariants()?;
        for outbox in self.outboxes.values() {
            awaited += outbox.check_invariants()?;
        }
        invariant!(self.receipts.awaited() == awaited, awaited);
        Ok(())
    }
}
