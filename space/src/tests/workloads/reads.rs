//! Counting and reading all tuples of a kind.

use tokio::time::Instant;

use super::operations::{of_kind, of_kind_unindexed};
use crate::{
    template::WireTemplate,
    tests::{
        caller::Caller,
        history::{Item, Kind},
    },
    wire::{Cardinality, SpaceAnswer, TupleOp},
};

/// A search within a round looks at no more candidates.
const MAX_WITHOUT_SCAN: u64 = 1024;

pub async fn count_and_read(mut caller: Caller) {
    while caller.pause(30).await {
        let kind = caller.random.choice([Kind::Task, Kind::Result]).unwrap();
        match caller.random.u8(..6) {
            0..2 => count_batches(&mut caller).await,
            2 => read(&mut caller, kind, of_kind_unindexed(kind)).await,
            _ => read(&mut caller, kind, of_kind(kind)).await,
        }
    }
}

pub async fn read_final_contents(caller: &mut Caller) {
    let contents = read_all(caller, WireTemplate::default()).await;
    caller.history().final_contents = contents;
}

async fn count_batches(caller: &mut Caller) {
    let began = Instant::now();
    match caller.operate(TupleOp::Count(of_kind(Kind::Batch))).await {
        SpaceAnswer::Count(count) => {
            caller.record_read(began, Kind::Batch, count as usize, Vec::new());
            caller.count(if count > MAX_WITHOUT_SCAN { "counts by a scan" } else { "counts" });
        }
        other => panic!("a count is answered with {other:?}"),
    }
}

async fn read(caller: &mut Caller, kind: Kind, template: WireTemplate) {
    let began = Instant::now();
    let items = read_all(caller, template).await;
    caller.record_read(began, kind, items.len(), items);
    caller.count("reads");
}

async fn read_all(caller: &mut Caller, template: WireTemplate) -> Vec<Item> {
    match caller.operate(TupleOp::Read(template, Cardinality::All)).await {
        SpaceAnswer::Found(found) => Item::all_of(&found),
        other => panic!("a read is answered with {other:?}"),
    }
}
