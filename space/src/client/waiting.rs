//! Waiting for a match in one space or several. Each poll is an ordinary call, and they run one at
//! a time, so at most one of them takes a tuple.

use std::{slice, time::Duration};

use futures_util::future::{join_all, select_all};
use rootcast_clock::{Instant, sleep_until, timeout};

use super::{Space, lease::ClientLease, rpc::is_host_unavailable};
use crate::{
    Entry, Error, ErrorKind, Template,
    limits::RENEWAL_INTERVAL,
    template::WireTemplate,
    wire::{Cardinality, TupleOp},
};

/// `TupleOp::Read` or `TupleOp::Take`.
pub(super) type MatchOp = fn(WireTemplate, Cardinality) -> TupleOp;

impl Space {
    /// As [`read`](Self::read), but waits up to `wait` for a match.
    pub async fn read_within(
        &self,
        template: &Template,
        wait: Duration,
    ) -> Result<Option<Entry>, Error> {
        self::wait(slice::from_ref(self), TupleOp::Read, template, wait).await
    }

    /// As [`take`](Self::take), but waits up to `wait` for a match. Those who wait are served in the
    /// order that they came.
    pub async fn take_within(
        &self,
        template: &Template,
        wait: Duration,
    ) -> Result<Option<Entry>, Error> {
        self::wait(slice::from_ref(self), TupleOp::Take, template, wait).await
    }
}

/// The order in which to poll several spaces for one match.
pub(super) fn polling_order<'a>(spaces: &'a [Space], template: &Template) -> Vec<&'a Space> {
    let mut spaces = Vec::from_iter(spaces);
    if !template.0.wants_oldest {
        fastrand::shuffle(&mut spaces);
    }
    spaces
}

pub(super) async fn wait(
    spaces: &[Space],
    match_op: MatchOp,
    template: &Template,
    wait: Duration,
) -> Result<Option<Entry>, Error> {
    let targets = polling_order(spaces, template).into_iter();
    let targets = Vec::from_iter(targets.map(|space| (space, space.client.shared.next_number())));
    let mut leases = Vec::from_iter(
        targets.iter().map(|(space, lease_number)| ClientLease::new(space, *lease_number)),
    );
    let deadline = Instant::now() + wait;
    let mut is_last = wait.is_zero();
    loop {
        for (at, (space, lease_number)) in targets.iter().enumerate() {
            let op = match_op(template.0.clone(), Cardinality::Waiting(*lease_number));
            // The host that has a match ends the wait there itself.
            let end_others = end_waits(&mut leases, Some(at));
            match space.entries_then(op, end_others).await.map(|mut found| found.pop()) {
                Ok(None) => {}
                Ok(found) => return Ok(found),
                // The host may be back within the wait.
                Err(error)
                    if is_safe_to_retry(&error, space) && !is_last && Instant::now() < deadline => {
                }
                Err(error) => return Err(error),
            }
        }
        if is_last {
            end_waits(&mut leases, None).await;
            return Ok(None);
        }
        let wakeups = targets.iter().map(|(space, number)| Box::pin(space.await_wakeup(*number)));
        tokio::select! {
            biased;
            () = sleep_until(deadline) => is_last = true,
            _ = async { select_all(wakeups).await }, if !targets.is_empty() => {}
        }
    }
}

/// Ends the waits at every host but `served`, so that no tuple stays reserved for a finished wait,
/// even if the program exits at once.
async fn end_waits(leases: &mut Vec<ClientLease>, served: Option<usize>) {
    served.inspect(|at| leases[*at].forget());
    let _ = timeout(RENEWAL_INTERVAL, join_all(leases.drain(..).map(ClientLease::end))).await;
}

/// Whether a failed poll has taken nothing, or its take is being undone.
fn is_safe_to_retry(error: &Error, space: &Space) -> bool {
    is_host_unavailable(error)
        || error.kind() == ErrorKind::OutcomeUnknown && space.transaction.is_none()
}
