//! One call: it is sent under one number until it is answered, so the host does it at most once.

use std::{
    collections::BTreeSet,
    future::ready,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use rootcast::{Node, NodeId};
use rootcast_clock::{Instant, sleep_until};
use tokio_util::task::TaskTracker;

use super::{Client, bells::Bells, lock, undo::UndoOnDrop, waiting::is_absence, watch::Callbacks};
use crate::{
    Error, ErrorKind,
    error::{invalid, of_node},
    limits::MAX_TIMEOUT,
    wire::{self, Answer, Ask, ClientId, Number, Op, Stamp, TupleOp},
};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A try is given at least this long, even past the timeout. One that is cut short has an unknown outcome.
const SHORTEST_TRY: Duration = Duration::from_secs(1);

/// What the clones of a client share.
pub(super) struct Link {
    pub node: Node,
    pub id: ClientId,
    /// The last call's number, and those of the calls that are under way.
    calls: Mutex<(u64, BTreeSet<u64>)>,
    last_handle: AtomicU64,
    pub bells: Bells,
    pub callbacks: Callbacks,
    /// The tasks that undo takes.
    pub undos: TaskTracker,
}

#[derive(Clone, Default)]
pub(super) struct Address {
    pub topic: String,
    pub space: Arc<str>,
    /// `None` follows the latest.
    pub version: Option<Number>,
    /// The latest version, as far as the host's replies have told.
    latest: Arc<Mutex<Option<Number>>>,
}

impl Address {
    pub fn of_space(name: &str, version: Option<Number>) -> Self {
        Self { topic: wire::space_topic(name), space: name.into(), version, latest: Arc::default() }
    }

    pub fn of_host(host: NodeId, name: &str) -> Self {
        Self { topic: wire::host_topic(host), ..Self::of_space(name, None) }
    }

    pub fn current_version(&self) -> Option<Number> {
        self.version.or(*lock(&self.latest))
    }

    /// Replies may overtake each other, so a lower number counts only if none has come since the
    /// call was sent with `known`. Then the host has gone back to a backup.
    pub fn learn_latest(&self, number: Number, known: Option<Number>) {
        let mut latest = lock(&self.latest);
        if *latest < Some(number) || *latest == known {
            *latest = Some(number);
        }
    }
}

/// A call's number, which holds the floor down until its last clone is dropped.
#[derive(Clone)]
pub(super) struct Ticket(Arc<OpenCall>);

struct OpenCall(Arc<Link>, Stamp);

impl Ticket {
    pub fn stamp(&self) -> Stamp {
        self.0.1
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        lock(&self.0.calls).1.remove(&self.1.number);
    }
}

impl Link {
    pub fn new(node: Node) -> Arc<Self> {
        let (calls, last_handle, bells, callbacks) = Default::default();
        // Closed, so that a wait ends whenever it is empty. It still tracks new tasks.
        let undos = TaskTracker::new();
        undos.close();
        Arc::new(Self { node, id: wire::random_id(), calls, last_handle, bells, callbacks, undos })
    }

    pub fn new_handle(&self) -> u64 {
        self.last_handle.fetch_add(1, Relaxed) + 1
    }

    pub fn ticket(self: &Arc<Self>) -> Ticket {
        let (last, open) = &mut *lock(&self.calls);
        *last += 1;
        open.insert(*last);
        let stamp = Stamp { client: self.id, number: *last, floor: *open.first().unwrap_or(last) };
        Ticket(Arc::new(OpenCall(self.clone(), stamp)))
    }
}

pub(super) fn unreadable() -> Error {
    invalid("the host's answer cannot be read; it may be of a newer release")
}

pub(super) fn time_for_try(deadline: Instant) -> Duration {
    deadline.duration_since(Instant::now()).max(SHORTEST_TRY)
}

fn outcome_unknown(obstacle: &Error) -> Error {
    ErrorKind::OutcomeUnknown.because(format_args!(
        "the outcome is unknown, and the call may have taken effect: {obstacle}"
    ))
}

fn may_pass(obstacle: &Error) -> bool {
    is_absence(obstacle) || matches!(obstacle.kind(), ErrorKind::Locked | ErrorKind::Storage)
}

impl Client {
    pub(super) fn ask(&self, address: &Address, op: Op, ticket: &Ticket) -> Ask {
        let (login, space) = (self.login.as_deref().cloned(), address.space.to_string());
        Ask { stamp: ticket.stamp(), is_repeat: false, login, space, version: address.version, op }
    }

    fn unanswered(&self, name: &str, error: &rootcast::Error) -> Error {
        let silence = format!("the host of {name:?} did not answer");
        match error {
            rootcast::Error::ShutDown => {
                ErrorKind::ShutDown.because("this client's own node has shut down")
            }
            // The node's error has only the last try's share of the time.
            rootcast::Error::Timeout { .. } => ErrorKind::Timeout
                .because(format!("{silence} within {:?}", self.timeout.max(SHORTEST_TRY))),
            _ => ErrorKind::Timeout.because(format!("{silence}: {error}")),
        }
    }

    pub(super) async fn call(&self, address: &Address, op: Op) -> Result<Answer, Error> {
        self.call_then(address, op, ready(())).await
    }

    /// If the call finds tuples, `on_found` is part of it: to cancel that still undoes a take.
    pub(super) async fn call_then(
        &self,
        address: &Address,
        op: Op,
        on_found: impl Future<Output = ()>,
    ) -> Result<Answer, Error> {
        self.login.iter().try_for_each(|login| login.check())?;
        op.check()?;
        let (deadline, name) = (Instant::now() + self.timeout, &address.space);
        let mut ticket = self.link.ticket();
        let mut ask = self.ask(address, op, &ticket);
        let (mut pause, mut may_have_run) = (FIRST_PAUSE, false);
        let is_take = matches!(ask.op, Op::Tuples(None, TupleOp::Take(..)));
        let mut undo = UndoOnDrop::new(self, address);
        loop {
            let (left, known) = (time_for_try(deadline), address.current_version());
            undo.unanswered = is_take.then(|| ticket.clone());
            let reply = self.link.node.request(&address.topic, wire::encode(&ask), left).await;
            undo.unanswered = None;
            let reply = reply.map(|reply| {
                let (answer, version) = wire::decode_reply(reply.payload())?;
                version.inspect(|number| address.learn_latest(*number, known));
                Some(answer)
            });
            let obstacle = match reply {
                Ok(Some(Answer::Refused(kind @ ErrorKind::NoHost, why))) => kind.because(why),
                Ok(Some(Answer::Unsure(kind, why))) => {
                    (ask.is_repeat, may_have_run) = (true, true);
                    kind.because(why)
                }
                Ok(Some(Answer::Refused(kind, why))) => {
                    let may_have_taken = is_take && kind == ErrorKind::OutcomeUnknown;
                    undo.unanswered = may_have_taken.then_some(ticket);
                    return Err(kind.because(why));
                }
                Ok(Some(Answer::Again(ErrorKind::Locked, why))) => {
                    ticket = self.link.ticket();
                    (ask.stamp, ask.is_repeat, may_have_run) = (ticket.stamp(), false, false);
                    ErrorKind::Locked.because(why)
                }
                Ok(Some(Answer::Again(kind, why))) => kind.because(why),
                Ok(Some(Answer::Found(found))) if !found.is_empty() => {
                    undo.unanswered = is_take.then_some(ticket);
                    on_found.await;
                    undo.disarm(&found);
                    return Ok(Answer::Found(found));
                }
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {
                    may_have_run = true;
                    unreadable()
                }
                Err(rootcast::Error::NoResponder) => {
                    let error =
                        ErrorKind::NoHost.because(format!("no live host has the space {name:?}"));
                    // A node need not wait to learn what it hosts itself.
                    if !may_have_run && address.topic == wire::host_topic(self.link.node.id()) {
                        return Err(error);
                    }
                    error
                }
                Err(rootcast::Error::SeveralResponders { count, .. }) => ErrorKind::SeveralHosts
                    .because(format!(
                        "{count} live hosts have the space {name:?}; stop all but one"
                    )),
                Err(error @ rootcast::Error::PayloadTooLarge { .. }) => return Err(of_node(error)),
                Err(error) => {
                    (ask.is_repeat, may_have_run) = (true, true);
                    self.unanswered(name, &error)
                }
            };
            undo.unanswered = (is_take && may_have_run).then(|| ticket.clone());
            if Instant::now() >= deadline || !may_pass(&obstacle) {
                return Err(match may_have_run && ask.op.changes() {
                    true => outcome_unknown(&obstacle),
                    false => obstacle,
                });
            }
            sleep_until(deadline.min(Instant::now() + pause)).await;
            // After a long stop or sleep the host may have dropped its answer, and would do it again.
            if may_have_run && ask.op.changes() && Instant::now() > deadline + MAX_TIMEOUT {
                return Err(outcome_unknown(&obstacle));
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
