//! The limits on how many of a thing a host has, and on its disk. Through a node, reaching them would
//! take minutes.

use std::{fs, path::Path};

use tempfile::TempDir;

use super::{Host, call::Caller, state::HostState};
use crate::{
    ChangeKind, ErrorKind, Store, Template, template, tuple,
    wire::{self, Cardinality, Op, SpaceAnswer, SpaceCallId, SpaceRequest, TupleOp},
};

const NAME: &str = "jobs";
const LIMIT: Result<(), ErrorKind> = Err(ErrorKind::Limit);

struct TestHost {
    state: HostState,
    calls: u64,
    folder: TempDir,
}

impl TestHost {
    /// With one space. Only `commit` commits.
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let builder = Host::builder(Store::open(&folder).unwrap()).admin("root", "pw");
        let mut state = HostState::new(builder.store, builder.config);
        state.store.begin().unwrap();
        state.ensure_space(NAME).unwrap();
        Self { state, calls: 0, folder }
    }

    fn call(&mut self, space: &str, op: Op) -> Result<(), ErrorKind> {
        self.calls += 1;
        let call_id = SpaceCallId { client: [0; 16], number: self.calls, floor: self.calls };
        let caller = Caller {
            user: None,
            password_hash: None,
            node: "0".repeat(32).parse().unwrap(),
            client: [0; 16],
        };
        let request = SpaceRequest {
            call_id,
            is_repeat: false,
            login: None,
            space: space.into(),
            version: None,
            op,
        };
        let answer = self.state.answer(request, &caller).map_err(|it| it.into_error().kind())?;
        match wire::decode(&answer).unwrap() {
            SpaceAnswer::Refused(kind, _) => Err(kind),
            _ => Ok(()),
        }
    }

    /// A call in a batch of its own.
    fn commit(&mut self, op: Op) -> Result<(), ErrorKind> {
        let position = self.state.store.position;
        let result = self.call(NAME, op);
        self.state.store.commit(position).unwrap();
        self.state.store.begin().unwrap();
        result
    }

    /// Asserts that exactly `count` leases can be open, and that ending one makes room for one.
    #[track_caller]
    fn has_room_for(&mut self, count: u64, open: impl Fn(u64) -> Op) {
        (0..count).for_each(|lease_number| self.call(NAME, open(lease_number)).unwrap());
        assert_eq!(self.call(NAME, open(count)), LIMIT);
        assert_eq!(self.call(NAME, open(0)), Ok(()), "a repeat needs no room");
        self.call(NAME, Op::EndLease(0)).unwrap();
        assert_eq!([count, count + 1].map(|it| self.call(NAME, open(it))), [Ok(()), LIMIT]);
    }
}

fn wait(template: &Template, lease_number: u64) -> Op {
    Op::Tuples(None, TupleOp::Read(template.0.clone(), Cardinality::Waiting(lease_number)))
}

#[test]
fn a_host_has_1000_spaces() {
    let mut host = TestHost::new();
    (1..1000).for_each(|number| host.call(&format!("{number}"), Op::Create).unwrap());
    assert_eq!(host.call("more", Op::Create), LIMIT);
    assert!(host.state.ensure_space(NAME).is_ok(), "a full host starts again");
}

#[test]
fn a_space_has_1000_versions() {
    let (mut host, next) = (TestHost::new(), || Op::CreateVersion(None, String::new()));
    (1..1000).for_each(|_| host.call(NAME, next()).unwrap());
    assert_eq!(host.call(NAME, next()), LIMIT);
    host.call("other", Op::Create).unwrap();
    assert_eq!(host.call("other", next()), Ok(()));
}

#[test]
fn a_host_has_10_000_users_and_its_admins() {
    let mut host = TestHost::new();
    let mut register = |name: &str| {
        host.state.register(name.into(), String::new()).map_err(|it| it.into_error().kind())
    };
    (0..10_000).for_each(|number| register(&format!("{number}")).unwrap());
    assert_eq!([register("more"), register("root")], [LIMIT, Ok(())]);
}

#[test]
fn a_host_has_10_000_open_transactions() {
    TestHost::new().has_room_for(10_000, Op::Begin);
}

#[test]
fn a_host_has_10_000_waits() {
    TestHost::new().has_room_for(10_000, |lease_number| wait(&template![], lease_number));
}

#[test]
fn a_host_has_10_000_watches() {
    TestHost::new().has_room_for(10_000, |lease_number| Op::Watch {
        lease_number,
        template: template![].0,
        kinds: ChangeKind::ALL.into(),
        after: None,
    });
}

#[test]
fn the_templates_that_wait_at_a_host_take_64_mib() {
    // With its type, its length and the overhead of a term, this is 1 MiB.
    let large = template![&vec![7; (1 << 20) - 68][..]];
    TestHost::new().has_room_for(64, |lease_number| wait(&large, lease_number));
}

#[test]
fn a_full_disk_refuses_only_what_adds_tuples_and_removals_make_room() {
    const DISK: u64 = 2 << 20;
    fn taken(folder: &Path) -> u64 {
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
    }
    let mut host = TestHost::new();
    host.state.store.measure_free_space_with(|folder| DISK.saturating_sub(taken(folder)));
    host.commit(Op::Open).unwrap();
    let write =
        |within| Op::Tuples(within, TupleOp::Write(vec![(&tuple![&"x".repeat(20_000)]).into()]));
    let fill = |host: &mut TestHost| {
        let count = (0..1000).take_while(|_| host.commit(write(None)).is_ok()).count();
        assert_eq!(host.commit(write(None)), Err(ErrorKind::Storage));
        assert!(taken(host.folder.path()) <= DISK);
        count
    };
    let count = fill(&mut host);
    assert!(count > 10, "{count}");

    for (lease_number, op) in [
        (1, write(Some(1))),
        (2, Op::Tuples(Some(2), TupleOp::Take(template![].0, Cardinality::UpTo(5)))),
    ] {
        host.commit(Op::Begin(lease_number)).unwrap();
        host.commit(op).unwrap();
    }
    assert_eq!(host.commit(Op::Commit(1)), Err(ErrorKind::Storage));
    assert_eq!(host.commit(Op::CreateVersion(None, String::new())), Err(ErrorKind::Storage));
    host.commit(Op::Commit(2)).unwrap();
    assert!(fill(&mut host) >= 3);
    host.commit(Op::Tuples(None, TupleOp::Delete(template![].0, Cardinality::All))).unwrap();
    assert!(fill(&mut host) > count / 2);
}
