//! Changes that are too large for one round: writing a batch, taking one, and replacing one by another in
//! a transaction.

use std::collections::VecDeque;

use super::{
    operations::of_group,
    transaction::{self, Plan},
};
use crate::{
    tests::{
        caller::Caller,
        history::{BATCH_SIZE, Kind},
    },
    wire::Cardinality,
};

/// A search through so many batches needs a scan.
const KEPT_BATCHES: usize = 4;

pub async fn write_and_take(mut caller: Caller) {
    let mut groups = VecDeque::new();
    while caller.pause(if groups.len() == KEPT_BATCHES { 200 } else { 20 }).await {
        if groups.len() < KEPT_BATCHES || groups.len() == KEPT_BATCHES && caller.random.bool() {
            if let Some(group) = caller.write(Kind::Batch, BATCH_SIZE).await {
                groups.push_back(group);
                caller.count("batches written");
            }
        } else if groups.len() > KEPT_BATCHES {
            let oldest = of_group(Kind::Batch, groups[0]);
            // An aborted transaction may hold the batch until its lease ends.
            if caller.take(oldest, Cardinality::All).await > 0 {
                groups.pop_front();
                caller.count("batches taken");
            }
        } else {
            let (take, new) =
                ((of_group(Kind::Batch, groups[0]), Cardinality::All), caller.next_group());
            let plan = Plan { take, write: Some((Kind::Batch, new, BATCH_SIZE)), commits: true };
            if transaction::run(&mut caller, plan).await {
                groups.pop_front();
                groups.push_back(new);
                caller.count("batches replaced in a transaction");
            }
        }
    }
}
