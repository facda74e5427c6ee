//! A lone member's outbox in virtual time, with the test as its store.

use std::{sync::Arc, time::Duration};

use crate::*;

const SECOND: Duration = Duration::from_secs(1);

struct Publisher {
    engine: Engine,
    now: Time,
    batches: Vec<AppendBatch>,
    results: Vec<StreamResult>,
    is_closed: bool,
}

fn topic() -> Topic {
    Topic::new("orders/new").unwrap()
}

fn unconfirmed() -> StreamResult {
    StreamResult::Failed(StreamFailure::Unconfirmed("orders".into()))
}

impl Publisher {
    fn new() -> Self {
        let me = Contact { id: NodeId::new(1), addr: "127.0.0.1:1".parse().ok() };
        let (now, settings) = (Time::ZERO, Settings::lan());
        let mut engine = Engine::new(now, me, Incarnation(1 << 40), settings, StartMode::Alone);
        let store = StoreRef { id: [7; 16], name: "main".into() };
        let role = Role::Stream(Arc::new(StreamRef { store, name: "orders".into() }));
        let options = SubscribeOptions { role, ..SubscribeOptions::default() };
        engine.subscribe_with(now, Scope::Under("orders/".into()).into(), options).unwrap();
        let mut this = Self { engine, now, batches: vec![], results: vec![], is_closed: false };
        this.run_for(SECOND);
        this
    }

    fn drain(&mut self) {
        while let Some(event) = self.engine.poll_event(self.now) {
            match event {
                Event::Append(batch) => self.batches.push(batch),
                Event::OutboxClosed(_) => self.is_closed = true,
                Event::SettledByStreams(receipt, _, result) => {
                    self.results.extend(receipt.numbers().map(|_| result.clone()));
                }
                Event::Settled(receipt, _) => panic!("no stream had a part in {receipt:?}"),
                _ => {}
            }
        }
        self.engine.check_invariants().unwrap();
    }

    fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        self.drain();
        while let Some(at) = self.engine.poll_deadline().filter(|at| *at <= end) {
            self.now = at.max(self.now);
            self.engine.handle_timeout(self.now);
            self.drain();
        }
        self.now = end;
    }

    fn publish(&mut self, size: usize) -> Result<MessageNumber, Refusal> {
        let number = self.engine.publish_paced(self.now, topic(), None, vec![0; size][..].into());
        self.drain();
        number
    }

    /// Answers the last batch: that so many messages are stored, or that there is no answer.
    fn answer(&mut self, stored: Option<usize>) {
        let AppendBatch { store, number, .. } = self.batches.last().unwrap();
        let outcomes = stored.map(|count| vec![(count as u32, StoreOutcome::Stored)]);
        self.engine.handle_append_answer(self.now, (store, *number), outcomes.as_deref());
        self.drain();
    }

    fn last_batch(&self) -> (usize, &[(String, Option<u64>)]) {
        let batch = self.batches.last().unwrap();
        (batch.records.iter().map(|records| records.len()).sum(), &batch.missed)
    }
}

#[test]
fn messages_past_the_retention_age_are_reported_with_no_further_message_and_the_outbox_ends() {
    let mut publisher = Publisher::new();
    (0..4).for_each(|_| _ = publisher.publish(10).unwrap());
    publisher.run_for(SECOND * 122);
    assert_eq!(publisher.results, vec![unconfirmed(); 4]);
    publisher.answer(Some(1));
    assert_eq!(publisher.last_batch(), (0, &[("orders".into(), Some(3))][..]));
    publisher.answer(Some(0));
    publisher.run_for(SECOND * 31);
    assert_eq!((publisher.batches.len(), publisher.is_closed), (2, true));
}

#[test]
fn the_outbox_of_a_store_that_never_answers_reports_once_and_ends() {
    let mut publisher = Publisher::new();
    publisher.publish(10).unwrap();
    publisher.run_for(SECOND * 3600);
    publisher.answer(None);
    assert_eq!(publisher.last_batch(), (0, &[("orders".into(), None)][..]));
    publisher.run_for(SECOND * 3600);
    publisher.answer(None);
    publisher.run_for(SECOND * 31);
    assert_eq!((publisher.batches.len(), publisher.is_closed), (2, true));
}

#[test]
fn neither_a_slow_transfer_nor_its_own_pause_makes_a_publisher_blame_the_store() {
    let mut publisher = Publisher::new();
    publisher.publish(10).unwrap();
    for _ in 0..5 {
        publisher.run_for(SECOND * 4);
        let AppendBatch { store, number, .. } = &publisher.batches[0];
        publisher.engine.note_append_progress(publisher.now, (store, *number));
    }
    publisher.now = publisher.now + SECOND * 60;
    publisher.engine.handle_timeout(publisher.now);
    publisher.run_for(SECOND * 2);
    publisher.answer(Some(1));
    assert_eq!(publisher.results, [StreamResult::Stored]);
}

#[test]
fn an_answer_for_another_number_of_messages_confirms_none() {
    let mut publisher = Publisher::new();
    publisher.publish(10).unwrap();
    publisher.answer(Some(2));
    assert_eq!(publisher.results, [unconfirmed()]);
}

#[test]
fn batches_grow_while_answers_are_quick_and_a_flood_is_held_to_two_more() {
    const SIZE: usize = 32_000;
    let (mut publisher, mut sizes, mut waiting) = (Publisher::new(), Vec::new(), 0);
    for delay in [0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 0] {
        while publisher.publish(SIZE).is_ok() {
            waiting += 1;
        }
        let count = publisher.last_batch().0 / SIZE;
        assert!(waiting <= count + 2 * (2 << 20) / SIZE + 1, "{waiting} messages wait");
        publisher.run_for(SECOND * delay);
        publisher.answer(Some(count));
        waiting -= count;
        sizes.push(count);
    }
    assert_eq!(sizes, [1, 2, 4, 8, 16, 32, 64, 64, 64, 32, 16]);
}
