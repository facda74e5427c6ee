//! Waiting for a match in one space or several. Each ask is an ordinary call, so at most one takes.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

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
    let lease = |space: &Space| Lease::new(space, space.client.link.new_handle());
    let mut leases =
        Vec::from_iter(in_turn(spaces, template).into_iter().map(|it| (it, lease(it))));
    let bell = Bell::new(leases.iter().map(|(space, lease)| (*space, lease.handle)));
    let mut deadline = std::pin::pin!(sleep(patience));
    let mut is_last = patience.is_zero();
    loop {
        for (space, lease) in &mut leases {
            let op = verb(template.0.clone(), Extent::Waiting(lease.handle));
            match space.entries(op).await.map(|mut found| found.pop()) {
                Ok(None) => {}
                Ok(found) => {
                    lease.forget();
                    // With no await before it, at which a cancelled call would lose the tuple.
                    return Ok(found);
                }
                // Nothing was done, and the host may be back within the wait.
                Err(error) if is_absence(&error) && !is_last => {
                    if timeout(Duration::ZERO, &mut deadline).await.is_ok() {
                        return Err(error);
                    }
                }
                Err(error) => return Err(error),
            }
        }
        if is_last {
            break;
        }
        tokio::select! {
            biased;
            () = &mut deadline => is_last = true,
            () = bell.rings() => {}
        }
    }
    // So that nothing is set aside for a program that exits at once.
    let _ = timeout(RENEWAL, join_all(leases.into_iter().map(|(_, lease)| lease.release()))).await;
    Ok(None)
}

/// Whether a call failed only for want of one host that answers, and changed nothing.
pub(super) fn is_absence(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NoHost | ErrorKind::Timeout | ErrorKind::SeveralHosts)
}
