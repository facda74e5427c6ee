//! The leader's calls. Each is decoded, and then handled by the state machine until it has an answer.

use std::{
    collections::{BTreeMap, VecDeque},
    future::ready,
    mem,
    sync::Arc,
    time::Duration,
};

use rootcast_store::service::{
    LocalState, ServiceCall, ServiceLeader, Transaction, answers::AnswerSweep,
};
use tokio::time::Instant;

use super::{
    Shared,
    authenticator::{run_blocking, stopping},
    names::refuse_other_hosts,
};
use crate::{
    Error, ErrorKind,
    error::invalid,
    leader::{Need, PendingCall, SpaceLeader, Step},
    limits::RENEWAL_INTERVAL,
    lock,
    rows::{RowResult, counts, encode, version::VersionRows},
    wire::{self, LeaseId, SpaceAnswer, SpaceRequest},
};

/// A larger call is decoded and checked on another thread.
const LARGE_CALL_BYTES: usize = 16 << 10;
/// After this long, a call that waits for a job is told that this makes progress. It is below a client's
/// shortest timeout.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct CallHandler {
    shared: Arc<Shared>,
    leader: SpaceLeader,
    sweep: AnswerSweep,
    /// The calls that wait for a job, the oldest first.
    parked: VecDeque<(Instant, ServiceCall, OpenCall)>,
    awaiting_wakeup: BTreeMap<LeaseId, (Instant, ServiceCall)>,
    /// When each of those is answered at the latest, in order.
    wakeup_deadlines: VecDeque<(Instant, LeaseId)>,
}

struct OpenCall {
    pending: Box<PendingCall>,
    name_claim: Option<Arc<str>>,
}

/// What a call comes back with from other threads.
type Resumed = Result<OpenCall, Error>;

impl CallHandler {
    pub fn load(shared: Arc<Shared>, transaction: &mut Transaction<'_>) -> RowResult<Self> {
        let passwords = shared.authenticator.verified.clone();
        let (leader, created) =
            SpaceLeader::load(transaction, shared.network.id(), &shared.configuration, passwords)?;
        if !created.is_empty() {
            *lock(&shared.created) = created;
        }
        let (parked, awaiting_wakeup, wakeup_deadlines) = Default::default();
        let sweep = AnswerSweep::new(transaction.instant());
        Ok(Self { shared, leader, sweep, parked, awaiting_wakeup, wakeup_deadlines })
    }

    fn handle(
        &mut self,
        transaction: &mut Transaction<'_>,
        call: ServiceCall,
        mut open: OpenCall,
    ) -> RowResult<()> {
        let now = transaction.instant();
        match self.leader.handle(transaction, &mut open.pending)? {
            Step::Answer(answer) => match open.name_claim {
                None => transaction.answer(call, vec![answer]),
                Some(claim) => transaction.answer_later(call, async {
                    drop(claim);
                    vec![answer]
                }),
            },
            Step::Needs(Need::Turn) => self.parked.push_back((now + PROGRESS_INTERVAL, call, open)),
            Step::Needs(Need::Wakeup(lease_id)) => {
                self.awaiting_wakeup.insert(lease_id, (now + RENEWAL_INTERVAL, call));
                self.wakeup_deadlines.push_back((now + RENEWAL_INTERVAL, lease_id));
            }
            Step::Needs(Need::Signatures(version_id)) => {
                transaction.answer_by_reading(call, move |map| {
                    let signatures =
                        counts::signatures(&map, &VersionRows::open(&map, version_id)?)?;
                    Ok(vec![encode(&SpaceAnswer::Signatures(signatures))])
                })
            }
            Step::Needs(need) => {
                let shared = self.shared.clone();
                transaction.resume_after(call, |state| meet(need, open, shared, state));
            }
        }
        Ok(())
    }

    fn answer_woken(&mut self, transaction: &mut Transaction<'_>) {
        let (now, mut woken) = (transaction.instant(), self.leader.take_wakeups());
        while let Some((_, lease_id)) = self.wakeup_deadlines.pop_front_if(|(at, _)| *at <= now) {
            woken.extend(
                self.awaiting_wakeup.get(&lease_id).filter(|it| it.0 <= now).map(|_| lease_id),
            );
        }
        for (_, call) in woken.iter().filter_map(|lease_id| self.awaiting_wakeup.remove(lease_id)) {
            transaction.answer(call, vec![encode(&SpaceAnswer::Done)]);
        }
    }
}

impl ServiceLeader for CallHandler {
    fn decide(
        &mut self,
        transaction: &mut Transaction<'_>,
        mut call: ServiceCall,
    ) -> RowResult<()> {
        let (body, is_repeat) = (call.body().clone(), call.is_repeat());
        let resumed = match call.take_outcome::<Resumed>() {
            Some(resumed) => resumed,
            None if body.len() <= LARGE_CALL_BYTES => decode(&body, is_repeat),
            None => {
                let decoding = async move { run_blocking(move || decode(&body, is_repeat)).await? };
                transaction.resume_after(call, |_| decoding);
                return Ok(());
            }
        };
        let answer = match resumed {
            Ok(open) => return self.handle(transaction, call, open),
            Err(error) if error.kind() == ErrorKind::Timeout => {
                SpaceAnswer::Retry(error.kind(), error.to_string())
            }
            Err(error) => error.into(),
        };
        transaction.answer(call, vec![encode(&answer)]);
        Ok(())
    }

    fn advance(&mut self, transaction: &mut Transaction<'_>) -> RowResult<Option<Instant>> {
        if self.leader.advance_jobs(transaction)? {
            for (_, call, open) in mem::take(&mut self.parked) {
                transaction.resume_after(call, |_| ready(Resumed::Ok(open)));
            }
        }
        let now = transaction.instant();
        while let Some((_, call, _)) = self.parked.pop_front_if(|(at, ..)| *at <= now) {
            transaction.answer(call, vec![encode(&SpaceAnswer::Working)]);
        }
        let own = [self.leader.finish_round(transaction)?, Some(self.sweep.advance(transaction)?)];
        self.answer_woken(transaction);
        // While a wait has a lease, the leader's rounds come often enough for its deadline.
        let is_unattended = own[0].is_none() && !self.awaiting_wakeup.is_empty();
        let wakeup = self.wakeup_deadlines.front().filter(|_| is_unattended).map(|it| it.0);
        Ok(own.into_iter().chain([self.parked.front().map(|it| it.0), wakeup]).flatten().min())
    }
}

fn decode(body: &[u8], is_repeat: bool) -> Resumed {
    let unreadable = || invalid("the host cannot read this call: it is malformed or past a limit");
    let mut request: SpaceRequest = wire::decode(body).ok_or_else(unreadable)?;
    request.check()?;
    request.is_repeat |= is_repeat;
    Ok(OpenCall { pending: PendingCall::new(request).into(), name_claim: None })
}

/// Meets a need that takes another thread, or the network.
async fn meet(need: Need, mut open: OpenCall, shared: Arc<Shared>, state: LocalState) -> Resumed {
    let pending = &mut open.pending;
    match need {
        Need::PasswordCheck(login, hash) => {
            let is_right = shared.authenticator.check(&login, &hash).await?;
            pending.rejected_hash = (!is_right).then_some(hash);
        }
        Need::PasswordHash(password) => {
            pending.new_hash = Some(shared.authenticator.hash(password).await?)
        }
        Need::NameCheck => {
            let (name, own) = (pending.request.space.clone(), Some(state.store().1));
            open.name_claim = Some(shared.names.claim(&name));
            pending.name_check =
                Some(refuse_other_hosts(&*shared.network, |_, store| store == own, &[name]).await);
        }
        Need::Scan(scan, iterator) => {
            pending.scan =
                Some(shared.scanner.run(&state, scan, iterator).await.map_err(|_| stopping())?);
        }
        Need::Signatures(_) | Need::Turn | Need::Wakeup(_) => {}
    }
    Ok(open)
}
