//! Competing for one lock. Its tuple's id is the fencing number, and its index counts the renewals.

use tokio::time::{Instant, sleep};

use super::operations::of_kind;
use crate::{
    ErrorKind,
    template::WireTemplate,
    tests::{
        caller::Caller,
        history::{Effect, Item, Kind, LOCK_LEASE},
    },
    wire::{Cardinality, SpaceAnswer, TupleOp, WireTuple},
};

pub async fn compete(mut caller: Caller) {
    while caller.pause(16).await {
        let (group, began) = (caller.next_group(), Instant::now());
        let write = TupleOp::WriteUnless(lock_tuple(group, 0), of_kind(Kind::Lock));
        match caller.operate(write).await {
            SpaceAnswer::Ids(ids) if ids.is_empty() => caller.count("locks found held"),
            SpaceAnswer::Ids(ids) => {
                let lock = Item { id: ids[0], kind: Kind::Lock, group, index: 0 };
                caller.record(began, [Effect::Written(lock)]);
                caller.count("locks acquired");
                hold(&mut caller, lock).await;
            }
            SpaceAnswer::Refused(ErrorKind::Storage, _) => {}
            other => panic!("a conditional write is answered with {other:?}"),
        }
    }
}

/// Removes a lock that was left to expire, so that the space changes no more.
pub async fn clear(caller: &mut Caller) {
    caller.take(of_kind(Kind::Lock), Cardinality::All).await;
}

fn lock_tuple(group: i64, renewals: i64) -> WireTuple {
    WireTuple::from(&Kind::Lock.tuple(group, renewals).with_ttl(LOCK_LEASE))
}

/// Renews it a few times, and then releases it or lets it expire.
async fn hold(caller: &mut Caller, mut lock: Item) {
    for index in 1..=caller.random.i64(0..5) {
        sleep(LOCK_LEASE / 5).await;
        let renewal = TupleOp::Update(lock.id, lock_tuple(lock.group, index), Default::default());
        lock.index = index;
        if !change(caller, renewal, Effect::Updated(lock)).await {
            return;
        }
        caller.count("locks renewed");
    }
    let release = TupleOp::Delete(WireTemplate::by_id(lock.id), Cardinality::One);
    if caller.random.u8(..3) > 0 && change(caller, release, Effect::Taken(lock)).await {
        caller.count("locks released");
    }
}

/// Returns whether the lock was still held.
async fn change(caller: &mut Caller, op: TupleOp, effect: Effect) -> bool {
    let began = Instant::now();
    match caller.operate(op).await {
        SpaceAnswer::Count(1) => {
            caller.record(began, [effect]);
            true
        }
        SpaceAnswer::Count(0) => {
            caller.history().lost_locks.push((effect.item().id, Instant::now()));
            caller.count("locks lost by their holder");
            false
        }
        other => panic!("a renewal or a release is answered with {other:?}"),
    }
}
