//! The leader's loop. Each *round* decides on all calls that are waiting, and makes one log entry of
//! their writes. The next round begins when that is committed, so every decision is made on the true
//! state, and one sync serves all that came meanwhile.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::{confirmed_term, hand_over, membership::MembershipGoal, system::SystemLeader};
use crate::{
    database::View,
    error::Result,
    group::Group,
    platform::PlantedFault,
    service::{
        RecentWrites, Reply, Round, RoundStart, SYSTEM_SERVICE, ServiceCall, ServiceLeader,
        StateSnapshot, answers,
    },
};

const MAX_CALLS_PER_ROUND: usize = 1024;
/// How many reads may use the disk at once.
const MAX_READS: usize = 4;

/// What a leader keeps from round to round.
struct LeaderState {
    group: Arc<Group>,
    goal: Arc<MembershipGoal>,
    /// Empty before the first round.
    services: Vec<(u8, Box<dyn ServiceLeader>)>,
    waiting: VecDeque<ServiceCall>,
    wake_at: Option<Instant>,
}

/// Returns when a round does not stand. What the services remember is then of no use.
pub(super) async fn run(
    group: &Arc<Group>,
    term: u64,
    goal: &Arc<MembershipGoal>,
    calls: &mut mpsc::Receiver<ServiceCall>,
) {
    let mut recent = RecentWrites::none(group.disk.version());
    let Ok(()) = group.disk.flush().await else { return };
    let (services, waiting, wake_at) = Default::default();
    let mut state =
        LeaderState { group: group.clone(), goal: goal.clone(), services, waiting, wake_at };
    let (mut replying, reads) = (JoinSet::new(), Arc::new(Semaphore::new(MAX_READS)));
    loop {
        let start = RoundStart {
            platform: group.disk.platform().clone(),
            instant: Instant::now(),
            clock: group.majority_clock(),
            epoch: group.identity.epoch,
            room: room_of_majority(group),
            removal_room: group.disk.folder().room().for_removal(),
        };
        let outages = group.unstored_outages();
        let outage_count = outages.len();
        let decided = group.disk.read(move |view| {
            Ok(state.decide((view, recent), start, outages)?.map(|it| (state, it.finish())))
        });
        let Ok(Some(decided)) = hand_over::if_stuck(group, decided).await else { return };
        let (change, replies);
        (state, (change, replies, recent)) = decided;
        let stands = if !change.writes.is_empty() {
            let Ok(written) = group.raft.client_write(change).await else { return };
            // The followers may have been a majority, but a backup of the leader must have all answers.
            group.disk.synced(written.log_id.index()).await;
            written.data && **written.log_id.committed_leader_id() == term
        } else {
            replies.is_empty()
                || group.disk.platform().has_fault(PlantedFault::ReadWithoutQuorum)
                || confirmed_term(group).await == Some(term)
        };
        if !stands {
            return;
        }
        group.note_outages_stored(outage_count);
        for (call, reply) in replies {
            match reply {
                Reply::Now(answer) => drop(call.responder.send(Ok(answer))),
                reply => {
                    drop(replying.spawn(reply_later(group.clone(), reads.clone(), call, reply)))
                }
            }
        }
        while let Some(resumed) = replying.try_join_next() {
            state.waiting.extend(resumed.ok().flatten());
        }
        // A timer would round a time that has come up to the next millisecond.
        while state.waiting.is_empty() && state.wake_at.is_none_or(|it| it > Instant::now()) {
            let wake_at = state.wake_at.unwrap_or_else(Instant::now);
            tokio::select! {
                biased;
                Some(call) = calls.recv() => state.waiting.push_back(call),
                Some(resumed) = replying.join_next() => state.waiting.extend(resumed.ok().flatten()),
                () = sleep_until(wake_at), if state.wake_at.is_some() => break,
                else => return,
            }
        }
        while state.waiting.len() < MAX_CALLS_PER_ROUND
            && let Ok(call) = calls.try_recv()
        {
            state.waiting.push_back(call);
        }
    }
}

/// The leader needs the room too, since it cannot lead without its own copy.
fn room_of_majority(group: &Group) -> u64 {
    let others = group.raft.voter_ids().filter(|it| *it != group.identity.replica);
    let mut rooms = Vec::from_iter(others.map(|it| (group.is_reachable(it), group.room_of(it))));
    rooms.sort_unstable_by(|one, other| other.cmp(one));
    let needed = rooms.iter().take(rooms.len().div_ceil(2)).map(|(_, room)| *room);
    needed.fold(group.room_of(group.identity.replica), u64::min)
}

/// Returns the call if it is to be decided on again.
async fn reply_later(
    group: Arc<Group>,
    reads: Arc<Semaphore>,
    mut call: ServiceCall,
    reply: Reply,
) -> Option<ServiceCall> {
    let (service, mut outcome) = (call.service, None);
    let answer = async {
        match reply {
            Reply::Now(answer) => Some(answer),
            Reply::Later(answer) => Some(answer.await),
            Reply::Resume(work) => {
                outcome = Some(work(group.local_state(service)).await);
                None
            }
            Reply::Read(read) => {
                let permit = reads.acquire_owned().await;
                let read = move |view: View| {
                    let _permit = permit;
                    read(StateSnapshot { view: &view, service })
                };
                group.disk.read_applied(read).await.ok()
            }
        }
    };
    let answer = tokio::select! {
        biased;
        () = call.responder.closed() => None,
        answer = answer => answer,
    };
    match answer {
        Some(answer) => call.responder.send(Ok(answer)).ok().and(None),
        None => outcome.is_some().then(|| ServiceCall { outcome, ..call }),
    }
}

impl LeaderState {
    /// `None` if the state has changed by an entry that is not this leader's last.
    fn decide(
        &mut self,
        (view, recent): (View, RecentWrites),
        start: RoundStart,
        outages: Vec<Range<u64>>,
    ) -> Result<Option<Round>> {
        if self.group.disk.version().max(view.applied().version) != recent.version() {
            return Ok(None);
        }
        let mut round = Round::new(view, recent, start);
        if self.services.is_empty() {
            let system =
                SystemLeader::new(&self.group, &self.goal, &mut round.of_service(SYSTEM_SERVICE))?;
            self.services.push((SYSTEM_SERVICE, Box::new(system)));
            for service in &self.group.services {
                let number = service.number();
                self.services.push((number, service.lead(&mut round.of_service(number))?));
            }
        }
        for outage in outages {
            round.of_service(SYSTEM_SERVICE).add_outage(outage)?;
        }
        while !round.is_full()
            && let Some(call) = self.waiting.pop_front()
        {
            if !call.is_abandoned() {
                self.decide_call(&mut round, call)?;
            }
        }
        self.wake_at = None;
        for (number, service) in &mut self.services {
            let wake_at = service.advance(&mut round.of_service(*number))?;
            self.wake_at = self.wake_at.into_iter().chain(wake_at).min();
        }
        Ok(Some(round))
    }

    fn decide_call(&mut self, round: &mut Round, call: ServiceCall) -> Result<()> {
        let mut system = round.of_service(SYSTEM_SERVICE);
        if let Some(id) = call.id
            && let Some(answers::StoredAnswer { number, answer, .. }) =
                answers::load(&system, id)?.filter(|it| it.number >= id.number)
        {
            match number == id.number {
                true => system.reply(call, Reply::Now(vec![answer])),
                false => call.refuse("its caller has made a later call"),
            }
            return Ok(());
        }
        match self.services.iter_mut().find(|(number, _)| *number == call.service) {
            Some((number, service)) => return service.decide(&mut round.of_service(*number), call),
            None => call.refuse("its leader does not keep this kind of data"),
        }
        Ok(())
    }
}
