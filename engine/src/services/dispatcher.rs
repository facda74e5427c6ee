//! The caller's side of tasks. Each try of a [call](super::call) is an *attempt*.
//!
//! A subscription has a limited number of attempts from one caller at a time, and a group's members
//! take turns. An attempt is lost when a service message for it is lost, or when the subscription's
//! interest has gone and its node does not confirm that it is still working.
//!
//! A job whose group lingers, or may turn out to, is [parked](super::parked) until a worker comes.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use rootcast_base::{NodeId, Rare, Time, invariant, invariant_eq};

use super::{
    call::{CallBody, CallOrigin, CallResult, CallTarget, EndedCall, Fallback, PendingCall},
    call_queue::CallQueue,
    context::ServiceContext,
    message::{AttemptId, RequestId, ServiceMessage, TaskStatus},
    parked::{ParkedCall, ParkedCalls},
};
use crate::{context::Context, interest::SubscriptionAddress};

/// A message on which a group has failed so many times is given up.
const MAX_FAILURES: usize = 8;
/// With more groups than this, all round-robin positions are forgotten.
const MAX_TURNS: usize = 1024;
/// A call tries so many occupied members in a row, and then waits at the next.
const MAX_RETURNS: u32 = 8;

#[derive(Debug)]
struct Attempt {
    call: PendingCall,
    address: SubscriptionAddress,
    last_heard: Time,
    pinged: Option<Time>,
    is_recalled: bool,
}

impl Attempt {
    /// Asks for the task back, which succeeds if it has not been taken.
    fn recall(&mut self, id: AttemptId, cx: &mut ServiceContext<'_>) {
        self.is_recalled = true;
        cx.send(self.address.node, ServiceMessage::Recall(id, self.address.subscription));
    }
}

/// Why an attempt has failed.
#[derive(Clone, Copy)]
enum Failure {
    /// The worker has reported an error, and may have the task again.
    Error,
    Dropped,
    Lost,
}

fn has_expired(parked: &ParkedCall, cx: &Context) -> bool {
    cx.has_run_out(parked.since + cx.settings.retention_age)
}

/// The longest that the entries of a worker that has gone stay listed.
fn departure_time(cx: &Context) -> Duration {
    cx.settings.kill_time() + cx.settings.grace
}

#[derive(Debug, Default)]
pub(super) struct Dispatcher {
    queues: BTreeMap<CallTarget, CallQueue>,
    parked: ParkedCalls,
    /// The targets whose first call may be ready to send.
    awake: BTreeSet<CallTarget>,
    attempts: BTreeMap<AttemptId, Attempt>,
    last_attempt: AttemptId,
    turns: BTreeMap<CallTarget, usize>,
    /// The requests that were cancelled since the last sweep. The sweep ends all their calls in one
    /// pass.
    cancelled: BTreeSet<RequestId>,
    results: VecDeque<EndedCall>,
}

impl Dispatcher {
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty() && self.parked.is_empty()
    }

    pub fn parked(&self) -> &ParkedCalls {
        &self.parked
    }

    pub fn add(&mut self, origin: CallOrigin, body: &Arc<CallBody>, target: CallTarget, now: Time) {
        let call = PendingCall::new(origin, body.clone(), target.clone());
        self.awake.insert(target.clone());
        self.queues.entry(target).or_insert_with(|| CallQueue::new(now)).waiting.push_back(call);
    }

    pub fn wake(&mut self) {
        self.awake.extend(self.queues.keys().cloned());
    }

    pub fn poll_result(&mut self) -> Option<EndedCall> {
        self.results.pop_front()
    }

    /// Checks the queues, and returns how many calls each origin has waiting or in flight.
    pub fn check_invariants(&self) -> Result<BTreeMap<CallOrigin, usize>, String> {
        invariant!(self.results.is_empty() && !self.queues.values().any(CallQueue::is_empty));
        let load: usize = self.queues.values().map(CallQueue::total_load).sum();
        invariant_eq!(load, self.attempts.len());
        let (waiting, mut calls) =
            (self.queues.values().flat_map(|it| &it.waiting), BTreeMap::new());
        invariant!(self.parked.iter().all(|it| it.call.target.works()));
        let waiting = waiting.chain(self.parked.iter().map(|it| &it.call));
        for call in waiting.chain(self.attempts.values().map(|attempt| &attempt.call)) {
            *calls.entry(call.origin).or_default() += 1;
        }
        Ok(calls)
    }

    /// No more is sent for this request, and what no responder has taken is withdrawn.
    pub fn cancel(&mut self, id: RequestId, cx: &mut ServiceContext<'_>) {
        self.cancelled.insert(id);
        let own = self.attempts.iter_mut().filter(|it| it.1.call.origin == CallOrigin::Request(id));
        own.for_each(|(id, attempt)| attempt.recall(*id, cx));
    }

    /// Whether an attempt is in flight, and its caller still wants the result.
    pub fn is_awaited(&self, id: AttemptId) -> bool {
        self.attempts.get(&id).is_some_and(|attempt| {
            !matches!(attempt.call.origin, CallOrigin::Request(id) if self.cancelled.contains(&id))
        })
    }

    /// Ends the selected calls, even those with an attempt in flight.
    pub fn abandon(&mut self, is_selected: impl Fn(&PendingCall) -> bool) {
        let attempts =
            self.attempts.iter().filter(|(_, attempt)| is_selected(&attempt.call)).map(|it| *it.0);
        for id in Vec::from_iter(attempts) {
            let call = self.end_attempt(id).map(|(attempt, _)| attempt.call);
            self.results.extend(call.map(|call| call.end(CallResult::Abandoned)));
        }
        let parked = self.parked.take(|it| is_selected(&it.call)).into_iter();
        self.results.extend(parked.map(|it| it.call.end(CallResult::Abandoned)));
        self.queues.retain(|_, queue| {
            if queue.waiting.iter().any(&is_selected) {
                let ended: VecDeque<_>;
                (ended, queue.waiting) = queue.waiting.drain(..).partition(&is_selected);
                self.results.extend(ended.into_iter().map(|call| call.end(CallResult::Abandoned)));
            }
            !queue.is_empty()
        });
    }

    /// Gives up on the oldest message of a group of workers that is absent or else has stalled, if
    /// there is one.
    pub fn shed(&mut self, cx: &Context) -> bool {
        if let Some(call) = self.parked.pop_oldest() {
            self.results.push_back(call.end(CallResult::Abandoned));
            return true;
        }
        let stalled = self.queues.iter_mut().filter(|(target, queue)| {
            target.works() && cx.has_run_out(queue.progressed_at + cx.settings.stall_timeout)
        });
        let Some((target, queue)) = stalled.max_by_key(|(_, queue)| queue.waiting.len()) else {
            return false;
        };
        let target = target.clone();
        self.awake.insert(target.clone());
        let call = queue.waiting.pop_front().or_else(|| {
            let (id, _) =
                self.attempts.iter().find(|(_, attempt)| attempt.call.target == target)?;
            Some(self.end_attempt(*id)?.0.call)
        });
        call.map(|call| self.results.push_back(call.end(CallResult::Abandoned))).is_some()
    }

    fn end_attempt(&mut self, id: AttemptId) -> Option<(Attempt, &mut CallQueue)> {
        let attempt = self.attempts.remove(&id)?;
        let queue = self.queues.get_mut(&attempt.call.target)?;
        queue.end_attempt(attempt.address);
        self.awake.insert(attempt.call.target.clone());
        Some((attempt, queue))
    }

    pub fn lose(&mut self, id: AttemptId, cx: &mut ServiceContext<'_>) {
        self.fail(id, Failure::Lost, cx);
    }

    fn fail(&mut self, id: AttemptId, failure: Failure, cx: &mut ServiceContext<'_>) {
        let Some((Attempt { mut call, address, .. }, queue)) = self.end_attempt(id) else { return };
        cx.rare.note(Rare::TaskLost);
        match failure {
            Failure::Error => call.retriable.push(address),
            // A worker that stops may drop its task just before it unsubscribes.
            Failure::Dropped => call.exclude_until_gone(address, cx.now + cx.settings.heartbeat),
            Failure::Lost => call.exclude_until_gone(address, cx.now + departure_time(cx)),
        }
        call.failed.push(address.node);
        match call.target.is_group() && call.failed.len() < MAX_FAILURES {
            true => queue.put_back(call),
            false => self.results.push_back(call.end(CallResult::Lost { by: address.node })),
        }
    }

    pub fn handle(
        &mut self,
        by: NodeId,
        id: AttemptId,
        status: TaskStatus,
        (envelope, payload): (Bytes, Bytes),
        cx: &mut ServiceContext<'_>,
    ) {
        let Some(attempt) = self.attempts.get_mut(&id).filter(|attempt| attempt.address.node == by)
        else {
            return;
        };
        (attempt.last_heard, attempt.pinged) = (cx.now, None);
        let origin = attempt.call.origin;
        let result = match status {
            TaskStatus::Working => return,
            TaskStatus::Done => CallResult::Done { by, envelope, payload },
            TaskStatus::Failed(causes) if matches!(origin, CallOrigin::Request(_)) => {
                CallResult::Failed { by, causes }
            }
            TaskStatus::Failed(_) => return self.fail(id, Failure::Error, cx),
            TaskStatus::Dropped => return self.fail(id, Failure::Dropped, cx),
            TaskStatus::Unknown => return self.lose(id, cx),
            TaskStatus::Declined | TaskStatus::Ended | TaskStatus::Busy => {
                let Some((Attempt { mut call, address, .. }, queue)) = self.end_attempt(id) else {
                    return;
                };
                match status {
                    TaskStatus::Busy => {
                        call.returns = call.returns.saturating_add(1);
                        queue.narrow(address);
                    }
                    TaskStatus::Ended => {
                        call.exclude_until_gone(address, cx.now + departure_time(cx));
                    }
                    _ => call.excluded.push(address),
                }
                return queue.put_back(call);
            }
        };
        if let Some((attempt, queue)) = self.end_attempt(id) {
            queue.progressed_at = cx.now;
            self.results.push_back(attempt.call.end(result));
        }
    }

    /// Pings the attempts that have long been in flight, and gives up on what is overdue.
    pub fn sweep(&mut self, cx: &mut ServiceContext<'_>) {
        self.queues.values_mut().for_each(|queue| queue.widen(cx.settings.max_in_flight));
        if self.turns.len() > MAX_TURNS {
            self.turns.clear();
        }
        let is_expired =
            |queue: &CallQueue| cx.has_run_out(queue.progressed_at + cx.settings.retention_age);
        let expired =
            self.queues.iter().filter(|(_, queue)| is_expired(queue)).map(|it| it.0.clone());
        let (expired, cancelled) =
            (BTreeSet::from_iter(expired), std::mem::take(&mut self.cancelled));
        self.abandon(|call| match call.origin {
            CallOrigin::Job(_) => expired.contains(&call.target),
            CallOrigin::Request(id) => cancelled.contains(&id),
        });
        let is_due = |it: &ParkedCall| !it.is_lingering || has_expired(it, cx);
        self.parked.take(is_due).into_iter().for_each(|parked| self.recheck(parked, cx));
        self.rebalance(cx);
        let (kill_time, mut lost) = (cx.settings.kill_time(), Vec::new());
        for (id, attempt) in &mut self.attempts {
            let is_known = cx.interest.remote.knows(attempt.address);
            match attempt.pinged {
                None if !is_known || attempt.last_heard + kill_time <= cx.now => {
                    attempt.pinged = Some(cx.now);
                    cx.send(attempt.address.node, ServiceMessage::Ping(*id));
                }
                Some(at) => {
                    let timeout = if is_known { kill_time * 2 } else { cx.settings.doom_time() };
                    lost.extend(cx.has_run_out(at + timeout).then_some(*id));
                }
                None => {}
            }
        }
        lost.into_iter().for_each(|id| self.lose(id, cx));
    }

    /// Recalls the newer half of each subscription's attempts, if another member of its group is
    /// idle. A lone attempt may wait behind other callers' tasks, so it is recalled too. That costs
    /// it its place if all members are occupied, so the interval doubles each time.
    fn rebalance(&mut self, cx: &mut ServiceContext<'_>) {
        let mut shares =
            BTreeMap::<CallTarget, Option<BTreeMap<SubscriptionAddress, usize>>>::new();
        for (id, attempt) in self.attempts.iter_mut().rev() {
            let queue = self.queues.get(&attempt.call.target);
            let Some(queue) = queue.filter(|_| attempt.call.target.is_group()) else { continue };
            let load = queue.load(attempt.address);
            let doublings = if load == 1 { attempt.call.lone_recalls } else { 0 };
            let interval = cx.settings.heartbeat.saturating_mul(2_u32.saturating_pow(doublings));
            if attempt.is_recalled || cx.now < attempt.last_heard + interval {
                continue;
            }
            let shares = shares.entry(attempt.call.target.clone()).or_insert_with(|| {
                let addresses = attempt.call.candidates(cx).addresses;
                addresses.into_iter().any(|it| queue.may_be_idle(it)).then(BTreeMap::new)
            });
            let Some(shares) = shares else { continue };
            let share = shares.entry(attempt.address).or_insert((load / 2).max(1));
            if *share > 0 {
                *share -= 1;
                attempt.call.lone_recalls += u32::from(load == 1);
                attempt.call.returns = 0;
                attempt.recall(*id, cx);
            }
        }
    }

    /// Sends the calls for which a subscription has room.
    pub fn advance(&mut self, cx: &mut ServiceContext<'_>) {
        for parked in self.parked.take_outdated(cx.interest.remote.workers_version()) {
            self.recheck(parked, cx);
        }
        while let Some(target) = self.awake.pop_first() {
            let Some(mut queue) = self.queues.remove(&target) else { continue };
            while let Some(call) = queue.waiting.pop_front() {
                if let Some(call) = self.dispatch(call, &mut queue, cx) {
                    queue.waiting.push_front(call);
                    break;
                }
            }
            self.queues.extend((!queue.is_empty()).then_some((target, queue)));
        }
    }

    /// Queues a parked call if it has a worker, and otherwise parks it again or ends it.
    fn recheck(&mut self, parked: ParkedCall, cx: &mut ServiceContext<'_>) {
        let has_expired = has_expired(&parked, cx);
        let ParkedCall { mut call, since, .. } = parked;
        let candidates = call.candidates(cx);
        if !candidates.addresses.is_empty() {
            call.retarget(&candidates.addresses);
            self.awake.insert(call.target.clone());
            let queue = self.queues.entry(call.target.clone());
            return queue.or_insert_with(|| CallQueue::new(cx.now)).put_back(call);
        }
        match call.fallback(&candidates, cx) {
            Fallback::End(result) => self.results.push_back(call.end(result)),
            _ if has_expired => self.results.push_back(call.end(CallResult::Abandoned)),
            fallback => self.park(call, since, &fallback, cx),
        }
    }

    fn park(&mut self, mut call: PendingCall, since: Time, fallback: &Fallback, cx: &mut Context) {
        let is_lingering = matches!(fallback, Fallback::AwaitWorker);
        cx.rare.note_if(is_lingering, Rare::JobAwaitedWorker);
        call.has_waited = true;
        self.parked.insert(ParkedCall { call, since, is_lingering });
    }

    /// Returns the call if it must stay in its queue.
    fn dispatch(
        &mut self,
        call: PendingCall,
        queue: &mut CallQueue,
        cx: &mut ServiceContext<'_>,
    ) -> Option<PendingCall> {
        if matches!(call.origin, CallOrigin::Request(id) if self.cancelled.contains(&id)) {
            return None;
        }
        let candidates = call.candidates(cx);
        let addresses = &candidates.addresses;
        if addresses.is_empty() {
            match call.fallback(&candidates, cx) {
                Fallback::AwaitList => return Some(call),
                Fallback::End(result) => self.results.push_back(call.end(result)),
                fallback => self.park(call, cx.now, &fallback, cx),
            }
            return None;
        }
        // Publishers that each send only one message must not all begin with the same worker.
        let turn = match call.target.is_group() {
            true => {
                self.turns.entry(call.target.clone()).or_insert(cx.incarnation.0 as u32 as usize)
            }
            false => &mut 0,
        };
        let mut in_turn =
            (*turn..).take(addresses.len()).map(|turn| (turn, addresses[turn % addresses.len()]));
        let Some((taken, address)) =
            in_turn.find(|it| queue.has_room(it.1, cx.settings.max_in_flight))
        else {
            return Some(call);
        };
        *turn = taken + 1;

        self.last_attempt.0 += 1;
        cx.rare.note_if(!call.failed.is_empty(), Rare::TaskRedelivered);
        let has_alternative = call.returns < MAX_RETURNS
            && addresses.iter().any(|other| *other != address && queue.may_be_idle(*other));
        cx.outbox.push(call.assignment_message(self.last_attempt, address, has_alternative));
        queue.begin_attempt(address);
        let attempt =
            Attempt { call, address, last_heard: cx.now, pinged: None, is_recalled: false };
        self.attempts.insert(self.last_attempt, attempt);
        None
    }
}
