//! How a publisher learns of streams while trees are repaired. Each test answers for the store.

use std::sync::Arc;

use rootcast_engine::{
    IncompleteCause, ReceiptOutcome::*, Role, StoreOutcome, StoreRef, StreamRef, StreamResult,
};
use rootcast_sim::SimNode;

use crate::harness::*;

const HUB: SimNode = SimNode(0);
const REPLICAS: [SimNode; 3] = [SimNode(1), SimNode(2), SimNode(3)];

fn store() -> StoreRef {
    StoreRef { id: [7; 16], name: "main".into() }
}

/// The hub, and three replicas that announce a stream on `t/*`.
fn with_stream(seed: u64) -> Harness {
    let mut harness = Harness::new(seed, 4);
    let role = Role::Stream(Arc::new(StreamRef { store: store(), name: "s".into() }));
    for replica in REPLICAS {
        harness.subscription_with(replica, patterns("t/*"), role.clone());
    }
    harness.run_for(secs(2));
    harness
}

#[test]
fn a_first_message_counts_as_stored_though_a_new_root_makes_its_receipt_incomplete() {
    let mut incomplete = 0;
    for (seed, lost) in (0..40).flat_map(|seed| REPLICAS.map(|lost| (seed, lost))) {
        println!("seed {seed}, {lost:?}");
        let mut harness = with_stream(seed);
        harness.crash(lost);
        harness.add_member(&[HUB]);
        harness.run_for(ms(300));
        let publisher = harness.add_guest(&[HUB]);
        harness.wait(secs(10), |it| it.is_ready(publisher));

        let message = harness.publish(publisher, &topic("t/batch"), 8).unwrap();
        harness.wait(secs(6), |it| it.engine(publisher).unwrap().awaited_stream(None).is_some());
        harness.call(publisher, |engine, now| {
            engine.handle_append_answer(now, (&store(), 1), Some(&[(1, StoreOutcome::Stored)]));
        });
        incomplete += usize::from(harness.receipt(message).0 == Incomplete);
        assert_eq!(harness.last_stream_result(), Some(&StreamResult::Stored));
        harness.check_invariants();
    }
    assert!(incomplete > 0);
}

#[test]
fn a_publisher_that_reaches_no_root_waits_for_its_streams_no_longer_than_for_a_root() {
    let mut harness = with_stream(1);
    let publisher = harness.guest(HUB);
    harness.split(&[publisher]);
    let began = harness.now();
    assert_eq!(harness.round_trip(publisher, &topic("t/batch")), (Incomplete, 0));
    assert_eq!(harness.last_cause(), Some(IncompleteCause::NoRoot));
    assert_eq!(harness.last_stream_result(), None);
    assert!(harness.now() - began < harness.settings.kill_time() + secs(2));
}
