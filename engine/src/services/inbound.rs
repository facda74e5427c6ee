//! The receiving side of tasks. A task is queued here until its worker or responder takes it, and
//! is tracked until the response.
//!
//! Callers cannot see each other's tasks. So a caller that could have chosen another member of a
//! group says so, and gets the task back soon if this member is occupied.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId, Time, invariant, invariant_eq};
use rootcast_filter::Pattern;
use rootcast_reliability::{MessageId, SubscriptionId, flow::Backlog};

use super::{
    context::ServiceContext,
    message::{
        Assignment, AttemptId, MAX_CAUSE_BYTES, MAX_CAUSES, OutgoingServiceMessage, ServiceMessage,
        TaskStatus,
    },
    output::ServiceEvent,
};
use crate::{
    interest::{LocalInterest, MessageView},
    message::OutgoingMessage,
    topic::Topic,
};

/// The approximate size of a task in memory, besides its bytes.
const OVERHEAD: usize = 256;

/// Names a task until it is responded to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskToken {
    pub(super) node: NodeId,
    pub(super) incarnation: Incarnation,
    pub(super) attempt: AttemptId,
}

/// A request for a responder, or a message for a worker.
#[derive(Clone, Debug)]
pub struct Task {
    /// Identifies the task in the response.
    pub token: TaskToken,
    /// The message's id, which is the same if it is redelivered.
    pub id: MessageId,
    /// What it was sent on.
    pub topic: Topic,
    /// The first of the [selection's patterns](crate::Selection::patterns) that the topic matches.
    pub pattern: Option<Pattern>,
    /// An encoded [`Envelope`](crate::Envelope).
    pub envelope: Bytes,
    /// Its bytes.
    pub payload: Bytes,
    /// Whether another member of the group may have begun it.
    pub is_redelivered: bool,
}

/// The result of a task.
#[derive(Clone, Copy, Debug)]
pub enum TaskResponse<'a> {
    /// It is done. A worker's reply is empty.
    Reply(OutgoingMessage<'a>),
    /// It has failed with this error and these causes. A worker's task then goes to another worker,
    /// or to the same one again if all have failed at it.
    Failed(&'a [String]),
    /// It will not be finished, and goes to another of the group if there is one.
    Dropped,
    /// It does not match after all.
    Declined,
}

#[derive(Debug, Default)]
pub(super) struct InboundTasks {
    queues: BTreeMap<SubscriptionId, TaskQueue>,
    /// The tasks that are waiting or taken.
    open: BTreeSet<TaskToken>,
    /// The tasks that could go to another member, in the order of their arrival. Some may have been
    /// taken since.
    returnable: VecDeque<ReturnableTask>,
}

#[derive(Debug)]
struct ReturnableTask {
    token: TaskToken,
    subscription: SubscriptionId,
    /// How many tasks the subscription had taken when this one arrived.
    taken: u64,
    return_at: Time,
}

#[derive(Debug)]
struct TaskQueue {
    /// Each with the time at which it came.
    tasks: VecDeque<(Time, Task)>,
    bytes: usize,
    /// When a task was last taken, or the queue was last empty.
    progressed_at: Time,
    /// No task has been taken for the stall timeout, so the group's other members should do the
    /// work.
    is_stalled: bool,
    /// How many tasks have been taken.
    taken: u64,
}

fn cost(task: &Task) -> usize {
    OVERHEAD + task.envelope.len() + task.payload.len()
}

fn send_status(
    TaskToken { node, incarnation, attempt }: TaskToken,
    status: TaskStatus,
    cx: &mut ServiceContext<'_>,
) {
    cx.send(node, ServiceMessage::Status(incarnation, attempt, status));
}

impl InboundTasks {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// The tasks that wait for a subscription.
    pub fn backlog(&self, id: SubscriptionId) -> Backlog {
        let Some(TaskQueue { tasks, .. }) = self.queues.get(&id) else { return Backlog::default() };
        Backlog { messages: tasks.len() as u64, since: tasks.front().map(|(came, _)| *came) }
    }

    /// Whether a member of a group gives its tasks back, because it has stopped taking them.
    pub fn is_stalled(&self, id: SubscriptionId) -> bool {
        self.queues.get(&id).is_some_and(|queue| queue.is_stalled)
    }

    pub fn handle_assignment(
        &mut self,
        token: TaskToken,
        assignment: Assignment,
        (envelope, payload): (Bytes, Bytes),
        cx: &mut ServiceContext<'_>,
    ) {
        if self.open.contains(&token) {
            return;
        }
        // The task is for another incarnation, which may have received it too.
        if assignment.incarnation != cx.incarnation {
            return send_status(token, TaskStatus::Unknown, cx);
        }
        let id = assignment.subscription;
        let subscription = cx.interest.local.get(id).filter(|_| !cx.is_leaving);
        let subscription = subscription.filter(|it| it.role.works() || it.role.responds());
        let (Some(subscription), Ok(topic)) = (subscription, Topic::new(&assignment.topic)) else {
            return send_status(token, TaskStatus::Ended, cx);
        };
        // The caller may have chosen by interest that has changed since.
        let view = MessageView { publisher: token.node, envelope: &envelope, payload: &payload };
        let tree = cx.multicast.tree_interest(subscription.key);
        if !tree.is_some_and(|tree| tree.is_wanted_by(id, topic.as_str(), view)) {
            return send_status(token, TaskStatus::Declined, cx);
        }
        let new = TaskQueue {
            tasks: VecDeque::new(),
            bytes: 0,
            progressed_at: cx.now,
            is_stalled: false,
            taken: 0,
        };
        let queue = self.queues.entry(id).or_insert(new);
        if queue.is_stalled || queue.bytes >= cx.settings.queue_bytes {
            return send_status(token, TaskStatus::Busy, cx);
        }
        if queue.tasks.is_empty() {
            queue.progressed_at = cx.now;
            cx.events.push(ServiceEvent::Task(id));
        }
        let task = Task {
            token,
            id: MessageId {
                publisher: token.node,
                incarnation: token.incarnation,
                number: assignment.number,
            },
            pattern: subscription.selection.pattern_for(topic.as_str()).cloned(),
            topic,
            envelope,
            payload,
            is_redelivered: assignment.is_redelivered,
        };
        queue.bytes += cost(&task);
        queue.tasks.push_back((cx.now, task));
        self.open.insert(token);
        if assignment.has_alternative {
            let return_at = cx.now + cx.settings.min_resend_timeout;
            let returnable =
                ReturnableTask { token, subscription: id, taken: queue.taken, return_at };
            self.returnable.push_back(returnable);
        }
    }

    /// When a task may be due for [`return_untaken`](Self::return_untaken).
    pub fn deadline(&self) -> Option<Time> {
        self.returnable.front().map(|task| task.return_at)
    }

    /// Returns the tasks that could go to another member, if their subscription has taken nothing
    /// since they arrived.
    pub fn return_untaken(&mut self, cx: &mut ServiceContext<'_>) {
        while let Some(task) = self.returnable.pop_front_if(|task| task.return_at <= cx.now) {
            if self.queues.get(&task.subscription).is_some_and(|it| it.taken == task.taken) {
                self.handle_recall(task.token, task.subscription, cx);
            }
        }
    }

    /// Any response to the task was sent before this answer, so a task that is not open is lost.
    pub fn handle_ping(&self, token: TaskToken, cx: &mut ServiceContext<'_>) {
        send_status(
            token,
            if self.open.contains(&token) { TaskStatus::Working } else { TaskStatus::Unknown },
            cx,
        );
    }

    pub fn handle_recall(
        &mut self,
        token: TaskToken,
        id: SubscriptionId,
        cx: &mut ServiceContext<'_>,
    ) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let index = queue.tasks.iter().rposition(|(_, task)| task.token == token);
        if let Some((_, task)) = index.and_then(|index| queue.tasks.remove(index)) {
            queue.bytes -= cost(&task);
            self.open.remove(&token);
            send_status(token, TaskStatus::Busy, cx);
        }
    }

    pub fn take(&mut self, id: SubscriptionId, cx: &mut ServiceContext<'_>) -> Option<Task> {
        let queue = self.queues.get_mut(&id)?;
        (queue.progressed_at, queue.is_stalled) = (cx.now, false);
        let (_, task) = queue.tasks.pop_front()?;
        queue.bytes -= cost(&task);
        queue.taken += 1;
        cx.counters.delivered += 1;
        // The usual task is taken at once, and must not cost a timer.
        self.returnable.pop_front_if(|it| it.token == task.token);
        Some(task)
    }

    pub fn respond(
        &mut self,
        token: TaskToken,
        response: TaskResponse<'_>,
        cx: &mut ServiceContext<'_>,
    ) {
        if !self.open.remove(&token) {
            return;
        }
        let cut = |cause: &String| cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)].to_owned();
        let (status, reply) = match response {
            TaskResponse::Reply(reply) => (TaskStatus::Done, reply),
            TaskResponse::Failed(causes) => (
                TaskStatus::Failed(causes.iter().take(MAX_CAUSES).map(cut).collect()),
                OutgoingMessage::default(),
            ),
            TaskResponse::Dropped => (TaskStatus::Dropped, OutgoingMessage::default()),
            TaskResponse::Declined => (TaskStatus::Declined, OutgoingMessage::default()),
        };
        let [envelope, payload] = [reply.envelope, reply.payload].map(Bytes::copy_from_slice);
        let message = ServiceMessage::Status(token.incarnation, token.attempt, status);
        cx.outbox.push(OutgoingServiceMessage { to: token.node, message, envelope, payload });
    }

    /// Returns the queued tasks of an ended subscription to their callers.
    pub fn remove(&mut self, id: SubscriptionId, cx: &mut ServiceContext<'_>) {
        if let Some(mut queue) = self.queues.remove(&id) {
            queue.send_back(&TaskStatus::Ended, &mut self.open, cx);
        }
    }

    /// Returns all queued tasks to their callers.
    pub fn remove_all(&mut self, cx: &mut ServiceContext<'_>) {
        self.queues
            .values_mut()
            .for_each(|queue| queue.send_back(&TaskStatus::Ended, &mut self.open, cx));
    }

    pub fn check_invariants(&self, local: &LocalInterest) -> Result<(), String> {
        invariant!(self.returnable.iter().is_sorted_by_key(|task| task.return_at));
        for (id, queue) in &self.queues {
            invariant!(local.get(*id).is_some(), id);
            invariant!(queue.tasks.iter().all(|(_, task)| self.open.contains(&task.token)), id);
            invariant_eq!(
                queue.bytes,
                queue.tasks.iter().map(|(_, task)| cost(task)).sum::<usize>()
            );
        }
        Ok(())
    }

    /// Returns the queued tasks of a group's stalled members to their callers.
    pub fn sweep(&mut self, cx: &mut ServiceContext<'_>) {
        for (id, queue) in self.queues.iter_mut().filter(|(_, queue)| !queue.tasks.is_empty()) {
            let is_in_group =
                cx.interest.local.get(*id).is_some_and(|it| it.role.group().is_some());
            if is_in_group && cx.has_run_out(queue.progressed_at + cx.settings.stall_timeout) {
                queue.is_stalled = true;
                queue.send_back(&TaskStatus::Busy, &mut self.open, cx);
            }
        }
    }
}

impl TaskQueue {
    fn send_back(
        &mut self,
        status: &TaskStatus,
        open: &mut BTreeSet<TaskToken>,
        cx: &mut ServiceContext<'_>,
    ) {
        self.bytes = 0;
        for (_, task) in std::mem::take(&mut self.tasks) {
            open.remove(&task.token);
            send_status(task.token, status.clone(), cx);
        }
    }
}
