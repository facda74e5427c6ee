//! Small writes, and the ways to take them: at once, by waiting, in a transaction, and cancelled.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    operations::{of_kind, of_kind_unindexed},
    transaction::{self, Plan},
};
use crate::{
    template::WireTemplate,
    tests::{caller::Caller, history::Kind},
    wire::{Cardinality, Op, SpaceAnswer, TupleOp},
};

const WAIT: Duration = Duration::from_secs(3);

pub async fn produce(mut caller: Caller) {
    while caller.pause(20).await {
        let kind = if caller.random.u8(..4) == 0 { Kind::Message } else { Kind::Task };
        let count = caller.random.usize(1..=3);
        caller.write(kind, count).await;
    }
}

pub async fn take_tasks(mut caller: Caller) {
    while caller.pause(30).await {
        let template = task_template(&mut caller);
        let how_many = match caller.random.u8(..4) {
            0 => Cardinality::One,
            1 => Cardinality::UpTo(4),
            _ => {
                take_waiting(&mut caller, Kind::Task, template).await;
                continue;
            }
        };
        if caller.take(template, how_many).await > 0 {
            caller.count("takes");
        }
    }
}

pub async fn take_tasks_in_transactions(mut caller: Caller) {
    while caller.pause(10).await {
        let take = (task_template(&mut caller), Cardinality::One);
        let write = Some((Kind::Result, caller.next_group(), 2));
        let (write, commits) = (write.filter(|_| caller.random.u8(..5) > 0), caller.random.u8(..4));
        transaction::run(&mut caller, Plan { take, write, commits: commits > 0 }).await;
    }
}

pub async fn wait_for_messages(mut caller: Caller) {
    while caller.pause(4).await {
        take_waiting(&mut caller, Kind::Message, of_kind(Kind::Message)).await;
    }
}

/// After a cancelled take is undone, its tuples are there, whether or not it had run.
pub async fn cancel_takes(mut caller: Caller) {
    while caller.pause(80).await {
        caller.write(Kind::Undone, 2).await;
        let take = TupleOp::Take(of_kind(Kind::Undone), Cardinality::All);
        let number = caller.cancelled_call(Op::Tuples(None, take)).await;
        let undone = caller.call(Op::UndoTake(number)).await;
        assert!(matches!(undone, SpaceAnswer::Done), "an undo is answered with {undone:?}");
        caller.count("takes cancelled and undone");
        let began = Instant::now();
        let count = caller.take(of_kind(Kind::Undone), Cardinality::All).await;
        caller.record_read(began, Kind::Undone, count, Vec::new());
    }
}

fn task_template(caller: &mut Caller) -> WireTemplate {
    let template = if caller.random.u8(..8) == 0 { of_kind_unindexed } else { of_kind };
    WireTemplate { wants_oldest: caller.random.bool(), ..template(Kind::Task) }
}

async fn take_waiting(caller: &mut Caller, kind: Kind, template: WireTemplate) {
    let (number, deadline, mut has_waited) = (caller.next_number(), Instant::now() + WAIT, false);
    while Instant::now() < deadline {
        let began = Instant::now();
        if caller.take(template.clone(), Cardinality::Waiting(number)).await > 0 {
            return caller.count(if has_waited { "takes after a wait" } else { "takes" });
        } else if kind == Kind::Message {
            caller.record_read(began, kind, 0, Vec::new());
        }
        caller.call(Op::AwaitWakeup(number)).await;
        has_waited = true;
    }
    caller.call(Op::EndLease(number)).await;
}
