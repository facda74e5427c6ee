//! `space lock`: runs a command while it holds a lock.

use std::{future::pending, time::Duration};

use humantime::format_duration;
use rootcast_clock::timeout;
use rootcast_space::{Lock, Space};

use super::args::LockArgs;
use crate::{
    context::{CommandContext, CommandResult, unless_stopped},
    failure::{Failure, printable},
    worker::Program,
};

/// A lock counts as lost while a fifth of its lease is left. A command has half of that to end.
const GRACE_PER_LEASE: u32 = 10;

pub async fn run(args: LockArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let LockArgs { target, key, lease, wait, command } = args;
    let program = Program::find(&command)?.expect("the grammar requires a command");
    let space = cx.open(&target).await?;
    let lock = unless_stopped(cx.stop, acquire(&space, &key, lease, wait)).await?;
    let variables = [("ROOTCAST_FENCING_NUMBER", lock.fencing_number().to_string())];
    let (stop, stop_timeout) = (cx.stop, cx.config.timeout);
    let terminate = async {
        tokio::select! {
            () = stop.requested() => {}
            () = lock.lost() => {}
        }
    };
    let kill = async {
        tokio::select! {
            () = stop.requested_and_waited(stop_timeout) => {}
            () = async { lock.lost().await; rootcast_clock::sleep(lease / GRACE_PER_LEASE).await } => {}
        }
    };
    let outcome = tokio::select! {
        outcome = program.run_until(&variables, terminate) => Some(outcome),
        () = kill => None,
    };
    if !lock.is_held() {
        let text = format!("lost the lock {key:?}, and ended {}", program.name());
        return Err(Failure::Unconfirmed(printable(&text)).into());
    } else if let Err(error) = lock.release().await {
        cx.console
            .note(printable(&format!("warning: the lock is held until its lease ends: {error}")));
    }
    match outcome {
        Some(Err(error)) if !stop.is_requested() => {
            Err(Failure::Responder(printable(&format!("{} {error}", program.name()))).into())
        }
        _ => Ok(()),
    }
}

async fn acquire(
    space: &Space,
    key: &str,
    lease: Duration,
    wait: Option<Duration>,
) -> Result<Lock, Failure> {
    let Some(wait) = wait else { return Ok(space.lock(key, lease).await?) };
    if let Some(lock) = space.try_lock(key, lease).await? {
        return Ok(lock);
    }
    let waiting =
        async { if wait.is_zero() { pending().await } else { space.lock(key, lease).await } };
    let held = || format!("another held the lock {key:?} for all of {}", format_duration(wait));
    Ok(timeout(wait, waiting).await.map_err(|_| Failure::Unconfirmed(printable(&held())))??)
}
