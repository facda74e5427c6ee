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
    call::{Call, Caller, Identity},
    commits::Outcome,
    problem::aborted,
};
use crate::{Problem, Site, drain::Work, site::lock};

#[derive(Default)]
pub(super) struct Transactions(Mutex<HashMap<String, Open>>);

/// To drop it is to abort it.
struct Open {
    transaction: Transaction,
    owner: Identity,
    holds: usize,
    used_at: Instant,
    _expiry: AbortOnDropHandle<()>,
    _work: Work,
}

/// One request's use of a transaction.
pub(super) struct Hold {
    site: Site,
    id: String,
    /// Whether to drop this is to abort the transaction.
    pub aborts: bool,
}

pub(super) async fn begin(Call(caller, _): Call) -> Result<Json<Value>, Problem> {
    let transaction = caller.committed().await?.begin().await?;
    let Caller { site, identity: owner, .. } = caller;
    let id = site.0.spaces.commits.new_id()?;
    let answer = json!({"transaction": id, "version": transaction.version().to_string()});

    let (mut all, limit) = (lock(&site.0.spaces.transactions.0), site.0.limits.max_transactions);
    let _work = site.0.drain.admit()?;
    if all.len() >= limit {
        return Err(Problem::too_many(format_args!(
            "the gateway has its {limit} open transactions (gateway.max_transactions)"
        )));
    }
    let _expiry = AbortOnDropHandle::new(tokio::spawn(expire(site.clone(), id.clone())));
    all.insert(id, Open { transaction, owner, holds: 0, used_at: Instant::now(), _expiry, _work });
    Ok(Json(answer))
}

pub(super) async fn commit(Call(caller, _): Call) -> Result<StatusCode, Problem> {
    Transactions::commit(&caller)?.await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn abort(Call(caller, _): Call) -> Result<StatusCode, Problem> {
    let (id, all) = (caller.place.transaction()?, &caller.site.0.spaces.transactions.0);
    let open = remove_own(&mut lock(all), id, &caller.identity).ok_or_else(unknown)?;
    open.transaction.abort().await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn expire(site: Site, id: String) {
    let (all, patience) = (&site.0.spaces.transactions.0, site.0.limits.client_timeout);
    let due = |open: &Open| if open.holds > 0 { Instant::now() } else { open.used_at } + patience;
    let next = || lock(all).get(&id).map(due).filter(|due| *due > Instant::now());
    while let Some(due) = next()
        && site.0.closing.run_until_cancelled(sleep_until(due)).await.is_some()
    {}
    lock(all).remove(&id);
}

impl Transactions {
    pub async fn abort_all(&self) {
        let all = std::mem::take(&mut *lock(&self.0));
        join_all(all.into_values().map(|open| open.transaction.abort())).await;
    }

    pub fn hold(caller: &Caller) -> Result<(Space, Hold), Problem> {
        let (id, site) = (caller.place.transaction()?, &caller.site);
        let mut all = lock(&site.0.spaces.transactions.0);
        let open = all.get_mut(id).filter(|it| it.owner == caller.identity).ok_or_else(unknown)?;
        open.holds += 1;
        let hold = Hold { site: site.clone(), id: id.into(), aborts: false };
        Ok((Space::clone(&open.transaction), hold))
    }

    /// The outcome of this commit, or of the earlier one that it repeats.
    fn commit(caller: &Caller) -> Result<Outcome, Problem> {
        let (id, spaces) = (caller.place.transaction()?, &caller.site.0.spaces);
        // Held to the end, so that a repeat finds the transaction or its outcome.
        let mut all = lock(&spaces.transactions.0);
        let Some(Open { transaction, owner, _work, .. }) =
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

fn remove_own(all: &mut HashMap<String, Open>, id: &str, owner: &Identity) -> Option<Open> {
    all.get(id).is_some_and(|open| open.owner == *owner).then(|| all.remove(id)).flatten()
}

/// The same for another's transaction, so that ids cannot be probed.
fn unknown() -> Problem {
    aborted(
        "this gateway has no such transaction for this token and user: it was committed or \
         aborted, or was idle for gateway.client_timeout",
    )
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut all = lock(&self.site.0.spaces.transactions.0);
        if self.aborts {
            all.remove(&self.id);
        } else if let Some(open) = all.get_mut(&self.id) {
            (open.holds, open.used_at) = (open.holds - 1, Instant::now());
        }
    }
}
