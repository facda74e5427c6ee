//! The client's side of a call. Every repeat carries the same call id, so the store executes the call
//! at most once.

mod undo;

use std::{
    collections::HashMap,
    convert::Infallible,
    future::{pending, ready},
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures_util::stream::AbortHandle;
use rootcast::{Node, internal};
use rootcast_clock::{Instant, sleep, sleep_until};
use rootcast_store_client::{Call, CallError, StoreClient, TransferProgress, wire::CallId};
use tokio_util::task::TaskTracker;

use super::{
    Client,
    callers::Callers,
    routes::{Routes, Target},
};
use crate::{
    Error, ErrorKind,
    error::invalid,
    lock,
    wire::{self, ClientId, Op, SPACE_SERVICE, SpaceAnswer, SpaceRequest, TupleOp, VersionNumber},
};
use undo::UndoOnDrop;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// An attempt gets at least this long, even past the deadline, because an attempt that is cut short
/// has an unknown outcome.
const MIN_ATTEMPT_TIMEOUT: Duration = Duration::from_secs(1);
/// How often an attempt that has no answer is checked for progress, and for another store.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// A call that the leader holds is answered before this.
const SEARCH_AFTER: Duration = Duration::from_millis(1500);

/// What the clones of a client share.
pub(super) struct ClientShared {
    pub node: Node,
    pub id: ClientId,
    pub callers: Callers,
    pub routes: Arc<Routes>,
    /// Cancels the task of each watch callback, by its number.
    pub callbacks: Mutex<HashMap<u64, AbortHandle>>,
    /// The tasks that undo takes.
    pub undos: TaskTracker,
}

#[derive(Clone)]
pub(super) struct SpaceAddress {
    pub target: Target,
    pub space: Arc<str>,
    /// `None` follows the latest.
    pub version: Option<VersionNumber>,
    /// The latest version that the store's replies have named.
    latest: Arc<Mutex<Option<VersionNumber>>>,
}

/// Why an attempt has no answer, and whether it may have run all the same.
struct Unanswered {
    cause: Error,
    may_have_run: bool,
}

impl SpaceAddress {
    pub fn of_space(name: &str, version: Option<VersionNumber>) -> Self {
        Self { version, ..Self::at(Target::Space(name.into()), name) }
    }

    pub fn at(target: Target, name: &str) -> Self {
        Self { target, space: name.into(), version: None, latest: Arc::default() }
    }

    pub fn current_version(&self) -> Option<VersionNumber> {
        self.version.or(*lock(&self.latest))
    }

    /// Records the latest version that a reply names. Replies may overtake each other, so a lower
    /// number counts only if the value is still `known`, as it was when the call was sent. In that
    /// case the store was restored from a backup.
    pub fn learn_latest(&self, number: VersionNumber, known: Option<VersionNumber>) {
        let mut latest = lock(&self.latest);
        if *latest < Some(number) || *latest == known {
            *latest = Some(number);
        }
    }
}

impl ClientShared {
    pub fn new(node: Node) -> Arc<Self> {
        let (callers, callbacks) = Default::default();
        let routes = Routes::new(internal::store_network(&node));
        // The tracker is closed so that `wait` returns whenever it is empty. It still tracks new
        // tasks.
        let undos = TaskTracker::new();
        undos.close();
        Arc::new(Self { node, id: wire::random_id(), callers, routes, callbacks, undos })
    }

    pub fn next_number(&self) -> u64 {
        self.callers.next_number()
    }

    pub fn check_running(&self) -> Result<(), Error> {
        match internal::is_stopped(&self.node) {
            true => Err(ErrorKind::ShutDown.because("this client's own node has shut down")),
            false => Ok(()),
        }
    }
}

pub(super) fn unreadable() -> Error {
    invalid("the host's answer cannot be read; it may be of a newer release")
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

/// Counts it as progress whenever the leader says that it scans for a call.
async fn note_scanning(
    store: &StoreClient,
    request: &SpaceRequest,
    progress: &TransferProgress,
) -> Infallible {
    if !matches!(request.op, Op::Tuples(..) | Op::Page { .. }) {
        return pending().await;
    }
    loop {
        sleep(CHECK_INTERVAL * 2).await;
        let (op, space) = (Op::Progress(request.call_id), request.space.clone());
        let body = vec![wire::encode(&SpaceRequest { op, space, login: None, ..*request }).into()];
        let call = Call { service: SPACE_SERVICE, id: None, body };
        let answer = store.call(&call, &TransferProgress::default()).await;
        if answer.is_ok_and(|it| matches!(wire::decode(&it.body), Some(SpaceAnswer::Working))) {
            progress.reach(progress.bytes() + 1);
        }
    }
}

impl Client {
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
        let mut request = self.new_request(address, op, self.shared.callers.begin());
        let mut undo = UndoOnDrop::new(self, address);
        let answer = self.repeat(address, &mut request, &mut undo).await;
        let is_unknown = answer.as_ref().is_err_and(|it| it.kind() == ErrorKind::OutcomeUnknown);
        if let Ok(SpaceAnswer::Found(found)) = &answer
            && !found.is_empty()
        {
            on_found.await;
            if undo.forget_if_large(found) {
                return answer;
            }
        }
        if !is_unknown {
            undo.take = None;
            self.shared.callers.end(request.call_id);
        }
        answer
    }

    fn new_request(&self, address: &SpaceAddress, op: Op, call_id: CallId) -> SpaceRequest {
        SpaceRequest {
            call_id,
            is_repeat: false,
            client: self.shared.id,
            node: internal::raw_node_id(self.shared.node.id()),
            login: self.login.as_deref().cloned(),
            space: address.space.to_string(),
            version: address.version,
            op,
        }
    }

    /// Repeats a call until it has a final answer, or has made no progress for the timeout.
    async fn repeat(
        &self,
        address: &SpaceAddress,
        request: &mut SpaceRequest,
        undo: &mut UndoOnDrop<'_>,
    ) -> Result<SpaceAnswer, Error> {
        request.check()?;
        let (mut deadline, mut pause) = (Instant::now() + self.timeout, FIRST_PAUSE);
        let is_take = matches!(request.op, Op::Tuples(None, TupleOp::Take(..)));
        loop {
            let known = address.current_version();
            let reply = match self.route(&address.target).await {
                Ok(store) => {
                    undo.take = is_take.then_some(request.call_id);
                    self.attempt((address, &store), request, &mut deadline).await
                }
                Err(cause) => Err(Unanswered { cause, may_have_run: false }),
            };
            let answer = reply.and_then(|reply| {
                let unreadable = || Unanswered { cause: unreadable(), may_have_run: true };
                let (answer, version) = wire::decode_reply(&reply).ok_or_else(unreadable)?;
                version.inspect(|number| address.learn_latest(*number, known));
                Ok(answer)
            });
            let Unanswered { cause, may_have_run } = match answer {
                Ok(SpaceAnswer::Working) => {
                    (request.is_repeat, deadline) = (true, Instant::now() + self.timeout);
                    continue;
                }
                Ok(SpaceAnswer::Refused(kind @ ErrorKind::NoHost, why)) => {
                    self.shared.routes.forget(&address.target);
                    Unanswered { cause: kind.because(why), may_have_run: false }
                }
                Ok(SpaceAnswer::Refused(kind, why)) => return Err(kind.because(why)),
                Ok(SpaceAnswer::Retry(kind @ ErrorKind::Locked, why)) => {
                    (request.call_id, request.is_repeat) =
                        (self.shared.callers.after(request.call_id), false);
                    Unanswered { cause: kind.because(why), may_have_run: false }
                }
                // The store's own client may have sent another copy.
                Ok(SpaceAnswer::Retry(kind, why)) => {
                    Unanswered { cause: kind.because(why), may_have_run: true }
                }
                Ok(answer) => return Ok(answer),
                Err(unanswered) => unanswered,
            };
            request.is_repeat |= may_have_run;
            undo.take = (is_take && request.is_repeat).then_some(request.call_id);
            // Waiting for a host to appear on this node itself is pointless.
            let is_own_node = matches!(address.target, Target::Node(node) if node == request.node);
            let is_retryable =
                is_host_unavailable(&cause) && !is_own_node || cause.kind() == ErrorKind::Locked;
            if is_retryable {
                sleep_until(deadline.min(Instant::now() + pause)).await;
            }
            // This follows the pause, since after a long sleep the store may have dropped the answer.
            if Instant::now() >= deadline || !is_retryable {
                return Err(if request.is_repeat && request.op.changes() {
                    outcome_unknown(&cause)
                } else {
                    cause
                });
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn route(&self, target: &Target) -> Result<StoreClient, Error> {
        self.shared.check_running()?;
        match self.shared.routes.known(target) {
            Some(store) => Ok(store),
            None => {
                let found = self.shared.routes.find(target).await;
                self.shared.check_running().and(found)
            }
        }
    }

    /// The store's own client follows its leader. This ends that at the deadline, or when the target is no
    /// longer at that store.
    async fn attempt(
        &self,
        (address, store): (&SpaceAddress, &StoreClient),
        request: &SpaceRequest,
        deadline: &mut Instant,
    ) -> Result<Bytes, Unanswered> {
        let call =
            Call { service: SPACE_SERVICE, id: None, body: vec![wire::encode(request).into()] };
        let progress = TransferProgress::default();
        let moved = async {
            sleep(SEARCH_AFTER).await;
            loop {
                match self.shared.routes.find(&address.target).await {
                    Ok(found) if (found.id(), found.name()) == (store.id(), store.name()) => {}
                    Ok(_) => return ErrorKind::Timeout.because("the space is at another host now"),
                    // A replica that is busy or cut off from the ring may still answer the call.
                    Err(error) if error.kind() == ErrorKind::NoHost && progress.bytes() > 0 => {}
                    Err(error) => return error,
                }
                sleep(SEARCH_AFTER).await;
            }
        };
        let cause = tokio::select! {
            biased;
            cause = self.stalled(address, &progress, deadline) => cause,
            answer = store.call(&call, &progress) => match answer {
                Ok(answer) => return Ok(answer.body),
                Err(error @ CallError::Timeout) => ErrorKind::Timeout.because(error),
                Err(error) => invalid(format_args!("the store {:?}: {error}", store.name())),
            },
            cause = moved => cause,
            never = note_scanning(store, request, &progress) => match never {},
        };
        let may_have_run = progress.bytes() > 0 || cause.kind() != ErrorKind::NoHost;
        Err(Unanswered { cause, may_have_run })
    }

    /// Waits for the deadline, which a transfer that is moving puts off.
    async fn stalled(
        &self,
        address: &SpaceAddress,
        progress: &TransferProgress,
        deadline: &mut Instant,
    ) -> Error {
        let (earliest, mut moved) = (Instant::now() + MIN_ATTEMPT_TIMEOUT, None);
        loop {
            let due = Instant::now() + CHECK_INTERVAL;
            sleep_until(due).await;
            let is_on_time = Instant::now() < due + MIN_ATTEMPT_TIMEOUT;
            if moved.replace(progress.bytes()).is_some_and(|it| it < progress.bytes()) && is_on_time
            {
                *deadline = Instant::now() + self.timeout;
            }
            if let Err(stopped) = self.shared.check_running() {
                return stopped;
            } else if Instant::now() < earliest.max(*deadline) {
                continue;
            }
            let (name, timeout) = (&address.space, self.timeout.max(MIN_ATTEMPT_TIMEOUT));
            return match self.shared.routes.known(&address.target) {
                None if matches!(address.target, Target::Space(_)) => super::routes::no_host(name),
                _ if name.is_empty() => {
                    ErrorKind::Timeout.because(format!("a host did not answer within {timeout:?}"))
                }
                _ => ErrorKind::Timeout
                    .because(format!("the host of {name:?} did not answer within {timeout:?}")),
            };
        }
    }
}
