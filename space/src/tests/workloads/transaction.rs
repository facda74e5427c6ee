//! One transaction: a take, and then a write or a prepare. Late copies arrive between its steps.

use tokio::time::Instant;

use super::operations::{write_op, written_items};
use crate::{
    ErrorKind,
    template::WireTemplate,
    tests::{
        caller::Caller,
        history::{Effect, Item, Kind},
    },
    wire::{Cardinality, Op, SpaceAnswer, TupleOp},
};

pub struct Plan {
    pub take: (WireTemplate, Cardinality),
    /// The kind, the group and the number of the tuples. With `None` the transaction is prepared.
    pub write: Option<(Kind, i64, usize)>,
    pub commits: bool,
}

/// Returns whether it was committed.
pub async fn run(caller: &mut Caller, plan: Plan) -> bool {
    let (number, mut effects) = (caller.next_number(), Vec::new());
    let is_open = make_changes(caller, number, &plan, &mut effects).await.is_some();
    if is_open && plan.commits {
        let began = Instant::now();
        match step(caller, number, Op::Commit(number)).await {
            Some(SpaceAnswer::Done) => {
                caller.record(began, effects);
                caller.count("transactions committed");
                return true;
            }
            Some(SpaceAnswer::Refused(ErrorKind::Storage, _)) => {
                caller.count("commits refused on full disks");
            }
            None => {}
            Some(other) => panic!("a commit is answered with {other:?}"),
        }
    } else if is_open {
        caller.count("transactions aborted by their client");
    }
    let written = effects.iter().filter(|it| matches!(it, Effect::Written(_)));
    caller.history().aborted_writes.extend(written.map(|it| it.item()));
    let ended = caller.call(Op::EndLease(number)).await;
    assert!(matches!(ended, SpaceAnswer::Done), "an abort is answered with {ended:?}");
    false
}

/// `None` if the store has aborted the transaction.
async fn make_changes(
    caller: &mut Caller,
    number: u64,
    plan: &Plan,
    effects: &mut Vec<Effect>,
) -> Option<()> {
    let begun = caller.call(Op::Begin(number)).await;
    assert!(matches!(begun, SpaceAnswer::Done), "a begin is answered with {begun:?}");
    let take = TupleOp::Take(plan.take.0.clone(), plan.take.1);
    match step(caller, number, Op::Tuples(Some(number), take)).await? {
        SpaceAnswer::Found(it) => effects.extend(Item::all_of(&it).into_iter().map(Effect::Taken)),
        other => panic!("a take is answered with {other:?}"),
    }
    caller.pause(10).await;
    let op = plan.write.map_or(Op::Prepare(number), |(kind, group, count)| {
        Op::Tuples(Some(number), write_op(kind, group, count))
    });
    match (step(caller, number, op).await?, plan.write) {
        (SpaceAnswer::Ids(ids), Some((kind, group, count))) => {
            effects.extend(written_items(kind, group, count, ids).into_iter().map(Effect::Written));
        }
        (SpaceAnswer::Done, None) => caller.count("transactions prepared"),
        (other, _) => panic!("a write or a prepare is answered with {other:?}"),
    }
    Some(())
}

async fn step(caller: &mut Caller, number: u64, op: Op) -> Option<SpaceAnswer> {
    caller.deliver_late_transaction_calls(number).await;
    match caller.call(op).await {
        SpaceAnswer::Refused(ErrorKind::Aborted, _) => {
            caller.count("transactions aborted by the store");
            None
        }
        answer => Some(answer),
    }
}
