//! The steps of one call: deduplicate, log in, authorize, execute, and keep the answer.

use std::cmp::Ordering;

use bytes::Bytes;

use super::{
    call::{CallContext, CallResult, Caller, Interruption, Need, PendingCall, Step},
    rights::Rights,
    round::Round,
    scans::ScanTicket,
    state::SpaceLeader,
};
use crate::{
    ErrorKind, Version,
    error::invalid,
    rows::{RowResult, catalogue::SpaceRecord, encode, scan::Scan},
    wire::{LeaseId, Op, SpaceAnswer, SpaceRequest},
};

/// The transaction that keeps a call's answer, if the store does not.
fn transaction_of(request: &SpaceRequest) -> Option<LeaseId> {
    match request.op {
        Op::Tuples(Some(number), _) => Some(LeaseId(request.client, number)),
        _ => None,
    }
}

/// Whether a late copy of the call must not run. One of a `Begin` would open its transaction again after a
/// failover or an expiry, with none of its changes, and the client would then commit only the rest.
fn runs_once(op: &Op) -> bool {
    op.changes() || matches!(op, Op::Begin(_))
}

impl SpaceLeader {
    /// The answer is stored in the same round as the change, so a repeat finds both or neither.
    pub fn handle(&mut self, round: &mut dyn Round, call: &mut PendingCall) -> RowResult<Step> {
        self.begin_round(round)?;
        let (scanned, size) = (call.scan.take().zip(call.ticket.take()), round.size());
        let scanned = scanned.as_ref().map(|(scan, ticket)| (&**scan, ticket));
        let (outcome, is_new) = match self.earlier_answer(round, &call.request).transpose() {
            Some(earlier) => (earlier, false),
            None => (self.execute(round, call, scanned), true),
        };
        let answer = match outcome {
            Ok(answer) => answer,
            // The client looks for the space elsewhere, and may come back with the same call.
            Err(Interruption::Refused(error)) if error.kind() == ErrorKind::NoHost => {
                return Ok(Step::Answer(encode(&SpaceAnswer::from(error))));
            }
            Err(Interruption::Refused(error)) => encode(&SpaceAnswer::from(error)),
            Err(Interruption::Needs(need)) => return Ok(Step::Needs(self.admit(need, call))),
            Err(Interruption::Failed(error)) => return Err(error),
        };
        let request = &call.request;
        // A repeat that did nothing is stored too, or its first copy could come late and do something.
        let has_done_nothing = matches!(request.op, Op::Tuples(..) | Op::Begin(_))
            && round.size() == size
            && !request.is_repeat;
        match transaction_of(request) {
            _ if !is_new || !runs_once(&request.op) => {}
            Some(lease_id) => {
                self.transactions.save_answer(lease_id, request.call_id, answer.clone())
            }
            None if has_done_nothing => {}
            None => round.store_answer(request.call_id, answer.clone()),
        }
        Ok(Step::Answer(answer))
    }

    /// It needs no login. Only the client knows its callers, and its password may have changed since.
    fn earlier_answer(
        &self,
        round: &dyn Round,
        request: &SpaceRequest,
    ) -> CallResult<Option<Bytes>> {
        let id = request.call_id;
        let earlier = match transaction_of(request) {
            _ if !runs_once(&request.op) => None,
            Some(lease_id) => self.transactions.saved_answer(lease_id, id)?,
            None if self.jobs.has_call_of(id.caller) => return Err(Need::Turn.into()),
            None => round.stored_answer(id)?.map(|it| (it.number, it.answer)),
        };
        match earlier.map(|(number, answer)| (number.cmp(&id.number), answer)) {
            Some((Ordering::Equal, answer)) => Ok(Some(answer)),
            Some((Ordering::Greater, _)) => {
                Err(invalid("the client has given this call up").into())
            }
            Some((Ordering::Less, _)) | None => Ok(None),
        }
    }

    /// New scans wait for a job that is ready, or it might never be committed.
    fn admit(&mut self, need: Need, call: &mut PendingCall) -> Need {
        match &need {
            Need::Scan(scan, _) if self.jobs.is_ready(scan.version_id.space) => return Need::Turn,
            Need::Scan(scan, _) => call.ticket = Some(self.scans.begin(scan, call.request.call_id)),
            _ => {}
        }
        need
    }

    pub(super) fn rights_of<'a>(&'a self, caller: &'a Caller) -> Rights<'a> {
        Rights { settings: &self.settings, user: caller.user.as_ref() }
    }

    fn execute(
        &mut self,
        round: &mut dyn Round,
        call: &PendingCall,
        scanned: Option<(&Scan, &ScanTicket)>,
    ) -> CallResult<Bytes> {
        if let Op::Progress(call_id) = call.request.op {
            let is_working = self.scans.has_one_for(call_id);
            return Ok(encode(&if is_working { SpaceAnswer::Working } else { SpaceAnswer::Done }));
        }
        let caller = &self.log_in(round, call)?;
        let answer = match call.request.op {
            Op::List => self.list(round, caller)?,
            Op::Stats => self.stats(round)?,
            Op::Create { .. } => self.create(round, call, caller)?,
            Op::Renew(number) => {
                if self.iterators.renew(caller.lease_id(number)).is_none() {
                    self.transactions.renew(caller.lease_id(number))?;
                }
                SpaceAnswer::Done
            }
            Op::AwaitWakeup(number) if self.waiters.is_idle(caller.lease_id(number)) => {
                return Err(Need::Wakeup(caller.lease_id(number)).into());
            }
            Op::AwaitWakeup(_) => SpaceAnswer::Done,
            Op::EndLease(number) => {
                self.end_lease(round, caller.lease_id(number))?;
                SpaceAnswer::Done
            }
            _ => {
                let cx = CallContext { scanned, ..self.enter_space(round, &call.request, caller)? };
                return Ok(cx.reply(&self.execute_in_space(round, call, cx)?));
            }
        };
        Ok(encode(&answer))
    }

    /// Finds the call's space and version, and checks its rights there.
    fn enter_space<'a>(
        &self,
        round: &dyn Round,
        request: &'a SpaceRequest,
        caller: &'a Caller,
    ) -> CallResult<CallContext<'a>> {
        let SpaceRequest { call_id, space: name, op, .. } = request;
        let missing = || ErrorKind::NoHost.because(format_args!("the host has no space {name:?}"));
        let space = SpaceRecord::load(round, name)?.ok_or_else(missing)?;
        let commits_changes = matches!(op, Op::Commit(number) if self.transactions.has_changes(caller.lease_id(*number)));
        self.rights_of(caller).authorize((space.id, name), op, commits_changes)?;
        let Some((version_id, version)) = space.find_version(round, request.version)? else {
            let number = Version(request.version.unwrap_or_default());
            let why = format!("the space {name:?} has no version {number}");
            return Err(ErrorKind::NotFound.because(why).into());
        };
        Ok(CallContext {
            call_id: *call_id,
            name,
            space,
            follows: request.version.is_none(),
            version_id,
            version,
            caller,
            transaction: transaction_of(request),
            now: round.time(),
            latest_time: round.latest_time(),
            scanned: None,
        })
    }

    fn execute_in_space(
        &mut self,
        round: &mut dyn Round,
        call: &PendingCall,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        let lease = |number: &u64| cx.caller.lease_id(*number);
        match &call.request.op {
            Op::Tuples(_, op) => self.operate(round, op, cx),
            Op::UndoTake(number) => self.undo_take(round, *number, cx),
            // Its answer replaces that of the take.
            Op::ForgetTake => Ok(SpaceAnswer::Done),
            Op::Begin(number) => {
                Ok(self.transactions.begin(lease(number), cx.holder(), cx.version_id)?)
            }
            Op::Prepare(number) => Ok(self.transactions.prepare(lease(number))?),
            Op::Commit(number) => self.commit(round, lease(number), cx),
            Op::Page { template, after, limit, iterator: None } => {
                self.page(round, template, (*after, *limit), cx)
            }
            Op::Page { template, after, limit, iterator: Some(number) } => {
                self.iterator_page(lease(number), template, (*after, *limit), cx)
            }
            Op::Watch { lease_number, template, kinds, after } => self.watch(
                round,
                lease(lease_number),
                (template.clone(), kinds.clone()),
                *after,
                cx,
            ),
            Op::Versions => Ok(SpaceAnswer::Versions(cx.space.version_infos(round)?)),
            Op::CreateVersion(number, text) => self.create_version(round, *number, text, cx),
            Op::Describe(text) => super::versions::describe(round, text, cx),
            Op::Grant { user, right, is_given } => {
                self.grant(round, user, (cx.space.id, *right), *is_given)
            }
            Op::Grants => self.grants(round, cx),
            Op::Users => self.users(round),
            Op::RemoveUser(name) => self.remove_user(round, name, cx.caller.name()),
            Op::SetPassword(login) => self.set_password(round, login, call.new_hash.as_deref()),
            Op::Signatures => Err(Need::Signatures(cx.version_id).into()),
            Op::Activity { after } => {
                Ok(SpaceAnswer::Activity(self.activity.after(cx.version_id, *after)))
            }
            _ => Ok(SpaceAnswer::Version(cx.version)),
        }
    }
}
