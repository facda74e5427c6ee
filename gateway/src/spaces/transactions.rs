//! Transactions that span requests. The gateway keeps each alive at its host, so it is the gateway
//! that must abort one whose client has gone quiet.

use std::{collections::HashMap, sync::Mutex};

use axum::{Json, http::StatusCode};
use futures_util::future::join_all;
use rootcast_clock::{Instant, sleep_until};
use rootcast_space::{Space, Transaction};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{
    call::{CallerIdentity, HttpCaller, SpaceCall},
    commits::CommitFuture,
    problem::aborted,
};
use crate::{GatewayState, Problem, drain::WorkGuard, state::lock};

#[derive(Default)]
pub(super) struct HttpTransactions(Mutex<HashMap<String, HttpTransaction>>);

/// An open transaction. Dropping it aborts it.
struct HttpTransaction {
    transaction: Transaction,
    owner: CallerIdentity,
    active_requests: usize,
    used_at: Instant,
    _expiry: AbortOnDropHandle<()>,
    _work: WorkGuard,
}

/// One request's use of a transaction.
pub(super) struct TransactionGuard {
    state: GatewayState,
    id: String,
    /// Whether dropping this guard aborts the transaction.
    pub aborts: bool,
}

pub(super) async fn begin(SpaceCall(caller, _): SpaceCall) -> Result<Json<Value>, Problem> {
    let transaction = caller.committed().await?.begin().await?;
    let HttpCaller { state, identity: owner, .. } = caller;
    let id = state.0.spaces.commits.new_id()?;
    let answer = json!({"transaction": id, "version": transaction.version().to_string()});

    let (mut all, limit) = (lock(&state.0.spaces.transactions.0), state.0.limits.max_transactions);
    let _work = state.0.drain.admit()?;
    if all.len() >= limit {
        return Err(Problem::too_many(format_args!(
            "the gateway has its {limit} open transactions (gateway.max_transactions)"
        )));
    }
    let _expiry = AbortOnDropHandle::new(tokio::spawn(expire(state.clone(), id.clone())));
    all.insert(
        id,
        HttpTransaction {
            transaction,
            owner,
            active_requests: 0,
            used_at: Instant::now(),
            _expiry,
            _work,
        },
    );
    Ok(Json(answer))
}

pub(super) async fn commit(SpaceCall(caller, _): SpaceCall) -> Result<StatusCode, Problem> {
    HttpTransactions::commit(&caller)?.await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn abort(SpaceCall(caller, _): SpaceCall) -> Result<StatusCode, Problem> {
    let (id, all) = (caller.params.transaction()?, &caller.state.0.spaces.transactions.0);
    let open = remove_own(&mut lock(all), id, &caller.identity).ok_or_else(unknown)?;
    open.transaction.abort().await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn expire(state: GatewayState, id: String) {
    let (all, idle_timeout) = (&state.0.spaces.transactions.0, state.0.limits.client_timeout);
    let due = |open: &HttpTransaction| if open.active_requests > 0 { Instant::now() } else { open.used_at } + idle_timeout;
    let next = || lock(all).get(&id).map(due).filter(|due| *due > Instant::now());
    while let Some(due) = next()
        && state.0.closing.run_until_cancelled(sleep_until(due)).await.is_some()
    {}
    lock(all).remove(&id);
}

impl HttpTransactions {
    pub async fn abort_all(&self) {
        let all = std::mem::take(&mut *lock(&self.0));
        join_all(all.into_values().map(|open| open.transaction.abort())).await;
    }

    pub fn acquire(caller: &HttpCaller) -> Result<(Space, TransactionGuard), Problem> {
        let (id, state) = (caller.params.transaction()?, &caller.state);
        let mut all = lock(&state.0.spaces.transactions.0);
        let open = all.get_mut(id).filter(|it| it.owner == caller.identity).ok_or_else(unknown)?;
        open.active_requests += 1;
        let guard = TransactionGuard { state: state.clone(), id: id.into(), aborts: false };
        Ok((Space::clone(&open.transaction), guard))
    }

    /// The outcome of this commit, or of the earlier one that it repeats.
    fn commit(caller: &HttpCaller) -> Result<CommitFuture, Problem> {
        let (id, spaces) = (caller.params.transaction()?, &caller.state.0.spaces);
        // The lock is held to the end, so that a repeat finds the transaction or its outcome.
        let mut all = lock(&spaces.transactions.0);
        let Some(HttpTransaction { transaction, owner, _work, .. }) =
            remove_own(&mut all, id, &caller.identity)
        else {
            return spaces.commits.earlier(id, &caller.identity)?.ok_or_else(unknown);
        };
        Ok(spaces.commits.start(id, owner, async move {
            let _work = _work;
            Ok(transaction.commit().await?)
        }))
    }
}

fn remove_own(
    all: &mut HashMap<String, HttpTransaction>,
    id: &str,
    owner: &CallerIdentity,
) -> Option<HttpTransaction> {
    all.get(id).is_some_and(|open| open.owner == *owner).then(|| all.remove(id)).flatten()
}

/// Another caller's transaction gets the same error, so that ids cannot be probed.
fn unknown() -> Problem {
    aborted(
        "this gateway has no such transaction for this token and user: it was committed or \
         aborted, or was idle for gateway.client_timeout",
    )
}

impl Drop for TransactionGuard {
    fn drop(&mut self) {
        let mut all = lock(&self.state.0.spaces.transactions.0);
        if self.aborts {
            all.remove(&self.id);
        } else if let Some(open) = all.get_mut(&self.id) {
            (open.active_requests, open.used_at) = (open.active_requests - 1, Instant::now());
        }
    }
}
