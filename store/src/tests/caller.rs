//! A client of the simulated store, which records all that it does.

use rand::{RngExt, SeedableRng};
use rootcast_store_client::{CallError, wire::CallId};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    history::History,
    registers::{Action, Outcome},
};
use crate::simulation::{Cluster, HEARTBEAT, Random, SimulatedClient, TICK};

pub const REGISTERS: u8 = 3;
/// It is only appended to, so its last list shows every write to it that was lost or doubled.
pub const LEDGER: u8 = 0;
/// Each write without an answer doubles the checker's work.
const MAX_WRITES_GIVEN_UP: u32 = 2;

#[derive(Clone)]
pub struct Caller {
    pub client: SimulatedClient,
    history: History,
}

impl Caller {
    pub fn new(cluster: &mut Cluster, history: &History) -> Self {
        Self { client: SimulatedClient::new(cluster), history: history.clone() }
    }

    /// `None` if it has no answer after so many heartbeats.
    pub async fn try_call(&self, register: u8, action: Action, patience: u32) -> Option<Outcome> {
        let (store, number) = (self.client.store().await, self.history.begin(register, action));
        let id = CallId { caller: self.client.address as u128, number: number as u64 };
        let call = action.call(register, Some(id).filter(|_| !action.is_read()));
        match store.call_within(&call, HEARTBEAT * patience).await {
            Ok(answer) => {
                self.history.end(number, Outcome::of(&answer.body));
                Some(Outcome::of(&answer.body))
            }
            Err(CallError::Timeout) => None,
            Err(error) => panic!("{action:?} has failed: {error}"),
        }
    }

    /// Runs the cluster until the call is answered.
    pub fn call(&self, cluster: &mut Cluster, register: u8, action: Action) -> Outcome {
        let this = self.clone();
        let call = cluster.spawn(async move { this.try_call(register, action, u32::MAX).await });
        cluster.finish(&format!("{action:?} is answered"), call).unwrap()
    }

    /// Makes random calls until it is stopped.
    pub async fn work(self, seed: u64, does_write: bool, stopping: CancellationToken) {
        let (mut random, mut writes_given_up) = (Random::seed_from_u64(seed), 0);
        let mut last_seen = [None; REGISTERS as usize];
        for new in self.client.address as u32 * 10_000.. {
            let pause = TICK * random.random_range(0..if does_write { 60 } else { 30 });
            if stopping.run_until_cancelled(sleep(pause)).await.is_none() {
                return;
            }
            let register = random.random_range(0..REGISTERS);
            let action = match random.random_range(0..if does_write { 10 } else { 2 }) {
                0 => Action::Read,
                1 => Action::ReadLater,
                _ if register == LEDGER => Action::Append(new),
                2..=3 => Action::Write(new),
                4..=6 => Action::Swap { expected: last_seen[usize::from(register)], new },
                7..=8 => Action::Append(new),
                _ => Action::Delete,
            };
            let may_give_up = action.is_read() || writes_given_up < MAX_WRITES_GIVEN_UP;
            let patience = if may_give_up { random.random_range(5..100) } else { u32::MAX };
            match self.try_call(register, action, patience).await {
                Some(Outcome::Found(list)) => {
                    last_seen[usize::from(register)] = action.applied_to(&list).pop();
                }
                Some(Outcome::Full) => {}
                None => writes_given_up += u32::from(!action.is_read()),
            }
        }
    }
}
