//! A leader whose rounds, clocks and disk the test drives.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use bytes::Bytes;
use rootcast_store::service::{ReadState, answers::StoredAnswer};
use rootcast_store_client::wire::CallId;
use tokio::time::Instant;

use crate::{
    ErrorKind, Template, Tuple,
    leader::{Configuration, Need, PendingCall, Round, SpaceLeader, Step, VerifiedPasswords},
    rows::{Map, RowResult, catalogue::Settings, memory::MemoryMap},
    wire::{self, Cardinality, Op, SpaceAnswer, SpaceRequest, TupleOp},
};

pub const NAME: &str = "jobs";
const REMOVAL_ROOM: u64 = 64 << 10;

pub struct MemoryRound {
    pub rows: MemoryMap,
    pub time: i64,
    /// How far the time may jump, in milliseconds.
    pub clock_doubt: i64,
    /// The bytes that the rows may take.
    pub disk: Option<usize>,
    instant: Instant,
    written: usize,
    answers: BTreeMap<u128, (u64, Bytes)>,
}

impl MemoryRound {
    pub fn used(&self) -> usize {
        self.rows.0.iter().map(|(key, value)| key.len() + value.len()).sum()
    }
}

impl ReadState for MemoryRound {
    fn get(&self, key: &[u8]) -> RowResult<Option<Bytes>> {
        self.rows.get(key)
    }

    fn keys(&self, range: Range<&[u8]>, limit: usize) -> RowResult<Vec<Bytes>> {
        self.rows.keys(range, limit)
    }
}

impl Map for MemoryRound {
    fn put(&mut self, key: &[u8], value: Bytes) {
        self.written += key.len() + value.len();
        self.rows.put(key, value);
    }

    fn delete(&mut self, key: &[u8]) {
        self.written += key.len();
        self.rows.delete(key);
    }
}

impl Round for MemoryRound {
    fn time(&self) -> i64 {
        self.time
    }

    fn latest_time(&self) -> i64 {
        self.time + self.clock_doubt
    }

    fn instant(&self) -> Instant {
        self.instant
    }

    fn random(&self) -> u64 {
        7
    }

    fn epoch(&self) -> u64 {
        1
    }

    fn size(&self) -> usize {
        self.written
    }

    fn room(&self) -> u64 {
        self.disk.map_or(u64::MAX, |disk| disk.saturating_sub(self.used()) as u64)
    }

    fn removal_room(&self) -> u64 {
        self.room().max(REMOVAL_ROOM)
    }

    fn claim_room(&mut self, bytes: usize) -> bool {
        bytes as u64 <= self.room()
    }

    fn stored_answer(&self, id: CallId) -> RowResult<Option<StoredAnswer>> {
        let stored = self.answers.get(&id.caller).cloned();
        Ok(stored.map(|(number, answer)| StoredAnswer { number, time: 0, answer }))
    }

    fn store_answer(&mut self, id: CallId, answer: Bytes) {
        self.answers.insert(id.caller, (id.number, answer));
    }
}

pub struct TestLeader {
    pub round: MemoryRound,
    state: SpaceLeader,
    calls: u64,
}

fn load(round: &mut MemoryRound) -> SpaceLeader {
    let configuration = Configuration {
        settings: Some(Settings { admins: ["root".into()].into(), ..Settings::default() }),
        admins: vec![("root".into(), String::new())],
        spaces: [NAME.into()].into(),
    };
    SpaceLeader::load(round, node(), &configuration, VerifiedPasswords::new(b"key").into())
        .unwrap()
        .0
}

fn node() -> rootcast_base::NodeId {
    "0".repeat(32).parse().unwrap()
}

impl TestLeader {
    /// With one space.
    pub fn new() -> Self {
        let (rows, written, answers) = Default::default();
        let instant = Instant::now();
        let mut round =
            MemoryRound { rows, time: 1, clock_doubt: 0, disk: None, instant, written, answers };
        Self { state: load(&mut round), round, calls: 0 }
    }

    /// Another leader takes over the rows.
    pub fn fail_over(&mut self) {
        self.state = load(&mut self.round);
    }

    /// A new call, with a caller of its own.
    pub fn request(&mut self, space: &str, op: Op) -> PendingCall {
        self.calls += 1;
        PendingCall::new(SpaceRequest {
            call_id: CallId { caller: self.calls.into(), number: self.calls },
            is_repeat: false,
            client: [0; 16],
            node: node(),
            login: None,
            space: space.into(),
            version: None,
            op,
        })
    }

    /// Meets the call's needs. `None` if it waits for a job.
    pub fn handle(&mut self, call: &mut PendingCall) -> Option<SpaceAnswer> {
        loop {
            match self.state.handle(&mut self.round, call).unwrap() {
                Step::Answer(reply) => return Some(wire::decode_reply(&reply).unwrap().0),
                Step::Needs(Need::Turn) => return None,
                Step::Needs(Need::NameCheck) => call.name_check = Some(Ok(())),
                Step::Needs(Need::PasswordHash(_)) => call.new_hash = Some(String::new()),
                Step::Needs(Need::Scan(mut scan, _)) => {
                    while !scan.step(&self.round).unwrap() {}
                    call.scan = Some(scan);
                }
                Step::Needs(_) => panic!("the call needs what no test gives"),
            }
        }
    }

    /// Ends the round after one step of a job, and returns whether the next is due at once.
    pub fn next_round(&mut self) -> bool {
        self.state.advance_jobs(&mut self.round).unwrap();
        let next = self.state.finish_round(&mut self.round).unwrap();
        self.round.written = 0;
        next.is_some_and(|next| next <= self.round.instant)
    }

    pub fn settle(&mut self) {
        while self.next_round() {}
    }

    pub fn pass(&mut self, time: Duration) {
        self.round.time += time.as_millis() as i64;
        self.round.instant += time;
        self.settle();
    }

    pub fn finish(&mut self, call: &mut PendingCall) -> Result<SpaceAnswer, ErrorKind> {
        for _ in 0..10_000 {
            match self.handle(call) {
                Some(SpaceAnswer::Refused(kind, _)) => return Err(kind),
                Some(answer) => return Ok(answer),
                None => _ = self.next_round(),
            }
        }
        panic!("the call is never answered");
    }

    pub fn answer(&mut self, op: Op) -> Result<SpaceAnswer, ErrorKind> {
        let mut call = self.request(NAME, op);
        self.finish(&mut call)
    }

    pub fn call(&mut self, space: &str, op: Op) -> Result<(), ErrorKind> {
        let mut call = self.request(space, op);
        self.finish(&mut call).map(drop)
    }

    /// The matches in the latest version, by rising id.
    pub fn read_all(&mut self, template: &Template) -> Vec<Tuple> {
        let read = TupleOp::Read(template.0.clone(), Cardinality::All);
        match self.answer(Op::Tuples(None, read)) {
            Ok(SpaceAnswer::Found(found)) => found.into_iter().map(|it| it.1.into()).collect(),
            other => panic!("{other:?}"),
        }
    }
}

pub fn write(transaction: Option<u64>, tuples: &[Tuple]) -> Op {
    Op::Tuples(transaction, TupleOp::Write(tuples.iter().map(Into::into).collect()))
}
