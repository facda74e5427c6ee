//! Single calls on tuples, outside a transaction, and their records.

use tokio::time::Instant;

use crate::{
    ErrorKind, Match, Type, template,
    template::WireTemplate,
    tests::{
        caller::Caller,
        history::{Effect, Item, Kind, Read},
    },
    wire::{Cardinality, Op, SpaceAnswer, TupleOp, WireTuple},
};

pub fn of_kind(kind: Kind) -> WireTemplate {
    template![kind.name(), Type::Int, Type::Int].0
}

/// The same matches, but no index narrows the search. Among enough batches it needs a scan.
pub fn of_kind_unindexed(kind: Kind) -> WireTemplate {
    template![Match::glob(kind.name()), Type::Int, Type::Int].0
}

pub fn of_group(kind: Kind, group: i64) -> WireTemplate {
    template![kind.name(), group, Type::Int].0
}

pub fn write_op(kind: Kind, group: i64, count: usize) -> TupleOp {
    TupleOp::Write((0..count as i64).map(|it| WireTuple::from(&kind.tuple(group, it))).collect())
}

pub fn written_items(kind: Kind, group: i64, count: usize, ids: Vec<i64>) -> Vec<Item> {
    assert_eq!(ids.len(), count, "a write gives an id to each tuple");
    ids.into_iter().zip(0..).map(|(id, index)| Item { id, kind, group, index }).collect()
}

impl Caller {
    pub(super) async fn operate(&mut self, op: TupleOp) -> SpaceAnswer {
        self.call(Op::Tuples(None, op)).await
    }

    /// Returns their group, unless the disks are full.
    pub(super) async fn write(&mut self, kind: Kind, count: usize) -> Option<i64> {
        let (group, began) = (self.next_group(), Instant::now());
        match self.operate(write_op(kind, group, count)).await {
            SpaceAnswer::Ids(ids) => {
                let items = written_items(kind, group, count, ids);
                self.record(began, items.into_iter().map(Effect::Written));
                self.count("writes");
                Some(group)
            }
            SpaceAnswer::Refused(ErrorKind::Storage, _) => {
                self.count("writes refused on full disks");
                None
            }
            other => panic!("a write is answered with {other:?}"),
        }
    }

    /// Returns how many it has taken.
    pub(super) async fn take(&mut self, template: WireTemplate, how_many: Cardinality) -> usize {
        let began = Instant::now();
        match self.operate(TupleOp::Take(template, how_many)).await {
            SpaceAnswer::Found(found) => {
                self.record(began, Item::all_of(&found).into_iter().map(Effect::Taken));
                found.len()
            }
            other => panic!("a take is answered with {other:?}"),
        }
    }

    pub(super) fn record_read(&self, began: Instant, kind: Kind, count: usize, items: Vec<Item>) {
        self.history().reads.push(Read { span: began..Instant::now(), kind, count, items });
    }
}
