//! The caller's side of tasks. Each try of a [call](super::call) is an *attempt*.
//!
//! A subscription has a limited number of attempts from one caller at a time, and a group's members
//! take turns. An attempt is lost when a service message for it is lost, or when the subscription's
//! interest has gone and its node does not confirm that it is still working.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use rootcast_base::{NodeId, Rare, Time, invariant, invariant_eq};

use super::{
    call::{CallBody, CallOrigin, CallResult, CallTarget, EndedCall, PendingCall},
    call_queue::CallQueue,
    context::ServiceContext,
    message::{AttemptId, RequestId, ServiceMessage, TaskStatus},
};
use crate::{context::Context, interest::SubscriptionAddress};

/// A message on which a group has failed so many times is given up.
const MAX_FAILURES: usize = 8;
/// With more groups than this, all round-robin positions are forgotten.
const MAX_TURNS: usize = 1024;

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

#[derive(Debug, Default)]
pub(super) struct Dispatcher {
    queues: BTreeMap<CallTarget, CallQueue>,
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
        self.queues.is_empty()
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

    /// Ends the selected calls, even those with an attempt in flight.
    pub fn abandon(&mut self, is_selected: impl Fn(&PendingCall) -> bool) {
        let attempts =
            self.attempts.iter().filter(|(_, attempt)| is_selected(&attempt.call)).map(|it| *it.0);
        for id in Vec::from_iter(attempts) {
            let call = self.end_attempt(id).map(|(attempt, _)| attempt.call);
            self.results.extend(call.map(|call| call.end(CallResult::Abandoned)));
        }
        self.queues.retain(|_, queue| {
            if queue.waiting.iter().any(&is_selected) {
                let ended: VecDeque<_>;
                (ended, queue.waiting) = queue.waiting.drain(..).partition(&is_selected);
                self.results.extend(ended.into_iter().map(|call| call.end(CallResult::Abandoned)));
            }
            !queue.is_empty()
        });
    }

    /// Gives up on the oldest message of a group of workers that has stalled, if there is one.
    pub fn shed(&mut self, cx: &Context) -> bool {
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
        self.fail(id, false, cx);
    }

    fn fail(&mut self, id: AttemptId, is_retriable: bool, cx: &mut ServiceContext<'_>) {
        let Some((Attempt { mut call, address, .. }, queue)) = self.end_attempt(id) else { return };
        cx.rare.note(Rare::TaskLost);
        match is_retriable {
            true => call.retriable.push(address),
            false => call.excluded.push(address),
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
            TaskStatus::Failed(_) => return self.fail(id, true, cx),
            TaskStatus::Dropped => return self.lose(id, cx),
            TaskStatus::Declined | TaskStatus::Busy => {
                let Some((Attempt { mut call, address, .. }, queue)) = self.end_attempt(id) else {
                    return;
                };
                match status {
                    TaskStatus::Busy => queue.narrow(address),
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
    /// idle.
    fn rebalance(&mut self, cx: &mut ServiceContext<'_>) {
        let mut shares =
            BTreeMap::<CallTarget, Option<BTreeMap<SubscriptionAddress, usize>>>::new();
        for (id, attempt) in self.attempts.iter_mut().rev() {
            let is_due =
                !attempt.is_recalled && attempt.last_heard + cx.settings.heartbeat <= cx.now;
            let queue = self.queues.get(&attempt.call.target);
            let Some(queue) = queue.filter(|_| is_due && attempt.call.target.is_group()) else {
                continue;
            };
            let shares = shares.entry(attempt.call.target.clone()).or_insert_with(|| {
                let is_idle = |address: &SubscriptionAddress| {
                    queue.load(*address) == 0 && queue.has_room(*address, 1)
                };
                attempt.call.addresses(cx).0.iter().any(is_idle).then(BTreeMap::new)
            });
            let Some(shares) = shares else { continue };
            let share = shares.entry(attempt.address).or_insert(queue.load(attempt.address) / 2);
            if *share > 0 {
                *share -= 1;
                attempt.recall(*id, cx);
            }
        }
    }

    /// Sends the calls for which a subscription has room.
    pub fn advance(&mut self, cx: &mut ServiceContext<'_>) {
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

    /// Returns the call if it must wait.
    fn dispatch(
        &mut self,
        call: PendingCall,
        queue: &mut CallQueue,
        cx: &mut ServiceContext<'_>,
    ) -> Option<PendingCall> {
        if matches!(call.origin, CallOrigin::Request(id) if self.cancelled.contains(&id)) {
            return None;
        }
        let (addresses, is_confirmed) = call.addresses(cx);
        if addresses.is_empty() && is_confirmed {
            let result =
                call.failed.last().map_or(CallResult::Declined, |by| CallResult::Lost { by: *by });
            self.results.push_back(call.end(result));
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
        cx.outbox.push(call.assignment_message(self.last_attempt, address));
        queue.begin_attempt(address);
        let attempt =
            Attempt { call, address, last_heard: cx.now, pinged: None, is_recalled: false };
        self.attempts.insert(self.last_attempt, attempt);
        None
    }
}
