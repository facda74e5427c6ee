//! A client of the simulated store, which repeats its calls as the library's client does.
//!
//! It also plays a network that holds messages back: the first copy of some calls is kept, a repeat is
//! answered in its place, and the copy is delivered during a later call.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fastrand::Rng;
use rootcast_base::NodeId;
use rootcast_store::simulation::{HEARTBEAT, SimulatedClient, TICK};
use rootcast_store_client::{Call, CallError, wire::CallId};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::history::{Change, Effect, History};
use crate::{
    ErrorKind, lock,
    wire::{self, Op, SPACE_SERVICE, SpaceAnswer, SpaceRequest},
};

pub const SPACE: &str = "simulated";
const LATE_COPY_TIMEOUT: Duration = Duration::from_secs(2);

/// It has one call under way at a time.
pub struct Caller {
    pub client: SimulatedClient,
    pub random: Rng,
    history: Arc<Mutex<History>>,
    stopping: CancellationToken,
    last_number: u64,
    late_copies: Vec<SpaceRequest>,
}

impl Caller {
    pub fn new(
        client: SimulatedClient,
        seed: u64,
        history: &Arc<Mutex<History>>,
        stopping: &CancellationToken,
    ) -> Self {
        Self {
            random: Rng::with_seed(seed << 16 | client.address as u64),
            client,
            history: history.clone(),
            stopping: stopping.clone(),
            last_number: 0,
            late_copies: Vec::new(),
        }
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }

    pub fn count(&self, event: &str) {
        *self.history().counts.entry(event.into()).or_default() += 1;
    }

    /// Records the effects of a call that has just been answered.
    pub fn record(&self, began: Instant, effects: impl IntoIterator<Item = Effect>) {
        let effects = Vec::from_iter(effects);
        if !effects.is_empty() {
            self.history().changes.push(Change { span: began..Instant::now(), effects });
        }
    }

    /// For a call or a lease.
    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// No other write of any caller has it.
    pub fn next_group(&mut self) -> i64 {
        self.client.address as i64 * 100_000 + self.next_number() as i64
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Sleeps for up to so many ticks, and returns whether the work is to go on.
    pub async fn pause(&mut self, max_ticks: u32) -> bool {
        let pause = sleep(TICK * self.random.u32(..=max_ticks));
        self.stopping.run_until_cancelled(pause).await.is_some()
    }

    /// Repeats a call until it has a final answer.
    pub async fn call(&mut self, op: Op) -> SpaceAnswer {
        if !self.late_copies.is_empty() && self.random.u8(..6) == 0 {
            let copy = self.late_copies.swap_remove(self.random.usize(..self.late_copies.len()));
            let client = self.client.clone();
            self.count("late copies sent beside a later call");
            tokio::spawn(async move { attempt(&client, &copy, LATE_COPY_TIMEOUT).await });
        }
        let mut request = self.new_request(op);
        loop {
            let patience = HEARTBEAT * self.random.u32(2..30);
            match attempt(&self.client, &request, patience).await {
                None => self.count("calls repeated after a timeout"),
                Some(SpaceAnswer::Working) => self.count("calls told that a job is at work"),
                Some(SpaceAnswer::Retry(ErrorKind::Locked, _)) => {
                    self.count("calls retried as their match was held");
                    sleep(TICK * 4).await;
                    request = self.new_request(request.op);
                    continue;
                }
                Some(SpaceAnswer::Retry(..)) => sleep(TICK).await,
                Some(answer) => return answer,
            }
            request.is_repeat = true;
        }
    }

    /// Sends a call and does not look at its answer. Returns the call's number.
    pub async fn cancelled_call(&mut self, op: Op) -> u64 {
        let (request, patience) = (self.new_request(op), TICK * self.random.u32(1..12));
        timeout(patience, attempt(&self.client, &request, patience)).await.ok();
        request.call_id.number
    }

    /// Delivers the copies that begin or end a transaction, and waits for their answers. That of the
    /// open transaction's own beginning is kept, to be delivered again.
    pub async fn deliver_late_transaction_calls(&mut self, open: u64) {
        let is_due = |copy: &mut SpaceRequest| {
            matches!(copy.op, Op::Begin(_) | Op::Commit(_) | Op::EndLease(_))
        };
        for copy in Vec::from_iter(self.late_copies.extract_if(.., is_due)) {
            let was_answered = attempt(&self.client, &copy, LATE_COPY_TIMEOUT).await.is_some();
            match copy.op {
                Op::Begin(number) if number == open => self.late_copies.push(copy),
                Op::Commit(_) if was_answered => self.count("late commits in a later transaction"),
                Op::EndLease(_) if was_answered => self.count("late aborts in a later transaction"),
                _ => {}
            }
        }
    }

    fn new_request(&mut self, op: Op) -> SpaceRequest {
        let (caller, number) = (self.client.address as u128, self.next_number());
        let request = |is_repeat| SpaceRequest {
            call_id: CallId { caller, number },
            is_repeat,
            client: caller.to_be_bytes(),
            node: NodeId::new(Default::default()),
            login: None,
            space: SPACE.into(),
            version: None,
            op: op.clone(),
        };
        let is_held_back = match op {
            Op::Begin(_) | Op::Commit(_) | Op::EndLease(_) => self.random.bool(),
            _ => op.changes() && self.random.u8(..8) == 0,
        };
        self.late_copies.extend(is_held_back.then(|| request(false)));
        request(is_held_back)
    }
}

/// `None` if the call makes no progress for so long.
async fn attempt(
    client: &SimulatedClient,
    request: &SpaceRequest,
    patience: Duration,
) -> Option<SpaceAnswer> {
    let call = Call { service: SPACE_SERVICE, id: None, body: vec![wire::encode(request).into()] };
    match client.store().await.call_within(&call, patience).await {
        Ok(answer) => Some(wire::decode_reply(&answer.body).expect("the answer is readable").0),
        Err(CallError::Timeout) => None,
        Err(error) => panic!("a call has failed: {error}"),
    }
}
