//! The wait in `start`: until the node has joined, has been refused, or is out of time.

use std::time::Duration;

use rootcast_clock::{Instant, sleep_until, timeout_at};
use rootcast_engine::admission::JoinDecision;

use super::node::Node;
use crate::{
    Error,
    net::{Seeds, join_error},
    runtime::state::NodePhase,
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
    let refusal = seeds.join_status().end().map(|failure| join_error(node.id(), failure));
    let error = match result {
        Ok(JoinResult::Joined) => {
            node.inner.shared.lock().is_address_unchecked = false;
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
    let (shared, clock) = (&node.inner.shared, seeds.clock);
    loop {
        let (join_changed, progress) = (seeds.join_changed.notified(), shared.changed.notified());
        let phase = shared.lock().phase;
        let peers = match phase {
            NodePhase::Joining => None,
            NodePhase::Running => Some(Vec::from_iter(node.peers().iter().map(|it| it.id().0))),
            NodePhase::Leaving | NodePhase::Left | NodePhase::Aborted => {
                return JoinResult::Stopped;
            }
        };
        let deadline = match seeds.join_status().decide(clock.now(), peers.as_deref()) {
            JoinDecision::Joined => return JoinResult::Joined,
            JoinDecision::Refused => return JoinResult::Refused,
            JoinDecision::Pending(deadline) => deadline.map(|at| clock.instant(at)),
        };
        tokio::select! {
            () = join_changed => {}
            () = progress => {}
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
        }
    }
}
