//! Waiting for a match in one space or several. Each ask is an ordinary call, so at most one takes.

use std::time::Duration;

use futures_util::future::join_all;
use rootcast_clock::{Instant, sleep_until, timeout};

use super::{Space, bells::Bell, lease::Lease};
use crate::{
    Entry, Error, ErrorKind, Template,
    limits::RENEWAL,
    template::Wanted,
    wire::{Extent, TupleOp},
};

/// `TupleOp::Read` or `TupleOp::Take`.
pub(super) type Verb = fn(Wanted, Extent) -> TupleOp;

/// The order in which to ask several spaces for one match.
pub(super) fn in_turn<'a>(spaces: &'a [Space], template: &Template) -> Vec<&'a Space> {
    let mut spaces = Vec::from_iter(spaces);
    if !template.0.wants_oldest {
        fastrand::shuffle(&mut spaces);
    }
    spaces
}

pub(super) async fn wait(
    spaces: &[Space],
    verb: Verb,
    template: &Template,
    patience: Duration,
) -> Result<Option<Entry>, Error> {
    let turns = in_turn(spaces, template).into_iter();
    let turns = Vec::from_iter(turns.map(|space| (space, space.client.link.new_handle())));
    let mut leases = Vec::from_iter(turns.iter().map(|(space, handle)| Lease::new(space, *handle)));
    let bell = Bell::new(turns.iter().copied());
    let deadline = Instant::now() + patience;
    let mut is_last = patience.is_zero();
    loop {
        for (at, (space, handle)) in turns.iter().enumerate() {
            let op = verb(template.0.clone(), Extent::Waiting(*handle));
            // The host that has a match ends the wait there itself.
            let leave_others = leave_lines(&mut leases, Some(at));
            match space.entries_then(op, leave_others).await.map(|mut found| found.pop()) {
                Ok(None) => {}
                Ok(found) => return Ok(found),
                // The host may be back within the wait.
                Err(error)
                    if is_harmless(&error, space) && !is_last && Instant::now() < deadline => {}
                Err(error) => return Err(error),
            }
        }
        if is_last {
            leave_lines(&mut leases, None).await;
            return Ok(None);
        }
        tokio::select! {
            biased;
            () = sleep_until(deadline) => is_last = true,
            () = bell.rings() => {}
        }
    }
}

/// So that nothing stays set aside for a wait that is over, even if its program exits at once.
async fn leave_lines(leases: &mut Vec<Lease>, served: Option<usize>) {
    served.inspect(|at| leases[*at].forget());
    let _ = timeout(RENEWAL, join_all(leases.drain(..).map(Lease::release))).await;
}

/// Whether an ask that failed has taken nothing, or is being undone.
fn is_harmless(error: &Error, space: &Space) -> bool {
    is_absence(error) || error.kind() == ErrorKind::OutcomeUnknown && space.transaction.is_none()
}

/// Whether a call failed only for want of one host that answers, and changed nothing.
pub(super) fn is_absence(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NoHost | ErrorKind::Timeout | ErrorKind::SeveralHosts)
}
