//! The wait in `start`: until the node has joined, has been refused, or is out of time.

use std::time::Duration;

use rootcast_clock::{Instant, sleep_until, timeout_at};

use crate::{
    Error, Node, Peer,
    net::{JoinDecision, Seeds},
    state::NodePhase,
};

const FIRST_WARNING: Duration = Duration::from_secs(4);

pub(crate) async fn await_join(
    node: Node,
    seeds: &Seeds,
    timeout: Option<Duration>,
) -> Result<Node, Error> {
    let result = match timeout {
        Some(timeout) => rootcast_clock::timeout(timeout, wait_for_result(&node, seeds)).await,
        None => Ok(wait_with_warnings(&node, seeds).await),
    };
    let timeout = timeout.unwrap_or(Duration::MAX);
    let refusal = seeds.join_status().end(node.id());
    let error = match result {
        Ok(JoinResult::Joined) => {
            node.0.shared.lock().is_address_unchecked = false;
            refusal.inspect(|refusal| tracing::warn!("joined all the same: {refusal}"));
            return Ok(node);
        }
        Ok(JoinResult::Stopped) => Error::ShutDown,
        Ok(JoinResult::Refused) => refusal.unwrap_or(Error::ShutDown),
        Err(_) => refusal
            .filter(|_| !seeds.join_status().is_admitted())
            .unwrap_or_else(|| Error::JoinFailed { attempts: seeds.attempts(), timeout }),
    };
    node.abort().await;
    Err(error)
}

enum JoinResult {
    Joined,
    Refused,
    Stopped,
}

/// With no timeout there is no error to say what is wrong, so this logs warnings, at doubling
/// intervals.
async fn wait_with_warnings(node: &Node, seeds: &Seeds) -> JoinResult {
    let (start, mut waited) = (Instant::now(), FIRST_WARNING);
    loop {
        if let Ok(result) = timeout_at(start + waited, wait_for_result(node, seeds)).await {
            return result;
        }
        let so_far = Error::JoinFailed { attempts: seeds.attempts(), timeout: waited };
        tracing::warn!("still trying, but {so_far}");
        waited *= 2;
    }
}

async fn wait_for_result(node: &Node, seeds: &Seeds) -> JoinResult {
    let (shared, join_status) = (&node.0.shared, seeds.join_status());
    loop {
        let (status_changed, progress) = (join_status.changed(), shared.changed.notified());
        let phase = shared.lock().phase;
        if phase == NodePhase::Running {
            join_status.check_peers(node.peers().iter().map(Peer::id));
        }
        let fails_at = match (join_status.decision(), phase) {
            (_, NodePhase::Leaving | NodePhase::Left | NodePhase::Aborted) => {
                return JoinResult::Stopped;
            }
            (JoinDecision::CanSucceed, NodePhase::Running) => return JoinResult::Joined,
            (JoinDecision::CanSucceed | JoinDecision::Undecided, _) => None,
            (JoinDecision::FailsAt(at), _) if at <= Instant::now() => return JoinResult::Refused,
            (JoinDecision::FailsAt(at), _) => Some(at),
        };
        tokio::select! {
            () = status_changed => {}
            () = progress => {}
            () = sleep_until(fails_at.unwrap_or_else(Instant::now)), if fails_at.is_some() => {}
        }
    }
}
