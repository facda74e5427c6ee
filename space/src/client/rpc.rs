//! The client's side of a call. Every retry carries the same call id, so the host executes the call
//! at most once.

mod undo;

use std::{
    collections::{BTreeSet, HashMap},
    future::ready,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::stream::AbortHandle;
use rootcast::{Node, NodeId};
use rootcast_clock::{Instant, sleep_until};
use tokio_util::task::TaskTracker;

use super::{Client, wakeups::Wakeups};
use crate::{
    Error, ErrorKind,
    error::{from_node_error, invalid},
    limits::MAX_TIMEOUT,
    lock,
    wire::{self, ClientId, Op, SpaceAnswer, SpaceCallId, SpaceRequest, TupleOp, VersionNumber},
};
use undo::UndoOnDrop;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// An attempt gets at least this long, even past the deadline, because an attempt that is cut short
/// has an unknown outcome.
const MIN_ATTEMPT_TIMEOUT: Duration = Duration::from_secs(1);

/// What the clones of a client share.
pub(super) struct ClientShared {
    pub node: Node,
    pub id: ClientId,
    /// The last call's number, and those of the calls that are under way.
    calls: Mutex<(u64, BTreeSet<u64>)>,
    last_number: AtomicU64,
    pub wakeups: Wakeups,
    /// Cancels the task of each watch callback, by its number.
    pub callbacks: Mutex<HashMap<u64, AbortHandle>>,
    /// The tasks that undo takes.
    pub undos: TaskTracker,
}

#[derive(Clone, Default)]
pub(super) struct SpaceAddress {
    pub topic: String,
    pub space: Arc<str>,
    /// `None` follows the latest.
    pub version: Option<VersionNumber>,
    /// The latest version that the host's replies have named.
    latest: Arc<Mutex<Option<VersionNumber>>>,
}

impl SpaceAddress {
    pub fn of_space(name: &str, version: Option<VersionNumber>) -> Self {
        Self { topic: wire::space_topic(name), space: name.into(), version, latest: Arc::default() }
    }

    pub fn of_host(host: NodeId, name: &str) -> Self {
        Self { topic: wire::host_topic(host), ..Self::of_space(name, None) }
    }

    pub fn current_version(&self) -> Option<VersionNumber> {
        self.version.or(*lock(&self.latest))
    }

    /// Records the latest version that a reply names. Replies may overtake each other, so a lower
    /// number counts only if the value is still `known`, as it was when the call was sent. In that
    /// case the host was restored from a backup.
    pub fn learn_latest(&self, number: VersionNumber, known: Option<VersionNumber>) {
        let mut latest = lock(&self.latest);
        if *latest < Some(number) || *latest == known {
            *latest = Some(number);
        }
    }
}

/// Keeps a call open until its last clone is dropped. Meanwhile the client's
/// [floor](SpaceCallId::floor) cannot pass the call, so the host keeps its answer.
#[derive(Clone)]
pub(super) struct CallGuard(Arc<OpenCall>);

struct OpenCall(Arc<ClientShared>, SpaceCallId);

impl CallGuard {
    pub fn call_id(&self) -> SpaceCallId {
        self.0.1
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        lock(&self.0.calls).1.remove(&self.1.number);
    }
}

impl ClientShared {
    pub fn new(node: Node) -> Arc<Self> {
        let (calls, last_number, callbacks) = Default::default();
        let id = wire::random_id();
        let wakeups = Wakeups::new(node.clone(), id);
        // The tracker is closed so that `wait` returns whenever it is empty. It still tracks new
        // tasks.
        let undos = TaskTracker::new();
        undos.close();
        Arc::new(Self { node, id, calls, last_number, wakeups, callbacks, undos })
    }

    pub fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Relaxed) + 1
    }

    pub fn begin_call(self: &Arc<Self>) -> CallGuard {
        let (last, open) = &mut *lock(&self.calls);
        *last += 1;
        open.insert(*last);
        let call_id =
            SpaceCallId { client: self.id, number: *last, floor: *open.first().unwrap_or(last) };
        CallGuard(Arc::new(OpenCall(self.clone(), call_id)))
    }
}

pub(super) fn unreadable() -> Error {
    invalid("the host's answer cannot be read; it may be of a newer release")
}

pub(super) fn attempt_timeout(deadline: Instant) -> Duration {
    deadline.duration_since(Instant::now()).max(MIN_ATTEMPT_TIMEOUT)
}

fn outcome_unknown(cause: &Error) -> Error {
    ErrorKind::OutcomeUnknown.because(format_args!(
        "the outcome is unknown, and the call may have taken effect: {cause}"
    ))
}

/// Whether a call failed only because there was not exactly one host that answers. Such a call has
/// changed nothing.
pub(super) fn is_host_unavailable(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NoHost | ErrorKind::Timeout | ErrorKind::SeveralHosts)
}

fn is_retryable(cause: &Error) -> bool {
    is_host_unavailable(cause) || matches!(cause.kind(), ErrorKind::Locked | ErrorKind::Storage)
}

impl Client {
    pub(super) fn new_request(
        &self,
        address: &SpaceAddress,
        op: Op,
        guard: &CallGuard,
    ) -> SpaceRequest {
        let (login, space) = (self.login.as_deref().cloned(), address.space.to_string());
        SpaceRequest {
            call_id: guard.call_id(),
            is_repeat: false,
            login,
            space,
            version: address.version,
            op,
        }
    }

    fn unanswered(&self, name: &str, error: &rootcast::Error) -> Error {
        let prefix = format!("the host of {name:?} did not answer");
        match error {
            rootcast::Error::ShutDown => {
                ErrorKind::ShutDown.because("this client's own node has shut down")
            }
            // The node's error names only the last attempt's timeout, so name the whole one.
            rootcast::Error::Timeout { .. } => ErrorKind::Timeout
                .because(format!("{prefix} within {:?}", self.timeout.max(MIN_ATTEMPT_TIMEOUT))),
            _ => ErrorKind::Timeout.because(format!("{prefix}: {error}")),
        }
    }

    pub(super) async fn call(&self, address: &SpaceAddress, op: Op) -> Result<SpaceAnswer, Error> {
        self.call_then(address, op, ready(())).await
    }

    /// If the call finds tuples, it awaits `on_found` before it returns. Cancelling it there still
    /// undoes a take.
    pub(super) async fn call_then(
        &self,
        address: &SpaceAddress,
        op: Op,
        on_found: impl Future<Output = ()>,
    ) -> Result<SpaceAnswer, Error> {
        self.login.iter().try_for_each(|login| login.check())?;
        op.check()?;
        let (deadline, name) = (Instant::now() + self.timeout, &address.space);
        let mut guard = self.shared.begin_call();
        let mut request = self.new_request(address, op, &guard);
        let (mut pause, mut may_have_run) = (FIRST_PAUSE, false);
        let is_take = matches!(request.op, Op::Tuples(None, TupleOp::Take(..)));
        let mut undo = UndoOnDrop::new(self, address);
        loop {
            let (left, known) = (attempt_timeout(deadline), address.current_version());
            undo.unanswered = is_take.then(|| guard.clone());
            let reply =
                self.shared.node.request(&address.topic, wire::encode(&request), left).await;
            undo.unanswered = None;
            let reply = reply.map(|reply| {
                let (answer, version) = wire::decode_reply(reply.payload())?;
                version.inspect(|number| address.learn_latest(*number, known));
                Some(answer)
            });
            let cause = match reply {
                Ok(Some(SpaceAnswer::Refused(kind @ ErrorKind::NoHost, why))) => kind.because(why),
                Ok(Some(SpaceAnswer::Indeterminate(kind, why))) => {
                    (request.is_repeat, may_have_run) = (true, true);
                    kind.because(why)
                }
                Ok(Some(SpaceAnswer::Refused(kind, why))) => {
                    let may_have_taken = is_take && kind == ErrorKind::OutcomeUnknown;
                    undo.unanswered = may_have_taken.then_some(guard);
                    return Err(kind.because(why));
                }
                Ok(Some(SpaceAnswer::Retry(ErrorKind::Locked, why))) => {
                    guard = self.shared.begin_call();
                    (request.call_id, request.is_repeat, may_have_run) =
                        (guard.call_id(), false, false);
                    ErrorKind::Locked.because(why)
                }
                Ok(Some(SpaceAnswer::Retry(kind, why))) => kind.because(why),
                Ok(Some(SpaceAnswer::Found(found))) if !found.is_empty() => {
                    undo.unanswered = is_take.then_some(guard);
                    on_found.await;
                    undo.disarm(&found);
                    return Ok(SpaceAnswer::Found(found));
                }
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {
                    may_have_run = true;
                    unreadable()
                }
                Err(rootcast::Error::NoResponder) => {
                    let error =
                        ErrorKind::NoHost.because(format!("no live host has the space {name:?}"));
                    // The target is this node itself, so waiting for a host to appear is pointless.
                    if !may_have_run && address.topic == wire::host_topic(self.shared.node.id()) {
                        return Err(error);
                    }
                    error
                }
                Err(rootcast::Error::SeveralResponders { count, .. }) => ErrorKind::SeveralHosts
                    .because(format!(
                        "{count} live hosts have the space {name:?}; stop all but one"
                    )),
                Err(error @ rootcast::Error::PayloadTooLarge { .. }) => {
                    return Err(from_node_error(error));
                }
                Err(error) => {
                    (request.is_repeat, may_have_run) = (true, true);
                    self.unanswered(name, &error)
                }
            };
            undo.unanswered = (is_take && may_have_run).then(|| guard.clone());
            if Instant::now() >= deadline || !is_retryable(&cause) {
                return Err(match may_have_run && request.op.changes() {
                    true => outcome_unknown(&cause),
                    false => cause,
                });
            }
            sleep_until(deadline.min(Instant::now() + pause)).await;
            // After a long stop or sleep the host may have dropped the stored answer. A retry would
            // then execute the call again.
            if may_have_run && request.op.changes() && Instant::now() > deadline + MAX_TIMEOUT {
                return Err(outcome_unknown(&cause));
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
