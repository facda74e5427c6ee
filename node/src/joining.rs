//! The wait in `start`: until the node has joined, has been turned away, or is out of time.

use std::time::Duration;

use rootcast_clock::{Instant, sleep_until, timeout_at};

use crate::{
    Error, Node, Peer,
    net::{Seeds, Verdict},
    state::Phase,
};

const FIRST_WARNING: Duration = Duration::from_secs(4);

pub(crate) async fn await_join(
    node: Node,
    seeds: &Seeds,
    timeout: Option<Duration>,
) -> Result<Node, Error> {
    let outcome = match timeout {
        Some(timeout) => rootcast_clock::timeout(timeout, outcome(&node, seeds)).await,
        None => Ok(outcome_at_last(&node, seeds).await),
    };
    let timeout = timeout.unwrap_or(Duration::MAX);
    let refusal = seeds.outlook().end(node.id());
    let error = match outcome {
        Ok(Outcome::Joined) => {
            node.0.shared.lock().is_address_unchecked = false;
            refusal.inspect(|refusal| tracing::warn!("joined all the same: {refusal}"));
            return Ok(node);
        }
        Ok(Outcome::Stopped) => Error::ShutDown,
        Ok(Outcome::TurnedAway) => refusal.unwrap_or(Error::ShutDown),
        Err(_) => refusal
            .filter(|_| !seeds.outlook().is_admitted())
            .unwrap_or_else(|| Error::JoinFailed { attempts: seeds.attempts(), timeout }),
    };
    node.abort().await;
    Err(error)
}

enum Outcome {
    Joined,
    TurnedAway,
    Stopped,
}

/// With no timeout there is no error to say what is wrong, so the log does, at growing pauses.
async fn outcome_at_last(node: &Node, seeds: &Seeds) -> Outcome {
    let (start, mut waited) = (Instant::now(), FIRST_WARNING);
    loop {
        if let Ok(outcome) = timeout_at(start + waited, outcome(node, seeds)).await {
            return outcome;
        }
        let so_far = Error::JoinFailed { attempts: seeds.attempts(), timeout: waited };
        tracing::warn!("still trying, but {so_far}");
        waited *= 2;
    }
}

async fn outcome(node: &Node, seeds: &Seeds) -> Outcome {
    let (shared, outlook) = (&node.0.shared, seeds.outlook());
    loop {
        let (news, progress) = (outlook.changed(), shared.changed.notified());
        let phase = shared.lock().phase;
        if phase == Phase::Running {
            outlook.note_peers(node.peers().iter().map(Peer::id));
        }
        let fails_at = match (outlook.verdict(), phase) {
            (_, Phase::Leaving | Phase::Left | Phase::Aborted) => return Outcome::Stopped,
            (Verdict::Clear, Phase::Running) => return Outcome::Joined,
            (Verdict::Clear | Verdict::Open, _) => None,
            (Verdict::FailsAt(at), _) if at <= Instant::now() => return Outcome::TurnedAway,
            (Verdict::FailsAt(at), _) => Some(at),
        };
        tokio::select! {
            () = news => {}
            () = progress => {}
            () = sleep_until(fails_at.unwrap_or_else(Instant::now)), if fails_at.is_some() => {}
        }
    }
}
