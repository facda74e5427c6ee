//! The flow at its publisher, around a real `Publisher`. It follows
//! `engine/src/multicast/tree/publication.rs`.

use std::collections::VecDeque;

use bytes::Bytes;
use rootcast_base::{Incarnation, Time};
use rootcast_reliability::{
    FeedId, FlowId, IncompleteCause, MessageNumber, Seq,
    flow::{Ack, AckTime, BatchPayload, DataHeader, FlowReaders},
    publisher::{
        Bundle, FlowAudience, FlowShare, FlowSource, MessageRange, Publisher, ReceiptOutcome,
        RetentionSettings,
    },
};

use crate::{
    context::{Context, ROOM},
    flow::Yielded,
    scenario::PlantedFault,
    wire::{Message, NEVER, Notice, REPAIR_PACE, Rank},
};

#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub outcome: ReceiptOutcome,
    pub subscribers: u32,
}

#[derive(Debug)]
pub struct Publication {
    publisher: Publisher,
    flow: FlowId,
    pub root: Option<(Rank, FeedId)>,
    interrupted: Option<Seq>,
    pub retry_at: Option<(Rank, Time)>,
    /// In the order of the messages.
    pub receipts: Vec<Receipt>,
}

impl Publication {
    pub fn new(cx: &Context) -> Self {
        let settings = RetentionSettings { bytes: 1 << 20, age: NEVER };
        let mut publisher = Publisher::new(cx.me.id, Incarnation(0), settings);
        let epoch = publisher.open(FlowAudience::Subscribers, &FlowReaders::default(), cx.now);
        let (root, interrupted, retry_at, receipts) = Default::default();
        let flow = FlowId { publisher: cx.me.id, incarnation: Incarnation(0), epoch };
        Self { publisher, flow, root, interrupted, retry_at, receipts }
    }

    fn source(&mut self) -> &mut FlowSource {
        self.publisher.source(self.flow.epoch).expect("the flow is never closed")
    }

    pub fn publish(&mut self, now: Time) {
        let first = MessageNumber(self.source().head().0);
        let payload = BatchPayload { body: Bytes::from_static(b"m"), ..BatchPayload::default() };
        let bundle = Bundle {
            opened: now,
            shares: vec![(self.flow.epoch, FlowShare { sections: 0..1, count: 1, payload })],
            sections: vec![vec![MessageRange { first, count: 1 }]],
            cost: 1,
            is_urgent: false,
        };
        self.publisher.append(now, bundle, ROOM);
    }

    /// Fills a frame that has come back down the tree as a header only.
    pub fn restore(&self, header: DataHeader, payload: BatchPayload) -> (DataHeader, BatchPayload) {
        self.publisher.restore(self.flow, header, payload)
    }

    /// Returns whether the ack calls for a recount.
    pub fn handle_ack(&mut self, ack: Ack, time: AckTime) -> bool {
        self.source().handle_ack(ack, time);
        self.source().wants_recount()
    }

    pub fn handle_decline(&mut self, from: Rank, feed: FeedId, cx: &mut Context) {
        if self.root == Some((from, feed)) {
            self.end_feed(cx);
            self.retry_at = Some((from, cx.now + REPAIR_PACE));
        }
    }

    pub fn handle_break(&mut self, peer: Rank, cx: &mut Context) {
        if self.feeds(peer) {
            self.end_feed(cx);
        }
    }

    pub fn feeds(&self, peer: Rank) -> bool {
        self.root.is_some_and(|(root, _)| root == peer)
    }

    fn end_feed(&mut self, cx: &mut Context) {
        let Some((root, feed)) = self.root.take() else { return };
        cx.send(root, Message::Withdraw(feed));
        let source = self.source();
        let interrupted = (!source.is_drained()).then(|| source.head());
        source.remove_feed();
        self.interrupted = interrupted;
    }

    fn feed(&mut self, root: Rank, cx: &mut Context) {
        let recounts = self.source().wants_recount() && !cx.has(PlantedFault::RecountNeverBegun);
        if self.feeds(root) && !recounts {
            return;
        }
        self.end_feed(cx);
        self.retry_at.take_if(|(declined_by, _)| *declined_by != root);
        if self.retry_at.is_some() || cx.ring.unusable.contains(&root) {
            self.retry_at.get_or_insert((root, cx.now + REPAIR_PACE));
            return;
        }
        let feed = cx.open_feed(root);
        (self.root, self.interrupted) = (Some((root, feed.id())), None);
        let offer = self.source().add_feed(feed, cx.now);
        cx.send(root, Message::Offer(None, offer));
    }

    fn settle_unwanted(&mut self, doubt: Option<IncompleteCause>, cx: &mut Context) {
        self.end_feed(cx);
        if let Some(end) = self.interrupted.take() {
            self.source().mark_incomplete(end, IncompleteCause::RootChanged);
        }
        let source = self.source();
        doubt.into_iter().for_each(|cause| source.mark_incomplete(source.head(), cause));
        source.settle();
    }

    pub fn advance(&mut self, notice: Notice, cx: &mut Context) {
        self.retry_at.take_if(|(_, at)| *at <= cx.now);
        match notice {
            Notice::Wanted(root) => self.feed(root, cx),
            Notice::Nothing | Notice::InDoubt(_) if !self.source().is_drained() => {}
            Notice::Nothing => self.settle_unwanted(None, cx),
            Notice::InDoubt(cause) => self.settle_unwanted(Some(cause), cx),
            Notice::Undecided | Notice::Unknown => {}
        }
        if let Some((root, _)) = self.root {
            self.feed(root, cx);
        }
        self.source().set_wanted(!matches!(notice, Notice::Nothing | Notice::InDoubt(_)));
        let (readers, mut settled) = (&mut FlowReaders::default(), VecDeque::new());
        cx.with_flow(0, &mut Yielded::default(), |cx| {
            self.publisher.advance((self.flow.epoch, readers), false, cx, &mut settled);
        });
        self.publisher.expire(cx.now);
        let settled = settled.into_iter().flat_map(|group| group.receipts);
        self.receipts
            .extend(settled.map(|it| Receipt { outcome: it.outcome, subscribers: it.subscribers }));
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        self.publisher.check_invariants()
    }
}
